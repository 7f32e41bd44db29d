//! Managed jobs of one task, on this machine.

mod data;
mod elsewhere;
mod hosts;
mod pools;
mod several;

use aloft_testbed::{World, eventually};
use serde_json::Value;

use crate::{after, assert_keys, row, until_written, world};

/// The records of a job's tasks.
pub(crate) fn tasks(world: &World, id: u64) -> Vec<Value> {
    let queue = world.json(["jobs", "queue", "--all"]);
    queue.as_array().into_iter().flatten().filter(|task| task["job_id"] == id).cloned().collect()
}

/// The record of a job's first task, or null.
pub(crate) fn task(world: &World, id: u64) -> Value {
    tasks(world, id).into_iter().next().unwrap_or_default()
}

/// Waits until a field of a job's first task shows `text`, and returns the task's record.
pub(crate) fn wait_until(world: &World, id: u64, field: &str, text: &str) -> Value {
    eventually(&format!("the {field} of job {id} to have `{text}`"), || {
        Some(task(world, id)).filter(|task| task[field].to_string().contains(text))
    })
}

pub(crate) fn wait_for(world: &World, id: u64, status: &str) -> Value {
    wait_until(world, id, "status", &format!("\"{status}\""))
}

/// Waits until every job is done, and expects no cluster and no frozen file to be left.
pub(crate) fn assert_nothing_is_left(world: &World) {
    eventually("every job to be done", || {
        let queue = world.json(["jobs", "queue", "--all"]);
        queue.as_array()?.iter().all(|task| task["schedule_state"] == "DONE").then_some(())
    });
    assert_eq!(world.json(["status", "*"]), serde_json::json!([]));
    eventually("the frozen files to go", || {
        let files = std::fs::read_dir(world.path("~/.sky/aloft/jobs/files"));
        (files.into_iter().flatten().count() == 0).then_some(())
    });
}

fn submit(world: &World, args: &[&str]) {
    world.ok([&["jobs", "launch", "-y", "-d"], args].concat());
}

fn logs(world: &World, id: &str) -> String {
    world.run(&mut world.sky(["jobs", "logs", "--no-follow", id])).stdout
}

/// A shell command that appends a line to the test's file `name`.
fn record(world: &World, name: &str, line: &str) -> String {
    format!("echo {line} >> {}", world.path(name).display())
}

#[test]
fn a_job_runs_to_its_end_and_its_log_outlives_its_cluster() {
    let world = world();
    let run = "echo id=$SKYPILOT_TASK_ID job=$SKYPILOT_MANAGED_JOB_ID secret=${#TOKEN}; seq 3";
    let launched =
        world.ok(["jobs", "launch", "-y", "-n", "train", "--secret", "TOKEN=marker-a", run]);
    let launched = launched.says("Managed Job ID: 1").says("Job finished (status: SUCCEEDED)");
    let line = after(&launched.stdout, "id=sky-managed-");
    assert!(line.ends_with("_train_1-0 job=1 secret=8"), "{line}");
    assert_nothing_is_left(&world);

    assert_keys(
        &task(&world, 1),
        "job_id task_id job_name task_name workspace user_name user_hash resources cloud region \
         cluster_resources infra submitted_at start_at end_at job_duration last_recovered_at \
         recovery_count schedule_state details failure_reason priority pool is_job_group",
    );
    let table = world.ok(["jobs", "queue"]).says("No in-progress managed jobs.").stdout;
    assert_eq!(row(&table, "1")[..3], ["-", "train", "1x[CPU:1+]"]);
    world.ok(["jobs", "logs", "-n", "train", "--tail", "2"]).says("2\n3\n").never_says("id=");
    world.ok(["jobs", "logs", "--controller"]).says("Started on Local").says("`train-1` is gone");
    let saved = world.ok(["jobs", "logs", "1", "--sync-down"]).stdout;
    let saved = world.read(format!("{}/run.log", after(&saved, "Job 1 logs: ")));
    assert!(saved.unwrap().ends_with("1\n2\n3\n"));
    let mut search = world.command("grep");
    world.run(search.args(["-rl", "-D", "skip", "marker-a"]).arg(world.home())).exits(1);
}

