//! What should be under way for a job, by its record.

use std::cmp::Reverse;

use aloft_api::ManagedStatus;
use aloft_catalog::capabilities;
use aloft_control::{Condition, Millis};
use aloft_spec::{Autostop, WaitFor};

use super::{Reply, Seen, TaskSeen};
use crate::{
    gate::{Seat, Want},
    record::{Ending, Job, Naming, Stage, Task},
};

/// How many minutes an idle cluster waits for its server: before it stops, which keeps the outcome
/// on its disk; and before it removes itself, where it costs money and where it does not.
const BEFORE_STOPPING: u32 = 10;
const BEFORE_REMOVAL: u32 = 60;
const BEFORE_FREE_REMOVAL: u32 = 24 * 60;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum Step {
    /// Submit a request for a task's attempt.
    Call(usize, Call),
    /// Take back a task's launch.
    Withdraw(usize),
    /// Keep this going, until it is no longer among the steps.
    Errand(Errand),
    /// Have the copy of a log catch up now.
    HurryLog,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Call {
    Launch,
    Run,
    /// Sets what the cluster does once it is idle and the server is away.
    Guard(Autostop),
    Revive,
    Cancel {
        job_id: u64,
    },
    Down {
        round: u32,
        purge: bool,
    },
}

/// Work that takes a while, and that a new server starts over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Errand {
    /// Stands in for [`Call::Run`], where that needs no stored request.
    Send {
        task: usize,
        attempt: u32,
        repeats: u32,
    },
    CopyLog {
        task: usize,
        attempt: u32,
        job_id: u64,
    },
    Inspect {
        task: usize,
        attempt: u32,
    },
    NameHosts {
        task: usize,
        attempt: u32,
        edition: u32,
    },
    Callback {
        number: u64,
    },
    /// Cancels the jobs that have joined this group.
    DismissMembers,
    /// Lets go of what the job held besides machines.
    Tidy,
}

impl Step {
    /// Whether it changes nothing outside the job's own logs.
    pub(crate) fn only_watches(&self) -> bool {
        matches!(self, Self::HurryLog | Self::Errand(Errand::CopyLog { .. }))
    }
}

impl Stage {
    /// The request whose reply the stage waits for.
    pub(crate) fn call(&self) -> Option<Call> {
        match *self {
            Self::Launching | Self::Withdrawing => Some(Call::Launch),
            Self::Submitting => Some(Call::Run),
            Self::Reviving(_) => Some(Call::Revive),
            Self::Collecting { run, ending: Ending::Cancelled | Ending::Moved, .. } => {
                Some(Call::Cancel { job_id: run.job_id })
            }
            Self::Removing { round, purge, .. } => Some(Call::Down { round, purge }),
            Self::Ready | Self::Running(_) | Self::Collecting { .. } => None,
        }
    }
}

impl Task {
    /// What sends its `run` just now, if no request does.
    pub(crate) fn direct_send(&self, index: usize) -> Option<Errand> {
        let repeats = self.attempt.as_ref().filter(|_| self.is_sent_directly())?.repeats;
        Some(Errand::Send { task: index, attempt: self.attempts, repeats })
    }

    /// What every launch sets, before the place is known.
    pub(crate) fn first_guard(&self) -> Autostop {
        let idle_minutes = self.terms.idle_minutes.unwrap_or(BEFORE_REMOVAL);
        Autostop { idle_minutes, down: true, wait_for: WaitFor::Jobs }
    }

    /// What suits the place better, if anything does.
    fn better_guard(&self) -> Option<Autostop> {
        let placement = &self.place.as_ref()?.placement;
        let down = !capabilities(placement.cloud).can_stop(placement.use_spot);
        let usual = match down {
            false => BEFORE_STOPPING,
            true if placement.hourly_cost > 0.0 => BEFORE_REMOVAL,
            true => BEFORE_FREE_REMOVAL,
        };
        let idle_minutes = self.terms.idle_minutes.unwrap_or(usual).max(1);
        let first = self.first_guard();
        Some(Autostop { idle_minutes, down, ..first }).filter(|guard| *guard != first)
    }
}

