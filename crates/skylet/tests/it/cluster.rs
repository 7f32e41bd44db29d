//! A cluster of real agents, each in a folder of its own on this machine.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use aloft_link::protocol::{
    ClusterInfo, Job, JobId, JobSpec, JobStatus, Join, LogQuery, Member, NodeConfig, NodeStatus,
    StatusQuery, Tenancy,
};
use aloft_link::{Agent, LinkError, LogStream};
use aloft_testbed::{Process, Signal, eventually};
use futures_util::TryStreamExt;
use tempfile::TempDir;
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;
use tokio::runtime::Runtime;
use tokio::sync::watch;

pub(crate) const SKYLET: &str = env!("CARGO_BIN_EXE_skylet");

/// Holds a script until the test calls [`Cluster::open_gate`].
pub(crate) const GATE: &str = "until [ -e ~/gate ]; do sleep 0.02; done";

pub(crate) struct Cluster {
    pub(crate) config: NodeConfig,
    /// The command that is given `connect DIR`.
    pub(crate) launcher: Vec<String>,
    pub(crate) root: TempDir,
    runtime: Runtime,
    links: RefCell<BTreeMap<usize, Agent>>,
    /// Whether the other nodes can reach each node.
    wires: Vec<watch::Sender<bool>>,
}

/// A job of one node that runs `run`.
pub(crate) fn job(run: &str) -> JobSpec {
    static KEYS: AtomicU64 = AtomicU64::new(0);
    JobSpec {
        key: KEYS.fetch_add(1, Ordering::Relaxed).to_string(),
        name: "test".into(),
        user_name: "ada".into(),
        user_hash: "ada0".into(),
        setup: None,
        run: Some(run.into()),
        envs: BTreeMap::new(),
        secrets: BTreeMap::new(),
        num_nodes: 1,
        cpus: 0.5,
        gpus: 0.0,
        resources: "1x[CPU:1+]".into(),
        max_duration_seconds: None,
        limited_by_cost: false,
        results: None,
        git_commit: None,
        is_awaited: false,
    }
}

impl Cluster {
    pub(crate) fn new(nodes: usize) -> Self {
        Self::with(nodes, |_| {})
    }

    /// A cluster whose nodes each have `gpus` devices.
    pub(crate) fn with_gpus(nodes: usize, gpus: usize) -> Self {
        Self::with(nodes, |config| {
            for member in &mut config.members {
                member.gpus = (0..gpus).map(|index| format!("GPU-{index}")).collect();
            }
        })
    }

    pub(crate) fn with(nodes: usize, adjust: impl FnOnce(&mut NodeConfig)) -> Self {
        Self::unstarted().start(nodes, adjust)
    }

    pub(crate) fn unstarted() -> Self {
        let cluster = ClusterInfo {
            cluster_name: "c".into(),
            cloud: "local".into(),
            region: None,
            zone: None,
        };
        let config = NodeConfig {
            cluster,
            boot: 1,
            rank: 0,
            members: Vec::new(),
            authorized_keys: Vec::new(),
            tenancy: Tenancy::Shared,
            env: BTreeMap::new(),
            sudo_password: None,
            self_halt: None,
            install_conda: false,
            hooks: Vec::new(),
        };
        Self {
            config,
            launcher: vec![SKYLET.into()],
            root: tempfile::tempdir().unwrap(),
            runtime: Runtime::new().unwrap(),
            links: RefCell::default(),
            wires: Vec::new(),
        }
    }

    pub(crate) fn start(mut self, nodes: usize, adjust: impl FnOnce(&mut NodeConfig)) -> Self {
        for rank in 0..nodes {
            let address = format!("127.0.0.{}", rank + 1);
            let join = Join { address: (nodes > 1).then(|| address.clone()) };
            let mut identity = self.call(rank, async |agent| agent.join(&join).await).unwrap();
            identity.port = identity.port.map(|port| self.lay_wire(&address, port));
            self.config.members.push(Member { address, identity, cpus: None, gpus: Vec::new() });
        }
        adjust(&mut self.config);
        self.configure().unwrap();
        self
    }

    /// Sends the configuration to every member.
    pub(crate) fn configure(&self) -> Result<(), LinkError> {
        (0..self.config.members.len()).rev().try_for_each(|rank| {
            let config = NodeConfig { rank: rank as u32, ..self.config.clone() };
            self.call(rank, async |agent| agent.configure(&config).await)
        })
    }

