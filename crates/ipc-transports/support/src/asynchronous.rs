//! The same handshake, frames and bells, driven by tokio's reactor.

mod bell;
mod rendezvous;
mod stream;

use std::process::Command;
use std::sync::Arc;

use ipc_core::{AsyncTransport, Child, Error, Invitation, Options, Result, Wait};
use tokio::io::unix::AsyncFd;

pub use self::bell::BellWatch;
pub use self::rendezvous::{AsyncAcceptor, connect};
pub use self::stream::{AsyncFrameReader, AsyncFrameWriter, AsyncStream};
use crate::sys::Socket;

/// A socket that the reactor watches.
pub(crate) type Watch = AsyncFd<Arc<Socket>>;

#[allow(unsafe_code)]
fn watch(socket: &Arc<Socket>, interest: tokio::io::Interest) -> Result<Watch> {
    // SAFETY: a `Socket` owns one descriptor for its whole life, and the watch keeps it alive.
    let outcome = unsafe { AsyncFd::register_with_interest(Arc::clone(socket), interest) };
    outcome.map_err(|error| reactor_failed(error.into()))
}

fn reactor_failed(cause: std::io::Error) -> Error {
    Error::io("use the tokio reactor", cause)
}

/// `options` for an async side, which sleeps whatever they say. Fails outside a runtime.
fn for_reactor(options: &Options) -> Result<Options> {
    match tokio::runtime::Handle::try_current() {
        Ok(_) => Ok(options.clone().wait(Wait::Block)),
        Err(_) => Err(Error::unsupported("no tokio runtime is running; call this inside one")),
    }
}

/// Lets other tasks run now and then, even if this one never has to wait.
pub async fn take_turns() {
    tokio::task::coop::consume_budget().await;
}

/// The output of `future`, or `None` if it takes longer than `timeout`.
pub async fn within<F: Future>(timeout: std::time::Duration, future: F) -> Option<F::Output> {
    tokio::time::timeout(timeout, future).await.ok()
}

/// [`AsyncTransport::spawn`] on tokio.
pub async fn spawn<T: AsyncTransport>(
    command: &mut Command,
    options: &Options,
) -> Result<(Child, T)> {
    Invitation::spawn_async(command, options, tokio::time::sleep).await
}

/// Inside `impl AsyncTransport`, forwards the calls on a connection to the methods of the same
/// names on `self.0`, such as an [`AsyncStream`]'s, and supplies `spawn`.
#[macro_export]
macro_rules! forward_async_transport {
    () => {
        fn max_message(&self) -> usize {
            self.0.max_message()
        }

        fn send(&mut self, message: &[u8]) -> impl Future<Output = ::ipc_core::Result<()>> + Send {
            self.0.send(message)
        }

        fn send_with(
            &mut self,
            len: usize,
            fill: impl FnOnce(&mut [u8]) + Send,
        ) -> impl Future<Output = ::ipc_core::Result<()>> + Send {
            self.0.send_with(len, fill)
        }

        fn recv(&mut self) -> impl Future<Output = ::ipc_core::Result<&[u8]>> + Send {
            self.0.recv()
        }

        fn split(self) -> (Self::Sender, Self::Receiver) {
            self.0.split()
        }

        fn spawn(
            command: &mut ::std::process::Command,
            options: &::ipc_core::Options,
        ) -> impl Future<Output = ::ipc_core::Result<(::ipc_core::Child, Self)>> + Send {
            $crate::asynchronous::spawn(command, options)
        }
    };
}
