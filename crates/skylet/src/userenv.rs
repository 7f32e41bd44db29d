//! What tasks expect of a node: `python`, `pip`, `uv`, `conda`, `sudo`, `ssh` and `~/sky_templates`.
//!
//! Each command is a shell script on the jobs' PATH, which uses the node's own program where it can
//! and installs one at first use where it cannot.

mod helpers;
mod shells;

use std::env;
use std::fs::{self, DirBuilder, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use aloft_link::protocol::{NodeConfig, Tenancy};
use aloft_link::quote;
pub(crate) use helpers::{askpass, locked, routes};
pub(crate) use shells::{job_script, login_shell, shell_command};

use crate::environment::Environment;
use crate::folder::{Folder, absent_as_none, at};
use crate::{config, ssh, vault};

macro_rules! script {
    ($($part:literal),+) => {
        concat!($(include_str!(concat!("userenv/scripts/", $part, ".sh"))),+)
    };
}

const BIN: &str = "bin";

/// What the shell of a job, of a remote command and of a login reads first.
const JOB_PROFILE: &str = ".job";
const COMMAND_PROFILE: &str = ".command";
const LOGIN_PROFILE: &str = ".login";

/// The files of the bin folder, by their names.
const SCRIPTS: &[(&[&str], &str)] = &[
    (&["python", "python3"], script!("common", "choose", "python")),
    (&["pip", "pip3"], script!("common", "choose", "pip")),
    (&["uv", "uvx"], script!("common", "choose", "uv")),
    (&["ssh", "scp", "sftp"], script!("common", "ssh")),
    (&[".supply"], script!("common", "choose", "supply")),
    (&[".askpass"], script!("askpass")),
    (&[JOB_PROFILE], script!("job", "profile")),
    (&[COMMAND_PROFILE], script!("profile")),
    (&[LOGIN_PROFILE], script!("login", "profile")),
];

const TEMPLATES: [(&str, &str); 2] = [
    ("ray/start_cluster", include_str!("../templates/ray/start_cluster")),
    ("ray/stop_cluster", include_str!("../templates/ray/stop_cluster")),
];

/// The paths that the node's scripts are told.
pub(crate) struct Places {
    pub(crate) agent: PathBuf,
    /// The jobs' HOME.
    pub(crate) home: PathBuf,
    /// The login's HOME, which differs on a shared machine.
    pub(crate) owner_home: PathBuf,
}

/// Writes the node's scripts and its SSH configuration.
pub(crate) fn install(folder: &Folder, config: &NodeConfig) -> io::Result<()> {
    let home = config::home(folder, config);
    let owner_home = env::var_os("HOME").map_or_else(|| home.clone(), PathBuf::from);
    let places = Places { agent: aloft_link::own_program()?, home, owner_home };
    let settings = settings(folder, config, &places, &ssh::write_config(folder, config, &places)?);
    let bin = folder.private(BIN);
    let write = |name: &str, body: &str| {
        let text = format!("#!/bin/sh\nALOFT_NAME={name}\n{settings}{body}");
        write_if_changed(&bin.join(name), &text, 0o755)
    };
    for (names, body) in SCRIPTS {
        names.iter().try_for_each(|name| write(name, body))?;
    }
    if config.sudo_password.is_some() || is_root() {
        write("sudo", script!("common", "sudo"))?;
    } else {
        absent_as_none(fs::remove_file(bin.join("sudo")))?;
    }
    // An image's HOME may be read-only, and most tasks need nothing in it.
    if let Err(error) = furnish(&places.home) {
        tracing::warn!("cannot prepare HOME: {error}");
    }
    Ok(())
}

fn furnish(home: &Path) -> io::Result<()> {
    for (name, text) in TEMPLATES {
        write_if_changed(&home.join("sky_templates").join(name), text, 0o755)?;
    }
    DirBuilder::new().recursive(true).mode(0o700).create(home.join(".ssh"))
}

/// The assignments at the top of every script. A flag is set when it is not empty.
fn settings(folder: &Folder, config: &NodeConfig, places: &Places, ssh_config: &Path) -> String {
    let paths = [
        ("AGENT", &*places.agent),
        ("NODE", folder.root()),
        ("BIN", &folder.private(BIN)),
        ("HOME", &places.home),
        ("OWNER_HOME", &places.owner_home),
        // In HOME, so that the nodes that share one also share the lock.
        ("STATE", &places.home.join(".sky/aloft/userenv")),
        ("SSH_CONFIG", ssh_config),
    ]
    .map(|(name, path)| format!("ALOFT_{name}={}\n", quote(&path.to_string_lossy())));
    let flags = [
        ("SHARED", config.tenancy == Tenancy::Shared),
        ("ROOT", is_root()),
        ("PASSWORD", config.sudo_password.is_some()),
        ("INSTALL_CONDA", config.install_conda),
    ]
    .map(|(name, set)| format!("ALOFT_{name}={}\n", if set { "yes" } else { "" }));
    paths.concat() + &flags.concat()
}

fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Puts the scripts first on PATH, and after them the folders that `pip` installs programs in.
pub(crate) fn extend_path(environment: &mut Environment, folder: &Folder) {
    let bin = folder.private(BIN);
    let [home, path] = ["HOME", "PATH"].map(|name| environment.get(name).unwrap_or_default());
    let path = format!("{}:{home}/sky-user-env/bin:{home}/.local/bin:{path}", bin.display());
    environment.set("PATH", path);
}

/// Replaces a generated file at a stroke, since a job may be reading it. Every daemon writes these
/// again, so they need not be durable.
pub(crate) fn write_if_changed(path: &Path, text: &str, mode: u32) -> io::Result<()> {
    if fs::read(path).is_ok_and(|present| present == text.as_bytes()) {
        return Ok(());
    }
    let draft = path.with_added_extension(format!("{:x}", u32::from_ne_bytes(vault::random()?)));
    let write = || {
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = OpenOptions::new().create_new(true).write(true).mode(mode).open(&draft)?;
        file.write_all(text.as_bytes())?;
        fs::rename(&draft, path)
    };
    write().map_err(at(path))
}
