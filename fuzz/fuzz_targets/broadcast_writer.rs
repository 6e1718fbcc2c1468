//! A broadcast's writer and honest readers, beside a subscriber that writes anything to its page.

#![no_main]
#![allow(dead_code, reason = "only part of these files is used")]

#[path = "../../crates/ipc-transports/shm-broadcast/src/tests/hostile_subscriber.rs"]
mod hostile_subscriber;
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
#[path = "../../crates/ipc-transports/shm-broadcast/src/space.rs"]
mod space;
#[path = "../../crates/ipc-transports/shm-broadcast/src/writer.rs"]
mod writer;

use std::sync::atomic;

use ipc_link::bell::SleepFlag;

libfuzzer_sys::fuzz_target!(|input: (u8, Vec<(u8, u64)>)| {
    hostile_subscriber::run(input.0, &input.1);
});
