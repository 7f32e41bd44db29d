//! Reconcilers that turn requests into clusters and jobs.
//!
//! [`Control`] is everything that the server can do, with no HTTP in it. It may be killed at any
//! moment: what it has acknowledged is in the store, and [`Control::start`] carries on from there.

mod clock;
mod cluster;
mod costs;
mod error;
mod folders;
mod git;
mod gpu_prices;
mod holds;
mod housekeeping;
mod idle_settings;
mod jobs;
mod journal;
mod links;
mod logs;
mod market;
mod nodes;
mod quotas;
mod replica;
mod request;
mod reservations;
mod results;
mod route;
mod shared_site;
mod shipping;
mod steward;
mod stockouts;
mod storage;
mod sweep;
mod sync;
mod tokens;
mod usage;
mod volume;

use std::{collections::BTreeMap, ops::Deref, path::PathBuf, sync::Arc};

use aloft_link::AgentBinaries;
use aloft_provider::Registry;
use aloft_store::Store;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::{
    clock::SystemClock, cluster::Reconcilers, journal::Journal, links::Links, replica::Replica,
    request::Queue, stockouts::Stockouts, sync::Changes,
};
pub use self::{
    clock::{Clock, DAY, HOUR, MINUTE, Millis, SECOND, millis, seconds},
    cluster::not_found as cluster_not_found,
    error::{Error, Result},
    folders::{open_or_create, remove_folder},
    holds::Hold,
    links::{Dial, dial},
    logs::Log,
    request::{Run, check_mounts, name_taken, request_not_found},
    route::HeadRoute,
    steward::{Assignment, Condition, Extension, Sighting},
    sync::{Shared, Subscription},
};

/// What a [`Control`] works with.
pub struct Setup {
    pub store: Store,
    pub providers: Registry,
    pub agents: AgentBinaries,
    /// The home of the server's owner.
    pub home: PathBuf,
    pub state_dir: PathBuf,
}

/// A handle to the running reconcilers and requests. Cheap to clone.
#[derive(Clone)]
pub struct Control(Arc<Parts>);

#[doc(hidden)]
pub struct Parts {
    store: Store,
    providers: Registry,
    agents: AgentBinaries,
    clock: Arc<dyn Clock>,
    stockouts: Stockouts,
    /// How many requests this process has ended, by name and status.
    ended_requests: Shared<BTreeMap<(String, String), u64>>,
    /// Held while a short log is archived, which a receipt and a status may both bring.
    archiving: Shared<()>,
    holds: holds::Holds,
    home: PathBuf,
    state_dir: PathBuf,
    /// Tags our resources in accounts that other servers use too.
    installation: String,
    journal: Journal,
    changes: Changes,
    links: Links,
    reconcilers: Reconcilers,
    queue: Queue,
    /// `None` until [`Control::extend`].
    extensions: tokio::sync::watch::Sender<Option<Vec<Arc<dyn Extension>>>>,
    /// See [`Control::write_through`].
    write_turn: Arc<tokio::sync::Mutex<()>>,
    /// A price list takes tens of megabytes while it is read, so few placements run at once.
    placements: tokio::sync::Semaphore,
    stopping: CancellationToken,
    tasks: TaskTracker,
    /// `None` for a server that is alone with its database.
    replica: Option<Arc<Replica>>,
    lead: tokio::sync::watch::Sender<bool>,
}

impl Deref for Control {
    type Target = Parts;

    fn deref(&self) -> &Parts {
        &self.0
    }
}

impl Control {
    /// Takes up every cluster and unfinished request in the store.
    pub async fn start(setup: Setup, dial: Dial) -> Result<Self> {
        let control = Self::start_with(setup, Arc::new(SystemClock), dial).await?;
        control.spawn_chore(control.clone().keep_house());
        control.spawn_chore(control.clone().tend_buckets());
        control.spawn_chore(control.clone().ship_logs());
        Ok(control)
    }

