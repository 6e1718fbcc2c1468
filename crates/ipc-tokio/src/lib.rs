//! The tokio form of every pollable transport, which is all but `dbus`, `quic` and `quic_unix`.
//!
//! A transport's crate re-exports what is here under its feature `tokio`. [`Async`] wraps a
//! blocking connection, and drives it through [`arm`](ipc_core::Transport::arm) and the calls that
//! do not wait. So it has no protocol of its own, and talks to the blocking form. It needs the
//! runtime's I/O driver and its timer. A connection may move from one runtime to another, and keeps
//! to the system's clock while tokio's is paused.
//!
//! # How a task waits
//! A task follows the same policy as a blocking call, which the documentation of `ipc-wait`
//! describes. In the default mode, it polls and yields to the runtime in turn until it has spun for
//! 50 µs. On shared memory, time that other tasks take does not count towards that. The task then
//! calls `arm`, and sleeps in the reactor.
//!
//! To wake just before a forecast message, a task uses a timerfd, because tokio's own timers count
//! in milliseconds. A task that never has to wait still yields after each 512 KiB that it sends or
//! receives.
//!
//! An [`AsyncByteStream`] does not spin in the task that reads it. One background task per runtime
//! polls for all byte streams, and `lookout.rs` explains why.
//!
//! # Adapters
//!
//! | For code that wants | Wrap the connection in |
//! |---|---|
//! | `Stream` and `Sink` of messages | [`MessageStream`] |
//! | `Stream` and `Sink` of serde values | `TypedStream`, with the feature `json` or `postcard` |
//! | `AsyncRead` and `AsyncWrite` | [`AsyncByteStream`] |

#![cfg(unix)]

mod byte_stream;
mod connection;
mod end;
mod last_message;
mod lookout;
mod message_stream;
mod nap;
mod opening;
mod reactor;
mod read_size;
mod reader;
mod timer;
#[cfg(any(feature = "json", feature = "postcard"))]
mod typed_stream;

mod waiting;
mod watched;

pub use self::byte_stream::AsyncByteStream;
pub use self::connection::AsyncAcceptor;
pub use self::end::{Async, AsyncRecvHalf, AsyncSendHalf};
pub use self::message_stream::MessageStream;
#[doc(hidden)]
pub use self::opening::sleep_on;
#[cfg(any(feature = "json", feature = "postcard"))]
pub use self::typed_stream::TypedStream;
#[doc(hidden)]
pub use self::waiting::TaskWait;
