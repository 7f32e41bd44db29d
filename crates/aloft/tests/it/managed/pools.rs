//! Pools of warm workers, and benchmarks, on this machine.

use aloft_testbed::{World, eventually};
use serde_json::{Value, json};

use super::{assert_nothing_is_left, logs, record, submit, task, wait_for, wait_until};
use crate::world;

/// Waits until these workers, and no others, are ready.
fn ready(world: &World, ids: &[u32]) -> Value {
    eventually(&format!("workers {ids:?} to be ready"), || {
        let workers = world.json(["jobs", "pool", "status"])[0]["replica_info"].take();
        let live: Vec<_> =
            workers.as_array()?.iter().filter(|it| it["status"] != "FAILED").collect();
        let has =
            |id: &u32| live.iter().any(|it| it["replica_id"] == *id && it["status"] == "READY");
        (live.len() == ids.len() && ids.iter().all(has)).then(|| json!(live))
    })
}

fn hold(world: &World, name: &str) -> String {
    format!("cat mark; until [ -e {} ]; do sleep 0.05; done", world.path(name).display())
}

#[test]
fn workers_set_up_once_share_themselves_by_priority_and_roll_without_ending_a_job() {
    let world = world();
    world.fake_gpus(4, "NVIDIA L4");
    let apply = |version: &str| {
        let setup = format!("echo {version} > mark; {}", record(&world, "setups", version));
        world.write(
            "pool.yaml",
            format!("pool: {{workers: 1}}\nresources: {{accelerators: 'L4:2'}}\nsetup: {setup}"),
        );
        world.ok(["jobs", "pool", "apply", "-y", "-p", "p", "pool.yaml"]);
    };
    apply("old");
    ready(&world, &[1]);
    world
        .exits(1, ["jobs", "launch", "-y", "-p", "p", "--gpus", "H100", "true"])
        .says("No worker of pool `p` fits");
    world.exits(1, ["jobs", "launch", "-y", "-p", "q", "true"]).says("Pool `q` does not exist");

    submit(&world, &["-p", "p", "--gpus", "L4", "--num-jobs", "2", &hold(&world, "first")]);
    submit(&world, &["-p", "p", &record(&world, "order", "low")]);
    submit(&world, &["-p", "p", "--priority", "5", &record(&world, "order", "high")]);
    for id in [1, 2] {
        assert_eq!(wait_for(&world, id, "RUNNING")["pool"], "p");
    }
    assert_eq!(ready(&world, &[1])[0]["used_by"], json!([1, 2]));
    wait_until(&world, 3, "details", "behind job 4");
    world.ok(["status"]).says("USED_BY");
    world.server().unwrap().kill();
    world.write("first", "");
    wait_for(&world, 3, "SUCCEEDED");
    assert_eq!(world.read("order").unwrap(), "high\nlow\n");

    submit(&world, &["-p", "p", &hold(&world, "second")]);
    wait_for(&world, 5, "RUNNING");
    apply("new");
    world.ok(["jobs", "launch", "-y", "-p", "p", "cat mark"]).says("new");
    world.write("second", "");
    assert_eq!(wait_for(&world, 5, "SUCCEEDED")["recovery_count"], 0);
    assert!(logs(&world, "5").contains("old"));
    ready(&world, &[2]);
    assert_eq!(world.read("setups").unwrap(), "old\nnew\n");

    submit(&world, &["-p", "p", "sleep 600"]);
    wait_for(&world, 7, "RUNNING");
    world.answer("y\nn\n", ["jobs", "pool", "down", "p"]).exits(1).says("cancels the jobs 7");
    world.ok(["jobs", "pool", "down", "-y", "p"]);
    wait_for(&world, 7, "CANCELLED");
    assert_nothing_is_left(&world);
}

#[test]
fn a_pool_grows_with_its_queue_replaces_a_lost_worker_and_shrinks_to_nothing() {
    let world = world();
    let pool = "pool: {min_workers: 0, max_workers: 2, upscale_delay_seconds: 0, downscale_delay_seconds: 0}";
    world.write("pool.yaml", format!("{pool}\nsetup: echo set-up | tee mark"));
    world.ok(["jobs", "pool", "apply", "-y", "-p", "p", "pool.yaml"]);
    submit(&world, &["-p", "p", "--num-jobs", "4", &hold(&world, "go")]);
    ready(&world, &[1, 2]);
    world.ok(["jobs", "pool", "logs", "--no-follow", "p", "1"]).says("set-up");

    let lost = wait_for(&world, 1, "RUNNING")["current_cluster_name"].take();
    wait_for(&world, 2, "RUNNING");
    world.ok(["down", "-y", lost.as_str().unwrap()]);
    assert_eq!(wait_until(&world, 1, "recovery_count", "1")["current_cluster_name"], "p-3");
    world.ok(["jobs", "cancel", "-y", "2"]);
    wait_for(&world, 3, "RUNNING");
    world.write("go", "");
    assert_eq!(wait_for(&world, 4, "SUCCEEDED")["recovery_count"], 0);
    ready(&world, &[]);

    world.ok(["jobs", "pool", "apply", "-y", "-p", "p", "--workers", "1"]);
    ready(&world, &[4]);
    world.ok(["jobs", "pool", "down", "-y", "--all"]);
    assert_nothing_is_left(&world);
}

