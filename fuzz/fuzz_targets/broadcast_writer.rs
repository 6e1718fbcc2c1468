//! A broadcast's writer and honest readers, beside a subscriber that writes anything to its page.

#![no_main]

use ipc_transport_shm_broadcast::fuzzing::hostile_subscriber;

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u8, u64)>)| {
    hostile_subscriber(input.0, &input.1);
});
