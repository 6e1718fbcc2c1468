//! A blocking face for an async transport, so that the same cases check it. A call whose deadline
//! passes is cancelled.

use std::cell::Cell;
use std::ffi::OsStr;
#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use ipc_core::half::{Controls, RecvHalf, SendHalf};
use ipc_core::{AsyncListener, AsyncReceiver, AsyncSender, AsyncTransport};
use ipc_core::{Child, Credentials, Message, Sender, ShutdownHandle, Transport};
use ipc_core::{Deadline, Endpoint, Error, Info, Listener, Options, Receiver, Result};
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

thread_local! {
    static BATCH_DEADLINE: Cell<Deadline> = const { Cell::new(Deadline::NEVER) };
}

/// Calls `body`, and cancels its async batches after `timeout`. A blocking batch has no deadline
/// to stand for that.
pub(crate) fn cancelling_batches<T>(timeout: Duration, body: impl FnOnce() -> T) -> T {
    BATCH_DEADLINE.set(Deadline::after(timeout));
    let outcome = body();
    BATCH_DEADLINE.set(Deadline::NEVER);
    outcome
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

        fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
            until(BATCH_DEADLINE.get(), self.0.send_batch(messages))
        }

        #[cfg(unix)]
        fn send_with_fds_by(
            &mut self,
            message: &[u8],
            fds: &[BorrowedFd<'_>],
            deadline: Deadline,
        ) -> Result<()> {
            until(deadline, self.0.send_with_fds(message, fds))
        }

        // `fill` is not `Send`, so it writes to a buffer, which `send_with` then copies in place.
        // If it panics, the panic is repeated in there.
        fn send_up_to_by(
            &mut self,
            capacity: usize,
            deadline: Deadline,
            fill: impl FnOnce(&mut [u8]) -> Option<usize>,
        ) -> Result<()> {
            Error::check_size(capacity, self.0.max_message())?;
            let mut buffer = staging(capacity + 7)?;
            let start = buffer.as_ptr().addr().wrapping_neg() % 8;
            let staged = &mut buffer[start..start + capacity];
            let len = match panic::catch_unwind(AssertUnwindSafe(|| fill(staged))) {
                Ok(None) => return Ok(()),
                Ok(Some(len)) => Error::check_size(len, capacity).map(|()| Ok(len))?,
                Err(cause) => Err(cause),
            };
            let message = &staged[..*len.as_ref().unwrap_or(&capacity)];
            let copy = |bytes: &mut [u8]| {
                assert!(bytes.is_empty() || bytes.as_ptr().addr() % 8 == 0, "not aligned");
                bytes.copy_from_slice(message);
                if let Err(cause) = len {
                    panic::resume_unwind(cause);
                }
            };
            until(deadline, self.0.send_with(message.len(), copy))
        }
    };
}

/// At least `len` zeros. A long buffer is made so long that the allocator does not keep it
/// afterwards, where it would count as the transport's memory.
fn staging(len: usize) -> Result<Vec<u8>> {
    let len = if len > 8 << 20 { len.max(33 << 20) } else { len };
    // `vec!` touches no page, but aborts where this fails.
    let mut trial = Vec::<u8>::new();
    trial.try_reserve_exact(len).map_err(|_| Error::out_of_memory(len))?;
    drop(std::hint::black_box(trial));
    Ok(vec![0; len])
}

/// The receiving methods, which a connection and its receiving half share.
macro_rules! receiving_methods {
    ($each:ty) => {
        fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
            until(deadline, self.0.recv())
        }

        fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
            until(deadline, self.0.recv_into(buffer))
        }

        fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
            until(deadline, self.0.recv_owned())
        }

        #[cfg(unix)]
        fn recv_with_fds_by(&mut self, fds: &mut Vec<OwnedFd>, by: Deadline) -> Result<&[u8]> {
            until(by, self.0.recv_with_fds(fds))
        }

        // `each` is not `Send`, so it is shown copies of the pieces afterwards.
        fn recv_pieces_by(&mut self, deadline: Deadline, each: $each) -> Result<usize> {
            let (mut pieces, mut each) = (Vec::new(), each);
            let keep = |offset, piece: &[u8]| pieces.push((offset, piece.to_vec()));
            let outcome = until(deadline, self.0.recv_pieces(keep));
            pieces.iter().for_each(|(offset, piece)| (&mut each)(*offset, piece));
            outcome
        }
    };
}

impl<T: AsyncTransport> Transport for Blocking<T> {
    const INFO: Info = T::INFO;

    type Listener = Blocking<T::Listener>;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        let _inside = RUNTIME.enter();
        T::listen(address, options).map(Blocking)
    }

    #[cfg(unix)]
    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
        let _inside = RUNTIME.enter();
        T::listen_on(socket, options).map(Blocking)
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        RUNTIME.block_on(T::connect(address.as_ref(), options)).map(Self)
    }

    fn spawn(command: &mut Command, options: &Options) -> Result<(Child, Self)> {
        let (child, connection) = RUNTIME.block_on(T::spawn(command, options))?;
        Ok((child, Self(connection)))
    }

    fn connect_parent(options: &Options) -> Result<Self> {
        RUNTIME.block_on(T::connect_parent(options)).map(Self)
    }

    sending_methods!();

    receiving_methods!(impl FnMut(usize, &[u8]));

    fn peer_credentials(&self) -> Result<Credentials> {
        self.0.peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.0.shutdown_handle()
    }

    fn close(self) -> Result<()> {
        RUNTIME.block_on(async { self.0.close().await })
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        let _inside = RUNTIME.enter();
        let (mut sender, receiver) = self.0.split();
        // An async `split` cannot fail, so a transport that has none says so in the halves' calls.
        if let Err(error @ Error::Unsupported { .. }) = RUNTIME.block_on(sender.send_batch(&[])) {
            return Err(error);
        }
        let [mut sending, mut receiving] = [Controls::default(), Controls::default()];
        (sending.credentials, sending.shutdown) =
            (sender.peer_credentials().ok(), sender.shutdown_handle().ok());
        (receiving.credentials, receiving.shutdown) =
            (receiver.peer_credentials().ok(), receiver.shutdown_handle().ok());
        let sender = Sender::new(Blocking(sender)).with_controls(sending);
        Ok((sender, Receiver::new(Blocking(receiver)).with_controls(receiving)))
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

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.0.shutdown_handle()
    }
}

impl<S: AsyncSender> SendHalf for Blocking<S> {
    sending_methods!();
}

impl<R: AsyncReceiver> RecvHalf for Blocking<R> {
    receiving_methods!(&mut dyn FnMut(usize, &[u8]));
}
