//! Installing an agent. A script stands in for it, whose `hash` is `cksum`'s.

use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use aloft_link::{
    Access, Agent, AgentBinaries, AgentBinary, Delivery, LinkError, ProcessShell, run_agent,
};
use aloft_testbed::skip;
use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::shells::{installed, with_home};

const BIN_DIR: &str = "~/it's a \"$dir\"/bin";
const AGENT: &str = r#"#!/bin/sh
case $1 in
  hash) cksum <"$0" | tr ' ' - ;;
  connect) echo 'skylet: no room for the node' >&2; exit 1 ;;
  *) printf '%s|' "$@"; cat ;;
esac
exit
"#;

struct Node {
    home: TempDir,
    agent: AgentBinary,
}

impl Node {
    fn new() -> Self {
        let home = tempfile::tempdir().unwrap();
        let path = home.path().join("original");
        // Larger than a pipe holds.
        fs::write(&path, format!("{AGENT}{}", "#\n".repeat(200_000))).unwrap();
        let hash = Command::new("sh").arg(&path).arg("hash").output().unwrap().stdout;
        let hash = String::from_utf8(hash).unwrap().trim().to_owned();
        let mut agent = AgentBinaries::from_file(&path).unwrap().iter().next().unwrap().clone();
        agent.hash = hash;
        Self { home, agent }
    }

    fn binaries(&self) -> AgentBinaries {
        AgentBinaries::from_iter([self.agent.clone()])
    }

    /// A login that runs `rc` first.
    fn login(&self, rc: &str) -> ProcessShell {
        self.shell(&["sh", "-c", &format!("{rc}\neval \"$0\"")])
    }

    /// A shell in which `functions` stand in for the tools of their names.
    fn with_tools(&self, functions: &str) -> ProcessShell {
        let argv = ["sh", "-c", &format!("{functions}\neval \"$0\"")];
        with_home(ProcessShell::new(argv, Delivery::Verbatim), self.home.path())
    }

    fn shell(&self, argv: &[&str]) -> ProcessShell {
        with_home(ProcessShell::new(argv, Delivery::LoginShell), self.home.path())
    }

    async fn run(&self, shell: &ProcessShell) -> Result<(), LinkError> {
        let mut agent = run_agent(shell, BIN_DIR, &self.binaries(), &["a b", "~/c"]).await?;
        agent.write_all(b"input").await.unwrap();
        agent.shutdown().await.unwrap();
        let mut output = String::new();
        agent.read_to_string(&mut output).await.unwrap();
        assert_eq!(output, format!("a b|{}/c|input", self.home.path().display()));
        Ok(())
    }

    fn stored(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.home.path().join(&BIN_DIR[2..])).into_iter().flatten();
        entries.map(|entry| entry.unwrap().path()).collect()
    }
}

#[tokio::test]
async fn the_agent_is_pushed_once_past_any_banner() {
    let node = Node::new();
    let noisy = node.login("echo Welcome; head -c 200000 /dev/zero | tee /dev/stderr; set -x");
    let inode = || node.stored()[0].metadata().unwrap().ino();
    node.run(&noisy).await.unwrap();
    let first = inode();
    node.run(&noisy).await.unwrap();
    assert_eq!(inode(), first);
}

#[tokio::test]
async fn concurrent_pushes_leave_one_whole_agent() {
    let node = Node::new();
    let shell = node.login("");
    assert_eq!(join_all((0..8).map(|_| node.run(&shell))).await, vec![Ok(()); 8]);
    assert!(matches!(&node.stored()[..], [one] if fs::read(one).unwrap() == node.agent.bytes()));
}

#[tokio::test]
async fn a_push_keeps_the_agent_that_another_stored_meanwhile() {
    for links in ["", "ln() { false; }"] {
        let node = Node::new();
        let rival = r#"chmod() {
            command chmod "$@" && cp "$2" "$aloft_agent" && command ln "$aloft_agent" ~/rival
        }"#;
        node.run(&node.with_tools(&format!("{links}\n{rival}"))).await.unwrap();
        let inode = |path: &Path| path.metadata().unwrap().ino();
        let stored: Vec<_> = node.stored().iter().map(|path| inode(path)).collect();
        assert_eq!(stored, [inode(&node.home.path().join("rival"))]);
    }
}

