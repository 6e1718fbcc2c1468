//! `shm_ring`'s reader, over real shared memory that a peer writes anything to.

#![no_main]

use ipc_transport_shm_ring::fuzzing::{Step, hostile_peer};

libfuzzer_sys::fuzz_target!(|input: (u32, u32, Vec<Step>)| {
    hostile_peer(input.0, input.1, &input.2);
});
