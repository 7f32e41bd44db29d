//! The server's database and its migrations.
//!
//! One set of queries serves SQLite and PostgreSQL. A row is a JSON document, whose type belongs
//! to the caller, beside the few columns that queries filter on. Times are milliseconds since the
//! Unix epoch, and are passed in: nothing here reads a clock.

mod accounts;
mod audit;
mod buckets;
mod clusters;
mod connect;
mod controllers;
mod events;
mod fleets;
mod jobs;
mod managed;
mod migrate;
mod records;
mod replicas;
mod requests;
mod results;
mod seal;
mod settings;
mod sql;
mod transfer;
mod volumes;

use std::{io, path::PathBuf, sync::Arc};

pub use clusters::ClusterRow;
pub use events::{EventRow, Subject};
pub use jobs::{JobBacklog, JobStage};
pub use managed::{ManagedFilter, ManagedOrigin, ManagedStanding};
pub use replicas::{Ear, LONGEST_BROADCAST, Member, ReplicaRow, Turn};
pub use requests::RequestFilter;
pub use results::{ResultsFilter, ResultsRow};
pub use seal::SealKey;
use serde::{Serialize, de::DeserializeOwned};

/// A handle to the database. Cheap to clone.
#[derive(Clone)]
pub struct Store {
    database: sql::Database,
    key: Arc<SealKey>,
    member: Option<Member>,
}

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("The database failed: {0}")]
    Postgres(#[from] sqlx::Error),
    #[error("The database failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("The database is closed")]
    Closed,
    #[error("The database holds a row that is not of this release's format")]
    Shape,
    #[error("A stored record cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("Cannot use `{path}`: {source}")]
    File { path: PathBuf, source: io::Error },
    #[error(
        "The database has format {found}, and this release knows formats up to {known}; upgrade Aloft"
    )]
    TooNew { found: i64, known: i64 },
    #[error(
        "A stored secret does not open with this key; restore the key file that goes with the database"
    )]
    WrongKey,
    #[error("The system gave no random bytes")]
    NoRandomness,
    #[error(
        "The database was set up with another `state.key`; all of its servers must share one state folder"
    )]
    ForeignDatabase,
    #[error("The database is not empty: table `{table}` has rows; make a new database for Aloft")]
    NotEmpty { table: String },
    #[error("Table `{table}` did not arrive as it was sent, so nothing was moved")]
    Miscopied { table: String },
}

impl StoreError {
    /// Whether the way to PostgreSQL is broken, so that a write may or may not have landed.
    pub fn is_disconnection(&self) -> bool {
        match self {
            Self::Postgres(sqlx::Error::Io(_) | sqlx::Error::PoolTimedOut) => true,
            // The classes of a failed connection, and of a server that stops, starts or ends one.
            Self::Postgres(sqlx::Error::Database(error)) => {
                error.code().is_some_and(|code| code.starts_with("08") || code.starts_with("57P"))
            }
            _ => false,
        }
    }
}

type Result<T> = std::result::Result<T, StoreError>;

fn encode(document: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string(document)?)
}

fn decode<T: DeserializeOwned>(text: &str) -> Result<T> {
    Ok(serde_json::from_str(text)?)
}

fn decode_all<T: DeserializeOwned>(texts: &[String]) -> Result<Vec<T>> {
    texts.iter().map(|text| decode(text)).collect()
}
