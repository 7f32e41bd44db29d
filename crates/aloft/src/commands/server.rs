//! The hidden command that is the API server.

use std::{
    net::SocketAddr,
    path::{Path, PathBuf},
    process::Command,
};

use aloft_api::{Listen, TlsFiles};
use aloft_server::{Options, ServeError};

use crate::{
    context::Context,
    error::{Error, Exit, Result},
};

pub(crate) const NAME: &str = "api-server";

/// Run the API server in this process.
#[derive(clap::Args, Default)]
pub(crate) struct Args {
    /// Also take TCP connections here.
    #[arg(long)]
    listen: Option<SocketAddr>,
    /// The port's certificate chain.
    #[arg(long, requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's key.
    #[arg(long, requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Serve a team.
    #[arg(long)]
    pub(crate) deploy: bool,
    /// Make the first admin if there is none, and print the password.
    #[arg(long)]
    pub(crate) print_admin: bool,
}

impl Args {
    pub(crate) fn listening(listen: Option<Listen>) -> Self {
        let (listen, tls) = listen.map(|it| (it.address, it.tls)).unzip();
        let (tls_cert, tls_key) = tls.flatten().map(|it| (it.certificate, it.key)).unzip();
        Self { listen, tls_cert, tls_key, ..Self::default() }
    }

    /// The command that makes `program` this server.
    pub(crate) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.arg(NAME).args(self.listen.map(|address| format!("--listen={address}")));
        if let (Some(certificate), Some(key)) = (&self.tls_cert, &self.tls_key) {
            command.arg("--tls-cert").arg(certificate).arg("--tls-key").arg(key);
        }
        command
            .args(self.deploy.then_some("--deploy"))
            .args(self.print_admin.then_some("--print-admin"));
        command
    }

    pub(crate) fn run(self, context: &Context<'_>) -> Result {
        let paths = context.paths.clone();
        let beside = context.program.parent().map(ToOwned::to_owned);
        let folders: Vec<_> =
            beside.into_iter().chain([paths.state_dir().join("agents")]).collect();
        let (agents, complaints) = aloft_agents::with_those_in(&folders);
        complaints.iter().for_each(|complaint| context.printer.warning(complaint));
        let tls =
            self.tls_cert.zip(self.tls_key).map(|(certificate, key)| TlsFiles { certificate, key });
        match aloft_server::run(Options {
            deployed: self.deploy,
            prints_first_admin: self.print_admin,
            paths,
            agents,
            providers: aloft_server::providers(),
            dial: aloft_server::dial(),
            listen: self.listen.map(|address| Listen { address, tls }),
        }) {
            Ok(()) => Ok(Exit::Success),
            Err(error @ ServeError::AlreadyRunning) => Err(Error::plain(&error)
                .with_hint("Stop it with `sky api stop`")
                .with_exit(Exit::AlreadyRunning)),
            Err(error) => Err(Error::plain(&error)),
        }
    }
}
