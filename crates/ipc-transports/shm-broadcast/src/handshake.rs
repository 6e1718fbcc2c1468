//! What the hellos carry. [`crate::protocol`] has the layout.
//!
//! A *newcomer* is a subscriber that has connected and is not yet admitted. It waits for its answer
//! for [`CONNECT_GRACE`] at most, since the publisher may be stopped. Its hello says when that time
//! is up. Each message has a [`Stamp`], so however late the publisher reads the hello, it knows
//! which messages were sent after the newcomer had joined.

use std::time::Duration;

use ipc_core::{AddressKind, Error, Info, Result};
use ipc_link::UNSEALED;
use ipc_link::rendezvous::Detail;
use ipc_sys as sys;

use crate::layout::Stamp;
use crate::settings::Delivery;

pub(crate) const INFO: Info =
    Info::new("shm_broadcast", "shared memory that subscribers can only read", AddressKind::Path)
        .exceptions(if sys::SEALS { &[] } else { &[UNSEALED] });

/// How long a newcomer waits for an answer before it goes on without one.
pub(crate) const CONNECT_GRACE: Duration = Duration::from_millis(50);

/// The version of the shared memory and of the details, which is their first byte.
const LAYOUT: u128 = 2;
const INSPECT: u8 = 3;

/// A new random id for a publisher or a subscriber. It has 48 bits, and is not 0.
pub(crate) fn new_id() -> Result<u64> {
    let random = getrandom::u64().map_err(|cause| Error::io("get random bytes", cause))?;
    Ok((random >> 16).max(1))
}

/// The detail of a client's hello.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Subscribe {
        delivery: Delivery,
        /// When its [`CONNECT_GRACE`] ends.
        joined_by: Stamp,
        /// Its id in a topic, or 0.
        member: u64,
    },
    /// The client wants a [`Report`](crate::report::Report).
    Inspect,
}

impl Request {
    pub(crate) fn encode(self) -> Detail {
        let Self::Subscribe { delivery, joined_by, member } = self else {
            return (LAYOUT | u128::from(INSPECT) << 8).to_le_bytes();
        };
        let (kind, count) = match delivery {
            Delivery::Every => (0, 0),
            Delivery::Latest => (1, 0),
            Delivery::Recent(count) => (2, count as u128),
        };
        let rest = u128::from(joined_by.0) << 48 | u128::from(member) << 80;
        (LAYOUT | kind << 8 | count << 16 | rest).to_le_bytes()
    }

    pub(crate) fn decode(detail: Detail) -> Result<Self> {
        let bits = check_layout(detail)?;
        let delivery = match detail[1] {
            0 => Delivery::Every,
            1 => Delivery::Latest,
            2 => Delivery::Recent((bits >> 16) as u32 as usize).check()?,
            INSPECT => return Ok(Self::Inspect),
            kind => return Err(Error::protocol(format_args!("the request {kind} is unknown"))),
        };
        let (joined_by, member) = (Stamp((bits >> 48) as u32), (bits >> 80) as u64);
        Ok(Self::Subscribe { delivery, joined_by, member })
    }
}

/// The detail of a publisher's hello. A subscriber that is still waiting for the hello starts at
/// the message numbered `first`.
pub(crate) fn welcome(first: u64) -> Detail {
    (LAYOUT | u128::from(first) << 64).to_le_bytes()
}

/// The reverse of [`welcome`].
pub(crate) fn welcomed(detail: Detail) -> Result<u64> {
    Ok((check_layout(detail)? >> 64) as u64)
}

fn check_layout(detail: Detail) -> Result<u128> {
    if u128::from(detail[0]) != LAYOUT {
        return Err(Error::protocol(
            "the publisher and the subscriber have different layouts of the shared memory; \
             rebuild both from one release",
        ));
    }
    Ok(u128::from_le_bytes(detail))
}
