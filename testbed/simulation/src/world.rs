//! All that is outside the server: the machines, the time, and the odds of each fault.

use std::collections::HashMap;

use aloft_control::{Millis, SECOND};
use aloft_provider::{Intent, LaunchError, Node, NodeState, Owner, ProviderError, Scope};

use crate::{
    agent::{Disk, Run},
    clock::Time,
};

pub const LAG: Millis = 5 * SECOND;

pub struct Machine {
    pub id: String,
    pub owner: Owner,
    pub region: String,
    pub is_spot: bool,
    /// It runs, but nothing reaches it before this time.
    pub cut_off_until: Millis,
    pub rank: u32,
    listed_from: Millis,
    /// The state that it is heading for, and when it gets there. `None` is gone.
    pub target: Option<NodeState>,
    arrives_at: Millis,
    pub disk: Disk,
}

impl Machine {
    pub fn state(&self, now: Millis) -> Option<NodeState> {
        match &self.target {
            target if now >= self.arrives_at => target.clone(),
            Some(NodeState::Running) => Some(NodeState::Pending { reason: None }),
            Some(_) => Some(NodeState::Stopping),
            None => Some(NodeState::Terminating),
        }
    }
}

#[derive(Default)]
pub struct World {
    pub rng: fastrand::Rng,
    pub(crate) time: Time,
    /// How far each call moves the time.
    pub call_span: Millis,
    /// Longer sleeps never end, so that nothing comes to rely on the safety net's timers.
    pub longest_sleep: Option<Millis>,
    pub machines: Vec<Machine>,
    /// Indexes into `machines`, so that a call costs the same among 100,000: those made for each
    /// owner, and those on which each task was started.
    made_for: HashMap<Owner, Vec<usize>>,
    started_on: HashMap<String, Vec<usize>>,
    /// The chance of each fault at each call.
    pub fault_rate: f64,
    /// The lag that the provider admits to.
    pub declared_lag: Millis,
    pub regions_without_capacity: Vec<&'static str>,
    pub has_no_spot: bool,
    /// The region of each call to launch.
    pub launches: Vec<String>,
    /// Launches never return.
    pub is_stalled: bool,
    pub calls: u32,
    /// The server is to be killed and started again.
    pub crashed: bool,
    /// The key of every job that has run.
    pub jobs_run: Vec<String>,
    /// The tasks that were started while an earlier attempt at them still ran.
    pub overlaps: Vec<String>,
}

impl World {
    pub fn now(&self) -> Millis {
        self.time.now()
    }

    pub fn pass(&mut self, span: Millis) {
        self.time.pass(span);
    }

    pub fn fault(&mut self) -> bool {
        self.rng.f64() < self.fault_rate
    }

    pub fn add_machine(&mut self, owner: &Owner, rank: u32) -> &mut Machine {
        let now = self.now();
        let machine = Machine {
            id: self.machines.len().to_string(),
            owner: owner.clone(),
            region: String::new(),
            is_spot: false,
            cut_off_until: 0,
            rank,
            listed_from: now + self.rng.i64(0..LAG),
            target: Some(NodeState::Running),
            arrives_at: now + self.rng.i64(0..2 * SECOND),
            disk: Disk::default(),
        };
        self.made_for.entry(owner.clone()).or_default().push(self.machines.len());
        self.machines.push_mut(machine)
    }

    /// The machines that were made for `owner` and still have its tags.
    pub(crate) fn owned_by(&self, owner: &Owner) -> Vec<usize> {
        let made = self.made_for.get(owner).into_iter().flatten().copied();
        made.filter(|&index| self.machines[index].owner == *owner).collect()
    }

    pub(crate) fn start_run(&mut self, index: usize, run: Run) {
        if let Some(task) = &run.task_id {
            let (now, hosts) = (self.now(), self.started_on.entry(task.clone()).or_default());
            let mut live = hosts.iter().flat_map(|&host| self.machines[host].live_runs(now));
            if live.any(|it| it.task_id == run.task_id) {
                self.overlaps.push(task.clone());
            }
            hosts.push(index);
        }
        self.machines[index].disk.runs.push(run);
    }

    /// The cloud takes a machine away at once, without notice.
    pub fn preempt(&mut self, index: usize) {
        let now = self.now();
        (self.machines[index].target, self.machines[index].arrives_at) = (None, now);
    }

    pub fn existing(&self) -> impl Iterator<Item = &Machine> {
        self.machines.iter().filter(|machine| machine.state(self.now()).is_some())
    }

    pub(crate) fn listed(&self) -> impl Iterator<Item = &Machine> {
        self.existing().filter(|machine| machine.listed_from <= self.now())
    }

    pub(crate) fn listing(&self, owner: &Owner) -> Vec<Node> {
        let node = |machine: &Machine| {
            let (id, state) = (machine.id.clone(), machine.state(self.now())?);
            let (internal_address, external_address, cpus, gpus) =
                (Some(format!("machine-{id}")), None, None, Vec::new());
            Some(Node {
                rank: machine.rank,
                id,
                state,
                internal_address,
                external_address,
                cpus,
                gpus,
            })
        };
        let own = self.owned_by(owner).into_iter().map(|index| &self.machines[index]);
        own.filter(|machine| machine.listed_from <= self.now()).filter_map(node).collect()
    }

    /// Like a real cloud's calls, this reaches only the machines that are listed.
    pub(crate) fn send(
        &mut self,
        target: Option<NodeState>,
        chosen: impl IntoIterator<Item = usize>,
    ) {
        let now = self.now();
        for index in chosen {
            let machine = &mut self.machines[index];
            if machine.target.is_some() && machine.target != target && machine.listed_from <= now {
                (machine.target, machine.arrives_at) =
                    (target.clone(), now + self.rng.i64(0..2 * SECOND));
            }
        }
    }

    pub(crate) fn refusal(&mut self, intent: &Intent) -> Result<(), LaunchError> {
        let region = intent.placement.region.as_deref().unwrap_or_default();
        let is_out = self.regions_without_capacity.contains(&region)
            || (self.has_no_spot && intent.placement.use_spot);
        if is_out || self.fault() {
            Err(LaunchError::Refused(Scope::Zone, ProviderError::new("No capacity")))
        } else if self.fault() && self.rng.bool() {
            Err(LaunchError::Barred(Scope::Region, ProviderError::new("Not authorised")))
        } else if self.fault() {
            Err(LaunchError::Throttled(ProviderError::new("Slow down")))
        } else {
            Ok(())
        }
    }
}
