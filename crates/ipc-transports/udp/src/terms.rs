//! What the handshake tells the two directions.

use std::net::SocketAddr;

/// What the handshake settled.
#[derive(Debug)]
pub(crate) struct Terms {
    pub(crate) max_message: usize,
    pub(crate) our_window: u32,
    pub(crate) their_window: u32,
    /// The longest datagram that this side sends.
    pub(crate) largest_datagram: usize,
    /// The peer's sending socket, if strangers' datagrams may be queued among its own.
    pub(crate) screen: Option<SocketAddr>,
}
