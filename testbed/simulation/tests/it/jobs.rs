use aloft_api::{
    Action, FleetAction, FleetChange, FleetKind, JobsAction, JobsCancel, JobsLaunch,
    ManagedSelection, ManagedStatus, ManagedTask, Outcome, ScheduleState,
};
use aloft_control::{HOUR, MINUTE, Millis, SECOND};
use aloft_simulation::{LAG, Server, Violation, seeds, task};

async fn launch(
    server: &mut Server,
    yaml: &str,
    pool: Option<&str>,
) -> Result<Option<u64>, Violation> {
    let (task, pool) = (task(yaml), pool.map(String::from));
    let launch =
        JobsLaunch { task, num_jobs: None, strategy: None, pool, group: None, first_id: None };
    match server.complete(Action::Jobs(JobsAction::Launch(launch.into()))).await? {
        aloft_api::Request { outcome: Some(Outcome::ManagedJobs { job_ids }), .. } => {
            Ok(job_ids.first().copied())
        }
        request => Err(format!("{request:?}")),
    }
}

async fn change_pool(server: &mut Server, change: FleetChange) -> Result<(), Violation> {
    server
        .complete(Action::Fleet(FleetAction { fleet: FleetKind::Pool, name: "p".into(), change }))
        .await
        .map(drop)
}

/// Lets the server work until the job's task is as `wanted`, for `limit` at most.
async fn until(
    server: &mut Server,
    id: u64,
    limit: Millis,
    wanted: impl Fn(&ManagedTask) -> bool,
) -> Result<ManagedTask, Violation> {
    let end = server.control.now() + limit;
    loop {
        let task = server.jobs.job(id).await.unwrap().tasks.remove(0);
        if wanted(&task) {
            return Ok(task);
        } else if server.control.now() > end {
            return Err(format!("stuck: {task:?} with {:?}", server.control.sightings().await));
        }
        server.step().await?;
    }
}

fn is_running(task: &ManagedTask) -> bool {
    task.status == ManagedStatus::Running
}

fn is_done(task: &ManagedTask) -> bool {
    task.schedule_state == ScheduleState::Done
}

/// Jobs on clusters of their own or on a pool meet faults, preemptions, partitions and cancellations.
async fn run_schedule(mut server: Server, seed: u64) -> Result<(), Violation> {
    let mut random = fastrand::Rng::with_seed(!seed);
    let pool = random.bool().then_some("p");
    if pool.is_some() {
        change_pool(&mut server, FleetChange::Up { task: task("pool: {workers: 2}") }).await?;
    }
    server.world(|world| world.fault_rate = random.f64() * 0.05);
    let (mut ids, mut cancelled) = (Vec::new(), Vec::new());
    for turn in 0..7 {
        let machine = server.world(|world| {
            random.choice(
                world.existing().map(|it| it.id.parse::<usize>().unwrap()).collect::<Vec<_>>(),
            )
        });
        match (if turn == 0 { 0 } else { random.u8(..7) }, machine) {
            (0..2, _) => {
                let nodes = if pool.is_some() { 1 } else { random.u8(1..3) };
                let yaml = format!(
                    "num_nodes: {nodes}\nresources: {{cpus: 4+}}\nrun: sleep {}",
                    random.u8(5..60)
                );
                ids.extend(launch(&mut server, &yaml, pool).await?);
            }
            (2..4, Some(index)) => server.world(|world| world.preempt(index)),
            (4..6, Some(index)) => server.world(|world| {
                world.machines[index].cut_off_until = world.now() + random.i64(0..90 * SECOND)
            }),
            _ => {
                let chosen: Vec<_> = random.choice(ids.clone()).into_iter().collect();
                cancelled.extend(&chosen);
                let cancel = JobsCancel { jobs: ManagedSelection::Ids(chosen), graceful: None };
                server.complete(Action::Jobs(JobsAction::Cancel(cancel))).await?;
            }
        }
        server.work_for(random.i64(0..25 * SECOND)).await?;
    }
    server.world(|world| world.fault_rate = 0.0);
    server.restart().await;
    for id in ids {
        let task = until(&mut server, id, 2 * HOUR, is_done).await?;
        if task.status != ManagedStatus::Succeeded
            && !(task.status == ManagedStatus::Cancelled && cancelled.contains(&id))
        {
            return Err(format!("ended wrongly: {task:?}"));
        }
    }
    let still_runs = server
        .world(|world| world.machines.iter().any(|it| it.live_runs(world.now()).next().is_some()));
    if still_runs {
        return Err("a run outlives its job".into());
    }
    if pool.is_some() {
        change_pool(&mut server, FleetChange::Down { purge: false }).await?;
    }
    server.drain().await?;
    server.world(|world| world.pass(LAG));
    server.audit().await
}

#[tokio::test]
async fn no_schedule_of_faults_loses_a_managed_job_or_runs_it_twice_at_once() {
    for seed in seeds(12) {
        assert_eq!(run_schedule(Server::new(seed).await, seed).await, Ok(()), "seed {seed}");
    }
}

