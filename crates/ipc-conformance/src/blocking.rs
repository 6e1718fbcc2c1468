//! A blocking wrapper for an async transport, so that the same cases check it. A call whose
//! deadline passes is cancelled.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::ffi::OsStr;
#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};
use std::process::Command;
use std::ptr::{self, NonNull};
use std::sync::LazyLock;
use std::time::Duration;

use ipc_core::half::{Controls, RecvHalf, Room, SendHalf, Ticket};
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

/// An async connection (if `WHOLE`), or a listener or half, behind the blocking trait of the same job.
pub(crate) struct Blocking<T, const WHOLE: bool = false> {
    /// What commits the async loan that is out. It borrows from `inner`, and so comes first.
    commit: Option<Box<dyn FnOnce(usize) -> Result<()> + Send>>,
    inner: Box<T>,
    limit: usize,
}

impl<T, const WHOLE: bool> Blocking<T, WHOLE> {
    fn new(inner: T, limit: usize) -> Self {
        Self { commit: None, inner: Box::new(inner), limit }
    }

    /// The async end, once a loan that was leaked is gone.
    fn get(&mut self) -> &mut T {
        self.commit = None;
        &mut self.inner
    }

    fn into_inner(mut self) -> T {
        self.commit = None;
        *self.inner
    }
}

impl<T: AsyncTransport> From<T> for Blocking<T, true> {
    fn from(connection: T) -> Self {
        let limit = connection.max_message();
        Self::new(connection, limit)
    }
}

/// The halves of an async end, whose calls are those of the traits `$sends` and `$receives`.
macro_rules! halves {
    ($whole:literal, $sends:ident, $receives:ident) => {
        impl<T: $sends> SendHalf for Blocking<T, $whole> {
            fn max_message(&self) -> usize {
                self.limit
            }

            fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
                until(deadline, self.get().send(message))
            }

            fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
                // SAFETY: the end is boxed, and every later use of it drops the loan first.
                let end = unsafe { &mut *ptr::from_mut(self.get()) };
                let mut loan = Box::new(until(deadline, end.reserve(len))?);
                let mut bytes = NonNull::from(&mut **loan);
                self.commit = Some(Box::new(move |used| until(deadline, loan.commit(used))));
                // SAFETY: they are not part of the loan itself, which lasts until the next call.
                Ok(Room::InPlace { bytes: unsafe { bytes.as_mut() }, place: 0 })
            }

            fn commit(&mut self, _: Ticket, used: usize) -> Result<()> {
                self.commit.take().expect("a loan is out")(used)
            }

            fn cancel(&mut self, _: Ticket) {
                self.commit = None;
            }

            fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
                until(BATCH_DEADLINE.get(), self.get().send_batch(messages))
            }

            #[cfg(unix)]
            fn send_with_fds_by(
                &mut self,
                message: &[u8],
                fds: &[BorrowedFd<'_>],
                deadline: Deadline,
            ) -> Result<()> {
                until(deadline, self.get().send_with_fds(message, fds))
            }
        }

        impl<T: $receives> RecvHalf for Blocking<T, $whole> {
            fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
                until(deadline, self.get().recv())
            }

            fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
                until(deadline, self.get().recv_into(buffer))
            }

            fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
                until(deadline, self.get().recv_owned())
            }

            #[cfg(unix)]
            fn recv_with_fds_by(&mut self, fds: &mut Vec<OwnedFd>, by: Deadline) -> Result<&[u8]> {
                until(by, self.get().recv_with_fds(fds))
            }

            // `each` is not `Send`, so it is shown copies of the pieces afterwards.
            fn recv_pieces_by(
                &mut self,
                deadline: Deadline,
                each: &mut dyn FnMut(usize, &[u8]),
            ) -> Result<usize> {
                let mut pieces = Vec::new();
                let keep = |offset, piece: &[u8]| pieces.push((offset, piece.to_vec()));
                let outcome = until(deadline, self.get().recv_pieces(keep));
                pieces.iter().for_each(|(offset, piece)| each(*offset, piece));
                outcome
            }
        }
    };
}

halves!(true, AsyncTransport, AsyncTransport);
halves!(false, AsyncSender, AsyncReceiver);

impl<T: AsyncTransport> Transport for Blocking<T, true> {
    const INFO: Info = T::INFO;

    type Listener = Blocking<T::Listener>;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        let _inside = RUNTIME.enter();
        T::listen(address, options).map(|listener| Blocking::new(listener, 0))
    }

    #[cfg(unix)]
    fn listen_on(socket: OwnedFd, options: &Options) -> Result<Self::Listener> {
        let _inside = RUNTIME.enter();
        T::listen_on(socket, options).map(|listener| Blocking::new(listener, 0))
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        RUNTIME.block_on(T::connect(address.as_ref(), options)).map(Self::from)
    }

    fn spawn(command: &mut Command, options: &Options) -> Result<(Child, Self)> {
        let (child, connection) = RUNTIME.block_on(T::spawn(command, options))?;
        Ok((child, connection.into()))
    }

    fn connect_parent(options: &Options) -> Result<Self> {
        RUNTIME.block_on(T::connect_parent(options)).map(Self::from)
    }

    fn max_message(&self) -> usize {
        self.limit
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        SendHalf::send_by(self, message, deadline)
    }

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        RecvHalf::recv_by(self, deadline)
    }

    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        self
    }

    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        self
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.inner.peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.inner.shutdown_handle()
    }

    fn close(self) -> Result<()> {
        RUNTIME.block_on(async { self.into_inner().close().await })
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        let _inside = RUNTIME.enter();
        let (mut sender, receiver) = self.into_inner().split();
        // An async `split` cannot fail, so a transport that has none says so in the halves' calls.
        if let Err(error @ Error::Unsupported { .. }) = RUNTIME.block_on(sender.send_batch(&[])) {
            return Err(error);
        }
        let [mut sending, mut receiving] = [Controls::default(), Controls::default()];
        (sending.credentials, sending.shutdown) =
            (sender.peer_credentials().ok(), sender.shutdown_handle().ok());
        (receiving.credentials, receiving.shutdown) =
            (receiver.peer_credentials().ok(), receiver.shutdown_handle().ok());
        let limit = sender.max_message();
        let sender = Sender::new(Blocking::<_>::new(sender, limit)).with_controls(sending);
        Ok((sender, Receiver::new(Blocking::<_>::new(receiver, limit)).with_controls(receiving)))
    }
}

impl<L: AsyncListener> Listener for Blocking<L> {
    type Transport = Blocking<L::Transport, true>;

    fn endpoint(&self) -> &Endpoint {
        self.inner.endpoint()
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<Self::Transport> {
        until(deadline, self.inner.accept()).map(Blocking::from)
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.inner.shutdown_handle()
    }
}
