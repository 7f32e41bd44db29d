//! Work that goes on beside a driver, for as long as the planner asks for it.

use std::sync::{Arc, OnceLock};

use aloft_control::{Result, SECOND};
use futures_util::{
    FutureExt,
    future::{AbortHandle, BoxFuture, abortable},
};

use super::Driver;
use crate::{
    Jobs, Topic, names,
    planner::{Errand, Step},
};

type Outcome = Result<(), String>;

struct Slot {
    errand: Errand,
    outcome: Arc<OnceLock<Outcome>>,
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
    pub(super) fn outcome(&self, errand: Errand) -> Option<Outcome> {
        self.0.iter().find(|slot| slot.errand == errand)?.outcome.get().cloned()
    }

    pub(super) fn keep_only(&mut self, steps: &[Step]) {
        self.0.retain(|slot| steps.contains(&Step::Errand(slot.errand)));
    }
}

impl Driver {
    /// Does nothing if it has begun.
    pub(super) fn begin(&mut self, errand: Errand) {
        if self.errands.0.iter().any(|slot| slot.errand == errand) {
            return;
        }
        let Some(work) = self.work(errand) else { return };
        let (jobs, id, outcome) = (self.jobs.clone(), self.id, Arc::new(OnceLock::new()));
        let (work, handle) = abortable(work);
        self.errands.0.push(Slot { errand, outcome: Arc::clone(&outcome), handle });
        self.jobs.control.spawn(async move {
            if let Ok(result) = work.await {
                let _ = outcome.set(result);
                jobs.wake(id);
            }
        });
    }

    fn work(&self, errand: Errand) -> Option<BoxFuture<'static, Outcome>> {
        let (jobs, id, job) = (self.jobs.clone(), self.id, &self.job);
        Some(match errand {
            Errand::CopyLog { task, job_id, .. } => {
                let readers = jobs.control.watch(&Topic::Reader.of(id));
                let copy = crate::logs::Copy::new(&jobs, id, job, task, job_id)?;
                copy.run(jobs, readers).map(Ok).boxed()
            }
            Errand::Inspect { task, .. } => {
                let cluster_id = job.tasks[task].attempt.as_ref()?.cluster_id.clone()?;
                async move { jobs.control.inspect(&cluster_id).await.map_err(|it| it.to_string()) }
                    .boxed()
            }
            Errand::NameHosts { task, .. } => {
                let job = job.clone();
                async move { jobs.name_hosts(id, &job, task).await }.boxed()
            }
            Errand::Callback { .. } => {
                let job = job.clone();
                async move { jobs.call_back(id, &job).await }.map(Ok).boxed()
            }
            Errand::DismissMembers => async move {
                jobs.persist(id, || jobs.dismiss_members(id)).await;
                Ok(())
            }
            .boxed(),
            Errand::Tidy => {
                let is_group = job.group.is_some();
                async move {
                    if is_group {
                        jobs.persist(id, || jobs.dismiss_members(id)).await;
                    }
                    let steward = names::steward(id);
                    jobs.persist(id, || jobs.control.release_buckets(&steward)).await;
                    Ok(())
                }
                .boxed()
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
