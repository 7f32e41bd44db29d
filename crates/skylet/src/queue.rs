//! The head's queue of jobs.
//!
//! Jobs that have not ended are held in memory, and every change that a new daemon could not make
//! again is written through to the database. A change that a full disk refuses still takes effect,
//! and is written later.

mod calls;
mod collection;
mod dispatch;
mod driver;
mod news;
mod output;
mod record;
mod restart;
mod schedule;
mod store;
mod variables;
mod writes;

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;

use aloft_link::protocol::{Job, JobId};
pub(crate) use calls::{cancel, cancel_all, log, short_logs, submit};
pub(crate) use collection::until_collected;
pub(crate) use dispatch::dispatch;
use news::{News, Urgency};
use record::{Record, Verdict};
pub(crate) use restart::forbid_earlier_launches;
use serde::Serialize;
use serde::de::DeserializeOwned;
use store::{Flusher, Store};
use tokio::sync::watch;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::folder::Folder;
use crate::logs::Growth;
use crate::runtime::{lock, unblock};

/// The setting that holds the last revision which changed no job.
const REVISION: &str = "revision";

pub(crate) struct Queue {
    state: Mutex<State>,
    flusher: Flusher,
    news: News,
}

struct State {
    store: Store,
    /// The jobs that have not ended, or whose end is not yet saved.
    open: BTreeMap<JobId, Entry>,
}

struct Entry {
    record: Record,
    /// The revision of a change that the database lacks.
    unsaved: Option<u64>,
    /// `None` once the job has ended.
    signals: Option<Signals>,
    /// Until then, its submitter waits for its end.
    awaited_until: Option<Instant>,
}

/// How others reach a job's driver, and it them.
#[derive(Clone)]
struct Signals {
    condemned: CancellationToken,
    growth: watch::Sender<()>,
}

impl Entry {
    fn new(record: Record) -> Self {
        let signals = Signals { condemned: CancellationToken::new(), growth: Growth::channel().0 };
        Self { record, unsaved: None, signals: Some(signals), awaited_until: None }
    }

    fn urgency(&self) -> Urgency {
        match self.awaited_until {
            Some(time) if Instant::now() < time => Urgency::Told,
            _ if self.record.job.status.is_final() => Urgency::Milestone,
            _ => Urgency::Progress,
        }
    }
}

impl State {
    fn save(&mut self, id: JobId) -> io::Result<()> {
        let Some(entry) = self.open.get_mut(&id) else { return Ok(()) };
        if let Some(revision) = entry.unsaved {
            self.store.update(&entry.record, revision)?;
            entry.unsaved = None;
        }
        if entry.record.job.status.is_final() {
            self.open.remove(&id);
        }
        Ok(())
    }

    fn unfinished(&self) -> impl Iterator<Item = &Record> {
        self.open.values().map(|entry| &entry.record).filter(|it| !it.job.status.is_final())
    }
}

impl Queue {
    pub(crate) fn open(folder: &Folder) -> io::Result<Self> {
        let store = Store::open(folder)?;
        let revision = store.last_revision()?.max(store.setting(REVISION)?.unwrap_or(0));
        let open = store.unfinished()?.into_iter().map(|it| (it.job.id, Entry::new(it))).collect();
        let queue = Self {
            state: Mutex::new(State { store, open }),
            flusher: Flusher::new(folder),
            news: News::since(revision),
        };
        queue.news.next_revision(Urgency::Milestone);
        Ok(queue)
    }

    /// Changes whenever a job or the node's halt does.
    pub(crate) fn revision(&self) -> watch::Receiver<u64> {
        self.news.watch(Urgency::Told)
    }

    /// Waits until there is something to tell a caller who knows of revision `after`.
    pub(crate) async fn until_news(&self, after: u64) {
        self.news.until_after(after).await;
    }

    /// Announces a change that is not a job's.
    pub(crate) fn touch(&self) {
        // The clock carries a revision that cannot be saved.
        let _ = self.set(REVISION, &self.news.next_revision(Urgency::Milestone));
    }

    pub(crate) fn changed_since(&self, revision: u64) -> io::Result<Vec<Job>> {
        let state = lock(&self.state);
        let saved = state.store.changed_since(revision)?.into_iter().map(|record| record.job);
        let unsaved = state.open.values().filter(|entry| entry.unsaved > Some(revision));
        let jobs = saved.chain(unsaved.map(|entry| entry.record.job.clone()));
        Ok(jobs.map(|job| (job.id, job)).collect::<BTreeMap<_, _>>().into_values().collect())
    }

    pub(crate) fn is_busy(&self) -> bool {
        lock(&self.state).unfinished().next().is_some()
    }

    /// Waits until no job is left.
    pub(crate) async fn until_idle(&self) {
        self.until(|| !self.is_busy()).await;
    }

