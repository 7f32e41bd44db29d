//! Fitting nodes onto the machines of a site.

use aloft_catalog::{gpu_model, gpu_name, same_gpu};
use aloft_spec::{Accelerator, AcceleratorRequest, Amount, Memory, Placement, Resources};

use crate::market::{distinct, tidy};
use crate::request::{describe_kind, model_meets};
use crate::{Machine, Pricing, Reason, Sharing, Site};

/// A scheduler's default node has this many vCPUs, and this many gigabytes for each.
const DEFAULT_NODE: (f64, f64) = (2.0, 1.0);
/// The same for a node with GPUs, whose vCPUs are for each GPU.
const DEFAULT_GPU_NODE: (f64, f64) = (4.0, 4.0);

/// A way in which a cluster fits a site.
pub(crate) struct Fit {
    pub(crate) placement: Placement,
    /// It would have to wait for what is in use.
    pub(crate) busy: bool,
}

/// What one node asks of a machine.
#[derive(Clone)]
struct Node {
    cpus: Option<f64>,
    memory: Option<Memory>,
    gpus: Option<AcceleratorRequest>,
    /// Its vCPUs follow from its GPUs, which the user may not expect.
    is_sized_by_gpus: bool,
}

/// What a machine has to hand out.
struct Supply {
    cpus: f64,
    memory_gb: f64,
    gpus: f64,
}

impl Supply {
    fn total(machine: &Machine) -> Self {
        Self { cpus: machine.cpus, memory_gb: machine.memory_gb, gpus: machine.gpu_count() }
    }

    fn free(machine: &Machine) -> Self {
        Self {
            cpus: machine.cpus - machine.used_cpus,
            memory_gb: machine.memory_gb - machine.used_memory_gb,
            gpus: machine.free_gpus,
        }
    }
}

impl Site {
    /// The machines that can hold one node of `resources`, however busy they are now.
    pub fn fitting_machines(&self, resources: &Resources) -> Vec<&Machine> {
        self.machines
            .iter()
            .filter(|machine| self.shortfall(machine, resources).is_none())
            .collect()
    }

    /// Why `machine` cannot hold one node of `resources`, if it cannot.
    pub fn shortfall(&self, machine: &Machine, resources: &Resources) -> Option<String> {
        match self.node(resources) {
            Ok(node) => self.lacks(machine, &node),
            Err(reason) => Some(reason.to_string()),
        }
    }

    /// One fit for each model of GPU that meets the request. Nodes of a cluster are alike.
    pub(crate) fn fits(&self, resources: &Resources, nodes: u32) -> Result<Vec<Fit>, Reason> {
        let node = self.node(resources)?;
        let models = self.machines.iter().filter_map(|machine| {
            let (gpus, wanted) = (machine.gpus.as_ref()?, node.gpus.as_ref()?);
            is_wanted(wanted, &gpus.name).then(|| Accelerator::new(&gpus.name, wanted.count()))
        });
        let mut variants: Vec<_> = distinct(models)
            .into_iter()
            .map(|gpus| Node { gpus: Some(gpus.into()), ..node.clone() })
            .collect();
        if variants.is_empty() {
            variants.push(node);
        }
        let (mut fits, mut refusal) = (Vec::new(), None);
        for node in &variants {
            match self.fit(resources, node, nodes) {
                Ok(fit) => fits.push(fit),
                Err(reason) => refusal = refusal.or(Some(reason)),
            }
        }
        refusal.filter(|_| fits.is_empty()).map_or(Ok(fits), Err)
    }

    fn fit(&self, resources: &Resources, node: &Node, nodes: u32) -> Result<Fit, Reason> {
        let fitting: Vec<_> =
            self.machines.iter().filter(|it| self.lacks(it, node).is_none()).collect();
        let room = |supply: fn(&Machine) -> Supply| {
            fitting.iter().map(|it| self.room(it, node, supply(it))).fold(0, u32::saturating_add)
        };
        let total = room(Supply::total);
        // An autoscaler has to be told which model to add.
        let can_grow =
            self.autoscales && node.gpus.as_ref().is_none_or(|gpus| gpus.named().is_some());
        if total < nodes && !can_grow {
            return Err(self.no_room(node, nodes, total));
        }
        let placement = self.placement(resources, node, &fitting);
        if resources.max_hourly_cost.is_some_and(|cap| placement.hourly_cost > cap) {
            return Err(Reason::OverBudget { cheapest: placement.hourly_cost });
        }
        Ok(Fit { placement, busy: room(Supply::free) < nodes })
    }

