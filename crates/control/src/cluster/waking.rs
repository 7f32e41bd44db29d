//! Starting a cluster's reconciler, and reaching it on whichever replica it runs.

use std::{collections::HashMap, time::Duration};

use tokio::{
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::{Row, Wake, reconciler::Reconciler};
use crate::{
    Control,
    replica::{Signal, shard_of},
    sync::Shared,
};

/// After this long, a refresh shows what is known.
const REFRESH_LIMIT: Duration = Duration::from_secs(60);

/// A cluster that is on its way from one replica to another hears nothing.
const ASK_AGAIN: Duration = Duration::from_secs(3);

/// The way to each reconciler that runs in this process, by cluster id.
pub(crate) type Reconcilers = Shared<HashMap<String, mpsc::UnboundedSender<Wake>>>;

/// Takes a reconciler off the list, however it ends.
struct Listing(Reconcilers, String);

impl Drop for Listing {
    fn drop(&mut self) {
        self.0.lock().remove(&self.1);
    }
}

impl Control {
    pub(crate) fn start_reconciler(&self, row: Row) {
        let (sender, wakes) = mpsc::unbounded_channel();
        self.reconcilers.lock().insert(row.id.clone(), sender);
        let (control, listing) = (self.clone(), Listing(self.reconcilers.clone(), row.id.clone()));
        self.spawn_in_shard(shard_of(&row.name), async move {
            let _listing = listing;
            Reconciler::new(control, row, wakes).run().await;
        });
    }

    pub(crate) fn wake(&self, cluster_id: &str, wake: Wake) {
        let (Some(wake), Some(replica)) = (self.wake_here(cluster_id, wake), &self.replica) else {
            return;
        };
        let cluster_id = cluster_id.to_owned();
        replica.send(match wake {
            Wake::Wanted(_) => Signal::Wanted { cluster_id },
            Wake::Jobs | Wake::Queued | Wake::Refresh(_) => Signal::Jobs { cluster_id },
        });
    }

    /// Gives `wake` back if the reconciler does not run here.
    pub(crate) fn wake_here(&self, cluster_id: &str, wake: Wake) -> Option<Wake> {
        match self.reconcilers.lock().get(cluster_id) {
            Some(reconciler) => reconciler.send(wake).err().map(|unsent| unsent.0),
            None => Some(wake),
        }
    }

    pub(crate) async fn refresh(&self, row: &Row) {
        let Some(replica) = &self.replica else { return self.refresh_here(&row.id).await };
        let reply = format!("refresh/{:x}", fastrand::u64(..));
        let mut answer = self.changes.subscribe(&reply);
        let signal =
            Signal::Refresh { cluster_id: row.id.clone(), shard: shard_of(&row.name), reply };
        let ask = async {
            replica.send(signal.clone());
            while timeout(ASK_AGAIN, answer.changed()).await.is_err() {
                replica.send(signal.clone());
            }
        };
        let _ = timeout(REFRESH_LIMIT, ask).await;
    }

    pub(crate) async fn refresh_here(&self, cluster_id: &str) {
        let (reply, done) = oneshot::channel();
        self.wake_here(cluster_id, Wake::Refresh(reply));
        // The reconciler answers by dropping its end.
        let _ = timeout(REFRESH_LIMIT, done).await;
    }
}
