//! Where logs are kept.
//!
//! While a log is written it has two names: one in HOME for people, and one in the agent's own
//! folder, so that a job which deletes `~/sky_logs` loses nothing. A complete log keeps only the
//! first, so that deleting it frees its space.

mod follow;
mod merge;
mod prefix;

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::{Path, PathBuf};

pub(crate) use aloft_link::start_of_tail;
pub(crate) use follow::{Growth, reply};
pub(crate) use merge::{Merger, Source};
use serde::{Deserialize, Serialize};

use crate::folder::{Folder, absent_as_none, at};

/// The private folder of logs that are being written.
pub(crate) const KEPT: &str = "logs";

/// A log's path in HOME.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct LogName(pub(crate) String);

/// Both paths of one log.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LogFile {
    kept: PathBuf,
    shown: PathBuf,
}

impl LogFile {
    pub(crate) fn new(folder: &Folder, home: &Path, name: &LogName) -> Self {
        let kept = folder.private(KEPT).join(name.0.replace('/', "+"));
        Self { kept, shown: home.join(&name.0) }
    }

    /// Makes this an empty log, in place of any that an earlier cluster left under its name.
    pub(crate) fn begin(&self) -> io::Result<()> {
        absent_as_none(fs::remove_file(&self.kept))?;
        self.resume().map(drop)
    }

    /// Opens the log for reading and for writing at any offset, creating it if need be.
    pub(crate) fn resume(&self) -> io::Result<File> {
        let mut options = OpenOptions::new();
        options.read(true).write(true).create(true).truncate(false);
        let file = options.open(&self.kept).map_err(at(&self.kept))?;
        self.show_at(&self.shown);
        Ok(file)
    }

    pub(crate) fn append(&self) -> io::Result<File> {
        append(&self.kept)
    }

    /// `None` for a complete log that has been deleted.
    pub(crate) fn open(&self) -> io::Result<Option<File>> {
        match absent_as_none(File::open(&self.kept))? {
            None => absent_as_none(File::open(&self.shown)),
            found => Ok(found),
        }
    }

    /// Makes the log appear under the name of `other` too.
    pub(crate) fn show_as(&self, other: &Self) {
        self.show_at(&other.shown);
    }

    /// Hands a complete log over to HOME, if a hard link reaches there.
    pub(crate) fn settle(&self) {
        if self.show_at(&self.shown) {
            let _ = fs::remove_file(&self.kept);
        }
    }

    /// The file for what background processes print after the log is complete.
    pub(crate) fn background(&self) -> PathBuf {
        self.shown.with_extension("background.log")
    }

    /// Returns whether `path` is now a hard link to the log. HOME is the user's to break, so
    /// failure is no error.
    fn show_at(&self, path: &Path) -> bool {
        let identity = |path| fs::symlink_metadata(path).map(|file| (file.dev(), file.ino())).ok();
        let Some(kept) = identity(self.kept.as_path()) else { return false };
        match identity(path) {
            Some(found) if found == kept => return true,
            Some(_) => _ = fs::remove_file(path),
            None => _ = path.parent().map(fs::create_dir_all),
        }
        fs::hard_link(&self.kept, path).inspect_err(|_| drop(symlink(&self.kept, path))).is_ok()
    }
}

pub(crate) fn append(path: &Path) -> io::Result<File> {
    OpenOptions::new().create(true).append(true).open(path).map_err(at(path))
}
