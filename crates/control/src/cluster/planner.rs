//! Chooses a cluster's next step. No I/O and no clock.

use aloft_api::ApiError;
use aloft_link::protocol::{Halt, HaltEvent};
use aloft_provider::{LaunchError, Node};

use super::record::{Attempt, Phase, QueueState, State, Wanted};
use crate::clock::{HOUR, Millis};

/// No wait is this long, so a time further off means that the clock was set back.
const LONGEST_WAIT: Millis = 2 * HOUR;

/// One thing to do. Each can be repeated, and dropped at any point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Step {
    Sleep {
        until: Millis,
    },
    /// Choose the best offer that has not refused.
    Place,
    Launch,
    Start,
    /// Ask the provider for the nodes.
    Observe,
    /// Connect to the agents, and tell them about each other.
    Boot,
    /// Ask the head what has changed; with `wait`, once something has.
    Listen {
        wait: bool,
    },
    /// Copy the logs of finished jobs to the server.
    Archive,
    Halt(HaltEvent),
    Stop,
    Terminate {
        keep: u32,
    },
    /// Nothing of the cluster is left.
    Forget,
}

impl Step {
    /// Whether it leaves the provider's machines as they are.
    pub(crate) fn only_watches(self) -> bool {
        matches!(self, Self::Sleep { .. } | Self::Observe | Self::Listen { .. } | Self::Archive)
    }

    /// Whether anything else that comes up should go first.
    pub(crate) fn is_idle(self) -> bool {
        matches!(self, Self::Sleep { .. } | Self::Listen { wait: true } | Self::Archive)
    }
}

/// What came of a step.
#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Outcome {
    Done,
    Placed(Box<Attempt>),
    /// The best offer is on a cloud whose credentials do not work.
    SignedOut(Box<aloft_spec::Placement>, ApiError),
    /// From a launch, a start or an observation.
    Nodes(Vec<Node>),
    NotLaunched(LaunchError),
    Booted {
        host_keys: Vec<String>,
    },
    /// The head turned out to have begun a halt of the present boot.
    Halted(Halt),
    Heard {
        queue: QueueState,
        boot: Option<u32>,
        halt: Option<Halt>,
        silent_ranks: Vec<u32>,
    },
    /// It may work next time.
    Failed(ApiError),
    /// It will not work until the user changes something.
    Hopeless(ApiError),
}

pub(crate) fn plan(state: &State, wanted: &Wanted, now: Millis) -> Step {
    if !is_due(state.pace.not_before, now) {
        return Step::Sleep { until: state.pace.not_before };
    }
    let Some(intent) = state.intent() else {
        return if state.phase == Phase::Placing { Step::Place } else { Step::Forget };
    };
    match state.phase {
        Phase::Placing => Step::Place,
        Phase::Launching => Step::Launch,
        Phase::Starting => Step::Start,
        Phase::Shrinking => Step::Terminate { keep: intent.num_hosts() },
        Phase::Booting => Step::Boot,
        Phase::Halting { down: true } => Step::Halt(HaltEvent::Down),
        Phase::Halting { down: false } => Step::Halt(HaltEvent::Stop),
        Phase::Stopping { asked: false } => Step::Stop,
        Phase::Removing { asked_at: None, .. } => Step::Terminate { keep: 0 },
        Phase::Waiting | Phase::Stopping { asked: true } | Phase::Removing { .. } => Step::Observe,
        Phase::Up => watch(state, wanted, now),
        Phase::Stopped | Phase::Broken if is_due(state.pace.inspect_at, now) => Step::Observe,
        Phase::Stopped | Phase::Broken => Step::Sleep { until: state.pace.inspect_at },
        Phase::Removed => Step::Forget,
    }
}

/// The head goes before the provider: after an autostop, it has the last of the logs.
fn watch(state: &State, wanted: &Wanted, now: Millis) -> Step {
    let State { pace, queue, .. } = state;
    let is_busy = queue.has_unfinished_jobs || pace.has_new_job;
    let expects_news = is_busy || queue.autostopping || wanted.halts_itself();
    if is_due(pace.listen_at, now) {
        Step::Listen { wait: false }
    } else if is_due(pace.inspect_at, now) {
        Step::Observe
    } else if queue.has_unarchived_logs && !pace.silent {
        Step::Archive
    } else if expects_news && !pace.silent {
        Step::Listen { wait: true }
    } else {
        Step::Sleep { until: pace.listen_at.min(pace.inspect_at) }
    }
}

fn is_due(time: Millis, now: Millis) -> bool {
    time <= now || time > now + LONGEST_WAIT
}
