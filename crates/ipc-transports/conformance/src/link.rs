//! A connection and a listener of any type, and the traffic that cases put through them.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use ipc_core::typed::{Json, Typed};
use ipc_core::{Deadline, Endpoint, Error, Receiver, Result, Sender, Transport};
use serde_json::Value;

use crate::message::{self, Run};

/// A send that finds no room for this long is taken to have filled the channel.
pub(crate) const FULL: Duration = Duration::from_millis(20);
/// A channel that takes this many bytes that nobody reads is taken to have no bound.
const BOUNDLESS: usize = 1 << 30;

type Fill<'a, R> = &'a mut dyn FnMut(&mut [u8]) -> R;

/// Declares each method once for the trait and for its one implementation. Even those that
/// [`Transport`] provides are passed on, since a transport may have its own.
macro_rules! connection {
    ($($name:ident($($argument:ident: $type:ty),*) -> $output:ty;)*) => {
        /// The methods of [`Transport`], in a form that can stand behind a pointer.
        pub(crate) trait Connection {
            $(fn $name(&mut self, $($argument: $type),*) -> $output;)*
            fn close(self: Box<Self>) -> Result<()>;
            fn split(self: Box<Self>) -> Result<(Sender, Receiver)>;
            fn typed(self: Box<Self>) -> Box<dyn JsonChannel>;
        }

        impl<T: Transport + 'static> Connection for T {
            $(fn $name(&mut self, $($argument: $type),*) -> $output {
                Transport::$name(self, $($argument),*)
            })*
            fn close(self: Box<Self>) -> Result<()> {
                Transport::close(*self)
            }
            fn split(self: Box<Self>) -> Result<(Sender, Receiver)> {
                Transport::split(*self)
            }
            fn typed(self: Box<Self>) -> Box<dyn JsonChannel> {
                Box::new(Typed::new(*self, Json))
            }
        }
    };
}

