//! A broadcast's reader, over real shared memory that the publisher writes anything to.

#![no_main]
#![allow(dead_code, reason = "only part of these files is used")]

#[path = "../../crates/ipc-transports/shm-broadcast/src/tests/hostile_publisher.rs"]
mod hostile_publisher;
#[path = "../../crates/ipc-transports/shm-broadcast/src/layout.rs"]
mod layout;
#[path = "../../crates/ipc-transports/shm-broadcast/src/memory.rs"]
mod memory;
#[path = "../../crates/ipc-transports/shm-broadcast/src/reader.rs"]
mod reader;
#[path = "../../crates/ipc-transports/shm-broadcast/src/settings.rs"]
mod settings;
#[path = "../../crates/ipc-transports/shm-broadcast/src/sizes.rs"]
mod sizes;

use std::sync::atomic;

use ipc_link::bell::SleepFlag;

libfuzzer_sys::fuzz_target!(|input: (bool, u64, Vec<(u8, u64)>)| {
    hostile_publisher::run(input.0, input.1, &input.2);
});
