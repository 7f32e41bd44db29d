//! Mounts buckets on a cluster's nodes, and waits for what was written to them.

mod style;
mod supply;

use std::time::Duration;

use aloft_api::{ApiError, ClusterStatus, ErrorCode, Graceful, Level};
use aloft_link::protocol::{Bucket, BucketMount, MountOrder, MountSummary};
use aloft_spec::StorageMount;
use aloft_storage::Access;
use futures_util::{StreamExt, TryStreamExt, stream};

pub(crate) use self::style::{check, is_read_only, require_fuse};
use super::{Run, submission::NODES_AT_ONCE};
use crate::{Control, Result, cluster::Row, storage::NodeBucket};

impl Run<'_> {
    /// Mounts each bucket at its target on every node. Can be repeated.
    pub(super) async fn mount_buckets(
        &self,
        row: &Row,
        wanted: Vec<(String, Bucket, &StorageMount)>,
    ) -> Result<()> {
        if wanted.is_empty() {
            return Ok(());
        }
        let config = self.control.circumstances(row).await?.config;
        let mut mounts = Vec::new();
        for (target, bucket, mount) in wanted {
            mounts.push(BucketMount { target, bucket, style: style::style(mount, &config)? });
        }
        self.mount_on_every_node(row, &mounts).await
    }

    /// Gives the mounts of a cluster that has just started the caller's present credentials. Where
    /// that fails, the nodes go on trying those that they have.
    pub(super) async fn renew_mounts(&self, row: &Row) {
        let report = self.control.call_head(row, |head| async move { head.mounts().await }).await;
        let known = report.map(|report| report.mounts).unwrap_or_default();
        if known.is_empty() {
            return;
        }
        let renew = async {
            let mut mounts = Vec::new();
            for MountSummary { target, url, style } in known {
                let access = if style.read_only { Access::Read } else { Access::Write };
                let NodeBucket { bucket, warning } =
                    self.control.bucket_for_nodes(row, &url, access).await?;
                warning.into_iter().for_each(|warning| self.say(Level::Warning, warning));
                mounts.push(BucketMount { target, bucket, style });
            }
            self.mount_on_every_node(row, &mounts).await
        };
        if let Err(error) = renew.await {
            self.say(Level::Warning, format!("The mounted buckets could not be renewed: {error}"));
        }
    }

    async fn mount_on_every_node(&self, row: &Row, mounts: &[BucketMount]) -> Result<()> {
        for BucketMount { target, bucket, .. } in mounts {
            self.say(Level::Progress, format!("Mounting {} at {target}", bucket.url));
        }
        let on_node = |rank| {
            self.persist(move || async move {
                let agent = self.control.agent(row, rank).await?;
                let rclone = self.control.supply_rclone(&agent).await?;
                Ok(agent.mount(&MountOrder { rclone, mounts: mounts.to_vec() }).await?)
            })
        };
        let ranks = 0..row.state.host_keys.len() as u32;
        stream::iter(ranks).map(on_node).buffer_unordered(NODES_AT_ONCE).try_collect().await
    }

    /// Cancels the jobs, and waits for their writes. Only warns of a failure: the cluster must not
    /// go on billing for it.
    pub(super) async fn wind_down(&self, row: &Row, graceful: Option<Graceful>) {
        let Some(graceful) = graceful.filter(|_| row.state.status() == ClusterStatus::Up) else {
            return;
        };
        let work = async {
            let jobs = self.control.live_queue(row).await?;
            let unfinished = jobs.iter().filter(|job| !job.status.is_final());
            let ids: &Vec<_> = &unfinished.map(|job| job.id).collect();
            self.say(Level::Progress, "Cancelling the jobs");
            self.control
                .call_head(row, |head| async move { head.cancel(ids.clone()).await })
                .await?;
            self.say(Level::Progress, "Waiting for cached writes to reach their buckets");
            self.persist(|| self.control.flush_cluster(row)).await
        };
        if let Err(error) = within(graceful, work).await {
            self.say(Level::Warning, format!("Going on without waiting any longer: {error}"));
        }
    }
}

impl Control {
    /// Waits until what was written to the mounts of a cluster is in their buckets.
    pub async fn flush_mounts(&self, cluster: &str, graceful: Graceful) -> Result<()> {
        within(graceful, self.flush_cluster(&self.row(cluster).await?)).await
    }

    async fn flush_cluster(&self, row: &Row) -> Result<()> {
        self.call_head(row, |head| async move { head.flush_mounts().await }).await
    }
}

async fn within(graceful: Graceful, work: impl Future<Output = Result<()>>) -> Result<()> {
    let Some(seconds) = graceful.timeout_seconds else { return work.await };
    tokio::time::timeout(Duration::from_secs(seconds), work).await.unwrap_or_else(|_| {
        let message = format!("The jobs and their uploads did not end in {seconds} s");
        Err(ApiError::new(ErrorCode::Unavailable, message).into())
    })
}
