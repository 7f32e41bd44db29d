//! One task for each cluster: plan a step, record it, take it, and take in its outcome.

use std::time::Duration;

use aloft_store::{JobBacklog, Subject};
use tokio::sync::{mpsc, oneshot};

use super::{
    planner::{Outcome, Step, plan},
    record::{Phase, Row, State, Wanted},
};
use crate::{Control, Millis, Result, SECOND};

/// A stored revision that is behind costs a new server only a longer answer from the head.
const REVISION_LAG: Millis = SECOND;

/// A reason to look up from the present step.
pub(crate) enum Wake {
    /// A request has stored this.
    Wanted(Box<Wanted>),
    /// The head's queue has changed.
    Jobs,
    /// The head has taken a job, of which there is nothing new to ask yet.
    Queued,
    /// Ask the head and the provider now, and answer when that is done.
    Refresh(oneshot::Sender<()>),
}

pub(super) struct Reconciler {
    control: Control,
    row: Row,
    /// The state as the store has it.
    stored: State,
    stored_at: Millis,
    wakes: mpsc::UnboundedReceiver<Wake>,
    /// Wake-ups that came during the present step.
    listen: bool,
    queued: bool,
    refresh: Vec<oneshot::Sender<()>>,
    /// Those who wait for the checks that are under way.
    refreshing: Vec<oneshot::Sender<()>>,
}

impl Reconciler {
    pub(super) fn new(
        control: Control,
        mut row: Row,
        wakes: mpsc::UnboundedReceiver<Wake>,
    ) -> Self {
        let stored = row.state.clone();
        row.state.resume(&row.wanted, control.now(), fastrand::f64());
        Self {
            control,
            row,
            stored,
            stored_at: 0,
            wakes,
            listen: false,
            queued: false,
            refresh: Vec::new(),
            refreshing: Vec::new(),
        }
    }

    /// Returns once the cluster is forgotten.
    pub(super) async fn run(mut self) {
        if self.row.state.phase == Phase::Up {
            // A job may have been queued too late for the last reconciler to hear of it.
            let backlog = self.control.store.job_backlog(&self.row.id).await;
            self.listen = !backlog.is_ok_and(|backlog| backlog == JobBacklog::default());
        }
        loop {
            self.take_in_wakes();
            let step = plan(&self.row.state, &self.row.wanted, self.control.now());
            self.row.state.begin(step);
            self.row.state.tally(self.control.now());
            // Nothing is done that is not on record, so a store that fails holds everything up.
            while let Err(error) = self.record(step).await {
                tracing::error!(cluster = self.row.name, "cannot record the next step: {error}");
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
            if step == Step::Forget {
                return;
            }
            if step.is_idle() {
                self.refreshing.clear();
                self.control.consider_rescue(&self.row);
            }
            let began = self.control.now();
            match self.take(step).await {
                Some(outcome) => self.row.state.apply(step, outcome, began, self.control.now()),
                None => self.row.state.interrupt(self.control.now()),
            }
        }
    }

    fn take_in_wakes(&mut self) {
        let Row { state, wanted, .. } = &mut self.row;
        if wanted.generation > state.generation {
            state.adopt(wanted, self.control.now());
        }
        if std::mem::take(&mut self.listen) {
            state.pace.listen_at = 0;
        }
        if std::mem::take(&mut self.queued) {
            state.expect_news(!self.control.links.is_crowded());
        }
        if !self.refresh.is_empty() {
            (state.pace.listen_at, state.pace.inspect_at) = (0, 0);
            self.refreshing.append(&mut self.refresh);
        }
    }

    async fn record(&mut self, step: Step) -> Result<()> {
        let Row { id, state, wanted, .. } = &mut self.row;
        // A request hears of its cluster until the verdict.
        let awaited = self.stored.verdict.is_none() || self.stored.generation != state.generation;
        let request_id = awaited.then(|| wanted.request_id.clone());
        for (level, message) in state.notes.drain(..) {
            let subject = Subject { cluster_id: Some(id.clone()), request_id: request_id.clone() };
            self.control.journal.write(subject, level, message);
        }
        self.stored.pace = state.pace;
        let now = self.control.now();
        if step.only_watches() && (0..REVISION_LAG).contains(&(now - self.stored_at)) {
            let behind = std::mem::replace(&mut self.stored.queue.revision, state.queue.revision);
            let is_all = behind != state.queue.revision && *state == self.stored;
            self.stored.queue.revision = behind;
            if is_all {
                // Its jobs have changed, and those are stored.
                self.control.changes.nudge(id);
                return Ok(());
            }
        }
        if step == Step::Forget {
            self.control.links.close_cluster(id, 0);
            self.control.discard_archive(id).await;
            self.control.store.remove_cluster(id, state, now).await?;
            self.control.review_buckets();
        } else if *state == self.stored {
            // An earlier step that only watched may have left this very state short of the disk.
            if !step.only_watches() {
                self.control.store.settle().await?;
            }
            return Ok(());
        } else if step.only_watches() {
            self.control.store.note_cluster_state(id, state).await?;
        } else {
            self.control.store.set_cluster_state(id, state).await?;
        }
        (self.stored, self.stored_at) = (state.clone(), now);
        self.control.changes.notify(id);
        Ok(())
    }

    /// `None` if the step was dropped for something more pressing.
    async fn take(&mut self, step: Step) -> Option<Outcome> {
        let row = self.row.clone();
        // On the heap, so that a reconciler is moved about without room for its largest step.
        let mut work = Box::pin(self.control.take_step(&row, step));
        loop {
            let wake = tokio::select! {
                outcome = &mut work => return Some(outcome),
                Some(wake) = self.wakes.recv() => wake,
            };
            match wake {
                Wake::Wanted(wanted) => self.row.wanted = *wanted,
                Wake::Jobs => self.listen = true,
                Wake::Queued => {
                    self.queued = true;
                    // A question that the head holds is about to be answered.
                    if step == (Step::Listen { wait: true }) && !self.control.links.is_crowded() {
                        continue;
                    }
                }
                // A cluster in the middle of a change is being watched already.
                Wake::Refresh(_) if !row.state.phase.is_resting() => continue,
                Wake::Refresh(reply) => self.refresh.push(reply),
            }
            if step.is_idle() || self.row.wanted.generation > row.state.generation {
                return None;
            }
        }
    }
}
