//! The halves of a transport that implements only the required calls.
#![allow(unsafe_code)]

use std::ptr;

use crate::half::{RecvHalf, SendHalf};
use crate::readiness::{Readiness, cannot_arm};
use crate::{Deadline, Result, Transport};

#[repr(transparent)]
pub(crate) struct Plain<T>(T);

impl<T> Plain<T> {
    #[inline(always)]
    pub(crate) fn of(transport: &mut T) -> &mut Self {
        // SAFETY: `repr(transparent)` gives the two types one layout.
        unsafe { &mut *ptr::from_mut(transport).cast() }
    }
}

impl<T: Transport> SendHalf for Plain<T> {
    fn max_message(&self) -> usize {
        self.0.max_message()
    }

    #[inline]
    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.send_by(message, deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(cannot_arm(T::INFO.name))
    }
}

impl<T: Transport> RecvHalf for Plain<T> {
    #[inline]
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.0.recv_by(deadline)
    }

    fn arm(&mut self) -> Result<Readiness<'_>> {
        Err(cannot_arm(T::INFO.name))
    }
}
