//! What is stored about a job. These types are a file format: add fields with defaults.

use std::collections::{BTreeMap, VecDeque};

use aloft_api::{Graceful, ManagedStatus, User};
use aloft_control::Millis;
use aloft_spec::{Infra, Placement, RecoveryStrategy};
use aloft_store::ManagedStanding;
use serde::{Deserialize, Serialize};

use crate::{aim::Aim, gate::Lane, pace::Pace, pool::Demand};

/// Only the job's driver writes it. It holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Job {
    /// The request that submitted it, under which its [`crate::submission::Source`] is kept.
    pub request_id: String,
    pub name: String,
    pub user: User,
    #[serde(default = "aloft_api::default_workspace")]
    pub workspace: String,
    pub command: Option<String>,
    pub submitted_at: Millis,
    pub priority: i32,
    /// Its place among the `copies` of `--num-jobs`.
    pub rank: u32,
    pub copies: u32,
    /// How long its machines may be out of reach before they are declared lost.
    pub lost_after: Option<Millis>,
    pub group: Option<Group>,
    pub membership: Option<Membership>,
    pub tasks: Vec<Task>,
    pub cancellation: Option<Cancellation>,
    /// The runs of `event_callback` that are owed, and how many came before them.
    pub callbacks: VecDeque<Callback>,
    pub callbacks_run: u64,
    pub done: bool,
}

/// Tasks that run together.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Group {
    pub naming: Naming,
    /// Every task has been ready at once.
    pub started: bool,
    /// Addresses by host name, and a number that grows with each change to them.
    pub hosts: BTreeMap<String, String>,
    pub edition: u32,
}

/// Whether a group's host names are made to resolve.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Naming {
    #[default]
    Off,
    IfPossible,
    Required,
}

