//! Starting a node's processes so that they can be found again, and ending them.

mod load;
mod mark;
mod spawn;
mod table;

use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{fs, io, mem, ptr, thread};

pub(crate) use load::load;
pub(crate) use mark::{Mark, NodeTag};
use rustix::io::Errno;
use rustix::process::Signal;
pub(crate) use spawn::spawn_isolated;
pub(crate) use table::ProcessId;
use table::Table;

use crate::folder::Folder;

/// How long a process has between TERM and KILL.
const GRACE: Duration = Duration::from_secs(5);

/// Differs for each start of the machine. Empty where the system does not tell.
pub(crate) fn machine_start() -> String {
    fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}

/// Ends every process of the node: jobs, what they left behind, logins, and the agent itself.
/// Spares only the caller and its ancestors. Blocks until the rest are gone.
pub(crate) fn end_all(node_dir: &Path) -> io::Result<()> {
    if let Some(tag) = NodeTag::look_up(&Folder::new(node_dir)?)? {
        end_node(tag);
    }
    Ok(())
}

/// Like [`end_all`], for a node whose folder may be gone.
pub(crate) fn end_node(tag: NodeTag) {
    end(|table| table.families(|process| process.belongs_to(tag)));
}

/// Ends the node's jobs, what they left behind, and logins. Spares the agent's own processes,
/// which may be carrying the very call that asked for this.
pub(crate) fn end_users(tag: NodeTag) {
    end(|table| {
        let mut found = table.families(|process| process.belongs_to(tag));
        found.retain(|&id| table.mark_of(id) != Some(tag.agent_mark()));
        found
    });
}

/// Ends all that a run started, and blocks until it is gone.
///
/// The supervisor is spared, so that it saves the last output. It then leaves by itself.
pub(crate) fn end_run(mark: Mark, supervisor: Option<ProcessId>) {
    end(|table| of_run(table, mark, supervisor));
}

/// Sends TERM to all that a run started, and blocks until it is gone or `patience` has run out.
pub(crate) fn ask_run_to_end(mark: Mark, supervisor: Option<ProcessId>, patience: Duration) {
    let (start, left) = (Instant::now(), || of_run(&Table::read(), mark, supervisor));
    left().into_iter().for_each(|process| _ = process.signal(Signal::TERM));
    while start.elapsed() < patience && !left().is_empty() {
        thread::sleep(GRACE / 100);
    }
}

fn of_run(table: &Table, mark: Mark, supervisor: Option<ProcessId>) -> Vec<ProcessId> {
    let mut found =
        table.families(|process| process.mark == Some(mark) || Some(process.id) == supervisor);
    found.retain(|&id| Some(id) != supervisor);
    found
}

/// Ends all that descends from the caller, and blocks until it is gone.
pub(crate) fn end_descendants() {
    let caller = ProcessId::current();
    end(|table| table.families(|process| Some(process.id) == caller));
}

/// Sends TERM to what `select` finds, and KILL to what it still finds after the grace period.
fn end(select: impl Fn(&Table) -> Vec<ProcessId>) {
    let start = Instant::now();
    // TERM goes out only once, so that the commands of a handler can finish.
    for process in select(&Table::read()) {
        // A stopped process handles no signal until it is continued.
        let _ = process.signal(Signal::TERM).and_then(|()| process.signal(Signal::CONT));
    }
    let mut beyond_reach = Vec::new();
    loop {
        let mut left = select(&Table::read());
        left.retain(|process| !beyond_reach.contains(process));
        if left.is_empty() {
            return;
        }
        if start.elapsed() >= GRACE {
            beyond_reach.extend(left.into_iter().filter(|&process| !kill(process)));
        }
        thread::sleep((start.elapsed() / 4).clamp(Duration::from_millis(2), GRACE / 25));
    }
}

/// Returns false for a process that this user has no way to kill.
fn kill(process: ProcessId) -> bool {
    if process.signal(Signal::KILL) != Err(Errno::PERM) {
        return true;
    }
    // A job started it with sudo, which passes TERM on but cannot pass KILL on.
    let mut sudo = Command::new("sudo");
    sudo.args(["-n", "kill", "-KILL", &process.pid.to_string()]).stdin(Stdio::null());
    let killed = sudo.status().is_ok_and(|status| status.success());
    if !killed {
        tracing::warn!("process {} belongs to another user and cannot be ended", process.pid);
    }
    killed
}

/// A command that runs this very build of the agent, even if its file was replaced since.
pub(crate) fn own_command(role: &str, folder: &Folder) -> Command {
    let mut command = Command::new("/proc/self/exe");
    command.arg0("skylet").arg(role).arg(folder.root()).current_dir("/");
    command
}

/// Makes `command` start in a session of its own, with default signal handling.
#[allow(unsafe_code)]
pub(crate) fn isolate(command: &mut Command) {
    let highest_signal = libc::SIGRTMAX();
    let reset = move || {
        // SAFETY: these calls are async-signal-safe. All zeros is the default action in every
        // layout, and an empty signal set.
        unsafe {
            for signal in 1..=highest_signal {
                // The C library would refuse two signals that its own `posix_spawn` leaves ignored.
                libc::syscall(libc::SYS_rt_sigaction, signal, &[0u64; 4], 0usize, size_of::<u64>());
            }
            libc::sigprocmask(libc::SIG_SETMASK, &mem::zeroed(), ptr::null_mut());
        }
        rustix::process::setsid()?;
        Ok::<_, io::Error>(())
    };
    // SAFETY: the closure neither allocates nor locks.
    unsafe { command.pre_exec(reset) };
}
