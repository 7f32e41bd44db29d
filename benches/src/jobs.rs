//! Managed jobs: many at once on a fake cloud, and many in a row on a pool of real agents.

use std::sync::OnceLock;
use std::thread::sleep;
use std::time::{Duration, Instant};

use aloft_testbed::World;

use crate::comparison::{Comparison, Target};
use crate::measure::{median, medians, time};
use crate::memory::mebibytes;

const FEW: u32 = 100;
const MANY: u32 = 10_000;

/// Long enough for every head to be asked for news at least once more.
const HOLD: Duration = Duration::from_secs(210);

const WORKERS: u32 = 4;
const NO_OPS: u32 = 1000;
const POOL_ROUNDS: usize = 11;

struct Crowd {
    /// Milliseconds for `sky jobs queue`, with few jobs and with many.
    queue: (f64, f64),
    peak_mebibytes: f64,
}

fn crowd() -> Option<&'static Crowd> {
    static CROWD: OnceLock<Option<Crowd>> = OnceLock::new();
    CROWD.get_or_init(measure_crowd).as_ref()
}

fn measure_crowd() -> Option<Crowd> {
    let world = crate::aloft();
    world.write("~/.sky/config.yaml", "jobs: {controller: {consolidation_mode: true}}");
    let _server = crate::start_on_fake_cloud(&world, &[])?;
    let mut peak_mebibytes = 0.0_f64;
    let mut grow = |by: u32| {
        world.ok(["jobs", "launch", "-y", "-d", "--num-jobs", &by.to_string(), "sleep 999999"]);
        while has_jobs(&world, "PENDING,STARTING,RECOVERING") {
            peak_mebibytes = peak_mebibytes.max(mebibytes(&world));
            sleep(Duration::from_secs(1));
        }
        median((0..21).map(|_| time(&mut world.sky(["jobs", "queue"]))).collect())
    };
    let (few, mut many) = (grow(FEW), grow(MANY - FEW));
    for _ in 1..crate::scale() {
        many = grow(MANY);
    }
    sleep(HOLD);
    let running = world.json(["jobs", "queue", "--all", "--status", "RUNNING"]);
    let undisturbed =
        running.as_array().into_iter().flatten().filter(|job| job["recovery_count"] == 0);
    assert_eq!(undisturbed.count(), (MANY * crate::scale()) as usize);
    Some(Crowd { queue: (few, many), peak_mebibytes: peak_mebibytes.max(mebibytes(&world)) })
}

fn has_jobs(world: &World, statuses: &str) -> bool {
    !world.json(["jobs", "queue", "--limit", "1", "--status", statuses])[0].is_null()
}

pub(crate) fn memory() -> Option<Comparison> {
    let (ours, target) = (crowd()?.peak_mebibytes, Target::Within(1.0));
    Some(Comparison { ours, baseline: 1024.0, baseline_name: "the limit", unit: "MiB", target })
}

pub(crate) fn queue() -> Option<Comparison> {
    let ((baseline, ours), target) = (crowd()?.queue, Target::Within(5.0));
    Some(Comparison { ours, baseline, baseline_name: "with 100 jobs", unit: "ms", target })
}

/// What each job and each of `xargs`' commands starts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Shell {
    Login,
    /// It reads no file, so that the ratio shows all of what a job costs.
    Bare,
}

pub(crate) fn pool(shell: Shell) -> Option<Comparison> {
    let world = crate::aloft();
    for name in [".bashrc", ".profile"] {
        world.write(
            format!("~/{name}"),
            std::fs::read(format!("/etc/skel/{name}")).unwrap_or_default(),
        );
    }
    // A job reads only `.bashrc`, which here holds all that a login shell reads.
    let setup = "cat /etc/profile /etc/skel/.bashrc > ~/.bashrc";
    let setup = if shell == Shell::Login { setup } else { "'true'" };
    world.write("pool.yaml", format!("pool: {{workers: {WORKERS}}}\nsetup: {setup}"));
    world.ok(["jobs", "pool", "apply", "-y", "-p", "p", "pool.yaml"]);
    let mut last_id = 0;
    let mut no_ops = |count: u32| {
        let began = Instant::now();
        world.ok([
            "jobs",
            "launch",
            "-y",
            "-d",
            "-p",
            "p",
            "--num-jobs",
            &count.to_string(),
            "true",
        ]);
        // Asking again and again would take the cores from the jobs.
        last_id += count;
        world.ok(["jobs", "logs", "--controller", &last_id.to_string()]);
        while has_jobs(&world, "PENDING,STARTING,RUNNING") {
            sleep(Duration::from_millis(20));
        }
        let rate = f64::from(count) / began.elapsed().as_secs_f64();
        assert!(!has_jobs(&world, "FAILED,FAILED_PRECHECKS,CANCELLED"));
        rate
    };
    no_ops(20);
    let count = NO_OPS * crate::scale();
    let (flag, target) = match shell {
        Shell::Login => ("--login", Target::AtLeast(0.5)),
        Shell::Bare => ("--norc", Target::None),
    };
    let xargs = format!("seq {count} | xargs -P {WORKERS} -n 1 bash {flag} -i -c true");
    let xargs = || f64::from(count) * 1000.0 / time(world.command("sh").args(["-c", &xargs]));
    let (ours, baseline) = medians(crate::rounds(POOL_ROUNDS).map(|_| (no_ops(count), xargs())));
    Some(Comparison { ours, baseline, baseline_name: "xargs -P", unit: "jobs/s", target })
}
