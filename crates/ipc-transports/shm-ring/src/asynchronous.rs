//! The same channel, with tokio's reactor doing the waiting.

use std::ffi::OsStr;
use std::process::Command;

use ipc_core::{
    AsyncReceiver, AsyncSender, AsyncTransport, Child, Info, Options, Result, Transport,
};
use ipc_transport_support::asynchronous::{self, AsyncAcceptor, BellWatch, take_turns, within};

use crate::channel::Channel;
use crate::receiver::RingReceiver;
use crate::sender::RingSender;
use crate::{ShmRing, handshake};

/// [`ShmRing`] for tokio. It needs the runtime's I/O driver and its timer.
///
/// A message is written in one step once there is room for it, so a cancelled `send` has done
/// nothing.
///
/// ```
/// use ipc_transport_shm_ring::{AsyncShmRing, AsyncTransport, Error, Options};
///
/// async fn ping() -> Result<bool, Error> {
///     let mut server = AsyncShmRing::connect("app.sock", &Options::default()).await?;
///     server.send(b"ping").await?;
///     Ok(server.recv().await? == b"pong")
/// }
/// ```
#[derive(Debug)]
pub struct AsyncShmRing {
    room: BellWatch,
    messages: BellWatch,
    channel: Channel,
}

impl AsyncShmRing {
    fn new(channel: Channel) -> Result<Self> {
        let room = BellWatch::new(&channel.sender.bell)?;
        Ok(Self { room, messages: BellWatch::new(&channel.receiver.bell)?, channel })
    }
}

impl AsyncTransport for AsyncShmRing {
    const INFO: Info = ShmRing::INFO;

    type Listener = AsyncAcceptor<Self>;
    type Sender = AsyncRingSender;
    type Receiver = AsyncRingReceiver;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        AsyncAcceptor::open(&Self::INFO, address, options, |arrival| {
            Self::new(handshake::host(arrival)?)
        })
    }

    async fn connect(address: impl AsRef<OsStr> + Send, options: &Options) -> Result<Self> {
        Self::new(handshake::join(asynchronous::connect(&Self::INFO, address, options).await?)?)
    }

    async fn spawn(command: &mut Command, options: &Options) -> Result<(Child, Self)> {
        asynchronous::spawn(command, options).await
    }

    fn max_message(&self) -> usize {
        self.channel.max_message()
    }

    async fn send(&mut self, message: &[u8]) -> Result<()> {
        self.send_with(message.len(), |bytes| bytes.copy_from_slice(message)).await
    }

    async fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) + Send) -> Result<()> {
        take_turns().await;
        if !self.channel.begin(len)? {
            reserve(&mut self.channel.sender, &self.room, len).await?;
        }
        fill(self.channel.reserved_bytes(len));
        self.channel.publish(len);
        Ok(())
    }

    async fn recv(&mut self) -> Result<&[u8]> {
        wait(&mut self.channel.receiver, &self.messages).await?;
        self.channel.take()
    }

    fn split(self) -> (AsyncRingSender, AsyncRingReceiver) {
        let (sender, receiver) = self.channel.into_halves();
        (AsyncRingSender(self.room, sender), AsyncRingReceiver(self.messages, receiver))
    }
}

/// The sending half of an [`AsyncShmRing`].
#[derive(Debug)]
pub struct AsyncRingSender(BellWatch, RingSender);

impl AsyncSender for AsyncRingSender {
    fn max_message(&self) -> usize {
        self.1.outbox.limit
    }

    async fn send(&mut self, message: &[u8]) -> Result<()> {
        self.send_with(message.len(), |bytes| bytes.copy_from_slice(message)).await
    }

    async fn send_with(&mut self, len: usize, fill: impl FnOnce(&mut [u8]) + Send) -> Result<()> {
        let Self(room, sender) = self;
        take_turns().await;
        sender.begin(len)?;
        reserve(sender, room, len).await?;
        sender.finish(len, |bytes| {
            fill(bytes);
            Some(len)
        })
    }
}

/// The receiving half of an [`AsyncShmRing`].
#[derive(Debug)]
pub struct AsyncRingReceiver(BellWatch, RingReceiver);

impl AsyncReceiver for AsyncRingReceiver {
    async fn recv(&mut self) -> Result<&[u8]> {
        let Self(messages, receiver) = self;
        wait(receiver, messages).await?;
        let message = receiver.take()?;
        Ok(receiver.lend(message))
    }
}

async fn reserve(sender: &mut RingSender, room: &BellWatch, len: usize) -> Result<()> {
    room.wait(&sender.bell, || sender.outbox.reserve(len)).await?
}

async fn wait(receiver: &mut RingReceiver, messages: &BellWatch) -> Result<()> {
    receiver.give_back();
    take_turns().await;
    if receiver.inbox.has_records() || receiver.inbox.poll().is_some() {
        return Ok(());
    }
    while let Some(left) = receiver.trim_in() {
        match within(left, messages.wait(&receiver.bell, || receiver.inbox.poll())).await {
            Some(outcome) => return outcome,
            None => receiver.trim_if_due(),
        }
    }
    messages.wait(&receiver.bell, || receiver.inbox.poll()).await?;
    receiver.woke();
    Ok(())
}
