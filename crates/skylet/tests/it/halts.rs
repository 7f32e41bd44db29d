//! Autostop, hooks and halts.

use std::fs;

use aloft_link::protocol::{
    Halt, HaltEvent, Hook, HookLogQuery, IdlePolicy, JobSpec, JobStatus, RefusalKind, WaitFor,
};
use aloft_link::{LinkError, layout};
use aloft_testbed::eventually;

use crate::cluster::{Cluster, GATE, alive, job, text, until_file};

const DAEMON: &str = "setsid sleep 600 & echo $! >> ~/pids";

fn hook(run: &str, event: HaltEvent, timeout_seconds: u64) -> Hook {
    Hook { run: run.into(), events: vec![event], timeout_seconds }
}

impl Cluster {
    fn autostop(&self, idle_seconds: u64, event: HaltEvent, wait_for: WaitFor) {
        let policy = IdlePolicy::After { idle_seconds, event, wait_for };
        self.call(0, async |agent| agent.set_idle_policy(policy).await).unwrap();
    }

    fn halt(&self, event: HaltEvent) {
        self.call(0, async |agent| agent.halt(event).await).unwrap();
    }

    /// Waits for a finished halt without calling the agent.
    fn halted(&self, rank: usize) -> Halt {
        eventually("a halt", || {
            let json = fs::read(self.dir(rank).join(layout::HALTED)).ok()?;
            Some(serde_json::from_slice::<Halt>(&json).unwrap()).filter(|halt| halt.finished)
        })
    }

    fn hook_log(&self, event: Option<HaltEvent>) -> Result<String, LinkError> {
        let query = HookLogQuery { event, follow: true };
        self.call(0, async |agent| text(agent.hook_log(query).await?).await)
    }
}

#[test]
fn autostop_waits_for_the_job_and_its_log_stays_readable() {
    let cluster = Cluster::new(1);
    let id = cluster.submit(job(&format!("{DAEMON}; echo ready; {GATE}; echo done")));
    cluster.autostop(0, HaltEvent::Stop, WaitFor::Jobs);
    cluster.until_logged(id, "ready");
    assert_eq!(cluster.status().halt, None);
    cluster.disconnect();
    cluster.open_gate(0);
    assert_eq!(cluster.halted(0).event, HaltEvent::Stop);
    assert_eq!(alive(&cluster.listed(0, 1)), 0);
    eventually("the agent to leave", || cluster.agents(0, "keep").is_empty().then_some(()));
    assert_eq!(cluster.succeeded(id), "ready\ndone\n");
}

#[test]
fn autostop_that_waits_for_nothing_cancels_jobs() {
    let cluster = Cluster::new(1);
    let id = cluster.submit(job("sleep 600"));
    cluster.autostop(0, HaltEvent::Stop, WaitFor::Nothing);
    cluster.halted(0);
    let job = cluster.job(id);
    assert_eq!(
        (job.status, &*job.reason.unwrap()),
        (JobStatus::Cancelled, "The cluster was stopped")
    );
}

#[test]
fn autostop_outlives_the_daemon_of_an_idle_cluster() {
    let cluster = Cluster::new(1);
    cluster.autostop(2, HaltEvent::Stop, WaitFor::JobsAndSsh);
    cluster.disconnect();
    cluster.kill(0, &["daemon"]);
    cluster.halted(0);
}

#[test]
fn autostop_follows_a_job_whose_supervisor_was_killed() {
    let cluster = Cluster::new(1);
    let id = cluster.submit(job("echo ready; sleep 600"));
    cluster.autostop(0, HaltEvent::Stop, WaitFor::Jobs);
    cluster.until_logged(id, "ready");
    cluster.kill(0, &["supervise"]);
    cluster.halted(0);
    assert_eq!(cluster.job(id).status, JobStatus::FailedDriver);
}

#[test]
fn a_submission_that_races_with_autostop_either_runs_or_is_refused() {
    let mut cluster = Cluster::new(1);
    for _ in 0..20 {
        let policy =
            IdlePolicy::After { idle_seconds: 0, event: HaltEvent::Stop, wait_for: WaitFor::Jobs };
        let (agent, spec) = (cluster.agent(0).unwrap(), job("echo ran"));
        let race = async { tokio::join!(agent.set_idle_policy(policy), agent.submit(&spec)) };
        match cluster.wait(race).1 {
            Ok(receipt) => assert_eq!(cluster.succeeded(receipt.job.id), "ran\n"),
            Err(error) => assert_eq!(error.refusal_kind(), Some(RefusalKind::Halted)),
        }
        cluster.halted(0);
        cluster.config.boot += 1;
        cluster.configure().unwrap();
    }
}

