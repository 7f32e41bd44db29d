//! The variables that jobs, hooks and logins start with.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use aloft_link::protocol::{NodeConfig, Tenancy};
use serde::{Deserialize, Serialize};

use crate::folder::Folder;
use crate::{config, userenv};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// These describe the login that happened to start the agent.
const OF_THE_LOGIN: &[&str] =
    &["_", "OLDPWD", "PWD", "SHLVL", "SSH_AUTH_SOCK", "SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY"];

/// A whole environment. It may hold secrets, so it has no `Debug`.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Environment {
    vars: BTreeMap<String, String>,
    /// The variables that `~/.bashrc` does not get to change.
    pinned: BTreeSet<String>,
}

impl Environment {
    /// What every process of the user's starts from on this node.
    pub(crate) fn of_node(folder: &Folder, config: &NodeConfig) -> Self {
        let mut this = Self { vars: BTreeMap::new(), pinned: BTreeSet::new() };
        static USER: LazyLock<String> = LazyLock::new(user_name);
        this.set("PATH", DEFAULT_PATH);
        this.set("LANG", "C.UTF-8");
        this.set("LOGNAME", &*USER);
        this.set("USER", &*USER);
        // A container image's ENV reaches the agent, and must reach jobs too. On a shared
        // machine the agent's environment is somebody's own, credentials and all.
        if config.tenancy == Tenancy::Dedicated {
            this.vars.extend(inherited());
        }
        let shell = this.find_program("bash").unwrap_or_else(|| "/bin/sh".into());
        this.set("SHELL", shell.to_string_lossy());
        this.set("HOME", config::home(folder, config).to_string_lossy());
        this.set("PYTHONUNBUFFERED", "1");
        this.set("SKYPILOT_CLUSTER_INFO", serde_json::json!(config.cluster).to_string());
        let devices = config.members.get(config.rank as usize).map(|member| &member.gpus[..]);
        this.show_gpus(config, devices.unwrap_or_default());
        this.vars.extend(config.env.clone());
        userenv::extend_path(&mut this, folder);
        this
    }

    /// Limits CUDA to `devices`. A machine of our own whose GPUs we do not hand out is left alone.
    pub(crate) fn show_gpus(&mut self, config: &NodeConfig, devices: &[String]) {
        let has_gpus = config.members.iter().any(|member| !member.gpus.is_empty());
        if has_gpus || config.tenancy == Tenancy::Shared {
            self.pin("CUDA_VISIBLE_DEVICES", devices.join(","));
        }
    }

    pub(crate) fn get(&self, name: &str) -> Option<&str> {
        self.vars.get(name).map(String::as_str)
    }

    pub(crate) fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.vars.insert(name.into(), value.into());
    }

    /// Sets a variable so that it wins over `~/.bashrc`.
    pub(crate) fn pin(&mut self, name: &str, value: impl Into<String>) {
        self.set(name, value);
        self.pinned.insert(name.to_owned());
    }

    pub(crate) fn pinned(&self) -> impl Iterator<Item = &str> {
        self.pinned.iter().map(String::as_str)
    }

    /// Looks for `program` on this environment's PATH, and then in the usual places.
    pub(crate) fn find_program(&self, program: &str) -> Option<PathBuf> {
        let folders = self.get("PATH").into_iter().chain([DEFAULT_PATH]).flat_map(env::split_paths);
        folders.map(|folder| folder.join(program)).find(|path| is_program(path))
    }

    /// Gives `command` these variables and no others.
    pub(crate) fn apply_to(&self, command: &mut Command) {
        command.env_clear().envs(&self.vars);
    }
}

fn is_program(path: &Path) -> bool {
    path.is_absolute()
        && path.is_file()
        && rustix::fs::access(path, rustix::fs::Access::EXEC_OK).is_ok()
}

fn inherited() -> impl Iterator<Item = (String, String)> {
    env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| !OF_THE_LOGIN.contains(&name.as_str()))
}

/// Reads `/etc/passwd` itself, since a static binary cannot load the C library's name services.
pub(crate) fn user_name() -> String {
    let uid = rustix::process::getuid().as_raw().to_string();
    let passwd = fs::read_to_string("/etc/passwd").unwrap_or_default();
    let entry = passwd.lines().find(|line| line.split(':').nth(2) == Some(&uid));
    let listed = entry.and_then(|line| line.split(':').next()).map(str::to_owned);
    listed.or_else(|| env::var("USER").ok()).unwrap_or(uid)
}
