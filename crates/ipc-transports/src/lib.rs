//! Every transport behind a feature, and opening one by name.
//!
//! ```
//! # #[cfg(feature = "tcp")] {
//! use ipc_transports::{Listener, Options, Transport};
//!
//! let options = Options::default();
//! let mut listener = ipc_transports::listen("tcp_nodelay:127.0.0.1:0", &options)?;
//! let endpoint = listener.endpoint().to_string();
//!
//! let client = std::thread::spawn(move || {
//!     ipc_transports::connect(&endpoint, &options)?.send(b"ping")
//! });
//! assert_eq!(listener.accept()?.recv()?, b"ping");
//! # client.join().unwrap()?;
//! # }
//! # Ok::<(), ipc_transports::Error>(())
//! ```
//!
//! A feature has the name of its transport's folder, such as `shm-ring`; `all` turns on every one.
//! The features `json` and `postcard` add typed channels, `bytemuck` plain structs, and `tokio` the
//! async forms. `tonic`, `axum` and `hyper` add the module `http`, which carries gRPC and HTTP. If
//! you know your transport when you compile, its own crate is smaller and saves the dynamic calls.

mod any;
mod entry;
#[cfg(all(feature = "hyper", unix))]
pub mod http;
mod list;
mod opener;
#[doc(hidden)]
pub mod registry;

use std::process::Command;

pub use any::{AnyListener, AnyTransport};
pub use ipc_core::*;
#[cfg(all(target_os = "linux", feature = "queue"))]
#[doc(inline)]
pub use ipc_queue as queue;
#[cfg(unix)]
#[doc(hidden)]
pub use ipc_sys::linger::finish_closes;
#[cfg(unix)]
#[doc(hidden)]
pub use ipc_sys::{fork, unfinished};
#[cfg(unix)]
pub use ipc_sys::{inherited_sockets, inherited_sockets_with_names};
#[cfg(all(feature = "tokio", unix))]
pub use ipc_tokio::*;
#[cfg(all(unix, feature = "broadcast"))]
#[doc(inline)]
pub use ipc_transport_shm_broadcast as broadcast;
#[cfg(unix)]
pub use ipc_wait::{Event, Key, WaitSet, Waker};
#[allow(unused_imports, reason = "a build may have no transport at all")]
pub use list::*;

/// Any number of publishers and subscribers that meet in a folder. See [`Topic`](topic::Topic).
#[cfg(all(unix, feature = "broadcast"))]
pub mod topic {
    #[doc(inline)]
    pub use ipc_transport_shm_broadcast::{
        Activity, Delivery, Limits, MessageType, Origin, Publisher, PublisherId, PublisherStatus,
        Subscriber, SubscriberId, SubscriberInfo, SubscriberStatus, Topic, TopicStatus, inspect,
    };
    #[cfg(feature = "tokio")]
    #[doc(inline)]
    pub use ipc_transport_shm_broadcast::{AsyncPublisher, AsyncSubscriber};
}

/// Listens at an endpoint written `NAME:ADDRESS`, such as `shm_ring:app.sock`.
///
/// # Errors
/// [`Error::InvalidAddress`] for a malformed endpoint, [`Error::Unsupported`] for a transport that
/// is not in this build, and those of [`Transport::listen`].
pub fn listen(endpoint: &str, options: &Options) -> Result<AnyListener> {
    AnyTransport::listen(endpoint, options)
}

/// Takes over a listening `socket` for the transport called `name`, as [`Transport::listen_on`]
/// does. For tokio, pass the listener to `AsyncAcceptor::new`.
///
/// # Errors
/// [`Error::Unsupported`] for a transport that is not in this build, and those of
/// [`Transport::listen_on`].
///
/// # Examples
/// ```no_run
/// let options = ipc_transports::Options::default();
/// let listener = match ipc_transports::inherited_sockets()?.pop() {
///     Some(socket) => ipc_transports::listen_on("shm_ring", socket, &options)?,
///     None => ipc_transports::listen("shm_ring:app.sock", &options)?,
/// };
/// # Ok::<(), ipc_transports::Error>(())
/// ```
#[cfg(unix)]
pub fn listen_on(
    name: &str,
    socket: std::os::fd::OwnedFd,
    options: &Options,
) -> Result<AnyListener> {
    (registry::find(name)?.opener()?.listen_on)(socket, options).map(AnyListener)
}

