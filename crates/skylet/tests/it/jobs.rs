//! The queue of one node.

use aloft_link::protocol::{JobSpec, JobStatus, RefusalKind, StatusQuery};

use crate::cluster::{Cluster, GATE, job};

#[test]
fn setup_and_run_share_one_log_with_nothing_added() {
    let cluster = Cluster::new(1);
    let spec = JobSpec { setup: Some("echo one >&2".into()), ..job("echo two; printf three") };
    assert_eq!(cluster.run(spec), "one\ntwo\nthree");
    let job = cluster.job(1);
    assert_eq!((job.exit_code, &*job.log_dir), (Some(0), "~/sky_logs/1-test"));
    assert!(Some(job.submitted_at) <= job.started_at && job.started_at <= job.ended_at);
}

#[test]
fn a_failure_is_explained_in_the_reason_and_not_in_the_log() {
    let cluster = Cluster::new(1);
    let cases = [
        (job("exit 3"), JobStatus::Failed, 3, "`run` exited with code 3"),
        (job("kill -9 $$"), JobStatus::Failed, 137, "`run` was ended by signal 9"),
        (
            JobSpec { setup: Some("false".into()), ..job("echo ran") },
            JobStatus::FailedSetup,
            1,
            "`setup` exited with code 1",
        ),
    ];
    for (spec, status, code, reason) in cases {
        let job = cluster.ended(cluster.submit(spec));
        assert_eq!((job.status, job.exit_code), (status, Some(code)));
        assert_eq!((job.reason.as_deref(), &*cluster.log(job.id)), (Some(reason), ""));
    }
}

#[test]
fn a_job_with_no_scripts_succeeds() {
    assert_eq!(Cluster::new(1).run(JobSpec { run: None, ..job("") }), "");
}

#[test]
fn a_repeated_submission_runs_once() {
    let cluster = Cluster::new(1);
    let spec = job("echo x >> ~/ran");
    let first = cluster.submit(spec.clone());
    assert_eq!(cluster.submit(spec.clone()), first);
    cluster.succeeded(first);
    assert_eq!(cluster.try_submit(&spec).unwrap().status, JobStatus::Succeeded);
    assert_eq!(cluster.run(job("cat ~/ran")), "x\n");
}

#[test]
fn gpus_are_shared_out_first_come_first_served() {
    let cluster = Cluster::with_gpus(1, 2);
    let script = format!("echo $SKYPILOT_NUM_GPUS_PER_NODE:$CUDA_VISIBLE_DEVICES; {GATE}");
    let ids =
        [0.5, 0.5, 0.0, 2.0, 1.0].map(|gpus| cluster.submit(JobSpec { gpus, ..job(&script) }));
    ids[..3].iter().for_each(|&id| cluster.until_logged(id, "\n"));
    let waiting = ids[3..].iter().map(|&id| cluster.until(id, |job| job.reason.is_some()));
    let waiting: Vec<_> = waiting.map(|job| (job.status, job.reason.unwrap())).collect();
    let reasons = ["Waiting for GPUs", "Waiting for an earlier job to start"];
    assert_eq!(waiting, reasons.map(|reason| (JobStatus::Pending, reason.into())));
    cluster.open_gate(0);
    let logs = ids.map(|id| cluster.succeeded(id));
    assert_eq!(logs, ["1:GPU-0\n", "1:GPU-0\n", "0:\n", "2:GPU-0,GPU-1\n", "1:GPU-0\n"]);
}

#[test]
fn cancelling_a_job_that_waits_for_cpus_lets_it_never_start() {
    let cluster = Cluster::with(1, |config| config.members[0].cpus = Some(0.5));
    let [running, waiting, last] = [GATE, "echo ran", "true"].map(|run| cluster.submit(job(run)));
    cluster.until(waiting, |job| job.reason.as_deref() == Some("Waiting for CPUs"));
    assert_eq!(cluster.cancel(waiting), [waiting]);
    assert_eq!(cluster.cancel(running), [running]);
    cluster.succeeded(last);
    assert_eq!(cluster.job(waiting).status, JobStatus::Cancelled);
    assert_eq!((cluster.job(waiting).started_at, &*cluster.log(waiting)), (None, ""));
    assert_eq!((cluster.cancel(last), cluster.cancel(99)), (vec![], vec![]));
}

