//! Finding and signalling processes, through `/proc`.

use std::fs;
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process};

/// A process that was alive when it was listed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Process {
    /// Its id as the test sees it, which differs from the id on a test host.
    pub pid: i32,
    /// Its command line, which is empty for a moment while it starts another program.
    pub argv: Vec<String>,
}

impl Process {
    /// The live process with this id. A zombie does not count.
    pub fn with_pid(pid: i32) -> Option<Self> {
        let process = Self { pid, argv: strings(format!("/proc/{pid}/cmdline")) };
        // One that is starting another program has no command line, but still has its memory.
        let is_live = !process.argv.is_empty() || process.number("status", "VmSize:").is_some();
        is_live.then_some(process)
    }

    /// Every live process on the machine that has a command line.
    pub fn all() -> Vec<Self> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        entries
            .filter_map(|entry| Self::with_pid(entry.file_name().to_str()?.parse().ok()?))
            .filter(|process| !process.argv.is_empty())
            .collect()
    }

    /// Whether it is still running.
    pub fn is_alive(&self) -> bool {
        Self::with_pid(self.pid).is_some()
    }

    /// Whether it runs the agent, in any of the agent's roles.
    pub fn is_skylet(&self) -> bool {
        let program = self.argv.first().and_then(|program| program.rsplit('/').next());
        program.is_some_and(|name| name.starts_with("skylet"))
    }

    /// Whether `word` is one of its arguments.
    pub fn has_arg(&self, word: &str) -> bool {
        self.argv.iter().any(|arg| arg == word)
    }

    /// Sends a signal. A process that has ended meanwhile is no error.
    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = Pid::from_raw(self.pid) {
            let _ = kill_process(pid, signal);
        }
    }

    /// Does a `kill -9` and waits until the process is gone.
    pub fn kill(&self) {
        self.signal(Signal::KILL);
        crate::eventually("a killed process to end", || self.has_let_go().then_some(()));
    }

    /// Whether its sockets and locks are closed, which happens only when its last thread ends.
    fn has_let_go(&self) -> bool {
        fs::read_to_string(format!("/proc/{}/status", self.pid))
            .map_or(true, |status| status.contains("State:\tZ") && status.contains("Threads:\t1\n"))
    }

    /// Its proportional set size in bytes: shared pages count in part. Zero once it has ended.
    pub fn memory(&self) -> u64 {
        self.number("smaps_rollup", "Pss:").unwrap_or(0) * 1024
    }

    /// How many files, pipes and sockets it has open.
    pub fn descriptors(&self) -> usize {
        fs::read_dir(format!("/proc/{}/fd", self.pid)).map_or(0, Iterator::count)
    }

    /// The live processes that it started.
    pub fn children(&self) -> Vec<Self> {
        Self::all().into_iter().filter(|process| process.parent() == Some(self.pid)).collect()
    }

    pub(crate) fn parent(&self) -> Option<i32> {
        self.number("status", "PPid:")?.try_into().ok()
    }

    /// The values of its environment variables, as they were at its start.
    pub(crate) fn env_values(&self) -> Vec<String> {
        let variables = strings(format!("/proc/{}/environ", self.pid));
        variables.iter().filter_map(|pair| Some(pair.split_once('=')?.1.to_owned())).collect()
    }

    /// The target of a link in its `/proc` folder, such as `cwd` or `ns/net`.
    pub(crate) fn link(&self, name: &str) -> Option<PathBuf> {
        fs::read_link(format!("/proc/{}/{name}", self.pid)).ok()
    }

    fn number(&self, file: &str, label: &str) -> Option<u64> {
        let text = fs::read(format!("/proc/{}/{file}", self.pid)).ok()?;
        let text = String::from_utf8_lossy(&text);
        let value = text.lines().find_map(|line| line.strip_prefix(label))?;
        value.split_whitespace().next()?.parse().ok()
    }
}

/// The NUL-terminated strings of a file.
fn strings(path: impl AsRef<Path>) -> Vec<String> {
    let bytes = fs::read(path).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(str::to_owned).collect()
}