#[test]
fn exit_codes_and_filters_tell_how_jobs_ended() {
    let world = world();
    world.exits(102, ["jobs", "logs"]).says("no managed job");
    world.exits(100, ["jobs", "launch", "-y", "exit 7"]).says("status: FAILED").says("7");
    world.write("bad-setup.yaml", "setup: exit 1\nrun: echo never\n");
    world.exits(100, ["jobs", "launch", "-y", "bad-setup.yaml"]).says("FAILED_SETUP");
    let run = "trap 'echo last-$((1+1)); exit' TERM; echo began; sleep 600 & wait";
    let mut follower = world.start(&mut world.sky(["jobs", "launch", "-y", "-n", "long", run]));
    follower.wait_for("began\n");

    let listed = |flags: &[&str]| -> Vec<_> {
        let queue = world.json([&["jobs", "queue"], flags].concat());
        queue.as_array().unwrap().iter().map(|task| task["job_id"].as_u64().unwrap()).collect()
    };
    assert_eq!(listed(&["-s", "failed,FAILED_SETUP"]), [2, 1]);
    assert_eq!((listed(&["-s"]), listed(&["-l", "2"])), (vec![3], vec![3, 2]));
    assert_eq!(
        (listed(&["--since", "1d"]).len(), listed(&["--before", "2001-01-01"]).len()),
        (3, 0)
    );
    assert_eq!((listed(&["--infra", "local"]).len(), listed(&["--infra", "aws"]).len()), (3, 0));
    assert_eq!(task(&world, 2)["job_name"], "bad-setup");
    let status = world.ok(["status"]).says("No existing clusters").says("In progress: 1 RUNNING");
    status.says("long").never_says("bad-setup");
    world.ok(["status", "--no-show-managed-jobs"]).never_says("long");

    world.exits(1, ["jobs", "cancel", "-y", "3", "9"]).says("Managed job 9 does not exist");
    world.answer("n\n", ["jobs", "cancel", "-a"]).exits(1);
    assert_eq!(task(&world, 3)["status"], "RUNNING");
    world.ok(["jobs", "cancel", "-y", "--graceful", "-n", "long"]).says("ID 3 is scheduled");
    follower.finish().exits(103).says("last-2");
    world.ok(["jobs", "cancel", "-y", "1"]).says("already ended").says("No job to cancel");
    world.exits(102, ["jobs", "logs", "9"]);
    assert_nothing_is_left(&world);
}

#[test]
fn what_cannot_run_is_refused_before_a_job_exists() {
    let world = world();
    world.write("missing.yaml", "file_mounts: {~/data: absent}\nrun: echo");
    world.exits(1, ["jobs", "launch", "-y", "missing.yaml"]).says("absent");
    world.exits(1, ["jobs", "launch", "-y", "--gpus", "H100", "echo"]).says("H100");
    world.exits(2, ["jobs", "launch", "-y", "--job-recovery", "soon", "echo"]).says("FAILOVER");
    world.exits(2, ["jobs", "launch", "-y", "-n", "a", "-c", "b", "echo"]).says("differ");
    world.exits(2, ["jobs", "queue", "-s", "DONE"]).says("SUCCEEDED");
    world.exits(2, ["jobs", "cancel"]);
    world.answer("n\n", ["jobs", "launch", "echo"]).exits(1);
    assert_eq!(world.json(["jobs", "queue"]), serde_json::json!([]));
}

#[test]
fn a_recovery_runs_the_submitted_files_and_tells_the_callback_and_the_follower() {
    let world = world();
    world.write("project/note", "as submitted\n");
    let callback = record(&world, "events", "$JOB_STATUS-$JOB_ID-$TASK_NAME-$COLOUR");
    let run = format!("echo $SKYPILOT_TASK_ID; cat note; {}", until_written(&world, "go"));
    let file = format!(
        "name: n\nworkdir: project\nenvs: {{COLOUR: red}}\nevent_callback: {callback}\nrun: {run}\n"
    );
    world.write("task.yaml", file);
    // The job must neither use nor remove a cluster that merely has the name it would take.
    world.ok(["launch", "-y", "-c", "n-1"]);
    let mut follower = world.start(&mut world.sky(["jobs", "launch", "-y", "task.yaml"]));
    follower.wait_for("as submitted\n");

    world.write("project/note", "edited\n");
    world.ok(["down", "-y", task(&world, 1)["current_cluster_name"].as_str().unwrap()]);
    wait_until(&world, 1, "recovery_count", "1");
    world.write("go", "");
    let seen = follower.finish().ok().says("--- A new attempt, on Local ---").stdout;
    let ids: Vec<_> = seen.lines().filter(|line| line.starts_with("sky-managed-")).collect();
    assert!(ids.len() == 2 && ids[0] == ids[1], "{seen}");
    assert_eq!(seen.matches("as submitted").count(), 2, "{seen}");

    world.ok(["down", "-y", "n-1"]);
    assert_nothing_is_left(&world);
    let events = ["SUBMITTED", "STARTING", "STARTED", "RECOVERING", "RECOVERED", "SUCCEEDED"];
    assert_eq!(world.read("events").unwrap(), events.map(|it| format!("{it}-1-n-red\n")).concat());
}

