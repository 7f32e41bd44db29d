//! Brings a controller up, with the files and credentials of one submission.

use std::{
    collections::BTreeMap,
    fs,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use aloft_api::{
    Action, ApiError, ErrorCode, EventQuery, JobStatus, Launch, Level, LogQuery, Outcome,
    RequestUpdate, Workload,
};
use aloft_catalog::Catalogs;
use aloft_control::{Assignment, MINUTE, Millis, Result, Run, SECOND};
use aloft_provider::Kit;
use aloft_spec::{Autostop, Overrides, Snapshot, TaskSource, VolumeSource};
use futures_util::TryStreamExt;
use serde_json::json;
use tempfile::TempDir;

use crate::{
    COMMAND, Controllers, Remote,
    controller::Controller,
    settings::{Settings, own_config},
    unavailable,
};

/// A link to the socket of the controller's server, wherever its home is.
pub(crate) const SOCKET: &str = "~/sky_controller/server.sock";
const PROGRAM: &str = "~/sky_controller/sky";
const HOME: &str = "~/sky_controller/home";
const VOLUME: &str = "/mnt/sky_controller";
const HOME_ON_VOLUME: &str = "/mnt/sky_controller/home";
const VOLUME_GB: &str = "10";

/// How long its server may take to answer once its job has been queued.
const START_PATIENCE: Millis = 3 * MINUTE;

/// What is uploaded for one submission. Its files here go when it is dropped.
pub(crate) struct Parcel {
    folder: TempDir,
    /// By path in the controller's home. Each is an upload of its own, which removes no other.
    uploads: BTreeMap<String, PathBuf>,
}

/// The folder of a request's files in the controller's home.
fn inbox(request_id: &str) -> String {
    format!("~/inbox/{request_id}")
}

impl Controllers {
    /// Returns the parcel, and the source as the controller is to read it.
    pub(crate) async fn pack(
        &self,
        run: &Run<'_>,
        source: &TaskSource,
        kit: &Kit,
    ) -> Result<(Parcel, TaskSource)> {
        fs::create_dir_all(self.outbox())?;
        let mut parcel =
            Parcel { folder: TempDir::new_in(self.outbox())?, uploads: BTreeMap::new() };
        let own_config = [("~/.sky/config.yaml".to_owned(), own_config(run.caller)?)];
        let files = kit.files.iter().chain(own_config.iter().map(|(path, text)| (path, text)));
        for (index, (target, content)) in files.enumerate() {
            let path = parcel.folder.path().join(index.to_string());
            fs::File::options()
                .write(true)
                .create_new(true)
                .mode(0o600)
                .open(&path)?
                .write_all(content)?;
            parcel.uploads.insert(target.clone(), path);
        }
        let (home, dag) = (self.control.home(), source.load()?.dag);
        let lists = self.control.clouds_of(run.caller, &dag)?.into_iter().map(|cloud| cloud.name());
        for name in lists.chain(["common"]) {
            let folder = Catalogs::default_dir(home).join(name);
            if folder.is_dir() {
                let target = Catalogs::default_dir(Path::new("~")).join(name);
                parcel.uploads.insert(target.display().to_string(), folder);
            }
        }

        let files = aloft_sync::unfiltered(parcel.folder.path());
        let (mut source, warnings) =
            self.control.snapshot(source, &files, &run.user, run.caller).await?;
        warnings.into_iter().for_each(|warning| run.say(Level::Warning, warning));
        fs::create_dir_all(&files)?;
        let snapshot = source.snapshot.get_or_insert_default();
        for tls in dag.tasks.iter().filter_map(|task| task.service.as_ref()?.tls.as_ref()) {
            for (name, path) in [("certfile", &tls.certfile), ("keyfile", &tls.keyfile)] {
                let unreadable = |error| {
                    ApiError::new(
                        ErrorCode::Invalid,
                        format!("Cannot read `tls.{name}`, `{path}`: {error}"),
                    )
                };
                fs::copy(path.resolve(home), files.join(name)).map_err(unreadable)?;
                snapshot.copies.insert(Snapshot::key(path, false), name.into());
            }
        }
        snapshot.folder = inbox(run.id).into();
        parcel.uploads.insert(inbox(run.id), files);
        Ok((parcel, source))
    }

    /// Makes or starts the cluster, and keeps it awake until it has dealt with the request of `run`
    /// and has nothing else to do.
    pub(crate) async fn raise(
        &self,
        run: &Run<'_>,
        controller: &Controller,
        parcel: Option<&Parcel>,
    ) -> Result<Remote> {
        let (role, name) = (controller.role, controller.cluster());
        self.control.store().put_controller(&name, controller).await?;
        if self.control.sighting(&name).await?.is_none() {
            run.say(
                Level::Info,
                format!("Launching the {} controller, cluster `{name}`.", role.word()),
            );
            if controller.has_volume {
                self.assign(run, controller, "volume", volume(controller)).await?;
            }
        }
        let task = task(controller, run.id, parcel)?;
        let launch = |autostop: Option<Autostop>| {
            let (cluster, task) = (name.clone(), task.clone());
            Action::Launch(Launch {
                cluster,
                task,
                autostop,
                retry_until_up: false,
                no_setup: true,
                fast: false,
                resize: false,
            })
        };
        let autostop =
            Settings::read(role, run.caller)?.autostop().filter(|_| !controller.has_volume);
        let launched = match self.assign(run, controller, "up", launch(autostop)).await {
            // Where a cluster cannot stop, removing it would lose the record of its jobs.
            Err(error) if autostop.is_some() && error.has_code(ErrorCode::NotSupported) => {
                self.assign(run, controller, "stay", launch(None)).await
            }
            other => other,
        };
        let launched = launched.map_err(|error| {
            let error = ApiError::from(error);
            let key = format!("{}.controller", role.word());
            ApiError::new(error.code, format!("Cannot launch the {} controller: {error}", role.word()))
                .with_hint(format!("Choose its machine with `{key}.resources`, or set `{key}.consolidation_mode: true` to do without one"))
        })?;
        let remote = self.remote(role, &controller.user);
        if let Outcome::Submitted { job_id } = launched {
            self.await_server(&remote, job_id).await?;
        }
        let at_work = Controller { was_given_work: true, ..controller.clone() };
        self.control.store().put_controller(&name, &at_work).await?;
        Ok(remote)
    }

    /// Carries out a request about the controller's cluster, and passes on its progress.
    pub(crate) async fn assign(
        &self,
        run: &Run<'_>,
        controller: &Controller,
        purpose: &str,
        action: Action,
    ) -> Result<Outcome> {
        // A new id each time, since a request from before a crash has lost its parcel.
        let id = format!("controller-{purpose}-{}-{}", self.control.now(), run.id);
        let assignment = Assignment::new(controller.role.steward());
        self.control.assign(&id, &controller.user, run.caller, action, assignment).await?;
        let updates =
            self.control.request_updates(&id, EventQuery { after: 0, follow: true }).await?;
        let relay = updates.try_for_each(|update| async {
            if let RequestUpdate::Event(event) = update {
                let level =
                    if event.level == Level::Warning { event.level } else { Level::Progress };
                run.say(level, format!("Controller: {}", event.message));
            }
            Ok(())
        });
        relay.await?;
        self.control.outcome(&id).await
    }

    async fn await_server(&self, remote: &Remote, job_id: u64) -> Result<()> {
        let (name, limit) = (remote.cluster(), self.control.now() + START_PATIENCE);
        while let Err(silence) = remote.get::<Workload>("/server/workload", &()).await {
            let status = self.control.job(&name, Some(job_id)).await?.status;
            if status.is_final() && status != JobStatus::Succeeded {
                let tail = LogQuery { offset: 0, tail: Some(10), follow: false };
                let log: Vec<_> = self
                    .control
                    .job_log(&name, Some(job_id), tail)
                    .await?
                    .bytes
                    .try_collect()
                    .await?;
                let message = format!(
                    "The controller did not start:
{}",
                    String::from_utf8_lossy(&log.concat()).trim_end()
                );
                return Err(unavailable(message)
                    .with_hint("Its machine must be able to run this very `sky` program")
                    .into());
            } else if self.control.now() > limit {
                return Err(silence);
            }
            self.control.sleep(SECOND / 10).await;
        }
        Ok(())
    }
}

fn volume(controller: &Controller) -> Action {
    let infra = controller.resources["infra"].as_str().map(String::from);
    let (name, kind, size) =
        (Some(controller.cluster()), Some("k8s-pvc".into()), Some(VOLUME_GB.into()));
    let (file_name, text) = (String::new(), String::new());
    Action::VolumeApply {
        volume: VolumeSource { file_name, text, name, kind, infra, size, use_existing: None },
    }
}

fn task(controller: &Controller, request_id: &str, parcel: Option<&Parcel>) -> Result<TaskSource> {
    let home = if controller.has_volume { HOME_ON_VOLUME } else { HOME };
    let at_home = |path: &str| path.replacen('~', home, 1);
    let uploads = parcel.iter().flat_map(|parcel| &parcel.uploads);
    let mut mounts: BTreeMap<_, _> =
        uploads.map(|(target, source)| (at_home(target), source.clone())).collect();
    mounts.insert(PROGRAM.into(), aloft_link::own_program()?);
    let awaited =
        parcel.map(|_| format!("--request {request_id} --inbox {}", at_home(&inbox(request_id))));
    let task = json!({
        "name": "controller",
        "resources": controller.resources,
        "volumes": controller.has_volume.then(|| json!({ VOLUME: controller.cluster() })),
        "file_mounts": mounts,
        "run": format!("mkdir -p {home} && exec env HOME={home} {PROGRAM} {COMMAND} --link {SOCKET} {}", awaited.unwrap_or_default()),
    });
    Ok(TaskSource {
        yaml: task.to_string(),
        ..TaskSource::from_command("", "/", Overrides::default())
    })
}
