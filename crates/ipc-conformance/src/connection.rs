//! A connection of any type, whole or split, behind one trait.

use std::ops::DerefMut;
#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use ipc_core::typed::{Json, Typed};
use ipc_core::{Credentials, Deadline, Listener, Loan, Message, Receiver, Result, Sender};
use ipc_core::{ShutdownHandle, Transport};
use serde_json::Value;

type Fill<'a, R> = &'a mut dyn FnMut(&mut [u8]) -> R;
type Each<'a> = &'a mut dyn FnMut(usize, &[u8]);

/// A [`Loan`] from any end.
pub(crate) trait AnyLoan: DerefMut<Target = [u8]> {
    fn commit(self: Box<Self>, used: usize) -> Result<()>;
}

impl<E: ipc_core::half::Sends> AnyLoan for Loan<'_, E> {
    fn commit(self: Box<Self>, used: usize) -> Result<()> {
        Loan::commit(*self, used)
    }
}

/// The two halves of a connection, used from one thread.
pub(crate) struct Halves(pub(crate) Sender, pub(crate) Receiver);

/// Declares each method once for the trait and for its implementations, after the field of
/// [`Halves`] that has it. Even those that [`Transport`] provides are passed on, since a transport
/// may have its own.
macro_rules! connection {
    ($($half:tt: $(#[$only:meta])? $name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        /// The methods of [`Transport`], in a form that can stand behind a pointer.
        pub(crate) trait Connection {
            $($(#[$only])? fn $name(&mut self, $($argument: $type),*) -> $output;)*
            fn reserve(&mut self, len: usize) -> Result<Box<dyn AnyLoan + '_>>;
            fn close(self: Box<Self>) -> Result<()>;
            fn split(self: Box<Self>) -> Result<(Sender, Receiver)>;
            fn typed(self: Box<Self>) -> Box<dyn JsonChannel>;
        }

        impl<T: Transport + 'static> Connection for T {
            $($(#[$only])? fn $name(&mut self, $($argument: $type),*) -> $output {
                Transport::$name(self, $($argument),*)
            })*
            fn reserve(&mut self, len: usize) -> Result<Box<dyn AnyLoan + '_>> {
                Ok(Box::new(Transport::reserve(self, len)?))
            }

            fn close(self: Box<Self>) -> Result<()> {
                Transport::close(*self)
            }
            fn split(self: Box<Self>) -> Result<(Sender, Receiver)> {
                Transport::split(*self)
            }
            fn typed(self: Box<Self>) -> Box<dyn JsonChannel> {
                Box::new(Typed::new(*self, Json))
            }
        }

        impl Connection for Halves {
            $($(#[$only])? fn $name(&mut self, $($argument: $type),*) -> $output {
                self.$half.$name($($argument),*)
            })*
            fn reserve(&mut self, len: usize) -> Result<Box<dyn AnyLoan + '_>> {
                Ok(Box::new(self.0.reserve(len)?))
            }

            fn close(self: Box<Self>) -> Result<()> {
                Ok(())
            }
            fn split(self: Box<Self>) -> Result<(Sender, Receiver)> {
                Ok((self.0, self.1))
            }
            fn typed(self: Box<Self>) -> Box<dyn JsonChannel> {
                panic!("a typed channel needs a whole connection")
            }
        }
    };
}

connection! {
    0: max_message() -> usize;
    0: send(message: &[u8]) -> Result<()>;
    0: send_timeout(message: &[u8], timeout: Duration) -> Result<()>;
    0: try_send(message: &[u8]) -> Result<bool>;
    0: send_with(len: usize, fill: Fill<'_, ()>) -> Result<()>;
    0: send_up_to(capacity: usize, fill: Fill<'_, Result<usize>>) -> Result<()>;
    0: send_up_to_by(capacity: usize, by: Deadline, fill: Fill<'_, Option<usize>>) -> Result<()>;
    0: send_parts(parts: &[&[u8]]) -> Result<()>;
    0: send_batch(messages: &[&[u8]]) -> Result<()>;
    0: #[cfg(unix)] send_with_fds(message: &[u8], fds: &[BorrowedFd<'_>]) -> Result<()>;
    0: #[cfg(unix)] send_with_fds_by(message: &[u8], fds: &[BorrowedFd<'_>], by: Deadline) -> Result<()>;
    0: peer_credentials() -> Result<Credentials>;
    1: shutdown_handle() -> Result<ShutdownHandle>;
    1: #[cfg(unix)] recv_with_fds(fds: &mut Vec<OwnedFd>) -> Result<&[u8]>;
    1: #[cfg(unix)] recv_with_fds_by(fds: &mut Vec<OwnedFd>, by: Deadline) -> Result<&[u8]>;
    1: recv_owned() -> Result<Message>;
    1: recv_owned_by(by: Deadline) -> Result<Message>;
    1: recv() -> Result<&[u8]>;
    1: recv_timeout(timeout: Duration) -> Result<&[u8]>;
    1: try_recv() -> Result<Option<&[u8]>>;
    1: recv_into(buffer: &mut Vec<u8>) -> Result<()>;
    1: recv_into_by(buffer: &mut Vec<u8>, by: Deadline) -> Result<()>;
    1: recv_pieces(each: Each<'_>) -> Result<usize>;
    1: recv_pieces_by(by: Deadline, each: Each<'_>) -> Result<usize>;
}

/// A [`Listener`] of any type.
pub(crate) trait Acceptor {
    fn next(&mut self, deadline: Deadline) -> Result<Box<dyn Connection>>;
    fn stopper(&self) -> Result<ShutdownHandle>;
}

impl<L: Listener<Transport: 'static>> Acceptor for L {
    fn next(&mut self, deadline: Deadline) -> Result<Box<dyn Connection>> {
        Ok(Box::new(self.accept_by(deadline)?))
    }

    fn stopper(&self) -> Result<ShutdownHandle> {
        self.shutdown_handle()
    }
}

/// A [`Typed`] connection of any type.
pub(crate) trait JsonChannel {
    fn send_value(&mut self, value: &Value) -> Result<()>;
    fn send_bytes(&mut self, bytes: &[u8]) -> Result<()>;
    fn recv_numbers(&mut self) -> Result<Vec<u32>>;
}

impl<T: Transport> JsonChannel for Typed<T, Json> {
    fn send_value(&mut self, value: &Value) -> Result<()> {
        self.send(value)
    }

    fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        Transport::send(self.get_mut(), bytes)
    }

    fn recv_numbers(&mut self) -> Result<Vec<u32>> {
        self.recv()
    }
}
