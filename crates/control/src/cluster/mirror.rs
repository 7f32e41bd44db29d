//! Keeps the server's copy of a head's jobs and logs, which answers when the head cannot.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use aloft_link::{
    LinkError, LogStream,
    protocol::{HaltEvent, HookLogQuery, Job, LogQuery, NodeStatus, RefusalKind, StatusQuery},
};
use aloft_store::JobStage;
use futures_util::TryStreamExt;
use tokio::{fs, io::AsyncWriteExt};

use super::{
    planner::Outcome,
    record::{Circumstances, Goal, QueueState, Row},
};
use crate::{
    Control, Millis, Result, SECOND, open_or_create, remove_folder, results::RESCUE,
    shipping::log_cloud,
};

/// How long the head may hold a question before it says that nothing has changed.
const LONG_POLL: Duration = Duration::from_secs(25);

/// How many heads are dialled each second when there are too many to stay connected to.
const POLLS_A_SECOND: Millis = 50;

/// What a halt may take beyond its hooks.
const HALT_ALLOWANCE: Duration = Duration::from_secs(60);

/// What it may take besides, to collect results and hand them over. The head gives up sooner if
/// they stall.
const RESULTS_ALLOWANCE: Duration = Duration::from_secs(6 * 60 * 60);

/// How often a halting head is asked for results.
const RESULTS_POLL: Duration = Duration::from_millis(200);

impl Control {
    pub(super) async fn listen(&self, row: &Row, wait: bool) -> Result<Outcome> {
        let mut wait_seconds = if wait { LONG_POLL.as_secs() } else { 0 };
        if wait && self.links.is_crowded() {
            // A long poll holds its link, and there are not enough of those for every cluster.
            let round = self.reconcilers.lock().len() as Millis * SECOND / POLLS_A_SECOND;
            self.sleep(round.max(LONG_POLL.as_millis() as Millis)).await;
            wait_seconds = 0;
        }
        let query = StatusQuery { after: row.state.queue.revision, wait_seconds };
        let status = self.call_head(row, |head| async move { head.status(query).await }).await?;
        if status.halt.is_none() {
            self.rouse_workers(row, &status.silent_ranks);
        }
        if !status.jobs.is_empty() {
            self.store_jobs(row, &status).await?;
        }
        let backlog = self.store.job_backlog(&row.id).await?;
        let is_open = |id: &u64| backlog.unfinished.contains(id) || backlog.unarchived.contains(id);
        let open: Vec<_> = status.jobs.iter().filter(|job| is_open(&job.id)).collect();
        self.book_shipments(row, &open).await?;
        let queue = QueueState {
            revision: status.revision,
            has_unfinished_jobs: !backlog.unfinished.is_empty(),
            has_unarchived_logs: !backlog.unarchived.is_empty(),
            // Once a user has started the cluster again, its autodown is no longer owed.
            spared: status.spared && (status.halt.is_some() || row.wanted.request_id == RESCUE),
            ..QueueState::default()
        };
        Ok(Outcome::Heard {
            queue,
            boot: status.boot,
            halt: status.halt,
            silent_ranks: status.silent_ranks,
        })
    }

    /// Also archives the logs that came along, where nothing else is owed for their jobs.
    async fn store_jobs(&self, row: &Row, status: &NodeStatus) -> Result<()> {
        let keeps_logs = !status.logs.is_empty() && self.only_archives_logs(row).await?;
        let stage = |job: &Job| match status.logs.get(&job.id) {
            Some(log)
                if keeps_logs
                    && job.results.is_none()
                    && self.archive_whole_log(&row.id, job.id, log).is_ok() =>
            {
                JobStage::Archived
            }
            _ if job.status.is_final() => JobStage::Finished,
            _ => JobStage::Unfinished,
        };
        let jobs: Vec<_> = status.jobs.iter().map(|job| (job.id, stage(job), job)).collect();
        Ok(self.store.put_jobs(&row.id, &jobs).await?)
    }

    /// Whether the cluster's logs are shipped nowhere.
    pub(crate) async fn only_archives_logs(&self, row: &Row) -> Result<bool> {
        Ok(matches!(log_cloud(&self.circumstances(row).await?.config), Ok(None)))
    }

    pub(crate) fn archive_whole_log(
        &self,
        cluster_id: &str,
        job_id: u64,
        log: &str,
    ) -> io::Result<()> {
        let path = self.log_archive(cluster_id, job_id);
        let _alone = self.archiving.lock();
        if path.metadata().is_ok_and(|it| it.len() == log.len() as u64) {
            return Ok(());
        }
        let draft = path.with_extension("draft");
        open_archive(&draft, false)?.write_all(log.as_bytes())?;
        std::fs::rename(draft, path)
    }

    /// A worker that has restarted has no agent until a link starts one, which its head cannot do.
    fn rouse_workers(&self, row: &Row, ranks: &[u32]) {
        for &rank in ranks {
            let (control, row) = (self.clone(), row.clone());
            self.spawn(async move { drop(control.agent(&row, rank).await) });
        }
    }

