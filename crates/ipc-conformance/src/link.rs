//! A connection and a listener of any type, and the traffic that cases put through them.

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use ipc_core::{Deadline, Endpoint, Error, Listener, Result, ShutdownHandle, Transport};

use crate::connection::{Acceptor, Connection, Halves};
use crate::message::{self, Run};

/// A send that finds no room for this long is taken to have filled the channel.
pub(crate) const FULL: Duration = Duration::from_millis(20);
/// A channel that takes this many bytes that nobody reads is taken to have no bound.
const BOUNDLESS: usize = 1 << 30;

/// A connection. A call returns the transport's errors, and panics at a wrong message.
pub(crate) struct Link {
    connection: Box<dyn Connection>,
    outgoing: Vec<u8>,
    incoming: Vec<u8>,
}

impl Link {
    pub(crate) fn new(connection: impl Transport + 'static) -> Self {
        Self::boxed(Box::new(connection))
    }

    fn boxed(connection: Box<dyn Connection>) -> Self {
        Self { connection, outgoing: Vec::new(), incoming: Vec::new() }
    }

    /// The same connection, used through its halves.
    pub(crate) fn into_halves(self) -> Result<Self> {
        let (sender, receiver) = self.connection.split()?;
        Ok(Self { connection: Box::new(Halves(sender, receiver)), ..self })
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
        self.ends_abruptly();
    }

    /// Panics unless the connection has ended for good, and says whether the end is abrupt.
    #[track_caller]
    pub(crate) fn ends_abruptly(&mut self) -> bool {
        let [first, second] = [(); 2].map(|()| match self.recv().map(<[u8]>::len) {
            Err(Error::Disconnected { abrupt, .. }) => abrupt,
            other => panic!("expected Disconnected, and got {other:?}"),
        });
        assert_eq!(first, second, "whether the end is abrupt, at the first call and the second");
        first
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
    listener: Box<dyn Acceptor>,
}

impl Door {
    pub(crate) fn new(listener: impl Listener<Transport: 'static> + 'static) -> Self {
        Self { endpoint: listener.endpoint().clone(), listener: Box::new(listener) }
    }

    pub(crate) fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.listener.stopper()
    }

    pub(crate) fn address(&self) -> String {
        self.endpoint.address().to_string_lossy().into_owned()
    }

    pub(crate) fn accept(&mut self) -> Result<Link> {
        self.listener.next(Deadline::NEVER).map(Link::boxed)
    }

    pub(crate) fn accept_timeout(&mut self, timeout: Duration) -> Result<Link> {
        self.listener.next(Deadline::after(timeout)).map(Link::boxed)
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
