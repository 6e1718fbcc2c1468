//! The traits for *ends*: connections, their split halves, publishers and subscribers.

use crate::primitives::{RecvHalf, SendHalf};

/// Anything that can send messages: a connection, a [`Sender`](crate::Sender) or a publisher.
///
/// Use this trait in bounds, by its path. Do not import it, because its method names clash with
/// [`Transport`](crate::Transport)'s.
///
/// # Examples
/// ```
/// fn log(to: &mut impl ipc_core::half::Sends, line: &str) -> ipc_core::Result<()> {
///     to.send_parts(&[b"log: ", line.as_bytes()])
/// }
/// ```
pub trait Sends: Sized {
    /// Returns the half that implements this trait's other methods.
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized);

    /// The longest message in bytes.
    fn max_message(&self) -> usize;

    crate::send_calls!();
}

/// Anything that can receive messages: a connection, a [`Receiver`](crate::Receiver) or a
/// subscriber.
///
/// Use this trait in bounds, by its path. Do not import it, because its method names clash with
/// [`Transport`](crate::Transport)'s.
pub trait Receives: Sized {
    /// Returns the half that implements this trait's other methods.
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized);

    crate::recv_calls!();
}
