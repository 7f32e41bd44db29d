//! Carries out removals and updates, and decides what may be replaced.

use std::fs::{self, Metadata};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::entry::{Checksum, Entry, Kind, RelPath, Stamp};
use crate::error::{Result, SyncError, Warnings, shown};
use crate::manifest::{Editor, Record, has_contents};
use crate::tree::{Tree, set_mode, set_mode_and_mtime, set_mtime};
use crate::wire::{Condition, Update, Wire};

/// Whose files lie at a target.
pub(crate) enum Tenure {
    /// The cluster's, so an upload replaces them.
    Own,
    /// Anyone's, so an upload replaces only what an upload created.
    Guarded,
    /// This other cluster relies on them too, so an upload only adds.
    SharedWith(String),
}

/// Removes the paths that we created and that nobody has changed, and forgets all of them.
pub(crate) fn remove(
    tree: &mut Tree,
    editor: &mut Editor,
    paths: impl Iterator<Item = Result<RelPath>>,
) -> Result<()> {
    let mut folders = OpenFolders::default();
    for path in paths {
        let path = path?;
        while let Some((folder, ())) = folders.leave(Some(&path)) {
            tree.remove_if_empty(&folder);
        }
        if let Some(record) = editor.seek(&path)?.filter(|record| record.created)
            && let Some(local) = tree.locate(&path)
            && record.condition(&local) != Condition::Changed
        {
            match record.kind {
                Kind::Folder => folders.0.push((path, local, ())),
                Kind::File { .. } | Kind::Link { .. } => tree.remove_file(&local)?,
            }
        }
        editor.set(None)?;
    }
    while let Some((folder, ())) = folders.leave(None) {
        tree.remove_if_empty(&folder);
    }
    Ok(())
}

/// Folders that can be finished only after all that is in them, outermost first.
#[derive(Default)]
struct OpenFolders<T>(Vec<(RelPath, PathBuf, T)>);

impl<T> OpenFolders<T> {
    /// Takes the innermost folder, unless the next path is in it.
    fn leave(&mut self, next: Option<&RelPath>) -> Option<(PathBuf, T)> {
        let left = self.0.pop_if(|(folder, ..)| !next.is_some_and(|next| folder.contains(next)));
        left.map(|(_, local, detail)| (local, detail))
    }
}

/// What to do with an entry, given what is in its place.
enum Verdict {
    Write,
    /// Leave what is there. Unless it is the same as the entry, fail with this.
    Match(SyncError),
    /// Leave what is there, and warn.
    Clash(&'static str),
}

/// What became of an entry.
struct Arrival {
    checksum: Option<Checksum>,
    created: bool,
}

/// Applies the updates of one upload.
pub(crate) struct Updater<'a> {
    wire: &'a mut Wire,
    tree: &'a mut Tree,
    tenure: &'a Tenure,
    source: Stamp,
    warnings: &'a mut Warnings,
    mtimes: OpenFolders<(i64, i64)>,
    chunk: Vec<u8>,
}

impl<'a> Updater<'a> {
    pub(crate) fn new(
        wire: &'a mut Wire,
        tree: &'a mut Tree,
        tenure: &'a Tenure,
        source: Stamp,
        warnings: &'a mut Warnings,
    ) -> Self {
        Self {
            wire,
            tree,
            tenure,
            source,
            warnings,
            mtimes: OpenFolders::default(),
            chunk: Vec::new(),
        }
    }

    pub(crate) fn run(mut self, editor: &mut Editor) -> Result<()> {
        while let Some(update) = self.wire.receive::<Option<Update>>()? {
            let (Update::Put(entry) | Update::Touch(entry)) = &update;
            self.leave_folders(Some(&entry.path))?;
            let old = editor.seek(&entry.path)?;
            let record = match (self.tree.locate(&entry.path), &update) {
                (Some(local), Update::Put(_)) => {
                    self.put(entry, &local, old)?.map(|arrival| self.record(entry, &local, arrival))
                }
                (Some(local), Update::Touch(_)) => self
                    .touch(entry, &local, old)?
                    .map(|arrival| self.record(entry, &local, arrival)),
                // Its folder clashed, which was reported.
                (None, Update::Put(_)) => self.pass_over(entry).map(|_| None)?,
                (None, Update::Touch(_)) => None,
            };
            editor.set(record)?;
            if !matches!(self.tenure, Tenure::Own) {
                // Here a file without its record would pass for someone else's.
                editor.flush()?;
            }
        }
        self.leave_folders(None)
    }

    fn record(
        &self,
        entry: &Entry,
        local: &Path,
        Arrival { checksum, created }: Arrival,
    ) -> Record {
        let node_stamp =
            local.symlink_metadata().map(|now| Stamp::of_file(&now)).unwrap_or_default();
        let Entry { path, kind, stamp, .. } = entry.clone();
        Record { path, kind, source: self.source, stamp, checksum, node_stamp, created }
    }

    fn leave_folders(&mut self, next: Option<&RelPath>) -> Result<()> {
        while let Some((folder, mtime)) = self.mtimes.leave(next) {
            set_mtime(&folder, mtime)?;
        }
        Ok(())
    }