#[test]
fn a_halted_cluster_resumes_only_for_a_later_boot() {
    let mut cluster = Cluster::new(2);
    cluster.run(job("touch ~/kept"));
    cluster.autostop(0, HaltEvent::Stop, WaitFor::Jobs);
    cluster.halted(0);
    for refused in [cluster.configure(), cluster.try_submit(&job("true")).map(drop)] {
        assert_eq!(refused.unwrap_err().refusal_kind(), Some(RefusalKind::Halted));
    }
    cluster.config.boot = 2;
    cluster.configure().unwrap();
    cluster.run(JobSpec { num_nodes: 2, ..job("[ $SKYPILOT_NODE_RANK = 1 ] || ls ~/kept") });
    assert_eq!((cluster.status().halt, cluster.status().boot), (None, Some(2)));
}

#[test]
fn hooks_run_in_order_before_jobs_end_and_none_blocks_the_halt() {
    let cluster = Cluster::with(1, |config| {
        config.hooks = vec![
            hook("kill -0 $(cat ~/pids) && echo job lives; exit 3", HaltEvent::Stop, 600),
            hook("echo other event", HaltEvent::Down, 600),
            hook("exec sleep 600", HaltEvent::Stop, 1),
            hook("echo last", HaltEvent::Stop, 600),
        ];
    });
    cluster.submit(job("echo $$ > ~/pids; sleep 600"));
    let pids = cluster.listed(0, 1);
    cluster.halt(HaltEvent::Stop);
    let expected = "job lives\nHook 1 exited with code 3\nHook 2 timed out after 1 s\nlast\n";
    assert_eq!((cluster.hook_log(None).unwrap(), alive(&pids)), (expected.into(), 0));
    assert_eq!(until_file(&cluster.home(0).join(".sky/hooks/stop.log")), expected);
    let missing = cluster.hook_log(Some(HaltEvent::Down)).unwrap_err();
    assert_eq!(missing.refusal_kind(), Some(RefusalKind::NotFound));
}

#[test]
fn the_next_daemon_finishes_a_halt_and_runs_no_hook_twice() {
    let script = format!("echo began; touch ~/began; {GATE}; echo ended");
    let cluster =
        Cluster::with(1, |config| config.hooks = vec![hook(&script, HaltEvent::Stop, 600)]);
    cluster.autostop(0, HaltEvent::Stop, WaitFor::Jobs);
    until_file(&cluster.home(0).join("began"));
    cluster.kill(0, &["daemon"]);
    assert_eq!(cluster.status().halt.map(|halt| halt.finished), Some(false));
    cluster.open_gate(0);
    assert_eq!(cluster.hook_log(None).unwrap(), "began\nended\n");
    cluster.halted(0);
}

#[test]
fn a_teardown_on_a_shared_machine_deletes_all_but_the_logs() {
    let cluster =
        Cluster::with(1, |config| config.hooks = vec![hook("echo bye", HaltEvent::Down, 600)]);
    fs::write(cluster.root.path().join("outside"), "kept").unwrap();
    let script = "mkdir -p ~/.sky/x ro/in; chmod 500 ro; ln -s \"$HOME/../../..\" ~/link; echo hi";
    cluster.run(job(script));
    cluster.halt(HaltEvent::Down);
    let names = |folder| fs::read_dir(cluster.home(0).join(folder)).unwrap().count();
    assert_eq!((names(""), names(".sky")), (2, 1));
    assert_eq!((cluster.log(1), cluster.hook_log(None).unwrap()), ("hi\n".into(), "bye\n".into()));
    assert!(cluster.root.path().join("outside").exists());
}

#[test]
fn the_head_halts_its_workers_and_a_silent_one_when_it_returns() {
    let cluster = Cluster::new(3);
    let id = cluster.submit(JobSpec {
        setup: Some(DAEMON.into()),
        num_nodes: 3,
        ..job("echo ready; sleep 600")
    });
    cluster.until_logged(id, "(worker2, rank=2) ready");
    let pids = [0, 1, 2].map(|rank| cluster.listed(rank, 1));
    cluster.cut(2);
    cluster.halt(HaltEvent::Stop);
    assert_eq!(pids.each_ref().map(|pids| alive(pids)), [0, 0, 1]);
    assert_eq!(cluster.job(id).status, JobStatus::Cancelled);
    cluster.disconnect();
    cluster.mend(2);
    cluster.halted(2);
    assert_eq!(alive(&pids[2]), 0);
    for rank in 0..3 {
        eventually("the agent to leave", || cluster.agents(rank, "keep").is_empty().then_some(()));
    }
}
