//! Finds a supervisor for a run. Starting one costs about as much as a short job does, so one that
//! has just come free is asked first.

use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Stdio;
use std::sync::Mutex;
use std::{fs, io};

use tokio::process::ChildStdin;

use super::RunId;
use crate::folder::Folder;
use crate::process;
use crate::runtime::lock;

/// The supervisors that wait for an order, each with its last run, whose name its socket still has.
#[derive(Default)]
pub(super) struct Spares(Mutex<Vec<(RunId, ChildStdin)>>);

impl Spares {
    /// Returns the supervisor's input, and a connection to its socket. It holds the run's socket
    /// before it has an order, so the next daemon can never miss it.
    pub(super) fn hire(&self, folder: &Folder, id: RunId) -> io::Result<(ChildStdin, UnixStream)> {
        let name = id.socket();
        while let Some((last, input)) = lock(&self.0).pop() {
            if fs::rename(folder.private(&last.socket()), folder.private(&name)).is_ok()
                && let Ok(Some(stream)) = folder.connect(&name)
            {
                return Ok((input, stream));
            }
        }
        let socket = folder.bind(&name)?;
        let stream = folder.connect(&name)?.ok_or(io::ErrorKind::ConnectionRefused)?;
        let mut command = process::own_command("supervise", folder);
        command.stdin(Stdio::piped()).stdout(OwnedFd::from(socket));
        // It leaves the session by itself. Doing that here would take a copy of the whole daemon.
        let mut supervisor = tokio::process::Command::from(command).spawn()?;
        let input = supervisor.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        tokio::spawn(async move { supervisor.wait().await });
        Ok((input, stream))
    }

    pub(super) fn keep(&self, last: RunId, input: ChildStdin) {
        lock(&self.0).push((last, input));
    }

    /// Each leaves at the end of its input.
    pub(super) fn dismiss(&self, folder: &Folder) {
        for (last, _) in lock(&self.0).drain(..) {
            let _ = fs::remove_file(folder.private(&last.socket()));
        }
    }
}
