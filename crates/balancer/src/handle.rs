//! The server's side of a balancer: starts its process, steers it, and stops it.

use std::{
    fs, io,
    path::PathBuf,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use serde::de::DeserializeOwned;
use tokio::{
    net::UnixStream,
    process::{Child, Command},
    time::{sleep, timeout},
};

use crate::{
    Answer, Backend, Endpoint, Load, Probe, Settings,
    admin::{self, Call, Plan},
    folder::{self, Folder, absent_as_none},
    rules::duration,
};

/// This program, given this word and a folder, must call [`crate::run`].
pub const COMMAND: &str = "load-balancer";

/// How long a live balancer may take over a call that has nothing to wait for.
const PATIENCE: Duration = Duration::from_secs(30);

const POLL: Duration = Duration::from_millis(10);

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The same call will not succeed until the settings or the machine change.
    #[error("{0}")]
    Refused(String),
    #[error("The load balancer is not running")]
    NotRunning,
    #[error("The load balancer did not start ({status}): {last_words}")]
    DiedAtStart { status: ExitStatus, last_words: String },
    #[error("The load balancer does not answer")]
    Silent,
    #[error("Cannot reach the load balancer: {0}")]
    Io(#[from] io::Error),
}

/// A handle to the balancer of one service. Its process outlives the handle, and this process too.
#[derive(Debug, Clone)]
pub struct Balancer {
    folder: Folder,
}

impl Balancer {
    /// `folder` is an absolute path. Balancers in one parent folder keep off each other's ports.
    pub fn new(folder: impl Into<PathBuf>) -> Self {
        Self { folder: Folder(folder.into()) }
    }

    pub fn log(&self) -> PathBuf {
        self.folder.log()
    }

    /// Replaces the settings and the replicas, first starting the process if none runs. On
    /// return they are stored and in force: a replica that is not ready gets no further request.
    pub async fn apply(&self, settings: &Settings, backends: &[Backend]) -> Result<Endpoint> {
        let call = Call::Apply(Plan { settings: settings.clone(), backends: backends.to_vec() });
        within(PATIENCE, async { ask(self.connect_or_start().await?, &call).await }).await
    }

    pub async fn load(&self) -> Result<Load> {
        within(PATIENCE, self.call(Call::Load)).await
    }

    /// Returns as soon as a request waits for a replica.
    pub async fn until_held(&self) -> Result<()> {
        self.call(Call::UntilHeld).await
    }

    /// Probes a listed replica by the way that its requests take. An error is the balancer's own,
    /// and says nothing about the replica.
    pub async fn probe(&self, id: &str, probe: &Probe) -> Result<Answer> {
        let patience = PATIENCE + duration(probe.timeout_seconds).unwrap_or_default();
        within(patience, self.call(Call::Probe { id: id.into(), probe: probe.clone() })).await
    }

    /// In the OpenMetrics text format.
    pub async fn metrics(&self) -> Result<String> {
        within(PATIENCE, self.call(Call::Metrics)).await
    }

    /// Ends the process, if there is one, and removes its folder.
    pub async fn stop(&self) -> Result<()> {
        within(PATIENCE, async {
            while let Some(lock) = absent_as_none(self.folder.try_lock())? {
                if lock.is_some() {
                    return Ok(self.folder.remove()?);
                }
                // It may not listen yet, or any more. The lock tells when it has gone.
                let _: Result<()> = self.call(Call::Stop).await;
                sleep(POLL).await;
            }
            Ok(())
        })
        .await
    }

    /// Ends a process that shares the folder from another machine, if there is one. The next keeps
    /// its port.
    pub async fn disown(&self) -> io::Result<()> {
        if self.folder.remove_lock()? {
            sleep(2 * crate::process::FILE_CHECK).await;
        }
        Ok(())
    }

    async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        ask(self.connect().await?.ok_or(Error::NotRunning)?, &call).await
    }

    async fn connect(&self) -> io::Result<Option<UnixStream>> {
        match async { UnixStream::connect(self.folder.socket()?).await }.await {
            Err(error) if error.kind() == io::ErrorKind::ConnectionRefused => Ok(None),
            result => absent_as_none(result),
        }
    }

    async fn connect_or_start(&self) -> Result<UnixStream> {
        let mut child: Option<Child> = None;
        loop {
            if let Some(socket) = self.connect().await? {
                return Ok(socket);
            }
            match child.as_mut().map(Child::try_wait).transpose()? {
                Some(None) => {}
                Some(Some(status)) if !status.success() => return Err(self.died(status)),
                // There was no child, or it gave way to another balancer.
                _ => child = self.start_unless_running()?,
            }
            sleep(POLL).await;
        }
    }

    fn start_unless_running(&self) -> io::Result<Option<Child>> {
        self.folder.create()?;
        if self.folder.try_lock()?.is_none() {
            return Ok(None);
        }
        let log = folder::append(&self.log())?;
        let mut command = Command::new(aloft_link::own_program()?);
        command.arg(COMMAND).arg(&self.folder.0).current_dir("/");
        command.stdin(Stdio::null()).stdout(log.try_clone()?).stderr(log).spawn().map(Some)
    }

    fn died(&self, status: ExitStatus) -> Error {
        let log = fs::read_to_string(self.log()).unwrap_or_default();
        Error::DiedAtStart { status, last_words: log.lines().last().unwrap_or_default().into() }
    }
}

async fn ask<T: DeserializeOwned>(mut socket: UnixStream, call: &Call) -> Result<T> {
    admin::send(&mut socket, call).await?;
    admin::receive::<Result<T, String>>(&mut socket).await?.map_err(Error::Refused)
}

async fn within<T>(patience: Duration, call: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(patience, call).await.unwrap_or(Err(Error::Silent))
}
