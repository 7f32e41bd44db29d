//! Which database a server uses, and the move from SQLite to PostgreSQL.
//!
//! The state folder belongs to one database. A server on any other would not know the machines
//! that bill, and would take that one's files for leftovers, so it refuses to start.

use std::{
    env, fs,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::Command,
    time::{Duration, Instant},
};

use aloft_spec::{Config, read_text_if_present};
use aloft_store::{SealKey, Store, StoreError};

use crate::{Paths, ServeError};

pub const DATABASE_VARIABLE: &str = "SKYPILOT_DB_CONNECTION_URI";
pub const LEASE_VARIABLE: &str = "ALOFT_LEASE_SECONDS";

/// Set for a replica that has given up and started over. It waits for its database without limit.
const STARTED_OVER: &str = "ALOFT_STARTED_OVER";

const USUAL_LEASE: Duration = Duration::from_secs(15);

/// How long a first start waits for a database that does not answer.
const PATIENCE: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

fn sqlite_file(paths: &Paths) -> PathBuf {
    paths.state_dir().join("state.db")
}

/// Exists once the state folder belongs to a PostgreSQL database.
fn postgres_marker(paths: &Paths) -> PathBuf {
    paths.state_dir().join("state.postgres")
}

fn key(paths: &Paths) -> Result<SealKey, StoreError> {
    SealKey::load_or_create(&paths.state_dir().join("state.key"))
}

fn refusal(message: impl Into<String>) -> ServeError {
    ServeError::Database(message.into())
}

pub(crate) async fn open(paths: &Paths) -> Result<Store, ServeError> {
    let (file, marker) = (sqlite_file(paths), postgres_marker(paths));
    match postgres_url(paths)? {
        None if marker.exists() => Err(refusal(format!(
            "This installation is on PostgreSQL; set `db` in `~/.sky/config.yaml` or \
             `{DATABASE_VARIABLE}`, or delete `{}` to go back to SQLite",
            marker.display()
        ))),
        None => Ok(Store::open_sqlite(&file, key(paths)?).await?),
        Some(_) if file.exists() => Err(refusal(format!(
            "PostgreSQL is configured, but this installation is in `{}`; move it with \
             `sky api migrate`",
            file.display()
        ))),
        Some(url) => {
            let store = join(paths, &url).await?;
            fs::write(&marker, "").map_err(ServeError::file(&marker))?;
            Ok(store)
        }
    }
}

