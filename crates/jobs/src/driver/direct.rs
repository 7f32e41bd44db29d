//! Sends a pool's job to its worker with no stored request. The reply is held in memory alone, so a
//! new server sends the job again, and the worker knows it by its key.

use std::sync::{Arc, OnceLock};

use aloft_api::{Action, Caller};
use aloft_control::Assignment;

use super::Driver;
use crate::{
    names,
    planner::{Call, Reply},
    record::Job,
};

/// The last call for one task.
pub(super) struct Sent {
    task: usize,
    /// As its request would be named.
    name: String,
    reply: Arc<OnceLock<Reply>>,
}

/// For a job that is taken up from the store: the last server may have sent what it was about to.
pub(super) fn assume_sent(job: &mut Job) {
    let tasks = job.tasks.iter_mut().filter(|task| task.is_sent_directly());
    for attempt in tasks.filter_map(|task| task.attempt.as_mut()) {
        attempt.repeats = attempt.repeats.max(1);
    }
}

impl Driver {
    pub(super) fn send_directly(&mut self, index: usize, call: (Caller, Action, Assignment)) {
        let task = &self.job.tasks[index];
        let name = names::request(self.id, index, task, Call::Run);
        let key = names::job_key(self.id, index, task);
        let (jobs, id, user) = (self.jobs.clone(), self.id, self.job.user.clone());
        let reply = Arc::new(OnceLock::new());
        self.sent.retain(|sent| sent.task != index);
        self.sent.push(Sent { task: index, name, reply: Arc::clone(&reply) });
        self.jobs.control.spawn(async move {
            let outcome = jobs.control.exec_directly(&key, user, call).await;
            let _ = reply.set(outcome.map_or_else(|it| Reply::Failed(it.into()), Reply::Done));
            jobs.wake(id);
        });
    }

    pub(super) fn direct_reply(&self, name: &str) -> Reply {
        let sent = self.sent.iter().find(|sent| sent.name == name);
        sent.map_or(Reply::Unsent, |sent| sent.reply.get().cloned().unwrap_or(Reply::Pending))
    }
}
