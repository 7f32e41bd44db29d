//! Folders to transfer.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

/// So many files of 4 KiB on average, and one large file. None of it compresses.
#[derive(Clone, Copy)]
pub(crate) struct Data {
    pub(crate) files: u64,
    pub(crate) mebibytes: u64,
}

impl Data {
    pub(crate) const SMALL_FILES: Self = Self { files: 50_000, mebibytes: 0 };
    pub(crate) const LARGE_FILE: Self = Self { files: 0, mebibytes: 1024 };

    pub(crate) fn times(self, factor: u32) -> Self {
        let factor = u64::from(factor);
        Self { files: self.files * factor, mebibytes: self.mebibytes * factor }
    }

    pub(crate) fn write(self, root: &Path) {
        let noise = File::open("/dev/urandom").expect("open a source of noise");
        let write = |path: &Path, size| {
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            io::copy(&mut (&noise).take(size), &mut File::create(path)?)
        };
        for number in 0..self.files {
            let path = root.join(format!("{}/{number}.py", number / 100));
            write(&path, 1 + number * 7919 % 8192).expect("write a small file");
        }
        if self.mebibytes > 0 {
            write(&root.join("large"), self.mebibytes << 20).expect("write the large file");
        }
        // Neither side is to pay for writing these out, or for doubting a file that is brand new.
        Command::new("sync").arg("--file-system").arg(root).status().expect("run sync");
        sleep(Duration::from_secs(3));
    }

    /// A script that fails unless the folder holds this many files.
    pub(crate) fn check(self, folder: &str) -> String {
        let count = self.files + u64::from(self.mebibytes > 0);
        format!("[ $(find {folder} -type f | wc -l) = {count} ]")
    }
}
