//! What the timed loop sends and receives with: a connection, its halves, or a rival's queues.

use ipc_core::typed::{Json, Typed};
use ipc_core::{Deadline, Error, Info, Message, Receiver, Result, Sender, Transport};

/// What the timed loop needs of a transport or of a rival. A rival need only tell [`Deadline::NOW`]
/// from [`Deadline::NEVER`]. The receiving calls get the expected length as `len`, for a rival
/// whose messages do not carry theirs.
pub trait Channel {
    /// Whether [`put_with`](Self::put_with) lends the memory that the peer reads, for messages of up
    /// to `size` bytes.
    fn in_place(&self, size: usize) -> bool;

    /// Sends `len` bytes that `fill` writes.
    fn put_with(
        &mut self,
        len: usize,
        deadline: Deadline,
        fill: impl FnOnce(&mut [u8]),
    ) -> Result<()>;

    /// Lends the next message.
    fn take(&mut self, len: usize) -> Result<&[u8]>;

    /// Sends a message that is already written, by copying it.
    #[inline(always)]
    fn put(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.put_with(message.len(), deadline, |bytes| bytes.copy_from_slice(message))
    }

    /// Sends several messages that are already written.
    #[inline(always)]
    fn put_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        messages.iter().try_for_each(|message| self.put(message, Deadline::NEVER))
    }

    /// Copies the next message into `buffer`.
    #[inline(always)]
    fn take_into(&mut self, len: usize, buffer: &mut Vec<u8>) -> Result<()> {
        self.take(len).map(|message| message.clone_into(buffer))
    }

    /// Shows the next message to `each` in pieces, and returns its length.
    #[inline(always)]
    fn take_pieces(&mut self, len: usize, mut each: impl FnMut(usize, &[u8])) -> Result<usize> {
        let message = self.take(len)?;
        each(0, message);
        Ok(message.len())
    }

    /// Receives the next message as an owned [`Message`].
    fn take_owned(&mut self) -> Result<Message> {
        Err(Error::unsupported("a queue cannot hand its slots over"))
    }
}

/// The calls of [`Channel`], in terms of what sends and what receives.
macro_rules! forward_channel {
    ($this:ident, $sender:expr, $receiver:expr) => {
        #[inline(always)]
        fn put_with(
            &mut $this,
            len: usize,
            deadline: Deadline,
            fill: impl FnOnce(&mut [u8]),
        ) -> Result<()> {
            $sender.send_up_to_by(
                len,
                deadline,
                #[inline(always)]
                |bytes| {
                    fill(bytes);
                    Some(bytes.len())
                },
            )
        }

        #[inline(always)]
        fn take(&mut $this, _: usize) -> Result<&[u8]> {
            $receiver.recv()
        }

        #[inline(always)]
        fn put(&mut $this, message: &[u8], deadline: Deadline) -> Result<()> {
            $sender.send_by(message, deadline)
        }

        #[inline(always)]
        fn put_batch(&mut $this, messages: &[&[u8]]) -> Result<()> {
            $sender.send_batch(messages)
        }

        #[inline(always)]
        fn take_into(&mut $this, _: usize, buffer: &mut Vec<u8>) -> Result<()> {
            $receiver.recv_into(buffer)
        }

        #[inline(always)]
        fn take_pieces(&mut $this, _: usize, each: impl FnMut(usize, &[u8])) -> Result<usize> {
            $receiver.recv_pieces(each)
        }

        #[inline(always)]
        fn take_owned(&mut $this) -> Result<Message> {
            $receiver.recv_owned()
        }
    };
}

/// Whether the transport lends its peer's memory for `size` bytes. Past its limit it lends a
/// private buffer, which would cost a second copy.
#[inline(always)]
pub(crate) fn lends(info: &Info, size: usize) -> bool {
    info.in_place && size <= info.in_place_limit
}

impl<T: Transport> Channel for T {
    #[inline(always)]
    fn in_place(&self, size: usize) -> bool {
        lends(&T::INFO, size)
    }

    forward_channel!(self, self, self);
}

/// Both halves of a split connection, driven by one thread.
#[derive(Debug)]
pub(crate) struct Halves {
    pub(crate) sender: Typed<Sender, Json>,
    pub(crate) receiver: Typed<Receiver, Json>,
    pub(crate) info: Info,
}

impl Channel for Halves {
    #[inline(always)]
    fn in_place(&self, size: usize) -> bool {
        lends(&self.info, size)
    }

    forward_channel!(self, self.sender.get_mut(), self.receiver.get_mut());
}
