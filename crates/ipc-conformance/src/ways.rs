//! The ways to give a send up.

use std::panic::{self, AssertUnwindSafe};

use ipc_core::{Deadline, Error};

use crate::link::{FULL, Link, fails_with};
use crate::message::{self, Run};

/// How a send is given up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Way {
    /// The closure returns an error.
    Error,
    /// It returns a length past what it was lent.
    TooLong,
    Panic,
    /// The channel is full. An async send is cancelled.
    Timeout,
}

impl Way {
    pub(crate) const ALL: [Self; 4] = [Self::Error, Self::TooLong, Self::Panic, Self::Timeout];

    /// Writes a message of `len` bytes in place, and gives it up. Returns the messages that went
    /// before that, which the peer must now receive.
    pub(crate) fn give_up(self, link: &mut Link, len: usize) -> Run {
        let sizes = Run::of([len]);
        let mut fill = |bytes: &mut [u8]| {
            message::write(99, bytes);
            match self {
                Self::Error => Err(Error::unsupported("the serialiser gave up")),
                Self::TooLong => Ok(len + 1),
                // Unlike `panic!`, this prints nothing.
                _ => panic::resume_unwind(Box::new(())),
            }
        };
        match self {
            Self::Error => fails_with!(link.send_up_to(len, &mut fill), Unsupported),
            Self::TooLong => fails_with!(link.send_up_to(len, &mut fill), TooLarge),
            Self::Panic => {
                let send = || link.send_up_to(len, &mut fill);
                assert!(panic::catch_unwind(AssertUnwindSafe(send)).is_err());
            }
            Self::Timeout => return sizes.times(time_out(link, len)),
        }
        sizes.times(0)
    }
}

/// Sends messages of `len` bytes in place until one finds no room. Returns how many went.
fn time_out(link: &mut Link, len: usize) -> u64 {
    for id in 1.. {
        let mut fill = |bytes: &mut [u8]| {
            message::write(id, bytes);
            Some(len)
        };
        match link.send_up_to_by(len, Deadline::after(FULL), &mut fill) {
            Err(Error::TimedOut { .. }) => return id - 1,
            outcome => outcome.unwrap(),
        }
    }
    unreachable!("the numbers have no end")
}
