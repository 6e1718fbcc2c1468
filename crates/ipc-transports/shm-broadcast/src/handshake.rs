//! What the hellos carry, and the timing that lets a subscriber join an idle publisher.
//!
//! A publisher has no thread, so a newcomer's hello waits in the listening socket until the
//! publisher's next call. Asking the kernel with every send would cost more than a short message
//! does. So a send asks only if a coarse clock has advanced by [`CHECK_EVERY`] since the last time,
//! and `connect` returns only after that clock has advanced by more than this since its hello. The
//! first send after `connect` has returned therefore finds the hello, if no earlier call has.

use std::time::Duration;

use ipc_core::{AddressKind, Error, Info, Result};
use ipc_link::UNSEALED;
use ipc_link::rendezvous::Detail;
use ipc_sys as sys;

use crate::settings::{Delivery, Limits};

pub(crate) const INFO: Info =
    Info::new("shm_broadcast", "shared memory that subscribers can only read", AddressKind::Path)
        .exceptions(if sys::SEALS { &[] } else { &[UNSEALED] });

/// How often a publisher that keeps sending looks for newcomers and deaths.
pub(crate) const CHECK_EVERY: Duration = Duration::from_millis(2);
/// How long `connect` waits for an answer before it returns without one.
pub(crate) const CONNECT_GRACE: Duration = Duration::from_millis(5);

/// The detail of a subscriber's hello.
pub(crate) fn request(delivery: Delivery) -> Detail {
    u128::from(delivery == Delivery::Latest).to_le_bytes()
}

/// The reverse of [`request`].
pub(crate) fn requested(detail: Detail) -> Option<Delivery> {
    [Delivery::Every, Delivery::Latest].get(usize::from(detail[0])).copied()
}

/// The detail of a publisher's hello.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Welcome {
    /// The number of the subscriber's first message.
    pub(crate) first: u64,
    pub(crate) slots: usize,
}

impl Welcome {
    pub(crate) fn encode(self) -> Detail {
        (u128::from(self.first) | (self.slots as u128) << 64).to_le_bytes()
    }

    pub(crate) fn decode(detail: Detail) -> Result<Self> {
        let bits = u128::from_le_bytes(detail);
        let (first, slots) = (bits as u64, (bits >> 64) as u32 as usize);
        let most = Limits::default().backlog(usize::MAX).slots();
        if first == 0 || !slots.is_power_of_two() || slots > most {
            return Err(Error::protocol(format_args!(
                "the publisher announces {slots} slots, and a first message numbered {first}"
            )));
        }
        Ok(Self { first, slots })
    }
}
