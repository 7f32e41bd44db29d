//! `sky launch` of `true` on a hundred hosts, against the same on one.

use std::fs;
use std::sync::OnceLock;

use aloft_testbed::Hosts;

use crate::comparison::{Comparison, Target};
use crate::launch::{LAUNCH, world_with_pool};
use crate::measure::{median, medians, time};

const NODES: usize = 100;
/// The test hosts share one /24.
const MOST_NODES: usize = 240;
const ROUNDS: usize = 3;

struct Launches {
    /// On all hosts and on one.
    millis: (f64, f64),
    /// The part of all cores' time that was used during those on all hosts.
    busy: f64,
}

fn launches() -> Option<&'static Launches> {
    static LAUNCHES: OnceLock<Option<Launches>> = OnceLock::new();
    LAUNCHES.get_or_init(measure).as_ref()
}

fn measure() -> Option<Launches> {
    let many = MOST_NODES.min(NODES * crate::scale() as usize);
    let hosts = Hosts::start(many)?;
    hosts.reach_all();
    let aloft = world_with_pool(&hosts);
    let launch = |nodes: usize| {
        // A new server has no connection open to any host.
        aloft.ok(["api", "stop"]);
        aloft.ok(["api", "start"]);
        let before = ticks();
        let elapsed = time(aloft.sky(LAUNCH).args(["--num-nodes", &nodes.to_string()]));
        let after = ticks();
        aloft.ok(["down", "-y", "c"]);
        (elapsed, 1.0 - (after.idle - before.idle) / (after.all - before.all))
    };
    let rounds: Vec<_> = crate::rounds(ROUNDS).map(|_| (launch(many), launch(1))).collect();
    Some(Launches {
        millis: medians(rounds.iter().map(|(many, one)| (many.0, one.0))),
        busy: median(rounds.iter().map(|(many, _)| many.1).collect()),
    })
}

struct Ticks {
    idle: f64,
    all: f64,
}

/// Of all cores, since the machine started. Waiting for a disk counts as idle.
fn ticks() -> Ticks {
    let stat = fs::read_to_string("/proc/stat").expect("read the cores' times");
    let times: Vec<f64> = stat.split_whitespace().skip(1).take(8).flat_map(str::parse).collect();
    Ticks { idle: times[3] + times[4], all: times.iter().sum() }
}

pub(crate) fn run() -> Option<Comparison> {
    let ((ours, baseline), target) = (launches()?.millis, Target::Within(15.0));
    Some(Comparison { ours, baseline, baseline_name: "one node", unit: "ms", target })
}

pub(crate) fn cores() -> Option<Comparison> {
    let (ours, target) = (launches()?.busy * 100.0, Target::None);
    Some(Comparison { ours, baseline: 100.0, baseline_name: "all cores", unit: "%", target })
}
