//! An async connection, whole or split, behind one set of calls.

use ipc_core::typed::{AsyncTyped, Json};
use ipc_core::{AsyncReceiver, AsyncSender, AsyncTransport, Message, Result};

use crate::Fault;
use crate::traffic::Traffic;

pub(super) enum Ends<T: AsyncTransport> {
    Whole(AsyncTyped<T, Json>),
    Split { sender: T::Sender, receiver: T::Receiver },
}

/// Makes a call on the whole connection, or on the half that has it.
macro_rules! call {
    ($ends:ident, $half:ident.$method:ident($($argument:expr),*)) => {
        match $ends {
            Ends::Whole(whole) => whole.get_mut().$method($($argument),*).await,
            Ends::Split { $half, .. } => $half.$method($($argument),*).await,
        }
    };
}

impl<T: AsyncTransport> Ends<T> {
    pub(super) fn new(connection: T, split: bool) -> Self {
        if !split {
            return Self::Whole(AsyncTyped::new(connection, Json));
        }
        let (sender, receiver) = connection.split();
        Self::Split { sender, receiver }
    }

    pub(super) fn max_message(&mut self) -> usize {
        match self {
            Self::Whole(whole) => whole.get_mut().max_message(),
            Self::Split { sender, .. } => sender.max_message(),
        }
    }

    pub(super) async fn send(&mut self, message: &[u8]) -> Result<()> {
        call!(self, sender.send(message))
    }

    pub(super) async fn send_with(
        &mut self,
        len: usize,
        fill: impl FnOnce(&mut [u8]) + Send,
    ) -> Result<()> {
        call!(self, sender.send_with(len, fill))
    }

    pub(super) async fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        call!(self, sender.send_batch(messages))
    }

    pub(super) async fn recv(&mut self) -> Result<&[u8]> {
        call!(self, receiver.recv())
    }

    pub(super) async fn recv_owned(&mut self) -> Result<Message> {
        call!(self, receiver.recv_owned())
    }

    pub(super) async fn recv_into(&mut self, buffer: &mut Vec<u8>) -> Result<()> {
        call!(self, receiver.recv_into(buffer))
    }

    pub(super) async fn recv_pieces(
        &mut self,
        each: impl FnMut(usize, &[u8]) + Send,
    ) -> Result<usize> {
        call!(self, receiver.recv_pieces(each))
    }

    /// Sends the next JSON record. Typed halves cannot carry control messages, so a split
    /// connection uses plain halves and serialises into a buffer.
    pub(super) async fn send_record(&mut self, traffic: &mut Traffic) -> Result<()> {
        match self {
            Self::Whole(whole) => whole.send(traffic.next_record()).await,
            Self::Split { sender, .. } => sender.send(traffic.next_json()).await,
        }
    }

    pub(super) async fn check_record(&mut self, traffic: &mut Traffic) -> Result<(), Fault> {
        match self {
            Self::Whole(whole) => traffic.check_record(&whole.recv().await?),
            Self::Split { receiver, .. } => {
                receiver.recv_into(&mut traffic.buffer).await?;
                traffic.check_json_in_buffer()
            }
        }
    }
}
