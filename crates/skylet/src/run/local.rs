//! The daemon's side of the runs on its own node. Every function here can be repeated safely.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fs, io};

use aloft_link::layout;
use aloft_link::protocol::Refusal;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::ChildStdin;
use tokio::sync::watch;
use tokio::time::{sleep, timeout};

use super::spares::Spares;
use super::supervisor::{FREE, Order};
use super::{Exit, Launch, Outcome, RunId, SOCKETS};
use crate::logs::Growth;
use crate::node::Node;
use crate::process::{self, ProcessId};
use crate::runtime::{lock, unblock};
use crate::{clock, note, refusal, ssh, userenv};

/// How long a supervisor may outlast the processes that were ended under it.
const SUPERVISOR_PATIENCE: Duration = Duration::from_secs(10);

/// A shell that is only starting ignores TERM, and would have to wait for the KILL.
const INFANCY: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(crate) struct Runs {
    /// Those that have a supervisor, or are being cleaned up after.
    attached: Mutex<HashMap<RunId, Attachment>>,
    spares: Spares,
}

#[derive(Clone)]
struct Attachment {
    /// Fires when the run's notes may have changed, and closes when the supervisor is done.
    news: watch::Receiver<()>,
    growth: Growth,
    /// Its supervisor's descendants are being ended, which must not strike a later run.
    is_swept: bool,
}

impl Runs {
    fn get(&self, id: RunId) -> Option<Attachment> {
        lock(&self.attached).get(&id).cloned()
    }
}

/// Lets go of the supervisors that have no run.
pub(crate) fn dismiss_spares(node: &Node) {
    node.runs.spares.dismiss(&node.folder);
}

/// Attaches to the supervisors that earlier daemons started, and cleans up after dead ones.
pub(crate) fn adopt_supervisors(node: &Arc<Node>) {
    let sockets = fs::read_dir(node.folder.private(SOCKETS)).into_iter().flatten().flatten();
    for id in sockets.filter_map(|entry| RunId::parse(entry.file_name().to_str()?)) {
        attach(node, id, node.folder.connect(&id.socket()).ok().flatten(), Origin::Inherited);
    }
}

/// Starts a run, unless it has been started or ended before.
pub(crate) async fn start(node: &Arc<Node>, launch: &Launch) -> Result<(), Refusal> {
    let id = launch.id;
    let mut spawned = false;
    while !is_claimed(node, id) {
        match node.runs.get(id) {
            Some(mut attachment) => drop(attachment.news.changed().await),
            None if spawned => break,
            None => {
                spawn(node, &order(node, launch)?).map_err(refusal::failed)?;
                spawned = true;
            }
        }
    }
    Ok(())
}

/// Waits for the end of a run's script.
pub(crate) async fn outcome(node: &Node, id: RunId) -> Outcome {
    let ended = async {
        if let Some(mut attachment) = node.runs.get(id) {
            while noted_outcome(node, id).is_none() && attachment.news.changed().await.is_ok() {}
        }
        noted_outcome(node, id).unwrap_or(Outcome::LOST)
    };
    tokio::select! {
        biased;
        () = node.preempted.until_struck(id) => Outcome { exit: Exit::Preempted, cut: false },
        outcome = ended => outcome,
    }
}

/// The runs whose scripts have not ended.
pub(crate) fn unfinished(node: &Node) -> Vec<RunId> {
    let attached = lock(&node.runs.attached);
    attached.keys().copied().filter(|&id| noted_outcome(node, id).is_none()).collect()
}

/// Signals a run's processes, and waits for them for a while.
pub(crate) async fn ask_to_end(node: &Node, id: RunId, patience: Duration) {
    let (mark, supervisor) = (node.tag.run_mark(id.serial), supervisor_to_sweep(node, id));
    unblock(move || process::ask_run_to_end(mark, supervisor, patience)).await;
}

/// Tells when a run's log grows. `None` for a run that never began.
pub(crate) fn output(node: &Node, id: RunId) -> Option<Growth> {
    supervisor_of(node, id)?;
    Some(node.runs.get(id).map_or_else(Growth::none, |attachment| attachment.growth))
}

pub(crate) fn started_at(node: &Node, id: RunId) -> Option<f64> {
    let claim = fs::symlink_metadata(id.claim_note(&node.folder));
    claim.and_then(|claim| claim.modified()).map(clock::seconds).ok()
}

/// Ends all of a run's processes, and keeps it from starting if it has not.
pub(crate) async fn end(node: &Node, id: RunId) {
    forbid(node, id);
    node.preempted.until_grace_ends(id).await;
    if supervisor_of(node, id).is_some() && noted_outcome(node, id).is_none() {
        let age = started_at(node, id).map_or(0.0, |time| clock::now() - time);
        sleep(INFANCY.saturating_sub(Duration::from_secs_f64(age.max(0.0)))).await;
    }
    let attachment = node.runs.get(id);
    let supervisor = supervisor_to_sweep(node, id);
    let mark = node.tag.run_mark(id.serial);
    let Some(mut attachment) = attachment else {
        return unblock(move || process::end_run(mark, None)).await;
    };
    let mut gone = std::pin::pin!(async { while attachment.news.changed().await.is_ok() {} });
    // A supervisor that has only just claimed its run starts the script after the first sweep.
    let mut patience = Duration::from_millis(100);
    loop {
        unblock(move || process::end_run(mark, supervisor)).await;
        if timeout(patience, &mut gone).await.is_ok() {
            return;
        }
        patience = (patience * 2).min(SUPERVISOR_PATIENCE);
        if patience == SUPERVISOR_PATIENCE {
            // It has been stopped, or waits for a process that nobody can kill.
            let _ = supervisor.map(|supervisor| supervisor.signal(Signal::KILL));
        }
    }
}

