//! The two primitives: what sends, and what receives.
//!
//! A transport implements [`SendHalf`] and [`RecvHalf`]. Every call that a user makes is derived from
//! their methods, on a connection, a [`Sender`](crate::Sender), a publisher and their async forms
//! alike. Those *ends* forward nothing: each lends its half through [`Sends`] or [`Receives`], so a
//! half's own way of doing something is never bypassed.

pub use crate::controls::Controls;
pub use crate::end::{Receives, Sends};
pub use crate::erased::End;
#[doc(hidden)]
pub use crate::primitives::{AsDynRecvHalf, AsDynSendHalf};
pub use crate::primitives::{RecvHalf, SendHalf, send_step_whole};
pub use crate::room::{Room, Ticket};
