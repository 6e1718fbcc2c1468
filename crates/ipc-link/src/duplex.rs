//! A connection made of two independent halves.

#[cfg(unix)]
use std::os::fd::{BorrowedFd, OwnedFd};

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::readiness::{Hint, SendStep};
use ipc_core::{Deadline, Interest, Readiness, Receiver, Result, Sender};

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

    #[inline]
    pub fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        self.sender.send_batch(messages)
    }

    #[inline]
    pub fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.receiver.recv_into_by(buffer, deadline)
    }

    #[inline]
    pub fn recv_pieces_by(
        &mut self,
        deadline: Deadline,
        mut each: impl FnMut(usize, &[u8]),
    ) -> Result<usize> {
        self.receiver.recv_pieces_by(deadline, &mut each)
    }

    #[inline]
    pub fn send_step(&mut self, messages: &[&[u8]], step: SendStep) -> Result<usize> {
        self.sender.send_step(messages, step)
    }

    #[cfg(unix)]
    pub fn send_with_fds_by(
        &mut self,
        message: &[u8],
        fds: &[BorrowedFd<'_>],
        deadline: Deadline,
    ) -> Result<()> {
        self.sender.send_with_fds_by(message, fds, deadline)
    }

    #[cfg(unix)]
    pub fn recv_with_fds_by(
        &mut self,
        fds: &mut Vec<OwnedFd>,
        deadline: Deadline,
    ) -> Result<&[u8]> {
        self.receiver.recv_with_fds_by(fds, deadline)
    }

    pub fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match interest {
            Interest::Recv => self.receiver.arm(),
            Interest::Send => self.sender.arm(),
        }
    }

    #[inline]
    pub fn ready_hint(&mut self, interest: Interest) -> Hint {
        match interest {
            Interest::Recv => self.receiver.ready_hint(),
            Interest::Send => self.sender.ready_hint(),
        }
    }

    pub fn split(self) -> Result<(Sender, Receiver)>
    where
        S: Send + 'static,
        R: Send + 'static,
    {
        Ok((Sender::new(self.sender), Receiver::new(self.receiver)))
    }
}

/// Inside `impl Transport`, forwards `max_message`, `split` and the calls that send, receive and
/// wait to the methods of the same names on `self.0`, such as a [`Duplex`]'s, and answers from the
/// [`Controls`](crate::Controls) in `self.1`. With `blocking only`, it leaves out the calls for
/// event loops, and `with fds` adds those that pass descriptors.
#[macro_export]
macro_rules! forward_transport {
    () => {
        $crate::forward_transport!(blocking only);
        $crate::forward_transport!(@event_loop);
    };
    (with fds) => {
        $crate::forward_transport!();

        fn send_with_fds_by(
            &mut self,
            message: &[u8],
            fds: &[::std::os::fd::BorrowedFd<'_>],
            deadline: ::ipc_core::Deadline,
        ) -> ::ipc_core::Result<()> {
            self.0.send_with_fds_by(message, fds, deadline)
        }

        fn recv_with_fds_by(
            &mut self,
            fds: &mut Vec<::std::os::fd::OwnedFd>,
            deadline: ::ipc_core::Deadline,
        ) -> ::ipc_core::Result<&[u8]> {
            self.0.recv_with_fds_by(fds, deadline)
        }
    };
    (except split) => {
        $crate::forward_transport!(@messages);
        $crate::forward_transport!(@event_loop);
    };
    (blocking only) => {
        $crate::forward_transport!(@messages);

        fn split(self) -> ::ipc_core::Result<(::ipc_core::Sender, ::ipc_core::Receiver)> {
            let (sender, receiver) = self.0.split()?;
            Ok((sender.with_controls(self.1.clone()), receiver.with_controls(self.1)))
        }
    };
    (@event_loop) => {
        fn arm(
            &mut self,
            interest: ::ipc_core::Interest,
        ) -> ::ipc_core::Result<::ipc_core::Readiness<'_>> {
            self.0.arm(interest)
        }

        #[inline]
        fn ready_hint(&mut self, interest: ::ipc_core::Interest) -> ::ipc_core::readiness::Hint {
            self.0.ready_hint(interest)
        }

        #[inline]
        fn send_step(
            &mut self,
            messages: &[&[u8]],
            step: ::ipc_core::readiness::SendStep,
        ) -> ::ipc_core::Result<usize> {
            self.0.send_step(messages, step)
        }
    };
    (@messages) => {
        fn peer_credentials(&self) -> ::ipc_core::Result<::ipc_core::Credentials> {
            self.1.peer_credentials()
        }

        fn shutdown_handle(&self) -> ::ipc_core::Result<::ipc_core::ShutdownHandle> {
            self.1.shutdown_handle()
        }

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

        #[inline]
        fn send_batch(&mut self, messages: &[&[u8]]) -> ::ipc_core::Result<()> {
            self.0.send_batch(messages)
        }

        #[inline]
        fn recv_into_by(
            &mut self,
            buffer: &mut Vec<u8>,
            deadline: ::ipc_core::Deadline,
        ) -> ::ipc_core::Result<()> {
            self.0.recv_into_by(buffer, deadline)
        }

        #[inline]
        fn recv_pieces_by(
            &mut self,
            deadline: ::ipc_core::Deadline,
            each: impl FnMut(usize, &[u8]),
        ) -> ::ipc_core::Result<usize> {
            self.0.recv_pieces_by(deadline, each)
        }
    };
}
