//! A target's files on the node's disk.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use rustix::fs::{
    AtFlags, CWD, Mode, OFlags, Timespec, Timestamps, UTIME_OMIT, futimens, openat, renameat,
    statat, utimensat,
};
use rustix::process::{getgid, getuid};

use crate::entry::{RelPath, Stamp};
use crate::error::{Result, SyncError, shown};
use crate::{AsRoot, WORKDIR};

/// Where `target` really is, with the symlinks that lead to folders followed.
pub(crate) fn resolve(target: &str, home: &Path) -> PathBuf {
    let named = match Path::new(target).starts_with("~") {
        true => PathBuf::from(target),
        false => Path::new(WORKDIR).join(target),
    };
    let named = named.strip_prefix("~").map_or_else(|_| named.clone(), |rest| home.join(rest));
    let mut resolved = PathBuf::new();
    for component in named.components() {
        match component {
            Component::ParentDir => drop(resolved.pop()),
            other => resolved.push(other),
        }
        if resolved.is_symlink() && resolved.is_dir() {
            resolved = resolved.canonicalize().unwrap_or(resolved);
        }
    }
    resolved
}

/// The files below one target.
pub(crate) struct Tree {
    pub(crate) root: PathBuf,
    /// The name under which a file is written before it gets its own. An upload that was killed
    /// leaves one behind, which the next one reuses.
    part_name: String,
    /// Where a file is written when its own folder takes only root's writes.
    staging: PathBuf,
    as_root: Option<AsRoot>,
    /// Known to be a real folder, as are those between it and the root.
    verified: Option<PathBuf>,
    /// That folder, so that the files in it are reached without walking its path each time.
    handle: Option<OwnedFd>,
}

/// A file or symlink that is yet to get its name. Dropping it removes it.
pub(crate) struct Part {
    pub(crate) path: PathBuf,
    pub(crate) pending: bool,
}

impl Drop for Part {
    fn drop(&mut self) {
        if self.pending {
            let _ = fs::remove_file(&self.path);
        }
    }
}

impl Tree {
    pub(crate) fn new(root: PathBuf, state_dir: &Path, as_root: Option<AsRoot>) -> Self {
        let part_name =
            format!(".aloft-{}.part", Stamp::of_bytes(root.as_os_str().as_bytes()).hex());
        let staging = state_dir.join(&part_name);
        Self { root, part_name, staging, as_root, verified: None, handle: None }
    }

    /// Where `path` is, unless the way there leads through a symlink or is missing.
    pub(crate) fn locate(&mut self, path: &RelPath) -> Option<PathBuf> {
        let local = path.under(&self.root);
        let Some(parent) = local.parent().filter(|_| !path.is_root()) else { return Some(local) };
        if self.verified.as_deref().map(Path::as_os_str) == Some(parent.as_os_str()) {
            return Some(local);
        }
        let is_known =
            |dir: &Path| self.verified.as_ref().is_some_and(|known| known.starts_with(dir));
        let mut unknown =
            parent.ancestors().take_while(|dir| dir.starts_with(&self.root) && !is_known(dir));
        if !unknown.all(|dir| dir.symlink_metadata().is_ok_and(|found| found.is_dir())) {
            return None;
        }
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        self.handle = rustix::fs::open(parent, flags, Mode::empty()).ok();
        self.verified = Some(parent.to_owned());
        Some(local)
    }

