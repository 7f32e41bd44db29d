//! The user's scripts that run on the head before a halt.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::Arc;

use aloft_link::protocol::{Halt, HaltEvent, Hook, HookLogQuery, NodeConfig, Refusal};
use axum::response::Response;
use tokio::sync::watch;

use crate::logs::{self, Growth, LogName};
use crate::node::Node;
use crate::run::{self, Launch, RunId};
use crate::runtime::lock;
use crate::{clock, refusal};

/// The folder in HOME that holds a log for each event.
pub(crate) const LOGS: &str = ".sky/hooks";

/// The setting that names the event whose hooks ran last.
const LAST_EVENT: &str = "last_hook_event";

/// Above the serial of any job.
const FIRST_SERIAL: u64 = 1 << 22;

/// Runs the event's hooks in order. One that fails is noted in the log, and holds nothing up.
pub(super) async fn run_all(node: &Arc<Node>, config: &NodeConfig, halt: Halt) {
    let hooks: Vec<_> = config.hooks.iter().filter(|it| it.events.contains(&halt.event)).collect();
    let name = log_name(halt.event);
    let Some(log) = node.log_file(&name).ok().filter(|_| !hooks.is_empty()) else { return };
    // The hooks may save a checkpoint, so they run even where they cannot be logged.
    let _ = log.resume().and_then(|_| node.queue.set(LAST_EVENT, &halt.event));
    let (log_growth, growth) = Growth::channel();
    *lock(&node.hook_growth) = growth;
    for (index, hook) in (0..).zip(hooks) {
        let launch = Launch {
            id: RunId { serial: FIRST_SERIAL + index, stamp: halt.boot.into() },
            script: hook.run.clone(),
            vars: BTreeMap::new(),
            gpus: None,
            log: name.clone(),
            owns_log: false,
            is_on_record: false,
        };
        if let Err(failure) = run_one(node, hook, &launch, &log_growth).await {
            run::end(node, launch.id).await;
            let _ = log.append().and_then(|mut log| writeln!(log, "Hook {} {failure}", index + 1));
        }
        log_growth.send_replace(());
    }
}

async fn run_one(
    node: &Arc<Node>,
    hook: &Hook,
    launch: &Launch,
    log_growth: &watch::Sender<()>,
) -> Result<(), String> {
    run::start(node, launch).await.map_err(|refusal| format!("could not start: {refusal}"))?;
    let started_at = run::started_at(node, launch.id).unwrap_or_else(clock::now);
    let mut growth = run::output(node, launch.id).unwrap_or_else(Growth::none);
    let announce = async {
        while growth.wait().await {
            log_growth.send_replace(());
        }
        clock::sleep_until(None).await;
    };
    tokio::select! {
        biased;
        outcome = run::outcome(node, launch.id) => {
            if outcome.is_success() { Ok(()) } else { Err(outcome.exit.to_string()) }
        }
        () = clock::sleep_until(Some(started_at + hook.timeout_seconds as f64)) => {
            Err(format!("timed out after {} s", hook.timeout_seconds))
        }
        () = announce => Ok(()),
    }
}

pub(crate) fn log(node: &Node, query: HookLogQuery) -> Result<Response, Refusal> {
    let last = node.queue.setting(LAST_EVENT).map_err(refusal::failed)?;
    let event = query.event.or(last).ok_or_else(|| refusal::not_found("No hook has run"))?;
    let file = node.log_file(&log_name(event))?.open().map_err(refusal::failed)?;
    let none_ran = || refusal::not_found(format!("No `{}` hook has run", event_name(event)));
    let follow = query.follow && last == Some(event);
    let growth = if follow { lock(&node.hook_growth).clone() } else { Growth::none() };
    Ok(logs::reply(file.ok_or_else(none_ran)?, 0, growth))
}

fn log_name(event: HaltEvent) -> LogName {
    LogName(format!("{LOGS}/{}.log", event_name(event)))
}

fn event_name(event: HaltEvent) -> &'static str {
    match event {
        HaltEvent::Stop => "stop",
        HaltEvent::Down => "down",
        HaltEvent::Preemption => "preemption",
    }
}
