//! Every async call, written once in terms of the blocking ones that do not wait.
//!
//! In a trait, pass `+ Send` to put that bound on the futures and closures. Inherent methods need
//! no bound.

/// The calls of an end that implements `AsyncSends`.
#[doc(hidden)]
#[macro_export]
macro_rules! async_send_calls {
    ($($vis:ident)? $(+ $send:ident)?) => {
        /// Sends `message`, waiting for room for as long as it takes.
        ///
        /// # Cancel safety
        /// If this is cancelled, the message is never delivered, not even in part.
        #[inline]
        $($vis)? fn send(&mut self, message: &[u8]) -> impl Future<Output = $crate::Result<()>> $(+ $send)? {
            let sending = $crate::driving::AsyncSends::sending(self);
            async move { $crate::driving::send(sending, &[message]).await }
        }

        /// Sends `message` if there is room now, and returns whether it was sent.
        #[inline]
        $($vis)? fn try_send(&mut self, message: &[u8]) -> $crate::Result<bool> {
            $crate::half::Sends::try_send($crate::driving::AsyncSends::sending(self).1, message)
        }

        /// Returns a buffer of `len` bytes (a loan) to write a message in, as the blocking
        /// `reserve` does. Await the loan's `commit` to send it.
        ///
        /// # Cancel safety
        /// Cancelling this, like dropping the loan, sends nothing.
        #[inline]
        $($vis)? fn reserve(
            &mut self,
            len: usize,
        ) -> impl Future<Output = $crate::Result<$crate::AsyncLoan<'_, Self>>> $(+ $send)? {
            $crate::AsyncLoan::new(self, len)
        }

        /// Sends a message of `len` bytes, which `fill` writes into a buffer from
        /// [`reserve`](Self::reserve).
        ///
        /// # Cancel safety
        /// If this is cancelled, the message is never delivered, though `fill` may have run.
        #[inline]
        $($vis)? fn send_with(
            &mut self,
            len: usize,
            fill: impl FnOnce(&mut [u8]) $(+ $send)?,
        ) -> impl Future<Output = $crate::Result<()>> $(+ $send)? {
            Self::send_up_to(self, len, |bytes| {
                fill(bytes);
                Ok(bytes.len())
            })
        }

        /// Like [`send_with`](Self::send_with), but for a message of unknown length, as from a
        /// serialiser: `fill` returns how many of the `capacity` bytes it wrote. If it fails,
        /// nothing is sent.
        #[inline]
        $($vis)? fn send_up_to<E: From<$crate::Error>>(
            &mut self,
            capacity: usize,
            fill: impl FnOnce(&mut [u8]) -> $crate::Result<usize, E> $(+ $send)?,
        ) -> impl Future<Output = $crate::Result<(), E>> $(+ $send)? {
            $crate::driving::send_up_to(self, capacity, fill)
        }

        /// Sends `parts` as one message, such as a header and a body.
        ///
        /// # Cancel safety
        /// If this is cancelled, the message is never delivered.
        #[inline]
        $($vis)? fn send_parts(
            &mut self,
            parts: &[&[u8]],
        ) -> impl Future<Output = $crate::Result<()>> $(+ $send)? {
            Self::send_with(self, $crate::total_len(parts), |bytes| $crate::gather(parts, bytes))
        }

        /// Sends each of `messages` as a separate message. If any is longer than `max_message`,
        /// none is sent.
        ///
        /// # Cancel safety
        /// If this is cancelled, the peer receives some of the first messages, each of them whole.
        $($vis)? fn send_batch(
            &mut self,
            messages: &[&[u8]],
        ) -> impl Future<Output = $crate::Result<()>> $(+ $send)? {
            $crate::driving::send($crate::driving::AsyncSends::sending(self), messages)
        }

        /// Sends `message` together with duplicates of up to `MAX_FDS` (253) file descriptors. The
        /// peer must receive it with `recv_with_fds`, because any other receive closes them.
        ///
        /// # Cancel safety
        /// If this is cancelled, neither the message nor the descriptors are delivered.
        #[cfg(unix)]
        $($vis)? fn send_with_fds(
            &mut self,
            message: &[u8],
            fds: &[::std::os::fd::BorrowedFd<'_>],
        ) -> impl Future<Output = $crate::Result<()>> $(+ $send)? {
            let sending = $crate::driving::AsyncSends::sending(self);
            $crate::driving::retry_send(sending, message.len(), |end| {
                $crate::half::Sends::send_with_fds_by(end, message, fds, $crate::Deadline::NOW)
            })
        }
    };
}

