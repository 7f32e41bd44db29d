//! `sky status` with a warm server.

use crate::comparison::{Comparison, Target};
use crate::dstack::Dstack;
use crate::measure::{median, medians, time};
use crate::peer::Peer;
use crate::skypilot::SkyPilot;

const ROUNDS: usize = 7;
const CLUSTERS: usize = 1000;

pub(crate) fn run() -> Option<Comparison> {
    Some(beside(&SkyPilot::start()?, Target::TimesBetter(200.0)))
}

pub(crate) fn dstack() -> Option<Comparison> {
    Some(beside(&Dstack::start()?, Target::None))
}

fn beside<P: Peer>(peer: &P, target: Target) -> Comparison {
    let aloft = crate::aloft();
    aloft.ok(["status"]);
    let round = |_| (time(&mut aloft.sky(["status"])), time(&mut peer.list()));
    let (ours, baseline) = medians((0..ROUNDS).map(round));
    Comparison { ours, baseline, baseline_name: P::NAME, unit: "ms", target }
}

/// With a thousand clusters on a fake cloud, against a tenth of them.
pub(crate) fn many() -> Option<Comparison> {
    let world = crate::aloft();
    let _server = crate::start_on_fake_cloud(&world, &[])?;
    let grow = |numbers: std::ops::Range<usize>| {
        for number in numbers.clone() {
            world.ok(["launch", "-y", "--async", "-c", &format!("c{number}")]);
        }
        aloft_testbed::eventually("the clusters to be up", || {
            let clusters = world.json(["status"]);
            let up = clusters.as_array()?.iter().filter(|it| it["status"] == "UP").count();
            (up == numbers.end).then_some(())
        });
        median((0..ROUNDS).map(|_| time(&mut world.sky(["status"]))).collect())
    };
    let many = CLUSTERS * crate::scale() as usize;
    let (baseline, ours) = (grow(0..many / 10), grow(many / 10..many));
    let target = Target::Within(10.0);
    Some(Comparison { ours, baseline, baseline_name: "at a tenth", unit: "ms", target })
}