    fn no_room(&self, node: &Node, nodes: u32, room: u32) -> Reason {
        if self.machines.is_empty() {
            return Reason::NoMachines;
        }
        let explain = |machine: &Machine| {
            // With one machine to share, what runs out is its GPUs.
            let crowded = machine.gpus.as_ref().filter(|_| self.sharing == Sharing::OneMachine);
            let crowded = crowded.map(|gpus| format!("has {gpus}, and nodes do not share a GPU"));
            Some((machine.name.clone(), self.lacks(machine, node).or(crowded)?))
        };
        Reason::NoRoom { nodes, room, machines: self.machines.iter().filter_map(explain).collect() }
    }

    /// The request as this site reads it.
    fn node(&self, resources: &Resources) -> Result<Node, Reason> {
        let asked = Node {
            cpus: resources.cpus.map(Amount::minimum),
            memory: resources.memory,
            gpus: resources.accelerators.clone(),
            is_sized_by_gpus: false,
        };
        let node = match &resources.instance_type {
            Some(name) => Node::of_type(name, resources)?,
            None => asked,
        };
        let may_go_elsewhere = node.gpus.is_none() && resources.infra.zone.is_none();
        match self.sharing {
            Sharing::OneMachine | Sharing::MachinePerNode => return Ok(node),
            Sharing::Allocated { for_gpus: true } if may_go_elsewhere => {
                return Err(Reason::Lacks("tasks without GPUs, by `cpu_partition`".into()));
            }
            Sharing::Packed | Sharing::Allocated { .. } => {}
        }
        let (cpus, gb_per_cpu) = match &node.gpus {
            Some(gpus) => (DEFAULT_GPU_NODE.0 * gpus.count(), DEFAULT_GPU_NODE.1),
            None => DEFAULT_NODE,
        };
        let memory = node.memory.or(Some(Memory::PerCpu(gb_per_cpu)));
        let is_sized_by_gpus = node.gpus.is_some() && node.cpus.is_none();
        Ok(Node { cpus: node.cpus.or(Some(cpus)), memory, is_sized_by_gpus, ..node })
    }

    fn lacks(&self, machine: &Machine, node: &Node) -> Option<String> {
        if let Some(why) = &machine.unusable {
            return Some(why.clone());
        }
        match (&node.gpus, &machine.gpus) {
            (Some(_), None) => return Some("has no GPU".into()),
            (Some(wanted), Some(gpus)) if !is_wanted(wanted, &gpus.name) => {
                return Some(format!("has {gpus}, and no {}", describe_kind(wanted)));
            }
            (Some(wanted), Some(gpus)) if gpus.count < wanted.count() => {
                return Some(format!("has only {gpus}"));
            }
            _ => {}
        }
        let (cpus, memory_gb) = node.size_on(machine);
        if self.sharing == Sharing::OneMachine {
            None
        } else if machine.cpus < cpus {
            let why = format!(", at {} for each GPU unless `cpus` is set", DEFAULT_GPU_NODE.0);
            let why = if node.is_sized_by_gpus { &why } else { "" };
            Some(format!("has {} of the {cpus} vCPUs needed{why}", machine.cpus))
        } else if machine.memory_gb < memory_gb {
            let had = (machine.memory_gb * 10.0).floor() / 10.0;
            Some(format!("has {had} of the {memory_gb} GB needed"))
        } else {
            None
        }
    }

    /// How many nodes a fitting machine holds, given this much of it.
    fn room(&self, machine: &Machine, node: &Node, supply: Supply) -> u32 {
        let wanted = node.gpus.as_ref().map(AcceleratorRequest::count);
        let by_gpus = wanted.map_or(f64::INFINITY, |count| supply.gpus / count.ceil());
        let (cpus, memory_gb) = node.size_on(machine);
        let packed = by_gpus.min(supply.cpus / cpus).min(supply.memory_gb / memory_gb);
        let nodes = match self.sharing {
            Sharing::OneMachine => by_gpus,
            Sharing::MachinePerNode => by_gpus.min(1.0),
            Sharing::Packed => packed,
            Sharing::Allocated { .. } => packed.min(1.0),
        };
        // The cast rounds down and saturates.
        nodes as u32
    }

