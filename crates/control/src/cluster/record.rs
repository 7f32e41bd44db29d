//! What is stored about a cluster. These types are a file format: add fields with defaults.

use std::collections::BTreeMap;

use aloft_api::{ApiError, Caller, Level, Steward, User};
use aloft_optimizer::Block;
use aloft_provider::{Intent, Node};
use aloft_spec::{Autostop, Config, Hook, Placement, PortRange, RegistryLogin, ResourceChoice};
use aloft_store::ClusterRow;
use serde::{Deserialize, Serialize};

use super::meter::{Budget, Meter, Stint};
use crate::{clock::Millis, volume::Mounts};

pub(crate) type Row = ClusterRow<Wanted, State>;

/// What requests have asked for. Only requests write it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Wanted {
    pub goal: Goal,
    /// Raised with each request for a goal. A goal is pursued once, not enforced, so a cluster
    /// that stops itself is not started again.
    pub generation: u64,
    /// The request that set the goal.
    pub request_id: String,
    /// The goal that undoes that request, should it be cancelled.
    pub undo: Option<Goal>,
    pub user: User,
    #[serde(default = "aloft_api::default_workspace")]
    pub workspace: String,
    pub resources: ResourceChoice,
    pub num_nodes: u32,
    /// Those of every launch so far.
    pub ports: Vec<PortRange>,
    pub autostop: Option<Autostop>,
    pub budget: Option<Budget>,
    pub authorized_keys: Vec<String>,
    pub last_use: Option<String>,
    #[serde(default)]
    pub mounts: Mounts,
    #[serde(default)]
    pub steward: Option<Steward>,
    /// Places to try only once every other has refused.
    #[serde(default)]
    pub avoid: Vec<Block>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Goal {
    Up { retry: bool },
    Stopped,
    Gone { purge: bool },
}

/// The circumstances of the launch. They may hold credentials, so they are stored sealed.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Circumstances {
    pub config: Config,
    pub env: BTreeMap<String, String>,
    pub hooks: Vec<Hook>,
    pub registry_login: Option<RegistryLogin>,
}

impl Circumstances {
    /// For a call that concerns no task.
    pub(crate) fn of(caller: &Caller) -> Self {
        Self { config: caller.config.resolve(None), env: caller.env.clone(), ..Self::default() }
    }
}

/// What the reconciler has done and seen. Only the reconciler writes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    pub phase: Phase,
    /// The goal that was last taken up, and its generation.
    pub goal: Goal,
    pub generation: u64,
    /// How the pursuit of that goal ended, for the request that waits. After a failure to stop or
    /// remove the cluster, the work still goes on.
    pub verdict: Option<Result<(), ApiError>>,
    /// Present from before the first call that could create something until nothing is left.
    pub attempt: Option<Attempt>,
    /// How many there have been.
    pub attempts: u32,
    /// The places that failed this goal.
    pub refusals: Vec<Refusal>,
    /// A cluster that has been up may hold data, so it never fails over.
    pub ever_up: bool,
    /// The number of the present boot, or of the next one when `booted` is false.
    pub boot: u32,
    pub booted: bool,
    /// As last seen, by rank.
    pub nodes: Vec<Node>,
    /// Of the nodes that have booted, by rank.
    pub host_keys: Vec<String>,
    pub queue: QueueState,
    /// Since when the head has answered no call.
    #[serde(default)]
    pub silent_since: Option<Millis>,
    /// Since when the head has had a worker that it cannot reach.
    #[serde(default)]
    pub worker_silent_since: Option<Millis>,
    pub meter: Meter,
    /// When the meter's dollars were spent, oldest first.
    #[serde(default)]
    pub stints: Vec<Stint>,
    /// What is wrong or awaited.
    pub trouble: Option<String>,
    pub last_event: Option<String>,
    pub launched_at: Millis,
    pub changed_at: Millis,
    #[serde(skip)]
    pub pace: Pace,
    /// What to tell the user; the reconciler takes these away.
    #[serde(skip)]
    pub notes: Vec<(Level, String)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum Phase {
    Placing,
    Launching,
    Starting,
    /// Until the provider says that every node runs.
    Waiting,
    /// Removing the ranks beyond the node count.
    Shrinking,
    Booting,
    Up,
    Stopped,
    /// Neither up nor stopped, and nothing is being done about it.
    Broken,
    /// The agents run their hooks and end the jobs.
    Halting {
        down: bool,
    },
    Stopping {
        asked: bool,
    },
    /// `asked_at` is when the last call to terminate began.
    Removing {
        asked_at: Option<Millis>,
        failover: bool,
    },
    Removed,
}

