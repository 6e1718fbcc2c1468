//! Messages between processes over Servo's [ipc-channel](https://docs.rs/ipc-channel): one bytes
//! channel for each direction.
//!
//! ```
//! use ipc_transport_ipc_channel::{IpcChannel, Listener, Options, Transport};
//!
//! let path = std::env::temp_dir().join(format!("doc-{}.sock", std::process::id()));
//! let mut listener = IpcChannel::listen(&path, &Options::default())?;
//! std::thread::spawn(move || IpcChannel::connect(&path, &Options::default())?.send(b"ping"));
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # Ok::<(), ipc_transport_ipc_channel::Error>(())
//! ```
//!
//! Every byte goes through `IpcBytesSender::send`, and `IpcBytesReceiver::recv` or, when spinning,
//! `try_recv`. The sockets keep the size that ipc-channel would give them, so
//! [`Options::socket_buffer`] does not apply.
//!
//! A message of up to 128 KiB is one of ipc-channel's own, with nothing added. A longer one is
//! several, because ipc-channel's way of sending it in parts can neither time out nor survive the
//! death of the receiver.
//!
//! This works on Linux, with `/proc` mounted. On other systems the crate is empty.

#![cfg(target_os = "linux")]

mod packets;
mod sys;

use std::ffi::OsStr;

pub use ipc_core::*;
use ipc_link::rendezvous::{self, Detail, Session};
use ipc_link::{Controls, Duplex, WRITES_BESIDE_PATH};
pub use ipc_sys::{inherited_sockets, inherited_sockets_with_names};
#[cfg(feature = "tokio")]
pub use ipc_tokio::prelude::*;
#[cfg(feature = "wait-set")]
pub use ipc_wait::{Event, Key, WaitSet, Waker};

use self::packets::{ChannelReceiver, ChannelSender};

/// A connection over two of ipc-channel's bytes channels. Its address is a file path.
#[derive(Debug)]
pub struct IpcChannel(Duplex<ChannelSender, ChannelReceiver>, Controls);

impl IpcChannel {
    fn join(session: Session) -> Result<Self> {
        session.build(|mut session| packets::over(sys::join(&mut session)?, &session), Self)
    }
}

impl Transport for IpcChannel {
    const INFO: Info = Info::new("ipc_channel", "Servo's ipc-channel", AddressKind::Path)
        .exceptions(&[
            WRITES_BESIDE_PATH,
            (
                7,
                "The library trusts its own headers, so a peer that forges one can make it panic, \
             wait or allocate past the limit.",
            ),
        ])
        .pollable();

    ipc_link::meet_at_address! {
        host: |arrival| sys::host(arrival).and_then(|(ends, session)| packets::over(ends, &session)),
        before: sys::check_platform()?,
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        sys::check_platform()?;
        Self::join(rendezvous::connect(&Self::INFO, address, options)?)
    }

    fn start_connect(
        address: impl AsRef<OsStr>,
        options: &Options,
    ) -> Result<readiness::Connecting<Self>> {
        sys::check_platform()?;
        let prepare = || Ok((Detail::default(), Self::join));
        rendezvous::start_connect(&Self::INFO, address.as_ref(), options, prepare)
    }

    ipc_link::forward_transport!();
}
