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
//! The features `json` and `postcard` add typed channels, and `tokio` the async forms. If you know
//! your transport when you compile, its own crate is smaller and saves a dynamic call.

mod any;
mod list;
#[doc(hidden)]
pub mod registry;

use std::process::Command;

pub use any::{AnyListener, AnyTransport};
pub use ipc_core::*;
#[allow(unused_imports, reason = "a build may have no transport at all")]
pub use list::*;

/// Claims an endpoint written `NAME:ADDRESS`, such as `shm_ring:app.sock`.
pub fn listen(endpoint: &str, options: &Options) -> Result<AnyListener> {
    let endpoint: Endpoint = endpoint.parse()?;
    (registry::find(endpoint.transport())?.opener()?.listen)(endpoint.address(), options)
}

/// Connects to an endpoint written `NAME:ADDRESS`, as [`Transport::connect`] does.
pub fn connect(endpoint: &str, options: &Options) -> Result<AnyTransport> {
    let endpoint: Endpoint = endpoint.parse()?;
    (registry::find(endpoint.transport())?.opener()?.connect)(endpoint.address(), options)
}

/// Starts a child over the transport called `name`, as [`Transport::spawn`] does.
///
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
    (registry::find(name)?.opener()?.spawn)(command, options)
}

/// Connects to the parent that started this process, over whichever transport it chose.
pub fn connect_parent(options: &Options) -> Result<AnyTransport> {
    let invitation = Invitation::received()?;
    (registry::find(invitation.endpoint.transport())?.opener()?.connect_parent)(options)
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
    #[doc = include_str!("../../../docs/embedding.md")]
    mod embedding {}
}
