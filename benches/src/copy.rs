//! A `sky launch` that copies a bucket to a `local` cluster that is up, against `rclone copy`.

use std::fs;

use aloft_testbed::World;
use aloft_testbed::stores::{Kind, TestBucket};

use crate::comparison::{Comparison, Target};
use crate::data::Data;
use crate::measure::{medians, time};

const ROUNDS: usize = 5;

/// Fewer than for a workdir, since the store takes a while to accept them.
pub(crate) const SMALL_OBJECTS: Data = Data { files: 10_000, mebibytes: 0 };

pub(crate) const LAUNCH: [&str; 7] = ["launch", "-y", "-c", "c", "--infra", "local", "true"];
pub(crate) const COPY: [&str; 5] = ["launch", "-y", "-c", "c", "copy.yaml"];

pub(crate) fn run(data: Data) -> Option<Comparison> {
    let data = data.times(crate::scale());
    let (aloft, bucket) = world_with_bucket(data)?;
    let mut rclone = bucket.rclone(["copy", &bucket.remote("")]);
    rclone.arg(aloft.path("copy"));
    let round = |_| {
        aloft.ok(LAUNCH);
        let ours = time(&mut aloft.sky(COPY));
        aloft.ok(["exec", "c", &data.check("~/data")]);
        aloft.ok(["down", "-y", "c"]);
        let baseline = time(&mut rclone);
        fs::remove_dir_all(aloft.path("copy")).expect("remove rclone's copy");
        (ours, baseline)
    };
    let (ours, baseline) = medians(crate::rounds(ROUNDS).map(round));
    bucket.remove();
    let target = Target::Within(1.0);
    Some(Comparison { ours, baseline, baseline_name: "rclone", unit: "ms", target })
}

/// A fresh home, in which `copy.yaml` copies a bucket that rclone has filled with `data`.
pub(crate) fn world_with_bucket(data: Data) -> Option<(World, TestBucket)> {
    let (aloft, bucket) = (Kind::S3.configure(crate::aloft()), TestBucket::create(Kind::S3)?);
    data.write(&aloft.path("source"));
    let mut fill = bucket.rclone(["move", "--transfers=16", "--no-check-dest", "--s3-no-head"]);
    time(fill.arg(aloft.path("source")).arg(bucket.remote("")));
    let mount = format!("file_mounts:\n  ~/data: {{source: '{}', mode: COPY}}", bucket.url());
    aloft.write("copy.yaml", format!("resources: {{infra: local}}\n{mount}\nrun: 'true'\n"));
    Some((aloft, bucket))
}
