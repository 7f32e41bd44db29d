//! One way to run a statement, whichever database is behind it.

pub(crate) mod postgres;
mod sqlite;
mod value;

use std::{borrow::Cow, sync::Arc};

use sqlx::PgPool;

pub(crate) use self::{
    sqlite::Sqlite,
    value::{FromRow, Row, Value},
};
use crate::{Result, StoreError};

#[derive(Clone)]
pub(crate) enum Database {
    Sqlite(Arc<Sqlite>),
    Postgres {
        writer: PgPool,
        reader: PgPool,
        /// Two callers that each held some of the writer's connections would wait for ever.
        draining: Arc<tokio::sync::Mutex<()>>,
    },
}

/// A statement, and the values for its `$1`, `$2` and so on.
#[must_use]
pub(crate) struct Query {
    /// Only a constant text stays prepared.
    sql: Cow<'static, str>,
    values: Vec<Value>,
}

/// What a statement that writes has done.
pub(crate) struct Answer {
    pub changed: u64,
    /// Those of its `RETURNING`.
    pub rows: Vec<Row>,
}

/// When a commit must be on the disk. Either way it outlives the server's process at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Durable {
    /// Before it returns: for what is then acknowledged or acted on.
    Now,
    /// Before any later commit. A power cut then looks like a crash a little earlier, so this suits
    /// what a new server finds out again by itself.
    InOrder,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Rows {
    One,
    Many,
}

pub(crate) fn query(sql: impl Into<Cow<'static, str>>) -> Query {
    Query { sql: sql.into(), values: Vec::new() }
}

impl Query {
    pub(crate) fn bind(mut self, value: impl Into<Value>) -> Self {
        self.values.push(value.into());
        self
    }

    pub(crate) fn bind_all(self, values: impl IntoIterator<Item: Into<Value>>) -> Self {
        values.into_iter().fold(self, Self::bind)
    }

    fn is_constant(&self) -> bool {
        matches!(self.sql, Cow::Borrowed(_))
    }

    /// Returns how many rows it changed.
    pub(crate) async fn execute(self, database: &Database) -> Result<u64> {
        Ok(database.commit(vec![self], Durable::Now).await?[0].changed)
    }

    /// See [`Durable::InOrder`].
    pub(crate) async fn execute_in_order(self, database: &Database) -> Result<()> {
        database.commit(vec![self], Durable::InOrder).await.map(drop)
    }

    async fn fetch<T: FromRow>(self, database: &Database, expected: Rows) -> Result<Vec<T>> {
        let rows = match database {
            Database::Sqlite(sqlite) => sqlite.read(&self, expected).await?,
            Database::Postgres { reader, .. } => postgres::run(self, reader).await?.rows,
        };
        rows.into_iter().map(T::from_row).collect()
    }

    pub(crate) async fn fetch_all<T: FromRow>(self, database: &Database) -> Result<Vec<T>> {
        self.fetch(database, Rows::Many).await
    }

    pub(crate) async fn fetch_optional<T: FromRow>(self, database: &Database) -> Result<Option<T>> {
        Ok(self.fetch(database, Rows::One).await?.pop())
    }

    pub(crate) async fn fetch_one<T: FromRow>(self, database: &Database) -> Result<T> {
        self.fetch_optional(database).await?.ok_or(StoreError::Shape)
    }
}

impl Answer {
    pub(crate) fn one<T: FromRow>(mut self) -> Result<T> {
        T::from_row(self.rows.pop().ok_or(StoreError::Shape)?)
    }
}

impl Database {
    pub(crate) fn postgres(writer: PgPool, reader: PgPool) -> Self {
        Self::Postgres { writer, reader, draining: Arc::default() }
    }

    /// Runs all of the statements or none, and gives an answer for each.
    pub(crate) async fn commit(&self, queries: Vec<Query>, when: Durable) -> Result<Vec<Answer>> {
        match self {
            Self::Sqlite(sqlite) => sqlite.commit(&queries, when).await,
            Self::Postgres { writer, .. } => postgres::commit(queries, writer).await,
        }
    }

    pub(crate) async fn settle(&self) -> Result<()> {
        match self {
            Self::Sqlite(sqlite) => sqlite.flush().await,
            // Each commit is durable before it returns.
            Self::Postgres { .. } => Ok(()),
        }
    }

    pub(crate) async fn drain(&self) -> Result<()> {
        let Self::Postgres { writer, draining, .. } = self else { return self.settle().await };
        let _alone = draining.lock().await;
        postgres::drain(writer).await
    }

    pub(crate) async fn close(&self) {
        match self {
            Self::Sqlite(sqlite) => sqlite.close().await,
            Self::Postgres { writer, reader, .. } => {
                reader.close().await;
                writer.close().await;
            }
        }
    }
}
