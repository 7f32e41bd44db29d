//! Messages about the head's queue. Times are seconds since the Unix epoch.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::Secret;

/// Counts from 1 in each cluster.
pub type JobId = u64;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct JobSpec {
    /// A second submission with this key gets the first one's job.
    pub key: String,
    pub name: String,
    pub user_name: String,
    pub user_hash: String,
    /// Runs first, on every node of the cluster.
    pub setup: Option<String>,
    /// Runs on `num_nodes` nodes, started on all or none.
    pub run: Option<String>,
    pub envs: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, Secret>,
    pub num_nodes: u32,
    /// For each node.
    pub cpus: f64,
    /// For each node: a fraction of one device, or whole devices.
    pub gpus: f64,
    /// How the queue shows the request, such as `1x[CPU:1+]`.
    pub resources: String,
    /// The job fails once its setup and run together have taken this long.
    pub max_duration_seconds: Option<u64>,
    /// That limit comes from the task's `max_cost`.
    #[serde(default)]
    pub limited_by_cost: bool,
    #[serde(default)]
    pub results: Option<super::ResultsOrder>,
    pub git_commit: Option<String>,
    /// The reply waits a moment for the job's end, so that a short job takes one call.
    #[serde(default)]
    pub is_awaited: bool,
}

/// The reply to a [`JobSpec`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    #[serde(flatten)]
    pub job: Job,
    /// The whole log of an awaited job that has ended and said little.
    #[serde(default)]
    pub log: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    pub name: String,
    pub user_name: String,
    pub user_hash: String,
    pub resources: String,
    pub status: JobStatus,
    /// Why it waits or why it failed, in one line.
    pub reason: Option<String>,
    /// Of the first rank that failed, or 0.
    pub exit_code: Option<i32>,
    pub submitted_at: f64,
    pub started_at: Option<f64>,
    pub ended_at: Option<f64>,
    /// The job's log folder as the job sees it, such as `~/sky_logs/1-train`.
    pub log_dir: String,
    /// Present once a job that has results has ended.
    #[serde(default)]
    pub results: Option<super::Collected>,
    pub git_commit: Option<String>,
}

/// A status is final only once the job's processes have ended and its log is complete.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum JobStatus {
    Pending,
    SettingUp,
    Running,
    Succeeded,
    Failed,
    FailedSetup,
    /// A supervisor died, or its machine restarted.
    FailedDriver,
    Cancelled,
}

impl JobStatus {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Pending | Self::SettingUp | Self::Running)
    }
}

/// Jobs that have ended are passed over. The reply waits a few seconds for the rest to end.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Cancel {
    pub ids: Vec<JobId>,
}

/// The bytes of a job's log never change once written, so an offset is a place to resume.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LogQuery {
    pub offset: u64,
    /// Begins this many lines before the present end, in place of `offset`.
    pub tail: Option<u64>,
    /// Keeps the stream open until the job's status is final. A clean end means a whole log.
    pub follow: bool,
}
