//! Descriptors in a Unix socket's control messages.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd};

use ipc_core::Error;
use rustix::io::{Errno, Result};
use rustix::net::{self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, ReturnFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use super::{fd_keepalive, flavour};

/// Room for as many as any kernel passes. What macOS cuts off stays open, and keeps its full length.
const CONTROL_SIZE: usize = rustix::cmsg_space!(ScmRights(512));

/// The descriptors that came with one read.
#[derive(Debug)]
pub struct Passed {
    pub(crate) handles: Vec<std::os::fd::OwnedFd>,
    /// False if the kernel closed some, because this process could not open more.
    pub(crate) is_whole: bool,
}

/// Writes once, with `handles`.
pub(super) fn send(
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

/// Reads once. Returns the count of bytes, and the descriptors if any were sent with them.
pub fn recv_with_fds(
    socket: impl AsFd,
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
    let is_whole = !received.flags.contains(ReturnFlags::CTRUNC);
    let passed = (!is_whole || !handles.is_empty()).then_some(Passed { handles, is_whole });
    Ok((received.bytes, passed))
}

/// The error for an `action` that took more descriptors than this process may open.
pub(crate) fn too_many_open(action: &str) -> Error {
    Error::io(action, Errno::MFILE)
}
