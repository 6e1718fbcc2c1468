//! Descriptors in a Unix socket's control messages.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};

use ipc_core::Error;
use rustix::io::{Errno, Result};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use super::{fd_keepalive, flavour, standard_streams};

/// Room for as many descriptors as any kernel passes. When macOS truncates a control message, the
/// lost descriptors stay open and the message still states its full length.
const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(512));

/// The descriptors that came with one read.
#[derive(Debug)]
pub struct Passed {
    /// The descriptors that could be opened.
    pub handles: Vec<std::os::fd::OwnedFd>,
    /// False if the kernel closed some, because this process could not open more.
    pub is_whole: bool,
}

/// Writes once, with `handles`.
pub fn send(
    socket: BorrowedFd<'_>,
    parts: &[IoSlice<'_>],
    handles: &[BorrowedFd<'_>],
    flags: SendFlags,
) -> Result<usize> {
    let receipt = fd_keepalive::is_needed(handles).then(|| fd_keepalive::start(handles));
    let errno = |cause: io::Error| Errno::from_io_error(&cause).unwrap_or(Errno::NOMEM);
    let receipt = receipt.transpose().map_err(errno)?;
    let handles = &[handles, receipt.as_ref().map(AsFd::as_fd).as_slice()].concat();
    let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !handles.is_empty() && !control.push(SendAncillaryMessage::ScmRights(handles)) {
        return Err(Errno::TOOBIG);
    }
    net::sendmsg(socket, parts, &mut control, flavour::SEND_FLAGS | flags)
}

/// Reads one datagram. Returns the count of bytes, and the descriptors if any were sent with them.
///
/// If this process cannot open them all and they are `wanted`, it fails with `EMFILE`, and on Linux
/// leaves the datagram for the next call.
pub fn recv_with_fds(
    socket: impl AsFd,
    buffer: &mut [u8],
    flags: RecvFlags,
    wanted: bool,
) -> Result<(usize, Option<Passed>)> {
    let socket = socket.as_fd();
    if !flavour::PEEKS_FDS {
        return recv(socket, buffer, flags);
    }
    let (_, passed) = recv(socket, &mut [], flags | RecvFlags::PEEK)?;
    if wanted && passed.as_ref().is_some_and(|passed| !passed.is_whole) {
        return Err(Errno::MFILE);
    }
    // If the peek found an end, so does this.
    Ok((net::recv(socket, buffer, flags)?.0, passed))
}

/// [`recv_with_fds`] for a stream, where descriptors come with one byte and end a read. The bytes
/// before that one are read whatever becomes of it.
pub(super) fn read_with_fds(
    socket: BorrowedFd<'_>,
    buffer: &mut [u8],
    flags: RecvFlags,
    wanted: bool,
) -> Result<(usize, Option<Passed>)> {
    if !flavour::PEEKS_FDS {
        return recv(socket, buffer, flags);
    }
    let (count, passed) = match recv(socket, buffer, flags | RecvFlags::PEEK)? {
        (0, _) => return Ok((0, None)),
        (1, Some(Passed { is_whole: false, .. })) if wanted => return Err(Errno::MFILE),
        // A peek that fills the buffer also shows descriptors that come with a later byte.
        (1, Some(passed)) if buffer.len() == 1 => {
            drop(passed);
            return recv(socket, buffer, flags);
        }
        (count @ 2.., Some(passed)) if !passed.is_whole || count == buffer.len() => {
            (count - 1, None)
        }
        peeked => peeked,
    };
    // A plain read closes the queued descriptors, of which the peek has made copies.
    Ok((net::recv(socket, &mut buffer[..count], RecvFlags::DONTWAIT)?.0, passed))
}

/// One `recvmsg`.
pub fn recv(
    socket: BorrowedFd<'_>,
    buffer: &mut [u8],
    flags: RecvFlags,
) -> Result<(usize, Option<Passed>)> {
    let mut space = [MaybeUninit::uninit(); CONTROL_SIZE];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = flavour::RECV_HANDLE_FLAGS | flags;
    let received = net::recvmsg(socket, &mut [IoSliceMut::new(buffer)], &mut control, flags)?;
    let mut handles = Vec::new();
    for message in control.drain() {
        if let RecvAncillaryMessage::ScmRights(passed) = message {
            handles.extend(passed);
        }
    }
    if fd_keepalive::is_needed(&handles) {
        handles.pop();
    }
    handles.iter().try_for_each(|handle| flavour::keep_from_children(handle.as_fd()))?;
    let count = handles.len();
    let handles = Vec::from_iter(handles.into_iter().flat_map(standard_streams::move_above));
    let is_whole = handles.len() == count && !received.flags.contains(ReturnFlags::CTRUNC);
    let passed = (!is_whole || !handles.is_empty()).then_some(Passed { handles, is_whole });
    Ok((received.bytes, passed))
}

/// The error for an `action` that took more descriptors than this process may open.
pub fn too_many_open(action: &str) -> Error {
    Error::io(action, Errno::MFILE)
}