/// The calls of an end that implements `AsyncReceives`.
#[doc(hidden)]
#[macro_export]
macro_rules! async_recv_calls {
    ($($vis:ident)? $(+ $send:ident)?) => {
        /// Waits for the next message and returns its bytes, which stay valid until the next call.
        ///
        /// # Cancel safety
        /// Cancelling this, or any other receive, loses nothing.
        #[inline]
        $($vis)? fn recv(&mut self) -> impl Future<Output = $crate::Result<&[u8]>> $(+ $send)? {
            $crate::driving::lend($crate::driving::AsyncReceives::receiving(self), |end| {
                $crate::half::Receives::recv_by(end, $crate::Deadline::NOW)
            })
        }

        /// Like [`recv`](Self::recv), but returns `None` instead of waiting if no complete message
        /// has arrived.
        #[inline]
        $($vis)? fn try_recv(&mut self) -> $crate::Result<Option<&[u8]>> {
            $crate::half::Receives::try_recv($crate::driving::AsyncReceives::receiving(self).1)
        }

        /// Like [`recv`](Self::recv), but replaces the contents of `buffer` with a copy of the
        /// message.
        #[inline]
        $($vis)? fn recv_into(
            &mut self,
            buffer: &mut Vec<u8>,
        ) -> impl Future<Output = $crate::Result<()>> $(+ $send)? {
            ::std::future::poll_fn(|context| $crate::driving::poll_recv_into(self, context, buffer))
        }

        /// Passes the next message to `each` in pieces with their offsets, and returns its length.
        /// After a cancellation, the next call begins the same message again at offset 0.
        #[inline]
        $($vis)? fn recv_pieces(
            &mut self,
            mut each: impl FnMut(usize, &[u8]) $(+ $send)?,
        ) -> impl Future<Output = $crate::Result<usize>> $(+ $send)? {
            ::std::future::poll_fn(move |context| {
                let receiving = $crate::driving::AsyncReceives::receiving(self);
                $crate::driving::poll_take(receiving, context, |end| {
                    let now = $crate::Deadline::NOW;
                    $crate::half::Receives::recv_pieces_by(end, now, &mut each).map(|len| (len, len))
                })
            })
        }

        /// Waits for the next message, and returns it as an owned `Message`, which can outlive the
        /// connection.
        $($vis)? fn recv_owned(
            &mut self,
        ) -> impl Future<Output = $crate::Result<$crate::Message>> $(+ $send)? {
            ::std::future::poll_fn(|context| {
                let receiving = $crate::driving::AsyncReceives::receiving(self);
                $crate::driving::poll_take(receiving, context, |end| {
                    let message = $crate::half::Receives::recv_owned_by(end, $crate::Deadline::NOW)?;
                    Ok((message.len(), message))
                })
            })
        }

        /// Like [`recv`](Self::recv), and replaces the contents of `fds` with the descriptors that
        /// were sent with the message. They are close-on-exec.
        #[cfg(unix)]
        $($vis)? fn recv_with_fds(
            &mut self,
            fds: &mut Vec<::std::os::fd::OwnedFd>,
        ) -> impl Future<Output = $crate::Result<&[u8]>> $(+ $send)? {
            $crate::driving::recv_with_fds($crate::driving::AsyncReceives::receiving(self), fds)
        }
    };
}
