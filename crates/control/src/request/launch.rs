//! `launch`: bring a cluster up, then hand it the task.

use aloft_api::{
    ApiError, Caller, ClusterStatus, ErrorCode, Launch, LaunchPlan, Outcome, PlanQuery, StewardKind,
};
use aloft_link::protocol::RefusalKind;
use aloft_optimizer::Plan;
use aloft_spec::{Autostop, AutostopSetting, Dag, PortRange, Task, check_cluster_name};

use super::{
    Run,
    admission::{Purpose, admit, check_config, fit},
    buckets::Buckets,
};
use crate::{
    Control, Result,
    clock::now,
    cluster::{Budget, Circumstances, Goal, Row, State, Wanted, view},
    tokens::random_hex,
};

/// A cluster may stop or remove itself just as a launch arrives. That launch starts over.
const MOST_TRIES: usize = 3;

impl Control {
    /// What a launch would do.
    pub async fn plan_launch(&self, query: &PlanQuery) -> Result<LaunchPlan> {
        check_cluster_name(&query.cluster)?;
        let task = admit(query.task.load()?.dag.into_single_task()?, Purpose::Launch, &self.home)?;
        if let Some(row) = self.cluster_to_reuse(&query.cluster, &task, query.resize).await? {
            return Ok(LaunchPlan::Existing { cluster: Box::new(view(row)) });
        }
        let mut dag = query.task.load()?.dag;
        dag.tasks.iter_mut().for_each(|task| overrule_autostop(task, query.autostop));
        let (plan, warnings) = self.plan_tasks(&query.caller, dag).await?;
        Ok(LaunchPlan::New { plan: Box::new(plan), warnings })
    }

    /// Checks that every task of a file can be launched, and places them together. Also returns
    /// what had to be left out of the choice.
    pub async fn plan_tasks(&self, caller: &Caller, mut dag: Dag) -> Result<(Plan, Vec<String>)> {
        let config = caller.config.resolve(None);
        check_config(&config)?;
        let idle_settings = crate::idle_settings::warnings(&config, &dag.tasks);
        for task in &mut dag.tasks {
            admit(task.clone(), Purpose::Launch, &self.home)?;
            task.resources = self.admit_mounts(task, &circumstances(caller, task)).await?.1;
        }
        let first = dag.tasks.first().map(|task| circumstances(caller, task));
        let (plan, warnings) = self.price(&first.unwrap_or_default(), dag).await?;
        Ok((plan, [idle_settings, warnings].concat()))
    }

    /// The cluster of this name, if there is one that will stay. It must fit the task.
    async fn cluster_to_reuse(&self, name: &str, task: &Task, resize: bool) -> Result<Option<Row>> {
        let mut found: Option<Row> = self.store.cluster_by_name(name).await?;
        if let Some(row) = found.as_ref().filter(|row| fit(task, row, resize).is_err()) {
            // It may have removed itself since it was last seen.
            self.refresh(row).await;
            found = self.store.cluster_by_name(name).await?;
        }
        let Some(row) = found.filter(|row| !is_leaving(row)) else { return Ok(None) };
        self.check_mounts(task, &row).await?;
        fit(task, &row, resize)?;
        Ok(Some(row))
    }

    /// Waits until no departing cluster holds the name.
    async fn await_name(&self, name: &str) -> Result<()> {
        let Some(row) = self.store.cluster_by_name::<Wanted, State>(name).await? else {
            return Ok(());
        };
        let mut changes = self.changes.subscribe(&row.id);
        loop {
            let row = match self.reload(&row).await {
                Err(error) if error.has_code(ErrorCode::ClusterNotFound) => return Ok(()),
                other => other?,
            };
            if let (Some(Err(_)), Some(trouble)) = (&row.state.verdict, &row.state.trouble) {
                let message = format!("Cluster `{name}` is still being removed: {trouble}");
                let hint =
                    format!("Choose another name, or forget it with `sky down --purge {name}`");
                return Err(ApiError::new(ErrorCode::Unavailable, message).with_hint(hint).into());
            }
            changes.changed().await;
        }
    }
}

