//! The names of a job's clusters, requests and hosts, and the variables that tell them to its tasks.
//! Each follows from the record, so a new server finds what the last one began.

use std::collections::BTreeMap;

use aloft_api::{Steward, StewardKind};

use crate::{
    planner::Call,
    record::{Job, Task},
};

const LONGEST_STEM: usize = 25;

pub(crate) fn steward(id: u64) -> Steward {
    Steward { kind: StewardKind::Job, name: id.to_string() }
}

/// `<task>-<job id>`, told apart where that would not do.
pub(crate) fn cluster(id: u64, job: &Job, index: usize) -> String {
    let task = &job.tasks[index];
    let own = stem(&task.terms.name);
    let is_shared = job.tasks.iter().filter(|other| stem(&other.terms.name) == own).count() > 1;
    let is_usable = own.starts_with(|c: char| c.is_ascii_alphabetic())
        && !own.starts_with("sky-jobs-")
        && !own.starts_with("sky-serve-");
    let mut name = format!("{}{own}-{id}", if is_usable { "" } else { "job-" });
    if is_shared {
        name += &format!("-t{index}");
    }
    if task.renamed {
        name += &format!("-a{}", task.attempts + 1);
    }
    name
}

fn stem(task: &str) -> &str {
    task.get(..LONGEST_STEM).unwrap_or(task).trim_end_matches(['-', '_', '.'])
}

pub(crate) fn request(id: u64, index: usize, task: &Task, call: Call) -> String {
    let purpose = match call {
        Call::Launch => "launch".to_owned(),
        Call::Run => "run".to_owned(),
        Call::Guard(_) => "guard".to_owned(),
        Call::Revive => "revive".to_owned(),
        Call::Cancel { .. } => "cancel".to_owned(),
        Call::Down { round, .. } => format!("down{round}"),
    };
    let repeats = task.attempt.as_ref().map_or(0, |attempt| attempt.repeats);
    let again = if repeats > 0 { format!("-again{repeats}") } else { String::new() };
    request_for(id, index, task.attempts, &(purpose + &again))
}

/// Names an attempt's `run` to its head, however often it is sent.
pub(crate) fn job_key(id: u64, index: usize, task: &Task) -> String {
    request_for(id, index, task.attempts, "run")
}

pub(crate) fn request_for(id: u64, task: usize, attempt: u32, purpose: &str) -> String {
    format!("job-{id}-{task}-{attempt}-{purpose}")
}

pub(crate) fn host(group: &str, task: &str, rank: u32) -> String {
    format!("{task}-{rank}.{group}")
}

/// The same for every attempt, so that it can name a folder of checkpoints.
fn task_id(id: u64, job: &Job, index: usize) -> String {
    let time = jiff::Timestamp::from_millisecond(job.submitted_at).unwrap_or_default();
    let name = match job.tasks.len() {
        1 => job.name.clone(),
        _ => format!("{}_{}", job.name, job.tasks[index].terms.name),
    };
    format!("sky-managed-{}_{name}_{id}-{index}", time.strftime("%Y-%m-%d-%H-%M-%S-%6f"))
}

pub(crate) fn variables(id: u64, job: &Job, index: usize) -> BTreeMap<String, String> {
    let task_ids: Vec<_> = (0..job.tasks.len()).map(|index| task_id(id, job, index)).collect();
    let mut variables = vec![
        ("SKYPILOT_TASK_ID", task_ids[index].clone()),
        ("SKYPILOT_TASK_IDS", task_ids.join("\n")),
        ("SKYPILOT_MANAGED_JOB_ID", id.to_string()),
        ("SKYPILOT_JOB_RANK", job.rank.to_string()),
        ("SKYPILOT_NUM_JOBS", job.copies.to_string()),
    ];
    let joined = job.membership.as_ref().map(|it| (it.group_id, &it.group_name));
    if let Some((root, name)) = joined.or(job.group.as_ref().map(|_| (id, &job.name))) {
        variables.push(("SKYPILOT_ROOT_JOB_ID", root.to_string()));
        variables.push(("SKYPILOT_JOBGROUP_NAME", name.clone()));
    }
    if let Some(group) = job.group.as_ref().filter(|group| group.started) {
        variables.push(("ALOFT_GROUP_HOSTS", host_lines(&group.hosts)));
    }
    variables.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

/// As `/etc/hosts` has them.
pub(crate) fn host_lines(hosts: &BTreeMap<String, String>) -> String {
    let lines: Vec<_> = hosts.iter().map(|(name, address)| format!("{address} {name}")).collect();
    lines.join("\n")
}
