//! A connection made of two independent halves.

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Receiver, Result, Sender};

/// Two halves with the methods that [`forward_transport!`](crate::forward_transport) calls.
#[derive(Debug)]
pub struct Duplex<S, R> {
    /// The sending half.
    pub sender: S,
    /// The receiving half.
    pub receiver: R,
}

#[allow(missing_docs, reason = "these are the methods of `Transport`")]
impl<S: SendHalf, R: RecvHalf> Duplex<S, R> {
    #[inline]
    pub fn max_message(&self) -> usize {
        self.sender.max_message()
    }

    #[inline]
    pub fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.sender.send_by(message, deadline)
    }

    #[inline]
    pub fn send_up_to_by(
        &mut self,
        capacity: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]) -> Option<usize>,
    ) -> Result<()> {
        self.sender.send_up_to_by(capacity, deadline, fill)
    }

    #[inline]
    pub fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.receiver.recv_by(deadline)
    }

    pub fn split(self) -> Result<(Sender, Receiver)>
    where
        S: Send + 'static,
        R: Send + 'static,
    {
        Ok((Sender::new(self.sender), Receiver::new(self.receiver)))
    }
}

/// Inside `impl Transport`, forwards `max_message`, `send_by`, `send_up_to_by`, `recv_by` and `split`
/// to the methods of those names on `self.0`, such as a [`Duplex`]'s.
#[macro_export]
macro_rules! forward_transport {
    () => {
        $crate::forward_transport!(except split);

        fn split(self) -> ::ipc_core::Result<(::ipc_core::Sender, ::ipc_core::Receiver)> {
            self.0.split()
        }
    };
    (except split) => {
        #[inline]
        fn max_message(&self) -> usize {
            self.0.max_message()
        }

        #[inline(always)]
        fn send_by(
            &mut self,
            message: &[u8],
            deadline: ::ipc_core::Deadline,
        ) -> ::ipc_core::Result<()> {
            self.0.send_by(message, deadline)
        }

        #[inline(always)]
        fn send_up_to_by(
            &mut self,
            capacity: usize,
            deadline: ::ipc_core::Deadline,
            fill: impl FnOnce(&mut [u8]) -> Option<usize>,
        ) -> ::ipc_core::Result<()> {
            self.0.send_up_to_by(capacity, deadline, fill)
        }

        #[inline(always)]
        fn recv_by(&mut self, deadline: ::ipc_core::Deadline) -> ::ipc_core::Result<&[u8]> {
            self.0.recv_by(deadline)
        }
    };
}