#[test]
fn a_job_that_can_never_run_is_refused() {
    let cluster = Cluster::with_gpus(1, 2);
    let with_value = |value: String| JobSpec { envs: [("A".into(), value)].into(), ..job("") };
    let cases = [
        (JobSpec { num_nodes: 2, ..job("") }, "needs 2 nodes, but the cluster has 1"),
        (JobSpec { gpus: 4.0, ..job("") }, "at most 2"),
        (JobSpec { gpus: 1.5, ..job("") }, "a fraction of one"),
        (with_value("a\0b".into()), "NUL"),
        (with_value("x".repeat(200_000)), "128 KiB"),
    ];
    for (spec, message) in cases {
        let error = cluster.try_submit(&spec).unwrap_err();
        assert_eq!(error.refusal_kind(), Some(RefusalKind::Invalid));
        assert!(error.to_string().contains(message), "{error}");
    }
    assert_eq!(cluster.status().jobs, []);
}

#[test]
fn max_duration_ends_a_job() {
    let cluster = Cluster::new(1);
    let id = cluster.submit(JobSpec { max_duration_seconds: Some(1), ..job("sleep 600") });
    let job = cluster.ended(id);
    assert_eq!(job.status, JobStatus::Failed);
    assert!(job.reason.unwrap().contains("`max_duration` of 1 s"));
}

#[test]
fn status_waits_for_a_change_and_lists_only_what_changed() {
    let cluster = Cluster::new(1);
    cluster.run(job("true"));
    let id = cluster.submit(job(GATE));
    cluster.until(id, |job| job.status == JobStatus::Running);
    let query = StatusQuery { after: cluster.status().revision, wait_seconds: 600 };
    let agent = cluster.agent(0).unwrap();
    let release = async {
        agent.hello().await.unwrap();
        cluster.open_gate(0);
    };
    let (status, ()) = cluster.wait(async { tokio::join!(agent.status(query), release) });
    let status = status.unwrap();
    assert!(status.revision > query.after);
    assert_eq!(status.jobs.iter().map(|job| job.id).collect::<Vec<_>>(), [id]);
}

#[test]
fn a_status_that_waits_brings_the_short_logs_of_the_jobs_that_have_ended() {
    let cluster = Cluster::new(1);
    let scripts = ["echo short", "seq 10000", r"printf '\377'"];
    let [short, ..] = scripts.map(|script| cluster.ended(cluster.submit(job(script))).id);
    cluster.until_logged(cluster.submit(job(&format!("echo so far; {GATE}"))), "so far");
    let (agent, query) = (cluster.agent(0).unwrap(), StatusQuery { after: 0, wait_seconds: 600 });
    assert_eq!(cluster.wait(agent.status(query)).unwrap().logs, [(short, "short\n".into())].into());
}

#[test]
fn an_awaited_job_comes_back_with_its_log_once_it_has_ended_and_is_told_in_a_status_too() {
    let cluster = Cluster::new(1);
    let (agent, after) = (cluster.agent(0).unwrap(), cluster.status().revision);
    let spec = JobSpec { is_awaited: true, ..job(&format!("echo short; {GATE}")) };
    let running = cluster.wait(agent.submit(&spec)).unwrap();
    assert_eq!((running.job.status.is_final(), running.log), (false, None));
    cluster.open_gate(0);
    let ended = cluster.ended(running.job.id);
    let receipt = cluster.wait(agent.submit(&spec)).unwrap();
    assert_eq!((receipt.job, receipt.log), (ended.clone(), Some("short\n".into())));

    let quick = JobSpec { is_awaited: true, ..job("true") };
    let status = cluster.wait(agent.status(StatusQuery { after, wait_seconds: 600 })).unwrap();
    assert_eq!(status.jobs, [ended]);
    let id = cluster.wait(agent.submit(&quick)).unwrap().job.id;
    let query = StatusQuery { after: status.revision, wait_seconds: 600 };
    assert_eq!(cluster.wait(agent.status(query)).unwrap().jobs[0].id, id);
}
