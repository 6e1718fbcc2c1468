//! A broadcast's reader, over real shared memory that the publisher writes anything to.

#![no_main]

use ipc_transport_shm_broadcast::fuzzing::hostile_publisher;

libfuzzer_sys::fuzz_target!(|input: (u8, u64, Vec<(u8, u64)>)| {
    hostile_publisher(input.0, input.1, &input.2);
});