/// Connects to an endpoint written `NAME:ADDRESS`.
///
/// # Errors
/// [`Error::InvalidAddress`] for a malformed endpoint, [`Error::Unsupported`] for a transport that
/// is not in this build, and those of [`Transport::connect`].
pub fn connect(endpoint: &str, options: &Options) -> Result<AnyTransport> {
    AnyTransport::connect(endpoint, options)
}

/// [`listen`] for tokio. Call it inside the runtime.
///
/// # Errors
/// As for [`listen`], and [`Error::Unsupported`] for a transport that is not
/// [pollable](Info::pollable).
#[cfg(all(feature = "tokio", unix))]
pub fn listen_async(endpoint: &str, options: &Options) -> Result<AsyncAcceptor<AnyTransport>> {
    Async::listen(endpoint, options)
}

/// [`connect`] for tokio.
///
/// # Errors
/// As for [`connect`], and [`Error::Unsupported`] for a transport that is not
/// [pollable](Info::pollable).
///
/// # Cancel safety
/// As for [`AsyncTransport::connect`].
///
/// # Examples
/// ```
/// use ipc_transports::{AsyncTransport, Error, Options};
///
/// async fn ping() -> Result<bool, Error> {
///     let mut server = ipc_transports::connect_async("shm_ring:app.sock", &Options::default()).await?;
///     server.send(b"ping").await?;
///     Ok(server.recv().await? == b"pong")
/// }
/// ```
#[cfg(all(feature = "tokio", unix))]
pub async fn connect_async(endpoint: &str, options: &Options) -> Result<Async<AnyTransport>> {
    Async::connect(endpoint, options).await
}

/// Starts a child over the transport called `name`, as [`Transport::spawn`] does.
///
/// # Errors
/// [`Error::Unsupported`] for a transport that is not in this build, and those of
/// [`Transport::spawn`].
///
/// # Examples
/// ```no_run
/// use ipc_transports::{Options, Transport};
///
/// let mut command = std::process::Command::new("worker");
/// let (_child, mut worker) = ipc_transports::spawn("shm_ring", &mut command, &Options::default())?;
/// worker.send(b"ping")?;
///
/// // In the worker:
/// let mut parent = ipc_transports::connect_parent(&Options::default())?;
/// assert_eq!(parent.recv()?, b"ping");
/// # Ok::<(), ipc_transports::Error>(())
/// ```
pub fn spawn(
    name: &str,
    command: &mut Command,
    options: &Options,
) -> Result<(Child, AnyTransport)> {
    let (child, connection) = (registry::find(name)?.opener()?.spawn)(command, options)?;
    Ok((child, AnyTransport(connection)))
}

/// Connects to the parent that started this process, over whichever transport it chose.
///
/// # Errors
/// [`Error::Unsupported`] if that transport is not in this build, and those of
/// [`Transport::connect_parent`].
pub fn connect_parent(options: &Options) -> Result<AnyTransport> {
    AnyTransport::connect_parent(options)
}

/// The transports in this build.
///
/// ```
/// for info in ipc_transports::available() {
///     println!("{}: {}", info.name, info.mechanism);
/// }
/// ```
pub fn available() -> impl Iterator<Item = Info> {
    registry::entries().iter().filter_map(|entry| entry.info().ok())
}

/// Makes the Rust snippets of the repository's README and manual into tests.
#[cfg(all(doctest, unix, feature = "shm-ring", feature = "tcp", feature = "unix-stream"))]
mod manual {
    #[doc = include_str!("../../../README.md")]
    mod readme {}
    #[cfg(all(target_os = "linux", feature = "queue", feature = "tonic"))]
    #[doc = include_str!("../../../docs/embedding.md")]
    mod embedding {}
    #[doc = include_str!("../../../docs/services.md")]
    mod services {}
    #[cfg(feature = "broadcast")]
    #[doc = include_str!("../../../docs/broadcast.md")]
    mod broadcast {}
    #[cfg(feature = "broadcast")]
    #[doc = include_str!("../../../docs/topics.md")]
    mod topics {}
}