    fn touch(&self, entry: &Entry, local: &Path, old: Option<Record>) -> Result<Option<Arrival>> {
        // If a job has just changed the file, it is the job's now.
        let old = old.filter(|old| old.condition(local) != Condition::Changed);
        let Some(Record { kind: Kind::File { .. }, checksum, created, .. }) = old else {
            return Ok(None);
        };
        if created && !matches!(self.tenure, Tenure::SharedWith(_)) {
            set_mode(local, entry.mode)?;
            set_mtime(local, entry.mtime)?;
        }
        Ok(Some(Arrival { checksum, created }))
    }

    fn put(&mut self, entry: &Entry, local: &Path, old: Option<Record>) -> Result<Option<Arrival>> {
        let found = self.tree.look_at(local);
        let ours = old.is_some_and(|old| {
            old.created
                && old.kind.same_type(&entry.kind)
                && old.condition(local) != Condition::Changed
        });
        let verdict = match &found {
            Some(found) => self.judge(entry, local, found, ours),
            None => Verdict::Write,
        };
        match verdict {
            Verdict::Write if entry.kind == Kind::Folder => {
                let created = ours || found.is_none();
                self.write_folder(entry, local, found.is_some(), created)?;
                Ok(Some(Arrival { checksum: None, created }))
            }
            Verdict::Write => {
                Ok(Some(Arrival { checksum: self.write(entry, local)?, created: true }))
            }
            Verdict::Match(refusal) => {
                let contents = self.pass_over(entry)?;
                let same = match (&entry.kind, contents) {
                    (Kind::Link { to }, _) => {
                        fs::read_link(local).is_ok_and(|now| now.as_os_str().as_bytes() == to)
                    }
                    (_, contents) => {
                        contents.is_some_and(|(size, sum)| has_contents(local, size, sum))
                    }
                };
                let checksum = contents.map(|(_, checksum)| checksum);
                if same { Ok(Some(Arrival { checksum, created: ours })) } else { Err(refusal) }
            }
            Verdict::Clash(found) if entry.path.is_root() => {
                Err(SyncError::Clash { path: shown(local), found: found.to_owned() })
            }
            Verdict::Clash(found) => {
                let local = shown(local);
                self.warnings.push(format!(
                    "Did not upload `{local}`: the node has {found} there, which was kept"
                ));
                self.pass_over(entry).map(|_| None)
            }
        }
    }

    /// An empty folder that is in the way, and is the cluster's own, is removed here.
    fn judge(&mut self, entry: &Entry, local: &Path, found: &Metadata, ours: bool) -> Verdict {
        let is_own = matches!(self.tenure, Tenure::Own);
        match (&entry.kind, self.tenure) {
            (Kind::Folder, _) if found.is_dir() => Verdict::Write,
            (Kind::Folder, _) if found.is_symlink() => Verdict::Clash("a symlink"),
            _ if found.is_dir() && is_own && self.tree.remove_if_empty(local) => Verdict::Write,
            _ if found.is_dir() => Verdict::Clash("a folder"),
            (Kind::Folder | Kind::Link { .. }, _) if !found.is_symlink() => {
                Verdict::Clash("a file")
            }
            (_, Tenure::SharedWith(cluster)) if ours => {
                Verdict::Match(SyncError::InUse { path: shown(local), cluster: cluster.clone() })
            }
            _ if is_own || ours => Verdict::Write,
            _ => Verdict::Match(SyncError::NotOurs { path: shown(local) }),
        }
    }

    fn write_folder(
        &mut self,
        entry: &Entry,
        local: &Path,
        exists: bool,
        ours: bool,
    ) -> Result<()> {
        if !exists {
            self.tree.make_folder(local)?;
        }
        if ours {
            // Later uploads, and the teardown, must be able to write in it.
            set_mode(local, entry.mode | 0o700)?;
            self.mtimes.0.push((entry.path.clone(), local.to_owned(), entry.mtime));
        }
        Ok(())
    }

    /// Writes a file or a symlink.
    fn write(&mut self, entry: &Entry, local: &Path) -> Result<Option<Checksum>> {
        let (part, checksum) = if let Kind::Link { to } = &entry.kind {
            let part = self.tree.start_link(local, to)?;
            set_mtime(&part.path, entry.mtime)?;
            (part, None)
        } else {
            let (part, mut file) = self.tree.start_file(local)?;
            let store = |chunk: &[u8]| file.write_all(chunk).map_err(SyncError::writing(local));
            let (_, checksum) = self.receive_contents(store)?;
            set_mode_and_mtime(&file, local, entry.mode, entry.mtime)?;
            (part, Some(checksum))
        };
        self.tree.place(part, local)?;
        Ok(checksum)
    }

    /// Reads past an entry's contents, if it has any, and returns their size and checksum.
    fn pass_over(&mut self, entry: &Entry) -> Result<Option<(u64, Checksum)>> {
        matches!(entry.kind, Kind::File { .. })
            .then(|| self.receive_contents(|_| Ok(())))
            .transpose()
    }

    fn receive_contents(
        &mut self,
        mut store: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<(u64, Checksum)> {
        let mut size = 0;
        loop {
            self.wire.receive_bytes(&mut self.chunk)?;
            if self.chunk.is_empty() {
                return Ok((size, self.wire.receive()?));
            }
            store(&self.chunk)?;
            size += self.chunk.len() as u64;
        }
    }
}
