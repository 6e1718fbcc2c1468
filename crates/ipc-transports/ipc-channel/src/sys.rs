//! Getting a channel's ends to two processes.

#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod other;

use std::os::fd::OwnedFd;

use ipc_channel::ipc::{IpcBytesReceiver, IpcBytesSender};

#[cfg(target_os = "linux")]
pub(crate) use self::linux::{check_platform, host, join};
#[cfg(not(target_os = "linux"))]
pub(crate) use self::other::{check_platform, host, join};

/// One side's ends, each with the socket behind it to wait on. The sender never blocks.
#[derive(Debug)]
pub(crate) struct Ends {
    pub(crate) sender: IpcBytesSender,
    pub(crate) send_socket: OwnedFd,
    pub(crate) receiver: IpcBytesReceiver,
    pub(crate) recv_socket: OwnedFd,
}
