//! How goals and the outcomes of steps change a cluster's state. No I/O and no clock.

use aloft_api::{ApiError, ErrorCode, Level};
use aloft_link::protocol::{Halt, HaltEvent};
use aloft_optimizer::Block;
use aloft_provider::{LaunchError, NodeState, Scope};
use aloft_spec::{Placement, PortRange};

use super::{
    planner::{Outcome, Step},
    record::{Attempt, Goal, Phase, QueueState, Refusal, State, Wanted},
    view::{describe, refusal_report},
};
use crate::clock::{HOUR, MINUTE, Millis, SECOND};

/// Wake-ups do the work; these checks only catch what changed behind our back.
const CHECK_INTERVAL: Millis = 5 * MINUTE;

/// The pause before `--retry-until-up` tries every place again.
const RETRY_GAP: Millis = 30 * SECOND;

/// How long a provider may keep failing before the waiting request is told so.
const PROVIDER_PATIENCE: Millis = MINUTE;

/// How long a node that its provider calls running may take to answer.
const BOOT_PATIENCE: Millis = 10 * MINUTE;

impl State {
    /// Prepares a state that was read from the store. Idle clusters are left alone at first, so
    /// that starting a server calls no cloud. `jitter` spreads their checks.
    pub(crate) fn resume(&mut self, wanted: &Wanted, now: Millis, jitter: f64) {
        let later = now + CHECK_INTERVAL + (CHECK_INTERVAL as f64 * jitter) as Millis;
        let active =
            self.queue.has_unfinished_jobs || wanted.halts_itself() || self.trouble.is_some();
        self.pace.listen_at = if active { now } else { later };
        self.pace.inspect_at = if self.phase == Phase::Broken { now } else { later };
        self.interrupt(now);
    }