#[tokio::test]
async fn a_file_system_without_hard_links_is_enough() {
    let node = Node::new();
    node.run(&node.with_tools("ln() { false; }")).await.unwrap();
    assert_eq!(node.stored().len(), 1);
}

#[tokio::test]
async fn an_agent_that_a_crash_left_empty_is_replaced() {
    let node = Node::new();
    node.run(&node.login("")).await.unwrap();
    fs::write(&node.stored()[0], "").unwrap();
    node.run(&node.login("")).await.unwrap();
}

#[tokio::test]
async fn busybox_is_enough() {
    let Some(busybox) = installed("busybox") else { return };
    let (node, tools) = (Node::new(), tempfile::tempdir().unwrap());
    for tool in "sh uname mkdir find mktemp head wc chmod ln mv rm tr cat".split(' ') {
        symlink(&busybox, tools.path().join(tool)).unwrap();
    }
    symlink(installed("cksum").unwrap(), tools.path().join("cksum")).unwrap();
    node.run(&node.login("").envs([("PATH", tools.path())])).await.unwrap();
}

#[tokio::test]
async fn a_push_that_is_cut_stores_nothing() {
    let node = Node::new();
    let cut = node.shell(&["sh", "-c", "head -c 1000 | eval \"$0\""]);
    assert!(node.run(&cut).await.unwrap_err().is_unreachable());
    assert_eq!(node.stored(), Vec::<PathBuf>::new());
}

#[tokio::test]
async fn an_agent_with_the_wrong_hash_gets_no_name() {
    let mut node = Node::new();
    node.agent.hash.push('0');
    assert!(node.run(&node.login("")).await.unwrap_err().to_string().contains("damaged"));
    assert_eq!(node.stored(), Vec::<PathBuf>::new());
}

#[tokio::test]
async fn another_architecture_is_refused_by_name() {
    let mut node = Node::new();
    node.agent.arch = "sparc64";
    let error = node.run(&node.login("")).await.unwrap_err();
    let uname =
        String::from_utf8(Command::new("uname").arg("-sm").output().unwrap().stdout).unwrap();
    assert!(error.is_permanent());
    assert!(error.to_string().starts_with(&format!("The node runs `{}`", uname.trim())), "{error}");
    assert!(error.to_string().ends_with("sparc64`"), "{error}");
}

#[tokio::test]
async fn a_noexec_full_or_read_only_home_is_named_as_the_cause() {
    let node = Node::new();
    if !Command::new("unshare").args(["-rm", "true"]).status().is_ok_and(|status| status.success())
    {
        return skip("needs a mount namespace");
    }
    for (options, start, cause) in [
        ("noexec", "Cannot run the agent", "Permission denied"),
        ("size=64k", "Cannot store the agent", "No space left"),
        ("ro", "Cannot store the agent", "Read-only file system"),
    ] {
        let login = format!("mount -t tmpfs -o {options} none ~ && eval \"$0\"");
        let error =
            node.run(&node.shell(&["unshare", "-rm", "sh", "-c", &login])).await.unwrap_err();
        let message = error.to_string();
        assert!(message.starts_with(start) && message.contains(cause), "{message}");
        assert!(error.is_permanent() && error.hint().is_some());
    }
}

#[tokio::test]
async fn a_failure_to_connect_quotes_the_transport_or_the_agent() {
    let node = Node::new();
    let missing = "/no/such/ssh";
    for (shell, words) in [
        (node.login("echo 'Connection refused' >&2; exit 255"), "Connection refused"),
        (node.login("echo 'This account is not available'; exit 1"), "account is not available"),
        (node.shell(&[missing]), missing),
        (node.login(""), "no room for the node"),
    ] {
        let (bin_dir, node_dir) = (BIN_DIR.to_owned(), "~/node".to_owned());
        let access = Access { shell: Arc::new(shell), bin_dir, node_dir };
        let error = Agent::connect(&access, &node.binaries()).await.err().unwrap();
        assert!(error.is_unreachable() && error.to_string().contains(words), "{error}");
    }
}
