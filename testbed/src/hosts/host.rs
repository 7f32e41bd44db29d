//! One SSH host, and the things that can happen to it.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use super::held::Held;
use super::{HostSpec, Site};
use crate::gpus::fake_nvidia_smi;
use crate::run::must;
use crate::{Output, Process, Running};

/// A machine with a real sshd, and its own users, files, processes, address and host key.
pub struct Host {
    /// Its processes, while it is switched on. Declared first, so that they end first.
    system: Mutex<Option<Held>>,
    /// Its disk and its network card, which outlast a reboot.
    hardware: Held,
    spec: HostSpec,
    name: String,
    address: String,
    /// The mount point of its disk, in the namespace of `hardware`.
    disk: PathBuf,
    /// Our end of its cable.
    link: String,
    bridge: String,
    key: PathBuf,
    ssh_config: String,
}

impl Host {
    /// The user to log in as, whose UID is 1000.
    pub const USER: &str = "ubuntu";

    pub(crate) fn start(site: &Site, spec: HostSpec, number: usize, jump: Option<&Self>) -> Self {
        let name = format!("host{}-{number}", site.subnet);
        // The test has a route only to the lower half of the subnet.
        let first_address = if spec.behind_jump_host { 130 } else { 10 };
        let address = format!("10.79.{}.{}", site.subnet, first_address + number);
        let disk = site.folder.path().join(&name);
        let key = site.key();
        let (hardware, link) = assemble(site, &spec, &name, &address, &disk);

        let mut ssh_config = format!(
            "Host {name}\n  HostName {address}\n  User {}\n  IdentityFile {key:?}\n  \
             IdentitiesOnly yes\n  StrictHostKeyChecking accept-new\n  UserKnownHostsFile {:?}\n",
            Self::USER,
            key.with_file_name("known_hosts"),
        );
        if spec.behind_jump_host {
            let jump = jump.expect("the first host is the jump host");
            ssh_config += &format!("  ProxyJump {}\n{}", jump.name, jump.ssh_config);
        }
        fs::write(disk.with_extension("config"), &ssh_config).expect("write the SSH config");

        let bridge = format!("aloft{}", site.subnet);
        let system = Mutex::new(None);
        let host =
            Self { system, hardware, spec, name, address, disk, link, bridge, key, ssh_config };
        host.restore_link();
        host.reboot();
        host
    }

    /// Its host name, which is also its alias in [`Self::ssh_config`].
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its IPv4 address. sshd listens on port 22.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The private key that logs in as [`Self::USER`].
    pub fn key_file(&self) -> &Path {
        &self.key
    }

    /// Lines for `~/.ssh/config` with which `ssh NAME` works, through the jump host if need be.
    pub fn ssh_config(&self) -> &str {
        &self.ssh_config
    }

    pub(crate) fn is_behind_jump_host(&self) -> bool {
        self.spec.behind_jump_host
    }

    pub(super) fn pool_entry(&self) -> String {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let mut entry = if self.spec.behind_jump_host {
            format!("    - ip: {}\n", self.name)
        } else {
            let (address, user, key) = (&self.address, Self::USER, self.key.to_string_lossy());
            format!(
                "    - ip: {address}\n      user: {user}\n      identity_file: {}\n",
                quoted(&key)
            )
        };
        if let Some(password) = &self.spec.sudo_password {
            entry += &format!("      password: {}\n", quoted(password));
        }
        entry
    }

    /// The command `ssh HOST script`, over a connection of its own, trusting any host key.
    pub fn ssh(&self, script: &str) -> Command {
        let mut command = Command::new("ssh");
        command.arg("-F").arg(self.disk.with_extension("config")).stdin(Stdio::null());
        for option in ["BatchMode=yes", "StrictHostKeyChecking=no", "UserKnownHostsFile=/dev/null"]
        {
            command.args(["-o", option]);
        }
        command.args(["-o", "LogLevel=ERROR", &self.name, script]);
        command
    }

    /// Runs a script as the user, over SSH, whatever its exit code.
    #[track_caller]
    pub fn run(&self, script: &str) -> Output {
        self.finish(&mut self.ssh(script))
    }

    /// Runs a script as root, as if at the console: it works while the link is cut.
    #[track_caller]
    pub fn run_as_root(&self, script: &str) -> Output {
        // Just after a boot it is in the middle of an `exec`, and has no command line.
        let init = crate::eventually("the host to be switched on", || self.init()).pid.to_string();
        let mut command = Command::new("nsenter");
        command.args(["--all", "--target", &init, "sh", "-c", script]).stdin(Stdio::null());
        self.finish(command.env_clear().env("PATH", crate::world::SYSTEM_PATH))
    }

    #[track_caller]
    fn finish(&self, command: &mut Command) -> Output {
        Running::start(command, self.root().join("var/log/sshd.log")).finish()
    }

