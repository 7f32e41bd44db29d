//! The process that runs a script, saves its output and reaps all that it starts.
//!
//! It needs nothing of the daemon once it has its order. It stays for as long as the script has
//! descendants, so that those which are meant to live on keep a reader for their output. Only
//! then can it take another order.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;
use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, WaitOptions, WaitStatus, getpid, set_child_subreaper, setsid, wait};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::net::{UnixListener, UnixStream};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::{Exit, NOTES, Outcome, RunId, shell};
use crate::environment::Environment;
use crate::folder::{Folder, at};
use crate::logs::{self, LogFile};
use crate::process::{self, Mark, ProcessId};
use crate::runtime::unblock;
use crate::{clock, launcher, note};

/// How long output is awaited after a script's success, from a `tee` behind it for instance.
const LAST_WORDS_SECONDS: f64 = 0.5;

/// How long a supervisor goes without a daemon before it starts one.
const LONELINESS: Duration = Duration::from_secs(1);

/// What a supervisor sends to the daemon: the run's notes or log may have changed, and nothing of
/// the run is left.
const NEWS: u8 = 0;
pub(super) const FREE: u8 = 1;

/// A line of a supervisor's standard input.
#[derive(Serialize, Deserialize)]
pub(super) struct Order {
    pub(super) id: RunId,
    pub(super) script: String,
    pub(super) environment: Environment,
    pub(super) workdir: PathBuf,
    pub(super) mark: Mark,
    pub(super) log: LogFile,
    pub(super) owns_log: bool,
    pub(super) is_on_record: bool,
}

/// Carries out the orders on standard input. Standard output is the socket that daemons attach to.
pub(crate) async fn run(folder: Folder) -> io::Result<()> {
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    let socket = std::os::unix::net::UnixListener::from(io::stdout().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let socket = UnixListener::from_std(socket)?;
    let (own_id, mut deaths) = (ProcessId::current(), signal(SignalKind::child())?);
    for line in io::stdin().lines() {
        // An order that was cut short, by the death of the daemon, fails here and leaves no trace.
        let order: Order = serde_json::from_str(&line?)?;
        if !note::create(&order.id.claim_note(&folder), &own_id)? {
            break;
        }
        if !order.is_on_record {
            // A claim that a power cut undid would let the script start a second time.
            File::open(folder.private(NOTES))?.sync_all()?;
        }
        match carry_out(&folder, &order, &socket, &mut deaths).await {
            Some(daemon) => _ = rustix::io::write(daemon, &[FREE]),
            None => return launcher::revive(&folder),
        }
    }
    Ok(())
}

/// Returns the daemon that is attached at the end.
async fn carry_out(
    folder: &Folder,
    order: &Order,
    socket: &UnixListener,
    deaths: &mut Signal,
) -> Option<UnixStream> {
    let (news, mut daemon) = (Notify::new(), None);
    let mut supervisor = Supervisor::new(folder, order, &news);
    tokio::select! {
        biased;
        () = report(folder, socket, &news, &mut daemon) => {}
        result = supervisor.supervise(deaths) => {
            if let Err(error) = result {
                supervisor.conclude(Exit::Unstartable(error.to_string()));
            }
        }
    }
    supervisor.close_log();
    daemon
}

/// Tells the attached daemon whenever there is news, and starts a daemon if there is none.
async fn report(
    folder: &Folder,
    socket: &UnixListener,
    news: &Notify,
    attached: &mut Option<UnixStream>,
) {
    loop {
        let Ok(Ok((daemon, _))) = timeout(LONELINESS, socket.accept()).await else {
            revive_daemon(folder.clone()).await;
            continue;
        };
        let (daemon, mut byte) = (attached.insert(daemon), [0]);
        loop {
            // A full socket means that the daemon has news to read already.
            let _ = rustix::io::write(&*daemon, &[NEWS]);
            tokio::select! {
                () = news.notified() => {}
                _ = daemon.read(&mut byte) => break,
            }
        }
        *attached = None;
    }
}

async fn revive_daemon(folder: Folder) {
    let revived = unblock(move || {
        // Adopting the daemon would make it part of the job. An orphan of the job that slips
        // away in this moment still carries its mark.
        set_child_subreaper(None)?;
        let revived = launcher::revive(&folder);
        set_child_subreaper(Some(getpid()))?;
        revived
    });
    if let Err(error) = revived.await {
        tracing::warn!("cannot start a new daemon: {error}");
    }
}

struct Supervisor<'a> {
    folder: &'a Folder,
    order: &'a Order,
    news: &'a Notify,
    /// Where output goes now. Opened at the first byte.
    sink: Option<File>,
    /// The log is complete, and further output is that of processes left in the background.
    log_closed: bool,
    cut: bool,
}

