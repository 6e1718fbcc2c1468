//! A blocking face for an async transport, so that the same cases check it. A call whose deadline
//! passes is cancelled.

use std::ffi::OsStr;
use std::sync::LazyLock;

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{AsyncListener, AsyncReceiver, AsyncSender, AsyncTransport};
use ipc_core::{Deadline, Endpoint, Error, Info, Listener, Options, Receiver, Result};
use ipc_core::{Sender, Transport};
use tokio::runtime::{Builder, Runtime};

/// It has no thread of its own: whichever thread is in a call drives it.
static RUNTIME: LazyLock<Runtime> =
    LazyLock::new(|| Builder::new_current_thread().enable_all().build().expect("a runtime"));

fn until<T>(deadline: Deadline, call: impl Future<Output = Result<T>>) -> Result<T> {
    RUNTIME.block_on(async {
        let Some(left) = deadline.remaining() else { return call.await };
        let outcome = tokio::time::timeout(left, call).await;
        outcome.unwrap_or_else(|_| Err(Error::timed_out("an async call")))
    })
}

/// An async connection, listener or half, behind the blocking trait of the same job.
pub(crate) struct Blocking<T>(T);

/// The sending methods, which a connection and its sending half share.
macro_rules! sending_methods {
    () => {
        fn max_message(&self) -> usize {
            self.0.max_message()
        }

        fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
            until(deadline, self.0.send(message))
        }

        // `fill` is not `Send`, so it writes to a buffer, which `send_with` then copies in place.
        fn send_up_to_by(
            &mut self,
            capacity: usize,
            deadline: Deadline,
            fill: impl FnOnce(&mut [u8]) -> Option<usize>,
        ) -> Result<()> {
            let limit = self.0.max_message();
            let send = |message: &[u8]| {
                let copy = |bytes: &mut [u8]| {
                    assert!(bytes.is_empty() || bytes.as_ptr().addr() % 8 == 0, "not aligned");
                    bytes.copy_from_slice(message);
                };
                until(deadline, self.0.send_with(message.len(), copy))
            };
            Buffered { limit, send }.send_up_to_by(capacity, deadline, fill)
        }
    };
}

/// Borrows the buffer that [`SendHalf::send_up_to_by`] lends by default.
struct Buffered<F> {
    limit: usize,
    send: F,
}

impl<F: FnMut(&[u8]) -> Result<()>> SendHalf for Buffered<F> {
    fn max_message(&self) -> usize {
        self.limit
    }

    fn send_by(&mut self, message: &[u8], _: Deadline) -> Result<()> {
        (self.send)(message)
    }
}

impl<T: AsyncTransport> Transport for Blocking<T> {
    const INFO: Info = T::INFO;

    type Listener = Blocking<T::Listener>;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        let _inside = RUNTIME.enter();
        T::listen(address, options).map(Blocking)
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        RUNTIME.block_on(T::connect(address.as_ref(), options)).map(Self)
    }

    sending_methods!();

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        until(deadline, self.0.recv())
    }

    fn recv_into(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        RUNTIME.block_on(self.0.recv_into(buffer))
    }

    fn close(self) -> Result<()> {
        RUNTIME.block_on(async { self.0.close().await })
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        let _inside = RUNTIME.enter();
        let (sender, receiver) = self.0.split();
        Ok((Sender::new(Blocking(sender)), Receiver::new(Blocking(receiver))))
    }
}

impl<L: AsyncListener> Listener for Blocking<L> {
    type Transport = Blocking<L::Transport>;

    fn endpoint(&self) -> &Endpoint {
        self.0.endpoint()
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<Self::Transport> {
        until(deadline, self.0.accept()).map(Blocking)
    }
}

impl<S: AsyncSender> SendHalf for Blocking<S> {
    sending_methods!();
}

impl<R: AsyncReceiver> RecvHalf for Blocking<R> {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        until(deadline, self.0.recv())
    }
}
