//! Applies the scheduler's decisions, and gives every job that has left the line a driver.

use std::collections::HashSet;
use std::sync::Arc;

use aloft_link::protocol::{JobId, JobStatus, NodeConfig};

use super::calls::misfit;
use super::driver;
use super::record::{Phase, Plan, Record, Seat, Verdict};
use super::schedule::{Decision, Grant, Machine, schedule};
use crate::config;
use crate::members::Address;
use crate::node::Node;

/// Runs for as long as the daemon does. Jobs of an earlier daemon are taken up in the same way.
pub(crate) async fn dispatch(node: Arc<Node>) {
    let mut revision = node.queue.revision();
    let mut roster = node.members.changes();
    let mut driven = HashSet::new();
    loop {
        if let Ok(config) = node.config() {
            if node.ensure_up().is_ok() {
                admit(&node, &config);
            }
            driven = start_drivers(&node, &config, &driven);
        }
        tokio::select! {
            _ = revision.changed() => {}
            _ = roster.changed() => {}
        }
    }
}

/// Starts a driver for each job that needs one and is not in `driven`. Returns all that have one.
fn start_drivers(node: &Arc<Node>, config: &NodeConfig, driven: &HashSet<JobId>) -> HashSet<JobId> {
    let mut records = node.queue.unfinished();
    records.retain(|record| !is_waiting(record));
    let ids = records.iter().map(|record| record.job.id).collect();
    for record in records.into_iter().filter(|record| !driven.contains(&record.job.id)) {
        tokio::spawn(driver::drive(node.clone(), config::home(&node.folder, config), record));
    }
    ids
}

fn is_waiting(record: &Record) -> bool {
    record.plan.is_none() && record.verdict.is_none()
}

fn admit(node: &Node, config: &NodeConfig) {
    let (waiting, active): (Vec<_>, Vec<_>) =
        node.queue.unfinished().into_iter().partition(is_waiting);
    let demands: Vec<_> = waiting.iter().map(|record| record.demand).collect();
    for (record, decision) in
        waiting.iter().zip(schedule(machines(node, config, &active), &demands))
    {
        node.queue.sketch(record.job.id, |record| apply(decision, config, record));
    }
}

fn apply(decision: Decision, config: &NodeConfig, record: &mut Record) {
    record.job.reason = match decision {
        Decision::Start(grants) => {
            record.plan = Some(plan(config, record, &grants));
            None
        }
        Decision::Never => {
            record.verdict = Some(Verdict::new(JobStatus::Failed, misfit(record.demand, config)));
            None
        }
        Decision::AwaitRoom if record.demand.gpus > 0.0 => Some("Waiting for GPUs".into()),
        Decision::AwaitRoom => Some("Waiting for CPUs".into()),
        Decision::AwaitMachine(rank) => Some(driver::waiting_for(&Address::of(config, rank))),
        Decision::AwaitTurn => Some("Waiting for an earlier job to start".into()),
    };
}

/// The members, with what the `active` jobs hold on them.
fn machines(node: &Node, config: &NodeConfig, active: &[Record]) -> Vec<Machine> {
    let members = config.members.iter().enumerate();
    let machines = members.map(|(rank, member)| {
        let address = Address::of(config, rank);
        let mut machine = Machine::idle(member.cpus, member.gpus.len());
        machine.reachable = !node.members.is_silent(&address);
        for record in active {
            let seats = record.plan.iter().flat_map(|plan| &plan.run);
            for seat in seats.filter(|seat| seat.address.is_same_node(&address)) {
                let held = |&device: &usize| seat.gpus.contains(&member.gpus[device]);
                let devices: Vec<_> = (0..member.gpus.len()).filter(held).collect();
                machine.hold(record.demand, &devices);
            }
        }
        machine
    });
    machines.collect()
}

fn plan(config: &NodeConfig, record: &Record, grants: &[Grant]) -> Plan {
    let members = &config.members;
    let seat = |rank: usize, gpus| Seat {
        address: Address::of(config, rank),
        ip: members[rank].address.clone(),
        gpus,
    };
    let granted = |grant: &Grant| {
        let names = grant.devices.iter().map(|&device| members[grant.machine].gpus[device].clone());
        seat(grant.machine, names.collect())
    };
    let setup_nodes = if record.phases.contains(&Phase::Setup) { members.len() } else { 0 };
    Plan {
        setup: (0..setup_nodes).map(|rank| seat(rank, members[rank].gpus.clone())).collect(),
        run: grants.iter().map(granted).collect(),
    }
}
