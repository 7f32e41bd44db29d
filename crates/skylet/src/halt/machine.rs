//! Ends the billing of a halted node, where that takes more than ending its processes.
//!
//! A server that is connected normally gets there first. This is for when there is none, or when
//! it went away in the middle of a stop.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, Instant};

use aloft_link::protocol::{Halt, HaltEvent};
use aloft_selfhalt::{Action, Method, power_off};
use tokio::time::sleep;

use crate::folder::write_atomically;
use crate::node::Node;
use crate::process::machine_start;

/// Names the start of the machine during which the last halt began.
const MACHINE_START: &str = "halted-during";

/// Lets a server that is running notice the halt.
const SHORTEST_GRACE: Duration = Duration::from_secs(5);

/// How long a caller may go on fetching logs.
const LONGEST_GRACE: Duration = Duration::from_secs(120);

const LONGEST_PAUSE: Duration = Duration::from_secs(60);

/// How long attempts may fail before the machine is switched off, where that saves money.
const PATIENCE: Duration = Duration::from_secs(600);

/// Ties the halt that is beginning to this start of the machine.
pub(super) fn arm(node: &Node) {
    let file = node.folder.private(MACHINE_START);
    let halts_itself = node.config().is_ok_and(|config| config.self_halt.is_some());
    if halts_itself && write_atomically(&file, machine_start().as_bytes()).is_err() {
        // On a full disk. Without the file the halt counts as this start's.
        let _ = fs::remove_file(file);
    }
}

/// A machine that was started after its halt is wanted again, and waits for its configuration.
pub(super) fn is_due(node: &Node) -> bool {
    let armed = fs::read(node.folder.private(MACHINE_START));
    wanted(node).is_some() && armed.ok().is_none_or(|start| start == machine_start().as_bytes())
}

/// What the present halt asks for. A stop can turn into a teardown, and a halt can be lifted.
fn wanted(node: &Node) -> Option<(Method, Action)> {
    let action = match node.halt.borrow().as_ref()?.event {
        HaltEvent::Stop => Action::Stop,
        HaltEvent::Down => Action::Terminate,
        HaltEvent::Preemption => return None,
    };
    let method = Method::try_from(node.config().ok()?.self_halt.as_ref()?);
    Some((method.inspect_err(|failure| tracing::warn!("{failure}")).ok()?, action))
}

/// Keeps trying for as long as the machine runs and `halt` stands.
pub(super) async fn halt_machine(node: Arc<Node>, halt: Halt) {
    let stands = || node.halt.borrow().is_some_and(|now| now.boot == halt.boot);
    let began = Instant::now();
    sleep(SHORTEST_GRACE).await;
    // This task is an errand itself.
    while node.errands.len() > 1 && began.elapsed() < LONGEST_GRACE {
        sleep(Duration::from_secs(1)).await;
    }
    let mut pause = Duration::from_secs(1);
    while let Some((method, action)) = wanted(&node).filter(|_| stands()) {
        let Err(failure) = method.attempt(action).await else {
            sleep(LONGEST_PAUSE).await;
            continue;
        };
        tracing::warn!("cannot halt the machine: {failure}");
        if method.may_power_off() && began.elapsed() > PATIENCE {
            power_off().await.unwrap_or_else(|failure| tracing::warn!("{failure}"));
        }
        sleep(pause).await;
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}