impl<'a> Supervisor<'a> {
    fn new(folder: &'a Folder, order: &'a Order, news: &'a Notify) -> Self {
        Self { folder, order, news, sink: None, log_closed: false, cut: false }
    }

    /// Returns once the script and all of its descendants have ended.
    async fn supervise(&mut self, deaths: &mut Signal) -> io::Result<()> {
        let (script, mut output) = self.start()?;
        let mut buffer = Vec::with_capacity(64 << 10);
        let mut output_open = true;
        // A success is held back until the output has ended, or until this time.
        let mut succeed_at = None;
        let mut alone = false;
        while !alone {
            tokio::select! {
                read = output.read_buf(&mut buffer), if output_open => match read {
                    Ok(1..) => self.write(buffer.drain(..).as_slice()),
                    _ => output_open = false,
                },
                _ = deaths.recv() => {
                    let exit;
                    (exit, alone) = reap(script);
                    match exit {
                        Some(Exit::Code(0)) => succeed_at = Some(clock::now() + LAST_WORDS_SECONDS),
                        // The daemon now ends the other processes, whose last words are logged.
                        Some(failure) => self.conclude(failure),
                        None => {}
                    }
                }
                () = clock::sleep_until(succeed_at) => {}
            }
            if succeed_at.take_if(|time| alone || !output_open || clock::now() >= *time).is_some() {
                self.drain(&output);
                self.close_log();
                self.conclude(Exit::Code(0));
            }
        }
        self.drain(&output);
        Ok(())
    }

    fn start(&self) -> io::Result<(Pid, pipe::Receiver)> {
        let Order { script, environment, workdir, mark, .. } = self.order;
        fs::create_dir_all(workdir).map_err(at(workdir))?;
        let (reader, writer) = io::pipe()?;
        let reader = pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?;
        let (mut command, input) = shell::command(script, environment)?;
        let nowhere = File::options().write(true).open("/dev/null")?;
        let streams = [input.as_fd(), writer.as_fd(), nowhere.as_fd()];
        Ok((process::spawn_isolated(command.current_dir(workdir), streams, *mark)?, reader))
    }

    /// Saves what is in the pipe now, however much more is being written.
    fn drain(&mut self, output: &pipe::Receiver) {
        let mut bytes = vec![0; rustix::io::ioctl_fionread(output).unwrap_or(0) as usize];
        if let Ok(count @ 1..) = rustix::io::read(output, &mut bytes) {
            self.write(&bytes[..count]);
        }
    }

    /// Output that the disk does not take is dropped, since the job matters more than its log.
    fn write(&mut self, bytes: &[u8]) {
        if self.sink.is_none() {
            let log = &self.order.log;
            let opened =
                if self.log_closed { logs::append(&log.background()) } else { log.append() };
            self.sink = opened.ok();
        }
        self.cut |= self.sink.as_mut().is_none_or(|sink| sink.write_all(bytes).is_err());
        if !self.log_closed {
            self.news.notify_one();
        }
    }

    fn close_log(&mut self) {
        if !self.log_closed && self.order.owns_log {
            self.order.log.settle();
        }
        (self.log_closed, self.sink) = (true, None);
    }

    fn conclude(&self, exit: Exit) {
        let outcome = Outcome { exit, cut: self.cut };
        if let Err(error) = note::create(&self.order.id.outcome_note(self.folder), &outcome) {
            tracing::warn!("cannot record that a script {}: {error}", outcome.exit);
        }
        self.news.notify_one();
    }
}

/// Reaps the children that have ended. Returns how `script` ended, if it was among them, and
/// whether no child is left.
fn reap(script: Pid) -> (Option<Exit>, bool) {
    let mut exit = None;
    loop {
        match wait(WaitOptions::NOHANG) {
            Ok(Some((pid, status))) if pid == script => exit = exit_of(status),
            Ok(Some(_)) => {}
            other => return (exit, matches!(other, Err(Errno::CHILD))),
        }
    }
}

fn exit_of(status: WaitStatus) -> Option<Exit> {
    status.exit_status().map(Exit::Code).or_else(|| status.terminating_signal().map(Exit::Signal))
}
