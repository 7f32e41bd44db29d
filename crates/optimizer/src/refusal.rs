//! Why a cloud lost, and why nothing fits.

use std::fmt;

use aloft_catalog::capabilities;
use aloft_spec::{Hint, Infra, Placement};
use serde::{Deserialize, Serialize};

/// No infrastructure can run a task.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NoFit {
    /// One line that names the request.
    pub summary: String,
    pub losses: Vec<Loss>,
    /// Small changes to the request that would make it fit.
    pub nearest: Vec<Suggestion>,
}

/// Why a cloud, or one site of it, was not chosen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Loss {
    pub infra: Infra,
    pub reason: Reason,
}

/// A change to a request, and the cheapest place that it would then get.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Suggestion {
    /// Such as `accelerators: H100:8`, or `no max_hourly_cost`.
    pub change: String,
    pub placement: Placement,
}

/// Why a cloud lost. It displays as a phrase to follow the cloud's name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    #[error("the task names other infrastructure")]
    NotRequested,
    #[error("not enabled")]
    NotEnabled,
    #[error("no price list: {0}")]
    NoPriceList(String),
    #[error("no machines are known")]
    NoMachines,
    #[error("does not support {0}")]
    Lacks(String),
    #[error("has no `{name}`{}", did_you_mean(.closest.as_deref()))]
    NoSuchName { name: String, closest: Option<String> },
    #[error("`{instance_type}` has {has}, which is not what the task asks for")]
    Contradiction { instance_type: String, has: String },
    #[error("has no {0}")]
    NoSuchAccelerator(String),
    #[error("has {name} only in counts of {}", joined(.counts, ", "))]
    NoSuchCount { name: String, counts: Vec<f64> },
    #[error("has no machine of that size (its choices go up to {cpus} vCPUs and {memory_gb} GB)")]
    NoSuchSize { cpus: f64, memory_gb: f64 },
    #[error("has no such machine with that disk")]
    NoSuchDisk,
    #[error("has no such machine in that location")]
    NotInLocation,
    #[error("has no {} price for such a machine", if *.spot { "spot" } else { "on-demand" })]
    NotPriced { spot: bool },
    #[error("costs at least {} an hour, above max_hourly_cost", dollars(*.cheapest))]
    OverBudget { cheapest: f64 },
    /// Each machine that does not fit is listed with its reason.
    #[error("has room for {room} of {nodes} {}{}", if *.nodes == 1 { "node" } else { "nodes" }, shortfalls(.machines))]
    NoRoom { nodes: u32, room: u32, machines: Vec<(String, String)> },
    #[error("was tried and failed")]
    Blocked,
    #[error("matches only a later choice of the task")]
    LaterChoice,
    #[error("costs the same, and comes later")]
    Tie,
    #[error("costs the same, but its GPUs are in use")]
    Busy,
    /// `by` is for the whole plan.
    #[error("dearer by {}{}", dollars(*.by), if *.egress { ", counting egress" } else { "" })]
    Dearer { by: f64, egress: bool },
    #[error("slower by {hours:.2} hours")]
    Slower { hours: f64 },
    #[error("is not the best place for the whole job group")]
    ApartFromGroup,
}

/// Cents, or more digits where cents would show nothing.
fn dollars(amount: f64) -> String {
    if amount > 0.0 && amount < 0.01 { format!("${amount:.4}") } else { format!("${amount:.2}") }
}

fn did_you_mean(closest: Option<&str>) -> String {
    closest.map(|name| format!(" (did you mean `{name}`?)")).unwrap_or_default()
}

fn joined(items: impl IntoIterator<Item = impl ToString>, separator: &str) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(separator)
}

fn shortfalls(machines: &[(String, String)]) -> String {
    const MOST_SHOWN: usize = 12;
    let shown = machines.iter().take(MOST_SHOWN).map(|(name, why)| format!("{name}: {why}"));
    match machines.len().saturating_sub(MOST_SHOWN) {
        _ if machines.is_empty() => String::new(),
        0 => format!(" ({})", joined(shown, "; ")),
        more => format!(" ({}; and {more} more)", joined(shown, "; ")),
    }
}

impl Loss {
    pub(crate) fn new(infra: impl Into<Infra>, reason: Reason) -> Self {
        Self { infra: infra.into(), reason }
    }

    /// Whether it is about a pool, context or partition that is not there.
    fn names_no_site(&self) -> bool {
        let Infra { cloud, region, .. } = &self.infra;
        matches!(self.reason, Reason::NoSuchName { .. })
            && region.is_none()
            && cloud.is_some_and(|cloud| capabilities(cloud).is_live())
    }
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.infra, self.reason)
    }
}

impl fmt::Display for Suggestion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Placement { cloud, hourly_cost, .. } = self.placement;
        write!(f, "`{}` ({cloud}, {}/h)", self.change, dollars(hourly_cost))
    }
}

impl NoFit {
    pub(crate) fn because(summary: impl Into<String>) -> Self {
        Self { summary: summary.into(), losses: Vec::new(), nearest: Vec::new() }
    }

    /// Whether something would fit if it were not blocked, so that waiting may help.
    pub fn is_exhausted(&self) -> bool {
        self.losses.iter().any(|loss| loss.reason == Reason::Blocked)
    }
}

/// The summary, then a line for each loss.
impl fmt::Display for NoFit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.summary)?;
        self.losses.iter().try_for_each(|loss| write!(f, "\n  {loss}"))
    }
}

impl std::error::Error for NoFit {}

impl Hint for NoFit {
    fn hint(&self) -> Option<String> {
        let any = |is: fn(&Reason) -> bool| self.losses.iter().any(|loss| is(&loss.reason));
        if !self.nearest.is_empty() {
            Some(format!("The nearest that fit: {}", joined(&self.nearest, ", ")))
        } else if self.is_exhausted() {
            Some("Pass `--retry-until-up` to wait for capacity".into())
        } else if any(|reason| matches!(reason, Reason::NotEnabled | Reason::NoMachines)) {
            Some("Run `sky check` to see what is enabled, and how to enable more".into())
        } else if self.losses.iter().any(Loss::names_no_site) {
            Some("Run `sky check` to see the names of what is set up".into())
        } else if any(|reason| matches!(reason, Reason::NoSuchAccelerator(_))) {
            Some("Run `sky gpus list --all` to see what is on offer".into())
        } else {
            None
        }
    }
}
