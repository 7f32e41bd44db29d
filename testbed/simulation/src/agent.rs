//! An agent that speaks the real protocol. A job's `run` says what becomes of it: `sleep N` takes
//! that many seconds, a last `exit N` fails it, and anything else succeeds at once.

use std::{convert::Infallible, future::pending};

use aloft_control::{Clock, Millis, SECOND, seconds};
use aloft_link::{
    Agent, LinkError,
    protocol::{
        Cancel, Deadline, Halt, Hello, Identity, IdlePolicy, Job, JobSpec, JobStatus, LOG_OFFSET,
        NodeConfig, NodeStatus, Receipt, Refusal, RefusalKind, StatusQuery, VERSION,
    },
};
use aloft_provider::NodeState;
use axum::{
    Json, Router,
    body::{Body, Bytes},
    http::Uri,
    response::{IntoResponse, Response},
};
use futures_util::stream;
use serde_json::{from_slice, from_value, json};
use tokio_util::sync::CancellationToken;

use crate::{FakeCloud, Machine, World};

/// What an agent keeps across restarts.
#[derive(Default)]
pub struct Disk {
    pub boot: Option<u32>,
    pub halt: Option<Halt>,
    pub deadline: Option<Deadline>,
    pub runs: Vec<Run>,
    /// With the time at which it was set.
    idle_policy: Option<(IdlePolicy, Millis)>,
}

pub struct Run {
    key: String,
    /// The same for every attempt at a managed task.
    pub task_id: Option<String>,
    began_at: Millis,
    ends_at: Millis,
    /// `None` if it was cancelled.
    exit_code: Option<i32>,
}

impl Run {
    fn new(spec: &JobSpec, now: Millis) -> Self {
        let number = |word: &str| {
            let after = spec.run.as_deref()?.split_once(word)?.1;
            after.split(|c: char| !c.is_ascii_digit()).next()?.parse::<i32>().ok()
        };
        Self {
            key: spec.key.clone(),
            task_id: spec.envs.get("SKYPILOT_TASK_ID").cloned(),
            began_at: now,
            ends_at: now + Millis::from(number("sleep ").unwrap_or(0)) * SECOND,
            exit_code: Some(number("exit ").unwrap_or(0)),
        }
    }

    pub fn is_alive(&self, now: Millis) -> bool {
        now < self.ends_at
    }

    fn cancel(&mut self, now: Millis) {
        if self.is_alive(now) {
            (self.ends_at, self.exit_code) = (now, None);
        }
    }

    fn job(&self, index: usize, now: Millis) -> Job {
        let status = match self.exit_code {
            _ if self.is_alive(now) => JobStatus::Running,
            Some(0) => JobStatus::Succeeded,
            Some(_) => JobStatus::Failed,
            None => JobStatus::Cancelled,
        };
        let job = json!({
            "id": index + 1, "status": status,
            "submitted_at": seconds(self.began_at), "started_at": seconds(self.began_at),
            "ended_at": status.is_final().then_some(seconds(self.ends_at)),
            "exit_code": self.exit_code.filter(|_| status.is_final()),
            "name": "", "user_name": "", "user_hash": "", "resources": "", "log_dir": "",
        });
        from_value(job).unwrap()
    }
}

impl Disk {
    fn revision(&self, now: Millis) -> u64 {
        self.runs.iter().map(|run| if run.is_alive(now) { 1 } else { 2 }).sum()
    }

    fn halt_if_idle(&mut self, now: Millis) {
        let Some((IdlePolicy::After { idle_seconds, event, .. }, set_at)) = self.idle_policy else {
            return;
        };
        let idle_since = self.runs.iter().map(|run| run.ends_at).fold(set_at, Millis::max);
        if now >= idle_since + idle_seconds as Millis * SECOND {
            self.idle_policy = None;
            self.halt.get_or_insert(Halt {
                event,
                boot: self.boot.unwrap_or(0),
                began_at: 0.0,
                finished: true,
            });
        }
    }

    /// The time until a job ends, if one runs.
    fn until_news(&self, now: Millis) -> Option<Millis> {
        self.runs.iter().filter(|run| run.is_alive(now)).map(|run| run.ends_at - now).min()
    }
}

impl Machine {
    fn answers(&self, now: Millis) -> bool {
        self.state(now) == Some(NodeState::Running) && now >= self.cut_off_until
    }

    /// Jobs go on until the machine has really stopped or gone.
    pub fn live_runs(&self, now: Millis) -> impl Iterator<Item = &Run> {
        let is_on = !matches!(self.state(now), None | Some(NodeState::Stopped));
        self.disk.runs.iter().filter(move |run| is_on && run.is_alive(now))
    }
}

pub(crate) async fn dial(cloud: FakeCloud, machine: usize) -> Result<Agent, LinkError> {
    let (ours, theirs) = tokio::io::duplex(1 << 16);
    let link = Link { cloud, machine, cut: CancellationToken::new() };
    let serving = link.cut.clone();
    let router = Router::new().fallback(move |uri: Uri, body: Bytes| link.handle(uri, body));
    tokio::spawn(serving.run_until_cancelled_owned(aloft_link::serve(theirs, router)));
    Agent::over(ours).await
}

