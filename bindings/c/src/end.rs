//! What is behind an `ipc_connection`: a connection, a half, a publisher or a subscriber.

use ipc_transports::broadcast::{Publisher, Subscriber};
use ipc_transports::half::{self, AsDynRecvHalf, AsDynSendHalf, RecvHalf, SendHalf};
use ipc_transports::readiness::{Hint, Source};
use ipc_transports::{AnyTransport, Deadline, Error, Interest, Missing, Readiness, Result};

use crate::lent::Lent;

/// The value behind a handle. `repr(u8)` gives it an explicit tag, which is quicker to read than a
/// niche.
#[repr(u8)]
pub(crate) enum Kind {
    Connection(AnyTransport),
    Publisher(Publisher, Missing),
    Subscriber(Subscriber, Missing),
}

impl From<AnyTransport> for Kind {
    fn from(connection: AnyTransport) -> Self {
        Self::Connection(connection)
    }
}

impl From<Publisher> for Kind {
    fn from(publisher: Publisher) -> Self {
        Self::Publisher(publisher, Missing("a publisher only sends".into()))
    }
}

impl From<Subscriber> for Kind {
    fn from(subscriber: Subscriber) -> Self {
        Self::Subscriber(subscriber, Missing("a subscriber only receives".into()))
    }
}

impl Kind {
    pub(crate) fn connection(&self) -> Result<&AnyTransport> {
        match self {
            Self::Connection(connection) => Ok(connection),
            _ => Err(Error::unsupported(
                "this call is for connections, not for publishers or subscribers",
            )),
        }
    }

    #[inline(always)]
    pub(crate) fn sending(&mut self) -> &mut dyn SendHalf {
        match self {
            Self::Connection(it) => half::Sends::send_half(it).as_dyn_send_half(),
            Self::Publisher(it, _) => half::Sends::send_half(it).as_dyn_send_half(),
            Self::Subscriber(_, missing) => missing,
        }
    }

    #[inline(always)]
    pub(crate) fn receiving(&mut self) -> &mut dyn RecvHalf {
        match self {
            Self::Connection(it) => half::Receives::recv_half(it).as_dyn_recv_half(),
            Self::Publisher(_, missing) => missing,
            Self::Subscriber(it, _) => half::Receives::recv_half(it).as_dyn_recv_half(),
        }
    }

    /// Sends as [`sending`](Self::sending) would, with one dynamic call fewer.
    #[inline(always)]
    pub(crate) fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        match self {
            Self::Connection(it) => half::Sends::send_by(it, message, deadline),
            other => other.sending().send_by(message, deadline),
        }
    }

    /// Receives as [`receiving`](Self::receiving) would, with one dynamic call fewer.
    #[inline(always)]
    pub(crate) fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        match self {
            Self::Connection(it) => half::Receives::recv_by(it, deadline),
            other => other.receiving().recv_by(deadline),
        }
    }

    fn source(&mut self) -> &mut dyn Source {
        match self {
            Self::Connection(it) => it,
            Self::Publisher(it, _) => it,
            Self::Subscriber(it, _) => it,
        }
    }
}

pub(crate) struct End {
    pub(crate) kind: Kind,
    pub(crate) lent: Lent,
    /// A message that did not fit the caller's buffer. The next receive returns it.
    pub(crate) waiting: Option<Vec<u8>>,
    /// False for a publisher and a sending half.
    pub(crate) receives: bool,
}

impl half::Sends for End {
    #[inline(always)]
    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        self.kind.sending()
    }

    fn max_message(&self) -> usize {
        match &self.kind {
            Kind::Connection(it) => half::Sends::max_message(it),
            Kind::Publisher(it, _) => it.max_message(),
            Kind::Subscriber(_, missing) => missing.max_message(),
        }
    }
}

impl End {
    /// Runs before each readiness check. For a receive, it ends the loan of the last message, and
    /// returns whether `waiting` holds a message.
    fn has_message_for(&mut self, interest: Interest) -> bool {
        if interest == Interest::Recv {
            self.lent.end_loan();
        }
        interest == Interest::Recv && self.waiting.is_some()
    }
}

impl Source for End {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        if interest == Interest::Recv && !self.receives {
            return Err(Error::unsupported("this end only sends"));
        }
        if self.has_message_for(interest) {
            return Ok(Readiness::Ready);
        }
        self.kind.source().arm(interest)
    }

    fn ready_hint(&mut self, interest: Interest) -> Hint {
        if self.has_message_for(interest) {
            Hint::Ready
        } else {
            self.kind.source().ready_hint(interest)
        }
    }

    fn receives(&self) -> bool {
        self.receives
    }
}
