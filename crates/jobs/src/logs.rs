//! A job's logs, kept on the server: the controller's, and one for each task. A task's log is the
//! output of all its attempts, one after another, and its bytes never change.

mod copy;

use std::{
    fs::File,
    io::{self, SeekFrom, Write},
    path::{Path, PathBuf},
};

use aloft_api::LogQuery;
use aloft_control::{Log, Result, Subscription, open_or_create};
use bytes::{Bytes, BytesMut};
use futures_util::{StreamExt, stream};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

pub(crate) use self::copy::{Copy, MOST_STREAMS};
use crate::{Jobs, Topic, no_task};

const CHUNK_BYTES: usize = 64 * 1024;

pub(crate) const CONTROLLER_LOG: &str = "controller.log";

/// Creates the file, and its folder, if need be.
fn open(path: &Path) -> io::Result<File> {
    open_or_create(File::options().read(true).append(true), path)
}

impl Jobs {
    pub(crate) fn log_folder(&self, id: u64) -> PathBuf {
        self.folder().join("logs").join(id.to_string())
    }

    fn log_path(&self, id: u64, task: Option<usize>) -> PathBuf {
        let name = task.map_or(CONTROLLER_LOG.to_owned(), |index| format!("task-{index}.log"));
        self.log_folder(id).join(name)
    }

    /// Adds to the controller's log. A full disk holds up no job.
    pub(crate) fn note(&self, id: u64, lines: &[String]) {
        if lines.is_empty() {
            return;
        }
        let time = jiff::Timestamp::from_millisecond(self.control.now()).unwrap_or_default();
        let time = time.strftime("%FT%TZ");
        let text: String = lines.iter().map(|line| format!("{time}  {line}\n")).collect();
        let written =
            open(&self.log_path(id, None)).and_then(|mut file| file.write_all(text.as_bytes()));
        written.unwrap_or_else(|error| tracing::warn!(job = id, "cannot write the log: {error}"));
        self.control.notify(&Topic::Log.of(id));
    }

    /// A task's log, or with `None` the controller's. It is followed until the task has ended, or
    /// until nothing of the job is left.
    pub async fn log(&self, id: u64, task: Option<usize>, query: LogQuery) -> Result<Log> {
        let job = self.record(id).await?;
        if let Some(index) = task.filter(|index| *index >= job.tasks.len()) {
            return Err(no_task(id, index).into());
        }
        let path = self.log_path(id, task);
        let (file, offset) = tokio::task::spawn_blocking(move || {
            let file = open(&path)?;
            let offset = match query.tail {
                Some(lines) => aloft_link::start_of_tail(&file, lines)?,
                None => query.offset.min(file.metadata()?.len()),
            };
            io::Result::Ok((file, offset))
        })
        .await??;
        let mut file = tokio::fs::File::from(file);
        file.seek(SeekFrom::Start(offset)).await?;
        let mut reader = Reader {
            jobs: self.clone(),
            id,
            task,
            file,
            growth: self.control.watch(&Topic::Log.of(id)),
            record: self.control.watch(&Topic::Record.of(id)),
            is_whole: false,
        };
        reader.is_whole = !query.follow || reader.has_ended().await?;
        let bytes = stream::try_unfold(reader, |mut reader| async move {
            Ok(reader.next().await?.map(|bytes| (bytes, reader)))
        });
        Ok(Log { offset, bytes: bytes.boxed() })
    }
}

struct Reader {
    jobs: Jobs,
    id: u64,
    task: Option<usize>,
    file: tokio::fs::File,
    growth: Subscription,
    record: Subscription,
    /// The file's present end is the log's.
    is_whole: bool,
}

impl Reader {
    async fn next(&mut self) -> Result<Option<Bytes>> {
        loop {
            let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
            if self.file.read_buf(&mut chunk).await? > 0 {
                return Ok(Some(chunk.freeze()));
            }
            self.jobs.control.notify(&Topic::Reader.of(self.id));
            if self.is_whole {
                return Ok(None);
            }
            tokio::select! {
                () = self.growth.changed() => {}
                () = self.record.changed() => self.is_whole = self.has_ended().await?,
            }
        }
    }

    async fn has_ended(&self) -> Result<bool> {
        let job = self.jobs.record(self.id).await?;
        Ok(self.task.map_or(job.done, |index| job.tasks[index].status.is_final()))
    }
}