impl Run<'_> {
    pub(super) async fn launch(&self, launch: &Launch) -> Result<Outcome> {
        if let Some(outcome) = self.resume_submission(&launch.task).await? {
            return Ok(outcome);
        }
        if !self.assignment.is_some_and(|it| it.steward.kind == StewardKind::Controller) {
            check_cluster_name(&launch.cluster)?;
        }
        let mut task = admit(self.load(&launch.task)?, Purpose::Launch, &self.control.home)?;
        overrule_autostop(&mut task, launch.autostop);
        self.fetch_workdir(&launch.task, &task).await?;
        let circumstances = circumstances(self.caller, &task);
        let buckets = self.prepare_buckets(&launch.cluster, &task, &circumstances).await?;
        self.check_results(&task).await?;
        let mut tries = 1;
        loop {
            match self.try_launch(launch, &task, &buckets).await {
                Err(error)
                    if tries < MOST_TRIES
                        && (error.has_code(ErrorCode::ClusterNotFound)
                            || error.refusal_kind() == Some(RefusalKind::Halted))
                        && !self.control.store.has_request_checkpoint(self.id).await? =>
                {
                    tries += 1;
                }
                result => return result,
            }
        }
    }

    async fn try_launch(
        &self,
        launch: &Launch,
        task: &Task,
        buckets: &Buckets<'_>,
    ) -> Result<Outcome> {
        let existing = self.control.cluster_to_reuse(&launch.cluster, task, launch.resize).await?;
        let was_up = existing.as_ref().is_some_and(|row| row.state.status() == ClusterStatus::Up);
        let row = match existing {
            Some(row) => self.reuse(row, launch, task).await?,
            None => self.create(launch, task).await?,
        };
        if self.assignment.is_none() {
            self.control.keep_task_file(&row, &launch.task.redacted_yaml()).await?;
        }
        let row = self.control.verdict(&row).await?;
        if self.assignment.is_some_and(|assignment| assignment.provision_only) {
            return Ok(Outcome::Done);
        }

        // An `undo` means that this very request, before a crash, made or started the cluster.
        let skip_setup = launch.no_setup || (launch.fast && was_up && row.wanted.undo.is_none());
        let resources = match row.wanted.undo {
            Some(Goal::Gone { .. }) => row.state.intent().map(|intent| intent.resources.clone()),
            _ => fit(task, &row, false)?,
        };
        self.upload(&row, task).await?;
        self.attach_buckets(&row, buckets).await?;
        self.submit_job(&row, task, &resources.unwrap_or_default(), !skip_setup).await
    }

    async fn create(&self, launch: &Launch, task: &Task) -> Result<Row> {
        self.control.await_name(&launch.cluster).await?;
        let circumstances = circumstances(self.caller, task);
        let (mounts, resources) = self.settle_mounts(task, &circumstances).await?;
        let wanted = Wanted {
            goal: Goal::Up { retry: launch.retry_until_up },
            generation: 1,
            request_id: self.id.to_owned(),
            undo: Some(Goal::Gone { purge: false }),
            user: self.user.clone(),
            workspace: self.caller.workspace(),
            resources,
            num_nodes: task.node_count(),
            ports: Vec::new(),
            autostop: autostop(launch, task).and_then(AutostopSetting::enabled),
            budget: task.max_cost.map(|max_cost| Budget { max_cost, spent_before: 0.0 }),
            authorized_keys: self.caller.ssh_public_key.iter().cloned().collect(),
            last_use: self.caller.command.clone(),
            mounts,
            steward: self.assignment.map(|assignment| assignment.steward.clone()),
            avoid: self.assignment.map(|assignment| assignment.avoid.clone()).unwrap_or_default(),
        };
        let (id, name) = (random_hex::<8>()?, launch.cluster.clone());
        let row =
            Row { id, name, created_at: now(), removed_at: None, wanted, state: State::new(now()) };
        self.control.create_cluster(row.clone(), circumstances).await?;
        Ok(row)
    }

    async fn reuse(&self, row: Row, launch: &Launch, task: &Task) -> Result<Row> {
        self.check_steward(&row)?;
        self.check_workspace(&row)?;
        let control = self.control;
        let present_nodes =
            row.state.intent().map_or(row.wanted.num_nodes, |intent| intent.num_nodes);
        let num_nodes = if launch.resize { task.node_count() } else { present_nodes };
        if let Some(cloud) = row.state.intent().map(|intent| intent.placement.cloud)
            && num_nodes != present_nodes
            && !control.provider(cloud, &control.circumstances(&row).await?)?.resizes()
        {
            let message = format!("Clusters on {cloud} cannot be resized");
            let error = ApiError::new(ErrorCode::NotSupported, message);
            return Err(error.with_hint("Launch a new cluster of that size").into());
        }
        if num_nodes < present_nodes {
            self.check_idle(&row).await?;
        }
        let autostop = autostop(launch, task);
        if let Some(AutostopSetting::On(autostop)) = autostop {
            super::lifecycle::check_autostop(&row, autostop)?;
        }
        control.renew_credentials(&row, self.caller).await?;
        let stored = control.circumstances(&row).await?;
        let given = circumstances(self.caller, task);
        let renewed = Circumstances {
            config: given.config,
            env: stored.env,
            hooks: if given.hooks.is_empty() { stored.hooks } else { given.hooks },
            registry_login: given.registry_login.or(stored.registry_login),
        };
        // The configuration can name an account too.
        control.reaches_account(&row, &renewed).await?;
        control.store.set_cluster_context(&row.id, &renewed).await?;

        let ports =
            fit(task, &row, launch.resize)?.map(|resources| resources.ports).unwrap_or_default();
        // A launch that is carried out again keeps the budget that it set the first time.
        let spent_before = row.state.meter.dollars(control.now());
        let budget = task.max_cost.map(|max_cost| Budget { max_cost, spent_before });
        let budget = if row.wanted.request_id == self.id { row.wanted.budget } else { budget };
        self.pursue_up(&row, launch.retry_until_up, move |wanted| {
            wanted.budget = budget;
            wanted.num_nodes = num_nodes;
            wanted.ports = PortRange::merge([ports, std::mem::take(&mut wanted.ports)].concat());
            wanted.autostop = autostop.map_or(wanted.autostop, AutostopSetting::enabled);
        })
        .await
    }

    /// A launch changes a cluster's settings, so it takes none from a steward, nor gives one any.
    fn check_steward(&self, row: &Row) -> Result<()> {
        let holder = row.wanted.steward.as_ref();
        if holder == self.assignment.map(|assignment| &assignment.steward) {
            return Ok(());
        }
        let holder = holder.map_or_else(|| row.wanted.user.name.clone(), ToString::to_string);
        let message = format!("The name `{}` is taken by a cluster of {holder}", row.name);
        Err(ApiError::new(ErrorCode::Invalid, message).with_hint("Choose another name").into())
    }

    /// A launch gives the cluster its workspace's settings, which may lead to another account.
    fn check_workspace(&self, row: &Row) -> Result<()> {
        let (name, theirs, ours) = (&row.name, &row.wanted.workspace, self.caller.workspace());
        self.require_member(theirs, name)?;
        if *theirs == ours {
            return Ok(());
        }
        let message = format!("Cluster `{name}` is in workspace `{theirs}`, and not in `{ours}`");
        let hint = format!("Pass `--workspace {theirs}`, or choose another name");
        Err(ApiError::new(ErrorCode::Invalid, message).with_hint(hint).into())
    }

    /// Taking nodes away would end the jobs on them.
    async fn check_idle(&self, row: &Row) -> Result<()> {
        let jobs = self.control.queue_of(row).await?;
        let Some(job) = jobs.iter().find(|job| !job.status.is_final()) else { return Ok(()) };
        let message =
            format!("Cluster `{}` cannot shrink while job {} is unfinished", row.name, job.id);
        let hint = format!("Wait for it, or run `sky cancel {} --all`", row.name);
        Err(ApiError::new(ErrorCode::Invalid, message).with_hint(hint).into())
    }
}

fn is_leaving(row: &Row) -> bool {
    row.state.phase.is_leaving() || matches!(row.wanted.goal, Goal::Gone { .. })
}

fn circumstances(caller: &Caller, task: &Task) -> Circumstances {
    let config = caller.config.resolve(Some(&task.config));
    Circumstances {
        config,
        env: caller.env.clone(),
        hooks: task.hooks.clone(),
        registry_login: task.registry_login.clone(),
    }
}

/// `None` leaves a cluster's setting as it is.
fn autostop(launch: &Launch, task: &Task) -> Option<AutostopSetting> {
    let own = task.resources.alternatives.iter().find_map(|resources| resources.autostop);
    match launch.autostop.map(AutostopSetting::On).or(own)? {
        AutostopSetting::On(autostop) => Some(AutostopSetting::On(autostop.with_time_for_a_job())),
        AutostopSetting::Off => Some(AutostopSetting::Off),
    }
}

/// The task's own autostop must rule no place out once the launch has another.
fn overrule_autostop(task: &mut Task, of_launch: Option<Autostop>) {
    if of_launch.is_some() {
        task.resources.alternatives.iter_mut().for_each(|resources| resources.autostop = None);
    }
}
