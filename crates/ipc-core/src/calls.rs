//! Every blocking call, written once in terms of `SendHalf` and `RecvHalf`.
//!
//! These are macros because the calls must work with only `Transport` imported, or with nothing
//! imported on a type such as `Sender`. An extension trait would need an import of its own.

/// Defines the send methods of a type that implements `Sends`. With `derived` it leaves out
/// `send_by`, which is a required method of `Transport`.
#[doc(hidden)]
#[macro_export]
macro_rules! send_calls {
    (derived $($vis:ident)?) => {
        /// Sends `message`, waiting for room for as long as it takes.
        ///
        /// Success means that the channel has the message, and not that the peer has read it.
        ///
        /// # Errors
        /// `TooLarge` if it is longer than `max_message`, which does not affect later sends.
        /// `Disconnected` if a connection's peer has gone.
        #[inline]
        $($vis)? fn send(&mut self, message: &[u8]) -> $crate::Result<()> {
            Self::send_by(self, message, $crate::Deadline::NEVER)
        }

        /// Like [`send_by`](Self::send_by), waiting for room for at most `timeout`.
        #[inline]
        $($vis)? fn send_timeout(
            &mut self,
            message: &[u8],
            timeout: ::std::time::Duration,
        ) -> $crate::Result<()> {
            Self::send_by(self, message, $crate::Deadline::after(timeout))
        }

        /// Sends `message` if there is room now, and returns whether it was sent.
        ///
        /// A message that is larger than the channel still gets through: each retry with the same
        /// message continues where the last one stopped.
        #[inline]
        $($vis)? fn try_send(&mut self, message: &[u8]) -> $crate::Result<bool> {
            let outcome = Self::send_by(self, message, $crate::Deadline::NOW);
            Ok($crate::unless_timed_out(outcome)?.is_some())
        }

        /// Returns a buffer of `len` bytes (a loan) to write a message in. Call the loan's `commit`
        /// to send the message. Dropping the loan sends nothing.
        ///
        /// On shared memory this waits for room, and lends the memory that the peer will read, so
        /// nothing is copied. Other transports, and a connection that does not trust its peer, lend
        /// a private buffer at once, and `commit` waits. The bytes are 8-byte aligned and may still
        /// hold messages that this side sent earlier, so write every byte that you commit.
        ///
        /// # Errors
        /// As for [`send`](Self::send).
        #[inline(always)]
        $($vis)? fn reserve(&mut self, len: usize) -> $crate::Result<$crate::Loan<'_, Self>> {
            Self::reserve_by(self, len, $crate::Deadline::NEVER)
        }

        /// Like [`reserve`](Self::reserve), waiting for room until `deadline`.
        #[inline(always)]
        $($vis)? fn reserve_by(
            &mut self,
            len: usize,
            deadline: $crate::Deadline,
        ) -> $crate::Result<$crate::Loan<'_, Self>> {
            $crate::Loan::new(self, len, deadline)
        }

        /// Sends a message of `len` bytes, which `fill` writes into a buffer from
        /// [`reserve`](Self::reserve).
        #[inline(always)]
        $($vis)? fn send_with(
            &mut self,
            len: usize,
            fill: impl FnOnce(&mut [u8]),
        ) -> $crate::Result<()> {
            Self::send_up_to_by(
                self,
                len,
                $crate::Deadline::NEVER,
                #[inline(always)]
                |bytes| {
                    fill(bytes);
                    Some(bytes.len())
                },
            )
        }

        /// Like [`send_with`](Self::send_with), but for a message of unknown length, as from a
        /// serialiser: `fill` returns how many of the `capacity` bytes it wrote. If it fails,
        /// nothing is sent.
        #[inline]
        $($vis)? fn send_up_to<E: From<$crate::Error>>(
            &mut self,
            capacity: usize,
            fill: impl FnOnce(&mut [u8]) -> $crate::Result<usize, E>,
        ) -> $crate::Result<(), E> {
            let mut outcome = Ok(());
            Self::send_up_to_by(self, capacity, $crate::Deadline::NEVER, |bytes| {
                fill(bytes).map_err(|error| outcome = Err(error)).ok()
            })?;
            outcome
        }

        /// Passes a buffer of `capacity` bytes to `fill`, and sends as many bytes as `fill`
        /// returns, or nothing if it returns `None`. Waits for room until `deadline`. A length
        /// greater than `capacity` fails with `TooLarge`.
        ///
        /// If the buffer is a private one, `fill` runs before the wait, so it may have run even if
        /// the call times out.
        #[inline(always)]
        $($vis)? fn send_up_to_by(
            &mut self,
            capacity: usize,
            deadline: $crate::Deadline,
            fill: impl FnOnce(&mut [u8]) -> Option<usize>,
        ) -> $crate::Result<()> {
            let mut loan = Self::reserve_by(self, capacity, deadline)?;
            let Some(used) = fill(&mut loan) else { return Ok(()) };
            loan.commit_by(used, deadline)
        }

        /// Sends `parts` as one message, such as a header and a body. They are copied once, into a
        /// buffer from [`reserve`](Self::reserve).
        #[inline]
        $($vis)? fn send_parts(&mut self, parts: &[&[u8]]) -> $crate::Result<()> {
            Self::send_parts_by(self, parts, $crate::Deadline::NEVER)
        }

        /// Like [`send_parts`](Self::send_parts), waiting for room until `deadline`.
        #[inline]
        $($vis)? fn send_parts_by(
            &mut self,
            parts: &[&[u8]],
            deadline: $crate::Deadline,
        ) -> $crate::Result<()> {
            Self::send_up_to_by(self, $crate::total_len(parts), deadline, |bytes| {
                $crate::gather(parts, bytes);
                Some(bytes.len())
            })
        }

        /// Sends each of `messages` as a separate message, with as few system calls or wake-ups as
        /// the transport allows. It waits for room for as long as it takes.
        ///
        /// # Errors
        /// If any message is longer than `max_message`, this gives `TooLarge` and sends none. After
        /// any other error, the peer receives some of the first messages, each of them whole.
        #[inline]
        $($vis)? fn send_batch(&mut self, messages: &[&[u8]]) -> $crate::Result<()> {
            $crate::half::SendHalf::send_batch($crate::half::Sends::send_half(self), messages)
        }

        /// Sends `message` together with duplicates of up to `MAX_FDS` (253) file descriptors. The
        /// peer must receive it with `recv_with_fds`, because any other receive closes them.
        ///
        /// # Errors
        /// `Unsupported` if the transport cannot pass descriptors, or the peer did not offer to in
        /// its handshake. `Io` if this call has too many descriptors, or too many that were sent
        /// earlier have not been received. Nothing is sent then, and later sends still work.
        #[cfg(unix)]
        $($vis)? fn send_with_fds(
            &mut self,
            message: &[u8],
            fds: &[::std::os::fd::BorrowedFd<'_>],
        ) -> $crate::Result<()> {
            Self::send_with_fds_by(self, message, fds, $crate::Deadline::NEVER)
        }

        /// Like [`send_with_fds`](Self::send_with_fds), waiting for room until `deadline`. After a
        /// timeout neither the message nor the descriptors are delivered.
        #[cfg(unix)]
        $($vis)? fn send_with_fds_by(
            &mut self,
            message: &[u8],
            fds: &[::std::os::fd::BorrowedFd<'_>],
            deadline: $crate::Deadline,
        ) -> $crate::Result<()> {
            let half = $crate::half::Sends::send_half(self);
            $crate::half::SendHalf::send_with_fds_by(half, message, fds, deadline)
        }

        /// Sends as much of `messages` as it can without blocking or running for long, and returns
        /// how many were sent completely. If some remain, wait for room and call this again with
        /// the remaining ones and `SendStep::Continue`.
        ///
        /// This is the way for an event loop to send long messages. Repeating
        /// [`try_send`](Self::try_send) works too, but each retry must compare the message with the
        /// part already sent, to check that it is the same message.
        ///
        /// # Errors
        /// If any message is longer than `max_message`, `SendStep::Start` gives `TooLarge` and
        /// sends none.
        #[inline]
        $($vis)? fn send_step(
            &mut self,
            messages: &[&[u8]],
            step: $crate::readiness::SendStep,
        ) -> $crate::Result<usize> {
            $crate::half::SendHalf::send_step($crate::half::Sends::send_half(self), messages, step)
        }
    };
    ($($vis:ident)?) => {
        /// Like [`send`](Self::send), waiting for room until `deadline`. After `TimedOut` the
        /// message is never delivered.
        #[inline(always)]
        $($vis)? fn send_by(
            &mut self,
            message: &[u8],
            deadline: $crate::Deadline,
        ) -> $crate::Result<()> {
            $crate::half::SendHalf::send_by($crate::half::Sends::send_half(self), message, deadline)
        }

        $crate::send_calls!(derived $($vis)?);
    };
}

