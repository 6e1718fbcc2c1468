//! Type erasure for connections, halves, publishers and subscribers. `AnyTransport` holds the
//! result.

use crate::primitives::{AsDynRecvHalf, AsDynSendHalf, RecvHalf, SendHalf};
use crate::readiness::{Hint, Interest, Readiness, Source};
use crate::split::Missing;
use crate::{AddressKind, Deadline, Info, Receiver, Result, Sender, Transport, end};
use crate::{Credentials, ShutdownHandle};

/// What `AnyTransport::new` takes: a connection, a half, a publisher, a subscriber, or the async
/// form of one. Wrapping them in `AnyTransport` lets different kinds share one wait set.
pub trait End {
    #[doc(hidden)]
    fn erase(self) -> Box<dyn DynEnd>;
}

/// The object-safe form of an [`End`]. Using a direction that the end lacks gives `Unsupported`.
#[doc(hidden)]
pub trait DynEnd: Source + Send {
    fn end_info(&self) -> Info;
    fn limit(&self) -> usize;
    fn credentials(&self) -> Result<Credentials>;
    fn stopper(&self) -> Result<ShutdownHandle>;
    fn dyn_send_half(&mut self) -> &mut dyn SendHalf;
    fn dyn_recv_half(&mut self) -> &mut dyn RecvHalf;
    fn close_boxed(self: Box<Self>) -> Result<()>;
    fn split_boxed(self: Box<Self>) -> Result<(Sender, Receiver)>;
}

impl<T: Transport + Send + 'static> End for T {
    fn erase(self) -> Box<dyn DynEnd> {
        Box::new(self)
    }
}

impl<T: Transport + Send> DynEnd for T {
    fn end_info(&self) -> Info {
        self.info()
    }

    fn limit(&self) -> usize {
        self.max_message()
    }

    fn credentials(&self) -> Result<Credentials> {
        self.peer_credentials()
    }

    fn stopper(&self) -> Result<ShutdownHandle> {
        self.shutdown_handle()
    }

    fn dyn_send_half(&mut self) -> &mut dyn SendHalf {
        self.send_half().as_dyn_send_half()
    }

    fn dyn_recv_half(&mut self) -> &mut dyn RecvHalf {
        self.recv_half().as_dyn_recv_half()
    }

    fn close_boxed(self: Box<Self>) -> Result<()> {
        self.close()
    }

    fn split_boxed(self: Box<Self>) -> Result<(Sender, Receiver)> {
        self.split()
    }
}

/// A `Sender` or a `Receiver`, paired with a [`Missing`] half for the other direction.
struct OneWay {
    sender: Sender,
    receiver: Receiver,
    direction: Interest,
}

impl End for Sender {
    fn erase(self) -> Box<dyn DynEnd> {
        let receiver = Receiver::new(Missing("this end only sends".into()));
        let receiver = receiver.with_controls(self.controls.clone());
        Box::new(OneWay { sender: self, receiver, direction: Interest::Send })
    }
}

impl End for Receiver {
    fn erase(self) -> Box<dyn DynEnd> {
        let sender = Sender::new(Missing("this end only receives".into()));
        let sender = sender.with_controls(self.controls.clone());
        Box::new(OneWay { sender, receiver: self, direction: Interest::Recv })
    }
}

impl Source for OneWay {
    fn arm(&mut self, interest: Interest) -> Result<Readiness<'_>> {
        match (interest, self.direction) {
            (Interest::Send, _) => self.sender.arm(),
            // A wait set watches each connection for messages, and a sender never gets any.
            (Interest::Recv, Interest::Send) => Ok(Readiness::wait_until(Deadline::NEVER)),
            (Interest::Recv, Interest::Recv) => self.receiver.arm(),
        }
    }

    fn ready_hint(&mut self, interest: Interest) -> Hint {
        match interest {
            Interest::Send => self.sender.ready_hint(interest),
            Interest::Recv => self.receiver.ready_hint(interest),
        }
    }
}

impl DynEnd for OneWay {
    fn end_info(&self) -> Info {
        Info::new("one_way", "a half, a publisher or a subscriber", AddressKind::None)
    }

    fn limit(&self) -> usize {
        self.sender.max_message()
    }

    fn credentials(&self) -> Result<Credentials> {
        self.sender.peer_credentials()
    }

    fn stopper(&self) -> Result<ShutdownHandle> {
        self.sender.shutdown_handle()
    }

    fn dyn_send_half(&mut self) -> &mut dyn SendHalf {
        end::Sends::send_half(&mut self.sender).as_dyn_send_half()
    }

    fn dyn_recv_half(&mut self) -> &mut dyn RecvHalf {
        end::Receives::recv_half(&mut self.receiver).as_dyn_recv_half()
    }

    fn close_boxed(self: Box<Self>) -> Result<()> {
        Ok(())
    }

    fn split_boxed(self: Box<Self>) -> Result<(Sender, Receiver)> {
        Ok((self.sender, self.receiver))
    }
}
