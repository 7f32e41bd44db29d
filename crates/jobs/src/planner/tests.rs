use aloft_api::{ApiError, ErrorCode, JobStatus, ManagedStatus, Outcome, User};
use aloft_control::{Condition, HOUR, MINUTE, Millis, SECOND};

use super::*;
use crate::{
    aim::{Aim, tests::spot_in},
    record::{Group, Place, Stage, Task, Terms},
};

/// A job, with the test as the rest of the world.
struct Bench {
    job: Job,
    seen: Seen,
    now: Millis,
}

impl Bench {
    fn of(terms: impl IntoIterator<Item = Terms>) -> Self {
        let named =
            terms.into_iter().enumerate().map(|(n, it)| Terms { name: format!("t{n}"), ..it });
        let tasks: Vec<_> = named.map(|terms| Task::new(terms, Aim::Anywhere)).collect();
        let seen = Seen { tasks: vec![TaskSeen::default(); tasks.len()], ..Seen::default() };
        let job = Job {
            workspace: aloft_api::default_workspace(),
            request_id: "request".into(),
            name: "job".into(),
            user: User { id: "u".into(), name: "u".into() },
            command: None,
            submitted_at: 0,
            priority: 0,
            rank: 0,
            copies: 1,
            lost_after: None,
            group: None,
            membership: None,
            tasks,
            cancellation: None,
            callbacks: Default::default(),
            callbacks_run: 0,
            done: false,
        };
        Self { job, seen, now: HOUR }
    }

    fn running(terms: Terms) -> Self {
        let mut bench = Self::of([terms]);
        bench.launch(0, Outcome::Submitted { job_id: 1 });
        bench
    }

    /// Advances until nothing changes. As for the driver, a reply belongs to one call.
    fn settle(&mut self) {
        loop {
            let before = self.job.clone();
            advance(1, &mut self.job, &self.seen, &mut Timer::at(self.now));
            for ((seen, was), task) in
                self.seen.tasks.iter_mut().zip(&before.tasks).zip(&self.job.tasks)
            {
                seen.has_turn = false;
                if was.stage().and_then(Stage::call) != task.stage().and_then(Stage::call) {
                    seen.reply = Reply::Unsent;
                }
                if task.attempt.is_none() {
                    *seen = TaskSeen::default();
                }
            }
            if self.job == before {
                return;
            }
        }
    }

    fn see(&mut self, index: usize, change: impl FnOnce(&mut TaskSeen)) {
        change(&mut self.seen.tasks[index]);
        self.settle();
    }

    fn pass(&mut self, span: Millis) {
        self.now += span;
        self.settle();
    }

    fn launch(&mut self, index: usize, outcome: Outcome) {
        self.see(index, |seen| seen.has_turn = true);
        assert!(self.calls().contains(&Call::Launch));
        self.see(index, |seen| {
            (seen.machines, seen.reply) = (Some(machines_up(index)), Reply::Done(outcome))
        });
    }

    fn machines(&mut self, change: impl FnOnce(&mut Machines)) {
        self.see(0, |seen| change(seen.machines.as_mut().unwrap()));
    }

    fn run_ends(&mut self, index: usize, status: JobStatus) {
        let run =
            RunState { status, exit_code: Some(1), reason: None, lasted: None, git_commit: None };
        self.see(index, |seen| (seen.run, seen.log_is_whole) = (Some(run), true));
    }

    /// Those that change something, which a guard does not.
    fn calls(&self) -> Vec<Call> {
        let calls = steps(&self.job, &self.seen).into_iter().filter_map(|step| match step {
            Step::Call(_, call) if !matches!(call, Call::Guard(_)) => Some(call),
            _ => None,
        });
        calls.collect()
    }

    fn status(&self) -> ManagedStatus {
        self.job.tasks[0].status
    }

    fn wants_a_turn(&self) -> bool {
        matches!(place_in_line(1, &self.job, 0, false, self.now).1, crate::gate::Want::Turn { .. })
    }
}

fn machines_up(task: usize) -> Machines {
    let (resources, resources_full) = Default::default();
    Machines {
        id: "cluster".into(),
        condition: Condition::Up,
        is_stopped: false,
        place: Some(Place { placement: spot_in("us-east-1"), resources, resources_full }),
        addresses: vec![format!("10.0.0.{task}")],
        dollars: 0.0,
        reason: None,
    }
}

const DOWN: Call = Call::Down { round: 0, purge: false };

fn error(code: ErrorCode) -> Reply {
    Reply::Failed(ApiError::new(code, "No.\n  Quota is 0"))
}

