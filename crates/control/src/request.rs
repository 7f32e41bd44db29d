//! Requests: stored, then carried out, and carried out again from the top after a crash.

mod admission;
mod buckets;
mod git;
mod launch;
mod lifecycle;
pub(crate) mod mounts;
mod queue;
mod reach;
mod results;
mod submission;
mod upkeep;
mod volumes;

use std::{collections::BTreeMap, sync::OnceLock};

use aloft_api::{
    Action, ApiError, Caller, ErrorCode, EventQuery, Level, Outcome, Reach, Request, RequestQuery,
    RequestStatus, RequestUpdate, Submission, User,
};
use aloft_spec::Task;
use aloft_store::{RequestFilter, Subject};
use futures_util::{Stream, TryStreamExt, stream};
use serde::{Deserialize, Serialize};

pub(crate) use self::queue::Queue;
use self::queue::{Interruption, Ticket};
pub use self::{admission::check_mounts, reach::name_taken};
use crate::{
    Assignment, Control, Error, Result,
    clock::{now, seconds},
    journal,
    replica::{Signal, shard_of},
    tokens,
};

/// What is needed to carry a request out. It holds secrets, so it is stored sealed.
#[derive(Serialize, Deserialize)]
struct Body {
    caller: Caller,
    action: Action,
    #[serde(default)]
    assignment: Option<Assignment>,
}

/// A request that is being carried out.
pub struct Run<'a> {
    pub control: &'a Control,
    pub id: &'a str,
    pub user: User,
    pub caller: &'a Caller,
    /// Set when a steward has made the request.
    assignment: Option<&'a Assignment>,
    /// Without a row, it has no events and no checkpoint. See [`Control::exec_directly`].
    is_stored: bool,
    /// The task, once it is loaded. Its secrets are kept out of all that the request says.
    task: OnceLock<Task>,
    /// The task's git workdir, once it is fetched.
    repository: OnceLock<crate::git::Repository>,
}

impl<'a> Run<'a> {
    fn new(
        control: &'a Control,
        id: &'a str,
        user: User,
        caller: &'a Caller,
        assignment: Option<&'a Assignment>,
    ) -> Self {
        Self {
            control,
            id,
            user,
            caller,
            assignment,
            is_stored: true,
            task: OnceLock::new(),
            repository: OnceLock::new(),
        }
    }

    fn scrubbed(&self, error: Error) -> Error {
        match self.task.get() {
            Some(task) => error.scrubbed(task),
            None => error,
        }
    }

    /// Tells whoever follows the request.
    pub fn say(&self, level: Level, message: impl Into<String>) {
        if !self.is_stored {
            return;
        }
        let mut message = message.into();
        if let Some(task) = self.task.get() {
            message = task.scrub(&message);
        }
        let subject = Subject { cluster_id: None, request_id: Some(self.id.to_owned()) };
        self.control.journal.write(subject, level, message);
    }

    async fn act(&self, action: &Action) -> Result<Outcome> {
        self.check_reach(action).await?;
        if self.assignment.is_none()
            && let Some(outcome) = self.ask_steward(action).await?
        {
            return Ok(outcome);
        }
        match action {
            Action::Launch(launch) => self.launch(launch).await,
            Action::Exec { cluster, task } => self.exec(cluster, task).await,
            Action::Start(start) => self.start(start).await,
            Action::Stop { cluster, graceful } => self.stop(cluster, *graceful).await,
            Action::Down { cluster, purge, graceful } => {
                self.down(cluster, *purge, *graceful).await
            }
            Action::Autostop { cluster, autostop } => self.autostop(cluster, *autostop).await,
            Action::Cancel { cluster, jobs } => self.cancel_jobs(cluster, jobs).await,
            Action::Fleet(_) | Action::Jobs(_) => self.delegate(action).await,
            Action::WakeController { .. } => self.delegate(action).await,
            Action::Sweep { strays } => self.sweep(strays).await,
            Action::BuildCatalog { cloud } => self.build_catalog(*cloud).await,
            Action::VolumeApply { volume } => self.apply_volume(volume).await,
            Action::VolumeDelete { name, purge } => self.delete_volume(name, *purge).await,
            Action::StorageDelete { name } => self.delete_buckets(name).await,
            Action::LabelGpus { context, cleanup } => {
                let (context, progress) = (context.as_deref(), &self.progress());
                self.control.label_gpus(self.caller, context, *cleanup, progress).await?;
                Ok(Outcome::Done)
            }
            Action::PoolUp { pool } => self.pool_up(pool.as_deref()).await,
            Action::PoolDown { pool } => self.pool_down(pool.as_deref()).await,
        }
    }
}

impl Control {
    /// Once this returns, the request is carried out whatever becomes of the caller or the server.
    pub async fn submit(&self, user: &User, submission: Submission) -> Result<Request> {
        let Submission { id, caller, action } = submission;
        self.accept(id.map_or_else(new_id, checked_id)?, user, caller, action, None).await
    }

