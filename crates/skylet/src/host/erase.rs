//! Deletes a node's folder, whatever its jobs have left in it.

use std::{
    fs::{self, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::PermissionsExt,
    path::Path,
    time::Duration,
};

use aloft_link::protocol::Secret;

use super::command;
use crate::folder::absent_as_none;

const SUDO_PATIENCE: Duration = Duration::from_secs(600);

/// Deletes all that it can of `path`, and reports the first thing that it could not.
///
/// Opens read-only folders, but follows no symlink and enters no mount.
pub(crate) fn erase(path: &Path) -> io::Result<()> {
    let outcome = fs::symlink_metadata(path)
        .and_then(|found| if found.is_dir() { erase_dir(path) } else { fs::remove_file(path) });
    absent_as_none(outcome).map(drop)
}

fn erase_dir(dir: &Path) -> io::Result<()> {
    // A mount point answers `rmdir` with "busy", even a bind mount within one file system.
    match fs::remove_dir(dir) {
        Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
        outcome => return outcome,
    }
    // Another user's folder may be open to us all the same.
    let _ = fs::set_permissions(dir, Permissions::from_mode(0o700));
    let entries = fs::read_dir(dir)?.map(|entry| Ok(entry?.path()));
    let entries = entries.collect::<io::Result<Vec<_>>>()?;
    let outcomes: Vec<_> = entries.iter().map(|entry| erase(entry)).collect();
    outcomes.into_iter().collect::<io::Result<()>>()?;
    fs::remove_dir(dir)
}

/// Tries again as root for what a job made through `sudo` or Docker. What is left after that
/// shows in [`super::nodes::Nodes::leftovers`].
pub(super) fn erase_by_any_means(path: &Path, sudo_password: Option<&Secret>) {
    let denied = erase(path).is_err_and(|error| error.kind() == ErrorKind::PermissionDenied);
    if denied && let Ok(agent) = aloft_link::own_program() {
        let argv = [agent.as_os_str(), "erase".as_ref(), path.as_os_str()];
        let _ = command::sudo(sudo_password, &argv, SUDO_PATIENCE);
    }
}