fn order(node: &Node, launch: &Launch) -> Result<Order, Refusal> {
    let config = node.config()?;
    let mut environment = node.environment()?;
    if let Some(gpus) = &launch.gpus {
        environment.show_gpus(&config, gpus);
    }
    for (name, value) in &launch.vars {
        environment.pin(name, value);
    }
    environment.set(ssh::RUN_VARIABLE, launch.id.serial.to_string());
    Ok(Order {
        id: launch.id,
        script: userenv::job_script(&node.folder, &launch.script),
        environment,
        workdir: node.home()?.join(layout::WORKDIR),
        mark: node.tag.run_mark(launch.id.serial),
        log: node.log_file(&launch.log)?,
        owns_log: launch.owns_log,
        is_on_record: launch.is_on_record,
    })
}

fn spawn(node: &Arc<Node>, order: &Order) -> io::Result<()> {
    if order.owns_log {
        order.log.begin()?;
    }
    let mut line = serde_json::to_vec(order)?;
    line.push(b'\n');
    let (input, stream) = node.runs.spares.hire(&node.folder, order.id)?;
    attach(node, order.id, Some(stream), Origin::Own { input, line });
    Ok(())
}

/// Which daemon gives a supervisor its order.
enum Origin {
    Own {
        input: ChildStdin,
        line: Vec<u8>,
    },
    /// It may have had only part of it, and then leaves without a claim.
    Inherited,
}

fn attach(node: &Arc<Node>, id: RunId, stream: Option<UnixStream>, origin: Origin) {
    let (news, news_receiver) = watch::channel(());
    let (growth, growth_receiver) = Growth::channel();
    let attachment = Attachment { news: news_receiver, growth: growth_receiver, is_swept: false };
    lock(&node.runs.attached).insert(id, attachment);
    let node = node.clone();
    tokio::spawn(async move {
        let input = match origin {
            Origin::Own { mut input, line } => {
                // A supervisor that dies before it has read this shows as lost.
                let _ = input.write_all(&line).await;
                Some(input)
            }
            Origin::Inherited => None,
        };
        let mut growth = Some(growth);
        let pass_on = || {
            news.send_replace(());
            growth.take_if(|_| noted_outcome(&node, id).is_some_and(|end| end.is_success()));
            growth.iter().for_each(|growth| growth.send_replace(()));
        };
        let is_free = listen(stream, pass_on).await.is_some();
        if noted_outcome(&node, id).is_none() && (input.is_some() || is_claimed(&node, id)) {
            forbid(&node, id);
            let mark = node.tag.run_mark(id.serial);
            unblock(move || process::end_run(mark, None)).await;
        }
        let is_swept = lock(&node.runs.attached).remove(&id).is_some_and(|it| it.is_swept);
        match input.filter(|_| is_free && !is_swept) {
            Some(input) => node.runs.spares.keep(id, input),
            None => _ = fs::remove_file(node.folder.private(&id.socket())),
        }
    });
}

/// Passes on a supervisor's news until it is free. `None` if it hangs up without saying so.
async fn listen(stream: Option<UnixStream>, mut pass_on: impl FnMut()) -> Option<()> {
    let stream = stream.filter(|stream| stream.set_nonblocking(true).is_ok())?;
    let mut stream = tokio::net::UnixStream::from_std(stream).ok()?;
    let mut bytes = [0; 512];
    loop {
        let count = stream.read(&mut bytes).await.ok()?;
        if *bytes[..count].last()? == FREE {
            return Some(());
        }
        pass_on();
    }
}

/// Takes the run's claim, if it is still to be had.
pub(crate) fn forbid(node: &Node, id: RunId) {
    if let Err(error) = note::create(&id.claim_note(&node.folder), &None::<ProcessId>) {
        tracing::warn!("cannot record the end of a run: {error}");
    }
}

fn is_claimed(node: &Node, id: RunId) -> bool {
    started_at(node, id).is_some()
}

fn supervisor_of(node: &Node, id: RunId) -> Option<ProcessId> {
    note::read(&id.claim_note(&node.folder))?
}

/// The run's supervisor, unless that has moved on. It is then given no other run.
fn supervisor_to_sweep(node: &Node, id: RunId) -> Option<ProcessId> {
    lock(&node.runs.attached).get_mut(&id)?.is_swept = true;
    supervisor_of(node, id)
}

fn noted_outcome(node: &Node, id: RunId) -> Option<Outcome> {
    note::read(&id.outcome_note(&node.folder))
}