/// Defines the receive methods of a type that implements `Receives`. With `derived` it leaves out
/// `recv_by`, which is a required method of `Transport`.
#[doc(hidden)]
#[macro_export]
macro_rules! recv_calls {
    (derived $($vis:ident)?) => {
        /// Waits for the next message and returns its bytes, which stay valid until the next call.
        ///
        /// The slice points into shared memory only if the peer is trusted. With every transport of
        /// this workspace, it is 8-byte aligned.
        ///
        /// # Errors
        /// `Disconnected` once the peer has gone and all that it sent has been received. `Protocol`
        /// if the peer breaks the protocol; drop the connection then. `Io` if memory or file
        /// descriptors run out; the message then stays queued for the next call.
        #[inline(always)]
        $($vis)? fn recv(&mut self) -> $crate::Result<&[u8]> {
            Self::recv_by(self, $crate::Deadline::NEVER)
        }

        /// Like [`recv_by`](Self::recv_by), waiting for at most `timeout`.
        #[inline]
        $($vis)? fn recv_timeout(&mut self, timeout: ::std::time::Duration) -> $crate::Result<&[u8]> {
            Self::recv_by(self, $crate::Deadline::after(timeout))
        }

        /// Like [`recv`](Self::recv), but returns `None` instead of waiting if no complete message
        /// has arrived.
        #[inline]
        $($vis)? fn try_recv(&mut self) -> $crate::Result<Option<&[u8]>> {
            $crate::unless_timed_out(Self::recv_by(self, $crate::Deadline::NOW))
        }

        /// Waits for the next message, and replaces the contents of `buffer` with a copy of it.
        ///
        /// # Errors
        /// As for [`recv`](Self::recv). After an error, `buffer` is as it was, or empty if a long
        /// message had begun to arrive.
        #[inline]
        $($vis)? fn recv_into(&mut self, buffer: &mut Vec<u8>) -> $crate::Result<()> {
            Self::recv_into_by(self, buffer, $crate::Deadline::NEVER)
        }

        /// Like [`recv_into`](Self::recv_into), waiting until `deadline`. A timeout loses nothing.
        #[inline]
        $($vis)? fn recv_into_by(
            &mut self,
            buffer: &mut Vec<u8>,
            deadline: $crate::Deadline,
        ) -> $crate::Result<()> {
            let half = $crate::half::Receives::recv_half(self);
            $crate::half::RecvHalf::recv_into_by(half, buffer, deadline)
        }

        /// Waits for the next message, passes its bytes to `each` in order, piece by piece, and
        /// returns its length. `each` gets a piece's offset in the message and the piece, and is
        /// called at least once.
        ///
        /// `shm_ring` delivers the first pieces of a long message while the peer's `send` is still
        /// copying the rest, so the two sides work at the same time. Other transports deliver one
        /// piece. As with [`recv`](Self::recv), the pieces point into shared memory only if the
        /// peer is trusted.
        ///
        /// # Errors
        /// This is the only call that can expose part of a message: only `Ok` means that the
        /// message was complete. If the sender dies in the middle, this gives `Disconnected`, and
        /// no other call delivers any of that message.
        #[inline]
        $($vis)? fn recv_pieces(&mut self, each: impl FnMut(usize, &[u8])) -> $crate::Result<usize> {
            Self::recv_pieces_by(self, $crate::Deadline::NEVER, each)
        }

        /// Like [`recv_pieces`](Self::recv_pieces), waiting until `deadline`. A timeout loses
        /// nothing: the next call begins the same message again at offset 0.
        #[inline]
        $($vis)? fn recv_pieces_by(
            &mut self,
            deadline: $crate::Deadline,
            mut each: impl FnMut(usize, &[u8]),
        ) -> $crate::Result<usize> {
            let half = $crate::half::Receives::recv_half(self);
            $crate::half::RecvHalf::recv_pieces_by(half, deadline, &mut each)
        }

        /// Waits for the next message, and returns it as an owned `Message`. That can move to
        /// another thread and outlive the connection, and holding any number of them never stalls
        /// the sender.
        ///
        /// `shm_ring` and a broadcast return a trusted peer's long message without copying it, as
        /// long as they have buffers to spare. Every other message is a copy.
        #[inline]
        $($vis)? fn recv_owned(&mut self) -> $crate::Result<$crate::Message> {
            Self::recv_owned_by(self, $crate::Deadline::NEVER)
        }

        /// Like [`recv_owned`](Self::recv_owned), waiting until `deadline`. A timeout loses
        /// nothing.
        #[inline]
        $($vis)? fn recv_owned_by(
            &mut self,
            deadline: $crate::Deadline,
        ) -> $crate::Result<$crate::Message> {
            $crate::half::RecvHalf::recv_owned_by($crate::half::Receives::recv_half(self), deadline)
        }

        /// Like [`recv`](Self::recv), and replaces the contents of `fds` with the descriptors that
        /// were sent with the message. They are close-on-exec. Any other receive call closes the
        /// descriptors of the message that it receives.
        ///
        /// # Errors
        /// `Unsupported` if the transport cannot pass descriptors. `Io` if the descriptors would
        /// exceed this process's `ulimit -n`; on Linux the message then stays queued for the next
        /// call.
        #[cfg(unix)]
        $($vis)? fn recv_with_fds(
            &mut self,
            fds: &mut Vec<::std::os::fd::OwnedFd>,
        ) -> $crate::Result<&[u8]> {
            Self::recv_with_fds_by(self, fds, $crate::Deadline::NEVER)
        }

        /// Like [`recv_with_fds`](Self::recv_with_fds), waiting until `deadline`. A timeout loses
        /// nothing.
        #[cfg(unix)]
        $($vis)? fn recv_with_fds_by(
            &mut self,
            fds: &mut Vec<::std::os::fd::OwnedFd>,
            deadline: $crate::Deadline,
        ) -> $crate::Result<&[u8]> {
            let half = $crate::half::Receives::recv_half(self);
            $crate::half::RecvHalf::recv_with_fds_by(half, fds, deadline)
        }
    };
    ($($vis:ident)?) => {
        /// Like [`recv`](Self::recv), waiting until `deadline`. A timeout loses nothing.
        #[inline(always)]
        $($vis)? fn recv_by(&mut self, deadline: $crate::Deadline) -> $crate::Result<&[u8]> {
            $crate::half::RecvHalf::recv_by($crate::half::Receives::recv_half(self), deadline)
        }

        $crate::recv_calls!(derived $($vis)?);
    };
}
