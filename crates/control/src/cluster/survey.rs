//! What a provider's list of nodes means for a cluster. No I/O and no clock.

use aloft_api::{ApiError, ErrorCode, Level};
use aloft_provider::{Node, NodeState, Scope};

use super::{
    record::{Attempt, Pace, Phase, State},
    transition::vanished,
};
use crate::clock::{Millis, SECOND};

/// A listing, summed up. The first variant that applies is the one.
#[derive(Debug, PartialEq, Eq)]
enum Survey {
    /// There are ranks beyond the node count.
    Surplus,
    /// The cluster shut itself down for good, or the provider no longer has any of it.
    Gone,
    Stopping,
    Stopped {
        all: bool,
        head: bool,
    },
    /// A node has failed or is certainly missing; `total` if none is left that has not.
    Damaged {
        reason: String,
        total: bool,
    },
    /// Nodes are on their way, or may be.
    Pending {
        reason: Option<String>,
    },
    Running,
}

fn survey(nodes: &[Node], attempt: &Attempt, listed_at: Millis) -> Survey {
    let count = attempt.intent.num_hosts();
    let settled = listed_at >= attempt.settles_at;
    let live: Vec<_> = nodes.iter().filter(|node| node.state != NodeState::Terminating).collect();
    let with = |state: NodeState| live.iter().filter(move |node| node.state == state);
    let missing = (0..count).find(|&rank| live.iter().all(|node| node.rank != rank));
    let failures: Vec<_> = live.iter().filter_map(|node| failure(node)).collect();

    if live.iter().any(|node| node.rank >= count) {
        Survey::Surplus
    } else if with(NodeState::Retired).count() > 0 || (live.is_empty() && settled) {
        Survey::Gone
    } else if with(NodeState::Stopping).count() > 0 {
        Survey::Stopping
    } else if let stopped @ 1.. = with(NodeState::Stopped).count() {
        let head = with(NodeState::Stopped).any(|node| node.rank == 0);
        Survey::Stopped { all: stopped + failures.len() == live.len(), head }
    } else if let Some(reason) = failures.first() {
        Survey::Damaged { reason: reason.clone(), total: failures.len() == live.len() }
    } else if let Some(rank) = missing.filter(|_| settled) {
        Survey::Damaged { reason: format!("{} no longer exists", node_name(rank)), total: false }
    } else if missing.is_some() || with(NodeState::Running).count() < live.len() {
        let reason = live.iter().find_map(|node| match &node.state {
            NodeState::Pending { reason } => reason.clone(),
            _ => None,
        });
        Survey::Pending { reason }
    } else {
        Survey::Running
    }
}

fn failure(node: &Node) -> Option<String> {
    let NodeState::Failed { reason } = &node.state else { return None };
    Some(format!("{} failed: {reason}", node_name(node.rank)))
}

fn node_name(rank: u32) -> String {
    if rank == 0 { "The head".into() } else { format!("Node worker{rank}") }
}

impl State {
    /// Takes in a listing that was asked for at `listed_at`.
    pub(super) fn see(&mut self, mut nodes: Vec<Node>, listed_at: Millis, now: Millis) {
        let Some(attempt) = self.attempt.clone() else { return };
        let survey = survey(&nodes, &attempt, listed_at);
        let unsettled = listed_at < attempt.settles_at;
        // A lagging listing must not make us lose the way to nodes that we know.
        if !(unsettled && self.phase.is_resting() && nodes.len() < self.nodes.len()) {
            nodes.sort_by_key(|node| (node.rank, node.state == NodeState::Terminating));
            self.nodes = nodes;
        }
        match self.phase {
            Phase::Removing { asked_at, failover } => {
                self.see_removal(
                    asked_at.is_some_and(|at| at >= attempt.settles_at),
                    failover,
                    now,
                );
            }
            Phase::Stopping { .. } => self.see_stop(&survey, unsettled, now),
            phase if phase.is_resting() => self.see_at_rest(survey, unsettled, now),
            _ => self.see_rise(survey, &attempt, unsettled, now),
        }
    }

    fn see_rise(&mut self, survey: Survey, attempt: &Attempt, unsettled: bool, now: Millis) {
        let unavailable = |reason| ApiError::new(ErrorCode::ResourcesUnavailable, reason);
        match survey {
            Survey::Surplus => self.enter(Phase::Shrinking, now),
            // Nothing of the old cluster is left to keep, so a launch makes a new one.
            Survey::Gone | Survey::Damaged { total: true, .. } if self.ever_up => {
                self.conclude(Err(vanished()));
                self.remove(now);
            }
            Survey::Stopped { .. } if !self.is_coming_up() => {
                self.enter(Phase::Stopping { asked: false }, now)
            }
            Survey::Stopped { .. } if !attempt.started => {
                self.enter(Phase::Stopped, now);
                self.enter(Phase::Starting, now);
            }
            Survey::Gone | Survey::Damaged { .. } if attempt.may_repair && self.is_coming_up() => {
                self.enter(Phase::Launching, now);
            }
            Survey::Gone => self.give_up(
                unavailable("The nodes vanished while starting".into()),
                Scope::Zone,
                now,
            ),
            Survey::Damaged { reason, .. } => {
                let hint = "Check the image and the settings, if the reason names one. Otherwise try again";
                self.give_up(unavailable(reason).with_hint(hint), Scope::Zone, now);
            }
            Survey::Stopped { .. } if !unsettled => {
                self.give_up(unavailable("A node stopped while starting".into()), Scope::Zone, now);
            }
            Survey::Stopped { .. } | Survey::Stopping => self.await_nodes(None, now),
            Survey::Pending { reason } => self.await_nodes(reason, now),
            Survey::Running if !attempt.launched => self.enter(Phase::Launching, now),
            Survey::Running => self.enter(Phase::Booting, now),
        }
    }

