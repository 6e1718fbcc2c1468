//! The methods of every class that sends, and of every class that receives.
//!
//! These are macros because a native class has one base at most, and a connection would need two.

use ipc_transports::readiness::SendStep;
use ipc_transports::{Deadline, total_len};
use pyo3::prelude::*;

use crate::broadcast::{Publisher, Subscriber};
use crate::connection::Connection;
use crate::data::with_parts;
use crate::errors::{Outcome, unless_timed_out};
use crate::interpreter::{Float, Int, items_of};
use crate::loan::Loan;
use crate::options::deadline;
use crate::pickling::pack;
use crate::receiving::Form;

/// For classes that have an `outbox`.
macro_rules! send_methods {
    ($($class:ident),*) => {$(
        #[pymethods]
        impl $class {
            /// Send any buffer as one message, waiting for room.
            ///
            /// The bytes are those of its tobytes(). A buffer of objects or pointers raises
            /// TypeError, and one past max_message raises ValueError.
            #[pyo3(signature = (data, timeout = None))]
            fn send(&self, data: &Bound<'_, PyAny>, timeout: Option<Float>) -> Outcome<()> {
                self.outbox.send(data, deadline(timeout)?)
            }

            /// Pickle obj and send it as one message, waiting for room.
            ///
            /// The buffers of arrays are copied once, to where the peer reads them.
            #[pyo3(signature = (obj, timeout = None))]
            fn send_object(&self, obj: &Bound<'_, PyAny>, timeout: Option<Float>) -> Outcome<()> {
                let deadline = deadline(timeout)?;
                self.outbox.send_parts(obj.py(), &pack(obj)?, deadline)
            }

            /// Send several buffers as one message, such as a header and a body, with one copy.
            #[pyo3(signature = (parts, timeout = None))]
            fn send_parts(&self, parts: &Bound<'_, PyAny>, timeout: Option<Float>) -> Outcome<()> {
                let (py, parts) = (parts.py(), Vec::from_iter(items_of(parts)?));
                self.outbox.send_parts(py, &parts, deadline(timeout)?)
            }

            /// Return a Loan of size bytes to write a message in, and then commit().
            ///
            /// On shared memory these are the bytes that the peer reads, which saves a copy.
            #[pyo3(signature = (size, timeout = None))]
            fn reserve(
                this: &Bound<'_, Self>,
                size: Int<usize>,
                timeout: Option<Float>,
            ) -> Outcome<Loan> {
                this.get().outbox.reserve(this, size.0, deadline(timeout)?)
            }

            /// Send data if there is room now, and return whether it was sent.
            ///
            /// Trying the same message again makes progress even if it is larger than the channel.
            fn try_send(&self, data: &Bound<'_, PyAny>) -> Outcome<bool> {
                self.outbox.try_send(data)
            }

            /// Send what fill(view) writes into size bytes, which saves a copy on shared memory.
            ///
            /// The memoryview starts as zeros, and is valid only during that call. If fill returns
            /// an integer, as readinto does, that many bytes are sent, and otherwise all. If it
            /// raises, nothing is sent. If it keeps an array over shared memory, nothing is sent
            /// either, and sends raise BufferError until the array is deleted.
            #[pyo3(signature = (size, fill, timeout = None))]
            fn send_with(
                &self,
                size: Int<usize>,
                fill: &Bound<'_, PyAny>,
                timeout: Option<Float>,
            ) -> Outcome<()> {
                self.outbox.send_with(size.0, fill, deadline(timeout)?)
            }

            /// The longest message in bytes. A connection has the smaller of its two sides' limits.
            #[getter]
            fn max_message(&self) -> usize {
                self.outbox.lengths.max
            }

            /// How many messages this object has sent.
            ///
            /// A signal can arrive just as a message is sent, and its handler then raises although
            /// the send has succeeded. Compare this count before and after the call to tell that
            /// from a send that was interrupted.
            #[getter]
            fn messages_sent(&self) -> u64 {
                self.outbox.sent()
            }

            /// Whether `send_with` lends the very memory that the peer reads.
            fn _is_in_place(&self, size: Int<usize>) -> bool {
                self.outbox.lengths.is_in_place(size.0)
            }

            /// What `fill` writes into a private buffer.
            fn _filled(&self, size: usize, fill: &Bound<'_, PyAny>) -> Outcome<Py<PyAny>> {
                self.outbox.filled(size, fill).map(Bound::unbind)
            }

            /// Sends in place if there is room now, and says whether there was.
            fn _try_send_with(&self, size: Int<usize>, fill: &Bound<'_, PyAny>) -> Outcome<bool> {
                Ok(unless_timed_out(self.outbox.send_with(size.0, fill, Deadline::NOW))?.is_some())
            }

            /// Whether `parts` can be sent in one step, without being joined first.
            fn _gathers(&self, parts: Vec<Bound<'_, PyAny>>) -> Outcome<bool> {
                let lengths = &self.outbox.lengths;
                with_parts(&parts, lengths.max, |parts| Ok(lengths.gathers(total_len(parts))))
            }

            /// Sends parts that `_gathers` accepts if there is room now, and says whether there
            /// was.
            fn _try_send_parts(
                &self,
                py: Python<'_>,
                parts: Vec<Bound<'_, PyAny>>,
            ) -> Outcome<bool> {
                Ok(unless_timed_out(self.outbox.send_parts(py, &parts, Deadline::NOW))?.is_some())
            }

            /// A loan, if there is room now.
            fn _try_reserve(this: &Bound<'_, Self>, size: Int<usize>) -> Outcome<Option<Loan>> {
                unless_timed_out(this.get().outbox.reserve(this, size.0, Deadline::NOW))
            }

            /// Sends as much as it can without waiting, and says whether that was all.
            fn _send_step(&self, data: &Bound<'_, PyAny>, first: bool) -> Outcome<bool> {
                self.outbox.step(data, if first { SendStep::Start } else { SendStep::Continue })
            }

            /// Gives up the message of the last step.
            fn _abandon(&self, data: &Bound<'_, PyAny>) -> Outcome<bool> {
                self.outbox.step(data, SendStep::Abandon)
            }
        }
    )*};
}

