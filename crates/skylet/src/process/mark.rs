//! A mark that every descendant of a process inherits.
//!
//! The mark is the soft value of `RLIMIT_LOCKS`, a limit that Linux has ignored since 2.4.25.
//! Unlike a session, a parent or a variable, it survives `setsid`, double forks, `env -i` and the
//! death of any supervisor, and unlike a control group it needs no privilege.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::{note, vault};

const TAG_NOTE: &str = "tag";
const TAG_BITS: u32 = 40;
const SERIAL_BITS: u32 = 23;

/// A random number that tells one node's processes from another's on the same machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct NodeTag(u64);

impl NodeTag {
    pub(crate) fn read(folder: &Folder) -> Option<Self> {
        note::read(&folder.private(TAG_NOTE))
    }

    /// Like [`Self::read`], but tells a node that has no tag from one that cannot be read.
    pub(crate) fn look_up(folder: &Folder) -> io::Result<Option<Self>> {
        note::look_up(&folder.private(TAG_NOTE))
    }

    pub(crate) fn read_or_create(folder: &Folder) -> io::Result<Self> {
        if let Some(tag) = Self::read(folder) {
            return Ok(tag);
        }
        // With the top bit set, no limit that a person would choose looks like a mark.
        let random = u64::from_ne_bytes(vault::random()?);
        let tag = Self(random >> (u64::BITS - TAG_BITS) | 1 << (TAG_BITS - 1));
        note::create(&folder.private(TAG_NOTE), &tag)?;
        Self::read(folder).ok_or_else(|| io::Error::other("the node's tag is damaged"))
    }

    /// The mark of the agent's own processes.
    pub(crate) fn agent_mark(self) -> Mark {
        Mark(self.0 << SERIAL_BITS)
    }

    /// The mark of all that people start over SSH.
    pub(crate) fn login_mark(self) -> Mark {
        Mark(self.0 << SERIAL_BITS | 1)
    }

    /// The mark of one run on this node.
    pub(crate) fn run_mark(self, serial: u64) -> Mark {
        Mark(self.0 << SERIAL_BITS | (2 + serial % ((1 << SERIAL_BITS) - 2)))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Mark(u64);

impl Mark {
    /// For a process that several nodes of a machine rely on. Ending any of them spares it.
    pub(crate) const COMMON: Self = Self(1 << (TAG_BITS + SERIAL_BITS - 1));

    /// Finds the mark in the text of `/proc/<pid>/limits`.
    pub(super) fn parse(limits: &str) -> Option<Self> {
        let (_, rest) = limits.split_once("Max file locks")?;
        rest.split_whitespace().next()?.parse().ok().map(Self)
    }

    pub(super) fn tag(self) -> NodeTag {
        NodeTag(self.0 >> SERIAL_BITS)
    }

    /// Gives the caller this mark for as long as `start` takes, so that what it starts inherits it.
    pub(super) fn while_worn<T>(self, start: impl FnOnce() -> T) -> T {
        let own = getrlimit(Resource::Locks);
        let _ = setrlimit(Resource::Locks, Rlimit { current: Some(self.0), ..own });
        let started = start();
        let _ = setrlimit(Resource::Locks, own);
        started
    }

    /// Makes `command` start with this mark. Where a hard limit forbids that, its processes are
    /// found only as descendants of their supervisor.
    #[allow(unsafe_code)]
    pub(crate) fn put_on(self, command: &mut Command) {
        let limit = Rlimit { current: Some(self.0), ..getrlimit(Resource::Locks) };
        // SAFETY: the closure makes one system call, and neither allocates nor locks.
        unsafe { command.pre_exec(move || setrlimit(Resource::Locks, limit).or(Ok(()))) };
    }
}
