//! Killing the agent's own processes.

use std::collections::BTreeSet;
use std::time::Duration;
use std::{fs, thread};

use aloft_link::protocol::{JobSpec, JobStatus};
use aloft_testbed::eventually;

use crate::cluster::{Cluster, GATE, SKYLET, alive, behind_mounts, job, until_file};
use crate::processes::ESCAPE;

#[test]
fn a_killed_daemon_loses_neither_the_job_nor_a_byte() {
    let cluster = Cluster::new(1);
    let id = cluster.submit(job(&format!("echo before; {GATE}; echo after; exit 7")));
    cluster.until_logged(id, "before");
    let revision = cluster.status().revision;
    cluster.kill(0, &["daemon"]);
    assert_eq!(cluster.job(id).status, JobStatus::Running);
    assert!(cluster.status().revision >= revision);
    cluster.open_gate(0);
    assert_eq!(cluster.ended(id).exit_code, Some(7));
    assert_eq!(cluster.log(id), "before\nafter\n");
}

#[test]
fn a_supervisor_revives_the_daemon_and_the_queue_goes_on_with_no_caller() {
    let cluster = Cluster::with_gpus(1, 1);
    let first = cluster.submit(JobSpec { gpus: 1.0, ..job(&format!("echo ready; {GATE}; false")) });
    let second = cluster.submit(JobSpec { gpus: 1.0, ..job("touch ~/second") });
    cluster.until_logged(first, "ready");
    cluster.disconnect();
    cluster.kill(0, &["keep", "daemon"]);
    let revived = eventually("a daemon", || cluster.agents(0, "daemon").pop());
    cluster.open_gate(0);
    until_file(&cluster.home(0).join("second"));
    cluster.succeeded(second);
    assert!(revived.is_alive(), "the end of the failed job took the daemon with it");
}

#[test]
fn every_job_runs_once_whenever_the_daemon_is_killed() {
    let cluster = Cluster::new(1);
    for round in 0..24 {
        let step = |name| format!("echo {name} | tee -a ~/ran-{round}");
        let spec = JobSpec { setup: Some(step("setup")), ..job(&step("run")) };
        let (agent, daemon) = (cluster.agent(0).unwrap(), cluster.agents(0, "daemon"));
        thread::scope(|scope| {
            scope.spawn(|| {
                thread::sleep(Duration::from_micros(100 * round * round));
                daemon.iter().for_each(|daemon| daemon.kill());
            });
            // Whether or not this is acknowledged, the caller repeats it.
            let _ = cluster.wait(agent.submit(&spec));
        });
        assert_eq!(cluster.run(spec), "setup\nrun\n");
        assert_eq!(until_file(&cluster.home(0).join(format!("ran-{round}"))), "setup\nrun\n");
    }
    assert_eq!(cluster.status().jobs.len(), 24);
}

#[test]
fn a_killed_supervisor_fails_its_job_and_leaves_nothing_behind() {
    // The second is what a reboot looks like, but for the job's own processes.
    for roles in [&["supervise"][..], &["keep", "daemon", "supervise"]] {
        let cluster = Cluster::with_gpus(1, 1);
        let id = cluster.submit(JobSpec { gpus: 1.0, ..job(&format!("{ESCAPE}; sleep 600")) });
        let next = cluster.submit(JobSpec { gpus: 1.0, ..job("true") });
        let pids = cluster.listed(0, 3);
        cluster.kill(0, roles);
        assert_eq!(cluster.ended(id).status, JobStatus::FailedDriver);
        assert_eq!(alive(&pids), 0);
        cluster.succeeded(next);
    }
}

#[test]
fn a_job_whose_claim_is_lost_in_a_power_cut_does_not_start_again() {
    let new_boot =
        "echo $$ >\"$dir/$$\" && mount --bind \"$dir/$$\" /proc/sys/kernel/random/boot_id";
    let Some(cluster) = behind_mounts(new_boot) else { return };
    let id = cluster.submit(job("echo began | tee -a ~/ran; sleep 600"));
    cluster.until_logged(id, "began");
    cluster.kill(0, &["keep", "daemon", "supervise"]);
    fs::remove_dir_all(cluster.dir(0).join("agent/runs")).unwrap();
    assert_eq!(cluster.ended(id).status, JobStatus::FailedDriver);
    assert_eq!(until_file(&cluster.home(0).join("ran")), "began\n");
    assert_eq!(cluster.run(job("echo next")), "next\n");
}

#[test]
fn a_supervisor_killed_on_sight_fails_its_job() {
    let cluster = Cluster::new(1);
    let agent = cluster.agent(0).unwrap();
    cluster.spawn(async move { agent.submit(&job("sleep 600")).await });
    // A second match would be its child, about to become the shell.
    eventually("a supervisor", || cluster.agents(0, "supervise").into_iter().next()).kill();
    assert_eq!(cluster.ended(1).status, JobStatus::FailedDriver);
}

