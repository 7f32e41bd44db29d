//! Hands a task to a cluster that is up: its files, then its job, exactly once.

use std::time::Duration;

use aloft_api::{ApiError, Caller, ErrorCode, Level, Outcome, User};
use aloft_link::protocol::{JobSpec, Receipt};
use aloft_spec::{Dag, MountSource, Resources, Task, TaskSource, Workdir};
use aloft_store::JobStage;
use aloft_sync::{Report, Upload};
use futures_util::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::sleep;

use super::{
    Run,
    admission::{Purpose, admit, fit},
};
use crate::{
    Assignment, Control, Result,
    clock::{MINUTE, Millis, SECOND},
    cluster::{Row, Wake, idle_policy},
    error::refused_upload,
};

/// How long a node may be out of reach before a request gives up on it.
const PATIENCE: Millis = MINUTE;

/// Well under the shortest idle time that a launch can set.
const KEEP_AWAKE: Duration = Duration::from_secs(20);

pub(super) const NODES_AT_ONCE: usize = 16;

/// A job without accelerators takes this much of a node, as in SkyPilot.
const CPUS_WITHOUT_GPUS: f64 = 0.5;

/// Stored before a job is sent. From then on, the job may exist, so a request that is carried out
/// again must neither upload over its files nor send it to another cluster.
#[derive(Serialize, Deserialize)]
struct Checkpoint {
    cluster_id: String,
    resources: Resources,
    with_setup: bool,
    /// How long the job's own `max_cost` lets it run.
    affordable_seconds: Option<u64>,
}

fn in_doubt(error: crate::Error, hint: String) -> crate::Error {
    ApiError { code: ErrorCode::InDoubt, ..error.into() }.with_hint(hint).into()
}

impl Control {
    /// Carries out a steward's `exec` with no stored request, which would cost more than a short job.
    ///
    /// The steward's own record must say that the job may exist, and it must repeat the call after a
    /// crash or an [`ErrorCode::InDoubt`]. Calls with one [`Assignment::job_key`] queue one job
    /// between them. The task must have no workdir, which a repeat would send over the running job's.
    pub async fn exec_directly(
        &self,
        user: User,
        caller: &Caller,
        cluster: &str,
        file: &Dag,
        assignment: &Assignment,
    ) -> Result<Outcome> {
        let key = assignment.job_key.as_deref().unwrap_or_default();
        let run = Run { is_stored: false, ..Run::new(self, key, user, caller, Some(assignment)) };
        let work = async {
            self.store.settle().await?;
            let task = run.choose(file.clone())?;
            let (task, row, resources) = run.admit_exec(cluster, task).await?;
            run.hand_over(&row, &task, &resources).await
        };
        work.await.map_err(|error| match self.gives_up_over(&error) {
            true => in_doubt(error, "Another replica takes over".into()),
            false => run.scrubbed(error),
        })
    }
}