#[test]
fn a_pool_grows_only_while_more_jobs_wait_than_its_queue_length_threshold() {
    let world = world();
    let has_workers = |name: &str, count: usize| {
        let workers = world.json(["jobs", "pool", "status", name])[0]["replica_info"].take();
        let workers = workers.as_array().unwrap();
        (workers.len() == count && workers.iter().all(|it| it["status"] == "READY")).then_some(())
    };
    let job = hold(&world, "go");
    for (name, threshold) in [("patient", 3), ("eager", 1)] {
        let size = "min_workers: 1, max_workers: 2, upscale_delay_seconds: 0";
        world.write("pool.yaml", format!("pool: {{{size}, queue_length_threshold: {threshold}}}"));
        world.ok(["jobs", "pool", "apply", "-y", "-p", name, "pool.yaml"]);
        eventually("its first worker", || has_workers(name, 1));
        submit(&world, &["-p", name, "--num-jobs", "3", &job]);
    }
    eventually("the later pool to grow", || has_workers("eager", 2));
    assert_eq!(has_workers("patient", 1), Some(()));

    submit(&world, &["-p", "patient", "--num-jobs", "2", &job]);
    eventually("the patient pool to grow", || has_workers("patient", 2));
    world.ok(["jobs", "pool", "down", "-y", "--all"]);
    assert_nothing_is_left(&world);
}

#[test]
fn a_benchmark_runs_each_candidate_and_names_the_fastest() {
    let world = world();
    world.fake_gpus(8, "NVIDIA L4");
    let run = "case $SKYPILOT_NUM_GPUS_PER_NODE in 1) exit 1;; 4) sleep 600;; esac";
    world.exits(2, ["bench", "launch", "-y", "-b", "b", run]).says("at least two");
    world.ok(["bench", "launch", "-y", "-b", "b", "--gpus", "L4:1,L4:2,L4:4", run]);
    for (id, status) in [(1, "FAILED"), (2, "SUCCEEDED"), (3, "RUNNING")] {
        wait_for(&world, id, status);
    }
    let table = world.ok(["bench", "show", "b"]).stdout;
    assert!(
        table.lines().find(|line| line.contains("fastest")).unwrap().contains("L4:2"),
        "{table}"
    );
    world.ok(["bench", "down", "-y", "b"]);
    wait_for(&world, 3, "CANCELLED");

    world.write("task.yaml", "resources: {any_of: [{accelerators: L4}, {cpus: 1+}]}\nrun: 'true'");
    world.exits(1, ["bench", "launch", "-y", "-b", "b", "task.yaml"]).says("already");
    world.ok(["bench", "launch", "-y", "-b", "c", "task.yaml"]);
    assert_eq!([4, 5].map(|id| task(&world, id)["resources"].take()), ["1x[L4:1]", "1x[CPU:1+]"]);
    assert_eq!(world.json(["bench", "ls"])[1]["name"], "c");
    assert_nothing_is_left(&world);
}

#[test]
fn a_job_says_that_its_pool_has_failed_and_runs_after_the_update() {
    let world = world();
    let apply = |setup: &str| {
        world.write("pool.yaml", format!("pool: {{workers: 1}}\nsetup: {setup}"));
        world.ok(["jobs", "pool", "apply", "-y", "-p", "p", "pool.yaml"]);
    };
    apply("exit 3");
    let step = |name: &str| format!("name: {name}\nresults: [out]\nrun: echo {name} > out");
    world.write("both.yaml", [step("a"), step("b")].join("\n---\n"));
    submit(&world, &["-p", "p", "both.yaml"]);
    wait_until(&world, 1, "details", "Pool `p` has failed");
    apply("exit 0");
    world.ok(["jobs", "logs", "1"]);
    world.ok(["jobs", "download", "1"]).says("task `b` of managed job 1");
    assert_eq!(["a/out", "b/out"].map(|path| world.read(path).unwrap()), ["a\n", "b\n"]);
}