    /// The shortest way to `local`: a folder, and the path from there.
    fn near<'a>(&'a self, local: &'a Path) -> (BorrowedFd<'a>, &'a Path) {
        let within = || {
            let (folder, handle) = (self.verified.as_ref()?, self.handle.as_ref()?);
            let rest = local.as_os_str().as_bytes().strip_prefix(folder.as_os_str().as_bytes())?;
            Some((handle.as_fd(), Path::new(OsStr::from_bytes(rest.strip_prefix(b"/")?))))
        };
        within().unwrap_or((CWD, local))
    }

    /// What is at `local`, with a symlink not followed. Quick when that is nothing.
    pub(crate) fn look_at(&self, local: &Path) -> Option<Metadata> {
        let (folder, name) = self.near(local);
        statat(folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
        local.symlink_metadata().ok()
    }

    /// Creates the folders above the root that are missing, and passes on each that it made.
    pub(crate) fn make_parents(&self, mut made: impl FnMut(&Path) -> Result<()>) -> Result<()> {
        let missing: Vec<_> =
            self.root.ancestors().skip(1).take_while(|dir| !dir.is_dir()).collect();
        for dir in missing.into_iter().rev() {
            match self.make_folder(dir) {
                Ok(()) => made(dir)?,
                // An upload to another target got there first.
                Err(_) if dir.is_dir() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    pub(crate) fn make_folder(&self, local: &Path) -> Result<()> {
        match fs::create_dir(local) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.run_as_root(&["mkdir"], &[local], local)?;
                let owner = format!("{}:{}", getuid().as_raw(), getgid().as_raw());
                self.run_as_root(&["chown", &owner], &[local], local)
            }
            made => made.map_err(SyncError::writing(local)),
        }
    }

    /// An empty, private file that is to become `local`.
    pub(crate) fn start_file(&self, local: &Path) -> Result<(Part, File)> {
        self.start(local, |part| {
            let (folder, name) = self.near(part);
            let flags = OFlags::RDWR | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
            Ok(openat(folder, name, flags, Mode::RUSR | Mode::WUSR)?.into())
        })
    }

    /// Like [`Self::start_file`], but takes up the file that an earlier attempt of ours left.
    pub(crate) fn resume_file(&self, local: &Path) -> Result<(Part, File)> {
        let reopen = |path: PathBuf| {
            let flags = OFlags::RDWR | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let file = File::from(rustix::fs::open(&path, flags, Mode::empty()).ok()?);
            let found = file.metadata().ok()?;
            let is_ours = found.is_file() && found.nlink() == 1 && found.uid() == getuid().as_raw();
            is_ours.then(|| (Part { path, pending: true }, file))
        };
        let left =
            reopen(local.with_file_name(&self.part_name)).or_else(|| reopen(self.staging.clone()));
        left.map_or_else(|| self.start_file(local), Ok)
    }

    pub(crate) fn start_link(&self, local: &Path, to: &[u8]) -> Result<Part> {
        Ok(self.start(local, |part| symlink(OsStr::from_bytes(to), part))?.0)
    }

    fn start<T>(&self, local: &Path, create: impl Fn(&Path) -> io::Result<T>) -> Result<(Part, T)> {
        let afresh = |path: PathBuf| {
            let created = create(&path).or_else(|error| match error.kind() {
                ErrorKind::AlreadyExists => fs::remove_file(&path).and_then(|()| create(&path)),
                _ => Err(error),
            });
            created.map(|created| (Part { path, pending: true }, created))
        };
        match afresh(local.with_file_name(&self.part_name)) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                afresh(self.staging.clone())
            }
            started => started,
        }
        .map_err(SyncError::writing(local))
    }

    /// Gives `part` the name `local`, in one step.
    pub(crate) fn place(&self, mut part: Part, local: &Path) -> Result<()> {
        if part.path.parent() != local.parent() {
            // The first move may be a copy between disks, so it cannot be the last.
            let beside = local.with_file_name(&self.part_name);
            self.run_as_root(&["mv", "-f"], &[&part.path, &beside], local)?;
            if local.is_symlink() {
                // Or `mv` would move it into the folder that the link leads to.
                self.remove_file(local)?;
            }
            self.run_as_root(&["mv", "-f"], &[&beside, local], local)?;
        } else {
            let ((from_folder, from), (folder, name)) = (self.near(&part.path), self.near(local));
            let renamed = renameat(from_folder, from, folder, name);
            renamed.map_err(io::Error::from).map_err(SyncError::writing(local))?;
        }
        part.pending = false;
        Ok(())
    }

    pub(crate) fn remove_file(&self, local: &Path) -> Result<()> {
        match fs::remove_file(local) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.run_as_root(&["rm", "-f"], &[local], local)
            }
            removed => removed.map_err(SyncError::writing(local)),
        }
    }

    /// Removes the folder `local` if it is empty, and says whether it did.
    pub(crate) fn remove_if_empty(&mut self, local: &Path) -> bool {
        (self.verified, self.handle) = (None, None);
        match fs::remove_dir(local) {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => {
                self.run_as_root(&["rmdir"], &[local], local).is_ok()
            }
            removed => removed.is_ok(),
        }
    }

    /// The paths are absolute, so none is taken for an option.
    fn run_as_root(&self, command: &[&str], paths: &[&Path], goal: &Path) -> Result<()> {
        let refuse = |reason| SyncError::NotWritable { path: shown(goal), reason };
        let as_root =
            self.as_root.as_ref().ok_or_else(|| refuse("there is no `sudo`".to_owned()))?;
        let words = command.iter().map(OsStr::new).chain(paths.iter().map(|path| path.as_os_str()));
        as_root(&words.collect::<Vec<_>>())
            .map_err(|error| refuse(format!("`sudo` failed: {error}")))
    }
}

pub(crate) fn set_mode(local: &Path, mode: u32) -> Result<()> {
    tolerate(fs::set_permissions(local, Permissions::from_mode(mode & 0o777)), local)
}

/// Does not follow a symlink.
pub(crate) fn set_mtime(local: &Path, mtime: (i64, i64)) -> Result<()> {
    let set = utimensat(CWD, local, &timestamps(mtime), AtFlags::SYMLINK_NOFOLLOW);
    tolerate(set.map_err(Into::into), local)
}

/// For the open file that is to become `local`. This saves looking up its path twice.
pub(crate) fn set_mode_and_mtime(
    file: &File,
    local: &Path,
    mode: u32,
    mtime: (i64, i64),
) -> Result<()> {
    tolerate(file.set_permissions(Permissions::from_mode(mode & 0o777)), local)?;
    tolerate(futimens(file, &timestamps(mtime)).map_err(Into::into), local)
}

fn timestamps((tv_sec, nanoseconds): (i64, i64)) -> Timestamps {
    Timestamps {
        last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
        last_modification: Timespec { tv_sec, tv_nsec: nanoseconds as _ },
    }
}

/// Some file systems, such as mounted buckets, have no modes or times to set.
fn tolerate(result: io::Result<()>, local: &Path) -> Result<()> {
    match result {
        Err(error)
            if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::Unsupported) =>
        {
            Ok(())
        }
        other => other.map_err(SyncError::writing(local)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_target_is_absolute_or_starts_from_home_or_the_workdir() {
        for (target, resolved) in [
            ("/no/such/data", "/no/such/data"),
            ("~", "/no/home"),
            ("~/a b/", "/no/home/a b"),
            ("~//data", "/no/home/data"),
            ("./conf/a.yaml", "/no/home/sky_workdir/conf/a.yaml"),
            ("~data", "/no/home/sky_workdir/~data"),
            ("../../other", "/no/other"),
        ] {
            assert_eq!(resolve(target, Path::new("/no/home")).as_os_str(), resolved);
        }
    }
}
