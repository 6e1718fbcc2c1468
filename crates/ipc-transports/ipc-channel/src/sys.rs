//! Getting a channel's ends to two processes.

mod linux;

use std::os::fd::OwnedFd;

use ipc_channel::ipc::{IpcBytesReceiver, IpcBytesSender};

pub(crate) use self::linux::{check_platform, host, join};

/// One side's ends, each with the socket behind it to wait on.
#[derive(Debug)]
pub(crate) struct Ends {
    pub(crate) sender: IpcBytesSender,
    pub(crate) send_socket: OwnedFd,
    pub(crate) receiver: IpcBytesReceiver,
    pub(crate) recv_socket: OwnedFd,
}
