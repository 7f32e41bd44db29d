//! One attempt, from its launch until nothing of it is left.

mod worker;

use aloft_api::{JobStatus, ManagedStatus, Outcome};
use aloft_control::{Condition, MINUTE, Millis, SECOND};

use super::{Reply, RunState, TaskSeen, Timer};
use crate::{
    names,
    pace::Pace,
    record::{Attempt, Ending, Job, Naming, Run, Stage, Task},
};

/// How long the end of a log is waited for: from machines that may yet deliver it, from a run that
/// has been told to end, and from machines that are past answering.
const LOG_PATIENCE: Millis = 10 * MINUTE;
const ENDING_PATIENCE: Millis = 150 * SECOND;
const LAST_TRY: Millis = 2 * SECOND;

/// How often a task whose running time counts is noted to be alive.
const PULSE: Millis = 2 * MINUTE;

/// The pause before a removal that was called off is asked for again.
const REMOVAL_GAP: Millis = 10 * SECOND;

/// What a task needs to know of its job.
pub(super) struct Setting {
    /// The name for a cluster, if it is the task's turn to launch.
    cluster: String,
    lost_after: Option<Millis>,
    group: Option<GroupSetting>,
}

#[derive(Clone, Copy)]
struct GroupSetting {
    started: bool,
    naming: Naming,
    edition: u32,
}

impl Setting {
    pub(super) fn of(id: u64, job: &Job, index: usize, seen: &TaskSeen) -> Self {
        Self {
            cluster: if seen.has_turn { names::cluster(id, job, index) } else { String::new() },
            lost_after: job.lost_after,
            group: job.group.as_ref().map(|group| GroupSetting {
                started: group.started,
                naming: group.naming,
                edition: group.edition,
            }),
        }
    }
}

pub(super) fn advance(task: &mut Task, setting: &Setting, seen: &TaskSeen, timer: &mut Timer) {
    let Some(stage) = task.stage().cloned() else {
        return await_turn(task, setting, seen, timer);
    };
    take_in_facts(task, seen, timer.now);
    let mut turn = Turn { task, setting, seen, timer };
    match stage {
        Stage::Launching => turn.launching(),
        Stage::Withdrawing if seen.reply == Reply::Pending => {}
        Stage::Withdrawing => turn.task.remove_cluster(turn.timer.now),
        Stage::Ready => turn.ready(),
        Stage::Submitting if turn.task.is_pooled() => turn.submitting_to_worker(),
        Stage::Submitting => turn.submitting(),
        Stage::Running(run) => turn.running(run),
        Stage::Reviving(run) => turn.reviving(run),
        Stage::Collecting { run, ending, since } => turn.collecting(run, ending, since),
        Stage::Removing { purge: false, since, .. } if turn.task.is_pooled() => {
            turn.awaiting_end_of_worker(since)
        }
        Stage::Removing { round, purge, since } => turn.removing(round, purge, since),
    }
}

fn await_turn(task: &mut Task, setting: &Setting, seen: &TaskSeen, timer: &mut Timer) {
    if task.status.is_final() {
        return;
    }
    if let Some(reason) = task.stop.clone() {
        return task.finish(ManagedStatus::Cancelled, Some(reason), timer.now);
    }
    if !seen.has_turn {
        // The gate decides. This only sets the alarm.
        timer.has_passed(task.retry_at);
        return;
    }
    let worker = seen.worker.as_ref();
    let cluster = worker.map_or(&setting.cluster, |worker| &worker.cluster);
    task.pace.iter_mut().for_each(|pace| pace.begin(task.refusals > 0, timer.now));
    task.attempts += 1;
    task.attempt = Some(Attempt {
        stage: if worker.is_some() { Stage::Submitting } else { Stage::Launching },
        cluster: cluster.clone(),
        cluster_id: worker.map(|worker| worker.cluster_id.clone()),
        addresses: Vec::new(),
        granted_at: None,
        edition: 0,
        // A pool replaces a worker that has stopped.
        revived: worker.is_some(),
        repeats: 0,
    });
    if task.attempts == 1 {
        task.status = ManagedStatus::Starting;
        task.tell(Some("SUBMITTED"), "");
        task.tell(
            Some("STARTING"),
            format!(
                "{} `{cluster}`.",
                if worker.is_some() { "Taking worker" } else { "Launching cluster" }
            ),
        );
    }
}

