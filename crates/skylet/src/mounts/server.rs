//! The rclone process that serves one mount. Everything here blocks.
//!
//! rclone gets its mount from a program called `fusermount3`. The agent has made the mount already,
//! by whatever means the node has, so it plays that program too and merely hands the device over.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::os::unix::fs::symlink;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{env, thread};

use aloft_link::protocol::NodeConfig;
use aloft_rclone::Remote;
use rustix::fs::{MemfdFlags, memfd_create};
use rustix::io::{FdFlags, fcntl_dupfd_cloexec, fcntl_setfd};
use rustix::process::Signal;

use super::fuse::{DEVICE_VARIABLE, STAND_IN};
use super::site::Site;
use crate::folder::{Folder, absent_as_none};
use crate::process::{self, Mark, NodeTag, ProcessId};
use crate::{host, note};

/// rclone's remote control. Only this user can enter its folder.
pub(super) const SOCKET: &str = "rc.sock";

const PROCESS_NOTE: &str = "process";
const CACHE: &str = "cache";
const LOG: &str = "rclone.log";

/// Holds the stand-in, and is the folder that rclone believes it mounts.
const STAGE: &str = "stage";

/// Before it answers, rclone looks up each write that its last run left in the cache.
const START_PATIENCE: Duration = Duration::from_secs(120);

/// Lets it abandon its multipart uploads, which a store would go on billing for.
const END_PATIENCE: Duration = Duration::from_secs(3);

/// Where Go looks for certificate authorities.
const CERTIFICATES: [&str; 3] = ["/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/ssl/cert.pem"];

fn process_of(site: &Site) -> Option<ProcessId> {
    note::read(&site.dir.join(PROCESS_NOTE))
}

pub(super) fn is_alive(site: &Site) -> bool {
    process_of(site).is_some_and(ProcessId::is_alive)
}

/// The folder in which rclone keeps a record of each cached file, under that file's name.
pub(super) fn records(site: &Site) -> PathBuf {
    let bucket = &site.mount.bucket;
    site.dir.join(CACHE).join("vfsMeta/bucket").join(&bucket.name).join(&bucket.path)
}

/// Returns once the mount answers.
pub(super) fn start(
    site: &Site,
    remote: &Remote,
    device: OwnedFd,
    folder: &Folder,
    config: &NodeConfig,
) -> io::Result<()> {
    let mut command = command(site, config)?;
    let mark =
        if site.common { Mark::COMMON } else { NodeTag::read_or_create(folder)?.agent_mark() };
    mark.put_on(&mut command);
    let device = pass_on(&mut command, device)?;
    command.env(DEVICE_VARIABLE, device.to_string());
    let settings = pass_secret(&mut command, &remote.config())?;
    command.arg(format!("--config={settings}"));
    if let Some(json) = &remote.google_credentials {
        let credentials = pass_secret(&mut command, json)?;
        command.env("GOOGLE_APPLICATION_CREDENTIALS", credentials);
    }
    let child = command.args(["--", &remote.path, STAGE]).spawn();
    // From here on only rclone holds the device, so its death fails the calls that wait for it.
    drop(command);
    let mut child = child.map_err(|error| {
        io::Error::other(format!("cannot run rclone, which must be a static program: {error}"))
    })?;
    let noted = note::create(&site.dir.join(PROCESS_NOTE), &ProcessId::of(child.id()));
    if noted.is_err() {
        let _ = child.kill();
    }
    thread::spawn(move || child.wait());
    noted?;

    let ((done, answer), point) = (mpsc::channel(), site.point.clone());
    thread::spawn(move || drop(done.send(fs::metadata(point))));
    match answer.recv_timeout(START_PATIENCE) {
        Ok(Ok(_)) => Ok(()),
        _ => {
            let words = last_words(site).unwrap_or_else(|| "it gave no reason".to_owned());
            Err(io::Error::other(format!("rclone did not start: {words}")))
        }
    }
}

