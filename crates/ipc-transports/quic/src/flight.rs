//! What takes the place of congestion control on one machine.
//!
//! There the only queue is the peer's socket, and its size is known. So quinn may send at once all
//! that it is given, and is given only what fits in that socket. A send that has returned is then
//! with the kernel, and outlives its sender.

use std::any::Any;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use quinn_proto::congestion::{Controller, ControllerFactory};

/// The largest packet on one machine. Other systems' loopback carries less than Linux's.
pub(crate) const LOCAL_MTU: u16 = if cfg!(target_os = "linux") { 65_000 } else { 8192 };
/// More than QUIC adds to the bytes in a packet, with an acknowledgement riding along.
const PACKET_OVERHEAD: usize = 128;
/// quinn searches its unacknowledged writes from the oldest, so their number is kept down.
const MOST_PACKETS: usize = 256;
/// A window this large also turns quinn's pacing off.
const UNLIMITED: u64 = 1 << 40;

/// The packets that may still be in the peer's socket.
#[derive(Debug, Default)]
pub(crate) struct Flight {
    marks: Marks,
    /// Each packet's number, and what each takes of the budget.
    packets: VecDeque<(u64, usize)>,
    used: usize,
    budget: usize,
}

impl Flight {
    /// The congestion controller that reports sent and acknowledged packet numbers to this
    /// `Flight`.
    pub(crate) fn controller(&self) -> Arc<dyn ControllerFactory + Send + Sync> {
        Arc::new(self.marks.clone())
    }

    /// Notes the size of the peer's socket. Half is left for acknowledgements and probes.
    pub(crate) fn set_capacity(&mut self, bytes: usize) {
        self.budget = (bytes / 2).max(16 << 10);
    }

    /// How many bytes may go in one packet now. When that is none, at least two packets are out,
    /// so the peer does not delay its acknowledgement.
    pub(crate) fn room(&mut self) -> usize {
        let acknowledged = self.marks.0.acknowledged.load(Relaxed);
        while let Some(&(_, cost)) = self.packets.front().filter(|(n, _)| *n <= acknowledged) {
            self.used -= cost;
            self.packets.pop_front();
        }
        if self.used >= self.budget || self.packets.len() >= MOST_PACKETS {
            return 0;
        }
        (usize::from(LOCAL_MTU) - PACKET_OVERHEAD).min(self.budget / 4)
    }

    /// Notes that the last packet carried `len` bytes.
    pub(crate) fn sent(&mut self, len: usize) {
        // The kernel rounds a small datagram up to a power of two, and adds its bookkeeping.
        let cost = len + len.min(16 << 10) + 1280;
        self.packets.push_back((self.marks.0.sent.load(Relaxed), cost));
        self.used += cost;
    }
}

/// The highest packet numbers so far. The connection's lock orders every access.
#[derive(Debug, Default)]
struct Numbers {
    sent: AtomicU64,
    acknowledged: AtomicU64,
}

#[derive(Clone, Debug, Default)]
struct Marks(Arc<Numbers>);

impl Controller for Marks {
    fn on_sent(&mut self, _: Instant, _: u64, number: u64) {
        self.0.sent.store(number, Relaxed);
    }

    fn on_end_acks(&mut self, _: Instant, _: u64, _: bool, largest: Option<u64>) {
        self.0.acknowledged.store(largest.unwrap_or(0), Relaxed);
    }

    fn on_congestion_event(&mut self, _: Instant, _: Instant, _: bool, _: u64) {}

    fn on_mtu_update(&mut self, _: u16) {}

    fn window(&self) -> u64 {
        UNLIMITED
    }

    fn initial_window(&self) -> u64 {
        UNLIMITED
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}

impl ControllerFactory for Marks {
    fn build(self: Arc<Self>, _: Instant, _: u16) -> Box<dyn Controller> {
        self.clone_box()
    }
}