    /// Halts the agents; before a stop, also takes the last of the jobs and logs.
    pub(super) async fn halt(&self, row: &Row, event: HaltEvent) -> Result<()> {
        let Circumstances { hooks, config, .. } = self.circumstances(row).await?;
        let ships_logs = event == HaltEvent::Down && log_cloud(&config)?.is_some();
        if ships_logs && !row.state.pace.silent {
            // Some heads go with their halt.
            let _ = tokio::time::timeout(HALT_ALLOWANCE, self.catch_up(row)).await;
        }
        if !hooks.is_empty() {
            self.progress(row).say("Running hooks");
        }
        let hook_seconds =
            hooks.iter().fold(0, |sum: u64, hook| sum.saturating_add(hook.timeout_seconds));
        let limit = HALT_ALLOWANCE.saturating_add(Duration::from_secs(hook_seconds));
        let halt = self.call_head(row, |head| async move { head.halt(event).await });
        let halt = async {
            let was_to_go =
                event == HaltEvent::Stop && row.wanted.autostop.is_some_and(|it| it.down);
            if was_to_go { self.arm(row, false, halt).await } else { halt.await }
        };
        let has_results = !self.outstanding_results(row).await?.is_empty();
        let awaits_results = has_results && row.state.goal != (Goal::Gone { purge: true });
        let limit = if awaits_results { limit.saturating_add(RESULTS_ALLOWANCE) } else { limit };
        let halt = async {
            tokio::select! {
                halted = halt => halted,
                never = self.drain(row), if has_results => match never {},
            }
        };
        let late = || LinkError::Unreachable("the nodes did not halt in time".into());
        tokio::time::timeout(limit, halt).await.map_err(|_| late())??;
        if has_results && event == HaltEvent::Down {
            // Results that went to a bucket did not hold the halt up. A pod may have gone by now.
            let _ = self.catch_up(row).await;
        } else if ships_logs {
            let _ = tokio::time::timeout(HALT_ALLOWANCE, self.catch_up(row)).await;
        }
        if event == HaltEvent::Stop {
            self.catch_up(row).await?;
            let log = self
                .agent(row, 0)
                .await?
                .hook_log(HookLogQuery { event: Some(event), follow: false })
                .await;
            if let Some(log) = unless_missing(log)? {
                let path = self.stop_hook_archive(&row.id);
                append(fs::File::from(open_archive(&path, false)?), log).await?;
            }
        }
        Ok(())
    }

    async fn catch_up(&self, row: &Row) -> Result<()> {
        self.listen(row, false).await?;
        self.archive_logs(row).await
    }

    /// Fetches results as their jobs end, which a head that is going down waits for.
    async fn drain(&self, row: &Row) -> std::convert::Infallible {
        let mut last_trouble = None;
        loop {
            let trouble = self.catch_up(row).await.err().map(|error| error.to_string());
            if let Some(trouble) = trouble.as_ref().filter(|_| trouble != last_trouble) {
                self.progress(row).say(format!("Cannot fetch results: {trouble}"));
            }
            last_trouble = trouble;
            tokio::time::sleep(RESULTS_POLL).await;
        }
    }

    /// A copy that was cut short resumes, and only a whole log gets its final name. A job's
    /// results follow its log.
    pub(super) async fn archive_logs(&self, row: &Row) -> Result<()> {
        for job_id in self.store.job_backlog(&row.id).await?.unarchived {
            let path = self.log_archive(&row.id, job_id);
            let partial = path.with_extension("part");
            let file = open_archive(&partial, true)?;
            let query = LogQuery { offset: file.metadata()?.len(), ..LogQuery::default() };
            if let Some(log) = unless_missing(self.agent(row, 0).await?.log(job_id, query).await)? {
                append(file.into(), log).await?;
            }
            fs::rename(partial, path).await?;
            self.spool_log(row, job_id).await?;
            self.keep_results(row, job_id).await?;
            self.store.mark_log_archived(&row.id, job_id).await?;
        }
        Ok(())
    }

    fn archive_dir(&self, cluster_id: &str) -> PathBuf {
        self.archives().join(cluster_id)
    }

    pub(crate) fn archives(&self) -> PathBuf {
        self.state_dir.join("logs")
    }

    pub(crate) fn log_archive(&self, cluster_id: &str, job_id: u64) -> PathBuf {
        self.archive_dir(cluster_id).join(format!("{job_id}.log"))
    }

    pub(crate) fn stop_hook_archive(&self, cluster_id: &str) -> PathBuf {
        self.archive_dir(cluster_id).join("stop-hook.log")
    }

    pub(super) async fn discard_archive(&self, cluster_id: &str) {
        for dir in [self.archive_dir(cluster_id), self.git_checkout(cluster_id)] {
            if let Err(error) = remove_folder(&dir).await {
                tracing::warn!(cluster_id, "cannot remove `{}`: {error}", dir.display());
            }
        }
    }
}

fn open_archive(path: &Path, keep: bool) -> io::Result<std::fs::File> {
    open_or_create(std::fs::File::options().write(true).append(keep).truncate(!keep), path)
}

pub(crate) fn unless_missing(log: Result<LogStream, LinkError>) -> Result<Option<LogStream>> {
    match log {
        Err(error) if error.refusal_kind() == Some(RefusalKind::NotFound) => Ok(None),
        other => Ok(Some(other?)),
    }
}

pub(crate) async fn append(mut file: fs::File, mut log: LogStream) -> Result<()> {
    while let Some(bytes) = log.bytes.try_next().await? {
        file.write_all(&bytes).await?;
        // A write still queued when this step is dropped could land after the next copy began.
        file.flush().await?;
    }
    Ok(())
}
