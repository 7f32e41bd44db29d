//! Decides what becomes of a job. No I/O and no clock.
//!
//! [`advance`] folds what has been seen into the record. Once that changes nothing more and the
//! record is stored, [`steps`] says what should be under way. Steps follow from the record alone,
//! and each can be repeated, so a new server simply asks again.

mod attempt;
mod group;
mod seen;
mod steps;
#[cfg(test)]
mod tests;
mod verdict;

use aloft_api::ManagedStatus;
use aloft_control::Millis;

pub(crate) use self::{
    seen::{Machines, Reply, RunState, Seen, TaskSeen},
    steps::{Call, Errand, Step, place_in_line, steps},
};
use crate::record::{Callback, Job, Stage, Task};

/// The present, and the earliest later time that a decision depends on.
pub(crate) struct Timer {
    pub now: Millis,
    pub alarm: Option<Millis>,
}

impl Timer {
    pub(crate) fn at(now: Millis) -> Self {
        Self { now, alarm: None }
    }

    /// Whether `time` has come. If not, the alarm goes off no later than that.
    pub(crate) fn has_passed(&mut self, time: Millis) -> bool {
        if time > self.now {
            self.alarm = Some(self.alarm.map_or(time, |alarm| alarm.min(time)));
        }
        time <= self.now
    }
}

/// Moves each task on by one stage at most, and returns lines for the controller's log.
pub(crate) fn advance(id: u64, job: &mut Job, seen: &Seen, timer: &mut Timer) -> Vec<String> {
    if let Some(cancellation) = seen.cancellation {
        job.cancellation = Some(cancellation);
        job.tasks.iter_mut().for_each(|task| task.cancel("Cancelled on request"));
    }
    cancel_orphans(job);
    for (index, seen_of_task) in seen.tasks.iter().enumerate() {
        let setting = attempt::Setting::of(id, job, index, seen_of_task);
        let task = &mut job.tasks[index];
        if let Some(fault) = &seen.fault {
            task.abandon(fault, timer.now);
        }
        attempt::advance(task, &setting, seen_of_task, timer);
    }
    group::advance(job, timer);

    if seen.callback_has_run && job.callbacks.pop_front().is_some() {
        job.callbacks_run += 1;
    }
    let lines = take_news(job);
    // On a pool, a job holds nothing but its seats.
    let is_tidy = seen.is_tidy || (job.is_pooled() && job.is_clear());
    job.done = is_tidy && job.callbacks.is_empty();
    lines
}

/// Whether a new server would get from `before` to `after` by itself, so that storing it can wait
/// for the next step that acts. It would send a pool's job again, and hear from the worker how that
/// stands.
pub(crate) fn would_be_found_again(before: &Job, after: &Job) -> bool {
    let is_on_worker = |task: &Task| {
        use Stage::{Collecting, Running, Submitting};
        task.is_pooled()
            && matches!(task.stage(), Some(Submitting | Running(_) | Collecting { .. }))
    };
    let mut tasks = before.tasks.iter().zip(&after.tasks);
    after.tasks.iter().any(is_on_worker) && tasks.all(|(was, is)| is_on_worker(is) || was == is)
}

/// For a job that is taken up from the store: the last server may have sent what it was about to.
pub(crate) fn assume_sent(job: &mut Job) {
    let tasks = job.tasks.iter_mut().filter(|task| task.is_sent_directly());
    for attempt in tasks.filter_map(|task| task.attempt.as_mut()) {
        attempt.repeats = attempt.repeats.max(1);
    }
}

/// A task whose parent did not succeed can never start.
fn cancel_orphans(job: &mut Job) {
    for index in 0..job.tasks.len() {
        let mut parents = job.tasks[index].terms.parents.iter().map(|parent| &job.tasks[*parent]);
        let broken =
            parents.find(|it| it.status.is_final() && it.status != ManagedStatus::Succeeded);
        if let Some(reason) = broken.map(|it| format!("Task `{}` did not succeed", it.terms.name)) {
            job.tasks[index].cancel(&reason);
        }
    }
}

fn take_news(job: &mut Job) -> Vec<String> {
    let (several, mut lines) = (job.tasks.len() > 1, Vec::new());
    for (index, task) in job.tasks.iter_mut().enumerate() {
        for news in std::mem::take(&mut task.news) {
            let event = news.event.filter(|_| task.terms.has_callback);
            job.callbacks.extend(event.map(|event| Callback { task: index, event: event.into() }));
            let prefix = if several { format!("({}) ", task.terms.name) } else { String::new() };
            lines.extend((!news.message.is_empty()).then(|| prefix + &news.message));
        }
    }
    lines
}
