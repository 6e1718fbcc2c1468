//! A send that an event loop does in steps.

use crate::{Error, Result};

/// Where a caller of [`Transport::send_step`](crate::Transport::send_step) is in its send.
///
/// # Examples
/// ```
/// use ipc_core::readiness::SendStep;
///
/// # fn demo<T: ipc_core::Transport>(mut peer: T, frame: &[u8], wait_for_room: fn(&mut T))
/// # -> ipc_core::Result<()> {
/// let mut step = SendStep::Start;
/// while peer.send_step(&[frame], step)? == 0 {
///     wait_for_room(&mut peer);
///     step = SendStep::Continue;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SendStep {
    /// The first step of a send: none of these messages has been started.
    Start,
    /// A later step: pass the previous step's messages unchanged, without those that it sent
    /// completely.
    Continue,
    /// Abandons the send: pass the same messages as for [`Continue`](Self::Continue). This step
    /// sends nothing, and the messages are not delivered. A later send of the same first message
    /// can resume where this one stopped.
    Abandon,
}

impl SendStep {
    /// About how many bytes one step sends at most, so that other work gets its turn.
    pub const BYTES: usize = 512 << 10;

    /// For implementers of a transport: runs this step, calling `send` for each message, and
    /// returns how many were sent. `send` returns `false` if it could not finish its message.
    /// `limit` is the maximum message length.
    #[inline]
    pub fn each(
        mut self,
        messages: &[&[u8]],
        limit: usize,
        mut send: impl FnMut(&[u8], Self) -> Result<bool>,
    ) -> Result<usize> {
        if self == Self::Start {
            Error::check_batch(messages, limit)?;
        }
        let mut bytes = 0;
        for (sent, message) in messages.iter().enumerate() {
            if bytes >= Self::BYTES || !send(message, self)? {
                return Ok(sent);
            }
            // A short message costs about as much as copying this many more bytes.
            (self, bytes) = (Self::Start, bytes + message.len() + 256);
        }
        Ok(messages.len())
    }
}
