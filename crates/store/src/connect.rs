//! Opening either kind of database.

use std::{path::Path, sync::Arc, time::Duration};

use sqlx::{Connection, PgConnection, PgPool, postgres::PgPoolOptions};

use crate::{
    Member, Result, SealKey, Store, StoreError, migrate,
    sql::{Database, Sqlite},
};

const POSTGRES_WRITERS: u32 = 4;
const POSTGRES_READERS: u32 = 6;

/// The setting that only the database's own key opens.
pub(crate) const KEY_PROOF: &str = "key_proof";

impl Store {
    /// Opens or creates a SQLite database that only its owner can read, and migrates it.
    pub async fn open_sqlite(path: &Path, key: SealKey) -> Result<Self> {
        let database = Database::Sqlite(Arc::new(Sqlite::open(path, migrate::sqlite)?));
        Ok(Self { database, key: Arc::new(key), member: None })
    }

    /// Connects to a PostgreSQL database, and migrates it.
    pub async fn open_postgres(url: &str, key: SealKey) -> Result<Self> {
        Self::on_pool(postgres_pool(url).await?, key).await
    }

    async fn on_pool(pool: PgPool, key: SealKey) -> Result<Self> {
        migrate::postgres(&pool).await?;
        let database = Database::postgres(pool.clone(), pool);
        let store = Self { database, key: Arc::new(key), member: None };
        // A server with another key has another state folder too, and would miss the others' files.
        let proof = store.setting(KEY_PROOF, &store.key.seal(KEY_PROOF, &())?).await?;
        store.key.open::<()>(KEY_PROOF, &proof).map_err(|_| StoreError::ForeignDatabase)?;
        Ok(store)
    }

    /// Like [`Self::open_postgres`], as one of the replicas that share the database. Once the
    /// others have expelled it, this store can neither read nor write.
    pub async fn join(
        url: &str,
        key: SealKey,
        id: &str,
        machine: &str,
        lease: Duration,
    ) -> Result<Self> {
        let pool = postgres_pool(url).await?;
        let plain = Self::on_pool(pool.clone(), key).await?;
        let member = Member::enrol(&pool, url, id, machine, lease).await?;
        plain.close().await;
        let writer = member.pool(options(POSTGRES_WRITERS))?;
        let database = Database::postgres(writer, member.pool(options(POSTGRES_READERS))?);
        Ok(Self { database, key: plain.key, member: Some(member) })
    }

    /// `None` for a server that is alone with its database.
    pub fn member(&self) -> Option<&Member> {
        self.member.as_ref()
    }

    /// Waits until every write that has returned is on the disk.
    pub async fn settle(&self) -> Result<()> {
        self.database.settle().await
    }

    /// Like [`Self::settle`], also for writes whose callers were dropped. It holds up all others.
    pub async fn drain(&self) -> Result<()> {
        self.database.drain().await
    }

    /// Waits for the queries under way, and folds SQLite's journal into the database.
    pub async fn close(&self) {
        self.database.close().await;
    }
}

/// The first connection is made by itself, since a pool would retry a refusal and hide its cause.
pub(crate) async fn postgres_pool(url: &str) -> Result<PgPool> {
    let pool = options(8).connect_lazy(url)?;
    PgConnection::connect(url).await?.close().await?;
    Ok(pool)
}

pub(crate) fn options(connections: u32) -> PgPoolOptions {
    // A burst of requests should queue, not fail.
    PgPoolOptions::new().max_connections(connections).acquire_timeout(Duration::from_secs(600))
}
