//! The node's copy of rclone, which lies beside the agent's own binary.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use aloft_link::protocol::{RcloneSource, Refusal};
use tempfile::NamedTempFile;
use tokio::io::{AsyncRead, AsyncReadExt};

use crate::refusal;
use crate::runtime::unblock;

/// Begins the name of each copy.
pub(crate) const PREFIX: &str = "rclone-";

pub(super) fn path(sha256: &str) -> Result<PathBuf, Refusal> {
    if sha256.len() != 64 || !sha256.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Err(refusal::invalid(format!("`{sha256}` is not a SHA-256 hash")));
    }
    Ok(aloft_link::own_program()
        .map_err(refusal::failed)?
        .with_file_name(format!("{PREFIX}{sha256}")))
}

/// Downloads it unless it is here. Any failure asks the server for its copy.
pub(super) async fn find(source: RcloneSource) -> Result<(), Refusal> {
    let program = path(&source.sha256)?;
    if program.exists() {
        return Ok(());
    }
    let url = source.url.ok_or_else(|| refusal::not_found("The node lacks that rclone"))?;
    let download = async {
        let mut draft = draft_of(&program)?;
        aloft_rclone::download(&url, &mut draft).await?;
        install(draft, source.sha256, program).await
    };
    download.await.map_err(|error| refusal::not_found(format!("Cannot download {url}: {error}")))
}

pub(super) async fn receive(
    sha256: String,
    file: &mut (impl AsyncRead + Unpin),
) -> Result<(), Refusal> {
    let program = path(&sha256)?;
    let store = async {
        let (mut draft, mut buffer) = (draft_of(&program)?, vec![0; 1 << 20]);
        while let count @ 1.. = file.read(&mut buffer).await? {
            draft.write_all(&buffer[..count])?;
        }
        install(draft, sha256, program).await
    };
    store.await.map_err(|error| refusal::failed(format!("The node cannot store rclone: {error}")))
}

/// Named as the agent's own drafts are, so that the next upgrade clears one that was left.
fn draft_of(program: &Path) -> io::Result<NamedTempFile> {
    let dir = program.parent().unwrap_or(program);
    fs::create_dir_all(dir)?;
    NamedTempFile::with_prefix_in(".push.", dir)
}

async fn install(draft: NamedTempFile, sha256: String, program: PathBuf) -> io::Result<()> {
    unblock(move || aloft_rclone::install(draft, &sha256, &program)).await
}
