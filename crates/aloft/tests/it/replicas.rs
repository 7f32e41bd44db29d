//! Servers on a real PostgreSQL database, which share a home as they would share a volume.

use std::process::Command;

use aloft_testbed::{Output, Process, Signal, Wire, World, eventually, postgres};
use serde_json::Value;

use crate::{managed, until_written, world};

const DATABASE: &str = "SKYPILOT_DB_CONNECTION_URI";

struct Replica<'a> {
    world: &'a World,
    name: &'static str,
    wire: Wire,
}

impl<'a> Replica<'a> {
    fn start(world: &'a World, name: &'static str, url: &str) -> Self {
        let replica = Self { world, name, wire: Wire::to(url) };
        replica.ok(&["api", "start"]);
        replica
    }

    fn sky(&self, args: &[&str]) -> Command {
        let mut sky = self.world.sky(args);
        sky.env(DATABASE, &self.wire.url).env("ALOFT_RUN_DIR", self.name);
        sky.env("ALOFT_LEASE_SECONDS", "6");
        sky
    }

    #[track_caller]
    fn ok(&self, args: &[&str]) -> Output {
        let output = self.world.run(&mut self.sky(args));
        assert_eq!(output.code(), Some(0), "{args:?}: {}\n{}", output.text(), self.file("log"));
        output
    }

    #[track_caller]
    fn list(&self, args: &[&str]) -> Vec<Value> {
        serde_json::from_value(self.ok(&[args, &["-o", "json"]].concat()).json()).expect("a list")
    }

    fn file(&self, extension: &str) -> String {
        self.world.read(format!("~/{}/server.{extension}", self.name)).unwrap_or_default()
    }

    fn process(&self) -> Process {
        Process::with_pid(self.file("pid").trim().parse().expect("a pid")).expect("a server")
    }

    /// Waits until there are `count` replicas with equal shares. Returns whether this is the lead.
    fn await_roll(&self, count: usize) -> bool {
        eventually(&format!("{count} replicas to share the work"), || {
            let roll = self.list(&["api", "replicas"]);
            let is_shared = roll.len() == count && roll.iter().all(|it| it["shards"] == 32 / count);
            let lead = roll.iter().find(|it| is_shared && it["is_lead"] == true)?;
            lead["is_answering"].as_bool()
        })
    }
}

impl Drop for Replica<'_> {
    #[allow(clippy::print_stderr)]
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("----- the log of replica {} -----\n{}", self.name, self.file("log"));
        }
    }
}

#[derive(Debug, Clone, Copy)]
enum Fault {
    Kill,
    Freeze,
    Terminate,
    Cut,
}

#[test]
fn whatever_befalls_the_lead_the_other_replica_finishes_its_work_exactly_once() {
    let Some(url) = postgres() else { return };
    let world = world();
    let pair = ["a", "b"].map(|name| Replica::start(&world, name, &url));
    world.write(
        "service.yaml",
        "service: {readiness_probe: /, replicas: 1}\nresources: {ports: 28731}\n\
         run: python3 -m http.server $SKYPILOT_SERVE_PORT",
    );
    pair[1].ok(&["serve", "up", "-y", "-n", "web", "service.yaml"]);
    let endpoint = pair[1].ok(&["serve", "status", "--endpoint", "web"]).stdout;
    let fetch = || world.run(world.command("curl").args(["-sSf", endpoint.trim()])).ok();
    fetch();

    let mut expected = Vec::new();
    for (round, fault) in
        [Fault::Kill, Fault::Freeze, Fault::Terminate, Fault::Cut].iter().enumerate()
    {
        let (victim, survivor) =
            if pair[0].await_roll(2) { (&pair[0], &pair[1]) } else { (&pair[1], &pair[0]) };
        let (cluster, go, last) = (format!("c{round}"), format!("go{round}"), 2 * round + 2);
        let note = |what: &str| format!("echo {what} >> {}", world.path("runs").display());
        let (ran, wait) = (note("$SKYPILOT_MANAGED_JOB_ID"), until_written(&world, &go));
        let run = format!("{ran}; echo before; {wait}; echo after");
        victim.ok(&["jobs", "launch", "-y", "-d", "--num-jobs", "2", &run]);
        let mut follower = world.start(&mut survivor.sky(&["jobs", "logs", &last.to_string()]));
        follower.wait_for("before");
        // Acknowledged, and barely begun.
        victim.ok(&["launch", "-y", "--async", "-c", &cluster, &note(&cluster)]);
        expected.extend([(last - 1).to_string(), last.to_string(), cluster.clone()]);

        let process = victim.process();
        match fault {
            Fault::Kill => process.kill(),
            Fault::Freeze => process.signal(Signal::STOP),
            Fault::Terminate => process.signal(Signal::TERM),
            Fault::Cut => victim.wire.set_cut(true),
        }
        fetch();
        assert!(survivor.await_roll(1), "{fault:?}");
        world.write(go, "");
        let log = follower.finish().ok().stdout;
        assert!(log.contains("before\nafter\n") && log.matches("before").count() == 1, "{log}");
        eventually("the requests to end", || {
            survivor.list(&["api", "status"]).is_empty().then_some(())
        });

        process.signal(Signal::CONT);
        victim.wire.set_cut(false);
        match fault {
            Fault::Kill | Fault::Terminate => {
                eventually("the server to end", || (!process.is_alive()).then_some(()));
                victim.ok(&["api", "start"]);
            }
            // It comes back by itself.
            Fault::Freeze | Fault::Cut => {}
        }
        assert!(survivor.await_roll(2), "{fault:?}");
        victim.ok(&["logs", &cluster, "1"]);
    }

    // Each replica acts on clusters of its own and of the other.
    for (replica, clusters) in pair.iter().zip([["c0", "c1"], ["c2", "c3"]]) {
        assert!(replica.list(&["status", "--refresh"]).iter().all(|it| it["status"] == "UP"));
        replica.ok(&["down", "-y", clusters[0], clusters[1]]);
    }
    fetch();
    pair[0].ok(&["serve", "down", "-y", "web"]);
    eventually("every cluster to go", || pair[1].list(&["status", "*"]).is_empty().then_some(()));
    let jobs = pair[0].list(&["jobs", "queue", "--all"]);
    assert!(jobs.iter().all(|job| job["status"] == "SUCCEEDED" && job["recovery_count"] == 0));
    let runs = world.read("runs").unwrap_or_default();
    let mut runs: Vec<_> = runs.lines().collect();
    runs.sort_unstable();
    expected.sort_unstable();
    assert_eq!(runs, expected);
}

