//! Running two sides against each other.

use loom::thread;

use super::bell::Bell;
use super::layout::LIMIT;
use super::memory::{Memory, Shared};
use super::region::Region;
use crate::channel::Channel;

/// Runs the host and the guest against each other in every order with up to two preemptions.
/// `LOOM_MAX_PREEMPTIONS` raises that.
pub(super) fn model(host: fn(Channel), guest: fn(Channel)) {
    model_after(|_| {}, host, guest);
}

/// The same, after the host has run `prepare` alone, which adds no orders to try.
pub(super) fn model_after(prepare: fn(&mut Channel), host: fn(Channel), guest: fn(Channel)) {
    model_with_capacity(0, prepare, host, guest);
}

/// The same, with an overflow that `capacity` bytes can wait in.
pub(super) fn model_with_capacity(
    capacity: usize,
    prepare: fn(&mut Channel),
    host: fn(Channel),
    guest: fn(Channel),
) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(2);
    builder.max_branches = 10_000;
    builder.check(move || {
        let shared = Shared::new();
        let channel = |side, bells| {
            Channel::new(Region::pair(Memory::new(&shared), side), bells, LIMIT, capacity)
        };
        let ((host_send, guest_recv), (guest_send, host_recv)) = (Bell::pair(), Bell::pair());
        let (mut ours, theirs) =
            (channel(0, [host_send, host_recv]), channel(1, [guest_send, guest_recv]));
        prepare(&mut ours);
        let peer = thread::spawn(move || guest(theirs));
        host(ours);
        peer.join().unwrap();
    });
}
