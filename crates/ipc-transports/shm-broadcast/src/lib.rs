//! One publisher, many subscribers and one copy of each message, in shared memory.
//!
//! A [`Publisher`] writes a message once, and every [`Subscriber`] reads it from memory that it
//! cannot write to. There is no daemon, and the memory has no name.
//!
//! ```
//! use ipc_transport_shm_broadcast::{Delivery, Options, Publisher, Subscriber};
//!
//! let path = std::env::temp_dir().join(format!("camera-{}.sock", std::process::id()));
//! let options = Options::default();
//! let mut publisher = Publisher::bind(&path, &options)?;
//! // Usually other processes.
//! let mut recorder = Subscriber::connect(&path, Delivery::Every, &options)?;
//! let mut viewer = Subscriber::connect(&path, Delivery::Latest, &options)?;
//!
//! publisher.send(b"one")?;
//! publisher.send_with(3, |bytes| bytes.copy_from_slice(b"two"))?;
//!
//! assert_eq!(recorder.recv()?, b"one");
//! assert_eq!(recorder.recv()?, b"two");
//! assert_eq!(viewer.recv()?, b"two");
//! assert_eq!(viewer.missed(), 1);
//! # Ok::<(), ipc_transport_shm_broadcast::Error>(())
//! ```
//!
//! `docs/broadcast.md` in the repository has the contract and the protocol. The features `json`
//! and `postcard` add typed messages, `wait-set` adds `WaitSet`, and `tokio` adds
//! `AsyncPublisher` and `AsyncSubscriber`.

#![cfg(unix)]

#[cfg(feature = "tokio")]
mod asynchronous;
mod cpu;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod handshake;
mod layout;
mod lease;
mod memory;
#[cfg(all(test, ipc_loom))]
mod models;
mod newcomers;
mod pace;
mod peer;
mod publisher;
mod publishing;
mod reader;
mod rest;
mod retry;
mod settings;
mod sizes;
mod space;
mod subscriber;
mod subscribers;
mod subscription;
#[cfg(all(test, not(ipc_loom)))]
mod tests;
mod wake_up;
mod writer;

#[cfg(any(feature = "json", feature = "postcard"))]
pub use ipc_core::typed;
use ipc_core::unless_timed_out;
pub use ipc_core::{
    Deadline, Error, Interest, Loan, Message, Options, Readiness, Receiver, Result, Sender, Wait,
    half, readiness,
};
#[cfg(feature = "wait-set")]
pub use ipc_wait::{Event, Key, WaitSet, Waker};

#[cfg(feature = "tokio")]
pub use ipc_core::AsyncLoan;

#[cfg(feature = "tokio")]
pub use crate::asynchronous::{AsyncPublisher, AsyncSubscriber};
pub use crate::peer::{SubscriberId, SubscriberInfo};
pub use crate::publisher::Publisher;
pub use crate::settings::{Delivery, Limits};
pub use crate::subscriber::Subscriber;
