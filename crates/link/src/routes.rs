//! One method for each route of the [`crate::protocol`].

use std::time::Duration;

use axum::http::Method;

use crate::agent::{PATIENCE, within};
use crate::protocol::{
    Cancel, Deadline, HaltEvent, Hello, HookLogQuery, Identity, IdlePolicy, JobId, JobSpec, Join,
    LogQuery, NodeConfig, NodeStatus, Receipt, StatusQuery, Usage, UsageQuery,
};
use crate::{Agent, Duplex, LinkError, LogStream};

impl Agent {
    /// Asks which protocol and build the agent runs.
    pub async fn hello(&self) -> Result<Hello, LinkError> {
        within(PATIENCE, self.get("/hello", &())).await
    }

    /// Prepares the node to be a member of a cluster.
    pub async fn join(&self, join: &Join) -> Result<Identity, LinkError> {
        within(PATIENCE, self.call(Method::POST, "/join", join)).await
    }

    /// Tells the node about its cluster.
    pub async fn configure(&self, config: &NodeConfig) -> Result<(), LinkError> {
        within(PATIENCE, self.call(Method::PUT, "/config", config)).await
    }

    /// Sets when the head halts the cluster by itself.
    pub async fn set_idle_policy(&self, policy: IdlePolicy) -> Result<(), LinkError> {
        within(PATIENCE, self.call(Method::PUT, "/autostop", &policy)).await
    }

    /// Sets or lifts the time at which the head halts the cluster in any case.
    pub async fn set_deadline(&self, deadline: Option<Deadline>) -> Result<(), LinkError> {
        within(PATIENCE, self.call(Method::PUT, "/deadline", &deadline)).await
    }

    /// Reads the node's state, waiting for a change if `query` says so.
    pub async fn status(&self, query: StatusQuery) -> Result<NodeStatus, LinkError> {
        let patience = PATIENCE.saturating_add(Duration::from_secs(query.wait_seconds));
        within(patience, self.get("/status", &query)).await
    }

    /// Reads what the node has been using.
    pub async fn usage(&self, query: UsageQuery) -> Result<Usage, LinkError> {
        within(PATIENCE, self.get("/usage", &query)).await
    }

    /// Runs the hooks and ends every process. Only the hooks' own time-outs bound the wait.
    pub async fn halt(&self, event: HaltEvent) -> Result<(), LinkError> {
        self.call(Method::POST, "/halt", &event).await
    }

    /// Adds a job to the head's queue.
    pub async fn submit(&self, spec: &JobSpec) -> Result<Receipt, LinkError> {
        within(PATIENCE, self.call(Method::POST, "/jobs", spec)).await
    }

    /// Cancels jobs, and returns the ids of those that had not ended.
    pub async fn cancel(&self, ids: Vec<JobId>) -> Result<Vec<JobId>, LinkError> {
        within(PATIENCE, self.call(Method::POST, "/jobs/cancel", &Cancel { ids })).await
    }

    /// Streams a job's log.
    pub async fn log(&self, id: JobId, query: LogQuery) -> Result<LogStream, LinkError> {
        self.stream(&format!("/jobs/{id}/log"), &query).await
    }

    /// Streams the log of an event's hooks.
    pub async fn hook_log(&self, query: HookLogQuery) -> Result<LogStream, LinkError> {
        self.stream("/hooks/log", &query).await
    }

    /// Opens a stream for one upload.
    pub async fn sync(&self) -> Result<Box<dyn Duplex>, LinkError> {
        Ok(Box::new(self.pipe("/sync").await?))
    }

    /// Opens a connection to the agent's SSH server.
    pub async fn ssh(&self) -> Result<Box<dyn Duplex>, LinkError> {
        Ok(Box::new(self.pipe("/ssh").await?))
    }
}
