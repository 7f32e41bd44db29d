//! Whether a task can run at all, and whether it fits a cluster that exists.

use std::path::Path;

use aloft_api::{ApiError, ErrorCode};
use aloft_optimizer::{Offer, fits_cluster};
use aloft_spec::{Config, Dag, Resources, Task, TaskSource};

use super::Run;
use crate::{Result, cluster::Row, storage::needs};

/// What a task is loaded for. `exec` passes over everything that only a launch sets up.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    Launch,
    Exec,
}

impl Run<'_> {
    pub(super) fn load(&self, source: &TaskSource) -> Result<Task> {
        self.choose(source.load()?.dag)
    }

    /// The file's one task, or the one that a steward has assigned.
    pub(super) fn choose(&self, dag: Dag) -> Result<Task> {
        check_config(&self.caller.config.resolve(None))?;
        let task = match self.assignment {
            Some(assignment) => assignment.task_of(dag)?,
            None => dag.into_single_task()?,
        };
        Ok(self.task.get_or_init(|| task).clone())
    }
}

/// A policy is never passed over: the server takes its key away once it has been applied.
pub(crate) fn check_config(config: &Config) -> Result<()> {
    if config.get::<serde::de::IgnoredAny>(&["admin_policy"])?.is_some() {
        let message = "The `admin_policy` of the config has not seen this request";
        return Err(ApiError::new(ErrorCode::RejectedByPolicy, message).into());
    }
    Ok(())
}

/// Refuses a task that cannot run, before anything is made.
pub(crate) fn admit(mut task: Task, purpose: Purpose, home: &Path) -> Result<Task> {
    if purpose == Purpose::Exec {
        task.setup = None;
        task.file_mounts.clear();
        task.storage_mounts.clear();
        task.volumes.clear();
    }
    if let Some(problem) =
        task.check_variables().into_iter().chain(task.check_local_paths(home)).next()
    {
        return Err(problem.into());
    }
    check_mounts(&task)?;
    super::mounts::require_fuse(&mut task);
    Ok(task)
}

/// Refuses mounts that no launch could serve, whatever the place and the credentials.
pub fn check_mounts(task: &Task) -> Result<()> {
    super::mounts::check(task)?;
    needs::of(task).map(drop)
}

/// The alternative of the task that the cluster satisfies, as it is or as it will be once resized.
/// `None` while the cluster has no place yet.
pub(crate) fn fit(task: &Task, row: &Row, resize: bool) -> Result<Option<Resources>> {
    let Some(intent) = row.state.intent() else { return Ok(None) };
    let name = &row.name;
    if !resize && task.node_count() > intent.num_nodes {
        let message = format!(
            "The task needs {} nodes, and cluster `{name}` has {}",
            task.node_count(),
            intent.num_nodes
        );
        let error = ApiError::new(ErrorCode::ResourcesMismatch, message);
        return Err(error
            .with_hint(format!(
                "Grow it with `sky launch -c {name} --resize --num-nodes {}`",
                task.node_count()
            ))
            .into());
    }
    let launched =
        Offer { placement: intent.placement.clone(), resources: intent.resources.clone() };
    let resources = fits_cluster(&task.resources, &launched)
        .map_err(|mismatch| ApiError::from_hinted(ErrorCode::ResourcesMismatch, &mismatch))?;
    Ok(Some(resources))
}
