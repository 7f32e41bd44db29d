//! Log streams that outlast a broken link, and a cluster's stop.

use std::{
    io::{self, SeekFrom},
    os::unix::fs::FileExt,
    path::Path,
    time::Duration,
};

use aloft_api::{ApiError, ErrorCode, HookLogQuery, LogQuery};
use aloft_link::{LogStream, protocol};
use aloft_spec::HookEvent;
use bytes::Bytes;
use futures_util::{
    StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tokio::{fs::File, io::AsyncSeekExt};
use tokio_util::io::ReaderStream;

use crate::{
    Control, Error, Result,
    cluster::{Row, halt_event, not_up},
};

const RECONNECT_PAUSE: Duration = Duration::from_secs(1);
const CHUNK_BYTES: usize = 64 * 1024;

/// A log from some offset on. It ends without an error only when it is whole.
pub struct Log {
    pub offset: u64,
    pub bytes: BoxStream<'static, Result<Bytes>>,
}

impl From<LogStream> for Log {
    fn from(log: LogStream) -> Self {
        Self { offset: log.offset, bytes: log.bytes.map_err(Error::from).boxed() }
    }
}

impl Control {
    /// The newest job's log when `job_id` is `None`.
    pub async fn job_log(
        &self,
        cluster: &str,
        job_id: Option<u64>,
        query: LogQuery,
    ) -> Result<Log> {
        let row = self.row(cluster).await?;
        let job_id = match job_id {
            Some(id) => id,
            None => self.job_of(&row, None).await?.id,
        };
        let mut reader = Reader { control: self.clone(), row, job_id, query };
        let Log { offset, bytes } = reader.open().await?;
        let bytes = stream::try_unfold((reader, bytes), |(mut reader, mut bytes)| async move {
            loop {
                match bytes.try_next().await {
                    Ok(None) => return Ok(None),
                    Ok(Some(chunk)) => {
                        reader.query.offset += chunk.len() as u64;
                        return Ok(Some((chunk, (reader, bytes))));
                    }
                    Err(error) if error.is_unreachable() => bytes = reader.reopen().await?.bytes,
                    Err(error) => return Err(error),
                }
            }
        });
        Ok(Log { offset, bytes: bytes.boxed() })
    }

    pub async fn hook_log(&self, cluster: &str, query: HookLogQuery) -> Result<Log> {
        let row = self.row(cluster).await?;
        if row.state.booted {
            let query =
                protocol::HookLogQuery { event: query.event.map(halt_event), follow: query.follow };
            return Ok(self
                .call_head(&row, |head| async move { head.hook_log(query).await })
                .await?
                .into());
        }
        let archived = match query.event {
            None | Some(HookEvent::Stop) => {
                read(&self.stop_hook_archive(&row.id), LogQuery::default()).await?
            }
            Some(_) => None,
        };
        let message = format!("No such hook has run on cluster `{cluster}`");
        Ok(archived.ok_or_else(|| ApiError::new(ErrorCode::NotFound, message))?)
    }
}

/// A place in one job's log.
struct Reader {
    control: Control,
    row: Row,
    job_id: u64,
    query: LogQuery,
}

impl Reader {
    /// A follower waits for a silent head for as long as the cluster is up.
    async fn open(&mut self) -> Result<Log> {
        let log = loop {
            match self.try_open().await {
                Err(error)
                    if error.is_unreachable() && self.query.follow && self.row.state.booted =>
                {
                    self.pause().await?;
                }
                opened => break opened?,
            }
        };
        self.query = LogQuery { offset: log.offset, tail: None, ..self.query };
        Ok(log)
    }

    async fn reopen(&mut self) -> Result<Log> {
        self.pause().await?;
        self.open().await
    }

    async fn pause(&mut self) -> Result<()> {
        tokio::time::sleep(RECONNECT_PAUSE).await;
        self.row = self.control.reload(&self.row).await?;
        Ok(())
    }

    async fn try_open(&self) -> Result<Log> {
        let Self { control, row, job_id, query } = self;
        if let Some(log) = read(&control.log_archive(&row.id, *job_id), *query).await? {
            return Ok(log);
        }
        if !row.state.booted {
            control.job_of(row, Some(*job_id)).await?;
            return Err(not_up(row).into());
        }
        let query =
            protocol::LogQuery { offset: query.offset, tail: query.tail, follow: query.follow };
        match control.call_head(row, |head| async move { head.log(*job_id, query).await }).await {
            Err(error) if error.refusal_kind() == Some(protocol::RefusalKind::NotFound) => {
                Err(crate::jobs::not_found(&row.name, Some(*job_id)).into())
            }
            log => Ok(log?.into()),
        }
    }
}

/// `None` if there is no such file.
pub(crate) async fn read(path: &Path, query: LogQuery) -> Result<Option<Log>> {
    let file = match std::fs::File::open(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        opened => opened?,
    };
    let length = file.metadata()?.len();
    if query.tail.is_none() && length <= CHUNK_BYTES as u64 {
        // Handing so little to another thread would cost more than reading it.
        let offset = query.offset.min(length);
        let mut rest = vec![0; (length - offset) as usize];
        file.read_exact_at(&mut rest, offset)?;
        let chunks = (!rest.is_empty()).then(|| Ok(rest.into()));
        return Ok(Some(Log { offset, bytes: stream::iter(chunks).boxed() }));
    }
    let (file, offset) = tokio::task::spawn_blocking(move || {
        let offset = match query.tail {
            Some(lines) => aloft_link::start_of_tail(&file, lines)?,
            None => query.offset.min(length),
        };
        io::Result::Ok((file, offset))
    })
    .await??;
    let mut file = File::from(file);
    file.seek(SeekFrom::Start(offset)).await?;
    let bytes = ReaderStream::with_capacity(file, CHUNK_BYTES).map_err(Error::from).boxed();
    Ok(Some(Log { offset, bytes }))
}
