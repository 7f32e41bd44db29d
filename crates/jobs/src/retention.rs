//! Removes what jobs leave on the server: their files at once, and their logs if the config says so.

use std::{fs, io, path::Path};

use aloft_api::Request;
use aloft_control::{HOUR, MINUTE, Millis, Result, remove_folder};

use crate::{Jobs, logs::CONTROLLER_LOG};

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    match fs::read_dir(folder) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => Ok(entries?.filter_map(|it| it.ok()?.file_name().into_string().ok()).collect()),
    }
}

impl Jobs {
    pub(crate) async fn keep_house(self) {
        // A server that is started for one quick command has better things to do.
        self.control.sleep(MINUTE).await;
        loop {
            if let Err(error) =
                async { self.drop_leftovers().await.and(self.drop_old_logs().await) }.await
            {
                tracing::warn!("cannot remove what managed jobs have left: {error}");
            }
            self.control.sleep(HOUR).await;
        }
    }

    /// Removes a request's frozen files and its secrets, unless one of its jobs is not done.
    pub(crate) async fn drop_source_if_spent(&self, request_id: &str) -> Result<()> {
        if !self.control.store().needs_managed_source(request_id).await? {
            // A job that a power cut brought back to life would miss its files.
            self.control.store().settle().await?;
            remove_folder(&self.snapshot_folder(request_id)).await?;
            self.control.store().remove_managed_source(request_id).await?;
        }
        Ok(())
    }

    /// Those of a server that died just then, or of a submission that was cancelled.
    async fn drop_leftovers(&self) -> Result<()> {
        let store = self.control.store();
        for request_id in
            [store.spent_managed_sources().await?, names_in(&self.snapshot_folder(""))?].concat()
        {
            let request: Option<Request> = store.request(&request_id).await?;
            if request.is_none_or(|request| request.status.is_final()) {
                self.drop_source_if_spent(&request_id).await?;
            }
        }
        Ok(())
    }

    async fn drop_old_logs(&self) -> Result<()> {
        let config = self.control.own_config()?;
        let retention = |key| -> Result<Option<Millis>> {
            let hours: Option<f64> = config.get(&["jobs", "controller", key])?;
            Ok(hours.filter(|hours| *hours >= 0.0).map(|hours| (hours * HOUR as f64) as Millis))
        };
        let of_tasks = retention("task_logs_gc_retention_hours")?;
        let of_controller = retention("controller_logs_gc_retention_hours")?;
        if of_tasks.or(of_controller).is_none() {
            return Ok(());
        }
        for id in names_in(&self.folder().join("logs"))?.iter().filter_map(|name| name.parse().ok())
        {
            let Some(job) = self.record(id).await.ok().filter(|job| job.done) else { continue };
            let age = self.control.now()
                - job.tasks.iter().filter_map(|it| it.ended_at).max().unwrap_or(0);
            drop_logs(&self.log_folder(id), age, of_tasks, of_controller)?;
        }
        Ok(())
    }
}

fn drop_logs(
    folder: &Path,
    age: Millis,
    of_tasks: Option<Millis>,
    of_controller: Option<Millis>,
) -> io::Result<()> {
    for name in names_in(folder)? {
        let retention = if name == CONTROLLER_LOG { of_controller } else { of_tasks };
        if retention.is_some_and(|retention| age > retention) {
            fs::remove_file(folder.join(name))?;
        }
    }
    // This fails, as it should, while a log is left.
    let _ = fs::remove_dir(folder);
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_log_is_kept_for_its_own_time() {
        let folder = tempfile::tempdir().unwrap();
        for name in [CONTROLLER_LOG, "task-0.log"] {
            fs::write(folder.path().join(name), "text").unwrap();
        }
        drop_logs(folder.path(), 2 * HOUR, Some(HOUR), None).unwrap();
        assert_eq!(names_in(folder.path()).unwrap(), [CONTROLLER_LOG]);
        drop_logs(folder.path(), 2 * HOUR, None, Some(3 * HOUR)).unwrap();
        assert!(folder.path().exists());
        drop_logs(folder.path(), 4 * HOUR, None, Some(3 * HOUR)).unwrap();
        assert!(!folder.path().exists());
    }
}