#[test]
fn a_month_of_silence_restarts_nothing() {
    let mut bench = Bench::running(Terms::default());
    bench.machines(|it| it.condition = Condition::Silent { since: HOUR });
    bench.pass(720 * HOUR);
    assert_eq!((bench.status(), bench.calls()), (ManagedStatus::Running, vec![]));
    bench.machines(|it| it.condition = Condition::Up);
    assert_eq!((bench.job.tasks[0].attempts, &bench.job.tasks[0].details), (1, &None));
}

#[test]
fn the_controllers_log_says_when_the_end_of_a_log_is_given_up() {
    for is_whole in [true, false] {
        let mut bench = Bench::running(Terms::default());
        let status = JobStatus::Succeeded;
        let run =
            RunState { status, exit_code: None, reason: None, lasted: None, git_commit: None };
        bench.see(0, |seen| seen.run = Some(run));
        bench.seen.tasks[0].log_is_whole = is_whole;
        let lines = advance(1, &mut bench.job, &bench.seen, &mut Timer::at(bench.now + HOUR));
        assert_eq!(bench.status(), ManagedStatus::Succeeded);
        assert_eq!(lines.iter().any(|line| line.contains("is missing")), !is_whole, "{lines:?}");
    }
}

#[test]
fn a_time_out_sets_an_alarm_and_then_purges() {
    let mut bench = Bench::running(Terms::default());
    bench.job.lost_after = Some(10 * MINUTE);
    bench.machines(|it| it.condition = Condition::Silent { since: HOUR });
    let mut timer = Timer::at(bench.now);
    advance(1, &mut bench.job, &bench.seen, &mut timer);
    assert_eq!(timer.alarm, Some(HOUR + 10 * MINUTE));
    bench.pass(10 * MINUTE);
    assert_eq!(bench.calls(), [Call::Down { round: 0, purge: true }]);
}

#[test]
fn no_successor_starts_until_the_last_cluster_and_its_removal_have_both_ended() {
    let mut bench = Bench::running(Terms::default());
    bench.machines(|it| it.condition = Condition::Damaged);
    bench.pass(5 * SECOND);
    assert_eq!((bench.status(), bench.calls()), (ManagedStatus::Recovering, vec![DOWN]));

    bench.machines(|it| it.condition = Condition::Leaving);
    bench.see(0, |seen| seen.reply = error(ErrorCode::Unavailable));
    bench.pass(24 * HOUR);
    assert!(!bench.wants_a_turn());
    assert!(bench.job.tasks[0].details.as_ref().unwrap().contains("sky down --purge t0-1"));

    bench.see(0, |seen| seen.reply = Reply::Pending);
    bench.machines(|it| it.condition = Condition::Gone);
    assert!(!bench.wants_a_turn());
    bench.see(0, |seen| seen.reply = Reply::Done(Outcome::Done));
    assert!(bench.wants_a_turn());
}

#[test]
fn a_failure_is_the_tasks_own_only_if_the_provider_still_has_all_its_machines() {
    for (condition, status) in
        [(Condition::Up, ManagedStatus::Failed), (Condition::Damaged, ManagedStatus::Recovering)]
    {
        let mut bench = Bench::running(Terms::default());
        bench.run_ends(0, JobStatus::Failed);
        assert_eq!(bench.status(), ManagedStatus::Running);
        bench.machines(|it| it.condition = condition);
        bench.see(0, |seen| seen.was_inspected = true);
        assert_eq!(bench.status(), status);
    }
}

#[test]
fn a_run_that_finishes_within_its_notice_is_not_repeated() {
    let mut bench = Bench::running(Terms::default());
    bench.machines(|it| it.condition = Condition::Preempted);
    bench.pass(MINUTE);
    assert_eq!(bench.calls(), [], "the agent gets the time to flush");
    bench.run_ends(0, JobStatus::Succeeded);
    assert_eq!(bench.status(), ManagedStatus::Succeeded);
}

#[test]
fn a_cluster_that_stopped_unheard_is_started_to_learn_the_outcome() {
    let stop = |it: &mut Machines| (it.condition, it.is_stopped) = (Condition::Halted, true);
    let mut bench = Bench::running(Terms::default());
    bench.machines(stop);
    assert_eq!(bench.calls(), [Call::Revive]);
    bench.machines(|it| (it.condition, it.is_stopped) = (Condition::Up, false));
    bench.see(0, |seen| seen.reply = Reply::Done(Outcome::Done));
    bench.run_ends(0, JobStatus::Succeeded);
    assert_eq!((bench.status(), bench.calls()), (ManagedStatus::Succeeded, vec![DOWN]));

    let mut bench = Bench::running(Terms::default());
    bench.machines(stop);
    bench.see(0, |seen| seen.reply = error(ErrorCode::ResourcesUnavailable));
    bench.pass(5 * SECOND);
    assert_eq!(bench.status(), ManagedStatus::Recovering);
}

