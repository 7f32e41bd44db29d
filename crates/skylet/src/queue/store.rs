//! The queue's SQLite database.

use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use aloft_link::protocol::JobId;
use rusqlite::config::DbConfig;
use rusqlite::{Connection, OptionalExtension, Params, params};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::record::Record;
use crate::folder::Folder;

const FILE: &str = "queue.db";

/// `user_version` counts how many of these have been applied.
const MIGRATIONS: &[&str] = &["
    CREATE TABLE jobs (
        id INTEGER PRIMARY KEY,
        key TEXT NOT NULL UNIQUE,
        revision INTEGER NOT NULL,
        record TEXT NOT NULL,
        -- Sealed. NULL once the job has ended.
        payload BLOB
    );
    CREATE INDEX jobs_by_revision ON jobs (revision);
    CREATE INDEX open_jobs ON jobs (id) WHERE payload IS NOT NULL;
    CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
"];

/// An exclusive lock spares the log its shared memory, which NFS lacks. A commit survives the
/// daemon at once, and a power cut after [`Flusher::flush`].
const SETTINGS: &str = "
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA synchronous = OFF;
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    PRAGMA secure_delete = ON;
    PRAGMA cache_size = -256;
";

pub(super) struct Store {
    connection: Connection,
    /// As JSON, by name. Some are read at every change to the queue.
    settings: HashMap<String, String>,
}

impl Store {
    pub(super) fn open(folder: &Folder) -> io::Result<Self> {
        // This variant takes no file locks. The daemon's own lock keeps others out.
        let path = folder.private(FILE);
        let opened = Connection::open_with_flags_and_vfs(path, Default::default(), "unix-none");
        let connection = opened.map_err(fault)?;
        connection.execute_batch(SETTINGS).map_err(fault)?;
        // Otherwise a statement that compares with a value is planned again for each new value.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true).map_err(fault)?;
        let mut store = Self { connection, settings: HashMap::new() };
        store.migrate()?;
        let settings = store.values("SELECT json_array(name, value) FROM settings", [])?;
        store.settings.extend::<Vec<(String, String)>>(settings);
        Ok(store)
    }

    fn migrate(&self) -> io::Result<()> {
        let version = self.number("PRAGMA user_version")? as usize;
        let Some(missing) = MIGRATIONS.get(version..) else {
            return Err(io::Error::other("a newer version wrote its queue; upgrade Aloft"));
        };
        for (version, migration) in (version + 1..).zip(missing) {
            let batch = format!("BEGIN; {migration} PRAGMA user_version = {version}; COMMIT;");
            self.connection.execute_batch(&batch).map_err(fault)?;
        }
        Ok(())
    }

    /// Grows with each commit. The first stands for those of the last daemon.
    pub(super) fn writes(&self) -> u64 {
        self.connection.total_changes() + 1
    }

    pub(super) fn last_id(&self) -> io::Result<JobId> {
        self.number("SELECT coalesce(max(id), 0) FROM jobs")
    }

    pub(super) fn last_revision(&self) -> io::Result<u64> {
        self.number("SELECT coalesce(max(revision), 0) FROM jobs")
    }

    pub(super) fn insert(&self, record: &Record, revision: u64, payload: &[u8]) -> io::Result<()> {
        let (id, json) = (record.job.id.cast_signed(), serde_json::to_string(record)?);
        self.execute(
            "INSERT INTO jobs VALUES (?, ?, ?, ?, ?)",
            params![id, record.key, revision.cast_signed(), json, payload],
        )
    }

    pub(super) fn update(&self, record: &Record, revision: u64) -> io::Result<()> {
        let (id, json) = (record.job.id.cast_signed(), serde_json::to_string(record)?);
        self.execute(
            "UPDATE jobs SET revision = ?, record = ?, payload = iif(?, NULL, payload) WHERE id = ?",
            params![revision.cast_signed(), json, record.job.status.is_final(), id],
        )
    }

    pub(super) fn by_id(&self, id: JobId) -> io::Result<Option<Record>> {
        Ok(self.values("SELECT record FROM jobs WHERE id = ?", [id.cast_signed()])?.pop())
    }

    pub(super) fn by_key(&self, key: &str) -> io::Result<Option<Record>> {
        Ok(self.values("SELECT record FROM jobs WHERE key = ?", [key])?.pop())
    }

    pub(super) fn unfinished(&self) -> io::Result<Vec<Record>> {
        self.values("SELECT record FROM jobs WHERE payload IS NOT NULL", [])
    }

    pub(super) fn changed_since(&self, revision: u64) -> io::Result<Vec<Record>> {
        let revision = i64::try_from(revision).unwrap_or(i64::MAX);
        self.values("SELECT record FROM jobs WHERE revision > ?", [revision])
    }

    pub(super) fn payload(&self, id: JobId) -> io::Result<Vec<u8>> {
        let query = "SELECT payload FROM jobs WHERE id = ?";
        let mut statement = self.connection.prepare_cached(query).map_err(fault)?;
        statement.query_row([id.cast_signed()], |row| row.get(0)).map_err(fault)
    }

    pub(super) fn setting<T: DeserializeOwned>(&self, name: &str) -> io::Result<Option<T>> {
        Ok(self.settings.get(name).map(|json| serde_json::from_str(json)).transpose()?)
    }

    pub(super) fn set(&mut self, name: &str, value: &impl Serialize) -> io::Result<()> {
        let json = serde_json::to_string(value)?;
        self.execute("REPLACE INTO settings VALUES (?, ?)", [name, &json])?;
        self.settings.insert(name.to_owned(), json);
        Ok(())
    }

    fn execute(&self, statement: &str, params: impl Params) -> io::Result<()> {
        let done = self.connection.prepare_cached(statement).and_then(|mut it| it.execute(params));
        if done.is_err() {
            // On a full disk, an emptied log has room for the next try.
            let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(RESTART)");
        }
        done.map(drop).map_err(fault)
    }

    fn number(&self, query: &str) -> io::Result<u64> {
        let mut statement = self.connection.prepare_cached(query).map_err(fault)?;
        let number = statement.query_row([], |row| row.get(0)).optional().map_err(fault)?;
        Ok(number.map_or(0, i64::cast_unsigned))
    }

    /// The rows of a query for one column of JSON.
    fn values<T: DeserializeOwned>(&self, query: &str, params: impl Params) -> io::Result<Vec<T>> {
        let mut statement = self.connection.prepare_cached(query).map_err(fault)?;
        let rows = statement.query_map(params, |row| row.get::<_, String>(0)).map_err(fault)?;
        rows.map(|json| Ok(serde_json::from_str(&json.map_err(fault)?)?)).collect()
    }
}

/// Makes commits survive a power cut. It needs no connection, so it can wait on another thread.
#[derive(Clone)]
pub(super) struct Flusher {
    log: PathBuf,
    /// How many of [`Store::writes`] are on the disk.
    covered: Arc<AtomicU64>,
}

impl Flusher {
    pub(super) fn new(folder: &Folder) -> Self {
        Self { log: folder.private(&format!("{FILE}-wal")), covered: Arc::default() }
    }

    pub(super) fn has_covered(&self, writes: u64) -> bool {
        self.covered.load(Ordering::SeqCst) >= writes
    }

    /// `writes` is counted before the call.
    pub(super) fn flush(&self, writes: u64) -> io::Result<()> {
        File::open(&self.log)?.sync_data()?;
        self.covered.fetch_max(writes, Ordering::SeqCst);
        Ok(())
    }
}

fn fault(error: rusqlite::Error) -> io::Error {
    io::Error::other(format!("the queue's database failed: {error}"))
}
