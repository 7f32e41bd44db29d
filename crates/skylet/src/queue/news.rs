//! The queue's revisions, and how soon a caller who waits hears of each.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

use crate::clock;

/// How long news of a job's progress waits for news of its end, so that both take one reply.
const PROGRESS_LINGER: Duration = Duration::from_millis(50);
const TOLD_LINGER: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Urgency {
    /// The reply to the job's submission will tell of it.
    Told,
    Progress,
    Milestone,
}

/// The last revision of each urgency or a higher one.
pub(super) struct News([watch::Sender<u64>; 3]);

impl News {
    pub(super) fn since(revision: u64) -> Self {
        Self([revision; 3].map(watch::Sender::new))
    }

    pub(super) fn watch(&self, urgency: Urgency) -> watch::Receiver<u64> {
        self.0[urgency as usize].subscribe()
    }

    /// Revisions keep up with the clock, so that they grow past any that a crash left unsaved.
    pub(super) fn next_revision(&self, urgency: Urgency) -> u64 {
        self.0[0].send_modify(|last| *last = clock::micros(clock::now()).max(*last + 1));
        self.hurry(urgency)
    }

    /// Makes all that has happened so far this urgent.
    pub(super) fn hurry(&self, urgency: Urgency) -> u64 {
        let revision = *self.0[0].borrow();
        self.0[..=urgency as usize].iter().skip(1).for_each(|last| _ = last.send_replace(revision));
        revision
    }

    /// Waits until there is something to tell a caller who knows of revision `after`.
    pub(super) async fn until_after(&self, after: u64) {
        let passed = async |urgency| _ = self.watch(urgency).wait_for(|&it| it > after).await;
        passed(Urgency::Told).await;
        if timeout(TOLD_LINGER, passed(Urgency::Progress)).await.is_ok() {
            let _ = timeout(PROGRESS_LINGER, passed(Urgency::Milestone)).await;
        }
    }
}
