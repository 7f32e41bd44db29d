//! Gathers what the server knows of a job's requests and clusters. It calls no node.

use aloft_api::{ClusterStatus, EventQuery, Level, Request, RequestUpdate};
use aloft_control::{Condition, HOUR, Millis, Result, SECOND, Sighting, Subscription};
use futures_util::TryStreamExt;

use super::Driver;
use crate::{
    Topic, names,
    planner::{Call, Errand, Machines, Reply, RunState, Seen, TaskSeen},
    record::{Attempt, Place, Stage},
};

#[derive(Clone)]
pub(super) struct SightedWorker {
    machines: Machines,
    is_up: bool,
    hourly_cost: f64,
}

impl Driver {
    /// Subscribes to each thing before reading it.
    pub(super) async fn observe(&self, changes: &mut Vec<Subscription>) -> Result<Seen> {
        let (control, topic) = (&self.jobs.control, Topic::Cancellation.of(self.id));
        let read = async { Ok(control.store().managed_cancellation(self.id).await?) };
        let cancellation = self.cancellation.get(control, &topic, read).await?;
        let mut tasks = Vec::new();
        for (index, task) in self.job.tasks.iter().enumerate() {
            let mut seen = match &task.attempt {
                Some(attempt) => self.observe_attempt(index, attempt, changes).await?,
                None => TaskSeen::default(),
            };
            if cancellation.is_none() {
                self.take_turn(index, &mut seen);
            }
            tasks.push(seen);
        }
        let is_done = |errand| self.errands.outcome(errand).is_some();
        Ok(Seen {
            tasks,
            cancellation,
            fault: self.fault.clone(),
            callback_has_run: is_done(Errand::Callback { number: self.job.callbacks_run }),
            is_tidy: is_done(Errand::Tidy),
        })
    }

    async fn observe_attempt(
        &self,
        task: usize,
        attempt: &Attempt,
        changes: &mut Vec<Subscription>,
    ) -> Result<TaskSeen> {
        let (control, number) = (&self.jobs.control, self.job.tasks[task].attempts);
        let mut seen = TaskSeen::default();
        if let Some(send) = self.job.tasks[task].direct_send(task) {
            seen.reply = self.errands.reply(send);
        } else if let Some(call) = attempt.stage.call() {
            let request_id = names::request(self.id, task, &self.job.tasks[task], call);
            changes.push(control.watch(&request_id));
            seen.reply = reply(control.store().request(&request_id).await?);
        }

        changes.extend(attempt.cluster_id.iter().map(|id| control.watch(id)));
        // The run goes before the cluster, whose removal takes the copy of its queue along.
        if let (Stage::Running(run) | Stage::Collecting { run, .. }, Some(cluster_id)) =
            (&attempt.stage, &attempt.cluster_id)
        {
            seen.run = control.mirrored_job(cluster_id, run.job_id).await?.map(run_state);
            let copy = Errand::CopyLog { task, attempt: number, job_id: run.job_id };
            seen.log_is_whole = self.errands.outcome(copy).is_some();
        }
        match &self.job.tasks[task].terms.demand {
            Some(demand) => seen.machines = self.observe_worker(&demand.pool, attempt).await?,
            None => self.observe_own_cluster(attempt, &mut seen).await?,
        }

        seen.was_inspected =
            self.errands.outcome(Errand::Inspect { task, attempt: number }).is_some();
        let edition = self.job.group.as_ref().map_or(0, |group| group.edition);
        if attempt.edition < edition {
            let naming = self.errands.outcome(Errand::NameHosts { task, attempt: number, edition });
            seen.naming = naming.map(|outcome| outcome.map(drop).map_err(|error| error.message));
        }
        Ok(seen)
    }

    async fn observe_own_cluster(&self, attempt: &Attempt, seen: &mut TaskSeen) -> Result<()> {
        let mut sighting = self.jobs.control.sighting(&attempt.cluster).await?;
        let steward = Some(names::steward(self.id));
        seen.name_is_taken = sighting.take_if(|it| it.cluster.steward != steward).is_some();
        if let (None, Some(id)) = (&sighting, &attempt.cluster_id) {
            sighting = self.jobs.control.sighting_by_id(id).await?;
        }
        seen.machines = sighting.map(machines);
        Ok(())
    }

    async fn observe_worker(&self, pool: &str, attempt: &Attempt) -> Result<Option<Machines>> {
        let control = &self.jobs.control;
        let Some(id) = &attempt.cluster_id else { return Ok(None) };
        let read = async {
            Ok(control.sighting_by_id(id).await?.map(|it| {
                let (is_up, hourly_cost) = (it.condition == Condition::Up, it.cluster.hourly_cost);
                SightedWorker { machines: machines(it), is_up, hourly_cost }
            }))
        };
        let sighted = self.worker.get(control, id, read).await?;
        if sighted.as_ref().is_none_or(|it| !it.is_up) {
            self.jobs.with_roster(pool, |roster| roster.distrust(&attempt.cluster));
        }
        // The task answers only for the time that it has had the worker.
        let hours =
            attempt.granted_at.map_or(0, |since| control.now() - since) as f64 / HOUR as f64;
        Ok(sighted.map(|it| Machines { dollars: it.hourly_cost * hours, ..it.machines }))
    }

    /// What a launch that has ended had to say, for the controller's log.
    pub(super) async fn story_of_launch(&self, index: usize) -> Result<Vec<String>> {
        let id = names::request(self.id, index, &self.job.tasks[index], Call::Launch);
        let updates = self.jobs.control.request_updates(&id, EventQuery::default()).await?;
        let updates: Vec<_> = updates.try_collect().await?;
        let lines = updates.into_iter().filter_map(|update| match update {
            RequestUpdate::Event(event) if event.level != Level::Progress => Some(event.message),
            _ => None,
        });
        Ok(lines.collect())
    }
}

fn reply(request: Option<Request>) -> Reply {
    match request {
        None => Reply::Unsent,
        Some(Request { outcome: Some(outcome), .. }) => Reply::Done(outcome),
        Some(Request { error: Some(error), .. }) => Reply::Failed(error),
        Some(_) => Reply::Pending,
    }
}

fn run_state(job: aloft_api::Job) -> RunState {
    let lasted =
        job.end_at.map(|end| ((end - job.start_at.unwrap_or(end)) * SECOND as f64) as Millis);
    RunState {
        status: job.status,
        exit_code: job.exit_code,
        reason: job.reason,
        lasted,
        git_commit: job.metadata.git_commit,
    }
}

fn machines(sighting: Sighting) -> Machines {
    // A run cannot end without all its ranks, so one silent worker is as bad as a silent head.
    let condition = match (sighting.condition, sighting.worker_silent_since) {
        (Condition::Up, Some(since)) => Condition::Silent { since },
        (condition, _) => condition,
    };
    let Sighting { id, placement, dollars, addresses, cluster, .. } = sighting;
    let (resources, resources_full) = (cluster.resources_str, cluster.resources_str_full);
    Machines {
        id,
        condition,
        is_stopped: cluster.status == ClusterStatus::Stopped,
        place: placement.map(|placement| Place { placement, resources, resources_full }),
        addresses,
        dollars,
        reason: cluster.status_reason,
    }
}