connection! {
    max_message() -> usize;
    send(message: &[u8]) -> Result<()>;
    send_timeout(message: &[u8], timeout: Duration) -> Result<()>;
    try_send(message: &[u8]) -> Result<bool>;
    send_with(len: usize, fill: Fill<'_, ()>) -> Result<()>;
    send_up_to(capacity: usize, fill: Fill<'_, Result<usize>>) -> Result<()>;
    send_up_to_by(capacity: usize, deadline: Deadline, fill: Fill<'_, Option<usize>>) -> Result<()>;
    recv() -> Result<&[u8]>;
    recv_timeout(timeout: Duration) -> Result<&[u8]>;
    try_recv() -> Result<Option<&[u8]>>;
    recv_into(buffer: &mut Vec<u8>) -> Result<()>;
}

/// A [`Typed`] connection of any type.
pub(crate) trait JsonChannel {
    fn send_value(&mut self, value: &Value) -> Result<()>;
    fn send_bytes(&mut self, bytes: &[u8]) -> Result<()>;
    fn recv_numbers(&mut self) -> Result<Vec<u32>>;
}

impl<T: Transport> JsonChannel for Typed<T, Json> {
    fn send_value(&mut self, value: &Value) -> Result<()> {
        self.send(value)
    }

    fn send_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        Transport::send(self.get_mut(), bytes)
    }

    fn recv_numbers(&mut self) -> Result<Vec<u32>> {
        self.recv()
    }
}

/// A connection. A call returns the transport's errors, and panics at a wrong message.
pub(crate) struct Link {
    connection: Box<dyn Connection>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

impl Link {
    pub(crate) fn new(connection: impl Transport + 'static) -> Self {
        Self { connection: Box::new(connection), outgoing: Vec::new(), incoming: Vec::new() }
    }

    pub(crate) fn into_inner(self) -> Box<dyn Connection> {
        self.connection
    }

    /// Sends a numbered message. Some numbers are written in place, and the others copied.
    pub(crate) fn put(&mut self, id: u64, len: usize) -> Result<()> {
        if id % 3 == 2 {
            return self.send_with(len, &mut |bytes| message::write(id, bytes));
        }
        if self.outgoing.len() < len {
            self.outgoing = vec![0; len];
        }
        message::write(id, &mut self.outgoing[..len]);
        self.connection.send(&self.outgoing[..len])
    }

    /// Receives a numbered message. Some numbers are copied out, and the others read in place.
    #[track_caller]
    pub(crate) fn get(&mut self, id: u64, len: usize) -> Result<()> {
        if id % 5 == 4 {
            self.connection.recv_into(&mut self.incoming)?;
            message::check(id, len, &self.incoming);
        } else {
            message::check(id, len, self.recv()?);
        }
        Ok(())
    }

    pub(crate) fn put_all(&mut self, run: &Run) -> Result<()> {
        run.messages().try_for_each(|(id, len)| self.put(id, len))
    }

    pub(crate) fn get_all(&mut self, run: &Run) -> Result<()> {
        run.messages().try_for_each(|(id, len)| self.get(id, len))
    }

    /// Sends each message to a peer that echoes, and waits for it to come back.
    pub(crate) fn bounce(&mut self, run: &Run) -> Result<()> {
        run.messages().try_for_each(|(id, len)| self.put(id, len).and_then(|()| self.get(id, len)))
    }

    /// Checks that a peer which echoes is there.
    pub(crate) fn ping(&mut self) -> Result<()> {
        self.bounce(&Run::of([12]))
    }

    /// Sends every message back until the peer leaves.
    pub(crate) fn echo(&mut self) -> Result<()> {
        loop {
            let received = self.connection.recv_into(&mut self.incoming);
            match received.and_then(|()| self.connection.send(&self.incoming)) {
                Err(Error::Disconnected { .. }) => return Ok(()),
                outcome => outcome?,
            }
        }
    }

    /// Takes turns with a peer that does the same: each sends a burst of `run`, then receives one.
    pub(crate) fn converse(&mut self, run: &Run, bursts: &[u32], mut sends: bool) -> Result<()> {
        let mut messages = run.messages().peekable();
        for &burst in bursts.iter().cycle() {
            if messages.peek().is_none() {
                break;
            }
            for (id, len) in messages.by_ref().take(burst as usize) {
                if sends { self.put(id, len)? } else { self.get(id, len)? }
            }
            sends = !sends;
        }
        Ok(())
    }

    /// Sends the sizes of `run` until one finds no room for `patience`. Returns those that went.
    pub(crate) fn fill(&mut self, run: &Run, patience: Duration) -> Result<Run> {
        let mut bytes = 0;
        for (id, len) in run.endless().messages() {
            match self.send_timeout(&message::new(id, len), patience) {
                Err(Error::TimedOut { .. }) => return Ok(run.times(id - 1)),
                outcome => outcome?,
            }
            bytes += len.max(64);
            assert!(
                bytes < BOUNDLESS,
                "{id} messages that nobody reads have not filled the channel"
            );
        }
        unreachable!("the run has no end")
    }

    /// Panics unless the connection has ended, with no message left, and goes on saying so.
    #[track_caller]
    pub(crate) fn expect_end(&mut self) {
        fails_with!(self.recv().map(<[u8]>::len), Disconnected);
        fails_with!(self.recv().map(<[u8]>::len), Disconnected);
    }
}

impl Deref for Link {
    type Target = dyn Connection;

    fn deref(&self) -> &Self::Target {
        &*self.connection
    }
}

impl DerefMut for Link {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut *self.connection
    }
}

impl fmt::Debug for Link {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a connection")
    }
}

/// A listener.
pub(crate) struct Door {
    pub(crate) endpoint: Endpoint,
    accept: Box<dyn FnMut(Deadline) -> Result<Link>>,
}

impl Door {
    pub(crate) fn new(
        endpoint: Endpoint,
        accept: impl FnMut(Deadline) -> Result<Link> + 'static,
    ) -> Self {
        Self { endpoint, accept: Box::new(accept) }
    }

    pub(crate) fn address(&self) -> String {
        self.endpoint.address().to_string_lossy().into_owned()
    }

    pub(crate) fn accept(&mut self) -> Result<Link> {
        (self.accept)(Deadline::NEVER)
    }

    pub(crate) fn accept_timeout(&mut self, timeout: Duration) -> Result<Link> {
        (self.accept)(Deadline::after(timeout))
    }
}

impl fmt::Debug for Door {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "a listener at {}", self.endpoint)
    }
}

/// Panics unless a result is one of these kinds of [`Error`].
macro_rules! fails_with {
    ($result:expr, $($kind:ident)|+) => {
        match $result {
            $(Err(ipc_core::Error::$kind { .. }))|+ => {}
            other => panic!("expected {}, and got {other:?}", stringify!($($kind)|+)),
        }
    };
}

pub(crate) use fails_with;
