//! One task for each job that is not done: look, decide, record, act, and wait for a change.

mod calls;
mod errands;
mod kept;
mod observe;

use std::sync::Arc;

use aloft_control::{Millis, Result, SECOND, Subscription};
use futures_util::future::select_all;
use tokio::sync::OnceCell;

use self::{errands::Errands, kept::Kept};
use crate::{
    Jobs, Topic,
    gate::Want,
    planner::{self, Reply, Seen, Step, TaskSeen, Timer},
    record::{Cancellation, Job, Stage},
};

/// The pause after the store has failed.
const RETRY: Millis = SECOND;

/// How long storing a change may wait, if a new server would find it again. A short job on a pool
/// has ended by then.
const STORING_DELAY: Millis = 100;

pub(crate) type SharedSource = Arc<OnceCell<Arc<calls::Loaded>>>;

pub(crate) struct Driver {
    jobs: Jobs,
    id: u64,
    /// As the store has it, or will have by `store_by`.
    job: Job,
    store_by: Option<Millis>,
    cancellation: Kept<Option<Cancellation>>,
    worker: Kept<Option<observe::SightedWorker>>,
    loaded: SharedSource,
    errands: Errands,
    /// The requests that were submitted and that no stage waits for.
    guards: Vec<String>,
    /// Why the job's file can no longer be read.
    fault: Option<String>,
}

/// What the next look waits for.
#[derive(Default)]
struct Wakers {
    changes: Vec<Subscription>,
    alarm: Option<Millis>,
}

impl Driver {
    /// Also puts the job's tasks in line.
    pub(crate) fn new(jobs: Jobs, id: u64, mut job: Job, loaded: SharedSource) -> Self {
        planner::assume_sent(&mut job);
        let (errands, cancellation, worker, guards) = Default::default();
        let driver = Self {
            jobs,
            id,
            job,
            store_by: None,
            cancellation,
            worker,
            loaded,
            errands,
            guards,
            fault: None,
        };
        (0..driver.job.tasks.len()).for_each(|index| _ = driver.stand_in_line(index, false));
        driver
    }

    pub(crate) async fn run(mut self) {
        let control = self.jobs.control.clone();
        while !self.job.done {
            // On the heap, so that a job that waits holds no room for the work of a look.
            let Wakers { mut changes, alarm } = match Box::pin(self.look()).await {
                Ok(Some(wakers)) => wakers,
                Ok(None) => continue,
                Err(error) => {
                    tracing::error!(job = self.id, "cannot go on for now: {error}");
                    control.sleep(RETRY).await;
                    continue;
                }
            };
            let change = select_all(changes.iter_mut().map(|it| Box::pin(it.changed())));
            tokio::select! {
                _ = change => {}
                () = control.sleep(alarm.unwrap_or(0) - control.now()), if alarm.is_some() => {}
            }
        }
        if let Err(error) = Box::pin(self.jobs.drop_source_if_spent(&self.job.request_id)).await {
            tracing::warn!(job = self.id, "cannot remove the job's files: {error}");
        }
    }

    /// `None` if the record has changed, and so needs another look before anything is done.
    async fn look(&mut self) -> Result<Option<Wakers>> {
        let mut changes = vec![self.jobs.control.watch(&Topic::Driver.of(self.id))];
        let seen = self.observe(&mut changes).await?;
        let (mut next, mut timer) = (self.job.clone(), Timer::at(self.jobs.control.now()));
        let lines = planner::advance(self.id, &mut next, &seen, &mut timer);
        if next != self.job {
            self.record(next, &seen, lines).await?;
            return Ok(None);
        }
        let steps = planner::steps(&self.job, &seen);
        let acts = !steps.iter().all(Step::only_watches);
        if self.store_by.is_some_and(|time| acts || timer.has_passed(time)) {
            self.store(&self.job).await?;
            self.store_by = None;
        }
        self.perform(steps).await?;
        Ok(self.fault.eq(&seen.fault).then_some(Wakers { changes, alarm: timer.alarm }))
    }