#[tokio::test]
async fn the_simulation_catches_a_job_that_is_given_up_for_lost_while_it_runs() {
    let mut server = Server::new(1).await;
    launch(&mut server, "run: sleep 3600", None).await.unwrap();
    let cluster =
        until(&mut server, 1, HOUR, is_running).await.unwrap().current_cluster_name.unwrap();
    // The machine is out of reach, and the cloud can neither list it nor remove it.
    server.world(|world| {
        world.machines[0].owner.cluster_id = "planted".into();
        world.machines[0].cut_off_until = Millis::MAX;
    });
    server.complete(Action::Down { cluster, purge: true, graceful: None }).await.unwrap();
    assert!(server.work_for(HOUR / 2).await.unwrap_err().contains("alive at once"));
}

/// A server whose pool has run job 1, and so has a worker ready.
async fn with_warm_pool(seed: u64) -> Server {
    let mut server = Server::new(seed).await;
    change_pool(&mut server, FleetChange::Up { task: task("pool: {workers: 1}") }).await.unwrap();
    launch(&mut server, "run: work", Some("p")).await.unwrap();
    until(&mut server, 1, HOUR, is_done).await.unwrap();
    server
}

#[tokio::test]
async fn short_jobs_on_a_pool_run_once_each_through_crashes_and_lost_replies() {
    for seed in seeds(4) {
        let mut server = with_warm_pool(seed).await;
        server.world(|world| world.fault_rate = 0.15);
        for _ in 2..=8 {
            launch(&mut server, "run: work", Some("p")).await.unwrap();
        }
        for id in 2..=8 {
            let task = until(&mut server, id, HOUR, is_done).await.unwrap();
            assert_eq!(task.status, ManagedStatus::Succeeded, "seed {seed}");
        }
        assert_eq!(server.world(|world| world.jobs_run.len()), 8, "seed {seed}");
    }
}

#[tokio::test]
async fn a_job_that_a_crashed_server_had_just_sent_is_cancelled_on_its_worker() {
    let mut server = with_warm_pool(1).await;
    launch(&mut server, "run: sleep 99999", Some("p")).await.unwrap();
    while server.world(|world| world.jobs_run.len()) < 2 {
        server.step().await.unwrap();
    }
    server.control.abandon().await;
    assert_eq!(server.jobs.job(2).await.unwrap().tasks[0].status, ManagedStatus::Starting);
    server.control.store().cancel_managed_jobs(&[2], &serde_json::json!({})).await.unwrap();
    server.restart().await;
    let task = until(&mut server, 2, HOUR, is_done).await.unwrap();
    assert_eq!(task.status, ManagedStatus::Cancelled);
    assert_eq!(server.world(|world| world.machines[0].live_runs(world.now()).count()), 0);
}

#[tokio::test]
async fn work_that_is_ready_to_go_on_takes_no_step_once_its_server_has_stopped() {
    let server = Server::new(1).await;
    let [(began, has_begun), (go_on, may_go_on), (went_on, has_gone_on)] =
        [(); 3].map(|()| tokio::sync::oneshot::channel());
    server.control.spawn(async move {
        began.send(()).unwrap();
        may_go_on.await.unwrap();
        went_on.send(()).unwrap();
    });
    has_begun.await.unwrap();
    server.control.abandon().await;
    go_on.send(()).unwrap();
    assert!(has_gone_on.await.is_err());
}

#[tokio::test]
async fn a_partition_of_ten_minutes_restarts_nothing() {
    for pool in [None, Some("p")] {
        let mut server = Server::new(1).await;
        if pool.is_some() {
            change_pool(&mut server, FleetChange::Up { task: task("pool: {workers: 1}") })
                .await
                .unwrap();
        }
        launch(&mut server, "run: sleep 800", pool).await.unwrap();
        until(&mut server, 1, HOUR, is_running).await.unwrap();
        server.world(|world| world.machines[0].cut_off_until = world.now() + 10 * MINUTE);
        let is_silent = |task: &ManagedTask| {
            task.details.as_ref().is_some_and(|it| it.contains("does not answer"))
        };
        until(&mut server, 1, 5 * MINUTE, is_silent).await.unwrap();

        let task = until(&mut server, 1, HOUR, is_done).await.unwrap();
        assert_eq!((task.status, task.recovery_count), (ManagedStatus::Succeeded, 0));
        assert_eq!(server.world(|world| (world.machines.len(), world.jobs_run.len())), (1, 1));
    }
}

#[tokio::test]
async fn after_a_preemption_each_strategy_goes_to_its_own_region() {
    for (strategy, regions) in [("EAGER_NEXT_REGION", "ab"), ("FAILOVER", "aa")] {
        let mut server = Server::new(1).await;
        let yaml =
            format!("resources: {{use_spot: true, job_recovery: {strategy}}}\nrun: sleep 3600");
        launch(&mut server, &yaml, None).await.unwrap();
        until(&mut server, 1, HOUR, is_running).await.unwrap();
        server.world(|world| world.preempt(0));
        until(&mut server, 1, HOUR, |task| task.recovery_count == 1).await.unwrap();
        assert_eq!(
            server.world(|world| world
                .machines
                .iter()
                .map(|it| it.region.as_str())
                .collect::<String>()),
            regions
        );
    }
}

