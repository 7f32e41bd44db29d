//! The peak memory of the server and the agent in a transfer, against that at a tenth of the size.

use std::fs;

use aloft_testbed::Process;

use crate::comparison::{Comparison, Target};
use crate::copy::{COPY, LAUNCH, world_with_bucket};
use crate::data::Data;
use crate::measure::time;

pub(crate) fn sync() -> Option<Comparison> {
    compare(Data { files: Data::SMALL_FILES.files, ..Data::LARGE_FILE }, |data| {
        let aloft = crate::aloft();
        data.write(&aloft.path("source"));
        aloft.ok(LAUNCH);
        for _first_and_unchanged in 0..2 {
            time(&mut aloft.sky(["exec", "c", "--workdir", "source", &data.check(".")]));
        }
        Some(peak_mebibytes(&aloft.processes()))
    })
}

pub(crate) fn copy() -> Option<Comparison> {
    compare(Data { files: 5_000, mebibytes: 512 }, |data| {
        let (aloft, bucket) = world_with_bucket(data)?;
        time(&mut aloft.sky(COPY));
        aloft.ok(["exec", "c", &data.check("~/data")]);
        bucket.remove();
        Some(peak_mebibytes(&aloft.processes()))
    })
}

fn compare(data: Data, peak: fn(Data) -> Option<f64>) -> Option<Comparison> {
    let (baseline, ours) = (peak(data)?, peak(data.times(10))?);
    let target = Target::Within(1.25);
    Some(Comparison { ours, baseline, baseline_name: "at a tenth", unit: "MiB", target })
}

/// The sum of each process's highest resident size.
pub(crate) fn peak_mebibytes(processes: &[Process]) -> f64 {
    let kibibytes = |pid: i32| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
        line.split_whitespace().next()?.parse::<f64>().ok()
    };
    let total: f64 = processes.iter().filter_map(|process| kibibytes(process.pid)).sum();
    assert!(total > 0.0, "no server is running");
    total / 1024.0
}
