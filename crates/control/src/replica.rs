//! One of several servers on a PostgreSQL database.
//!
//! Any replica answers any call. What runs unasked has one owner at a time, by lease ([`shares`]),
//! and changing owners is a crash of one followed by a start of the other ([`porter`]). Wake-ups
//! cross between replicas as [`signals`].
//!
//! A replica that is in any doubt, about its lease or about a write, gives up: none of its tasks
//! runs again, and its server starts over as a new replica.

mod porter;
mod shares;
mod signals;

use std::{
    collections::HashMap,
    fmt::Display,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use aloft_store::Member;
use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::shares::{LEAD, shard_in};
pub(crate) use self::{
    shares::shard_of,
    signals::{Outbox, Signal},
};
use crate::{Control, Error, Result, seconds, sync::Shared};

/// Renewals in the length of a lease. A replica trusts its lease for one interval less.
const BEATS: u32 = 5;

/// Between two looks at the connections of a replica that was expelled.
const STRIKE_PAUSE: Duration = Duration::from_millis(20);

pub(crate) struct Replica {
    pub member: Member,
    outbox: Outbox,
    born: Instant,
    /// In milliseconds since `born`.
    trusted_until: AtomicU64,
    lost: CancellationToken,
    tenures: Shared<HashMap<u32, Tenure>>,
}

/// The tasks of a shard that this replica holds.
#[derive(Clone)]
pub(crate) struct Tenure {
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
}

impl Replica {
    /// Nothing is sent until the second value is given to [`Control::join_in`].
    pub(crate) fn new(member: Member) -> (Arc<Self>, mpsc::UnboundedReceiver<Signal>) {
        let (outbox, unsent) = Outbox::open();
        let replica = Self {
            member,
            outbox,
            born: Instant::now(),
            trusted_until: AtomicU64::new(0),
            lost: CancellationToken::new(),
            tenures: Shared::default(),
        };
        (Arc::new(replica), unsent)
    }

    pub(crate) fn outbox(&self) -> Outbox {
        self.outbox.clone()
    }

    pub(crate) fn send(&self, signal: Signal) {
        self.outbox.send(|| signal);
    }

    pub(crate) fn tenure(&self, shard: u32) -> Option<Tenure> {
        self.tenures.lock().get(&shard).cloned()
    }

    /// Asked before every step of every task, since a process that was frozen wakes up anywhere.
    pub(crate) fn may_act(&self) -> bool {
        if self.time_left().is_zero() {
            self.give_up("its lease was not renewed in time");
        }
        !self.lost.is_cancelled()
    }

    fn time_left(&self) -> Duration {
        Duration::from_millis(self.trusted_until.load(SeqCst)).saturating_sub(self.born.elapsed())
    }

    fn beat(&self) -> Duration {
        self.member.lease / BEATS
    }

    pub(crate) fn give_up(&self, why: impl Display) {
        if !self.lost.is_cancelled() {
            tracing::error!("this replica gives up its work: {why}");
            self.lost.cancel();
        }
    }

    /// The time counts from before the call, so it ends here before it does in the database.
    async fn renew(&self) -> Result<()> {
        let until = self.born.elapsed() + self.beat() * (BEATS - 1);
        if !self.member.renew().await? {
            self.give_up("the others have expelled it");
        }
        self.trusted_until.store(until.as_millis() as u64, SeqCst);
        Ok(())
    }

    async fn keep_lease(self: Arc<Self>) -> Result<()> {
        loop {
            // Also tells every listener that it still hears.
            self.send(Signal::Leases);
            tokio::time::sleep(self.beat()).await;
            self.renew().await?;
        }
    }

    /// Apart from the porter, which may be waiting for a lock that a frozen replica has.
    async fn expel_overdue(self: Arc<Self>) -> Result<()> {
        loop {
            self.strike_overdue().await?;
            tokio::time::sleep(self.beat() / 2).await;
        }
    }

    async fn strike_overdue(&self) -> Result<()> {
        for id in self.member.expel_overdue().await? {
            while !self.member.strike(&id).await? {
                tokio::time::sleep(STRIKE_PAUSE).await;
            }
            tracing::info!("replica {id} is gone");
            self.send(Signal::Leases);
        }
        Ok(())
    }

    async fn watch_time(self: Arc<Self>) -> Result<()> {
        while self.may_act() {
            tokio::time::sleep(self.time_left()).await;
        }
        Ok(())
    }

    /// Runs something that this replica cannot do without, also while it drains.
    fn depend_on(self: &Arc<Self>, work: impl Future<Output = Result<()>> + Send + 'static) {
        let replica = Arc::clone(self);
        tokio::spawn(async move {
            if let Some(Err(error)) = replica.lost.run_until_cancelled(work).await {
                replica.give_up(error);
            }
        });
    }
}

impl Control {
    pub(crate) async fn join_in(
        &self,
        replica: &Arc<Replica>,
        unsent: mpsc::UnboundedReceiver<Signal>,
    ) -> Result<()> {
        let ear = replica.member.listen().await?;
        replica.renew().await?;
        let (errands, inbox) = mpsc::unbounded_channel();
        replica.depend_on(Arc::clone(replica).keep_lease());
        replica.depend_on(Arc::clone(replica).watch_time());
        replica.depend_on(Arc::clone(replica).expel_overdue());
        replica.depend_on(Arc::clone(replica).speak(unsent));
        replica.depend_on(self.clone().hear(Arc::clone(replica), ear, errands));
        self.spawn(porter::run(self.clone(), Arc::clone(replica), inbox));
        Ok(())
    }

    /// The machine that this replica runs on. `None` for a server that is alone with its database.
    pub fn replica_machine(&self) -> Option<&str> {
        Some(&self.replica.as_ref()?.member.machine)
    }

    /// Whether managed jobs, pools, services and chores run here, as on a server that is alone.
    pub fn is_lead(&self) -> bool {
        *self.lead.borrow()
    }

    /// Like [`Self::spawn`], for work that only one replica is to do. It begins if and when this
    /// one becomes the lead, which it then stays for as long as it runs.
    pub fn spawn_chore(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut lead = self.lead.subscribe();
        self.spawn(async move {
            if lead.wait_for(|is_lead| *is_lead).await.is_ok() {
                work.await;
            }
        });
    }

    /// Returns once this replica has given up. Its process must then end, or start over.
    pub async fn given_up(&self) {
        match &self.replica {
            Some(replica) => replica.lost.cancelled().await,
            None => std::future::pending().await,
        }
    }

    /// Gives up, and returns true, if `error` leaves a replica in doubt of what it has stored.
    pub(crate) fn gives_up_over(&self, error: &Error) -> bool {
        let is_cut_off = matches!(error, Error::Store(error) if error.is_disconnection());
        self.replica.as_ref().filter(|_| is_cut_off).inspect(|it| it.give_up(error)).is_some()
    }

    /// Stops all work and leaves it to the other replicas at once. Calls are still answered.
    pub async fn hand_over_work(&self) -> Result<()> {
        let Some(replica) = &self.replica else { return Ok(()) };
        self.stop().await;
        replica.tenures.lock().clear();
        self.lead.send_replace(false);
        self.await_last_write(&self.tasks).await?;
        replica.member.resign().await?;
        replica.send(Signal::Leases);
        Ok(())
    }

    /// Leaves the roll. The others then read everything again, in case a signal was not sent.
    pub async fn depart(&self) -> Result<()> {
        let Some(replica) = &self.replica else { return Ok(()) };
        replica.lost.cancel();
        Ok(replica.member.declare_ended(&replica.member.id).await?)
    }

    /// For tasks that have been told to stop.
    async fn await_last_write(&self, tasks: &TaskTracker) -> Result<()> {
        tasks.close();
        tasks.wait().await;
        drop(self.write_turn.lock().await);
        self.journal.flush().await;
        Ok(self.store.drain().await?)
    }

    /// Oldest first. Empty for a server that is alone with its database.
    pub async fn replicas(&self) -> Result<Vec<aloft_api::Replica>> {
        let Some(member) = self.store.member() else { return Ok(Vec::new()) };
        let (roll, leases) = (member.roll().await?, member.leases().await?);
        let replicas = roll.into_iter().map(|row| {
            let held = || leases.iter().filter(|(_, holder)| *holder == row.id);
            aloft_api::Replica {
                is_lead: held().any(|(name, _)| name == LEAD),
                shards: held().filter_map(|(name, _)| shard_in(name)).count() as u32,
                is_draining: row.is_leaving,
                is_answering: row.id == *member.id,
                joined_at: seconds(row.joined_at),
                machine: row.machine,
                id: row.id,
            }
        });
        Ok(replicas.collect())
    }
}