    /// Puts a relay that can be cut in front of a node's port, and returns the relay's port.
    fn lay_wire(&mut self, address: &str, port: u16) -> u16 {
        let listener = self.wait(TcpListener::bind((address, 0))).unwrap();
        let relay = listener.local_addr().unwrap();
        let (wire, up) = watch::channel(true);
        self.wires.push(wire);
        self.runtime.spawn(async move {
            while let Ok((mut near, _)) = listener.accept().await {
                let mut up = up.clone();
                tokio::spawn(async move {
                    let mut far = TcpStream::connect((relay.ip(), port)).await?;
                    near.set_nodelay(true).and(far.set_nodelay(true))?;
                    tokio::select! {
                        biased;
                        _ = up.wait_for(|&up| !up) => Ok((0, 0)),
                        copied = tokio::io::copy_bidirectional(&mut near, &mut far) => copied,
                    }
                });
            }
        });
        relay.port()
    }

    /// Cuts a worker off from the head, and waits until the head knows.
    pub(crate) fn cut(&self, rank: usize) {
        self.wires[rank].send_replace(false);
        eventually("silence", || self.status().silent_ranks.contains(&(rank as u32)).then_some(()));
    }

    pub(crate) fn mend(&self, rank: usize) {
        self.wires[rank].send_replace(true);
    }

    /// Longer than the path of a socket may be, and awkward for a shell.
    pub(crate) fn dir(&self, rank: usize) -> PathBuf {
        self.root.path().join(format!("{}/node's {rank}", "long".repeat(30)))
    }

    pub(crate) fn home(&self, rank: usize) -> PathBuf {
        self.dir(rank).join("home")
    }

    pub(crate) fn wait<T>(&self, work: impl Future<Output = T>) -> T {
        let bounded = async { tokio::time::timeout(Duration::from_secs(120), work).await };
        self.runtime.block_on(bounded).expect("an answer in two minutes")
    }

    /// Does `work` in the background.
    pub(crate) fn spawn<T: Send + 'static>(&self, work: impl Future<Output = T> + Send + 'static) {
        self.runtime.spawn(work);
    }

    pub(crate) fn agent(&self, rank: usize) -> Result<Agent, LinkError> {
        if let Some(agent) = self.links.borrow().get(&rank) {
            return Ok(agent.clone());
        }
        let mut command = Command::new(&self.launcher[0]);
        command.args(&self.launcher[1..]).arg("connect").arg(self.dir(rank));
        command.env("HOME", self.root.path()).env("OF_THE_AGENT", "inherited");
        let agent = self.wait(async {
            let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
            Agent::over(tokio::io::join(child.stdout.unwrap(), child.stdin.unwrap())).await
        })?;
        self.links.borrow_mut().insert(rank, agent.clone());
        Ok(agent)
    }

    /// Makes a call as the server does: again on a new link, for as long as links break.
    pub(crate) fn call<T>(
        &self,
        rank: usize,
        call: impl AsyncFn(&Agent) -> Result<T, LinkError>,
    ) -> Result<T, LinkError> {
        eventually("an answer", || {
            match self.agent(rank).and_then(|agent| self.wait(call(&agent))) {
                Err(error) if error.is_unreachable() => {
                    self.links.borrow_mut().remove(&rank).and(None)
                }
                result => Some(result),
            }
        })
    }

    pub(crate) fn disconnect(&self) {
        self.links.borrow_mut().clear();
    }

    pub(crate) fn try_submit(&self, spec: &JobSpec) -> Result<Job, LinkError> {
        self.call(0, async |agent| agent.submit(spec).await.map(|receipt| receipt.job))
    }

    pub(crate) fn submit(&self, spec: JobSpec) -> JobId {
        self.try_submit(&spec).unwrap().id
    }

    pub(crate) fn cancel(&self, id: JobId) -> Vec<JobId> {
        self.call(0, async |agent| agent.cancel(vec![id]).await).unwrap()
    }

    pub(crate) fn status(&self) -> NodeStatus {
        self.call(0, async |agent| agent.status(StatusQuery::default()).await).unwrap()
    }

    pub(crate) fn job(&self, id: JobId) -> Job {
        self.status().jobs.into_iter().find(|job| job.id == id).unwrap()
    }

    pub(crate) fn until(&self, id: JobId, wanted: impl Fn(&Job) -> bool) -> Job {
        eventually("a job to change", || Some(self.job(id)).filter(&wanted))
    }

    pub(crate) fn ended(&self, id: JobId) -> Job {
        self.until(id, |job| job.status.is_final())
    }

    /// Runs a job that must succeed, and returns its log.
    #[track_caller]
    pub(crate) fn run(&self, spec: JobSpec) -> String {
        self.succeeded(self.submit(spec))
    }

    #[track_caller]
    pub(crate) fn succeeded(&self, id: JobId) -> String {
        let (job, log) = (self.ended(id), self.log(id));
        assert_eq!((job.status, job.reason), (JobStatus::Succeeded, None), "{log}");
        log
    }

    pub(crate) fn read_log(&self, id: JobId, query: LogQuery) -> Result<String, LinkError> {
        self.call(0, async |agent| text(agent.log(id, query).await?).await)
    }

    /// The log as far as it goes now.
    pub(crate) fn log(&self, id: JobId) -> String {
        self.read_log(id, LogQuery::default()).unwrap()
    }

    pub(crate) fn until_logged(&self, id: JobId, text: &str) {
        eventually(text, || self.log(id).contains(text).then_some(()));
    }

    pub(crate) fn open_gate(&self, rank: usize) {
        fs::write(self.home(rank).join("gate"), "").unwrap();
    }

    /// The agent's processes that have this role on one node.
    pub(crate) fn agents(&self, rank: usize, role: &str) -> Vec<Process> {
        let dir = self.dir(rank);
        let mut found = Process::all();
        found.retain(|it| it.is_skylet() && it.has_arg(role) && it.has_arg(dir.to_str().unwrap()));
        found
    }

    /// Does a `kill -9` of every process that has one of `roles` now.
    pub(crate) fn kill(&self, rank: usize, roles: &[&str]) {
        let victims: Vec<_> = roles.iter().flat_map(|role| self.agents(rank, role)).collect();
        // Otherwise one could react to the death of another.
        victims.iter().for_each(|victim| victim.signal(Signal::STOP));
        victims.iter().for_each(Process::kill);
    }

    /// Waits until a script has listed `count` processes in `~/pids`.
    pub(crate) fn listed(&self, rank: usize, count: usize) -> Vec<i32> {
        eventually("pids", || {
            let pids = fs::read_to_string(self.home(rank).join("pids")).ok()?;
            let pids: Vec<_> = pids.lines().map(|pid| pid.parse().unwrap()).collect();
            (pids.len() == count).then_some(pids)
        })
    }
}

