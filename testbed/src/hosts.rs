//! Real SSH hosts: each an sshd in its own namespaces, on an overlay over one Debian tree.

mod held;
mod host;
mod spec;

use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

pub(crate) use self::held::Held;
pub use self::host::Host;
pub use self::spec::HostSpec;
use crate::run::must;
use crate::skip;

/// Hosts on a network of their own, as a slice of [`Host`]. They reach each other and the test,
/// and nothing else. They end when this is dropped or the test's process dies.
pub struct Hosts {
    hosts: Vec<Host>,
    site: Site,
}

impl Hosts {
    /// Boots `count` plain hosts. Skips the test where hosts cannot run.
    #[track_caller]
    pub fn start(count: usize) -> Option<Self> {
        Self::start_with(vec![HostSpec::new(); count])
    }

    /// Gives the test a route to the upper half of the subnet too, which over 117 hosts reach into.
    pub fn reach_all(&self) {
        let (bridge, own) = (format!("aloft{}", self.site.subnet), self.site.address(1));
        for (verb, prefix) in [("add", 24), ("delete", 25)] {
            must(Command::new("ip").args([
                "address",
                verb,
                &format!("{own}/{prefix}"),
                "dev",
                &bridge,
            ]));
        }
    }

    /// Boots one host for each spec. Skips the test where hosts cannot run.
    #[track_caller]
    pub fn start_with(specs: impl IntoIterator<Item = HostSpec>) -> Option<Self> {
        let site = Site::open()?;
        let mut hosts = Vec::new();
        for spec in specs {
            hosts.push(Host::start(&site, spec, hosts.len(), hosts.first()));
        }
        Some(Self { hosts, site })
    }
}

impl Deref for Hosts {
    type Target = [Host];

    fn deref(&self) -> &[Host] {
        &self.hosts
    }
}

/// The text of one pool in `~/.sky/ssh_node_pools.yaml`.
///
/// A host behind a jump host is listed by its alias, which needs its [`Host::ssh_config`].
pub fn pool_yaml(name: &str, hosts: &[Host]) -> String {
    let entries: String = hosts.iter().map(Host::pool_entry).collect();
    format!("{name}:\n  hosts:\n{entries}")
}

/// What the hosts of one test share: a bridge, a subnet and the user's key.
pub(crate) struct Site {
    pub(crate) cache: PathBuf,
    folder: TempDir,
    /// The third byte of every address.
    pub(crate) subnet: String,
    _bridge: Held,
}

impl Site {
    /// Skips the test where hosts cannot run.
    #[track_caller]
    pub(crate) fn open() -> Option<Self> {
        usable_cache().map_err(skip).ok().map(Self::new)
    }

    pub(crate) fn address(&self, last_byte: u8) -> String {
        format!("10.79.{}.{last_byte}", self.subnet)
    }

    fn new(cache: PathBuf) -> Self {
        let folder = TempDir::with_prefix("hosts").expect("create the hosts' folder");
        let (bridge, subnet) = Held::start(&[], include_str!("hosts/bridge.sh"), &[]);
        let site = Self { cache, folder, subnet, _bridge: bridge };
        must(Command::new("ssh-keygen").args(["-t", "ed25519", "-N", "", "-f"]).arg(site.key()));
        site
    }

    pub(crate) fn key(&self) -> PathBuf {
        self.folder.path().join("key")
    }
}

/// The folder with the Debian tree and the wheels, or why hosts cannot run here.
fn usable_cache() -> Result<PathBuf, &'static str> {
    if !rustix::process::geteuid().is_root() {
        return Err("SSH hosts need root");
    }
    // A default route means the machine's own network, where we must not add subnets.
    let routes = fs::read_to_string("/proc/net/route").unwrap_or_default();
    if routes.lines().any(|route| route.split('\t').nth(1) == Some("00000000")) {
        return Err("SSH hosts need the private network that scripts/test makes");
    }
    env::var_os("ALOFT_TEST_CACHE")
        .map(PathBuf::from)
        .filter(|cache| {
            ["debian", "wheels"].iter().all(|x| cache.join(x).join(".complete").exists())
        })
        .ok_or("SSH hosts need the caches that scripts/test prepares")
}
