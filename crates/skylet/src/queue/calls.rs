//! What callers ask of the queue.

use std::collections::BTreeMap;
use std::io;
use std::time::Duration;

use aloft_link::layout;
use aloft_link::protocol::{
    Job, JobId, JobSpec, JobStatus, LogQuery, NodeConfig, Receipt, Refusal,
};
use axum::response::Response;
use tokio::time::{Instant, timeout, timeout_at};

use super::news::Urgency;
use super::record::{Payload, Phase, Record, Verdict, run_log};
use super::schedule::{self, Demand, Machine};
use crate::logs::{self, Growth};
use crate::node::Node;
use crate::runtime::unblock;
use crate::{clock, refusal};

/// Long enough for processes that ignore TERM to be killed.
const CANCEL_PATIENCE: Duration = Duration::from_secs(10);

/// The most that Linux passes to a program in one variable, name included.
const MAX_VARIABLE: usize = (128 << 10) - 2;

/// How long the end of an awaited job is waited for.
const SHORT_JOB: Duration = Duration::from_millis(250);

/// How many logs go along with a status, and how long each may be.
const SHORT_LOGS: usize = 16;
const SHORT_LOG_BYTES: u64 = 16 << 10;

/// Queues a job, or finds the one that was queued under the same key.
pub(crate) async fn submit(node: &Node, spec: JobSpec) -> Result<Receipt, Refusal> {
    let awaited_until = spec.is_awaited.then(|| Instant::now() + SHORT_JOB);
    let job = match node.queue.find_by_key(&spec.key).map_err(refusal::failed)? {
        Some(record) => record.job,
        None => accept(node, spec, awaited_until)?,
    };
    let flush = node.queue.flush();
    if let Some(time) = awaited_until {
        // Its launch is flushed meanwhile, which does for its submission too.
        let _ = timeout_at(time, node.queue.until(|| node.queue.signals(job.id).is_none())).await;
    }
    // The job is in the queue, so a failure here is no refusal.
    if let Err(error) = flush.await {
        tracing::warn!("job {} may not survive a power cut: {error}", job.id);
    }
    if awaited_until.is_none() {
        return Ok(Receipt { job, log: None });
    }
    let job = node.queue.find(job.id).ok().flatten().map_or(job, |record| record.job);
    let log = short_log(node, &job);
    if log.is_none() {
        node.queue.news.hurry(Urgency::Milestone);
    }
    Ok(Receipt { job, log })
}

/// Never awaits, so that no halt can begin between the check and the insertion.
fn accept(node: &Node, spec: JobSpec, awaited_until: Option<Instant>) -> Result<Job, Refusal> {
    node.ensure_up()?;
    node.ensure_head()?;
    let demand = Demand { nodes: spec.num_nodes as usize, cpus: spec.cpus, gpus: spec.gpus };
    check_demand(demand, &*node.config()?).map_err(refusal::invalid)?;
    let payload = Payload {
        setup: spec.setup,
        run: spec.run,
        envs: spec.envs,
        secrets: spec.secrets,
        results: spec.results,
    };
    payload.vars().try_for_each(check_variable).map_err(refusal::invalid)?;

    let home = node.home()?;
    let make = |id| {
        let job = Job {
            id,
            log_dir: log_dir(id, &spec.name),
            name: spec.name,
            user_name: spec.user_name,
            user_hash: spec.user_hash,
            resources: spec.resources,
            status: JobStatus::Pending,
            reason: None,
            exit_code: None,
            submitted_at: clock::now(),
            started_at: None,
            ended_at: None,
            results: None,
            git_commit: spec.git_commit,
        };
        let phases = [Phase::Setup, Phase::Run].into_iter();
        let record = Record {
            stamp: clock::micros(job.submitted_at),
            job,
            key: spec.key,
            demand,
            max_duration_seconds: spec.max_duration_seconds,
            limited_by_cost: spec.limited_by_cost,
            phases: phases.filter(|&phase| payload.script(phase).is_some()).collect(),
            plan: None,
            launched: false,
            verdict: None,
            log_cut: false,
            has_results: payload.results.is_some(),
        };
        logs::LogFile::new(&node.folder, &home, &record.log()).begin().map(|()| record)
    };
    let queued = node
        .vault
        .seal(&payload)
        .and_then(|sealed| node.queue.insert(&sealed, awaited_until, make));
    queued.map_err(|error| refusal::failed(format!("The node cannot store the job: {error}")))
}

fn check_demand(demand: Demand, config: &NodeConfig) -> Result<(), String> {
    let Demand { nodes, cpus, gpus } = demand;
    if nodes == 0 || cpus < 0.0 || gpus < 0.0 {
        return Err("A job needs at least one node, and no negative amount".into());
    }
    if gpus > 1.0 && gpus.fract() != 0.0 {
        return Err(format!("A job takes whole GPUs or a fraction of one, but not {gpus}"));
    }
    let machines: Vec<_> =
        config.members.iter().map(|it| Machine::idle(it.cpus, it.gpus.len())).collect();
    if schedule::could_ever_fit(&machines, demand) { Ok(()) } else { Err(misfit(demand, config)) }
}