#[test]
fn either_replica_cancels_a_request_and_explains_a_job_that_the_other_holds() {
    let Some(url) = postgres() else { return };
    let world = world();
    let pair = ["a", "b"].map(|name| Replica::start(&world, name, &url));
    let other = &pair[usize::from(pair[0].await_roll(2))];
    world.write("pool.yaml", "pool: {workers: 1}");
    other.ok(&["jobs", "pool", "apply", "-y", "-p", "p", "pool.yaml"]);
    let wait = until_written(&world, "go");
    other.ok(&["jobs", "launch", "-y", "-d", "-p", "p", "--num-jobs", "3", &wait]);
    eventually("the line to show", || {
        let queue = other.list(&["jobs", "queue"]);
        queue[0]["details"].as_str()?.contains("behind job 2").then_some(())
    });
    world.write("go", "");
    other.ok(&["jobs", "logs", "3"]).says("SUCCEEDED");
    other.ok(&[
        "jobs",
        "launch",
        "-y",
        "-d",
        "-p",
        "p",
        "--cpus",
        "0.1",
        "--num-jobs",
        "12",
        "true",
    ]);
    eventually("jobs that are sent at once to succeed", || {
        (other.list(&["jobs", "queue", "--all", "--status", "SUCCEEDED"]).len() == 15).then_some(())
    });

    world.fake_gpus(1, "NVIDIA L4");
    other.ok(&["launch", "-y", "-d", "-c", "hog", "--gpus", "L4"]);
    for replica in &pair {
        other.ok(&["launch", "-y", "--async", "-r", "-c", "stuck", "--gpus", "L4", "true"]);
        let waiting = replica.list(&["api", "status", "-c", "stuck"]);
        let id = waiting[0]["request_id"].as_str().expect("an id");
        replica.ok(&["api", "cancel", id]);
        assert_eq!(replica.list(&["api", "status", id])[0]["status"], "CANCELLED");
    }
}

#[test]
fn an_installation_moves_to_postgres_while_its_job_runs() {
    let Some(url) = postgres() else { return };
    let url = url.replace("postgres://postgres@", "postgresql://postgres:marker-p@");
    let (world, second) = (world(), world());
    let run = format!("{}; echo ${{#TOKEN}}", until_written(&world, "go"));
    world.ok(["jobs", "launch", "-y", "-d", "--secret", "TOKEN=abc", &run]);
    managed::wait_for(&world, 1, "RUNNING");
    world.exits(1, ["api", "migrate"]).says("Name the PostgreSQL database first");
    world.ok(["api", "stop"]);

    world.write("~/.sky/config.yaml", format!("db: {url}\n"));
    world.exits(1, ["status"]).says("sky api migrate").never_says("marker-p");
    world.ok(["api", "migrate"]).says("Moved ");
    world.exits(1, ["api", "migrate"]).says("nothing to move");
    world.write("go", "");
    world.ok(["jobs", "logs", "1"]).says("3\n").says("SUCCEEDED");
    world.ok(["jobs", "launch", "-y", "-d", "true"]).says("Managed Job ID: 2").never_says("`db`");
    assert_eq!(world.json(["api", "replicas"])[0]["is_lead"], true);
    assert!(world.processes().iter().all(|it| !it.argv.concat().contains("marker-p")));
    let mut search = world.command("grep");
    world
        .run(search.args(["-rl", "-D", "skip", "marker-p"]).arg(world.path("~/.sky/aloft")))
        .exits(1);

    world.ok(["api", "stop"]);
    world.write("~/.sky/config.yaml", "");
    world.exits(1, ["status"]).says("This installation is on PostgreSQL");

    let with = |url: &str, args: [&str; 2]| {
        second.run(second.sky(args).env(DATABASE, url)).exits(1).never_says("marker-p")
    };
    with(&url, ["api", "start"]).says("another `state.key`");
    with(&format!("{url}_absent"), ["api", "start"]).says("does not exist");
    second.ok(["status"]);
    with(&url, ["api", "migrate"]).says("is not empty");
    second.ok(["status"]);
}
