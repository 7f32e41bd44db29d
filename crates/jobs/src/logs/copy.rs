//! Copies a run's log from its cluster while it is written.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::FileExt,
    path::PathBuf,
};

use aloft_api::{ApiError, ErrorCode, LogQuery};
use aloft_control::{Error, MINUTE, Millis, Result, SECOND, Subscription};
use futures_util::TryStreamExt;

use crate::{Jobs, Topic, record::Job};

/// A stream holds a link to its cluster, and there are not enough of those for every job. The
/// others catch up now and then, while somebody reads them, and at their end.
pub(crate) const MOST_STREAMS: usize = 128;
const CATCH_UP_GAP: Millis = 10 * MINUTE;
const READERS_TURN: Millis = MINUTE;

const RETRY: Millis = SECOND;

/// The log of a run that ends this soon comes with the news of its end, and needs no stream.
const SHORT_RUN: Millis = 250;

/// The log of one job in a cluster's queue, as a part of its task's log.
pub(crate) struct Copy {
    id: u64,
    cluster: String,
    cluster_id: String,
    job_id: u64,
    path: PathBuf,
    /// Tells a recovered task's readers where one attempt's output ends.
    heading: String,
    attempt: u32,
    /// Its `setup` and its `run` are two jobs on one cluster.
    is_in_group: bool,
}

impl Copy {
    pub(crate) fn new(jobs: &Jobs, id: u64, job: &Job, index: usize, job_id: u64) -> Option<Self> {
        let task = &job.tasks[index];
        let attempt = task.attempt.as_ref()?;
        let place = task.place.as_ref().map(|place| place.placement.infra_label());
        let heading = format!("--- A new attempt, on {} ---", place.unwrap_or_default());
        Some(Self {
            id,
            cluster: attempt.cluster.clone(),
            cluster_id: attempt.cluster_id.clone()?,
            job_id,
            path: jobs.log_path(id, Some(index)),
            heading,
            attempt: task.attempts,
            is_in_group: job.group.is_some(),
        })
    }

    /// Returns once the whole log is here, or cannot be had.
    pub(crate) async fn run(self, jobs: Jobs, mut readers: Subscription) {
        let mut is_awaited = tokio::select! {
            biased;
            () = readers.changed() => true,
            () = jobs.control.sleep(SHORT_RUN) => false,
        };
        let mut has_complained = false;
        loop {
            let (mut permit, mut follow) = (None, true);
            let has_ended = self.has_ended(&jobs).await;
            if !has_ended {
                tokio::select! {
                    biased;
                    granted = jobs.log_streams.acquire() => permit = granted.ok(),
                    () = async {}, if std::mem::take(&mut is_awaited) => {}
                    () = readers.changed() => {}
                    () = jobs.control.sleep(CATCH_UP_GAP) => follow = false,
                }
            }
            let is_a_guest = follow && permit.is_none() && !has_ended;
            let copied = tokio::select! {
                copied = Box::pin(self.copy(&jobs, follow)) => copied,
                () = jobs.control.sleep(READERS_TURN), if is_a_guest => continue,
            };
            match copied {
                Ok(()) if follow => return,
                Ok(()) => {}
                Err(Error::Api(ApiError { code: ErrorCode::JobNotFound, .. })) => return,
                // A disk that is full may have room again before the planner stops waiting.
                Err(error @ Error::Io(_)) if has_ended && !has_complained => {
                    tracing::warn!(job = self.id, "cannot keep the end of the log yet: {error}");
                    has_complained = true;
                }
                Err(_) => jobs.control.sleep(RETRY).await,
            }
        }
    }

    async fn has_ended(&self, jobs: &Jobs) -> bool {
        let job = Box::pin(jobs.control.mirrored_job(&self.cluster_id, self.job_id)).await;
        job.is_ok_and(|job| job.is_some_and(|job| job.status.is_final()))
    }

    async fn copy(&self, jobs: &Jobs, follow: bool) -> Result<()> {
        let start = self.start()?;
        // A run that says nothing needs no file.
        let mut file = self.path.exists().then(|| super::open(&self.path)).transpose()?;
        let length = file.as_ref().map_or(Ok(0), |file| file.metadata().map(|it| it.len()))?;
        let offset = length.saturating_sub(start);
        let query = LogQuery { offset, tail: None, follow };
        let mut log = jobs.control.job_log(&self.cluster, Some(self.job_id), query).await?;
        while let Some(bytes) = log.bytes.try_next().await? {
            let file = match &mut file {
                Some(file) => file,
                None => file.insert(super::open(&self.path)?),
            };
            // Not on another thread, where a write could land after this copy had been dropped.
            file.write_all(&bytes)?;
            jobs.control.notify(&Topic::Log.of(self.id));
        }
        Ok(())
    }

    /// Where this run's part of the file begins. A mark beside the file remembers that.
    fn start(&self) -> io::Result<u64> {
        if self.attempt == 1 && !self.is_in_group {
            return Ok(0);
        }
        let mark_path = self.path.with_extension("mark");
        let mark = fs::read_to_string(&mark_path).unwrap_or_default();
        let own = format!("{} {} ", self.cluster_id, self.job_id);
        if let Some(start) = mark.strip_prefix(&own).and_then(|start| start.parse().ok()) {
            return Ok(start);
        }
        let mut file = super::open(&self.path)?;
        let before = file.metadata()?.len();
        let is_new_attempt = !(self.is_in_group && mark.starts_with(&self.cluster_id));
        let mut begin = || {
            if before > 0 && is_new_attempt {
                let mut last = [b'\n'];
                file.read_at(&mut last, before.saturating_sub(1))?;
                writeln!(file, "{}{}", if last == [b'\n'] { "" } else { "\n" }, self.heading)?;
            }
            let (start, draft) = (file.metadata()?.len(), self.path.with_extension("draft"));
            fs::write(&draft, format!("{own}{start}"))?;
            fs::rename(draft, &mark_path).map(|()| start)
        };
        // Otherwise each try would add a heading.
        begin().inspect_err(|_| drop(file.set_len(before)))
    }
}
