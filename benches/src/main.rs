//! Measures `sky` against a baseline on the same machine. Start it with `benches/run`.

// The report is this program's output.
#![allow(clippy::print_stdout, clippy::print_stderr)]

mod agent;
mod balancer;
mod comparison;
mod copy;
mod data;
mod dryrun;
mod dstack;
mod exec;
mod flat;
mod import;
mod jobs;
mod kubernetes;
mod kubernetes_skypilot;
mod launch;
mod logs;
mod measure;
mod memory;
mod nodes;
mod peer;
mod plan;
mod skypilot;
mod slurm;
mod start;
mod status;
mod stuck;
mod sync;

use std::env;
use std::process::ExitCode;

use aloft_testbed::{Running, World, eventually};

use crate::comparison::Comparison;
use crate::data::Data;
use crate::jobs::Shell;
use crate::sync::Pass;

/// Gives nothing when this machine lacks what it needs, after saying what that is.
type Benchmark = fn() -> Option<Comparison>;

const BENCHMARKS: &[(&str, Benchmark)] = &[
    ("pool", || jobs::pool(Shell::Login)),
    ("pool-bare", || jobs::pool(Shell::Bare)),
    ("status", status::run),
    ("status-many", status::many),
    ("start", start::run),
    ("memory", memory::run),
    ("status-dstack", status::dstack),
    ("start-dstack", start::dstack),
    ("memory-dstack", memory::dstack),
    ("size", agent::program_size),
    ("agent-memory", agent::memory),
    ("agent-size", agent::size),
    ("import", import::run),
    ("exec", exec::run),
    ("launch", launch::run),
    ("nodes", nodes::run),
    ("nodes-cores", nodes::cores),
    ("logs", logs::speed),
    ("logs-memory", logs::memory),
    ("plan", plan::run),
    ("dryrun", dryrun::run),
    ("kubernetes", kubernetes::run),
    ("kubernetes-launch", kubernetes_skypilot::launch),
    ("kubernetes-exec", kubernetes_skypilot::exec),
    ("slurm", slurm::run),
    ("jobs-memory", jobs::memory),
    ("jobs-queue", jobs::queue),
    ("stuck-status", stuck::status),
    ("stuck-memory", stuck::memory),
    ("sync-files", || sync::run(Data::SMALL_FILES, Pass::First)),
    ("resync-files", || sync::run(Data::SMALL_FILES, Pass::Unchanged)),
    ("sync-large", || sync::run(Data::LARGE_FILE, Pass::First)),
    ("resync-large", || sync::run(Data::LARGE_FILE, Pass::Unchanged)),
    ("copy-files", || copy::run(copy::SMALL_OBJECTS)),
    ("copy-large", || copy::run(Data::LARGE_FILE)),
    ("sync-memory", flat::sync),
    ("copy-memory", flat::copy),
    ("balancer", balancer::throughput),
    ("p99", balancer::p99),
];

fn main() -> ExitCode {
    let wanted: Vec<String> = env::args().skip(1).collect();
    let names: Vec<&str> = BENCHMARKS.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(&name.as_str())) {
        eprintln!("error: no benchmark is named `{unknown}`: choose from {}", names.join(", "));
        return ExitCode::from(2);
    }
    let mut all_met = true;
    for (name, run) in BENCHMARKS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            // One that fails has said why, and the others are still worth having.
            let comparison = std::panic::catch_unwind(run).ok().flatten();
            all_met &= comparison.as_ref().is_some_and(Comparison::meets_target);
            println!("{name:<17} {}", comparison.map_or("not run".to_owned(), |c| c.to_string()));
        }
    }
    if all_met { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// What `SCALE` multiplies the work by, in the benchmarks that have a size.
fn scale() -> u32 {
    env::var("SCALE").map_or(1, |it| it.parse().expect("SCALE is a whole number"))
}

/// Larger work is repeated less often.
fn rounds(usual: usize) -> std::ops::Range<usize> {
    0..usual.div_ceil(scale() as usize)
}

/// A fresh home for the `sky` under test.
fn aloft() -> World {
    World::new(env::var_os("SKY").expect("benches/run sets SKY"))
}

/// Gives a home the real server on the simulation's cloud.
fn start_on_fake_cloud(world: &World, flags: &[&str]) -> Option<Running> {
    let server = world.start(world.command(env::var_os("FAKE_CLOUD_SERVER")?).args(flags));
    eventually("the server", || world.path("~/.sky/aloft/server.sock").exists().then_some(()));
    Some(server)
}
