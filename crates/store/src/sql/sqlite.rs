//! Statements on SQLite, run on the caller's own thread: most take less time than handing them to
//! another would. Only the wait for the disk happens elsewhere, once for all who are waiting.

use std::{
    fs::{self, File},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use rusqlite::{Connection, Statement, TransactionBehavior, config::DbConfig, types::ValueRef};

use super::{Answer, Durable, Query, Row, Rows, Value};
use crate::{Result, StoreError};

/// `NORMAL` leaves the syncing of commits to [`Sqlite::flush`].
const WRITER_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;";

/// Every commit empties a reader's cache, so a large one would hold nothing of use.
const READER_SETTINGS: &str = "PRAGMA query_only = ON; PRAGMA cache_size = -256;";

const PREPARED_STATEMENTS: usize = 64;

/// Its connections are `None` once it is closed.
pub(crate) struct Sqlite {
    path: PathBuf,
    /// Those not in use. They go before the writer, whose closing folds the log into the database.
    readers: Mutex<Option<Vec<Connection>>>,
    /// A single one, so that writers queue in order and never meet a lock.
    writer: tokio::sync::Mutex<Option<Connection>>,
    log: Arc<File>,
    /// How many commits have changed something, and how many of those are on the disk.
    written: AtomicU64,
    flushed: tokio::sync::Mutex<u64>,
}

impl Sqlite {
    /// Opens or creates a database that only its owner can read. `prepare` has it first, alone.
    pub(crate) fn open(
        path: &Path,
        prepare: impl FnOnce(&Connection) -> Result<()>,
    ) -> Result<Self> {
        // Closing a descriptor drops the process's locks on that file, so leave one that exists.
        if !path.exists() {
            let created = fs::OpenOptions::new().append(true).create(true).mode(0o600).open(path);
            created.map_err(at(path))?;
        }
        let path = path.canonicalize().map_err(at(path))?;
        let mut writer = connect(&path, WRITER_SETTINGS)?;
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        prepare(&transaction)?;
        transaction.commit()?;
        // The log stays for as long as a connection does, and SQLite holds no lock on it.
        let log =
            path.with_file_name(format!("{}-wal", path.file_name().unwrap_or_default().display()));
        Ok(Self {
            log: Arc::new(File::open(&log).map_err(at(&log))?),
            path,
            readers: Mutex::new(Some(Vec::new())),
            writer: tokio::sync::Mutex::new(Some(writer)),
            // The last server may have left commits that are not on the disk.
            written: AtomicU64::new(1),
            flushed: tokio::sync::Mutex::new(0),
        })
    }

    pub(super) async fn read(&self, query: &Query, rows: Rows) -> Result<Vec<Row>> {
        // Otherwise a task that only reads would never let another run.
        tokio::task::coop::consume_budget().await;
        // Only the writer's cache outlasts a commit. A listing would keep it from writing.
        if rows == Rows::One
            && let Ok(writer) = self.writer.try_lock()
        {
            return run(writer.as_ref().ok_or(StoreError::Closed)?, query);
        }
        let idle = self.readers().as_mut().ok_or(StoreError::Closed)?.pop();
        let reader = idle.map_or_else(|| connect(&self.path, READER_SETTINGS), Ok)?;
        let rows = run(&reader, query);
        if let Some(idle) = self.readers().as_mut() {
            idle.push(reader);
        }
        rows
    }

    pub(super) async fn commit(&self, queries: &[Query], when: Durable) -> Result<Vec<Answer>> {
        let answers = {
            let mut writer = self.writer.lock().await;
            let answers = write(writer.as_mut().ok_or(StoreError::Closed)?, queries)?;
            if answers.iter().any(|answer| answer.changed > 0) {
                self.written.fetch_add(1, Ordering::SeqCst);
            }
            answers
        };
        if when == Durable::Now {
            self.flush().await?;
        }
        Ok(answers)
    }

    /// Returns once every commit that was made before now would survive a power cut.
    pub(super) async fn flush(&self) -> Result<()> {
        let needed = self.written.load(Ordering::SeqCst);
        let mut flushed = self.flushed.lock().await;
        if *flushed < needed {
            let (covered, log) = (self.written.load(Ordering::SeqCst), Arc::clone(&self.log));
            let synced = tokio::task::spawn_blocking(move || log.sync_data()).await;
            synced.map_err(io::Error::other).flatten().map_err(at(&self.path))?;
            *flushed = covered;
        }
        Ok(())
    }

    pub(super) async fn close(&self) {
        let mut writer = self.writer.lock().await;
        *self.readers() = None;
        *writer = None;
    }

    fn readers(&self) -> MutexGuard<'_, Option<Vec<Connection>>> {
        self.readers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> StoreError {
    move |source| StoreError::File { path: path.into(), source }
}

fn connect(path: &Path, settings: &str) -> Result<Connection> {
    let connection = Connection::open(path)?;
    connection.busy_timeout(Duration::from_secs(60))?;
    connection.set_prepared_statement_cache_capacity(PREPARED_STATEMENTS);
    // Otherwise a statement that compares with a value is planned again for each new value.
    connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
    connection.execute_batch(settings)?;
    Ok(connection)
}

fn write(connection: &mut Connection, queries: &[Query]) -> Result<Vec<Answer>> {
    let answer = |connection: &Connection, query| -> Result<Answer> {
        let rows = run(connection, query)?;
        Ok(Answer { changed: connection.changes(), rows })
    };
    if let [query] = queries {
        return Ok(vec![answer(connection, query)?]);
    }
    let transaction = connection.transaction_with_behavior(TransactionBehavior::Immediate)?;
    let answers = queries.iter().map(|query| answer(&transaction, query)).collect::<Result<_>>()?;
    transaction.commit()?;
    Ok(answers)
}

fn run(connection: &Connection, query: &Query) -> Result<Vec<Row>> {
    match query.is_constant() {
        true => rows(&mut *connection.prepare_cached(&query.sql)?, &query.values),
        false => rows(&mut connection.prepare(&query.sql)?, &query.values),
    }
}

fn rows(statement: &mut Statement<'_>, values: &[Value]) -> Result<Vec<Row>> {
    // To SQLite `$2` is a name, and names are numbered as they first appear.
    for index in 1..=statement.parameter_count() {
        let number = statement.parameter_name(index).and_then(|it| it[1..].parse::<usize>().ok());
        match number.and_then(|number| values.get(number - 1)).ok_or(StoreError::Shape)? {
            Value::Number(number) => statement.raw_bind_parameter(index, number)?,
            Value::Text(text) => statement.raw_bind_parameter(index, text)?,
        }
    }
    let (width, mut rows) = (statement.column_count(), Vec::new());
    let mut found = statement.raw_query();
    while let Some(row) = found.next()? {
        rows.push((0..width).map(|index| value(row.get_ref(index)?)).collect::<Result<_>>()?);
    }
    Ok(rows)
}

fn value(stored: ValueRef<'_>) -> Result<Value> {
    Ok(match stored {
        ValueRef::Null => Value::Text(None),
        ValueRef::Integer(number) => number.into(),
        text => text.as_str().map_err(|_| StoreError::Shape)?.into(),
    })
}