impl Phase {
    /// Whether the cluster stays as it is until something happens to it.
    pub(crate) fn is_resting(self) -> bool {
        matches!(self, Self::Up | Self::Stopped | Self::Broken)
    }

    /// Whether the cluster is past saving.
    pub(crate) fn is_leaving(self) -> bool {
        matches!(
            self,
            Self::Halting { down: true } | Self::Removing { failover: false, .. } | Self::Removed
        )
    }
}

/// One try at making the cluster in one place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Attempt {
    pub intent: Intent,
    /// See [`aloft_provider::Provider::account`].
    pub account: Option<String>,
    pub listing_lag: Millis,
    /// A call that creates or starts nodes has begun, and its end is not recorded.
    pub in_flight: bool,
    /// How many such calls have begun.
    pub calls: u32,
    /// Listings that begin before this time may miss nodes.
    pub settles_at: Millis,
    /// The provider has accepted a launch with the intent's present ports.
    pub launched: bool,
    /// The provider has accepted a start for the present goal.
    pub started: bool,
    /// No launch has been accepted for the present goal, so missing nodes may be asked for.
    pub may_repair: bool,
}

impl Attempt {
    pub(crate) fn new(intent: Intent, account: Option<String>, listing_lag: Millis) -> Self {
        let (in_flight, launched, started, may_repair) = (false, false, false, true);
        Self {
            intent,
            account,
            listing_lag,
            in_flight,
            calls: 0,
            settles_at: 0,
            launched,
            started,
            may_repair,
        }
    }
}

/// A place that was tried in vain.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Refusal {
    pub placement: Placement,
    pub error: ApiError,
    pub block: Block,
}

/// What the head last said of its queue.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct QueueState {
    /// The server's copy of the jobs is complete up to this revision.
    pub revision: u64,
    pub has_unfinished_jobs: bool,
    pub has_unarchived_logs: bool,
    pub autostopping: bool,
    #[serde(default)]
    pub preempted: bool,
    /// It stopped in place of an autodown, which is to be finished once its results are safe.
    #[serde(default)]
    pub spared: bool,
}

/// When to act next. It is not stored: a new server looks at everything afresh.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(crate) struct Pace {
    /// Holds back the next step of a change.
    pub not_before: Millis,
    /// When a cluster at rest next has its head, and its provider, asked about it.
    pub listen_at: Millis,
    pub inspect_at: Millis,
    /// Tries in a row that failed or saw no progress, and the time of the first.
    pub tries: u32,
    pub trying_since: Option<Millis>,
    /// The head did not answer the last call.
    pub silent: bool,
    /// It has taken a job since its last answer.
    pub has_new_job: bool,
}

impl State {
    pub(crate) fn new(now: Millis) -> Self {
        Self {
            phase: Phase::Placing,
            goal: Goal::Up { retry: false },
            generation: 0,
            verdict: None,
            attempt: None,
            attempts: 0,
            refusals: Vec::new(),
            ever_up: false,
            boot: 1,
            booted: false,
            nodes: Vec::new(),
            host_keys: Vec::new(),
            queue: QueueState::default(),
            silent_since: None,
            worker_silent_since: None,
            meter: Meter::default(),
            stints: Vec::new(),
            trouble: None,
            last_event: None,
            launched_at: now,
            changed_at: now,
            pace: Pace::default(),
            notes: Vec::new(),
        }
    }

    pub(crate) fn intent(&self) -> Option<&Intent> {
        self.attempt.as_ref().map(|attempt| &attempt.intent)
    }

    pub(crate) fn head(&self) -> Option<&Node> {
        self.nodes.iter().find(|node| node.rank == 0)
    }
}
