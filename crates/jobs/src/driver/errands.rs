//! Work that goes on beside a driver, for as long as the planner asks for it.

use std::sync::{Arc, OnceLock};

use aloft_api::{ApiError, ErrorCode, Outcome};
use aloft_control::{Result, SECOND};
use futures_util::{
    FutureExt,
    future::{AbortHandle, BoxFuture, abortable},
};

use super::Driver;
use crate::{
    Jobs, Topic, names,
    planner::{Errand, Reply, Step},
};

type Ending = Result<Outcome, ApiError>;

struct Slot {
    errand: Errand,
    outcome: Arc<OnceLock<Ending>>,
    handle: AbortHandle,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

#[derive(Default)]
pub(super) struct Errands(Vec<Slot>);

impl Errands {
    /// `None` until it has ended.
    pub(super) fn outcome(&self, errand: Errand) -> Option<Ending> {
        self.slot(errand)?.outcome.get().cloned()
    }

    /// For an errand that stands in for a request.
    pub(super) fn reply(&self, errand: Errand) -> Reply {
        match self.slot(errand).map(|slot| slot.outcome.get().cloned()) {
            None => Reply::Unsent,
            Some(None) => Reply::Pending,
            Some(Some(ending)) => ending.map_or_else(Reply::Failed, Reply::Done),
        }
    }

    fn slot(&self, errand: Errand) -> Option<&Slot> {
        self.0.iter().find(|slot| slot.errand == errand)
    }

    pub(super) fn keep_only(&mut self, steps: &[Step]) {
        self.0.retain(|slot| steps.contains(&Step::Errand(slot.errand)));
    }
}

impl Driver {
    /// Does nothing if it has begun.
    pub(super) async fn begin(&mut self, errand: Errand) -> Result<()> {
        if self.errands.slot(errand).is_some() {
            return Ok(());
        }
        let Some(work) = self.work(errand).await? else { return Ok(()) };
        let (jobs, id, outcome) = (self.jobs.clone(), self.id, Arc::new(OnceLock::new()));
        let (work, handle) = abortable(work);
        self.errands.0.push(Slot { errand, outcome: Arc::clone(&outcome), handle });
        self.jobs.control.spawn(async move {
            if let Ok(result) = work.await {
                let _ = outcome.set(result);
                jobs.wake(id);
            }
        });
        Ok(())
    }

    async fn work(&mut self, errand: Errand) -> Result<Option<BoxFuture<'static, Ending>>> {
        let (jobs, id, job) = (self.jobs.clone(), self.id, &self.job);
        let done = |()| Ok(Outcome::Done);
        Ok(match errand {
            Errand::Send { task, .. } => self.send(task).await?.map(FutureExt::boxed),
            Errand::CopyLog { task, job_id, .. } => {
                let readers = jobs.control.watch(&Topic::Reader.of(id));
                let copy = crate::logs::Copy::new(&jobs, id, job, task, job_id);
                copy.map(|copy| copy.run(jobs, readers).map(done).boxed())
            }
            Errand::Inspect { task, .. } => {
                let attempt = job.tasks[task].attempt.as_ref();
                attempt.and_then(|attempt| attempt.cluster_id.clone()).map(|cluster_id| {
                    async move { jobs.control.inspect(&cluster_id).await.map_err(ApiError::from) }
                        .map(move |inspected| inspected.and_then(done))
                        .boxed()
                })
            }
            Errand::NameHosts { task, .. } => {
                let (job, refused) = (job.clone(), |why| ApiError::new(ErrorCode::Invalid, why));
                let naming = async move { jobs.name_hosts(id, &job, task).await.map_err(refused) };
                Some(naming.map(move |named| named.and_then(done)).boxed())
            }
            Errand::Callback { .. } => {
                let job = job.clone();
                Some(async move { jobs.call_back(id, &job).await }.map(done).boxed())
            }
            Errand::DismissMembers => {
                let dismissal = async move { jobs.persist(id, || jobs.dismiss_members(id)).await };
                Some(dismissal.map(done).boxed())
            }
            Errand::Tidy => {
                let is_group = job.group.is_some();
                let tidying = async move {
                    if is_group {
                        jobs.persist(id, || jobs.dismiss_members(id)).await;
                    }
                    let steward = names::steward(id);
                    jobs.persist(id, || jobs.control.release_buckets(&steward)).await;
                };
                Some(tidying.map(done).boxed())
            }
        })
    }
}

impl Jobs {
    /// Repeats what can fail only for a while.
    async fn persist<F: Future<Output = Result<()>>>(&self, id: u64, work: impl Fn() -> F) {
        while let Err(error) = work().await {
            tracing::warn!(job = id, "cannot clear up yet: {error}");
            self.control.sleep(30 * SECOND).await;
        }
    }
}
