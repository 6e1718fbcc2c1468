//! Publishers, many subscribers and one copy of each message, in shared memory.
//!
//! A [`Publisher`] writes a message once, and every [`Subscriber`] reads it from memory that it
//! cannot write to. There is no daemon, and the memory has no name. A [`Topic`] is a folder in
//! which any number of both meet, and can start in any order. A single publisher can also bind a
//! path of its own, before its subscribers connect:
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
//! [`Publisher`], [`Subscriber`] and [`Limits`] state the guarantees and the bounds on memory. The
//! [`protocol`] module describes the shared memory and a topic's folder byte by byte.
//!
//! The features `json` and `postcard` add typed messages, `bytemuck` adds plain structs, `wait-set`
//! adds `WaitSet`, and `tokio` adds `AsyncPublisher` and `AsyncSubscriber`.

#![cfg(unix)]

#[cfg(feature = "tokio")]
mod asynchronous;
mod cpu;
mod desk;
mod feed;
mod feeds;
#[cfg(any(fuzzing, test))]
pub mod fuzzing;
mod handshake;
mod housekeeper;
mod joining;
mod layout;
mod lease;
mod memory;
#[cfg(all(test, ipc_loom))]
mod models;
mod outlet;
mod pace;
mod peer;
mod pool;
#[cfg(doc)]
pub mod protocol;
mod publisher;
mod publishing;
mod reader;
mod reception;
mod refusals;
mod report;
mod rest;
mod retry;
mod roster;
mod settings;
mod shelf;
mod sizes;
mod space;
mod station;
mod subscriber;
mod subscribing;
#[cfg(all(test, not(ipc_loom)))]
mod tests;
mod topic;
mod wake_up;
mod writer;

#[cfg(any(feature = "json", feature = "postcard"))]
pub use ipc_core::typed;
use ipc_core::unless_timed_out;
#[cfg(feature = "bytemuck")]
pub use ipc_core::values;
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
pub use crate::feed::Origin;
pub use crate::peer::{SubscriberId, SubscriberInfo};
pub use crate::publisher::{Publisher, PublisherId};
pub use crate::settings::{Delivery, Limits};
pub use crate::subscriber::Subscriber;
pub use crate::topic::{
    Activity, MessageType, PublisherStatus, SubscriberStatus, Topic, TopicStatus, inspect,
};
