//! Managed jobs, which outlive their machines.
//!
//! A job is a row ([`record`]). Its [`driver`] looks at the job's requests and clusters, has the
//! [`planner`] fold what it saw into the row, stores the row, and only then acts. A server that
//! starts after a crash does exactly the same. The [`gate`] decides who launches next.

mod aim;
mod bulletin;
mod callback;
mod cancellation;
mod driver;
mod gate;
mod hosts;
mod logs;
mod names;
mod pace;
mod planner;
mod pool;
mod record;
mod retention;
mod submission;
mod view;

use std::{collections::HashMap, ops::Deref, path::PathBuf, sync::Arc};

use aloft_api::{Action, ApiError, ErrorCode, JobsAction, Outcome};
use aloft_control::{Control, Extension, Result, Run, Shared};
use aloft_store::ManagedFilter;
use futures_util::future::BoxFuture;
use tokio::sync::Semaphore;

pub use self::submission::MOST_COPIES;
use self::{
    driver::{Driver, SharedSource},
    gate::Gate,
    record::Job,
};

/// A handle to the jobs of one server. Cheap to clone.
#[derive(Clone)]
pub struct Jobs(Arc<Parts>);

#[doc(hidden)]
pub struct Parts {
    control: Control,
    gate: Shared<Gate>,
    /// By pool.
    rosters: Shared<HashMap<String, pool::Roster>>,
    /// What the lead last said of its gate and rosters, on another replica.
    bulletin: Shared<bulletin::Bulletin>,
    log_streams: Semaphore,
    callbacks: Semaphore,
}

impl Deref for Jobs {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Jobs {
    /// Takes up every job in the store that is not done. Pass the result to [`Control::extend`].
    pub async fn start(control: Control) -> Result<Self> {
        let jobs = Self(Arc::new(Parts {
            control,
            gate: Shared::default(),
            rosters: Shared::default(),
            bulletin: Shared::default(),
            log_streams: Semaphore::new(logs::MOST_STREAMS),
            callbacks: Semaphore::new(callback::MOST_AT_ONCE),
        }));
        match jobs.control.replica_machine() {
            Some(_) => jobs.control.spawn(jobs.clone().share_bulletin()),
            None => jobs.adopt_stored().await?,
        }
        jobs.control.spawn_chore(jobs.clone().keep_house());
        Ok(jobs)
    }

    async fn adopt_stored(&self) -> Result<()> {
        let undone = ManagedFilter { undone: true, ..ManagedFilter::default() };
        let records = self.control.store().managed_jobs::<serde_json::Value>(&undone).await?;
        // One record that cannot be read must not keep the server from the others.
        let readable = records.into_iter().rev().filter_map(|(id, record)| {
            let job = serde_json::from_value(record);
            Some((
                id,
                job.inspect_err(|error| tracing::error!(id, "cannot read the job: {error}"))
                    .ok()?,
            ))
        });
        self.adopt(readable);
        Ok(())
    }

    /// All of them are in line before the first can launch.
    fn adopt(&self, records: impl Iterator<Item = (u64, Job)>) {
        let mut sources = HashMap::<String, SharedSource>::new();
        let driver = |(id, job): (u64, Job)| {
            let source = Arc::clone(sources.entry(job.request_id.clone()).or_default());
            Driver::new(self.clone(), id, job, source)
        };
        let drivers: Vec<_> = records.map(driver).collect();
        drivers.into_iter().for_each(|driver| self.control.spawn(driver.run()));
    }

    async fn record(&self, id: u64) -> Result<Job> {
        self.record_within(&aloft_api::Reach::All, id).await
    }

    /// A job beyond `reach` does not exist.
    async fn record_within(&self, reach: &aloft_api::Reach, id: u64) -> Result<Job> {
        let filter =
            ManagedFilter { id: Some(id), workspaces: reach.names(), ..Default::default() };
        let found = self.control.store().managed_jobs(&filter).await?.pop();
        Ok(found.ok_or_else(|| job_not_found(id))?.1)
    }

    pub async fn workspace_of(&self, id: u64) -> Result<Option<String>> {
        match self.record(id).await {
            Err(error) if error.has_code(ErrorCode::JobNotFound) => Ok(None),
            found => Ok(Some(found?.workspace)),
        }
    }

    /// Has the job's driver look again.
    fn wake(&self, id: u64) {
        self.control.notify(&Topic::Driver.of(id));
    }

    fn folder(&self) -> PathBuf {
        self.control.state_dir().join("jobs")
    }

    fn snapshot_folder(&self, request_id: &str) -> PathBuf {
        self.folder().join("files").join(request_id)
    }
}

impl Extension for Jobs {
    fn take_up(&self) -> BoxFuture<'_, Result<()>> {
        Box::pin(self.adopt_stored())
    }

    fn act<'a>(
        &'a self,
        run: &'a Run<'a>,
        action: &'a Action,
    ) -> BoxFuture<'a, Option<Result<Outcome>>> {
        Box::pin(async move {
            match action {
                Action::Jobs(JobsAction::Launch(launch)) => Some(self.submit(run, launch).await),
                Action::Jobs(JobsAction::Cancel(cancel)) => Some(self.cancel(run, cancel).await),
                _ => None,
            }
        })
    }
}

/// What can be watched about a job, through [`Control::watch`].
#[derive(Debug, Clone, Copy)]
enum Topic {
    /// Its driver has something to look at.
    Driver,
    Cancellation,
    Record,
    /// One of its logs has grown.
    Log,
    /// Somebody waits for its tasks' output.
    Reader,
}

impl Topic {
    fn of(self, id: u64) -> String {
        format!("job/{id}/{self:?}")
    }
}

pub fn job_not_found(id: u64) -> ApiError {
    not_found(&format!("Managed job {id} does not exist"))
}

fn not_found(message: &str) -> ApiError {
    ApiError::new(ErrorCode::JobNotFound, message).with_hint("`sky jobs queue` lists the jobs")
}

fn no_task(id: u64, index: usize) -> ApiError {
    not_found(&format!("Managed job {id} has no task {index}"))
}