#[tokio::test]
async fn a_job_with_a_deadline_waits_for_spot_catches_up_on_demand_and_goes_back() {
    let mut server = Server::new(1).await;
    server.world(|world| world.has_no_spot = true);
    let recovery = "{deadline: 80m, estimated_runtime: 60m, changeover: 1m}";
    launch(
        &mut server,
        &format!("resources: {{use_spot: true, job_recovery: {recovery}}}\nrun: sleep 99999"),
        None,
    )
    .await
    .unwrap();
    let markets = |server: &Server| {
        server.world(|world| world.machines.iter().map(|it| it.is_spot).collect::<Vec<_>>())
    };

    // Half of its 20 minutes of slack may go in waiting.
    let first = until(&mut server, 1, HOUR, is_running).await.unwrap();
    let waited = (first.start_at.unwrap() - first.submitted_at) / 60.0;
    assert!((10.0..15.0).contains(&waited), "{waited}");
    assert_eq!(markets(&server), [false]);

    server.world(|world| world.has_no_spot = false);
    until(&mut server, 1, 3 * HOUR, |task| task.recovery_count == 1).await.unwrap();
    assert_eq!(markets(&server), [false, true]);
}

#[tokio::test]
async fn a_job_that_every_region_refuses_shows_the_reason_and_its_tries() {
    let mut server = Server::new(1).await;
    server.world(|world| world.regions_without_capacity = vec!["a", "b", "c"]);
    launch(&mut server, "run: work", None).await.unwrap();
    let has_tried_twice =
        |task: &ManagedTask| task.details.as_ref().is_some_and(|it| it.contains("tries so far: 2"));
    let task = until(&mut server, 1, HOUR, has_tried_twice).await.unwrap();
    assert_eq!(task.status, ManagedStatus::Pending);
    assert_eq!(task.details.unwrap().matches("No capacity").count(), 3);
}

#[tokio::test]
async fn the_hours_for_which_a_loss_went_unnoticed_do_not_count_as_running() {
    let mut server = Server::new(1).await;
    launch(&mut server, "max_duration: 8h\nrun: sleep 3600", None).await.unwrap();
    until(&mut server, 1, HOUR, is_running).await.unwrap();
    server.control.abandon().await;
    server.world(|world| {
        world.preempt(0);
        world.pass(10 * HOUR);
    });
    server.restart().await;
    let task = until(&mut server, 1, HOUR, |task| task.recovery_count == 1).await.unwrap();
    assert!(task.job_duration < 600.0, "{task:?}");
}

#[tokio::test]
async fn a_month_of_running_jobs_gathers_no_tasks_and_no_descriptors() {
    let mut server = Server::new(1).await;
    for id in 1..=4 {
        launch(&mut server, "run: sleep 9999999", None).await.unwrap();
        until(&mut server, id, HOUR, is_running).await.unwrap();
    }
    let mut census = Vec::new();
    for _ in 0..30 {
        server.world(|world| world.pass(24 * HOUR));
        server.work_for(3 * MINUTE).await.unwrap();
        let tasks = tokio::runtime::Handle::current().metrics().num_alive_tasks();
        census.push((tasks, server.open_files()));
    }
    let (tasks, files) = census[0];
    assert!(census.iter().all(|it| it.0 <= tasks + 4 && it.1 <= files + 4), "{census:?}");
    assert_eq!(server.world(|world| world.jobs_run.len()), 4);
}

#[tokio::test]
async fn two_thousand_jobs_are_cancelled_while_others_are_submitted() {
    let mut server = Server::new(1).await;
    change_pool(&mut server, FleetChange::Up { task: task("pool: {workers: 1}") }).await.unwrap();
    let submission = |count| {
        let (task, pool, num_jobs) = (task("run: sleep 9999"), Some("p".into()), Some(count));
        let launch =
            JobsLaunch { task, num_jobs, strategy: None, pool, group: None, first_id: None };
        Action::Jobs(JobsAction::Launch(launch.into()))
    };
    server.complete(submission(2000)).await.unwrap();
    let cancel = JobsCancel { jobs: ManagedSelection::Ids((1..=2000).collect()), graceful: None };
    let actions = [submission(50), Action::Jobs(JobsAction::Cancel(cancel)), submission(50)];
    for id in futures_util::future::join_all(actions.map(|it| server.submit(it))).await {
        assert_eq!(server.work(&id, 3000).await.unwrap().error, None);
    }
    for id in 1..=2000 {
        assert_eq!(
            until(&mut server, id, HOUR, is_done).await.unwrap().status,
            ManagedStatus::Cancelled
        );
    }
    assert!(!server.jobs.job(2100).await.unwrap().tasks[0].status.is_final());
}