#[derive(Clone)]
struct Link {
    cloud: FakeCloud,
    machine: usize,
    cut: CancellationToken,
}

impl Link {
    async fn handle(self, uri: Uri, body: Bytes) -> Response {
        let query = uri.query().unwrap_or_default();
        if let Ok(StatusQuery { after, wait_seconds: wait @ 1.. }) =
            serde_urlencoded::from_str(query)
        {
            let until_news = self.look(|it, now| match it.disk.revision(now) > after {
                true => Some(0),
                false => it.disk.until_news(now),
            });
            self.cloud.sleep(until_news.unwrap_or(Millis::MAX).min(wait as Millis * SECOND)).await;
        }
        let answer = self.cloud.call(|world| answer(world, self.machine, uri.path(), &body)).await;
        let Ok(Some(response)) = answer else { return self.hang_up().await };
        match uri.path().strip_prefix("/jobs/").and_then(|rest| rest.strip_suffix("/log")) {
            Some(id) if query.contains("follow=true") => {
                let end = stream::once(self.end_of_log(id.parse::<usize>().unwrap() - 1));
                response.map(|_| Body::from_stream(end))
            }
            _ => response,
        }
    }

    /// Logs are empty, but one that is followed stays open while its job runs.
    async fn end_of_log(self, index: usize) -> Result<Bytes, Infallible> {
        while let left @ 1.. = self.look(|it, now| it.disk.runs[index].ends_at - now) {
            self.cloud.sleep(left.min(25 * SECOND)).await;
            if !self.look(Machine::answers) {
                return self.hang_up().await;
            }
        }
        Ok(Bytes::new())
    }

    fn look<T>(&self, look: impl FnOnce(&Machine, Millis) -> T) -> T {
        let world = self.cloud.0.lock();
        look(&world.machines[self.machine], world.now())
    }

    async fn hang_up<T>(&self) -> T {
        self.cut.cancel();
        pending().await
    }
}

fn refuse(kind: RefusalKind) -> Response {
    Refusal { kind, message: "no".into() }.into_response()
}

/// `None` from a machine that cannot be reached.
fn answer(world: &mut World, index: usize, path: &str, body: &[u8]) -> Option<Response> {
    let now = world.now();
    let machine = world.machines.get_mut(index).filter(|it| it.answers(now))?;
    let disk = &mut machine.disk;
    disk.halt_if_idle(now);
    Some(match path {
        "/hello" => Json(Hello { protocol: VERSION, build: String::new() }).into_response(),
        "/join" => Json(Identity { public_key: machine.id.clone(), port: None }).into_response(),
        "/status" => {
            let jobs: Vec<_> =
                disk.runs.iter().enumerate().map(|(at, run)| run.job(at, now)).collect();
            let status = json!({
                "revision": disk.revision(now), "boot": disk.boot, "halt": disk.halt,
                "jobs": jobs, "silent_ranks": [],
            });
            Json(from_value::<NodeStatus>(status).unwrap()).into_response()
        }
        "/config" => {
            let config: NodeConfig = from_slice(body).unwrap();
            if disk.halt.is_some_and(|halt| config.boot <= halt.boot) {
                return Some(refuse(RefusalKind::Halted));
            }
            (disk.boot, disk.halt) = (Some(config.boot), None);
            ().into_response()
        }
        "/halt" => {
            let (event, boot) = (from_slice(body).unwrap(), disk.boot.unwrap_or(0));
            disk.halt.get_or_insert(Halt { event, boot, began_at: 0.0, finished: true });
            disk.runs.iter_mut().for_each(|run| run.cancel(now));
            ().into_response()
        }
        "/jobs" => submit(world, index, &from_slice(body).unwrap()),
        "/jobs/cancel" => {
            let Cancel { mut ids, .. } = from_slice(body).unwrap();
            ids.retain(|&id| disk.runs[id as usize - 1].is_alive(now));
            ids.iter().for_each(|&id| disk.runs[id as usize - 1].cancel(now));
            Json(ids).into_response()
        }
        "/hooks/log" => refuse(RefusalKind::NotFound),
        "/autostop" | "/deadline" if disk.halt.is_some() => refuse(RefusalKind::Halted),
        "/autostop" => {
            disk.idle_policy = Some((from_slice(body).unwrap(), now));
            ().into_response()
        }
        "/deadline" => {
            disk.deadline = from_slice(body).unwrap();
            ().into_response()
        }
        _ => ([(LOG_OFFSET, "0")], "").into_response(),
    })
}

fn submit(world: &mut World, index: usize, spec: &JobSpec) -> Response {
    let (now, disk) = (world.now(), &world.machines[index].disk);
    let receipt = |job: Job| {
        let log = (spec.is_awaited && job.status.is_final()).then(String::new);
        Json(Receipt { job, log }).into_response()
    };
    if let Some(at) = disk.runs.iter().position(|run| run.key == spec.key) {
        return receipt(disk.runs[at].job(at, now));
    } else if disk.halt.is_some() {
        return refuse(RefusalKind::Halted);
    }
    let run = Run::new(spec, now);
    let job = run.job(disk.runs.len(), now);
    world.jobs_run.push(spec.key.clone());
    world.start_run(index, run);
    receipt(job)
}