    /// Where the test finds one of the user's files, such as `~/.sky` or `/etc/hosts`. This works
    /// while the host is off, too. An absolute symlink on the way leads out of the host.
    pub fn path(&self, path: &str) -> PathBuf {
        let root = self.root().join(if self.spec.busybox { "busybox" } else { "." });
        match path.strip_prefix('~') {
            Some(rest) => root.join("home").join(Self::USER).join(rest.trim_start_matches('/')),
            None => root.join(path.trim_start_matches('/')),
        }
    }

    /// The text of the file at [`Self::path`], if it exists.
    pub fn read(&self, path: &str) -> Option<String> {
        fs::read_to_string(self.path(path)).ok()
    }

    /// The process that holds its disk and network card, and its root as that process sees it.
    pub(crate) fn hardware(&self) -> (String, PathBuf) {
        (self.hardware.pid().to_string(), self.disk.join("root"))
    }

    pub(crate) fn network_namespace(&self) -> String {
        format!("/proc/{}/ns/net", self.hardware.pid())
    }

    fn root(&self) -> PathBuf {
        format!("/proc/{}/root{}/root", self.hardware.pid(), self.disk.display()).into()
    }

    /// Its processes, sshd and its first process included. The test can signal them.
    pub fn processes(&self) -> Vec<Process> {
        let Some(namespace) = self.init().and_then(|init| init.link("ns/pid")) else {
            return Vec::new();
        };
        let mut found = Process::all();
        found.retain(|process| process.link("ns/pid").as_ref() == Some(&namespace));
        found
    }

    /// Its `skylet` processes, in any role.
    pub fn agents(&self) -> Vec<Process> {
        self.processes().into_iter().filter(Process::is_skylet).collect()
    }

    fn init(&self) -> Option<Process> {
        let parent = self.system.lock().expect("no holder panics").as_ref()?.pid().try_into().ok();
        Process::all().into_iter().find(|process| process.parent() == parent)
    }

    /// Drops every packet to and from it. Neither side is told.
    pub fn cut_link(&self) {
        must(Command::new("ip").args(["link", "set", &self.link, "nomaster"]));
    }

    /// Undoes [`Self::cut_link`].
    pub fn restore_link(&self) {
        must(Command::new("ip").args(["link", "set", &self.link, "master", &self.bridge, "up"]));
        // A search for its address that has sent its last probe would fail the next connection.
        must(Command::new("ip").args(["neighbour", "flush", "to", &self.address]));
    }

    /// Kills all its processes at once. Connections are then refused, and its files stay.
    pub fn kill(&self) {
        self.system.lock().expect("no holder panics").take();
    }

    /// Kills it, if it is on, and boots it: same files, new boot id, empty `/tmp` and `/run`.
    pub fn reboot(&self) {
        self.kill();
        let hardware = self.hardware.pid().to_string();
        let enter = ["nsenter", "--target", &hardware, "--mount", "--net", "--uts"];
        let unshare = ["unshare", "--mount", "--ipc", "--pid", "--fork", "--kill-child"];
        let wrapper = [enter, unshare].concat();
        let env = [("DISK", self.disk.as_os_str())];
        let (system, _) = Held::start(&wrapper, include_str!("boot.sh"), &env);
        *self.system.lock().expect("no holder panics") = Some(system);
    }

    /// Gives it a new host key, as reinstalling would. Open connections go on.
    pub fn replace_host_keys(&self) {
        let key = "/etc/ssh/ssh_host_ed25519_key";
        self.run_as_root(&format!("rm {key} && ssh-keygen -t ed25519 -N '' -f {key}")).ok();
    }
}

/// Makes a host's disk and network card. Also returns the name of our end of its cable.
fn assemble(
    site: &Site,
    spec: &HostSpec,
    name: &str,
    address: &str,
    disk: &Path,
) -> (Held, String) {
    let flag = |on: bool| OsStr::new(if on { "1" } else { "" });
    let nvidia_smi = spec.gpus.as_ref().map(|(count, name)| fake_nvidia_smi(*count, name));
    let public_key = site.key().with_extension("pub");
    let env = [
        ("CACHE", site.cache.as_os_str()),
        ("DISK", disk.as_os_str()),
        ("PUBLIC_KEY", public_key.as_os_str()),
        ("NAME", name.as_ref()),
        ("ADDRESS", address.as_ref()),
        ("LOGIN", Host::USER.as_ref()),
        ("NVIDIA_SMI", nvidia_smi.as_deref().unwrap_or_default().as_ref()),
        ("SUDO_PASSWORD", spec.sudo_password.as_deref().unwrap_or_default().as_ref()),
        ("NOISY", flag(spec.noisy)),
        ("NO_PYTHON", flag(spec.without_python)),
        ("BUSYBOX", flag(spec.busybox)),
    ];
    Held::start(&["unshare", "--mount", "--net", "--uts"], include_str!("assemble.sh"), &env)
}
