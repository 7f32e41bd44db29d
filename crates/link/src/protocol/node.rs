//! Messages about a node as a whole. Times are seconds since the Unix epoch.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Job, JobId, Secret};

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hello {
    pub protocol: u32,
    /// The hash of the running agent's binary.
    pub build: String,
}

/// Prepares a node to be a member of a cluster.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Join {
    /// The address at which the other nodes reach this one. A lone node opens no port.
    pub address: Option<String>,
}

/// What the other nodes must know to talk to this one. Stable across restarts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    /// In OpenSSH's format. The node proves it both as a server and as a client.
    pub public_key: String,
    /// The port of its SSH server, where it opened one.
    pub port: Option<u16>,
}

/// Everything that a node knows of its cluster. Sent again after a start or a resize.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct NodeConfig {
    pub cluster: ClusterInfo,
    /// Counts the cluster's starts. A halted node resumes only for a higher number.
    pub boot: u32,
    /// This node's place in `members`; 0 is the head, which owns the queue.
    pub rank: u32,
    pub members: Vec<Member>,
    /// Public keys that may log in besides the members', in OpenSSH's format.
    pub authorized_keys: Vec<String>,
    pub tenancy: Tenancy,
    /// Variables for every job, hook and login, below the task's own.
    pub env: BTreeMap<String, String>,
    /// Answers `sudo` in jobs, on a host where it asks.
    pub sudo_password: Option<Secret>,
    /// Whether tasks get conda, as `provision.install_conda` asks.
    pub install_conda: bool,
    pub hooks: Vec<Hook>,
    /// `None` where a halted node costs nothing, or cannot end its own billing.
    #[serde(default)]
    pub self_halt: Option<SelfHalt>,
}

/// How a halted node stops or removes its machine, in the words of `aloft-selfhalt`. It stays
/// opaque here, so that a new cloud changes no message.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct SelfHalt(pub serde_json::Value);

/// It may hold an API key.
impl fmt::Debug for SelfHalt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SelfHalt").finish_non_exhaustive()
    }
}

/// Jobs see this as `SKYPILOT_CLUSTER_INFO`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClusterInfo {
    pub cluster_name: String,
    pub cloud: String,
    pub region: Option<String>,
    pub zone: Option<String>,
}

/// One node of the cluster, and what the queue may hand out on it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Member {
    /// As jobs see it in `SKYPILOT_NODE_IPS`.
    pub address: String,
    pub identity: Identity,
    /// `None` where CPU requests never block.
    pub cpus: Option<f64>,
    /// The cluster's devices on this node, as `CUDA_VISIBLE_DEVICES` names them.
    pub gpus: Vec<String>,
}

/// Whether the cluster has its machine to itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Tenancy {
    /// HOME is a folder of the node's own, and mounts never overwrite what we did not create.
    Shared,
    /// HOME is the login's, and the whole file system is the cluster's.
    Dedicated,
}

/// A script that runs on the head before the cluster halts.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hook {
    pub run: String,
    pub events: Vec<HaltEvent>,
    pub timeout_seconds: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum HaltEvent {
    Stop,
    Down,
    Preemption,
}

/// When the head halts the cluster by itself. Setting it restarts the idle time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum IdlePolicy {
    Never,
    After { idle_seconds: u64, event: HaltEvent, wait_for: WaitFor },
}

/// When the head halts the cluster, busy or not. It holds for the present boot.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Deadline {
    /// A span, since the node's clock may differ from the server's.
    pub seconds_left: f64,
    pub event: HaltEvent,
}

/// What keeps a cluster from being idle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WaitFor {
    JobsAndSsh,
    Jobs,
    Nothing,
}

/// A halt that has begun. A halted agent still answers questions about jobs and logs.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Halt {
    pub event: HaltEvent,
    /// The [`NodeConfig::boot`] that it ends.
    pub boot: u32,
    pub began_at: f64,
    /// The hooks have run and every process has ended.
    pub finished: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct StatusQuery {
    /// Leaves out the jobs that have not changed since this revision.
    pub after: u64,
    /// Holds the reply for up to this long, until the revision passes `after`.
    pub wait_seconds: u64,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NodeStatus {
    /// Grows with every change to a job or to `halt`, also across restarts.
    pub revision: u64,
    /// The boot that the node is configured for; `None` when it has no configuration.
    pub boot: Option<u32>,
    pub halt: Option<Halt>,
    pub jobs: Vec<Job>,
    /// For a caller who waits: the whole logs of some of `jobs`, which have ended and said little.
    #[serde(default)]
    pub logs: BTreeMap<JobId, String>,
    /// Ranks that the head cannot reach now.
    pub silent_ranks: Vec<u32>,
    /// Its last halt was a stop in place of a removal, for the sake of results that only it had.
    #[serde(default)]
    pub spared: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct HookLogQuery {
    /// `None` takes the event whose hooks ran last.
    pub event: Option<HaltEvent>,
    /// Keeps the stream open while the hooks run.
    pub follow: bool,
}
