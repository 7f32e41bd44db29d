//! A run is one script on one node: a rank's `setup` or `run`, or a hook.
//!
//! Each has a supervisor process to itself, and leaves two notes for good. The claim is written before
//! the script starts, and only its author may start it, so no script ever starts twice. The
//! outcome is written when the script has ended. A claim with no outcome and no live supervisor
//! means that the run was lost.

mod local;
mod shell;
mod spares;
pub(crate) mod supervisor;

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

pub(crate) use local::{
    Runs, adopt_supervisors, ask_to_end, dismiss_spares, end, forbid, outcome, output, start,
    started_at, unfinished,
};
use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::logs::LogName;

/// The private folder of claims and outcomes.
pub(crate) const NOTES: &str = "runs";

/// The private folder of supervisors' sockets.
pub(crate) const SOCKETS: &str = "live";

/// Names a run on its node.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct RunId {
    /// Differs between any two runs whose processes may be alive together.
    pub(crate) serial: u64,
    /// Tells this run from that of an earlier head or halt.
    pub(crate) stamp: u64,
}

impl RunId {
    fn parse(text: &str) -> Option<Self> {
        let (serial, stamp) = text.split_once('-')?;
        Some(Self { serial: serial.parse().ok()?, stamp: stamp.parse().ok()? })
    }

    /// Holds the supervisor's process id, or nothing for a run that must never start.
    fn claim_note(self, folder: &Folder) -> PathBuf {
        folder.private(&format!("{NOTES}/{self}.claim"))
    }

    fn outcome_note(self, folder: &Folder) -> PathBuf {
        folder.private(&format!("{NOTES}/{self}.outcome"))
    }

    fn socket(self) -> String {
        format!("{SOCKETS}/{self}")
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}-{}", self.serial, self.stamp)
    }
}

/// What a node is asked to run. It holds secrets, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Launch {
    pub(crate) id: RunId,
    pub(crate) script: String,
    /// These win over the node's variables and over `~/.bashrc`.
    pub(crate) vars: BTreeMap<String, String>,
    /// The devices that it may use; `None` for all of the cluster's on that node.
    pub(crate) gpus: Option<Vec<String>>,
    pub(crate) log: LogName,
    /// Whether the log is this run's alone. Otherwise the caller has begun it.
    pub(crate) owns_log: bool,
    /// Whether this node's disk already says that it may have begun, so that it is forbidden after a
    /// power cut. Otherwise its claim is synced. Only the node itself can vouch for that.
    #[serde(skip)]
    pub(crate) is_on_record: bool,
}

/// How a run ended. The names are short so that the note fits in its symlink.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Outcome {
    pub(crate) exit: Exit,
    /// Some output could not be written.
    pub(crate) cut: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Exit {
    Code(i32),
    Signal(i32),
    /// The script could not be started, for this reason.
    Unstartable(String),
    /// The supervisor died, or the machine restarted.
    Lost,
    /// The node was given notice while the script ran.
    Preempted,
}

impl Outcome {
    const LOST: Self = Self { exit: Exit::Lost, cut: false };

    pub(crate) fn is_success(&self) -> bool {
        self.exit == Exit::Code(0)
    }
}

/// Completes a sentence whose subject is the script.
impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const KILLED: i32 = 128 + libc::SIGKILL;
        match self {
            Self::Code(KILLED) => {
                write!(f, "exited with code {KILLED} (killed, perhaps for lack of memory)")
            }
            Self::Code(code) => write!(f, "exited with code {code}"),
            Self::Signal(signal) => write!(f, "was ended by signal {signal}"),
            Self::Unstartable(why) => write!(f, "could not start: {why}"),
            Self::Preempted => write!(f, "was preempted"),
            Self::Lost => write!(f, "lost its supervisor, which was killed or lost in a reboot"),
        }
    }
}
