//! Makes ipc-channel's ends out of sockets that came with the handshake.
//!
//! ipc-channel's own way to connect is a one-shot server, which accepts with no deadline, admits
//! one user, and binds a path in `TMPDIR` that a crash leaves behind and a long folder cuts short.
//! And its ends hide their sockets, without which a call cannot time out.
//!
//! But an end that travels in a message is a socket attached to a packet. So each side has
//! ipc-channel send some spare ends to a plain socket, the *tap*, and passes the packet back to it
//! with other sockets attached. ipc-channel then receives channel ends that wrap those other
//! sockets.

use std::fs::{self, File, Permissions};
use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

use ipc_channel::ipc::{self, IpcBytesReceiver, IpcBytesSender, IpcSender, OpaqueIpcSender};
use ipc_channel::platform::OsIpcSender;
use ipc_core::{Error, Result};
use ipc_link::rendezvous::{Arrival, Detail, Session, sibling_failed};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, ioctl_fionbio};
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use super::Ends;

/// A sender on which the packet returns to ipc-channel, and the two spare ends.
type Parcel = (OpaqueIpcSender, IpcBytesSender, IpcBytesReceiver);

const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(3));

pub(crate) fn check_platform() -> Result<()> {
    match fs::metadata("/proc/self/fd") {
        Ok(_) => Ok(()),
        Err(_) => Err(Error::unsupported("ipc_channel needs /proc; mount it, or use unix_stream")),
    }
}

/// The listener's side. It gives the client two sockets, and the tap to use in its turn.
pub(crate) fn host(arrival: Arrival) -> Result<(Ends, Session)> {
    let path = arrival.sibling_path("tap");
    let tap = Tap::bind(&path).map_err(|cause| {
        sibling_failed(format_args!("make the socket {}", path.display()), cause)
    })?;
    let prepare = || {
        let ((our_send, their_recv), (their_send, our_recv)) = (pair()?, pair()?);
        let ends = tap.ends(our_send, our_recv)?;
        Ok((ends, [tap.listener, tap.file, their_send, their_recv]))
    };
    let (ends, handles) = prepare().map_err(failure)?;
    Ok((ends, arrival.welcome(Detail::default(), &handles.each_ref().map(AsFd::as_fd))?))
}

/// The client's side.
pub(crate) fn join(session: &mut Session) -> Result<Ends> {
    let tap = Tap { listener: session.take_handle()?, file: session.take_handle()? };
    tap.ends(session.take_handle()?, session.take_handle()?).map_err(failure)
}

/// A listening socket whose file has no name.
struct Tap {
    listener: OwnedFd,
    file: OwnedFd,
}

impl Tap {
    /// `path` is in use for a moment. A socket that a crash has left there is replaced.
    fn bind(path: &Path) -> io::Result<Self> {
        let (folder, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        if fs::symlink_metadata(path).is_ok_and(|found| found.file_type().is_socket()) {
            fs::remove_file(path)?;
        }
        let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
        let listener = net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)?;
        // By way of the folder's descriptor, so that its path may have any length.
        let folder = locate(folder, OFlags::DIRECTORY)?;
        net::bind(&listener, &SocketAddrUnix::new(Path::new(&link_to(&folder)).join(name))?)?;
        let file = locate(path, OFlags::NOFOLLOW).map(File::from);
        fs::remove_file(path)?;
        let file = file?;
        if !file.metadata()?.file_type().is_socket() {
            return Err(Errno::NOTSOCK.into());
        }
        // Only those who are given the descriptor can reach it now.
        fs::set_permissions(link_to(&file), Permissions::from_mode(0o666))?;
        net::listen(&listener, 1)?;
        Ok(Self { listener, file: file.into() })
    }

    fn ends(&self, send_socket: OwnedFd, recv_socket: OwnedFd) -> io::Result<Ends> {
        // The first call takes two descriptors, and panics if there are none.
        drop(pair()?);
        OsIpcSender::get_max_fragment_size();

        let (way_back, arrivals) = ipc::channel::<Parcel>()?;
        let (spare_sender, spare_receiver) = ipc::bytes_channel()?;
        IpcSender::<Parcel>::connect(link_to(&self.file))?
            .send((way_back.to_opaque(), spare_sender, spare_receiver))
            .map_err(io::Error::other)?;
        let mut packet = [0; 64];
        let (len, way_back) = self.read(&mut packet)?;
        let sockets = [way_back.as_fd(), send_socket.as_fd(), recv_socket.as_fd()];
        write(way_back.as_fd(), &packet[..len], &sockets)?;
        let (_, sender, receiver) = arrivals.try_recv().map_err(io::Error::other)?;
        Ok(Ends { sender, send_socket, receiver, recv_socket })
    }

    /// The length of the packet that has come, and the first of its three sockets.
    fn read(&self, packet: &mut [u8]) -> io::Result<(usize, OwnedFd)> {
        ioctl_fionbio(&self.listener, true)?;
        let caller = net::accept_with(&self.listener, SocketFlags::CLOEXEC)?;
        let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
        let mut control = RecvAncillaryBuffer::new(&mut space);
        let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
        let len = net::recvmsg(&caller, &mut [IoSliceMut::new(packet)], &mut control, flags)?.bytes;
        let sockets = match control.drain().next() {
            Some(RecvAncillaryMessage::ScmRights(sockets)) => sockets.collect(),
            _ => Vec::new(),
        };
        // The kernel leaves out those that there is no descriptor for.
        let [first, _, _] = <[OwnedFd; 3]>::try_from(sockets).map_err(|_| Errno::MFILE)?;
        Ok((len, first))
    }
}

fn write(socket: BorrowedFd<'_>, packet: &[u8], sockets: &[BorrowedFd<'_>; 3]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(sockets));
    let flags = SendFlags::NOSIGNAL | SendFlags::DONTWAIT;
    net::sendmsg(socket, &[IoSlice::new(packet)], &mut control, flags)?;
    Ok(())
}

/// Two connected sockets of the kind that ipc-channel makes.
fn pair() -> io::Result<(OwnedFd, OwnedFd)> {
    Ok(net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?)
}

fn locate(path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, flags | OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?)
}

fn link_to(file: &impl AsRawFd) -> String {
    format!("/proc/self/fd/{}", file.as_raw_fd())
}

fn failure(cause: io::Error) -> Error {
    Error::io("set up ipc-channel's channels", cause)
}
