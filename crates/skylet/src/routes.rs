//! The routes of [`aloft_link::protocol`].

use std::sync::Arc;
use std::time::Duration;

use aloft_link::protocol::{
    Cancel, Deadline, HaltEvent, Hello, HookLogQuery, IdlePolicy, JobId, JobSpec, LogQuery,
    NodeConfig, NodeStatus, Receipt, Refusal, StatusQuery, VERSION,
};
use axum::extract::{Path, Query, State};
use axum::response::Response;
use axum::routing::{get, post, put};
use axum::{Json, Router};
use tokio::time::timeout;

use crate::node::Node;
use crate::{autostop, config, deadline, halt, members, queue, refusal, ssh, sync, userenv};

type Shared = State<Arc<Node>>;

pub(crate) fn router(node: Arc<Node>, build: String) -> Router {
    Router::new()
        .route("/hello", get(|| async { Json(Hello { protocol: VERSION, build }) }))
        .route("/config", put(configure))
        .route("/autostop", put(set_idle_policy))
        .route("/deadline", put(set_deadline))
        .route("/status", get(status))
        .route("/halt", post(halt))
        .route("/jobs", post(submit))
        .route("/jobs/cancel", post(cancel))
        .route("/jobs/{id}/log", get(job_log))
        .route("/hooks/log", get(hook_log))
        .route("/sync", post(sync::receive))
        .merge(members::routes::router())
        .merge(crate::results::router())
        .merge(crate::mounts::routes::router())
        .merge(crate::usage::routes())
        .with_state(node.clone())
        .merge(halt::preemption::routes(&node))
        .merge(crate::copy::routes(&node))
        .merge(ssh::routes(&node))
        .merge(crate::tunnel::routes(&node))
        .merge(userenv::routes(&node))
}

async fn configure(State(node): Shared, Json(new): Json<NodeConfig>) -> Result<(), Refusal> {
    if new.rank as usize >= new.members.len() {
        return Err(refusal::invalid(format!("The cluster has no member of rank {}", new.rank)));
    }
    if node.halt.borrow().is_some_and(|halt| new.boot <= halt.boot) {
        return Err(refusal::halted());
    }
    let was_halted = halt::until_finished(&node).await.is_some();
    let old_boot = node.config().map(|old| old.boot).ok();
    if old_boot > Some(new.boot) {
        return Err(refusal::invalid(
            "The cluster has been started again since that configuration",
        ));
    }
    let store = || {
        // An expired timer would halt the node again before its new policy could arrive.
        if was_halted {
            autostop::set_policy(&node, IdlePolicy::Never)?;
        } else if old_boot.is_some_and(|boot| boot < new.boot) {
            let policy = node.idle_timer.borrow().policy();
            autostop::set_policy(&node, policy)?;
        }
        userenv::install(&node.folder, &new)?;
        config::save(&node.folder, &node.vault, &new)?;
        if was_halted { halt::lift(&node) } else { Ok(()) }
    };
    store().map_err(|error| refusal::failed(format!("The node cannot be configured: {error}")))?;
    node.config.send_replace(Some(Arc::new(new)));
    members::follow_config(&node);
    Ok(())
}

async fn set_idle_policy(
    State(node): Shared,
    Json(policy): Json<IdlePolicy>,
) -> Result<(), Refusal> {
    node.ensure_up()?;
    node.ensure_head()?;
    autostop::set_policy(&node, policy).map_err(refusal::failed)?;
    node.queue.flush().await.map_err(refusal::failed)
}

async fn set_deadline(
    State(node): Shared,
    Json(new): Json<Option<Deadline>>,
) -> Result<(), Refusal> {
    node.ensure_up()?;
    node.ensure_head()?;
    deadline::set(&node, new).map_err(refusal::failed)?;
    node.queue.flush().await.map_err(refusal::failed)
}

async fn status(
    State(node): Shared,
    Query(query): Query<StatusQuery>,
) -> Result<Json<NodeStatus>, Refusal> {
    let waits = query.wait_seconds > 0;
    if waits {
        let news = node.queue.until_news(query.after);
        let _ = timeout(Duration::from_secs(query.wait_seconds), news).await;
    }
    let config = node.config().ok();
    let (revision, halt) = (*node.queue.revision().borrow(), *node.halt.borrow());
    let jobs = node.queue.changed_since(query.after).map_err(refusal::failed)?;
    Ok(Json(NodeStatus {
        revision,
        boot: config.as_ref().map(|config| config.boot),
        halt,
        logs: if waits { queue::short_logs(&node, &jobs) } else { Default::default() },
        jobs,
        spared: crate::results::is_spared(&node),
        silent_ranks: config.map(|config| node.members.silent_ranks(&config)).unwrap_or_default(),
    }))
}

async fn halt(State(node): Shared, Json(event): Json<HaltEvent>) {
    halt::request(&node, event).await;
}

async fn submit(State(node): Shared, Json(spec): Json<JobSpec>) -> Result<Json<Receipt>, Refusal> {
    queue::submit(&node, spec).await.map(Json)
}

async fn cancel(State(node): Shared, Json(cancel): Json<Cancel>) -> Json<Vec<JobId>> {
    Json(queue::cancel(&node, cancel.ids).await)
}

async fn job_log(
    State(node): Shared,
    Path(id): Path<JobId>,
    Query(query): Query<LogQuery>,
) -> Result<Response, Refusal> {
    queue::log(&node, id, query).await
}

async fn hook_log(
    State(node): Shared,
    Query(query): Query<HookLogQuery>,
) -> Result<Response, Refusal> {
    halt::hooks::log(&node, query)
}