    pub(crate) async fn accept(
        &self,
        request_id: String,
        user: &User,
        caller: Caller,
        action: Action,
        assignment: Option<Assignment>,
    ) -> Result<Request> {
        let request = Request {
            request_id,
            name: action.name().to_owned(),
            status: RequestStatus::Pending,
            user_id: user.id.clone(),
            user_name: user.name.clone(),
            cluster_name: action.cluster().map(String::from),
            created_at: seconds(now()),
            finished_at: None,
            workspace: caller.workspace(),
            outcome: None,
            error: None,
        };
        let body = Body { caller, action, assignment };
        self.write_through(|control| async move {
            let Request { request_id, cluster_name, workspace, .. } = &request;
            if !control
                .store
                .insert_request(request_id, cluster_name.as_deref(), workspace, &request, &body)
                .await?
            {
                let earlier = control.request(request_id).await?;
                let taken =
                    ApiError::new(ErrorCode::AlreadyExists, "Another user's request has this id");
                return if earlier.user_id == request.user_id {
                    Ok(earlier)
                } else {
                    Err(taken.into())
                };
            }
            match &control.replica {
                // Even if it is ours: an earlier one for its cluster may not have been picked up.
                Some(replica) => replica.send(Signal::Queued),
                None => control.enqueue(request.clone(), body),
            }
            Ok(request)
        })
        .await
    }

    pub(crate) async fn resume_requests(&self) -> Result<()> {
        let unfinished: Vec<Request> = self.store.requests(RequestFilter::default()).await?;
        for request in unfinished.into_iter().rev() {
            self.resume_request(request).await;
        }
        Ok(())
    }

    pub(crate) async fn resume_request(&self, request: Request) {
        match self.store.request_body(&request.request_id).await.map_err(Error::from) {
            Ok(Some(body)) => self.enqueue(request, body),
            Ok(None) => {}
            Err(error) if self.gives_up_over(&error) => {}
            // One request that cannot be read must not keep the server from its clusters.
            Err(error) => self.finish(request, RequestStatus::Failed, Err(error)).await,
        }
    }

    fn enqueue(&self, request: Request, body: Body) {
        let ticket = self.queue.join(&request.request_id, &body.action);
        let (control, shard) = (self.clone(), request.cluster_name.as_deref().map(shard_of));
        let work = async move { control.carry_out(request, body, ticket).await };
        match shard {
            Some(shard) => self.spawn_in_shard(shard, work),
            None => self.spawn(work),
        }
    }

    async fn carry_out(&self, request: Request, body: Body, ticket: Ticket) {
        let user = User { id: request.user_id.clone(), name: request.user_name.clone() };
        let run = Run::new(self, &request.request_id, user, &body.caller, body.assignment.as_ref());
        let work = async {
            if let Some(earlier) = ticket.waits_for() {
                let what = match &body.action {
                    Action::Fleet(action) => action.fleet.noun(),
                    action if action.cluster().is_some() => "cluster",
                    _ => "volume",
                };
                let message = format!(
                    "Waiting for request {earlier} on the same {what}; `sky api cancel` ends that one"
                );
                run.say(Level::Progress, message);
            }
            ticket.turn().await;
            let running = Request { status: RequestStatus::Running, ..request.clone() };
            self.store.update_request(run.id, &running).await?;
            Box::pin(run.act(&body.action)).await
        };
        let ended = tokio::select! {
            biased;
            interruption = ticket.interrupted() => Err(interruption),
            result = work => Ok(result),
        };
        let (status, result) = match ended {
            Ok(Ok(outcome)) => (RequestStatus::Succeeded, Ok(outcome)),
            // It is carried out again by whichever replica takes over.
            Ok(Err(error)) if self.gives_up_over(&error) => return,
            Ok(Err(error)) => (RequestStatus::Failed, Err(run.scrubbed(error))),
            Err(Interruption::Cancelled) => match run.undo(&body.action).await {
                Ok(()) => {
                    (RequestStatus::Cancelled, Err(superseded("The request was cancelled".into())))
                }
                Err(error) => (RequestStatus::Failed, Err(error)),
            },
            Err(Interruption::Superseded { by }) => (
                RequestStatus::Cancelled,
                Err(superseded(format!("Request {by} is removing the cluster"))),
            ),
        };
        self.finish(request, status, result).await;
    }

