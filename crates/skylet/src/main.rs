//! The agent that supervises jobs on a node. One binary plays every role.

mod autostop;
mod clock;
mod config;
mod copy;
mod daemon;
mod deadline;
mod environment;
mod folder;
mod halt;
mod host;
mod keeper;
mod launcher;
mod logs;
mod members;
mod mounts;
mod node;
mod note;
mod peers;
mod process;
mod queue;
mod refusal;
mod relay;
mod results;
mod routes;
mod run;
mod runtime;
mod ssh;
mod sync;
mod tunnel;
mod usage;
mod userenv;
mod vault;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::{env, fs, io};

use crate::folder::Folder;
use crate::launcher::Instance;
use crate::mounts::fuse;
use crate::runtime::block_on;

fn main() -> ExitCode {
    let args: Vec<OsString> = env::args_os().skip(1).collect();
    dispatch(&args).unwrap_or_else(|error| {
        #[allow(clippy::print_stderr)]
        {
            eprintln!("skylet: {error}");
        }
        ExitCode::FAILURE
    })
}

fn dispatch(args: &[OsString]) -> io::Result<ExitCode> {
    if env::args_os().next().is_some_and(|name| Path::new(&name).ends_with(fuse::STAND_IN)) {
        return fuse::stand_in().map(succeed);
    }
    let role = args.first().and_then(|role| role.to_str()).unwrap_or_default();
    match (role, args.get(1..).unwrap_or_default()) {
        ("connect", [dir]) => launcher::connect(&Folder::new(dir)?).map(succeed),
        ("revive", [dir]) => launcher::revive(&Folder::new(dir)?).map(succeed),
        ("keep", [dir, build, nonce]) => {
            become_resident();
            keeper::run(&Folder::new(dir)?, &Instance::new(build, nonce)).map(succeed)
        }
        ("daemon", [dir, build, nonce]) => {
            become_resident();
            block_on(daemon::run(Folder::new(dir)?, Instance::new(build, nonce))).map(succeed)
        }
        ("supervise", [dir]) => {
            become_resident();
            block_on(run::supervisor::run(Folder::new(dir)?)).map(succeed)
        }
        ("hash", []) => writeln!(io::stdout(), "{}", launcher::own_build()?).map(succeed),
        ("preempt", [dir]) => halt::preemption::announce(&Folder::new(dir)?).map(succeed),
        ("host", []) => host::run().map(succeed),
        ("relay", []) => block_on(relay::run()).map(succeed),
        ("tunnels", []) => block_on(tunnel::run()).map(succeed),
        ("erase", [path]) => host::erase(path.as_ref()).map(succeed),
        ("fuse", [socket, order]) => fuse::answer_once(socket, order).map(succeed),
        ("fuse-serve", [socket]) => fuse::serve(socket.as_ref()).map(succeed),
        ("ssh-serve", [dir]) => {
            become_resident();
            ssh::serve(Folder::new(dir)?)
        }
        ("ssh-dial", [dir, rank]) => ssh::hand_over(&Folder::new(dir)?, rank),
        ("ssh", [dir, args @ ..]) => ssh::client(&Folder::new(dir)?, args),
        ("askpass", [dir]) => userenv::askpass(&Folder::new(dir)?),
        ("locked", [path, program, args @ ..]) => userenv::locked(path.as_ref(), program, args),
        _ => Err(io::Error::other("this program is started by `sky`; usage: skylet connect DIR")),
    }
}

fn succeed((): ()) -> ExitCode {
    ExitCode::SUCCESS
}

/// Prepares a process that stays on the node: its name in process lists, and its diagnostics.
fn become_resident() {
    let _ = fs::write("/proc/self/comm", "skylet");
    let diagnostics = tracing_subscriber::fmt().with_max_level(tracing::Level::INFO);
    diagnostics.log_internal_errors(false).with_writer(io::stderr).init();
}
