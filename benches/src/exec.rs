//! `sky exec` of `true` on a warm SSH cluster, against a fresh `ssh host true`.

use aloft_testbed::Hosts;

use crate::comparison::{Comparison, Target};
use crate::launch::{LAUNCH, world_with_pool};
use crate::measure::{medians, time};

const ROUNDS: usize = 21;

pub(crate) fn run() -> Option<Comparison> {
    let hosts = Hosts::start(1)?;
    let aloft = world_with_pool(&hosts);
    aloft.ok(LAUNCH);
    for _earlier_job in ROUNDS..ROUNDS * crate::scale() as usize {
        aloft.ok(["exec", "c", "true"]);
    }
    let round = |_| (time(&mut aloft.sky(["exec", "c", "true"])), time(&mut hosts[0].ssh("true")));
    let (ours, baseline) = medians((0..ROUNDS).map(round));
    Some(Comparison {
        ours,
        baseline,
        baseline_name: "ssh",
        unit: "ms",
        target: Target::Within(1.0),
    })
}