#[test]
fn listed_exit_codes_restart_a_job_without_using_up_its_restarts() {
    let world = world();
    let count = world.path("count").display().to_string();
    let recovery = "{max_restarts_on_errors: 1, recover_on_exit_codes: [33]}";
    let run = format!(
        "echo >> {count}; n=$(wc -l < {count}); echo try $n; [ $n = 1 ] && exit 33; exit 1"
    );
    world.write("task.yaml", format!("resources: {{job_recovery: {recovery}}}\nrun: {run}\n"));
    world.exits(100, ["jobs", "launch", "-y", "task.yaml"]).says("try 3").never_says("try 4");
    let task = task(&world, 1);
    assert_eq!((&task["recovery_count"], &task["exit_code"]), (&2.into(), &1.into()));
}

#[test]
fn max_duration_counts_across_attempts() {
    let world = world();
    let recovery = "{recover_on_exit_codes: 33}";
    let file =
        format!("max_duration: 3s\nresources: {{job_recovery: {recovery}}}\nrun: sleep 1; exit 33");
    world.write("task.yaml", file);
    world.exits(100, ["jobs", "launch", "-y", "task.yaml"]).says("`max_duration` of 3 s");
}

#[test]
fn scarce_gpus_go_by_priority_and_then_by_submission_also_after_a_crash() {
    let world = world();
    world.fake_gpus(1, "NVIDIA L4");
    let run =
        record(&world, "order", "$SKYPILOT_MANAGED_JOB_ID:$SKYPILOT_JOB_RANK/$SKYPILOT_NUM_JOBS");
    submit(&world, &["--gpus", "L4", &until_written(&world, "go")]);
    wait_for(&world, 1, "RUNNING");
    submit(&world, &["--gpus", "L4", "--priority", "-1", &run]);
    wait_until(&world, 2, "details", "Waiting for resources");
    let copies = ["jobs", "launch", "-y", "--gpus", "l4", "--num-jobs", "3", &run];
    world.ok(copies).says("Jobs submitted with IDs: 3-5.");
    submit(&world, &["--infra", "local", "--gpus", "L4", "--priority", "9", &run]);
    wait_until(&world, 6, "details", "Waiting for resources");
    wait_until(&world, 4, "details", "behind job 6");
    world.ok(["jobs", "queue"]).says("* Job 5 is PENDING: Waiting behind job 6");
    // A job that needs no GPU waits for none of them.
    world.ok(["jobs", "launch", "-y", "true"]);

    world.server().unwrap().kill();
    world.write("go", "");
    assert_nothing_is_left(&world);
    assert_eq!(world.read("order").unwrap(), "6:0/1\n3:0/3\n4:1/3\n5:2/3\n2:0/1\n");
}

#[test]
fn a_job_that_ends_while_the_server_is_dead_keeps_its_outcome_and_runs_once() {
    let world = world();
    let run =
        format!("{}; {}; echo the end", record(&world, "runs", "x"), until_written(&world, "go"));
    submit(&world, &["-n", "n", &run]);
    eventually("its cluster to be set to stop itself", || {
        let cluster = crate::cluster(&world, "n-1");
        (cluster["autostop"] == 10 && cluster["to_down"] == false).then_some(())
    });
    eventually("it to begin", || world.read("runs"));
    world.server().unwrap().kill();
    world.write("go", "");
    eventually("it to end", || {
        (!world.agents().iter().any(|agent| agent.has_arg("supervise"))).then_some(())
    });
    wait_for(&world, 1, "SUCCEEDED");
    assert!(logs(&world, "1").starts_with("the end\n"));
    assert_eq!(world.read("runs").unwrap(), "x\n");
}

#[test]
fn jobs_that_are_cancelled_at_any_stage_leave_nothing() {
    let world = world();
    world.ok(["jobs", "launch", "-y", "--num-jobs", "6", "sleep 600"]);
    world.ok(["jobs", "cancel", "-y", "--all"]).says("Jobs with IDs 1-6 are");
    assert_nothing_is_left(&world);
    assert!((1..=6).all(|id| task(&world, id)["status"] == "CANCELLED"));
    eventually("the agents to end", || world.agents().is_empty().then_some(()));
}

#[test]
fn a_log_that_the_servers_disk_refuses_for_a_while_is_kept_whole() {
    let world = world();
    let obstacle = world.path("~/.sky/aloft/jobs/logs/1/task-0.log");
    world.ok(["api", "start"]);
    std::fs::create_dir_all(&obstacle).unwrap();
    submit(&world, &["echo $((6*7))!"]);
    eventually("the server to meet the obstacle", || {
        world.read("~/.sky/aloft/server.log")?.contains("end of the log").then_some(())
    });
    std::fs::remove_dir(obstacle).unwrap();
    assert_nothing_is_left(&world);
    assert_eq!(logs(&world, "1").matches("42!").count(), 1);
}
