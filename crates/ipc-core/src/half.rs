//! The traits behind every send and receive call.
//!
//! A transport implements [`SendHalf`] and [`RecvHalf`], one *half* for each direction. Every call
//! that a user makes is built on their methods.
//!
//! An *end* is anything that owns a half: a connection, a [`Sender`](crate::Sender) or
//! [`Receiver`](crate::Receiver), a publisher or a subscriber. An end does not forward each call.
//! It exposes its half through [`Sends`] or [`Receives`], so a method that the half overrides is
//! always used, also by the async forms.

pub use crate::controls::Controls;
pub use crate::end::{Receives, Sends};
pub use crate::erased::End;
#[doc(hidden)]
pub use crate::primitives::{AsDynRecvHalf, AsDynSendHalf};
pub use crate::primitives::{RecvHalf, SendHalf, send_step_whole};
pub use crate::room::{Room, Ticket};
