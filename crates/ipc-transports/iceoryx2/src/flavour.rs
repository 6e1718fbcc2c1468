//! What only the thread-safe ports can do.

use std::ffi::OsStr;

use iceoryx2::service::{ipc, ipc_threadsafe};
use ipc_core::readiness::{Connecting, cannot_arm};
use ipc_core::{Info, Options, Result};
use ipc_link::Controls;

use crate::halves::{SampleHalves, Splits};
use crate::handshake;
use crate::ports::OpenPorts;

/// One of iceoryx2's two kinds of port.
pub trait Flavour: OpenPorts + Splits {
    /// Whether the ports can change threads.
    const IS_SEND: bool;

    /// Begins to connect from an event loop.
    fn start_join<T: 'static>(
        info: &Info,
        address: &OsStr,
        options: &Options,
        wrap: fn(SampleHalves<Self>, Controls) -> T,
    ) -> Result<Connecting<T>>;
}

impl Flavour for ipc_threadsafe::Service {
    const IS_SEND: bool = true;

    fn start_join<T: 'static>(
        info: &Info,
        address: &OsStr,
        options: &Options,
        wrap: fn(SampleHalves<Self>, Controls) -> T,
    ) -> Result<Connecting<T>> {
        handshake::start_join(info, address, options, wrap)
    }
}

impl Flavour for ipc::Service {
    const IS_SEND: bool = false;

    fn start_join<T: 'static>(
        info: &Info,
        _: &OsStr,
        _: &Options,
        _: fn(SampleHalves<Self>, Controls) -> T,
    ) -> Result<Connecting<T>> {
        Err(cannot_arm(info.name))
    }
}
