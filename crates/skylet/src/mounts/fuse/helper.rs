//! A privileged copy of the agent that mounts for another, and sends it the device.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use aloft_link::protocol::Secret;
use rustix::net::sockopt::socket_peercred;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};

use super::{Order, kernel};
use crate::folder::absent_as_none;
use crate::{host, vault};

const PATIENCE: Duration = Duration::from_secs(30);
const OWN_MOUNTS: &str = "/proc/self/ns/mnt";

/// Sends a short message, and perhaps a file with it.
pub(super) fn send(socket: impl AsFd, text: &[u8], file: Option<BorrowedFd<'_>>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if file.is_some() {
        control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    }
    sendmsg(socket, &[IoSlice::new(text)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub(super) fn receive(socket: &UnixStream) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
    socket.set_read_timeout(Some(PATIENCE))?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut text, mut control) = (vec![0; 16 << 10], RecvAncillaryBuffer::new(&mut space));
    let flags = RecvFlags::CMSG_CLOEXEC;
    let length = recvmsg(socket, &mut [IoSliceMut::new(&mut text)], &mut control, flags)?.bytes;
    text.truncate(length);
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((text, file))
}

fn reply(socket: &UnixStream, outcome: io::Result<Option<OwnedFd>>) -> io::Result<()> {
    let text = serde_json::to_vec(&outcome.as_ref().err().map(ToString::to_string))?;
    send(socket, &text, outcome.ok().flatten().as_ref().map(AsFd::as_fd))
}

fn read_reply(socket: &UnixStream) -> io::Result<Option<OwnedFd>> {
    let (text, device) = receive(socket)?;
    let failure: Option<String> = serde_json::from_slice(&text)?;
    failure.map_or(Ok(device), |failure| Err(io::Error::other(failure)))
}

/// `sudo` closes the files that it inherits, so the helper calls back on a socket.
pub(super) fn through_sudo(
    order: &Order,
    password: Option<&Secret>,
) -> io::Result<Option<OwnedFd>> {
    let name = format!("aloft-fuse-{:032x}", u128::from_ne_bytes(vault::random()?));
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name)?)?;
    let (agent, order) = (aloft_link::own_program()?, serde_json::to_string(order)?);
    let argv = [agent.as_os_str(), "fuse".as_ref(), name.as_ref(), order.as_ref()];
    host::sudo(password, &argv, PATIENCE).map_err(io::Error::other)?;
    listener.set_nonblocking(true)?;
    loop {
        // Any user can call such a socket.
        let (caller, _) = listener.accept()?;
        if socket_peercred(&caller)?.uid.is_root() {
            return read_reply(&caller);
        }
    }
}

/// The far end of [`through_sudo`].
pub(crate) fn answer_once(name: &OsStr, order: &OsStr) -> io::Result<()> {
    let order = serde_json::from_slice(order.as_encoded_bytes())?;
    let socket =
        UnixStream::connect_addr(&SocketAddr::from_abstract_name(name.as_encoded_bytes())?)?;
    reply(&socket, kernel::open_device(&order).and_then(|it| kernel::carry_out(&order, it)))
}

pub(super) fn through_sidecar(order: &Order, path: &Path) -> io::Result<Option<OwnedFd>> {
    let began = Instant::now();
    let socket = loop {
        match UnixStream::connect(path) {
            Ok(socket) => break socket,
            // It starts when it notices that the agent has arrived.
            Err(_) if began.elapsed() < PATIENCE => thread::sleep(Duration::from_millis(50)),
            Err(error) => {
                return Err(io::Error::other(format!("the FUSE sidecar is silent: {error}")));
            }
        }
    };
    send(&socket, &serde_json::to_vec(order)?, Some(File::open(OWN_MOUNTS)?.as_fd()))?;
    read_reply(&socket)
}

/// The far end of [`through_sidecar`]. It carries each order out among the caller's mounts.
pub(crate) fn serve(path: &Path) -> io::Result<()> {
    let own_mounts = File::open(OWN_MOUNTS)?;
    absent_as_none(fs::remove_file(path))?;
    let listener = UnixListener::bind(path)?;
    // Only the pod's containers see the socket, and the image may run as any user.
    fs::set_permissions(path, Permissions::from_mode(0o666))?;
    for caller in listener.incoming() {
        let caller = caller?;
        let outcome = receive(&caller).and_then(|(text, mounts)| {
            let order = serde_json::from_slice(&text)?;
            let device = kernel::open_device(&order)?;
            kernel::enter(&mounts.ok_or(io::ErrorKind::InvalidInput)?)?;
            kernel::carry_out(&order, device)
        });
        kernel::enter(&own_mounts)?;
        // A caller that has left needs no reply.
        let _ = reply(&caller, outcome);
    }
    Ok(())
}