/// Says why a job is too large for the cluster.
pub(super) fn misfit(demand: Demand, config: &NodeConfig) -> String {
    let Demand { nodes, cpus, gpus } = demand;
    let members = &config.members;
    let with_gpus = members.iter().filter(|member| member.gpus.len() as f64 >= gpus).count();
    if nodes > members.len() {
        format!("The job needs {nodes} nodes, but the cluster has {}", members.len())
    } else if with_gpus == 0 {
        let most = members.iter().map(|member| member.gpus.len()).max().unwrap_or(0);
        format!("The job needs {gpus} GPU(s) on a node, but the cluster's have at most {most}")
    } else {
        format!("The cluster does not have {nodes} node(s) with {cpus} CPU(s) and {gpus} GPU(s)")
    }
}

fn check_variable((name, value): (&str, &str)) -> Result<(), String> {
    if name.is_empty() || name.contains(['=', '\0']) {
        Err(format!("{name:?} cannot be the name of a variable"))
    } else if value.contains('\0') {
        Err(format!("The value of `{name}` holds a NUL character, which no variable can"))
    } else if name.len() + value.len() > MAX_VARIABLE {
        Err(format!("The value of `{name}` is over Linux's limit of 128 KiB; mount it as a file"))
    } else {
        Ok(())
    }
}

/// One folder in the log folder, whatever the job is called.
fn log_dir(id: JobId, name: &str) -> String {
    let tame = |c: char| if c.is_alphanumeric() || "-_.".contains(c) { c } else { '_' };
    let name: String = name.chars().map(tame).collect();
    format!("~/{}/{id}-{}", layout::LOGS, &name[..name.floor_char_boundary(128)])
}

/// Cancels jobs, and returns those that had not ended.
pub(crate) async fn cancel(node: &Node, mut ids: Vec<JobId>) -> Vec<JobId> {
    let verdict = Verdict { status: JobStatus::Cancelled, reason: None, exit_code: None };
    ids.sort_unstable();
    ids.dedup();
    ids.retain(|&id| node.queue.condemn(id, verdict.clone()));
    let ended = node.queue.until(|| ids.iter().all(|&id| node.queue.signals(id).is_none()));
    let _ = timeout(CANCEL_PATIENCE, ended).await;
    ids
}

pub(crate) fn cancel_all(node: &Node, reason: &str) {
    for record in node.queue.unfinished() {
        node.queue.condemn(record.job.id, Verdict::new(JobStatus::Cancelled, reason));
    }
}

pub(crate) async fn log(node: &Node, id: JobId, query: LogQuery) -> Result<Response, Refusal> {
    let record = node.queue.find(id).map_err(refusal::failed)?;
    let record = record.ok_or_else(|| refusal::not_found(format!("There is no job {id}")))?;
    let file = node.log_file(&record.log())?.open().map_err(refusal::failed)?;
    let file = file.ok_or_else(|| {
        refusal::not_found(format!("The log of job {id} was deleted from `{}`", record.job.log_dir))
    })?;
    let followed = node.queue.signals(id).filter(|_| query.follow);
    let growth = followed.map_or_else(Growth::none, |signals| Growth::of(&signals.growth));
    let Some(lines) = query.tail else { return Ok(logs::reply(file, query.offset, growth)) };
    let (start, file) = unblock(move || (logs::start_of_tail(&file, lines), file)).await;
    Ok(logs::reply(file, start.map_err(refusal::failed)?, growth))
}

/// See [`aloft_link::protocol::NodeStatus::logs`].
pub(crate) fn short_logs(node: &Node, jobs: &[Job]) -> BTreeMap<JobId, String> {
    let ended = jobs.iter().filter(|job| job.status.is_final()).take(SHORT_LOGS);
    ended.filter_map(|job| Some((job.id, short_log(node, job)?))).collect()
}

/// The log of a job that has ended and said little.
fn short_log(node: &Node, job: &Job) -> Option<String> {
    let name = job.status.is_final().then(|| run_log(job))?;
    let file = node.log_file(&name).ok()?.open().ok()??;
    let is_short = file.metadata().is_ok_and(|it| it.is_file() && it.len() <= SHORT_LOG_BYTES);
    io::read_to_string(is_short.then_some(file)?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_lead_out_of_the_log_folder() {
        assert_eq!(log_dir(3, "../a b/c"), "~/sky_logs/3-.._a_b_c");
        assert!(log_dir(3, &"é".repeat(500)).len() < 200);
    }
}