    fn await_nodes(&mut self, reason: Option<String>, now: Millis) {
        if self.phase != Phase::Waiting {
            self.enter(Phase::Waiting, now);
        }
        self.pace.trying_since = None;
        self.set_trouble(reason.unwrap_or_else(|| "Waiting for the nodes".into()), Level::Progress);
        self.poll_again(now);
    }

    fn see_at_rest(&mut self, survey: Survey, unsettled: bool, now: Millis) {
        let (phase, trouble) = match survey {
            Survey::Surplus => return self.enter(Phase::Shrinking, now),
            Survey::Gone => {
                self.note(Level::Info, "The provider no longer runs the cluster.");
                return self.remove(now);
            }
            Survey::Stopped { all: true, .. } => (Phase::Stopped, None),
            // An autostop that did not reach every worker.
            Survey::Stopped { head: true, .. } if self.booted => {
                return self.enter(Phase::Stopping { asked: false }, now);
            }
            Survey::Stopped { .. } => (Phase::Broken, Some("Some of its nodes are stopped".into())),
            Survey::Damaged { reason, .. } => (Phase::Broken, Some(reason)),
            Survey::Stopping => return self.pace.inspect_at = now + 5 * SECOND,
            Survey::Pending { .. } if unsettled => return self.pace.inspect_at = now + 5 * SECOND,
            Survey::Pending { reason } => {
                (Phase::Broken, reason.or(Some("A node is restarting".into())))
            }
            Survey::Running if self.booted => (Phase::Up, None),
            Survey::Running => {
                (Phase::Broken, Some("Its nodes run but were not booted; run `sky start`".into()))
            }
        };
        let before = (self.phase, self.pace, self.queue, self.trouble.clone());
        self.enter(phase, now);
        match before {
            // The provider's word says nothing about the head's agent.
            (Phase::Up, pace, queue, silence) if phase == Phase::Up => {
                let inspect_at = self.pace.inspect_at;
                (self.pace, self.queue) = (Pace { inspect_at, ..pace }, queue);
                self.trouble = silence.filter(|_| pace.silent);
            }
            (.., known) => {
                if let Some(trouble) = trouble {
                    self.trouble = known;
                    self.set_trouble(trouble, Level::Warning);
                }
            }
        }
    }

    fn see_stop(&mut self, survey: &Survey, unsettled: bool, now: Millis) {
        match survey {
            Survey::Gone => self.remove(now),
            Survey::Stopping => self.poll_again(now),
            Survey::Stopped { all: true, .. } if !unsettled => {
                self.enter(Phase::Stopped, now);
                self.note(Level::Info, "The cluster is stopped.");
                if self.is_coming_up() {
                    self.enter(Phase::Starting, now)
                } else {
                    self.conclude(Ok(()))
                }
            }
            Survey::Damaged { reason, total: true } => {
                self.enter(Phase::Broken, now);
                self.set_trouble(reason.clone(), Level::Warning);
                self.conclude(Err(ApiError::new(ErrorCode::Unavailable, reason.clone())));
            }
            _ => {
                self.phase = Phase::Stopping { asked: false };
                self.back_off(now);
            }
        }
    }

    /// `conclusive`: the call to terminate could see everything that was ever made.
    fn see_removal(&mut self, conclusive: bool, failover: bool, now: Millis) {
        if self.nodes.iter().any(|node| node.state != NodeState::Terminating) {
            self.phase = Phase::Removing { asked_at: None, failover };
            self.back_off(now);
        } else if !self.nodes.is_empty() {
            self.poll_again(now);
        } else if !conclusive {
            self.phase = Phase::Removing { asked_at: None, failover };
            self.pace.not_before = self.attempt.as_ref().map_or(now, |attempt| attempt.settles_at);
            self.set_trouble("Making sure that no node appears late".into(), Level::Progress);
        } else if failover {
            self.attempt = None;
            self.enter(Phase::Placing, now);
        } else {
            self.removed(now);
        }
    }

    fn poll_again(&mut self, now: Millis) {
        self.pace.not_before = now + self.next_pause(SECOND / 10, 5 * SECOND);
    }
}
