//! What a restart of the machine means for the queue.
//!
//! The head syncs a job's launch to the disk, and not its own claim to the run. A power cut can
//! therefore undo the claim of a script that has begun, and only the launch tells of that.

use crate::node::Node;
use crate::{process, run};

/// The setting that names the start of the machine during which the last daemon ran.
const MACHINE_START: &str = "machine_start";

/// Keeps whatever was launched before the machine restarted from starting now.
pub(crate) fn forbid_earlier_launches(node: &Node) {
    let present = process::machine_start();
    let last: Option<String> = node.queue.setting(MACHINE_START).ok().flatten();
    if last.as_ref() == Some(&present) && !present.is_empty() {
        return;
    }
    // With no name stored, the queue is new, or its claims were all synced.
    for record in node.queue.unfinished().iter().filter(|it| it.launched && last.is_some()) {
        if let Some(&phase) = record.phases.first() {
            run::forbid(node, record.run_id(phase));
        }
    }
    if let Err(error) = node.queue.set(MACHINE_START, &present) {
        tracing::warn!("cannot record the machine's start: {error}");
    }
}