    /// Records that a step was dropped. A create that was under way may yet take effect, and
    /// repeating it before listings show its nodes could make them twice.
    pub(crate) fn interrupt(&mut self, now: Millis) {
        if let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.in_flight) {
            attempt.end_call(true, now);
        }
        self.await_listings();
    }

    /// The head has taken a job. `can_wait`: a question can be left with it until there is news.
    pub(crate) fn expect_news(&mut self, can_wait: bool) {
        self.pace.has_new_job = true;
        if !can_wait || self.pace.silent {
            self.pace.listen_at = 0;
        }
    }

    /// Takes up the newest goal.
    pub(crate) fn adopt(&mut self, wanted: &Wanted, now: Millis) {
        (self.goal, self.generation, self.verdict) = (wanted.goal, wanted.generation, None);
        (self.pace.not_before, self.pace.tries, self.pace.trying_since) = (0, 0, None);
        match (wanted.goal, self.phase) {
            (Goal::Gone { .. }, Phase::Halting { down: true }) => {}
            (Goal::Gone { .. }, _) if self.booted => self.enter(Phase::Halting { down: true }, now),
            (Goal::Gone { .. }, _) => self.remove(now),
            (_, phase) if phase.is_leaving() => self.conclude(Err(vanished())),
            (Goal::Stopped, Phase::Stopped) => self.conclude(Ok(())),
            (Goal::Stopped, _) if !self.ever_up => self.remove(now),
            (Goal::Stopped, _) if self.booted => self.enter(Phase::Halting { down: false }, now),
            (Goal::Stopped, _) => self.enter(Phase::Stopping { asked: false }, now),
            (Goal::Up { .. }, _) => self.adopt_up(wanted, now),
        }
    }

    fn adopt_up(&mut self, wanted: &Wanted, now: Millis) {
        self.refusals.clear();
        let Some(attempt) = &mut self.attempt else { return };
        let intent = &mut attempt.intent;
        let ports = PortRange::merge([&intent.resources.ports[..], &wanted.ports].concat());
        let same_ports = ports == intent.resources.ports;
        let same_size = wanted.num_nodes == intent.num_nodes;
        (intent.num_nodes, intent.resources.ports) = (wanted.num_nodes, ports);
        attempt.launched &= same_ports;
        attempt.started = false;
        attempt.may_repair = true;
        match self.phase {
            // These end first, and then carry on towards the goal.
            Phase::Halting { .. } | Phase::Stopping { .. } | Phase::Removing { .. } => {}
            Phase::Up if same_size && same_ports => self.enter(Phase::Booting, now),
            Phase::Stopped => self.enter(Phase::Starting, now),
            _ => self.enter(Phase::Waiting, now),
        }
    }

    /// What must be in the store before `step` is taken.
    pub(crate) fn begin(&mut self, step: Step) {
        if let (Step::Launch | Step::Start, Some(attempt)) = (step, &mut self.attempt) {
            attempt.in_flight = true;
            attempt.calls = attempt.calls.saturating_add(1);
        }
    }

    /// Takes in the outcome of a step that began at `began`.
    pub(crate) fn apply(&mut self, step: Step, outcome: Outcome, began: Millis, now: Millis) {
        if let Some(attempt) = self.attempt.as_mut().filter(|attempt| attempt.in_flight) {
            let in_doubt = matches!(
                outcome,
                Outcome::Nodes(_) | Outcome::NotLaunched(LaunchError::OutcomeUnknown(_))
            );
            attempt.end_call(in_doubt, now);
            if matches!(outcome, Outcome::Nodes(_)) {
                attempt.started |= step == Step::Start;
                attempt.launched |= step == Step::Launch;
                attempt.may_repair &= step != Step::Launch;
            }
        }
        match outcome {
            Outcome::Done => self.done(step, began, now),
            Outcome::Placed(attempt) => self.placed(*attempt, now),
            Outcome::SignedOut(placement, error) => {
                // Each site of a live infrastructure has a login of its own.
                let is_live = aloft_catalog::capabilities(placement.cloud).listing.is_none();
                let scope = if is_live { Scope::WholeRegion } else { Scope::Cloud };
                self.refused(*placement, scope, error);
            }
            Outcome::Nodes(nodes) => self.see(nodes, began, now),
            Outcome::NotLaunched(error) => self.not_launched(error, now),
            Outcome::Booted { host_keys } => self.came_up(host_keys, now),
            Outcome::Halted(halt) => {
                self.enter(Phase::Halting { down: halt.event == HaltEvent::Down }, now)
            }
            Outcome::Heard { queue, boot, halt, silent_ranks } => {
                self.heard(queue, boot, halt, &silent_ranks, now)
            }
            Outcome::Failed(error) => self.failed(step, error, false, now),
            Outcome::Hopeless(error) => self.failed(step, error, true, now),
        }
    }

    fn done(&mut self, step: Step, began: Millis, now: Millis) {
        match (step, self.phase) {
            (Step::Archive, _) => self.queue.has_unarchived_logs = false,
            (Step::Halt(_), Phase::Halting { down: true }) => self.remove(now),
            (Step::Halt(_), _) => self.enter(Phase::Stopping { asked: false }, now),
            (Step::Stop, _) => self.phase = Phase::Stopping { asked: true },
            (Step::Terminate { .. }, Phase::Removing { failover, .. }) => {
                self.phase = Phase::Removing { asked_at: Some(began), failover };
            }
            (Step::Terminate { keep }, _) => {
                self.nodes.retain(|node| node.rank < keep);
                if self.is_coming_up() { self.enter(Phase::Waiting, now) } else { self.rest(now) }
            }
            _ => {}
        }
    }

    fn placed(&mut self, attempt: Attempt, now: Millis) {
        self.attempts = attempt.intent.owner.attempt;
        self.note(Level::Info, format!("Launching on {}.", describe(&attempt.intent.placement)));
        self.attempt = Some(attempt);
        self.enter(Phase::Launching, now);
    }

    fn not_launched(&mut self, error: LaunchError, now: Millis) {
        let (scope, cause) = match error {
            LaunchError::Refused(scope, cause) => (Some(scope), cause),
            LaunchError::Barred(scope, cause) => {
                let untouched =
                    !self.ever_up && self.attempt.as_ref().is_some_and(|it| it.calls == 1);
                self.not_launched(LaunchError::Refused(scope, cause), now);
                if untouched {
                    self.attempt = None;
                    self.enter(Phase::Placing, now);
                }
                return;
            }
            LaunchError::Throttled(cause) => {
                self.set_trouble(cause.message, Level::Progress);
                self.back_off(now);
                return;
            }
            LaunchError::OutcomeUnknown(cause) => (None, cause),
        };
        let error = ApiError::from_hinted(ErrorCode::ResourcesUnavailable, &cause);
        // The same intent makes no second set of nodes, so repeating it is the way to find out.
        if scope.is_none() && self.pace.tries < 2 {
            self.set_trouble(error.message, Level::Warning);
            self.back_off(now);
            self.await_listings();
        } else {
            self.give_up(error, scope.unwrap_or(Scope::Zone), now);
        }
    }

    fn came_up(&mut self, host_keys: Vec<String>, now: Millis) {
        if host_keys.first() != self.host_keys.first() {
            self.queue = QueueState::default();
        }
        if self.is_coming_up() {
            self.launched_at = now;
        }
        (self.host_keys, self.ever_up, self.booted) = (host_keys, true, true);
        (self.silent_since, self.queue.preempted) = (None, false);
        self.refusals.clear();
        self.enter(Phase::Up, now);
        self.note(Level::Info, "The cluster is up.");
        self.conclude(Ok(()));
    }

    fn heard(
        &mut self,
        queue: QueueState,
        boot: Option<u32>,
        halt: Option<Halt>,
        silent_ranks: &[u32],
        now: Millis,
    ) {
        let halt = halt.filter(|halt| halt.boot == self.boot);
        let preempted = halt.is_some_and(|halt| halt.event == HaltEvent::Preemption);
        let halt = halt.filter(|_| !preempted);
        if halt.is_some() && !self.queue.autostopping {
            self.note(
                Level::Info,
                "The cluster is shutting itself down, by autostop or `max_cost`.",
            );
        }
        self.queue = QueueState { autostopping: halt.is_some(), preempted, ..queue };
        self.silent_since = None;
        self.worker_silent_since =
            silent_ranks.first().map(|_| self.worker_silent_since.unwrap_or(now));
        (self.pace.silent, self.pace.tries, self.pace.trying_since) = (false, 0, None);
        (self.pace.listen_at, self.pace.has_new_job) = (now + CHECK_INTERVAL, false);
        self.trouble = None;
        match halt {
            Some(Halt { finished: true, event, .. }) => {
                self.enter(Phase::Halting { down: event == HaltEvent::Down }, now);
            }
            // The node has lost its folder, and with it its configuration.
            None if boot != Some(self.boot) => self.enter(Phase::Booting, now),
            _ if !silent_ranks.is_empty() => {
                let names: Vec<_> =
                    silent_ranks.iter().map(|rank| format!("worker{rank}")).collect();
                self.trouble = Some(format!("The head cannot reach {}", names.join(", ")));
                self.pace.inspect_at = self.pace.inspect_at.min(now + 30 * SECOND);
            }
            _ => {}
        }
    }

    fn failed(&mut self, step: Step, error: ApiError, hopeless: bool, now: Millis) {
        let waited = now - *self.pace.trying_since.get_or_insert(now);
        match self.phase {
            Phase::Placing => self.unplaced(error, now),
            // Hooks are a courtesy: a node that does not answer must still stop billing.
            Phase::Halting { .. } => {
                self.note(Level::Warning, format!("Going on without the cluster's agent: {error}"));
                self.done(step, now, now);
            }
            Phase::Up | Phase::Stopped | Phase::Broken => self.unanswered(step, &error, now),
            Phase::Removing { .. } if self.goal == (Goal::Gone { purge: true }) => {
                let warning =
                    format!("Forgetting the cluster, although its nodes may still exist: {error}");
                self.note(Level::Warning, warning);
                self.enter(Phase::Removed, now);
                self.conclude(Ok(()));
            }
            Phase::Removing { failover: true, .. } if waited < PROVIDER_PATIENCE => {
                self.retry(error, now)
            }
            Phase::Removing { .. } | Phase::Stopping { .. } => {
                if let Phase::Removing { failover, .. } = &mut self.phase {
                    *failover = false;
                }
                self.conclude(Err(still_trying(&error)));
                self.retry(error, now);
            }
            _ => {
                let slow_to_answer = step == Step::Boot && !self.booted;
                let patience = if slow_to_answer { BOOT_PATIENCE } else { PROVIDER_PATIENCE };
                if hopeless || waited >= patience {
                    return self.give_up(error, Scope::Zone, now);
                }
                self.retry(error, now);
                if step == Step::Boot {
                    // Only the provider can tell a slow node from a dead one.
                    self.phase = Phase::Waiting;
                    self.pace.not_before = self.pace.not_before.min(now + 3 * SECOND);
                }
            }
        }
    }

    fn unplaced(&mut self, error: ApiError, now: Millis) {
        let error = refusal_report(&self.refusals).unwrap_or(error);
        if self.goal == (Goal::Up { retry: true }) && !self.refusals.is_empty() {
            self.refusals.clear();
            self.wait_for_capacity(&error, now);
        } else {
            self.enter(Phase::Removed, now);
            self.conclude(Err(error));
        }
    }

    /// Unreachable is not dead: the cluster keeps its status, and both sides are asked again.
    fn unanswered(&mut self, step: Step, error: &ApiError, now: Millis) {
        let again = now + self.next_pause(SECOND, MINUTE);
        if step == Step::Observe {
            self.pace.inspect_at = again.max(now + 10 * SECOND);
            self.trouble.get_or_insert_with(|| format!("Its state could not be checked: {error}"));
        } else {
            (self.pace.silent, self.pace.listen_at) = (true, again);
            self.silent_since.get_or_insert(now);
            self.pace.inspect_at = now;
            self.trouble = Some(format!("The head does not answer: {error}"));
        }
    }

    /// Ends the present try at bringing the cluster up.
    pub(super) fn give_up(&mut self, error: ApiError, scope: Scope, now: Millis) {
        let Some(attempt) = &mut self.attempt else { return };
        if !self.ever_up {
            let placement = attempt.intent.placement.clone();
            self.refused(placement, scope, error);
            return self.enter(Phase::Removing { asked_at: None, failover: true }, now);
        }
        if self.verdict.is_none() && self.goal == (Goal::Up { retry: true }) {
            (attempt.may_repair, attempt.started) = (true, false);
            self.enter(Phase::Waiting, now);
            return self.wait_for_capacity(&error, now);
        }
        // A cluster that could not grow keeps the size that it had.
        let booted = self.host_keys.len() as u32 / attempt.intent.hosts_per_node();
        attempt.intent.num_nodes = attempt.intent.num_nodes.min(booted);
        let shrinking = self.phase == Phase::Shrinking;
        self.rest(now);
        if shrinking || self.verdict.is_some() {
            // Nobody is waiting, and looking again at once would only lead back here.
            (self.pace.listen_at, self.pace.inspect_at) = (now + MINUTE, now + MINUTE);
        }
        self.set_trouble(error.message.clone(), Level::Progress);
        self.conclude(Err(error));
    }

    fn refused(&mut self, placement: Placement, scope: Scope, error: ApiError) {
        self.note(Level::Warning, format!("{}: {error}", describe(&placement)));
        self.refusals.push(Refusal { block: block(&placement, scope), placement, error });
    }

    fn wait_for_capacity(&mut self, error: &ApiError, now: Millis) {
        self.note(Level::Progress, format!("Trying again in {} seconds.", RETRY_GAP / SECOND));
        self.trouble = Some(error.message.clone());
        self.pace.not_before = now + RETRY_GAP;
    }

    /// Goes back to what the cluster last was, and has the provider confirm it.
    fn rest(&mut self, now: Millis) {
        let stopped = !self.nodes.is_empty()
            && self.nodes.iter().all(|node| node.state == NodeState::Stopped);
        let phase = match (self.booted, stopped) {
            (true, _) => Phase::Up,
            (false, true) => Phase::Stopped,
            (false, false) => Phase::Broken,
        };
        self.enter(phase, now);
        self.pace.inspect_at = now;
    }

    pub(super) fn remove(&mut self, now: Millis) {
        if self.attempt.is_some() {
            self.enter(Phase::Removing { asked_at: None, failover: false }, now);
        } else {
            self.removed(now);
        }
    }

    pub(super) fn removed(&mut self, now: Millis) {
        self.enter(Phase::Removed, now);
        let was_wanted = matches!(self.goal, Goal::Gone { .. });
        self.conclude(if was_wanted { Ok(()) } else { Err(vanished()) });
    }

    pub(super) fn enter(&mut self, phase: Phase, now: Millis) {
        // A boot that fails leads back to waiting, and its patience must not start over.
        let same_effort = (self.phase, phase) == (Phase::Waiting, Phase::Booting)
            && self.pace.trying_since.is_some();
        if !same_effort {
            (self.pace.tries, self.pace.trying_since, self.trouble) = (0, None, None);
        }
        if matches!(phase, Phase::Stopping { .. } | Phase::Stopped) && self.phase != phase {
            // An agent that halted resumes only for a higher number.
            self.boot += 1;
        }
        if matches!(phase, Phase::Stopping { .. } | Phase::Stopped | Phase::Removing { .. }) {
            self.booted = false;
        }
        if phase.is_resting() {
            self.queue.autostopping = false;
        }
        let interval = match phase {
            Phase::Stopped => HOUR,
            Phase::Broken => MINUTE,
            _ => CHECK_INTERVAL,
        };
        (self.pace.not_before, self.pace.listen_at, self.pace.inspect_at) =
            (0, now, now + interval);
        self.pace.silent = false;
        if self.phase != phase {
            (self.phase, self.changed_at) = (phase, now);
        }
        self.await_listings();
    }

    /// Holds back a launch while the nodes of an earlier call may be missing from listings.
    fn await_listings(&mut self) {
        if let (Phase::Launching, Some(attempt)) = (self.phase, &self.attempt) {
            self.pace.not_before = self.pace.not_before.max(attempt.settles_at);
        }
    }

    /// Whether a request is waiting for the cluster to be up.
    pub(super) fn is_coming_up(&self) -> bool {
        self.verdict.is_none() && matches!(self.goal, Goal::Up { .. })
    }

    pub(super) fn conclude(&mut self, verdict: Result<(), ApiError>) {
        self.verdict.get_or_insert(verdict);
    }

    fn retry(&mut self, error: ApiError, now: Millis) {
        self.set_trouble(error.message, Level::Progress);
        self.back_off(now);
    }

    pub(super) fn back_off(&mut self, now: Millis) {
        self.pace.not_before = now + self.next_pause(SECOND / 2, MINUTE);
    }

    /// Starts at `first` and grows by half with each try, up to `longest`.
    pub(super) fn next_pause(&mut self, first: Millis, longest: Millis) -> Millis {
        let pause = first as f64 * 1.5_f64.powi(self.pace.tries.min(64) as i32);
        self.pace.tries = self.pace.tries.saturating_add(1);
        (pause as Millis).min(longest)
    }

    /// Tells the user only when the trouble is news.
    pub(super) fn set_trouble(&mut self, trouble: String, level: Level) {
        if self.trouble.as_ref() != Some(&trouble) {
            self.note(level, trouble.clone());
            self.trouble = Some(trouble);
        }
    }

    pub(super) fn note(&mut self, level: Level, message: impl Into<String>) {
        let message = message.into();
        self.last_event = Some(message.clone());
        self.notes.push((level, message));
    }
}

impl Attempt {
    fn end_call(&mut self, may_have_acted: bool, now: Millis) {
        self.in_flight = false;
        if may_have_acted {
            self.settles_at = now + self.listing_lag;
        }
    }
}

pub(super) fn block(placement: &Placement, scope: Scope) -> Block {
    match scope {
        Scope::Zone => Block::placement(placement),
        Scope::Region => Block { zone: None, ..Block::placement(placement) },
        Scope::Kind => Block { region: None, zone: None, ..Block::placement(placement) },
        Scope::WholeRegion => {
            Block { region: placement.region.clone(), ..Block::cloud(placement.cloud) }
        }
        Scope::Cloud => Block::cloud(placement.cloud),
    }
}

pub(super) fn vanished() -> ApiError {
    ApiError::new(ErrorCode::ClusterNotFound, "The cluster has been removed")
}

fn still_trying(error: &ApiError) -> ApiError {
    let message = format!("{error}\nThe cluster stays listed, and the server keeps trying.");
    ApiError { message, ..error.clone() }
}