#[test]
fn a_run_that_its_head_has_forgotten_is_lost_but_one_not_yet_heard_of_is_not() {
    let mut bench = Bench::running(Terms::default());
    bench.pass(HOUR);
    assert_eq!(bench.status(), ManagedStatus::Running);
    bench.run_ends(0, JobStatus::Running);
    bench.see(0, |seen| seen.run = None);
    assert_eq!(bench.status(), ManagedStatus::Recovering);
}

#[test]
fn max_cost_counts_across_attempts() {
    let mut bench = Bench::running(Terms { max_cost: Some(10.0), ..Terms::default() });
    bench.machines(|it| (it.condition, it.dollars) = (Condition::Gone, 6.0));
    assert!(bench.wants_a_turn());
    bench.launch(0, Outcome::Submitted { job_id: 1 });
    bench.machines(|it| (it.condition, it.dollars) = (Condition::Gone, 4.0));
    assert_eq!((bench.status(), bench.job.tasks[0].dollars), (ManagedStatus::Failed, 10.0));
}

#[test]
fn a_lack_of_capacity_is_waited_out_and_explained_but_a_faulty_launch_fails() {
    let mut bench = Bench::of([Terms::default()]);
    for _ in 0..30 {
        bench.see(0, |seen| seen.has_turn = true);
        bench.see(0, |seen| seen.reply = error(ErrorCode::ResourcesUnavailable));
    }
    let task = &bench.job.tasks[0];
    assert_eq!((task.status, task.retry_at), (ManagedStatus::Pending, bench.now + 2 * MINUTE));
    assert!(task.details.as_ref().unwrap().ends_with("(tries so far: 30). No. Quota is 0"));
    bench.see(0, |seen| seen.has_turn = true);
    bench.see(0, |seen| seen.reply = error(ErrorCode::Forbidden));
    assert_eq!(bench.status(), ManagedStatus::FailedPrechecks);
}

#[test]
fn attempts_that_keep_dying_at_once_are_spaced_out() {
    let mut bench = Bench::of([Terms::default()]);
    let waits = [(); 4].map(|()| {
        bench.launch(0, Outcome::Submitted { job_id: 1 });
        bench.machines(|it| it.condition = Condition::Gone);
        !bench.wants_a_turn()
    });
    assert_eq!(waits, [false, false, false, true]);
}

#[test]
fn helpers_get_their_delay_only_after_the_primary_tasks_succeed() {
    for (status, lingers) in [(JobStatus::Succeeded, true), (JobStatus::Failed, false)] {
        let helper = Terms { termination_delay: Some(MINUTE), ..Terms::default() };
        let mut bench = Bench::of([helper, Terms::default()]);
        bench.job.group = Some(Group::default());
        bench.launch(0, Outcome::Done);
        assert_eq!(bench.calls(), []);
        bench.launch(1, Outcome::Done);
        assert_eq!(bench.calls(), [Call::Run; 2]);
        for index in [0, 1] {
            bench.see(index, |seen| seen.reply = Reply::Done(Outcome::Submitted { job_id: 1 }));
        }
        bench.seen.tasks[1].was_inspected = true;
        bench.run_ends(1, status);
        bench.pass(MINUTE - 1);
        assert_eq!(bench.status() == ManagedStatus::Running, lingers);
        bench.pass(1);
        assert_eq!(bench.status(), ManagedStatus::Cancelling);
    }
}

#[test]
fn a_send_to_a_worker_is_dropped_once_the_worker_is_lost() {
    let demand = crate::pool::Demand::of("pool", &aloft_spec::Task::default(), "request/0");
    let mut bench = Bench::of([Terms { demand: Some(demand), ..Terms::default() }]);
    let offer =
        aloft_optimizer::Offer { placement: spot_in("us-east-1"), resources: Default::default() };
    let (cluster, cluster_id) = ("worker".into(), "cluster".into());
    let worker = crate::pool::Worker { cluster, cluster_id, offer, nodes: 1, is_current: true };
    bench.see(0, |seen| {
        (seen.has_turn, seen.worker, seen.machines) = (true, Some(worker), Some(machines_up(0)));
    });
    bench.see(0, |seen| seen.reply = Reply::Pending);
    let send = Step::Errand(Errand::Send { task: 0, attempt: 1, repeats: 0 });
    assert_eq!(steps(&bench.job, &bench.seen), [send]);

    bench.machines(|it| it.condition = Condition::Leaving);
    assert_eq!(steps(&bench.job, &bench.seen), []);
    assert!(!bench.wants_a_turn());
    bench.see(0, |seen| seen.machines = None);
    assert!(bench.wants_a_turn());
}
