//! Folders in the server's state.

use std::{
    fs::{self, File, OpenOptions},
    io,
    path::Path,
};

/// Removes a folder with all that it holds. One that is absent is no error, so a step can repeat.
pub async fn remove_folder(folder: &Path) -> io::Result<()> {
    match tokio::fs::remove_dir_all(folder).await {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        result => result,
    }
}

/// Opens a file, and creates it and its folder if need be.
pub fn open_or_create(options: &mut OpenOptions, path: &Path) -> io::Result<File> {
    match (options.create(true).open(path), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == io::ErrorKind::NotFound => {
            fs::create_dir_all(folder).and_then(|()| options.open(path))
        }
        (opened, _) => opened,
    }
}
