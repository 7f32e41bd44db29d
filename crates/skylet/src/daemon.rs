//! The process that answers calls, and how it comes to an end.
//!
//! It may be killed at any moment. All that matters is on disk or with a supervisor, and starting
//! up is the same as recovering.

use std::os::fd::AsFd;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io, panic};

use aloft_link::protocol::HaltEvent;
use axum::Router;
use tokio::net::{UnixListener, UnixStream};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::folder::Folder;
use crate::launcher::{Instance, SOCKET, START_LOCK};
use crate::node::Node;
use crate::process::{self, NodeTag};
use crate::runtime::unblock;
use crate::{autostop, halt, members, mounts, queue, refusal, routes, run, userenv};

/// Held by the one daemon that may touch the node's state.
const LOCK: &str = "daemon.lock";

/// How often the daemon tidies up, and looks whether its folder is still there.
const TICK: Duration = Duration::from_secs(2);

/// Serves the socket on standard input. `Ok` tells the keeper that no successor is wanted.
pub(crate) async fn run(folder: Folder, instance: Instance) -> io::Result<()> {
    exit_on_panic();
    if NodeTag::read(&folder).is_none() || instance.is_replaced(&folder) {
        return Ok(());
    }
    let socket = std::os::unix::net::UnixListener::from(io::stdin().as_fd().try_clone_to_owned()?);
    socket.set_nonblocking(true)?;
    let listener = UnixListener::from_std(socket.try_clone()?)?;
    let (_lock, node) = match folder.lock(LOCK).and_then(|lock| Ok((lock, Node::open(folder)?))) {
        Ok(opened) => opened,
        Err(error) => return explain(&listener, error).await,
    };
    resume(&node);
    let router = routes::router(node.clone(), instance.build.clone());
    let daemon = Daemon { node, instance, router, socket, client_left: Arc::default() };
    tokio::select! {
        () = daemon.accept(&listener) => {}
        () = daemon.until_unwanted() => {}
    }
    Ok(())
}

/// A task that panicked could leave a job unattended, whereas a new daemon picks all of them up.
fn exit_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        report(info);
        std::process::exit(101);
    }));
}

/// Tells a caller why the daemon cannot start, and then lets the keeper try again.
async fn explain(listener: &UnixListener, error: io::Error) -> io::Result<()> {
    let refusal = refusal::failed(format!("The node's agent cannot start: {error}"));
    let router = Router::new().fallback(|| async { refusal });
    if let Ok(Ok((stream, _))) = timeout(TICK * 5, listener.accept()).await {
        let _ = timeout(TICK, aloft_link::serve(stream, router)).await;
    }
    Err(error)
}

/// Takes up whatever the last daemon left.
fn resume(node: &Arc<Node>) {
    if let Ok(config) = node.config()
        && let Err(error) = userenv::install(&node.folder, &config)
    {
        tracing::warn!("cannot update the node's scripts: {error}");
    }
    queue::forbid_earlier_launches(node);
    run::adopt_supervisors(node);
    members::follow_config(node);
    halt::resume(node);
    tokio::spawn(mounts::watch(node.clone()));
    tokio::spawn(halt::preemption::watch(node.clone()));
    tokio::spawn(queue::dispatch(node.clone()));
    tokio::spawn(autostop::watch(node.clone()));
    tokio::spawn(crate::usage::watch(node.clone()));
}

struct Daemon {
    node: Arc<Node>,
    instance: Instance,
    router: Router,
    socket: std::os::unix::net::UnixListener,
    client_left: Arc<Notify>,
}

impl Daemon {
    async fn accept(&self, listener: &UnixListener) {
        loop {
            match listener.accept().await {
                Ok((stream, _)) => self.serve(stream),
                Err(error) => {
                    tracing::warn!("cannot accept a caller: {error}");
                    sleep(TICK).await;
                }
            }
        }
    }

    fn serve(&self, stream: UnixStream) {
        let (router, client_left) = (self.router.clone(), self.client_left.clone());
        self.node.errands.spawn(async move {
            // A caller may hang up at any point, which is no fault.
            let _ = aloft_link::serve(stream, router).await;
            client_left.notify_one();
        });
    }

    /// Returns when the node is deleted, has another daemon, or is halted and left alone.
    async fn until_unwanted(&self) {
        let mut was_done = false;
        loop {
            let ticked = timeout(TICK, self.client_left.notified()).await.is_err();
            if self.is_deleted() {
                mounts::release(&self.node, HaltEvent::Down).await;
                let tag = self.node.tag;
                return unblock(move || process::end_node(tag)).await;
            }
            if self.instance.is_replaced(&self.node.folder) {
                return;
            }
            self.node.queue.save_backlog();
            run::dismiss_spares(&self.node);
            // A whole quiet tick lets the reply to a peer's halt get out.
            let done = halt::is_complete(&self.node) && self.node.errands.is_empty();
            if done && was_done && ticked && self.close_socket() {
                return;
            }
            was_done = done;
        }
    }

    /// A file system that merely fails to answer has deleted nothing.
    fn is_deleted(&self) -> bool {
        NodeTag::look_up(&self.node.folder).is_ok_and(|tag| tag != Some(self.node.tag))
    }

    /// Unlinks the socket, unless a caller is on its way in.
    fn close_socket(&self) -> bool {
        let folder = &self.node.folder;
        let lock = folder.append(START_LOCK).ok().filter(|lock| lock.try_lock().is_ok());
        if lock.is_none() || self.instance.is_replaced(folder) {
            return false;
        }
        let Ok((stream, _)) = self.socket.accept() else {
            let _ = fs::remove_file(folder.private(SOCKET));
            return true;
        };
        if let Ok(stream) = stream.set_nonblocking(true).and_then(|()| UnixStream::from_std(stream))
        {
            self.serve(stream);
        }
        false
    }
}