    async fn finish(&self, request: Request, status: RequestStatus, result: Result<Outcome>) {
        let (outcome, error) = match result {
            Ok(outcome) => (Some(outcome), None),
            Err(error) => (None, Some(error.into())),
        };
        let request =
            Request { status, outcome, error, finished_at: Some(seconds(now())), ..request };
        tracing::info!(
            id = request.request_id,
            cluster = request.cluster_name,
            user = request.user_name,
            error = request.error.as_ref().map(|error| error.message.as_str()),
            "{} {status}",
            request.name
        );
        self.journal.flush().await;
        while let Err(error) = self.store.finish_request(&request.request_id, &request, now()).await
        {
            tracing::error!(id = request.request_id, "cannot record the request's end: {error}");
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
        self.changes.notify(&request.request_id);
        *self.ended_requests.lock().entry((request.name, status.to_string())).or_default() += 1;
        self.review_buckets();
    }

    /// How many this process has ended, by name and status.
    pub fn ended_requests(&self) -> BTreeMap<(String, String), u64> {
        self.ended_requests.lock().clone()
    }

    /// A launch that is cancelled takes the cluster that it was making with it.
    pub async fn cancel_request(&self, id_prefix: &str) -> Result<Request> {
        let id = self.request(id_prefix).await?.request_id;
        let Some(replica) = &self.replica else {
            if let Some(ended) = self.queue.interrupt(&id) {
                ended.cancelled().await;
            }
            return self.request(&id).await;
        };
        let mut changes = self.changes.subscribe(&id);
        loop {
            let request = self.request(&id).await?;
            if request.status.is_final() {
                return Ok(request);
            }
            // Again and again, since it may be on its way from one replica to another.
            replica.send(Signal::Cancel { request_id: id.clone() });
            let _ =
                tokio::time::timeout(std::time::Duration::from_secs(1), changes.changed()).await;
        }
    }

    /// Finds the request with this id, or the only one whose id begins so.
    pub async fn request(&self, id_prefix: &str) -> Result<Request> {
        if let Some(request) = self.store.request(id_prefix).await? {
            return Ok(request);
        }
        let filter = RequestFilter {
            id_prefix,
            include_finished: true,
            limit: Some(2),
            ..Default::default()
        };
        let mut found: Vec<Request> = self.store.requests(filter).await?;
        let missing = request_not_found(id_prefix);
        match (found.pop(), found.is_empty()) {
            (Some(request), true) => Ok(request),
            (Some(_), false) => {
                let message = format!("Several requests begin with `{id_prefix}`");
                Err(ApiError { code: ErrorCode::Invalid, message, ..missing }.into())
            }
            (None, _) => Err(missing.into()),
        }
    }

    pub async fn requests(&self, reach: &Reach, query: &RequestQuery) -> Result<Vec<Request>> {
        let mut found: Vec<Request> = Vec::new();
        for id_prefix in query.ids.as_deref().unwrap_or_default().split(',') {
            let filter = RequestFilter {
                id_prefix,
                include_finished: query.include_finished || query.ids.is_some(),
                cluster_name: query.cluster.as_deref(),
                workspaces: reach.names(),
                limit: query.limit.map(|limit| limit.saturating_add(query.offset)),
            };
            found.extend(self.store.requests(filter).await?);
        }
        found.sort_by(|a, b| {
            b.created_at.total_cmp(&a.created_at).then(a.request_id.cmp(&b.request_id))
        });
        found.dedup_by(|a, b| a.request_id == b.request_id);
        let limit = query.limit.map_or(usize::MAX, |limit| limit as usize);
        Ok(found.into_iter().skip(query.offset as usize).take(limit).collect())
    }

    /// A request's events, and then its state.
    pub async fn request_updates(
        &self,
        id_prefix: &str,
        query: EventQuery,
    ) -> Result<impl Stream<Item = Result<RequestUpdate>> + use<>> {
        let id = self.request(id_prefix).await?.request_id;
        let start = (self.clone(), self.changes.subscribe(&id), id, query.after);
        let batches = stream::try_unfold(Some(start), move |position| async move {
            let Some((control, mut changes, id, after)) = position else {
                return Result::<_>::Ok(None);
            };
            loop {
                // The state is read first: once it is final, every event is stored.
                let request = control.request(&id).await?;
                let events = control.store.request_events(&id, after).await?;
                let last = events.last().map(|event| event.sequence);
                let mut updates: Vec<_> =
                    events.into_iter().map(journal::event).map(RequestUpdate::Event).collect();
                if request.status.is_final() || !query.follow {
                    updates.push(RequestUpdate::State(Box::new(request)));
                    return Ok(Some((updates, None)));
                }
                match last {
                    Some(last) => return Ok(Some((updates, Some((control, changes, id, last))))),
                    None => changes.changed().await,
                }
            }
        });
        Ok(batches.map_ok(|updates| stream::iter(updates.into_iter().map(Ok))).try_flatten())
    }
}

pub fn request_not_found(id_prefix: &str) -> ApiError {
    ApiError::new(ErrorCode::NotFound, format!("No request begins with `{id_prefix}`"))
        .with_hint("`sky api status -a -v` lists the requests")
}

fn superseded(message: String) -> Error {
    ApiError::new(ErrorCode::Superseded, message).into()
}

/// Shaped like a UUID, as SkyPilot's are.
fn new_id() -> Result<String> {
    Ok(aloft_spec::uuid_from_hex(&tokens::random_hex::<16>()?))
}

fn checked_id(id: String) -> Result<String> {
    if (8..=64).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
    {
        return Ok(id);
    }
    Err(ApiError::new(ErrorCode::Invalid, "A request's id is 8 to 64 letters, digits and dashes")
        .into())
}