    fn placement(&self, resources: &Resources, node: &Node, fitting: &[&Machine]) -> Placement {
        let smallest = fitting.iter().min_by(|one, other| {
            one.cpus.total_cmp(&other.cpus).then(one.memory_gb.total_cmp(&other.memory_gb))
        });
        let none = Machine::default();
        let machine = smallest.copied().unwrap_or(&none);
        let (cpus, memory_gb) = match self.sharing {
            Sharing::OneMachine => (machine.cpus, machine.memory_gb),
            _ => node.size_on(machine),
        };
        let gpus = node.gpus.as_ref().and_then(AcceleratorRequest::named);
        let instance_type = match self.sharing {
            Sharing::Packed | Sharing::Allocated { .. } => Some(type_name(cpus, memory_gb, gpus)),
            Sharing::OneMachine | Sharing::MachinePerNode => resources.instance_type.clone(),
        };
        Placement {
            cloud: self.cloud,
            region: self.region.clone(),
            zone: self.zone.clone(),
            instance_type,
            accelerators: gpus.cloned(),
            cpus: Some(cpus),
            memory_gb: Some(memory_gb),
            use_spot: resources.is_spot(),
            hourly_cost: self.pricing.hourly(cpus, memory_gb, gpus),
        }
    }
}

impl Machine {
    pub(crate) fn gpu_count(&self) -> f64 {
        self.gpus.as_ref().map_or(0.0, |gpus| gpus.count)
    }
}

impl Pricing {
    fn hourly(&self, cpus: f64, memory_gb: f64, gpus: Option<&Accelerator>) -> f64 {
        tidy(match gpus {
            Some(gpus) => {
                let rate = self.accelerators.iter().find(|(name, _)| same_gpu(name, &gpus.name));
                rate.map_or(0.0, |(_, rate)| rate * gpus.count)
            }
            None => cpus * self.cpu + memory_gb * self.memory,
        })
    }
}

impl Node {
    /// Its vCPUs and gigabytes. What it leaves open is the machine's.
    fn size_on(&self, machine: &Machine) -> (f64, f64) {
        let cpus = self.cpus.unwrap_or(machine.cpus);
        (cpus, self.memory.map_or(machine.memory_gb, |memory| tidy(memory.minimum_gb(cpus))))
    }

    /// The node that a name such as `4CPU--16GB--L4:1` spells out.
    fn of_type(name: &str, resources: &Resources) -> Result<Self, Reason> {
        let (cpus, memory_gb, gpus) = parse_type_name(name)
            .ok_or_else(|| Reason::NoSuchName { name: name.into(), closest: None })?;
        let agrees = resources.cpus.is_none_or(|wanted| wanted.accepts(cpus))
            && resources.memory.is_none_or(|wanted| wanted.accepts(memory_gb, cpus))
            && resources.accelerators.as_ref().is_none_or(|wanted| {
                gpus.as_ref()
                    .is_some_and(|it| is_wanted(wanted, &it.name) && it.count == wanted.count())
            });
        if !agrees {
            let has = "the size in its name".into();
            return Err(Reason::Contradiction { instance_type: name.into(), has });
        }
        Ok(Self {
            cpus: Some(cpus),
            memory: Some(Memory::Exactly(memory_gb)),
            gpus: gpus.map(Into::into),
            is_sized_by_gpus: false,
        })
    }
}

fn is_wanted(wanted: &AcceleratorRequest, name: &str) -> bool {
    match wanted {
        AcceleratorRequest::Named(accelerator) => same_gpu(&accelerator.name, name),
        AcceleratorRequest::ByMemory { manufacturer, memory_gb, .. } => {
            model_meets(gpu_model(&gpu_name(name)), manufacturer.as_deref(), *memory_gb)
        }
    }
}

fn type_name(cpus: f64, memory_gb: f64, gpus: Option<&Accelerator>) -> String {
    let gpus = gpus.map(|gpus| format!("--{gpus}")).unwrap_or_default();
    format!("{cpus}CPU--{memory_gb}GB{gpus}")
}

fn parse_type_name(name: &str) -> Option<(f64, f64, Option<Accelerator>)> {
    let mut parts = name.splitn(3, "--");
    let mut amount = |unit| match parts.next()?.to_uppercase().strip_suffix(unit)?.parse() {
        Ok(Amount::Exactly(amount)) => Some(amount),
        _ => None,
    };
    let (cpus, memory_gb) = (amount("CPU")?, amount("GB")?);
    Some((cpus, memory_gb, parts.next().map(str::parse).transpose().ok()?))
}
