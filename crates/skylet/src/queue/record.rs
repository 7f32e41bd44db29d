//! All that the head remembers of a job.

use std::collections::BTreeMap;
use std::fmt;

use aloft_link::protocol::{Job, JobStatus, ResultsOrder, Secret};
use serde::{Deserialize, Serialize};

use super::schedule::Demand;

use crate::logs::LogName;
use crate::members::Address;
use crate::run::{Exit, RunId};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Record {
    pub(super) job: Job,
    /// The submission's idempotency key.
    pub(super) key: String,
    /// When it was submitted, in microseconds. A float would not come back exactly from JSON.
    pub(super) stamp: u64,
    pub(super) demand: Demand,
    pub(super) max_duration_seconds: Option<u64>,
    pub(super) limited_by_cost: bool,
    /// The phases that have yet to succeed, in order.
    pub(super) phases: Vec<Phase>,
    /// Fixed when the job leaves the line. It holds these resources until its status is final.
    pub(super) plan: Option<Plan>,
    /// Whether the ranks of the first of `phases` may have been started.
    pub(super) launched: bool,
    /// How the job will end, once its processes have. The first verdict stands.
    pub(super) verdict: Option<Verdict>,
    /// Some output could not be written.
    pub(super) log_cut: bool,
    /// Its payload says what to collect when it ends.
    #[serde(default)]
    pub(super) has_results: bool,
}

impl Record {
    pub(super) fn run_id(&self, phase: Phase) -> RunId {
        RunId { serial: self.job.id * 2 + phase as u64, stamp: self.stamp }
    }

    /// When the job will have taken too long.
    pub(super) fn deadline(&self) -> Option<f64> {
        Some(self.job.started_at? + self.max_duration_seconds? as f64)
    }

    pub(super) fn log(&self) -> LogName {
        run_log(&self.job)
    }

    pub(super) fn rank_log(&self, phase: Phase, seat: &Seat) -> LogName {
        log_named(&self.job, &format!("tasks/{phase}-{}", seat.address))
    }
}

pub(super) fn run_log(job: &Job) -> LogName {
    log_named(job, "run")
}

fn log_named(job: &Job, name: &str) -> LogName {
    LogName(format!("{}/{name}.log", job.log_dir.trim_start_matches("~/")))
}

/// The part of a job that is sealed on disk, and dropped when the job ends.
#[derive(Serialize, Deserialize)]
pub(super) struct Payload {
    pub(super) setup: Option<String>,
    pub(super) run: Option<String>,
    pub(super) envs: BTreeMap<String, String>,
    pub(super) secrets: BTreeMap<String, Secret>,
    #[serde(default)]
    pub(super) results: Option<ResultsOrder>,
}

impl Payload {
    pub(super) fn script(&self, phase: Phase) -> Option<&str> {
        match phase {
            Phase::Setup => self.setup.as_deref(),
            Phase::Run => self.run.as_deref(),
        }
    }

    /// The task's variables and secrets.
    pub(super) fn vars(&self) -> impl Iterator<Item = (&str, &str)> {
        let envs = self.envs.iter().map(|(name, value)| (&**name, &**value));
        envs.chain(self.secrets.iter().map(|(name, value)| (&**name, value.expose())))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Phase {
    Setup = 0,
    Run = 1,
}

impl Phase {
    pub(super) fn status(self) -> JobStatus {
        match self {
            Self::Setup => JobStatus::SettingUp,
            Self::Run => JobStatus::Running,
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Setup => "setup",
            Self::Run => "run",
        })
    }
}

/// Where each phase runs, in the order of its ranks.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Plan {
    /// Empty for a job with no setup.
    pub(super) setup: Vec<Seat>,
    pub(super) run: Vec<Seat>,
}

impl Plan {
    pub(super) fn seats(&self, phase: Phase) -> &[Seat] {
        match phase {
            Phase::Setup => &self.setup,
            Phase::Run => &self.run,
        }
    }

    /// Whether all of the job runs on the head, whose supervisors then write its log directly.
    pub(super) fn is_head_only(&self) -> bool {
        self.setup.iter().chain(&self.run).all(|seat| seat.address.is_head())
    }
}

/// One rank's node and devices.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Seat {
    pub(super) address: Address,
    pub(super) ip: String,
    pub(super) gpus: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Verdict {
    pub(super) status: JobStatus,
    pub(super) reason: Option<String>,
    pub(super) exit_code: Option<i32>,
}

impl Verdict {
    pub(super) const SUCCESS: Self =
        Self { status: JobStatus::Succeeded, reason: None, exit_code: Some(0) };

    pub(super) fn new(status: JobStatus, reason: impl ToString) -> Self {
        Self { status, reason: Some(reason.to_string()), exit_code: None }
    }

    /// For a fault of the cluster's, not of the task's.
    pub(super) fn driver_failure(reason: impl ToString) -> Self {
        Self::new(JobStatus::FailedDriver, reason)
    }

    /// For a script that did not succeed. `place` is empty, or names its rank.
    pub(super) fn of_exit(phase: Phase, place: &str, exit: &Exit) -> Self {
        let exit_code = match *exit {
            Exit::Code(code) => Some(code),
            Exit::Signal(signal) => Some(128 + signal),
            Exit::Unstartable(_) | Exit::Lost => None,
            Exit::Preempted => {
                return Self::driver_failure(format!("The node was preempted in `{phase}`{place}"));
            }
        };
        let status = match (exit_code, phase) {
            (None, _) => JobStatus::FailedDriver,
            (Some(_), Phase::Setup) => JobStatus::FailedSetup,
            (Some(_), Phase::Run) => JobStatus::Failed,
        };
        Self { exit_code, ..Self::new(status, format!("`{phase}`{place} {exit}")) }
    }
}
