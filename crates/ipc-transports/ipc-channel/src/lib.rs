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
//! A message of up to 128 KiB is sent as one ipc-channel message, with nothing added. A longer one
//! is sent as several, because ipc-channel's way of sending it in parts can neither time out nor
//! survive the death of the receiver.
//!
//! # Limits
//!
//! - It works only on Linux, because its timeouts need the sockets that ipc-channel uses there. On
//!   other systems the crate is empty.
//! - `/proc` must be mounted, or listening and connecting give `Unsupported`.
//! - `accept` makes a file beside the path, so the listener must be able to write to that folder,
//!   and an abstract name gives `Unsupported`.
//! - A peer that forges ipc-channel's headers can crash this process. So another user is refused
//!   with `PermissionDenied` unless [`Options::trust_peer`] is set.
//! - A receive frees the private buffers of messages over 256 KiB about a second after the last
//!   one. Until then, a receive that sleeps makes one more system call.
//! - A killed peer is noticed within 100 ms. Between messages a death looks like a close, so end
//!   with a message of your own if the difference matters.

#![cfg(target_os = "linux")]

mod packets;
mod sys;

pub use ipc_link::prelude::*;
use ipc_link::rendezvous::{Arrival, Session};
use ipc_link::{Connection, Duplex, Rendezvous, WRITES_BESIDE_PATH};

use self::packets::{ChannelReceiver, ChannelSender};

/// A connection over two of ipc-channel's bytes channels. Its address is a file path.
pub type IpcChannel = Connection<BytesChannels>;

/// The mechanism of [`IpcChannel`].
#[doc(hidden)]
#[derive(Debug)]
pub enum BytesChannels {}

impl Rendezvous for BytesChannels {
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
    type Halves = Duplex<ChannelSender, ChannelReceiver>;

    fn check_platform() -> Result<()> {
        sys::check_platform()
    }

    fn host(arrival: Arrival) -> Result<Self::Halves> {
        sys::host(arrival).and_then(|(ends, session)| packets::over(ends, &session))
    }

    fn join(mut session: Session) -> Result<Self::Halves> {
        packets::over(sys::join(&mut session)?, &session)
    }
}
