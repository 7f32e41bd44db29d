//! Where the running program is, for those that start it again or hand it on.

use std::io;
use std::path::PathBuf;

/// The path of this program, or of the one that an upgrade has put in its place.
///
/// Linux adds a mark to [`std::env::current_exe`] once the file has been replaced.
#[expect(clippy::disallowed_methods)]
pub fn own_program() -> io::Result<PathBuf> {
    let path = std::env::current_exe()?;
    let unmarked = path.to_str().and_then(|path| path.strip_suffix(" (deleted)"));
    Ok(unmarked.map_or_else(|| path.clone(), PathBuf::from))
}