fn take_in_facts(task: &mut Task, seen: &TaskSeen, now: Millis) {
    let (Some(attempt), Some(machines)) = (&mut task.attempt, &seen.machines) else { return };
    attempt.cluster_id = Some(machines.id.clone());
    if let Some(run) = &seen.run {
        task.git_commit.clone_from(&run.git_commit);
    }
    let is_current = matches!(machines.condition, Condition::Coming | Condition::Up);
    if !machines.addresses.is_empty() && (is_current || attempt.granted_at.is_none()) {
        attempt.addresses.clone_from(&machines.addresses);
        attempt.granted_at.get_or_insert(now);
        task.place.clone_from(&machines.place);
    }
}

/// One look at an attempt.
struct Turn<'a> {
    task: &'a mut Task,
    setting: &'a Setting,
    seen: &'a TaskSeen,
    timer: &'a mut Timer,
}

impl Turn<'_> {
    fn launching(&mut self) {
        let Self { task, seen, timer, .. } = self;
        let last_call = task.pace.and_then(Pace::last_call).filter(|_| !task.has_nodes());
        let is_late = last_call.is_some_and(|time| timer.has_passed(time));
        match &seen.reply {
            Reply::Unsent | Reply::Pending if task.stop.is_some() || is_late => {
                task.enter(Stage::Withdrawing)
            }
            // A task that has been refused keeps saying so until a launch gets further.
            Reply::Unsent | Reply::Pending if task.refusals > 0 && !task.has_nodes() => {}
            Reply::Unsent | Reply::Pending => {
                if task.status == ManagedStatus::Pending {
                    task.status = ManagedStatus::Starting;
                }
                task.details = Some(seen.trouble().unwrap_or_else(|| "Launching".into()));
            }
            Reply::Done(outcome) => self.submitted(outcome.clone(), self.setting.group.is_some()),
            Reply::Failed(error) => task.launch_failed(error, seen.name_is_taken, self.timer.now),
        }
    }

    fn submitting(&mut self) {
        let Self { task, seen, .. } = self;
        match &seen.reply {
            Reply::Unsent | Reply::Pending if task.stop.is_some() => {
                task.remove_cluster(self.timer.now)
            }
            Reply::Unsent | Reply::Pending => {}
            Reply::Done(outcome) => self.submitted(outcome.clone(), false),
            Reply::Failed(error) => task.launch_failed(error, false, self.timer.now),
        }
    }

    fn submitted(&mut self, outcome: Outcome, is_setup: bool) {
        let since = self.timer.now;
        self.task.refusals = 0;
        if !is_setup {
            self.task.start(since);
        } else if self.task.status == ManagedStatus::Pending {
            self.task.status = ManagedStatus::Starting;
        }
        match outcome {
            Outcome::Submitted { job_id } => {
                self.task.enter(Stage::Running(Run {
                    job_id,
                    is_setup,
                    since,
                    was_heard: false,
                    alive_at: (since, since),
                }));
            }
            _ if is_setup => self.task.enter(Stage::Ready),
            _ => self.end(Ending::Succeeded),
        }
    }

    fn ready(&mut self) {
        let stopped =
            (self.seen.condition() == Condition::Halted).then(|| "Its cluster stopped".into());
        if self.task.stop.is_some() {
            return self.end(Ending::Cancelled);
        }
        if let Some(reason) = self.seen.loss().or(stopped) {
            return self.end(Ending::Lost { reason });
        }
        if self.endure_silence(None) {
            return;
        }
        let Some(group) = self.setting.group.filter(|group| group.started) else {
            self.task.details = Some("Waiting for the other tasks of its group".into());
            return;
        };
        match &self.seen.naming {
            Some(Err(why)) if group.naming == Naming::Required => {
                let reason = format!("`inter_connection` is required, but {why}");
                self.end(Ending::Failed { in_setup: true, exit_code: None, reason });
            }
            _ if self.has_names() => self.task.enter(Stage::Submitting),
            _ => self.task.details = Some("Giving its nodes the group's host names".into()),
        }
    }

    /// Whether the nodes have the group's present host names, or must do without.
    fn has_names(&mut self) -> bool {
        let (Some(group), Some(attempt)) = (self.setting.group, &mut self.task.attempt) else {
            return true;
        };
        if group.naming == Naming::Off || self.seen.naming.is_some() {
            attempt.edition = group.edition;
        }
        let is_current = attempt.edition == group.edition;
        if let Some(Err(why)) = &self.seen.naming {
            self.task.tell(None, format!("The group's host names will not resolve: {why}"));
        }
        is_current
    }

    fn running(&mut self, run: Run) {
        let seen = self.seen;
        let ended = seen.run.as_ref().and_then(ending);
        let cancelled = self.task.stop.as_ref().map(|_| Ending::Cancelled);
        let forgotten = run.is_forgotten(seen).then(|| "Its head has lost its files".into());
        let lost = seen.loss().or(forgotten).map(|reason| Ending::Lost { reason });
        let leave_at = self.task.pace.and_then(|pace| pace.leave_at(run.since));
        let is_ahead = seen.condition() == Condition::Up
            && leave_at.is_some_and(|time| self.timer.has_passed(time));
        if let Some(ending) = ended.or(cancelled).or(lost).or(is_ahead.then_some(Ending::Moved)) {
            return self.collect(run, ending);
        }
        if seen.machines.as_ref().is_some_and(|machines| machines.is_stopped) {
            return match self.task.attempt.as_mut().filter(|attempt| !attempt.revived) {
                Some(attempt) => (attempt.revived, attempt.stage) = (true, Stage::Reviving(run)),
                None => self.collect(run, Ending::Lost { reason: "Its cluster stopped".into() }),
            };
        }
        let is_due = self.task.is_timed()
            && seen.condition() == Condition::Up
            && self.timer.has_passed(run.alive_at.1 + PULSE);
        let alive_at = if is_due { (run.alive_at.1, self.timer.now) } else { run.alive_at };
        self.task.enter(Stage::Running(Run { was_heard: seen.run.is_some(), alive_at, ..run }));
        if !self.endure_silence(Some(run)) {
            let own = seen.run.as_ref().and_then(|run| run.reason.clone());
            let setup = run.is_setup.then(|| "Running `setup`".to_owned());
            self.task.details = seen.trouble().or(own).or(setup);
            if !run.is_setup {
                self.has_names();
            }
        }
    }

    /// Whether a node is silent. That changes nothing, unless the user has set a time-out.
    fn endure_silence(&mut self, run: Option<Run>) -> bool {
        let Condition::Silent { since } = self.seen.condition() else { return false };
        if self.setting.lost_after.is_some_and(|limit| self.timer.has_passed(since + limit)) {
            self.task.ran_for += run.map_or(0, |run| (since - run.since).max(0));
            let reason = "A node did not answer within `jobs.lost_after_minutes`".into();
            self.end(Ending::Lost { reason });
            self.task.enter(Stage::Removing { round: 0, purge: true, since: self.timer.now });
        } else {
            let advice = self.how_to_declare_lost();
            self.task.details =
                Some(format!("A node does not answer, and the job may still be running. {advice}"));
        }
        true
    }

    fn how_to_declare_lost(&self) -> String {
        let cluster = self.task.attempt.as_ref().map_or("", |attempt| &attempt.cluster);
        format!("If the machine is gone for good, `sky down --purge {cluster}` declares it lost")
    }

    fn reviving(&mut self, run: Run) {
        self.task.details = Some("Starting its stopped cluster, to learn how the run ended".into());
        match self.seen.reply {
            _ if self.task.stop.is_some() => self.collect(run, Ending::Cancelled),
            Reply::Unsent | Reply::Pending => {}
            Reply::Done(_) | Reply::Failed(_) => self.task.enter(Stage::Running(run)),
        }
    }

    fn collect(&mut self, run: Run, ending: Ending) {
        let (since, state) = (self.timer.now, self.seen.run.as_ref());
        // A loss may be noticed hours later, by a controller that was away.
        let is_unwitnessed = matches!(ending, Ending::Lost { .. }) && self.task.is_timed();
        let until = if is_unwitnessed {
            since.min(run.alive_at.0.max(run.since) + 2 * PULSE)
        } else {
            since
        };
        let lasted = state.and_then(|it| it.lasted).unwrap_or(until - run.since).max(0);
        self.task.ran_for += lasted;
        self.task.pace.iter_mut().for_each(|pace| pace.end(run.since, lasted));
        self.task.exit_code = state.and_then(|it| it.exit_code).or(self.task.exit_code);
        self.task.enter(Stage::Collecting { run, ending, since });
    }

    fn collecting(&mut self, run: Run, ending: Ending, since: Millis) {
        let seen = self.seen;
        let has_succeeded = seen.run.as_ref().is_some_and(|it| it.status == JobStatus::Succeeded);
        let has_ended = seen.run.as_ref().is_some_and(|it| it.status.is_final());
        if self.task.is_pooled() && self.may_still_run(run, since) {
            return;
        }
        let has_failed = matches!(ending, Ending::Failed { .. });
        let patience = match seen.condition() {
            Condition::Up | Condition::Halted if has_ended => LOG_PATIENCE,
            Condition::Silent { .. } if has_ended => ENDING_PATIENCE,
            Condition::Up | Condition::Preempted => ENDING_PATIENCE,
            _ => LAST_TRY,
        };
        let is_complete = seen.log_is_whole && (seen.was_inspected || !has_failed);
        if !is_complete
            && seen.condition() != Condition::Gone
            && !self.timer.has_passed(since + patience)
        {
            return;
        }
        if !seen.log_is_whole && has_ended {
            self.task.tell(None, "The end of the run's log could not be copied, and is missing.");
        }
        if since - run.since > MINUTE {
            self.task.setbacks = 0;
        }
        match (ending, seen.loss()) {
            // A rank often fails because another rank's machine has just been taken away.
            (Ending::Failed { .. }, Some(reason)) => self.end(Ending::Lost { reason }),
            (Ending::Succeeded, _) if run.is_setup => self.task.enter(Stage::Ready),
            (Ending::Lost { .. } | Ending::Moved, _) if has_succeeded && !run.is_setup => {
                self.end(Ending::Succeeded)
            }
            (ending, _) => self.end(ending),
        }
        if self.task.is_pooled() && (has_ended || run.is_forgotten(seen)) {
            self.leave_worker();
        }
    }

    fn end(&mut self, ending: Ending) {
        self.task.conclude(ending, self.seen.dollars(), self.timer.now);
    }

    fn removing(&mut self, round: u32, purge: bool, since: Millis) {
        let (seen, now) = (self.seen, self.timer.now);
        if seen.condition() == Condition::Gone {
            // A request that is still under way would remove the successor, which has this name.
            if seen.reply != Reply::Pending {
                self.task.forget_attempt(seen.dollars());
            }
            return;
        }
        if matches!(seen.reply, Reply::Unsent | Reply::Pending) {
            return;
        }
        if matches!(seen.reply, Reply::Failed(_)) && !self.task.status.is_final() {
            let advice = self.how_to_declare_lost();
            self.task.details = Some(format!("Its last cluster is not confirmed gone. {advice}"));
        }
        let limit = self.setting.lost_after.filter(|_| !purge);
        let is_lost = limit.is_some_and(|limit| self.timer.has_passed(since + limit));
        let was_called_off = seen.condition() != Condition::Leaving;
        if is_lost || (was_called_off && self.timer.has_passed(since + REMOVAL_GAP)) {
            self.task.enter(Stage::Removing {
                round: round + 1,
                purge: purge || is_lost,
                since: now,
            });
        }
    }
}

impl Run {
    fn is_forgotten(self, seen: &TaskSeen) -> bool {
        self.was_heard && seen.run.is_none()
    }
}

/// `None` while the run goes on.
fn ending(run: &RunState) -> Option<Ending> {
    let reason = |otherwise: &str| run.reason.clone().unwrap_or_else(|| otherwise.to_owned());
    Some(match run.status {
        JobStatus::Pending | JobStatus::SettingUp | JobStatus::Running => return None,
        JobStatus::Succeeded => Ending::Succeeded,
        JobStatus::Failed | JobStatus::FailedSetup => Ending::Failed {
            in_setup: run.status == JobStatus::FailedSetup,
            exit_code: run.exit_code,
            reason: reason("The script failed"),
        },
        JobStatus::FailedDriver => Ending::Lost { reason: reason("Its supervisor died") },
        JobStatus::Cancelled => Ending::Lost { reason: reason("It was cancelled on its cluster") },
    })
}
