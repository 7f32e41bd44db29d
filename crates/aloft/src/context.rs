//! What every command works with: the home, the printer, and the way to the server.

use std::{cell::RefCell, collections::BTreeMap, env, future::poll_fn, path::PathBuf};

use aloft_api::Caller;
use aloft_catalog::{Catalogs, Prices};
use aloft_openssh::KeyPair;
use aloft_server::Paths;
use aloft_spec::{Cloud, ConfigLayers, redact_command};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::{
    client::Client,
    error::{Error, Exit, Result},
    flags::ConfigFlags,
    output::Printer,
    remote,
};

/// What the server needs to fetch a private git workdir.
const GIT_VARIABLES: [&str; 2] = ["GIT_TOKEN", "GIT_SSH_KEY_PATH"];

pub(crate) struct Context<'a> {
    pub(crate) printer: &'a Printer,
    pub(crate) paths: Paths,
    /// This binary. Looked up at once, since an upgrade may replace it while we follow a log.
    pub(crate) program: PathBuf,
    /// Kept once installed, so that a Ctrl-C between two waits is not lost.
    interrupts: RefCell<Option<Signal>>,
}

/// The way to the server, and the circumstances to tell it.
pub(crate) struct Session {
    pub(crate) client: Client,
    config: ConfigLayers,
}

/// A variable of the caller's, unless it is unset or empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// A variable of the caller's, as a task file or a flag sees it: it may be empty.
pub(crate) fn lookup(name: &str) -> Option<String> {
    env::var(name).ok()
}

pub(crate) fn working_dir() -> Result<PathBuf> {
    env::current_dir().map_err(|error| {
        Error::new(format!("Cannot use the current folder: {error}"))
            .with_hint("Change to a folder that exists")
    })
}

impl<'a> Context<'a> {
    pub(crate) fn new(printer: &'a Printer) -> Result<Self> {
        let home = env::home_dir().and_then(|home| std::path::absolute(home).ok());
        let home = home.ok_or_else(|| {
            Error::new("Cannot find your home folder").with_hint("Set the variable `HOME`")
        })?;
        let program = aloft_link::own_program()
            .map_err(|error| Error::new(format!("Cannot find the `sky` program: {error}")))?;
        Ok(Self { printer, paths: Paths::new(home), program, interrupts: RefCell::default() })
    }

    /// Reads the config files and `--config`.
    pub(crate) fn config(&self, flags: &ConfigFlags) -> Result<ConfigLayers> {
        // A command that takes no task also works from a folder that has been deleted.
        let folder = env::current_dir().unwrap_or_else(|_| PathBuf::from("/"));
        Ok(ConfigLayers::load(self.paths.home(), &folder, lookup, &flags.config)?)
    }

    /// Chooses the server. The first call connects to it, and starts this machine's if need be.
    pub(crate) fn session(&self, flags: &ConfigFlags) -> Result<Session> {
        let mut config = self.config(flags)?;
        let Some(endpoint) = remote::endpoint(&config)? else {
            return Ok(Session { client: self.local_client(), config });
        };
        let server = remote::server(&self.paths, &config, endpoint)?;
        for layer in [&mut config.user, &mut config.project, &mut config.flags] {
            layer.remove(&["api_server"]);
        }
        if let Some(key) = config.flags.keep_open_settings().first() {
            return Err(Error::new(format!("`--config` cannot set `{key}` on a remote server"))
                .with_hint("Only the server's own config can; ask its admin"));
        }
        Ok(Session { client: self.local_client().calling(Some(server)), config })
    }

    /// A client of this home's server, whatever the config says.
    pub(crate) fn local_client(&self) -> Client {
        Client::local(self.paths.clone(), self.program.clone())
    }

    pub(crate) fn key_pair(&self) -> Result<KeyPair> {
        KeyPair::ensure(self.paths.state_dir()).map_err(|error| Error::new(error.to_string()))
    }

    /// The price lists of `clouds`, downloaded first if they are missing or old.
    pub(crate) async fn prices(&self, clouds: &[Cloud]) -> Prices {
        let url = variable(Catalogs::URL_VARIABLE);
        let catalogs = Catalogs::new(Catalogs::default_dir(self.paths.home()), url.as_deref());
        let refreshing = self.printer.if_slow("Downloading price lists", catalogs.refresh(clouds));
        self.printer.warnings(&refreshing.await);
        let prices = catalogs.load(clouds);
        self.printer.warnings(&prices.warnings);
        prices
    }

    /// Waits for `work`. Ctrl-C ends the wait alone, with `goes_on` and `hint` as the last words.
    pub(crate) async fn or_detach<T>(
        &self,
        goes_on: &str,
        hint: &str,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let interrupted = poll_fn(|task| {
            let mut interrupts = self.interrupts.borrow_mut();
            if interrupts.is_none() {
                // Failing this, Ctrl-C still ends only this process.
                *interrupts = signal(SignalKind::interrupt()).ok();
            }
            interrupts.as_mut().map_or(std::task::Poll::Pending, |signal| signal.poll_recv(task))
        });
        tokio::select! {
            biased;
            _ = interrupted => Err(Error::new(format!("Detached. {goes_on}"))
                .with_hint(hint)
                .with_exit(Exit::Interrupted)),
            result = work => result,
        }
    }
}

impl Session {
    /// For what hands the server a file of this machine's, or acts on this machine.
    pub(crate) fn require_own_server(&self, what: &str) -> Result<()> {
        let Some(url) = self.client.remote_url() else { return Ok(()) };
        Err(Error::new(format!("{what} needs this machine's server, and commands go to {url}"))
            .with_hint("Run it on the server's machine, or sign out with `sky api logout`"))
    }

    pub(crate) fn caller(&self) -> Caller {
        // A remote server has credentials of its own, and gets none of ours unasked.
        let mut env = BTreeMap::new();
        if !self.client.is_remote() {
            env = aloft_server::provider_variables();
            env.extend(
                GIT_VARIABLES.iter().filter_map(|name| Some(((*name).to_owned(), lookup(name)?))),
            );
        }
        let args = env::args_os().skip(1).map(|word| word.to_string_lossy().into_owned());
        let words: Vec<_> = ["sky".to_owned()].into_iter().chain(args).collect();
        Caller {
            config: self.config.clone(),
            env,
            command: Some(redact_command(&words)),
            ..Caller::default()
        }
    }
}
