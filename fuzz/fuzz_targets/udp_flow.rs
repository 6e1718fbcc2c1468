//! Any datagrams from a UDP peer, between sends of any length, with counters that start anywhere.

#![no_main]

use ipc_transport_udp::fuzzing::{Datagram, hostile_peer};

libfuzzer_sys::fuzz_target!(|input: (u32, u64, Vec<Datagram>)| {
    hostile_peer(input.0, input.1, &input.2);
});
