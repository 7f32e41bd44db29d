//! The server's copy of each cluster's queue.

use serde::{Serialize, de::DeserializeOwned};

use crate::{
    Result, Store, decode, decode_all, encode,
    sql::{self, Durable},
};

/// The jobs of a cluster that the server is not done with.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct JobBacklog {
    pub unfinished: Vec<u64>,
    /// Finished, with a log that only the cluster has.
    pub unarchived: Vec<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum JobStage {
    Unfinished,
    Finished,
    /// The server has its whole log too. No later word takes that back.
    Archived,
}

impl JobStage {
    /// `finished` and `log_archived`.
    fn columns(self) -> [i64; 2] {
        [Self::Finished, Self::Archived].map(|stage| i64::from(self >= stage))
    }
}

impl Store {
    /// Inserts or updates jobs, each given as its id, its stage and its record.
    pub async fn put_jobs<J: Serialize>(
        &self,
        cluster_id: &str,
        jobs: &[(u64, JobStage, J)],
    ) -> Result<()> {
        let put = |(job_id, stage, record): &(u64, JobStage, J)| {
            let query = sql::query(
                "INSERT INTO cluster_jobs (cluster_id, job_id, finished, log_archived, record)
                 VALUES ($1, $2, $3, $4, $5)
                 ON CONFLICT (cluster_id, job_id)
                 DO UPDATE SET finished = excluded.finished, record = excluded.record,
                     log_archived = cluster_jobs.log_archived | excluded.log_archived
                 WHERE cluster_jobs.log_archived <= excluded.finished",
            );
            let query = query.bind(cluster_id).bind(job_id.cast_signed());
            Ok(query.bind_all(stage.columns()).bind(encode(record)?))
        };
        let queries = jobs.iter().map(put).collect::<Result<_>>()?;
        self.database.commit(queries, Durable::InOrder).await.map(drop)
    }

    /// Adds a job that has just been queued, unless there may be newer word of it already.
    pub async fn expect_job(
        &self,
        cluster_id: &str,
        job_id: u64,
        stage: JobStage,
        record: &impl Serialize,
    ) -> Result<()> {
        sql::query(
            "INSERT INTO cluster_jobs (cluster_id, job_id, finished, log_archived, record)
             SELECT id, $2, $3, $4, $5 FROM clusters WHERE id = $1 AND removed_at IS NULL
             ON CONFLICT (cluster_id, job_id)
             DO UPDATE SET finished = 1, log_archived = 1, record = excluded.record
             WHERE excluded.log_archived = 1",
        )
        .bind(cluster_id)
        .bind(job_id.cast_signed())
        .bind_all(stage.columns())
        .bind(encode(record)?)
        .execute_in_order(&self.database)
        .await
    }

    /// Oldest first.
    pub async fn jobs<J: DeserializeOwned>(&self, cluster_id: &str) -> Result<Vec<J>> {
        let query = "SELECT record FROM cluster_jobs WHERE cluster_id = $1 ORDER BY job_id";
        decode_all(&sql::query(query).bind(cluster_id).fetch_all(&self.database).await?)
    }

    /// The newest job when `job_id` is `None`.
    pub async fn job<J: DeserializeOwned>(
        &self,
        cluster_id: &str,
        job_id: Option<u64>,
    ) -> Result<Option<J>> {
        let (first, last) = job_id.map_or((0, i64::MAX), |id| (id.cast_signed(), id.cast_signed()));
        let record: Option<String> = sql::query(
            "SELECT record FROM cluster_jobs WHERE cluster_id = $1 AND job_id BETWEEN $2 AND $3
             ORDER BY job_id DESC LIMIT 1",
        )
        .bind(cluster_id)
        .bind(first)
        .bind(last)
        .fetch_optional(&self.database)
        .await?;
        record.as_deref().map(decode).transpose()
    }

    pub async fn job_backlog(&self, cluster_id: &str) -> Result<JobBacklog> {
        let rows: Vec<(i64, i64)> = sql::query(
            "SELECT job_id, finished FROM cluster_jobs
             WHERE cluster_id = $1 AND log_archived = 0 ORDER BY job_id",
        )
        .bind(cluster_id)
        .fetch_all(&self.database)
        .await?;
        let mut backlog = JobBacklog::default();
        for (job_id, finished) in rows {
            let list =
                if finished == 0 { &mut backlog.unfinished } else { &mut backlog.unarchived };
            list.push(job_id.cast_unsigned());
        }
        Ok(backlog)
    }

    pub async fn mark_log_archived(&self, cluster_id: &str, job_id: u64) -> Result<()> {
        sql::query("UPDATE cluster_jobs SET log_archived = 1 WHERE cluster_id = $1 AND job_id = $2")
            .bind(cluster_id)
            .bind(job_id.cast_signed())
            .execute_in_order(&self.database)
            .await
    }

    pub async fn clear_jobs(&self, cluster_id: &str) -> Result<()> {
        let query = sql::query("DELETE FROM cluster_jobs WHERE cluster_id = $1");
        query.bind(cluster_id).execute(&self.database).await?;
        Ok(())
    }
}
