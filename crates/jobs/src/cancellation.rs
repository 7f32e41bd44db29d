//! `jobs cancel`: mark the jobs, and leave the rest to their drivers.

use aloft_api::{ApiError, ErrorCode, JobsCancel, Level, ManagedSelection, Outcome};
use aloft_control::{Result, Run};
use aloft_store::ManagedFilter;

use crate::{
    Jobs, not_found,
    record::{Cancellation, Job},
};

impl Jobs {
    pub(crate) async fn cancel(&self, run: &Run<'_>, cancel: &JobsCancel) -> Result<Outcome> {
        let store = self.control.store();
        // The choice is stored, or "all" could take in later jobs after a crash.
        let mut ids: Vec<u64> = match store.request_checkpoint(run.id).await? {
            Some(ids) => ids,
            None => self.select(run, &cancel.jobs).await?,
        };
        store.set_request_checkpoint(run.id, &ids).await?;
        ids.sort_unstable();
        ids.dedup();
        let job_ids = self.mark(ids, Cancellation { graceful: cancel.graceful }).await?;
        Ok(Outcome::Cancelled { job_ids })
    }

    pub(crate) async fn mark(&self, ids: Vec<u64>, how: Cancellation) -> Result<Vec<u64>> {
        let jobs = self.clone();
        let write = |control: aloft_control::Control| async move {
            let marked = control.store().cancel_managed_jobs(&ids, &how).await?;
            for &id in &marked {
                control.notify(&crate::Topic::Cancellation.of(id));
                jobs.wake(id);
            }
            Ok(marked)
        };
        self.control.write_through(write).await
    }

    /// Cancels the jobs that have joined a group which has ended, or is being cancelled.
    pub(crate) async fn dismiss_members(&self, group_id: u64) -> Result<()> {
        let members =
            ManagedFilter { group_id: Some(group_id), unfinished: true, ..Default::default() };
        // Behind any job that is joining just now.
        let list = |control: aloft_control::Control| async move {
            Ok(control.store().managed_job_ids(&members).await?)
        };
        let ids = self.control.write_through(list).await?;
        let how = self.record(group_id).await?.cancellation.unwrap_or_default();
        self.mark(ids, how).await.map(drop)
    }

    async fn select(&self, run: &Run<'_>, selection: &ManagedSelection) -> Result<Vec<u64>> {
        let (reach, unfinished) = (&run.caller.reach, true);
        let live = ManagedFilter { unfinished, workspaces: reach.names(), ..Default::default() };
        let filter = match selection {
            ManagedSelection::Ids(ids) => return self.select_ids(run, ids).await,
            ManagedSelection::Name(name) => {
                return self.select_ids(run, &[self.job_named(&run.user, name).await?]).await;
            }
            ManagedSelection::Member { group, task } => {
                self.record_within(reach, *group).await?;
                return self.select_ids(run, &[self.member(*group, task).await?]).await;
            }
            ManagedSelection::Pool(pool) => ManagedFilter { pool: Some(pool), ..live },
            ManagedSelection::Own => ManagedFilter { user_id: Some(&run.user.id), ..live },
            ManagedSelection::All => live,
        };
        Ok(self.control.store().managed_job_ids(&filter).await?)
    }

    /// One id that is wrong cancels nothing.
    async fn select_ids(&self, run: &Run<'_>, ids: &[u64]) -> Result<Vec<u64>> {
        for &id in ids {
            let status = self.record_within(&run.caller.reach, id).await?.status();
            if status.is_final() {
                run.say(Level::Info, format!("Job {id} has already ended: it is {status}."));
            }
        }
        Ok(ids.to_vec())
    }

    async fn member(&self, group_id: u64, task: &str) -> Result<u64> {
        let (group, index) = (self.record(group_id).await?, task.parse::<u32>().ok());
        let members = ManagedFilter { group_id: Some(group_id), ..ManagedFilter::default() };
        let mut members: Vec<(u64, Job)> = self.control.store().managed_jobs(&members).await?;
        members.retain(|(_, job)| {
            job.name == task || job.membership.as_ref().map(|it| it.index) == index
        });
        if members.len() > 1 {
            members.retain(|(_, job)| !job.status().is_final());
        }
        let mut declared = (0..).zip(&group.tasks);
        let (message, hint) = match members.as_slice() {
            [(id, _)] => return Ok(*id),
            [] if declared.any(|(own, it)| it.terms.name == task || Some(own) == index) => (
                format!(
                    "Task `{task}` is part of the file of job {group_id}, so it cannot be cancelled alone"
                ),
                format!("Cancel the whole job with `sky jobs cancel {group_id}`"),
            ),
            [] => {
                return Err(not_found(&format!("No job `{task}` has joined job {group_id}")).into());
            }
            _ => (
                format!("Several jobs in group {group_id} are named `{task}`"),
                "Choose by index".to_owned(),
            ),
        };
        Err(ApiError::new(ErrorCode::Invalid, message).with_hint(hint).into())
    }
}
