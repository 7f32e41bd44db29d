//! Which of a pool's waiting tasks goes to which worker. No I/O and no clock.
//!
//! Nothing here is stored: drivers state what their tasks want and hold, and the pool its workers.

use std::collections::BTreeMap;

use aloft_optimizer::{Offer, fits_cluster};
use aloft_spec::{ResourceChoice, Task};
use serde::{Deserialize, Serialize};

use crate::gate::Seat;

/// Three thirds must fit in one.
const ROUNDING: f64 = 1e-9;

/// What a task needs of a pool. This is a file format: add fields with defaults.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Demand {
    pub pool: String,
    resources: ResourceChoice,
    nodes: u32,
    /// Whose workdir it brings. A worker has one workdir, so tasks that differ here do not share one.
    workdir: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Worker {
    pub cluster: String,
    pub cluster_id: String,
    pub offer: Offer,
    pub nodes: u32,
    /// It is of the pool's newest version, so it is not about to be replaced.
    pub is_current: bool,
}

impl Demand {
    pub(crate) fn of(pool: &str, task: &Task, owner: &str) -> Self {
        let workdir = task.workdir.as_ref().map(|_| owner.to_owned());
        Self {
            pool: pool.to_owned(),
            resources: task.resources.clone(),
            nodes: task.node_count(),
            workdir,
        }
    }

    pub(crate) fn brings_workdir(&self) -> bool {
        self.workdir.is_some()
    }

    /// The part of the worker that it takes: all of it, unless it asks for less.
    fn share_of(&self, worker: &Worker) -> Result<f64, String> {
        let asked =
            fits_cluster(&self.resources, &worker.offer).map_err(|it| it.problems.join("; "))?;
        let sized =
            self.resources.alternatives.iter().find(|it| it.cpus.is_some() || it.memory.is_some());
        let (has, cpus) =
            (&worker.offer.placement, sized.and_then(|it| it.cpus).map(|it| it.minimum()));
        let memory = sized.and_then(|it| it.memory).map(|it| it.minimum_gb(cpus.unwrap_or(1.0)));
        let gpus =
            (asked.accelerators.map(|it| it.count()), has.accelerators.as_ref().map(|it| it.count));
        let parts = [gpus, (cpus, has.cpus), (memory, has.memory_gb)].into_iter();
        let share =
            parts.filter_map(|(asked, had)| Some(asked? / had?)).reduce(f64::max).unwrap_or(1.0);
        if self.nodes > worker.nodes {
            Err(format!("it needs {} nodes, and a worker has {}", self.nodes, worker.nodes))
        } else if share > 1.0 + ROUNDING {
            Err("it needs more CPUs or memory than a worker has".into())
        } else {
            Ok(share)
        }
    }
}

#[derive(Default)]
pub(crate) struct Roster {
    /// Those that take new work.
    workers: Vec<Worker>,
    /// The last that there were, with the version that they were of. They show what the next will hold.
    known: (u32, Vec<Worker>),
    /// Why the pool launches no more workers.
    pub(super) failure: Option<String>,
    line: BTreeMap<Seat, Demand>,
    /// With their workers' clusters.
    seated: BTreeMap<Seat, (String, Demand)>,
    /// The job that has been told that its turn has come.
    called: Option<u64>,
    /// Whose turn it is may have changed since then.
    is_stale: bool,
}

impl Roster {
    pub(super) fn set_workers(&mut self, build: u32, workers: Vec<Worker>) {
        if !workers.is_empty() || build != self.known.0 {
            self.known = (build, workers.clone());
        }
        (self.workers, self.is_stale) = (workers, true);
    }

    /// Gives a worker no new work, until the pool says again that it is well.
    pub(crate) fn distrust(&mut self, cluster: &str) {
        self.workers.retain(|worker| worker.cluster != cluster);
        self.is_stale = true;
    }

    /// Notes that a task waits, is on a worker, or neither.
    pub(crate) fn state(&mut self, seat: Seat, demand: &Demand, waits: bool, on: Option<&str>) {
        self.is_stale |= self.seated.contains_key(&seat) != on.is_some()
            || self.line.contains_key(&seat) != waits;
        match on {
            Some(cluster) => {
                _ = self.seated.entry(seat).or_insert_with(|| (cluster.to_owned(), demand.clone()))
            }
            None => _ = self.seated.remove(&seat),
        }
        match waits {
            true => _ = self.line.entry(seat).or_insert_with(|| demand.clone()),
            false => _ = self.line.remove(&seat),
        }
    }

    /// Seats the task if it is next and a worker has room.
    pub(crate) fn take_turn(&mut self, seat: Seat) -> Option<Worker> {
        self.is_stale |= self.called.take_if(|job| *job == seat.job).is_some();
        self.line.get(&seat)?;
        let worker = self.next().filter(|(next, _)| *next == seat)?.1.clone();
        let demand = self.line.remove(&seat)?;
        self.seated.insert(seat, (worker.cluster.clone(), demand));
        self.is_stale = true;
        Some(worker)
    }

    /// The job whose turn it is, unless it has been told.
    pub(super) fn call_next(&mut self) -> Option<u64> {
        if !std::mem::take(&mut self.is_stale) {
            return None;
        }
        let next = self.next().map(|(seat, _)| seat.job);
        next.filter(|_| std::mem::replace(&mut self.called, next) != next)
    }

    /// Nobody passes a task that waits for room. One that no worker could hold stops nobody.
    fn next(&self) -> Option<(Seat, &Worker)> {
        self.workers.first()?;
        let (seat, demand) =
            self.line.iter().find(|(_, demand)| self.mismatch(demand).is_none())?;
        let room = self
            .workers
            .iter()
            .filter_map(|worker| Some((worker, self.room_left(worker, demand)?)));
        // The fullest, so that whole workers stay free for large jobs, or can be let go.
        let best =
            room.min_by(|a, b| b.0.is_current.cmp(&a.0.is_current).then(a.1.total_cmp(&b.1)))?;
        Some((*seat, best.0))
    }

