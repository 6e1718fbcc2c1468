//! Packet sizes, windows and timers.

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use ipc_core::Options;
use quinn_proto::{MtuDiscoveryConfig, TransportConfig, VarInt};

use crate::flight::{Flight, LOCAL_MTU};

/// Room for any datagram.
pub(crate) const DATAGRAM_SIZE: usize = 1 << 16;

/// Room for a 1 MB message without waiting.
const BUFFER: usize = 2 << 20;
const SMALLEST_BUFFER: usize = 128 << 10;
const LARGEST_BUFFER: usize = 1 << 30;

const IDLE_TIMEOUT_MS: u32 = 60_000;
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// The size of the stream's window, and of the socket buffers to ask for.
pub(crate) fn buffer(options: &Options) -> usize {
    options.get_socket_buffer().unwrap_or(BUFFER).clamp(SMALLEST_BUFFER, LARGEST_BUFFER)
}

/// Where the peer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// On this machine, where a packet is lost only if the peer's socket is full.
    Local,
    /// Across a network.
    Remote,
}

impl Reach {
    pub(crate) fn of(peer: IpAddr) -> Self {
        if peer.to_canonical().is_loopback() { Self::Local } else { Self::Remote }
    }

    /// How often a connection's thread checks whether the calls have stopped. A local send leaves
    /// it nothing urgent, and each check interrupts the caller's core.
    pub(crate) fn tick(self) -> Duration {
        Duration::from_millis(if self == Self::Local { 20 } else { 2 })
    }

    /// One connection's settings, and for a local peer the `Flight` that tracks how full its socket
    /// is.
    pub(crate) fn configure(self, options: &Options) -> (Arc<TransportConfig>, Option<Flight>) {
        let window = buffer(options) as u32;
        let mut config = TransportConfig::default();
        config
            .max_concurrent_bidi_streams(1u8.into())
            .max_concurrent_uni_streams(0u8.into())
            .datagram_receive_buffer_size(None)
            .stream_receive_window(window.into())
            .receive_window(window.into())
            .send_window(4 * u64::from(window));
        if self == Self::Remote {
            config
                .initial_rtt(Duration::from_millis(50))
                .max_idle_timeout(Some(VarInt::from_u32(IDLE_TIMEOUT_MS).into()))
                .keep_alive_interval(Some(KEEP_ALIVE));
            return (Arc::new(config), None);
        }
        // Discovery only has to find the size again after a burst of losses.
        let mut discovery = MtuDiscoveryConfig::default();
        discovery.upper_bound(LOCAL_MTU).black_hole_cooldown(Duration::from_secs(1));
        let flight = Flight::default();
        config
            .initial_rtt(Duration::from_millis(20))
            .max_idle_timeout(None)
            .initial_mtu(LOCAL_MTU)
            .mtu_discovery_config(Some(discovery))
            .congestion_controller_factory(flight.controller());
        (Arc::new(config), Some(flight))
    }
}