fn command(site: &Site, config: &NodeConfig) -> io::Result<Command> {
    let stage = site.dir.join(STAGE);
    for stale in [&stage, &site.dir.join(SOCKET), &site.dir.join(PROCESS_NOTE)] {
        host::erase(stale)?;
    }
    fs::create_dir(&stage)?;
    symlink(aloft_link::own_program()?, stage.join(STAND_IN))?;
    let log = site.dir.join(LOG);
    absent_as_none(fs::rename(&log, log.with_added_extension("old")))?;

    let mut command = Command::new(&site.program);
    command.arg0("rclone").arg("mount").args(aloft_rclone::arguments(&site.mount.style));
    command.args(["--rc", "--rc-no-auth", &format!("--rc-addr=unix://{SOCKET}")]);
    command.arg(format!("--cache-dir={CACHE}")).current_dir(&site.dir);
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(File::create(log)?);
    // Proxies and a pod's identity come by variables. The user's own settings for rclone must not.
    let variables = env::vars_os().chain(config.env.iter().map(|(k, v)| (k.into(), v.into())));
    let kept = variables.filter(|(name, _)| !name.as_encoded_bytes().starts_with(b"RCLONE_"));
    command.env_clear().envs(kept).env("PATH", &stage);
    if env::var_os("SSL_CERT_FILE").is_none()
        && !CERTIFICATES.iter().any(|it| Path::new(it).exists())
    {
        let roots = stage.join("roots.pem");
        fs::write(&roots, aloft_rclone::bundled_roots())?;
        command.env("SSL_CERT_FILE", roots);
    }
    process::isolate(&mut command);
    Ok(command)
}

/// Gives `command` a file that exists only in memory, and returns the path that it has there.
fn pass_secret(command: &mut Command, text: &str) -> io::Result<String> {
    let mut file = File::from(memfd_create("secret", MemfdFlags::CLOEXEC)?);
    file.write_all(text.as_bytes())?;
    Ok(format!("/proc/self/fd/{}", pass_on(command, file.into())?))
}

/// Lets `command`, and no other child, inherit `file`. Returns the number that it has there.
#[allow(unsafe_code)]
fn pass_on(command: &mut Command, file: OwnedFd) -> io::Result<RawFd> {
    // rclone gives the lowest numbers to the files that it means its own children to have.
    let file = fcntl_dupfd_cloexec(file, 10)?;
    let number = file.as_raw_fd();
    // SAFETY: the closure makes one system call, and neither allocates nor locks.
    unsafe { command.pre_exec(move || Ok(fcntl_setfd(&file, FdFlags::empty())?)) };
    Ok(number)
}

/// A file that this process has inherited under the number in the variable `name`.
#[allow(unsafe_code)]
pub(super) fn inherited(name: &str) -> io::Result<BorrowedFd<'static>> {
    let number = env::var(name).ok().and_then(|number| number.parse::<u16>().ok());
    let number = number.ok_or_else(|| io::Error::other(format!("`{name}` is not set")))?;
    // SAFETY: nothing in this process closes a file that it has inherited.
    Ok(unsafe { BorrowedFd::borrow_raw(number.into()) })
}

pub(super) fn end(site: &Site) {
    let Some(process) = process_of(site) else { return };
    for signal in [Signal::TERM, Signal::KILL] {
        let began = Instant::now();
        let _ = process.signal(signal);
        while process.is_alive() && began.elapsed() < END_PATIENCE {
            thread::sleep(Duration::from_millis(5));
        }
    }
}

/// The last complaint in rclone's log.
pub(super) fn last_words(site: &Site) -> Option<String> {
    complaint(&String::from_utf8_lossy(&fs::read(site.dir.join(LOG)).ok()?))
}

/// Leaves out the queries of URLs, which may be signatures.
fn complaint(log: &str) -> Option<String> {
    let is_complaint =
        |line: &&str| ["ERROR", "CRITICAL", "Error:", "Fatal"].iter().any(|it| line.contains(it));
    let line = log.lines().rfind(is_complaint).or_else(|| log.lines().next_back())?;
    let words = line.split_whitespace().map(|word| word.split('?').next().unwrap_or(word));
    Some(words.collect::<Vec<_>>().join(" ").chars().take(400).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_complaint_carries_no_signature() {
        let log = "ERROR : old\nERROR : f: Put \"https://a/b?sig=hunter2\": refused\nNOTICE: bye\n";
        assert_eq!(complaint(log).unwrap(), "ERROR : f: Put \"https://a/b refused");
    }
}