#[test]
fn a_supervisor_takes_another_job_only_when_nothing_is_left_of_the_last() {
    let cluster = Cluster::with_gpus(1, 1);
    let in_turn = |script: &str| cluster.submit(JobSpec { gpus: 1.0, ..job(script) });
    let untidy = in_turn(&format!("{GATE}; sleep 600 >/dev/null 2>&1 & echo $PPID"));
    let tidy = [(); 5].map(|()| in_turn("echo $PPID"));
    cluster.open_gate(0);
    let supervisors = BTreeSet::from(tidy.map(|id| cluster.succeeded(id)));
    assert!(supervisors.len() < tidy.len() && !supervisors.contains(&cluster.succeeded(untidy)));
    eventually("the spares to leave", || (cluster.agents(0, "supervise").len() == 1).then_some(()));
}

#[test]
fn a_killed_spare_supervisor_fails_no_job() {
    let cluster = Cluster::new(1);
    cluster.run(job("true"));
    cluster.agents(0, "supervise").iter().for_each(|spare| spare.kill());
    eventually("its death", || cluster.agents(0, "supervise").is_empty().then_some(()));
    assert_eq!(cluster.run(job("echo next")), "next\n");
}

#[test]
fn a_cancel_is_finished_by_the_next_daemon() {
    let cluster = Cluster::new(1);
    let id = cluster.submit(job(&format!("{ESCAPE}; sleep 600")));
    let pids = cluster.listed(0, 3);
    let agent = cluster.agent(0).unwrap();
    cluster.spawn(async move { agent.cancel(vec![id]).await });
    eventually("the cancel to begin", || (alive(&pids) < 3).then_some(()));
    cluster.kill(0, &["daemon"]);
    assert_eq!(cluster.ended(id).status, JobStatus::Cancelled);
    assert_eq!(alive(&pids), 0);
}

#[test]
fn a_job_finds_the_agent_after_its_file_was_installed_again() {
    let mut cluster = Cluster::unstarted();
    let agent = cluster.root.path().join("skylet");
    let install = || {
        let copy = "cp \"$0\" \"$1.new\" && mv \"$1.new\" \"$1\"";
        let done = std::process::Command::new("sh").args(["-c", copy, SKYLET]).arg(&agent).status();
        assert!(done.unwrap().success());
    };
    install();
    cluster.launcher = vec![agent.display().to_string()];
    cluster.call(0, async |agent| agent.hello().await).unwrap();
    install();
    let cluster = cluster.start(1, |_| {});
    assert_eq!(cluster.run(job("echo \"$ALOFT_AGENT\"")), format!("{}\n", agent.display()));
}

#[test]
fn another_build_replaces_the_daemon_and_ends_no_job() {
    let mut cluster = Cluster::new(1);
    let id = cluster.submit(job(&format!("echo before; {GATE}; echo after")));
    cluster.until_logged(id, "before");
    let build =
        |cluster: &Cluster| cluster.call(0, async |agent| agent.hello().await).unwrap().build;
    assert_eq!(build(&cluster), blake3::hash(&fs::read(SKYLET).unwrap()).to_string());
    let (old_build, old_keeper) = (build(&cluster), cluster.agents(0, "keep").remove(0));

    let upgrade = cluster.root.path().join("skylet");
    let copy = "cp \"$0\" \"$1\" && echo >> \"$1\"";
    let copied = std::process::Command::new("sh").args(["-c", copy, SKYLET]).arg(&upgrade).status();
    assert!(copied.unwrap().success());
    cluster.launcher = vec![upgrade.display().to_string()];
    cluster.disconnect();
    assert_ne!(build(&cluster), old_build);
    eventually("the old keeper to leave", || (!old_keeper.is_alive()).then_some(()));
    cluster.open_gate(0);
    assert_eq!(cluster.succeeded(id), "before\nafter\n");
}

#[test]
fn a_daemon_that_cannot_start_says_why() {
    let cluster = Cluster::new(1);
    cluster.disconnect();
    cluster.kill(0, &["keep", "daemon"]);
    fs::write(cluster.dir(0).join("agent/seal.key"), "damaged").unwrap();
    let error = cluster.try_submit(&job("true")).unwrap_err().to_string();
    assert!(error.contains("cannot start") && error.contains("seal.key"), "{error}");
}

#[test]
fn callers_that_arrive_together_start_one_daemon() {
    let cluster = Cluster::new(1);
    cluster.disconnect();
    cluster.kill(0, &["keep", "daemon"]);
    let callers = "for _ in 1 2 3 4 5 6; do \"$0\" connect \"$1\" </dev/null & done; wait";
    let mut command = std::process::Command::new("sh");
    // This returns only if the daemon holds none of the callers' pipes.
    let output = command.args(["-c", callers, SKYLET]).arg(cluster.dir(0)).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stderr), "");
    assert_eq!(cluster.agents(0, "keep").len(), 1);
}