    /// Waits until no job is on its way out.
    pub(crate) async fn until_condemned_have_ended(&self) {
        self.until(|| lock(&self.state).unfinished().all(|it| it.verdict.is_none())).await;
    }

    async fn until(&self, condition: impl Fn() -> bool) {
        let mut revision = self.revision();
        while !condition() && revision.changed().await.is_ok() {}
    }

    /// Writes what was put off, or what the disk refused.
    pub(crate) fn save_backlog(&self) {
        let mut state = lock(&self.state);
        let unsaved = state.open.iter().filter(|(_, entry)| entry.unsaved.is_some());
        let ids: Vec<_> = unsaved.map(|(&id, _)| id).collect();
        let _ = ids.into_iter().try_for_each(|id| state.save(id));
    }

    /// Reads a small value that is kept beside the jobs.
    pub(crate) fn setting<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        lock(&self.state).store.setting(name)
    }

    pub(crate) fn set(&self, name: &str, value: &impl Serialize) -> io::Result<()> {
        lock(&self.state).store.set(name, value)
    }

    /// Makes all that was saved before this call survive a power cut. Awaited later, it may find
    /// that another flush has done so.
    pub(crate) fn flush(&self) -> impl Future<Output = io::Result<()>> {
        let saved = || lock(&self.state).store.writes();
        let needed = saved();
        async move {
            if self.flusher.has_covered(needed) {
                return Ok(());
            }
            let (flusher, writes) = (self.flusher.clone(), saved());
            unblock(move || flusher.flush(writes)).await
        }
    }

    /// Adds the job that `make` returns for the next id. Fails unless it is saved.
    fn insert(
        &self,
        payload: &[u8],
        awaited_until: Option<Instant>,
        make: impl FnOnce(JobId) -> io::Result<Record>,
    ) -> io::Result<Job> {
        let mut state = lock(&self.state);
        let entry = Entry { awaited_until, ..Entry::new(make(state.store.last_id()? + 1)?) };
        state.store.insert(&entry.record, self.news.next_revision(entry.urgency()), payload)?;
        let job = entry.record.job.clone();
        state.open.insert(job.id, entry);
        Ok(job)
    }

    fn find(&self, id: JobId) -> io::Result<Option<Record>> {
        self.current(id)
            .map_or_else(|| lock(&self.state).store.by_id(id), |record| Ok(Some(record)))
    }

    fn find_by_key(&self, key: &str) -> io::Result<Option<Record>> {
        let saved = lock(&self.state).store.by_key(key)?;
        saved.map_or(Ok(None), |record| self.find(record.job.id))
    }

    fn payload(&self, id: JobId) -> io::Result<Vec<u8>> {
        lock(&self.state).store.payload(id)
    }

    /// The record of a job that is in memory, as every unfinished one is.
    fn current(&self, id: JobId) -> Option<Record> {
        lock(&self.state).open.get(&id).map(|entry| entry.record.clone())
    }

    fn unfinished(&self) -> Vec<Record> {
        lock(&self.state).unfinished().cloned().collect()
    }

    /// `None` for a job that has ended.
    fn signals(&self, id: JobId) -> Option<Signals> {
        lock(&self.state).open.get(&id)?.signals.clone()
    }

    /// Changes a job that has not ended, and returns true. False for any other job.
    fn update(&self, id: JobId, change: impl FnOnce(&mut Record)) -> bool {
        let is_open = self.sketch(id, change);
        if is_open && let Err(error) = self.ensure_saved(id) {
            tracing::warn!("job {id} is not saved yet: {error}");
        }
        is_open
    }

    /// Like [`Self::update`], for a change that a new daemon would make again. It is saved with the
    /// next one.
    fn sketch(&self, id: JobId, change: impl FnOnce(&mut Record)) -> bool {
        let mut state = lock(&self.state);
        let Some(entry) = state.open.get_mut(&id).filter(|entry| entry.signals.is_some()) else {
            return false;
        };
        let mut record = entry.record.clone();
        change(&mut record);
        if record == entry.record {
            return true;
        }
        entry.signals.take_if(|_| record.job.status.is_final());
        if let Some(signals) = entry.signals.as_ref().filter(|_| record.verdict.is_some()) {
            signals.condemned.cancel();
        }
        entry.record = record;
        entry.unsaved = Some(self.news.next_revision(entry.urgency()));
        true
    }

    /// Fails unless the database has the job as it is now.
    fn ensure_saved(&self, id: JobId) -> io::Result<()> {
        lock(&self.state).save(id)
    }

    /// Decides how a job ends, unless that is decided already. False for a job that has ended.
    fn condemn(&self, id: JobId, verdict: Verdict) -> bool {
        self.update(id, |record| _ = record.verdict.get_or_insert(verdict))
    }
}