pub(crate) fn steps(job: &Job, seen: &Seen) -> Vec<Step> {
    let mut steps = Vec::new();
    for (index, seen) in seen.tasks.iter().enumerate() {
        steps_of_task(job, index, seen, &mut steps);
    }
    let status = job.status();
    let is_over = status.is_final() || job.cancellation.is_some();
    let errands = [
        (!job.callbacks.is_empty(), Errand::Callback { number: job.callbacks_run }),
        (is_over && job.group.is_some(), Errand::DismissMembers),
        (job.is_clear() && !job.is_pooled(), Errand::Tidy),
    ];
    steps.extend(errands.into_iter().filter(|(due, _)| *due).map(|(_, it)| Step::Errand(it)));
    steps
}

fn steps_of_task(job: &Job, index: usize, seen: &TaskSeen, steps: &mut Vec<Step>) {
    let task = &job.tasks[index];
    let Some(attempt) = &task.attempt else { return };
    let (stage, number) = (&attempt.stage, task.attempts);
    match (stage, &seen.reply) {
        (Stage::Withdrawing, Reply::Pending) => steps.push(Step::Withdraw(index)),
        (Stage::Withdrawing, _) => {}
        // Without a cluster of ours, the name may be anybody's.
        _ if *stage != Stage::Launching && seen.condition() == Condition::Gone => return,
        (Stage::Removing { purge: false, .. }, _) if task.is_pooled() => {}
        _ if task.is_sent_directly() => steps.extend(task.direct_send(index).map(Step::Errand)),
        (_, Reply::Unsent) => steps.extend(stage.call().map(|call| Step::Call(index, call))),
        _ => {}
    }
    if let Stage::Running(run) | Stage::Collecting { run, .. } = stage {
        let job_id = run.job_id;
        steps.push(Step::Errand(Errand::CopyLog { task: index, attempt: number, job_id }));
    }
    if let Stage::Collecting { ending, .. } = stage {
        steps.extend((!seen.log_is_whole).then_some(Step::HurryLog));
        if matches!(ending, Ending::Failed { .. }) {
            steps.push(Step::Errand(Errand::Inspect { task: index, attempt: number }));
        }
    }
    let is_running = matches!(stage, Stage::Running(run) if !run.is_setup);
    if is_running && seen.condition() == Condition::Up && !task.is_pooled() {
        steps.extend(task.better_guard().map(|guard| Step::Call(index, Call::Guard(guard))));
    }
    if let Some(group) = job.group.as_ref().filter(|group| group.naming != Naming::Off)
        && attempt.edition < group.edition
        && (is_running || *stage == Stage::Ready)
    {
        let edition = group.edition;
        steps.push(Step::Errand(Errand::NameHosts { task: index, attempt: number, edition }));
    }
}

/// Where a task stands among those that wait. `is_stuck`: its cluster will not go.
pub(crate) fn place_in_line(
    id: u64,
    job: &Job,
    index: usize,
    is_stuck: bool,
    now: Millis,
) -> (Seat, Want) {
    let task = &job.tasks[index];
    let is_gathering = job.group.as_ref().is_some_and(|group| !group.started);
    let seat = Seat {
        holds_machines: Reverse(is_gathering && job.tasks.iter().any(Task::has_nodes)),
        priority: Reverse(job.priority),
        job: id,
        task: index,
    };
    let was_refused = task.refusals > 0;
    let is_resting = !was_refused && task.retry_at > now;
    let is_live = !task.status.is_final() && task.status != ManagedStatus::Cancelling;
    let want = match task.stage() {
        _ if !is_live || is_resting || job.awaited_parent(index).is_some() => Want::Nothing,
        None => Want::Turn { retry_at: was_refused.then_some(task.retry_at) },
        Some(Stage::Launching) if !task.has_nodes() => Want::Nodes { was_refused },
        // Otherwise a later job would take the very GPUs that this one is about to ask for again.
        Some(Stage::Removing { .. }) if !is_stuck && (was_refused || task.terms.lane.is_narrow) => {
            Want::Place
        }
        Some(_) => Want::Nothing,
    };
    (seat, want)
}
