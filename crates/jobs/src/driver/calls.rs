//! Turns the planner's calls into requests. A request's id follows from its attempt, so one that is
//! submitted twice is carried out once.

use std::{sync::Arc, time::Duration};

use aloft_api::{Action, ApiError, Caller, JobSelection, Launch, Outcome, Start};
use aloft_control::{Assignment, Error, Millis, Result};
use aloft_spec::Dag;
use aloft_store::StoreError;

use super::Driver;
use crate::{
    names,
    planner::Call,
    record::{Attempt, Stage},
    submission::Source,
};

/// A [`Source`] as it is sent. The copies of one submission share it, and so read the file once.
pub(crate) struct Loaded {
    caller: Caller,
    file: Dag,
}

impl Driver {
    pub(super) async fn call(&mut self, index: usize, call: Call) -> Result<()> {
        let task = &self.job.tasks[index];
        let Some(attempt) = &task.attempt else { return Ok(()) };
        let id = names::request(self.id, index, task, call);
        if self.guards.contains(&id) {
            return Ok(());
        }
        let request = self.prepare(index, attempt, call).await;
        let Some((caller, action, assignment)) = self.unless_unreadable(request)? else {
            return Ok(());
        };
        self.jobs.control.assign(&id, &self.job.user, &caller, action, assignment).await?;
        if matches!(call, Call::Guard(_)) {
            let of_task = format!("job-{}-{index}-", self.id);
            self.guards.retain(|earlier| !earlier.starts_with(&of_task));
            self.guards.push(id);
        }
        Ok(())
    }

    /// Sends a pool's job to its worker with no stored request. The reply is held in memory alone, so
    /// a new server sends the job again, and the worker knows it by its key.
    pub(super) async fn send(
        &mut self,
        index: usize,
    ) -> Result<Option<impl Future<Output = Result<Outcome, ApiError>> + use<>>> {
        let read = || async {
            let Source { task, caller } = self.jobs.source(&self.job.request_id).await?;
            Ok(Arc::new(Loaded { caller, file: task.load()?.dag }))
        };
        let loaded = self.loaded.get_or_try_init(read).await.cloned();
        let Some(loaded) = self.unless_unreadable(loaded)? else { return Ok(None) };
        let Some(attempt) = &self.job.tasks[index].attempt else { return Ok(None) };
        let (cluster, assignment) =
            (attempt.cluster.clone(), self.assignment(index, attempt).await?);
        let (control, user) = (self.jobs.control.clone(), self.job.user.clone());
        Ok(Some(async move {
            let Loaded { caller, file } = &*loaded;
            Ok(control.exec_directly(user, caller, &cluster, file, &assignment).await?)
        }))
    }

    /// Notes a fault that no retry would mend.
    fn unless_unreadable<T>(&mut self, read: Result<T>) -> Result<Option<T>> {
        match read {
            Err(
                error
                @ (Error::Api(_) | Error::Store(StoreError::WrongKey | StoreError::Record(_))),
            ) => {
                self.fault = Some(format!("The server cannot read the job's file: {error}"));
                Ok(None)
            }
            read => read.map(Some),
        }
    }

    pub(super) async fn withdraw(&self, index: usize) -> Result<()> {
        let id = names::request(self.id, index, &self.job.tasks[index], Call::Launch);
        self.jobs.control.cancel_request(&id).await.map(drop)
    }

    async fn prepare(
        &self,
        index: usize,
        attempt: &Attempt,
        call: Call,
    ) -> Result<(Caller, Action, Assignment)> {
        let cluster = attempt.cluster.clone();
        let source = self.jobs.source(&self.job.request_id).await;
        let action = match call {
            Call::Launch | Call::Run => return self.prepare_run(index, attempt, source?).await,
            Call::Guard(autostop) => Action::Autostop { cluster, autostop: Some(autostop) },
            Call::Revive => Action::Start(Start {
                cluster,
                autostop: None,
                retry_until_up: false,
                force: false,
            }),
            Call::Cancel { job_id } => {
                Action::Cancel { cluster, jobs: JobSelection::Ids(vec![job_id]) }
            }
            Call::Down { purge, .. } => {
                let graceful = self.job.cancellation.and_then(|it| it.graceful).filter(|_| !purge);
                Action::Down { cluster, purge, graceful }
            }
        };
        // A cluster knows its own credentials, so it can be removed even if the job's are lost.
        let caller = source.map(|source| source.caller).unwrap_or_default();
        Ok((caller, action, Assignment::new(names::steward(self.id))))
    }

    /// The terms of a task's launch or `run`, with what is left of its limits.
    async fn assignment(&self, index: usize, attempt: &Attempt) -> Result<Assignment> {
        let task = &self.job.tasks[index];
        let present = match task.has_nodes() && !task.is_pooled() {
            true => self.jobs.control.sighting(&attempt.cluster).await?,
            false => None,
        };
        let spent = task.dollars + present.map_or(0.0, |sighting| sighting.dollars);
        let left =
            |limit: Millis| Duration::from_millis((limit - task.ran_for).max(0).unsigned_abs());
        Ok(Assignment {
            task: index,
            job_name: Some(task.terms.name.clone()),
            job_key: (attempt.stage == Stage::Submitting)
                .then(|| names::job_key(self.id, index, task)),
            envs: names::variables(self.id, &self.job, index),
            max_duration: task.terms.max_duration.map(left),
            max_cost: task.terms.max_cost.map(|limit| (limit - spent).max(limit / 100.0)),
            ..Assignment::new(names::steward(self.id))
        })
    }

    async fn prepare_run(
        &self,
        index: usize,
        attempt: &Attempt,
        Source { task: file, caller }: Source,
    ) -> Result<(Caller, Action, Assignment)> {
        let (task, cluster) = (&self.job.tasks[index], attempt.cluster.clone());
        let mut assignment = self.assignment(index, attempt).await?;
        if attempt.stage == Stage::Submitting {
            return Ok((caller, Action::Exec { cluster, task: file }, assignment));
        }

        let asked = file.load()?.dag.tasks.into_iter().nth(index).unwrap_or_default().resources;
        let (mut resources, mut avoid) = task.aim.apply(&asked, task.terms.bound_to.as_ref());
        if task.pace.is_some_and(|pace| pace.is_on_demand) {
            (resources, avoid) = (asked, Vec::new());
            resources.alternatives.iter_mut().for_each(|it| it.use_spot = Some(false));
        }
        (assignment.resources, assignment.avoid) = (Some(resources), avoid);
        assignment.skip_run = self.job.group.is_some();
        let launch = Launch {
            cluster,
            task: file,
            autostop: Some(task.first_guard()),
            retry_until_up: false,
            no_setup: false,
            fast: false,
            resize: false,
        };
        Ok((caller, Action::Launch(launch), assignment))
    }
}