    fn room_left(&self, worker: &Worker, demand: &Demand) -> Option<f64> {
        let mut left = 1.0 - demand.share_of(worker).ok()?;
        for (_, other) in self.seated.values().filter(|(cluster, _)| *cluster == worker.cluster) {
            left -= other.share_of(worker).ok().filter(|_| other.workdir == demand.workdir)?;
        }
        (left > -ROUNDING).then_some(left)
    }

    /// Why no worker could hold the task even if it were free. `None` while no worker is known.
    pub(super) fn mismatch(&self, demand: &Demand) -> Option<String> {
        let reasons: Option<Vec<_>> =
            self.known.1.iter().map(|it| demand.share_of(it).err()).collect();
        reasons?.pop()
    }

    /// The tasks that another worker would help, counted up to `most`.
    pub(super) fn waiting(&self, most: usize) -> u32 {
        self.line.values().filter(|demand| self.mismatch(demand).is_none()).take(most).count()
            as u32
    }

    pub(super) fn jobs_on(&self, cluster: &str) -> impl Iterator<Item = u64> {
        self.seated.iter().filter(move |(_, (on, _))| on == cluster).map(|(seat, _)| seat.job)
    }

    pub(crate) fn news(&self) -> crate::bulletin::PoolNews {
        let line = self.line.iter().next().map(|(first, demand)| {
            (first.job, self.why_waiting(first.job, demand), self.why_waiting(u64::MAX, demand))
        });
        let seated = self.seated.iter().map(|(seat, (on, _))| (seat.job, on.clone())).collect();
        crate::bulletin::PoolNews { line, seated }
    }

    pub(crate) fn why_waiting(&self, job: u64, demand: &Demand) -> String {
        let pool = &demand.pool;
        match (self.mismatch(demand), self.line.keys().next().filter(|first| first.job != job)) {
            (Some(why), _) => format!("No worker of pool `{pool}` fits it: {why}"),
            _ if self.workers.is_empty() => match &self.failure {
                Some(why) => format!("Pool `{pool}` has failed, and needs an update: {why}"),
                None => format!("Waiting for pool `{pool}` to have a worker ready"),
            },
            (None, Some(first)) => {
                format!("Waiting behind job {} for a worker of pool `{pool}`", first.job)
            }
            (None, None) => format!("Waiting for a worker of pool `{pool}` to have room"),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Reverse;

    use aloft_spec::{Overrides, Placement, TaskSource};

    use super::*;

    fn roster(workers: &[&str]) -> Roster {
        let placement = Placement { cpus: Some(4.0), ..crate::aim::tests::spot_in("a") };
        let worker = |name: &&str| Worker {
            cluster: name.to_string(),
            cluster_id: String::new(),
            offer: Offer { placement: placement.clone(), resources: Default::default() },
            nodes: 1,
            is_current: true,
        };
        let mut roster = Roster::default();
        roster.set_workers(1, workers.iter().map(worker).collect());
        roster
    }

    fn seat(job: u64) -> Seat {
        Seat { holds_machines: Reverse(false), priority: Reverse(0), job, task: 0 }
    }

    fn demand(job: u64, yaml: &str) -> Demand {
        let source = TaskSource {
            yaml: yaml.into(),
            ..TaskSource::from_command("", "/", Overrides::default())
        };
        Demand::of("p", &source.load().unwrap().dag.tasks[0], &job.to_string())
    }

    /// Puts the tasks in line as jobs 0, 1 and so on, and returns where each then goes.
    fn place(roster: &mut Roster, tasks: &[&str]) -> Vec<String> {
        (0..)
            .zip(tasks)
            .for_each(|(job, yaml)| roster.state(seat(job), &demand(job, yaml), true, None));
        (0..tasks.len() as u64)
            .map(|job| roster.take_turn(seat(job)).map_or("-".into(), |it| it.cluster))
            .collect()
    }

    #[test]
    fn jobs_that_fit_share_a_worker_and_one_that_names_no_size_takes_a_whole_one() {
        let half = "resources: {cpus: 2}";
        assert_eq!(
            place(&mut roster(&["a", "b"]), &[half, "run: x", half, half]),
            ["a", "b", "a", "-"]
        );
    }

    #[test]
    fn a_large_job_is_not_passed_but_one_that_can_never_fit_is() {
        let [small, large, huge] =
            ["resources: {cpus: 1}", "resources: {cpus: 4}", "resources: {cpus: 5}"];
        let mut roster = roster(&["a"]);
        assert_eq!(place(&mut roster, &[huge, small, large, small]), ["-", "a", "-", "-"]);
        roster.state(seat(1), &demand(1, small), false, None);
        assert_eq!((roster.call_next(), roster.call_next()), (Some(2), None));
    }

    #[test]
    fn a_job_that_can_never_fit_asks_for_no_worker_until_the_pool_is_updated() {
        let mut roster = roster(&["a"]);
        place(&mut roster, &["resources: {cpus: 5}"]);
        roster.set_workers(1, Vec::new());
        assert_eq!(roster.waiting(9), 0);
        roster.set_workers(2, Vec::new());
        assert_eq!(roster.waiting(9), 1);
    }

    #[test]
    fn jobs_with_workdirs_of_their_own_do_not_share_a_worker() {
        let task = "workdir: .\nresources: {cpus: 1}";
        assert_eq!(place(&mut roster(&["a"]), &[task, task]), ["a", "-"]);
    }
}