/// For classes that have an `inbox` of messages, and a `reading` of them.
macro_rules! recv_methods {
    ($($class:ident),*) => {$(
        #[pymethods]
        impl $class {
            /// Wait for the next message, and return a copy of it as bytes.
            #[pyo3(signature = (timeout = None))]
            fn recv(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Py<PyAny>> {
                self.inbox.recv(py, Form::Bytes, deadline(timeout)?)
            }

            /// Return the next message if all of it is here now, or else None.
            fn try_recv(&self, py: Python<'_>) -> Outcome<Option<Py<PyAny>>> {
                unless_timed_out(self.inbox.recv(py, Form::Bytes, Deadline::NOW))
            }

            /// Wait for the next message, and return a read-only memoryview of it.
            ///
            /// The view is valid for as long as it, or an array over it, is referenced, even after
            /// close(). On shm_ring and in a broadcast a long message is not copied, unless several
            /// are still held (four in a broadcast). A forked child gets a copy of its own.
            #[pyo3(signature = (timeout = None))]
            fn recv_owned(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Py<PyAny>> {
                self.inbox.recv(py, Form::View, deadline(timeout)?)
            }

            /// Wait for the next message, and unpickle it.
            ///
            /// Unpickling runs the sender's code. So this raises PermissionError and leaves the
            /// message unread, unless the kernel reports that the sender is the same user, which it
            /// never does over TCP or UDP, or you passed trust_peer=True.
            ///
            /// Received arrays are aligned, and stay valid for as long as they are referenced. A
            /// connection's are writable, and a subscriber's read-only. On a connection, a message
            /// that poll() has found is copied, so its arrays are not in shared memory.
            #[pyo3(signature = (timeout = None))]
            fn recv_object(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<Py<PyAny>> {
                self.inbox.recv_object(py, self.reading, deadline(timeout)?)
            }

            /// Wait for the next message, copy it to the start of buffer, and return its length.
            ///
            /// If the buffer is too short, this raises ValueError and leaves the message unread.
            #[pyo3(signature = (buffer, timeout = None))]
            fn recv_into(
                &self,
                buffer: &Bound<'_, PyAny>,
                timeout: Option<Float>,
            ) -> Outcome<usize> {
                self.inbox.recv_into(buffer, deadline(timeout)?)
            }

            /// Wait up to timeout seconds, and return whether a receive would not have to wait.
            ///
            /// That is so if a message has arrived, or if the peer has closed or died.
            #[pyo3(signature = (timeout = Some(Float(0.0))), text_signature = "($self, timeout=0.0)")]
            fn poll(&self, py: Python<'_>, timeout: Option<Float>) -> Outcome<bool> {
                self.inbox.poll(py, self.reading.lossless, deadline(timeout)?)
            }

            fn __iter__(this: Py<Self>) -> Py<Self> {
                this
            }

            fn __next__(&self, py: Python<'_>) -> Outcome<Option<Py<PyAny>>> {
                self.inbox.next(py, Deadline::NEVER)
            }
        }
    )*};
}

send_methods!(Connection, Publisher);
recv_methods!(Connection, Subscriber);
