//! Anything that has a half.

use crate::primitives::{RecvHalf, SendHalf};

/// Any end that sends: a connection, a [`Sender`](crate::Sender) or a publisher.
///
/// Name it in a bound and do not import it, since its methods have the names of [`Transport`](crate::Transport)'s.
///
/// # Examples
/// ```
/// fn log(to: &mut impl ipc_core::half::Sends, line: &str) -> ipc_core::Result<()> {
///     to.send_parts(&[b"log: ", line.as_bytes()])
/// }
/// ```
pub trait Sends: Sized {
    /// The half that its calls go to.
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized);

    /// The longest message in bytes.
    fn max_message(&self) -> usize;

    crate::send_calls!();
}

/// Any end that receives: a connection, a [`Receiver`](crate::Receiver) or a subscriber.
///
/// Name it in a bound and do not import it, since its methods have the names of [`Transport`](crate::Transport)'s.
pub trait Receives: Sized {
    /// The half that its calls go to.
    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized);

    crate::recv_calls!();
}