    async fn record(&mut self, next: Job, seen: &Seen, mut lines: Vec<String>) -> Result<()> {
        for (index, task) in self.job.tasks.iter().enumerate() {
            let has_reply = matches!(seen.tasks[index].reply, Reply::Done(_) | Reply::Failed(_));
            // Of a launch that is refused again and again, the planner's one line is enough.
            if has_reply && task.stage() == Some(&Stage::Launching) && task.refusals == 0 {
                lines.splice(0..0, self.story_of_launch(index).await?);
            }
        }
        // The lines go first, so that whoever follows the log until the job is done has them all.
        self.jobs.note(self.id, &lines);
        if planner::would_be_found_again(&self.job, &next) {
            self.store_by.get_or_insert(self.jobs.control.now() + STORING_DELAY);
        } else {
            self.store(&next).await?;
            self.store_by = None;
        }
        let before = std::mem::replace(&mut self.job, next);

        for (index, was) in before.tasks.iter().enumerate() {
            if before.lane(index) != self.job.lane(index) {
                let (seat, _) = planner::place_in_line(self.id, &before, index, false, 0);
                let first = self.jobs.gate.lock().state(&before.lane(index), seat, Want::Nothing);
                first.into_iter().for_each(|id| self.jobs.wake(id));
            }
            // It is in line again before the others hear that its machines are free.
            self.stand_in_line(index, seen.tasks[index].is_stuck(&self.job.tasks[index]));
            if was.has_nodes() && was.refusals == 0 && self.job.tasks[index].attempt.is_none() {
                let held_back = self.jobs.gate.lock().release_sidings();
                let first = self.jobs.gate.lock().release(&was.terms.lane);
                held_back.into_iter().chain(first).for_each(|id| self.jobs.wake(id));
            }
        }
        Ok(())
    }

    async fn store(&self, job: &Job) -> Result<()> {
        self.jobs.control.store().update_managed_job(self.id, &job.standing(), job).await?;
        self.jobs.control.notify(&Topic::Record.of(self.id));
        Ok(())
    }

    /// Tells the gate what a task wants now.
    fn stand_in_line(&self, index: usize, is_stuck: bool) -> crate::gate::Seat {
        let now = self.jobs.control.now();
        let (seat, want) = planner::place_in_line(self.id, &self.job, index, is_stuck, now);
        let task = &self.job.tasks[index];
        if let Some(demand) = &task.terms.demand {
            let (waits, on) = (
                matches!(want, Want::Turn { .. }),
                task.attempt.as_ref().map(|it| it.cluster.as_str()),
            );
            self.jobs.with_roster(&demand.pool, |roster| roster.state(seat, demand, waits, on));
            return seat;
        }
        let first = self.jobs.gate.lock().state(&self.job.lane(index), seat, want);
        first.into_iter().for_each(|id| self.jobs.wake(id));
        seat
    }

    fn take_turn(&self, index: usize, seen: &mut TaskSeen) {
        let task = &self.job.tasks[index];
        let (seat, lane) = (self.stand_in_line(index, seen.is_stuck(task)), &self.job.lane(index));
        if let Some(demand) = &task.terms.demand {
            seen.worker = self.jobs.with_roster(&demand.pool, |roster| roster.take_turn(seat));
            seen.has_turn = seen.worker.is_some();
            return;
        }
        let mut gate = self.jobs.gate.lock();
        seen.has_turn = gate.take_turn(lane, seat, self.jobs.control.now());
        gate.first(lane)
            .filter(|_| seen.has_turn)
            .into_iter()
            .for_each(|next| self.jobs.wake(next));
    }

    async fn perform(&mut self, steps: Vec<Step>) -> Result<()> {
        self.errands.keep_only(&steps);
        for step in steps {
            match step {
                Step::Call(index, call) => self.call(index, call).await?,
                Step::Withdraw(index) => self.withdraw(index).await?,
                Step::Errand(errand) => self.begin(errand).await?,
                Step::HurryLog => self.jobs.control.notify(&Topic::Reader.of(self.id)),
            }
        }
        Ok(())
    }
}