async fn join(paths: &Paths, url: &str) -> Result<Store, ServeError> {
    let (began, lease) = (Instant::now(), lease()?);
    let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let store = loop {
        let id = format!("{:012x}", fastrand::u64(..1 << 48));
        match Store::join(url, key(paths)?, &id, &machine, lease).await {
            Err(error)
                if error.is_disconnection()
                    && (env::var_os(STARTED_OVER).is_some() || began.elapsed() < PATIENCE) =>
            {
                tracing::warn!("waiting for PostgreSQL: {error}");
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            Err(StoreError::Postgres(error)) => {
                return Err(refusal(format!(
                    "Cannot use the PostgreSQL database that `db` or `{DATABASE_VARIABLE}` names: \
                     {error}"
                )));
            }
            joined => break joined?,
        }
    };
    if let Some(member) = store.member() {
        // This process has the lock of the run folder, so the last one that had it has ended.
        let note = paths.run_dir().join("server.replica");
        if let Ok(predecessor) = fs::read_to_string(&note) {
            member.declare_ended(&predecessor).await?;
        }
        fs::write(&note, member.id.as_bytes()).map_err(ServeError::file(&note))?;
        tracing::info!("joined as replica {}", member.id);
    }
    Ok(store)
}

/// Makes this process a new server with the same arguments, which no thread of the old outlives.
/// Returns only if it cannot.
pub(crate) fn start_over() -> std::io::Error {
    let mut words = env::args_os();
    let mut command = match cfg!(target_os = "linux") {
        // The same release, even if its file has been replaced.
        true => Command::new("/proc/self/exe"),
        false => Command::new(aloft_link::own_program().unwrap_or_default()),
    };
    command.arg0(words.next().unwrap_or_default()).args(words).env(STARTED_OVER, "1").exec()
}

/// Returns each table's name and number of rows. No server may be running.
pub async fn move_to_postgres(paths: &Paths) -> Result<Vec<(String, u64)>, ServeError> {
    let (url, file) = (check_move(paths)?, sqlite_file(paths));
    paths.create_state_dir().map_err(ServeError::file(paths.state_dir()))?;
    let _lock = crate::lock(&paths.lock())?;
    let store = Store::open_sqlite(&file, key(paths)?).await?;
    let copied = store.copy_to_postgres(&url).await;
    store.close().await;
    let (counts, marker) = (copied?, postgres_marker(paths));
    fs::write(&marker, "").map_err(ServeError::file(&marker))?;
    fs::rename(&file, file.with_extension("db.moved")).map_err(ServeError::file(&file))?;
    Ok(counts)
}

/// The URL to move to, if there is something to move.
pub fn check_move(paths: &Paths) -> Result<String, ServeError> {
    let file = sqlite_file(paths);
    match postgres_url(paths)? {
        _ if !file.exists() => {
            Err(refusal(format!("There is nothing to move: `{}` does not exist", file.display())))
        }
        None => Err(refusal(format!(
            "Name the PostgreSQL database first, with `db` in `~/.sky/config.yaml` or with \
             `{DATABASE_VARIABLE}`"
        ))),
        Some(url) => Ok(url),
    }
}

fn postgres_url(paths: &Paths) -> Result<Option<String>, ServeError> {
    let given = match env::var(DATABASE_VARIABLE).ok().filter(|url| !url.trim().is_empty()) {
        Some(url) => Some(url),
        None => configured_url(paths)?,
    };
    given.as_deref().map(normalized).transpose()
}

/// A mistake elsewhere in the file keeps no server on SQLite from starting.
fn configured_url(paths: &Paths) -> Result<Option<String>, ServeError> {
    let path = paths.home().join(".sky/config.yaml");
    let text = read_text_if_present(&path).ok().flatten().unwrap_or_default();
    match Config::parse("", &text).and_then(|config| config.get(&["db"])) {
        Ok(url) => Ok(url),
        // The parser's own words may quote the password.
        Err(_) if text.contains("postgres") => Err(refusal(format!(
            "Cannot read `db`, since `{}` has a mistake; `sky check` shows where",
            path.display()
        ))),
        Err(_) => Ok(None),
    }
}

/// SkyPilot's URIs may name a Python driver, as in `postgresql+psycopg2://`.
fn normalized(url: &str) -> Result<String, ServeError> {
    let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
    match scheme.split('+').next().unwrap_or_default().to_ascii_lowercase().as_str() {
        "postgres" | "postgresql" => Ok(format!("postgres://{rest}")),
        _ => Err(refusal(format!(
            "`db` and `{DATABASE_VARIABLE}` take a URI like \
             `postgresql://user:password@host:5432/database`"
        ))),
    }
}

fn lease() -> Result<Duration, ServeError> {
    let Ok(text) = env::var(LEASE_VARIABLE) else { return Ok(USUAL_LEASE) };
    let seconds = text.trim().parse().ok().filter(|seconds| (2..=3600).contains(seconds));
    seconds.map(Duration::from_secs).ok_or_else(|| {
        refusal(format!("`{LEASE_VARIABLE}` is `{text}`; it takes a whole number from 2 to 3600"))
    })
}

#[cfg(test)]
mod tests {
    use super::normalized;

    #[test]
    fn a_uri_may_name_a_driver_and_a_wrong_one_is_not_quoted() {
        for scheme in ["postgres", "postgresql", " PostgreSQL+psycopg2"] {
            assert_eq!(
                normalized(&format!("{scheme}://u:p@h/d\r\n")).unwrap(),
                "postgres://u:p@h/d"
            );
        }
        for wrong in ["mysql://u:hunter2@h/d", "u:hunter2@h/d"] {
            assert!(!normalized(wrong).unwrap_err().to_string().contains("hunter2"));
        }
    }
}