/// Deleting a node's folder ends its agent, and all else on it.
impl Drop for Cluster {
    fn drop(&mut self) {
        let nodes = 0..self.config.members.len().max(self.wires.len());
        let keepers: Vec<_> = nodes.flat_map(|rank| self.agents(rank, "keep")).collect();
        eventually("the folder to go", || {
            let _ = fs::remove_dir_all(self.root.path());
            (!self.root.path().exists()).then_some(())
        });
        self.disconnect();
        // In a mount namespace of its own, an agent sees no deletion.
        if self.launcher[0] == "unshare" {
            keepers.iter().for_each(Process::kill);
            self.kill(0, &["daemon"]);
        }
    }
}

pub(crate) async fn text(stream: LogStream) -> Result<String, LinkError> {
    let chunks: Vec<_> = stream.bytes.try_collect().await?;
    Ok(String::from_utf8(chunks.concat()).unwrap())
}

pub(crate) fn alive(pids: &[i32]) -> usize {
    pids.iter().filter(|&&pid| Process::with_pid(pid).is_some()).count()
}

pub(crate) fn until_file(path: &Path) -> String {
    eventually("a file", || fs::read_to_string(path).ok())
}

/// A cluster of one node whose agent starts after `prepare`, in a mount namespace of its own.
/// The script finds the node's folder in `$dir`.
pub(crate) fn behind_mounts(prepare: &str) -> Option<Cluster> {
    let probe = std::process::Command::new("unshare").args(["-rm", "true"]).status();
    if !probe.is_ok_and(|status| status.success()) {
        aloft_testbed::skip("needs `unshare -rm`");
        return None;
    }
    let mut cluster = Cluster::unstarted();
    let script = format!("dir=$2; mkdir -p \"$dir\" && {prepare} && exec \"$0\" \"$@\"");
    cluster.launcher = ["unshare", "-rm", "sh", "-c", &script, SKYLET].map(String::from).into();
    Some(cluster.start(1, |_| {}))
}