    /// Like [`Self::start`], on the caller's clock, and with no housekeeping.
    pub async fn start_with(setup: Setup, clock: Arc<dyn Clock>, dial: Dial) -> Result<Self> {
        let Setup { store, providers, agents, home, state_dir } = setup;
        let (replica, unsent) = store.member().cloned().map(Replica::new).unzip();
        let outbox = replica.as_ref().map(|replica| replica.outbox()).unwrap_or_default();
        let changes = Changes::new(outbox.clone());
        let (journal, journal_writer) = Journal::new(store.clone(), changes.clone());
        let control = Self(Arc::new(Parts {
            installation: store.setting("installation", &tokens::random_hex::<6>()?).await?,
            store,
            providers,
            agents,
            home,
            state_dir,
            journal,
            changes,
            clock,
            links: Links::new(dial, outbox),
            stockouts: Stockouts::default(),
            ended_requests: Shared::default(),
            archiving: Shared::default(),
            holds: holds::Holds::default(),
            reconcilers: Reconcilers::default(),
            queue: Queue::default(),
            extensions: Default::default(),
            write_turn: Arc::default(),
            placements: tokio::sync::Semaphore::new(2),
            stopping: CancellationToken::new(),
            tasks: TaskTracker::new(),
            lead: tokio::sync::watch::Sender::new(replica.is_none()),
            replica,
        }));
        if let (Some(replica), Some(unsent)) = (&control.replica, unsent) {
            control.join_in(replica, unsent).await?;
            control.spawn(journal_writer);
            return Ok(control);
        }
        control.spawn(journal_writer);
        for row in control.store.clusters().await? {
            control.start_reconciler(row);
        }
        control.resume_requests().await?;
        Ok(control)
    }

    /// The time by which everything is decided. A simulation skips ahead in it.
    pub fn now(&self) -> Millis {
        self.clock.now()
    }

    /// Drops all work where it stands. No job ends, and the next start carries on.
    pub async fn stop(&self) {
        self.journal.flush().await;
        self.abandon().await;
    }

    /// Stops as a crash would, once the write that is under way has landed.
    pub async fn abandon(&self) {
        let _turn = self.write_turn.lock().await;
        self.stopping.cancel();
        // They hold handles to this very value.
        self.extensions.send_replace(None);
    }

    /// Runs `work` until it ends or the server stops.
    pub fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        // Boxed, since each layer around a future would otherwise hold room for another copy.
        let (mut work, replica) = (Box::pin(work), self.replica.clone());
        let stopping = self.stopping.clone();
        let work = std::future::poll_fn(move |context| match &replica {
            // The token below would let it go on once more, which is enough to begin a write.
            _ if stopping.is_cancelled() => std::task::Poll::Pending,
            Some(replica) if !replica.may_act() => std::task::Poll::Pending,
            _ => work.as_mut().poll(context),
        });
        self.tasks.spawn(self.stopping.clone().run_until_cancelled_owned(work));
    }

    /// Like [`Self::spawn`], for as long as this server holds `shard`. Does nothing if it does not.
    fn spawn_in_shard(&self, shard: u32, work: impl Future<Output = ()> + Send + 'static) {
        let Some(replica) = &self.replica else { return self.spawn(work) };
        let Some(tenure) = replica.tenure(shard) else { return };
        let work = tenure.tasks.track_future(tenure.stop.run_until_cancelled_owned(Box::pin(work)));
        self.spawn(async move { work.await.unwrap_or(()) });
    }

    /// Runs one write at a time among all replicas, to its end even if the caller is dropped. So what is stored always
    /// reaches the task that acts on it, and the undoing of a request sees all that it wrote.
    pub async fn write_through<T, F>(&self, write: impl FnOnce(Self) -> F) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = Result<T>> + Send + 'static,
    {
        let turn = Arc::clone(&self.write_turn).lock_owned().await;
        let (control, write) = (self.clone(), Box::pin(write(self.clone())));
        let task = tokio::spawn(async move {
            let in_turn = async {
                let _among_replicas = match control.store.member() {
                    Some(member) => Some(member.take_turn().await?),
                    None => None,
                };
                write.await
            };
            let result: Result<T> = in_turn.await;
            if let Err(error) = &result {
                control.gives_up_over(error);
            }
            drop(turn);
            result
        });
        task.await?
    }
}
