//! What live infrastructure reports about itself.

use std::collections::BTreeMap;

use aloft_spec::{Accelerator, Cloud, Infra};
use serde::{Deserialize, Serialize};

use crate::market::is_named;

/// Machines that exist already: this one, an SSH pool, a Kubernetes context or a Slurm partition.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Site {
    pub cloud: Cloud,
    /// The pool, context or cluster.
    pub region: Option<String>,
    /// The partition.
    pub zone: Option<String>,
    pub machines: Vec<Machine>,
    pub pricing: Pricing,
    /// Machines are added on demand, so a request fits even when no present machine does.
    pub autoscales: bool,
    pub sharing: Sharing,
    /// What the user should know, such as why no machine could be listed.
    pub warnings: Vec<String>,
}

impl Site {
    /// The cloud, region and zone.
    pub fn infra(&self) -> Infra {
        Infra { cloud: Some(self.cloud), region: self.region.clone(), zone: self.zone.clone() }
    }

    pub fn lies_in(&self, infra: &Infra) -> bool {
        infra.cloud.is_none_or(|cloud| cloud == self.cloud)
            && is_named(infra.region.as_deref(), self.region.as_deref())
            && is_named(infra.zone.as_deref(), self.zone.as_deref())
    }
}

/// One machine of a site, with its totals.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Machine {
    pub name: String,
    pub cpus: f64,
    pub memory_gb: f64,
    /// Named as `aloft_catalog::gpu_name` names them.
    pub gpus: Option<Accelerator>,
    pub free_gpus: f64,
    /// What a scheduler has promised to other work.
    pub used_cpus: f64,
    pub used_memory_gb: f64,
    /// Why the machine takes no work, such as `unreachable` or a taint.
    pub unusable: Option<String>,
}

/// How the nodes of a cluster map to the machines of a site.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sharing {
    /// Every node sits on the one machine. Only GPUs are exclusive.
    OneMachine,
    /// Each node has a machine of its own. CPUs and memory are minimums for that machine.
    MachinePerNode,
    /// A scheduler packs nodes of a fixed size onto the machines.
    Packed,
    /// A scheduler gives each node, of a fixed size, a share of a different machine.
    /// With `for_gpus`, a task without GPUs comes here only if it names the site.
    Allocated { for_gpus: bool },
}

/// What a site's owner charges, in dollars an hour: the `pricing` key of the config.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pricing {
    /// For each vCPU of a node without accelerators.
    pub cpu: f64,
    /// For each gigabyte of a node without accelerators.
    pub memory: f64,
    /// For each device, by name.
    pub accelerators: BTreeMap<String, f64>,
}
