//! Systems on which ipc-channel's ends are not sockets that can be reached through `/proc`.

use ipc_core::{Error, Result};
use ipc_transport_support::rendezvous::{Arrival, Session};

use super::Ends;

fn unsupported<T>() -> Result<T> {
    Err(Error::unsupported("ipc_channel works on Linux alone; use unix_stream"))
}

pub(crate) fn check_platform() -> Result<()> {
    unsupported()
}

pub(crate) fn host(_arrival: Arrival) -> Result<(Ends, Session)> {
    unsupported()
}

pub(crate) fn join(_session: &mut Session) -> Result<Ends> {
    unsupported()
}
