//! Small tools for sharing state between tasks.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use tokio::sync::watch;

use crate::replica::{Outbox, Signal};

/// A value behind a lock that is never held across an `.await`.
#[derive(Default)]
pub struct Shared<T>(Arc<Mutex<T>>);

impl<T> Shared<T> {
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Clone for Shared<T> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Wake-ups by the id of a row. They carry no data: the listener reads the row again.
#[derive(Clone)]
pub(crate) struct Changes {
    /// Each counts the changes to its row.
    senders: Shared<HashMap<String, watch::Sender<u64>>>,
    outbox: Outbox,
}

impl Changes {
    pub(crate) fn new(outbox: Outbox) -> Self {
        Self { senders: Shared::default(), outbox }
    }

    /// Subscribe first and read second, so that no change falls in between.
    pub(crate) fn subscribe(&self, id: &str) -> Subscription {
        let receiver = self.senders.lock().entry(id.to_owned()).or_default().subscribe();
        let edition = *receiver.borrow();
        Subscription { changes: self.clone(), id: id.to_owned(), receiver, edition }
    }

    pub(crate) fn notify(&self, id: &str) {
        self.notify_here(id);
        self.outbox.send(|| Signal::Changed(id.to_owned()));
    }

    /// For a change to what only hangs on the row, such as a cluster's jobs.
    pub(crate) fn nudge(&self, id: &str) {
        if let Some(sender) = self.senders.lock().get(id) {
            sender.send_modify(|_| {});
        }
        self.outbox.send(|| Signal::Changed(id.to_owned()));
    }

    pub(crate) fn notify_here(&self, id: &str) {
        if let Some(sender) = self.senders.lock().get(id) {
            sender.send_modify(|edition| *edition += 1);
        }
    }

    pub(crate) fn notify_all_here(&self) {
        self.senders.lock().values().for_each(|sender| sender.send_modify(|edition| *edition += 1));
    }
}

pub struct Subscription {
    changes: Changes,
    id: String,
    receiver: watch::Receiver<u64>,
    edition: u64,
}

impl Subscription {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Whether the row itself may have changed since the subscription began.
    pub fn has_changed(&self) -> bool {
        *self.receiver.borrow() != self.edition
    }

    pub async fn changed(&mut self) {
        // The sender stays in the map for as long as this subscription lives.
        let _ = self.receiver.changed().await;
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        let mut senders = self.changes.senders.lock();
        if senders.get(&self.id).is_some_and(|sender| sender.receiver_count() == 1) {
            senders.remove(&self.id);
        }
    }
}