/// Of a job that has joined a running group.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub group_id: u64,
    pub group_name: String,
    /// Counts on from the group's own tasks.
    pub index: u32,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Cancellation {
    pub graceful: Option<Graceful>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Callback {
    pub task: usize,
    pub event: String,
}

/// What a task's file says, as far as the planner needs it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Terms {
    pub name: String,
    /// Such as `1x[H100:8][Spot]`.
    pub requested: String,
    pub labels: BTreeMap<String, String>,
    pub num_nodes: u32,
    /// The tasks that must succeed first.
    pub parents: Vec<usize>,
    /// Set for a task of a group that does not decide the outcome.
    pub termination_delay: Option<Millis>,
    pub strategy: Option<RecoveryStrategy>,
    pub max_restarts: u32,
    pub recover_on_exit_codes: Vec<u8>,
    pub max_duration: Option<Millis>,
    pub max_cost: Option<f64>,
    /// How long its cluster waits, once idle, for a server that is away.
    pub idle_minutes: Option<u32>,
    pub has_callback: bool,
    pub lane: Lane,
    /// Where every attempt must run, to be with the rest of its group.
    pub bound_to: Option<Infra>,
    /// Set for a task that runs on the workers of a pool, and not on clusters of its own.
    #[serde(default)]
    pub demand: Option<Demand>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Task {
    pub terms: Terms,
    pub status: ManagedStatus,
    /// Why it waits, or why it ended as it did.
    pub details: Option<String>,
    /// Why it is being cancelled.
    pub stop: Option<String>,
    /// Present from before a launch is asked for until the provider has confirmed that nothing of
    /// it is left. There is room for one, so two are never alive.
    pub attempt: Option<Attempt>,
    /// How many there have been, those that got no machine included.
    pub attempts: u32,
    /// For the next attempt.
    pub aim: Aim,
    /// Set for a task with a deadline.
    #[serde(default)]
    pub pace: Option<Pace>,
    /// Launches in a row that found no capacity. The task keeps its place in line meanwhile.
    pub refusals: u32,
    /// The last of those refusals was by a quota or a budget.
    #[serde(default)]
    pub is_over_quota: bool,
    /// Attempts in a row that came to grief at once. The task leaves the line meanwhile.
    pub setbacks: u32,
    pub retry_at: Millis,
    /// Its cluster's usual name is another's.
    pub renamed: bool,
    pub recoveries: u32,
    /// Those that count towards `max_restarts_on_errors`.
    pub restarts: u32,
    /// Of the runs and clusters that have ended.
    pub ran_for: Millis,
    pub dollars: f64,
    pub exit_code: Option<i32>,
    pub git_commit: Option<String>,
    pub started_at: Option<Millis>,
    pub recovered_at: Option<Millis>,
    pub ended_at: Option<Millis>,
    /// Where it runs or last ran.
    pub place: Option<Place>,
    /// The clusters on which it has run, oldest first.
    pub cluster_ids: Vec<String>,
    /// Its last job in the queue of each worker of a pool, by the cluster's id.
    #[serde(default)]
    pub pool_jobs: BTreeMap<String, u64>,
    /// For the controller's log and the callback; these are taken away before the record is stored.
    #[serde(skip)]
    pub news: Vec<News>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct News {
    /// As `event_callback` gets it.
    pub event: Option<&'static str>,
    pub message: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Place {
    pub placement: Placement,
    /// As `sky status` shows them.
    pub resources: String,
    pub resources_full: String,
}

/// One cluster, and the task's run on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub stage: Stage,
    pub cluster: String,
    pub cluster_id: Option<String>,
    /// By rank. Empty until the provider has granted the nodes, at `granted_at`.
    pub addresses: Vec<String>,
    pub granted_at: Option<Millis>,
    /// The edition of the group's host names that its nodes have.
    pub edition: u32,
    /// Its cluster has stopped once, and was started again.
    pub revived: bool,
    /// How many of its calls to a worker have failed, and so were made again.
    #[serde(default)]
    pub repeats: u32,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Stage {
    Launching,
    /// Taking the launch back.
    Withdrawing,
    /// In a group: set up, and waiting for the others.
    Ready,
    /// In a group or on a pool: queueing `run`.
    Submitting,
    Running(Run),
    /// Starting a cluster that stopped while nobody listened, to learn how the run ended.
    Reviving(Run),
    /// Copying the last of the log.
    Collecting {
        run: Run,
        ending: Ending,
        since: Millis,
    },
    /// Each `round` is a request of its own. A worker is removed by its pool, unless `purge`.
    Removing {
        round: u32,
        purge: bool,
        since: Millis,
    },
}

/// A job in the cluster's queue.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Run {
    pub job_id: u64,
    /// It is only the `setup` of a task in a group.
    pub is_setup: bool,
    pub since: Millis,
    /// The server's copy of the queue has had it.
    #[serde(default)]
    pub was_heard: bool,
    /// For a task whose running time counts: a time by which its head has answered since, and the
    /// time that will take its place if the head goes on answering.
    #[serde(default)]
    pub alive_at: (Millis, Millis),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Ending {
    Succeeded,
    Failed {
        in_setup: bool,
        exit_code: Option<i32>,
        reason: String,
    },
    /// Through no fault of the task's.
    Lost {
        reason: String,
    },
    Cancelled,
    /// It is far enough ahead of its deadline to give up on-demand machines.
    Moved,
}

impl Task {
    pub(crate) fn new(terms: Terms, aim: Aim) -> Self {
        Self {
            terms,
            status: ManagedStatus::Pending,
            details: None,
            stop: None,
            attempt: None,
            attempts: 0,
            aim,
            pace: None,
            refusals: 0,
            is_over_quota: false,
            setbacks: 0,
            retry_at: 0,
            renamed: false,
            recoveries: 0,
            restarts: 0,
            ran_for: 0,
            dollars: 0.0,
            exit_code: None,
            git_commit: None,
            started_at: None,
            recovered_at: None,
            ended_at: None,
            place: None,
            cluster_ids: Vec::new(),
            pool_jobs: BTreeMap::new(),
            news: Vec::new(),
        }
    }

    pub(crate) fn stage(&self) -> Option<&Stage> {
        self.attempt.as_ref().map(|attempt| &attempt.stage)
    }

    /// Whether anything is decided by how long it has run.
    pub(crate) fn is_timed(&self) -> bool {
        self.terms.max_duration.is_some() || self.pace.is_some()
    }

    pub(crate) fn is_pooled(&self) -> bool {
        self.terms.demand.is_some()
    }

    /// Whether its `run` is being sent with no stored request. See
    /// [`aloft_control::Control::exec_directly`].
    pub(crate) fn is_sent_directly(&self) -> bool {
        self.stage() == Some(&Stage::Submitting)
            && self.terms.demand.as_ref().is_some_and(|demand| !demand.brings_workdir())
    }

    pub(crate) fn is_primary(&self) -> bool {
        self.terms.termination_delay.is_none()
    }
}

impl Job {
    /// Where a task waits for its turn.
    pub(crate) fn lane(&self, index: usize) -> Lane {
        let task = &self.tasks[index];
        match task.is_over_quota && task.refusals > 0 {
            true => task.terms.lane.siding(&self.user.id, &self.workspace),
            false => task.terms.lane.clone(),
        }
    }

    /// The busiest status of its tasks; at the end, the worst of those that decide.
    pub(crate) fn status(&self) -> ManagedStatus {
        use ManagedStatus::{
            Cancelled, Cancelling, Pending, Recovering, Running, Starting, Succeeded,
        };
        let has = |status: &ManagedStatus| self.tasks.iter().any(|task| task.status == *status);
        match [Recovering, Running, Starting, Pending, Cancelling].into_iter().find(has) {
            Some(status) => status,
            None => {
                let verdicts =
                    || self.tasks.iter().filter(|it| it.is_primary()).map(|it| it.status);
                // A group that never started is decided by whichever task kept it from starting.
                let never_started = self.group.as_ref().is_some_and(|group| !group.started);
                let others = self.tasks.iter().filter(|_| never_started).map(|task| task.status);
                let failure = verdicts().chain(others).find(|status| status.is_failure());
                failure.or(verdicts().find(|status| *status == Cancelled)).unwrap_or(Succeeded)
            }
        }
    }

    pub(crate) fn is_pooled(&self) -> bool {
        self.tasks.iter().all(Task::is_pooled)
    }

    /// Whether it has ended, and has no machines left.
    pub(crate) fn is_clear(&self) -> bool {
        self.status().is_final() && self.tasks.iter().all(|task| task.attempt.is_none())
    }

    /// The first task that must succeed before task `index` can start, and has not.
    pub(crate) fn awaited_parent(&self, index: usize) -> Option<&Task> {
        let mut parents = self.tasks[index].terms.parents.iter().map(|parent| &self.tasks[*parent]);
        parents.find(|parent| parent.status != ManagedStatus::Succeeded)
    }

    pub(crate) fn standing(&self) -> ManagedStanding {
        let places = self.tasks.iter().filter_map(|task| task.place.as_ref());
        let places = places.map(|Place { placement, .. }| {
            let (region, zone) = (placement.region.clone(), placement.zone.clone());
            [
                placement.cloud.name().to_owned(),
                region.unwrap_or_default(),
                zone.unwrap_or_default(),
            ]
        });
        let status = self.status();
        ManagedStanding {
            status: status.to_string(),
            finished: status.is_final(),
            done: self.done,
            places: places.collect(),
        }
    }
}