impl Run<'_> {
    pub(super) async fn exec(&self, cluster: &str, source: &TaskSource) -> Result<Outcome> {
        if let Some(outcome) = self.resume_submission(source).await? {
            return Ok(outcome);
        }
        let (task, row, resources) = self.admit_exec(cluster, self.load(source)?).await?;
        self.fetch_workdir(source, &task).await?;
        self.hand_over(&row, &task, &resources).await
    }

    async fn admit_exec(&self, cluster: &str, task: Task) -> Result<(Task, Row, Resources)> {
        let task = admit(task, Purpose::Exec, &self.control.home)?;
        let row = self.cluster_that_is_up(cluster).await?;
        let resources = fit(&task, &row, false)?.unwrap_or_default();
        Ok((task, row, resources))
    }

    async fn hand_over(&self, row: &Row, task: &Task, resources: &Resources) -> Result<Outcome> {
        self.check_results(task).await?;
        self.upload(row, task).await?;
        let outcome = self.submit_job(row, task, resources, false).await?;
        let command = self.caller.command.clone();
        if command != row.wanted.last_use {
            // The job is queued, whatever has become of the cluster since.
            let _ = self.control.amend(&row.name, |wanted| wanted.last_use = command).await;
        }
        Ok(outcome)
    }

    /// Sends the workdir and the file mounts to every node.
    pub(super) async fn upload(&self, row: &Row, task: &Task) -> Result<()> {
        let home = &self.control.home;
        let mut uploads = Vec::from_iter(self.git_upload(row).await?);
        if let Some(Workdir::Local(path)) = &task.workdir {
            uploads.push((format!("workdir {path}"), Upload::workdir(path.resolve(home))));
        }
        for (target, source) in &task.file_mounts {
            if let MountSource::Local(path) = source {
                uploads
                    .push((format!("{path} to {target}"), Upload::new(path.resolve(home), target)));
            }
        }
        let send_all = async {
            for (what, upload) in &uploads {
                self.say(Level::Progress, format!("Syncing {what}"));
                let ranks = 0..row.state.host_keys.len() as u32;
                let sends = stream::iter(ranks).map(|rank| self.upload_to(row, rank, upload));
                let reports: Vec<Report> = sends.buffered(NODES_AT_ONCE).try_collect().await?;
                let mut warnings: Vec<_> =
                    reports.into_iter().flat_map(|report| report.warnings).collect();
                warnings.sort();
                warnings.dedup();
                warnings.into_iter().for_each(|warning| self.say(Level::Warning, warning));
            }
            Ok(())
        };
        tokio::select! {
            sent = send_all => sent,
            never = self.keep_awake(row) => never,
        }
    }

    async fn upload_to(&self, row: &Row, rank: u32, upload: &Upload) -> Result<Report> {
        self.persist(|| async {
            let stream = self.control.agent(row, rank).await?.sync().await?;
            aloft_sync::send(stream, upload).await.map_err(refused_upload)
        })
        .await
    }

    /// Restarts the idle time again and again. Autostop stays armed, in case the server dies.
    pub(super) async fn keep_awake(&self, row: &Row) -> Result<()> {
        loop {
            sleep(KEEP_AWAKE).await;
            if let (Some(_), Ok(head)) = (row.wanted.autostop, self.control.agent(row, 0).await) {
                let _ = head.set_idle_policy(idle_policy(row.wanted.autostop)).await;
            }
        }
    }

    pub(super) async fn submit_job(
        &self,
        row: &Row,
        task: &Task,
        resources: &Resources,
        with_setup: bool,
    ) -> Result<Outcome> {
        if task.run.is_none() && !(with_setup && task.setup.is_some()) {
            return Ok(Outcome::Done);
        }
        // A node that cannot be reached now has certainly not received the job.
        self.control.agent(row, 0).await?;
        let affordable = task.max_cost.and_then(|dollars| row.state.seconds_for(dollars));
        if task.max_cost.is_some() && affordable.is_none() {
            self.say(
                Level::Warning,
                "`max_cost` is never reached here, since the cluster is priced at $0.",
            );
        }
        let affordable_seconds = affordable.map(|seconds| seconds.ceil() as u64);
        let checkpoint = Checkpoint {
            cluster_id: row.id.clone(),
            resources: resources.clone(),
            with_setup,
            affordable_seconds,
        };
        if self.is_stored {
            self.control.store.set_request_checkpoint(self.id, &checkpoint).await?;
        }
        self.send_job(row, task, &checkpoint).await
    }

    /// Finishes a request that was cut short after its job may have been sent.
    pub(super) async fn resume_submission(&self, source: &TaskSource) -> Result<Option<Outcome>> {
        let store = &self.control.store;
        let Some(checkpoint) = store.request_checkpoint::<Checkpoint>(self.id).await? else {
            return Ok(None);
        };
        let row: Option<Row> = store.cluster_by_id(&checkpoint.cluster_id).await?;
        let Some(row) = row.filter(|row| row.removed_at.is_none()) else {
            let message = "The cluster was removed while the server was down; the job may have run";
            return Err(ApiError::new(ErrorCode::Superseded, message).into());
        };
        let task = self.load(source)?;
        self.send_job(&row, &task, &checkpoint).await.map(Some)
    }

    async fn send_job(&self, row: &Row, task: &Task, checkpoint: &Checkpoint) -> Result<Outcome> {
        let mut spec = self.job_spec(task, checkpoint).await?;
        spec.num_nodes *= row.state.intent().map_or(1, |intent| intent.hosts_per_node());
        spec.results = self.order_results(row, task).await?;
        // Whoever has no request to follow need not hear of the job before its end.
        spec.is_awaited = !self.is_stored
            && spec.results.is_none()
            && self.control.only_archives_logs(row).await?;
        let spec = &spec;
        let submit = || self.control.call_head(row, |head| async move { head.submit(spec).await });
        match self.persist(submit).await {
            Ok(receipt) => {
                let (noted, job) = (self.note_job(row, spec, &receipt).await, receipt.job);
                self.control.wake(&row.id, Wake::Queued);
                match noted {
                    Ok(()) => Ok(Outcome::Submitted { job_id: job.id }),
                    Err(error) if self.control.gives_up_over(&error) => Err(error),
                    Err(error) => {
                        Err(in_doubt(error, format!("The job is queued, as job {}", job.id)))
                    }
                }
            }
            Err(error) if error.refusal_kind().is_some() => {
                if self.is_stored {
                    self.control.store.clear_request_checkpoint(self.id).await?;
                }
                self.control.wake(&row.id, Wake::Jobs);
                Err(error)
            }
            Err(error) => {
                let hint = format!(
                    "The job may have been queued: look at `sky queue {}` before trying again",
                    row.name
                );
                Err(in_doubt(error, hint))
            }
        }
    }

    async fn note_job(&self, row: &Row, spec: &JobSpec, receipt: &Receipt) -> Result<()> {
        let Receipt { job, log } = receipt;
        self.expect_results(spec, job.id).await?;
        let stage = match log {
            Some(log) if self.control.archive_whole_log(&row.id, job.id, log).is_ok() => {
                JobStage::Archived
            }
            _ if job.status.is_final() => JobStage::Finished,
            _ => JobStage::Unfinished,
        };
        // A wake-up would die with this server. The next one looks for this record.
        Ok(self.control.store.expect_job(&row.id, job.id, stage, job).await?)
    }

    async fn job_spec(&self, task: &Task, checkpoint: &Checkpoint) -> Result<JobSpec> {
        let accelerators = checkpoint.resources.accelerators.as_ref();
        let gpus = accelerators.map_or(0.0, |request| request.count());
        let shown = accelerators.map_or_else(|| "CPU:1+".to_owned(), ToString::to_string);
        let git_commit = match &task.workdir {
            Some(Workdir::Local(path)) => {
                let dir = path.resolve(&self.control.home);
                tokio::task::spawn_blocking(|| aloft_sync::git_commit(dir)).await?
            }
            Some(Workdir::Git { .. }) => {
                let dir = self.control.git_checkout(&checkpoint.cluster_id);
                tokio::task::spawn_blocking(|| aloft_sync::git_commit(dir)).await?
            }
            None => None,
        };
        let max_duration = task.max_duration.map(|limit| limit.as_secs().max(1));
        let limit = max_duration.into_iter().chain(checkpoint.affordable_seconds).min();
        Ok(JobSpec {
            key: self
                .assignment
                .and_then(|it| it.job_key.clone())
                .unwrap_or_else(|| self.id.to_owned()),
            name: task.name.clone().unwrap_or_else(|| "-".to_owned()),
            user_name: self.user.name.clone(),
            user_hash: self.user.id.clone(),
            setup: task.setup.clone().filter(|_| checkpoint.with_setup),
            run: task.run.clone(),
            envs: task.envs.clone().into_iter().collect(),
            secrets: task
                .secrets
                .iter()
                .map(|(name, value)| (name.clone(), value.clone().into()))
                .collect(),
            num_nodes: task.node_count(),
            cpus: if gpus > 0.0 { 0.0 } else { CPUS_WITHOUT_GPUS },
            gpus,
            resources: format!("{}x[{shown}]", task.node_count()),
            max_duration_seconds: limit,
            limited_by_cost: limit != max_duration,
            results: None,
            git_commit,
            is_awaited: false,
        })
    }

    /// Repeats a call for a while as long as it gets no answer.
    pub(super) async fn persist<T, F: Future<Output = Result<T>>>(
        &self,
        call: impl Fn() -> F,
    ) -> Result<T> {
        let mut deadline = None;
        loop {
            match call().await {
                Err(error)
                    if error.is_unreachable()
                        && deadline.is_none_or(|end| self.control.now() < end) =>
                {
                    if deadline.is_none() {
                        self.say(Level::Progress, format!("Reconnecting: {error}"));
                        deadline = Some(self.control.now() + PATIENCE);
                    }
                    self.control.clock.sleep(SECOND).await;
                }
                result => return result,
            }
        }
    }
}
