//! Reading a running job's log from an SSH host, against `ssh host cat` of the same bytes.

use std::io;
use std::process::{Command, Stdio};
use std::time::Instant;

use aloft_testbed::{Hosts, World, eventually};

use crate::comparison::{Comparison, Target};
use crate::flat::peak_mebibytes;
use crate::launch::{LAUNCH, world_with_pool};
use crate::measure::medians;

const MEBIBYTES: u64 = 100;
const ROUNDS: usize = 5;

/// A job that has printed so much and runs on, so that the server has no copy of its log.
fn printed(mebibytes: u64) -> Option<(World, Hosts)> {
    let hosts = Hosts::start(1)?;
    let aloft = world_with_pool(&hosts);
    let print = format!(
        "base64 /dev/urandom | head -c {mebibytes}M | tee /var/tmp/text; touch /var/tmp/printed"
    );
    aloft.run(aloft.sky(&LAUNCH[..6]).args(["-d", &format!("{print}; sleep 9999")])).ok();
    eventually("the job to print", || hosts[0].read("/var/tmp/printed"));
    Some((aloft, hosts))
}

fn read_log(aloft: &World, mebibytes: u64) -> f64 {
    rate(&mut aloft.sky(["logs", "c", "1", "--no-follow", "--tail", "0"]), mebibytes)
}

/// In MiB a second, into a pipe.
fn rate(command: &mut Command, mebibytes: u64) -> f64 {
    let start = Instant::now();
    let mut child = command.stdout(Stdio::piped()).spawn().expect("start the reader");
    let mut output = child.stdout.take().expect("stdout is piped");
    let bytes = io::copy(&mut output, &mut io::sink()).expect("read the log");
    child.wait().expect("wait for the reader");
    assert!(bytes >= mebibytes << 20, "{command:?} printed only {bytes} bytes");
    mebibytes as f64 / start.elapsed().as_secs_f64()
}

pub(crate) fn speed() -> Option<Comparison> {
    let size = 5 * MEBIBYTES * u64::from(crate::scale());
    let (aloft, hosts) = printed(size)?;
    let cat = || rate(&mut hosts[0].ssh("cat /var/tmp/text"), size);
    let (ours, baseline) = medians(crate::rounds(ROUNDS).map(|_| (read_log(&aloft, size), cat())));
    let target = Target::AtLeast(0.5);
    Some(Comparison { ours, baseline, baseline_name: "ssh cat", unit: "MiB/s", target })
}

pub(crate) fn memory() -> Option<Comparison> {
    let peak = |size| {
        let (aloft, hosts) = printed(size)?;
        read_log(&aloft, size);
        Some(peak_mebibytes(&[aloft.processes(), hosts[0].agents()].concat()))
    };
    let (baseline, ours, target) = (peak(MEBIBYTES)?, peak(10 * MEBIBYTES)?, Target::Within(1.25));
    Some(Comparison { ours, baseline, baseline_name: "at a tenth", unit: "MiB", target })
}
