//! A blocking face for a wait set with one member, so that the same cases check it. All the waiting
//! is the set's, and the connection itself gets only calls that do not wait.

#![allow(unsafe_code)]

use std::ffi::OsStr;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::process::Command;
use std::ptr;

use ipc_transport_conformance::Openers;
use ipc_transports::half::{self, Controls, RecvHalf, Room, SendHalf, Ticket};
use ipc_transports::readiness::{self, SendStep};
use ipc_transports::{AnyListener, Credentials, Message, ShutdownHandle};
use ipc_transports::{AnyTransport, Child, Deadline, Endpoint, Error, Event, Info, Interest, Key};
use ipc_transports::{Listener, Options, Receiver, Result, Sender, Transport, WaitSet};

use crate::by_name::ByName;

/// Opens connections by name, and puts each in a set.
pub struct InSets(pub ByName);

/// A connection or a half.
pub struct InSet<T> {
    set: WaitSet<T>,
    key: Key,
    options: Options,
}

impl<T: readiness::Source> InSet<T> {
    fn new(member: T, options: &Options) -> Result<Self> {
        let mut set = WaitSet::new(options)?;
        Ok(Self { key: set.insert(member)?, set, options: options.clone() })
    }

    fn wait(&mut self, interest: Interest, deadline: Deadline) -> Result<()> {
        let other = if interest == Interest::Recv { Interest::Send } else { Interest::Recv };
        self.set.unwatch(self.key, other);
        self.set.watch(self.key, interest);
        match (self.set.wait_by(deadline)?, interest) {
            (Event::Ready(key), Interest::Recv) | (Event::Room(key), Interest::Send) => {
                assert_eq!(key, self.key);
                Ok(())
            }
            (Event::Failed(_, error), _) => Err(error),
            _ => panic!("an event came that was not asked for"),
        }
    }

    fn receive<'a, R>(
        &'a mut self,
        deadline: Deadline,
        mut call: impl FnMut(&'a mut T) -> Result<R>,
    ) -> Result<R> {
        loop {
            self.wait(Interest::Recv, deadline)?;
            // SAFETY: this borrow either is returned, or ends before the set is used again.
            match call(unsafe { &mut *ptr::from_mut(&mut self.set[self.key]) }) {
                Err(Error::TimedOut { .. }) if !deadline.has_passed() => {}
                outcome => return outcome,
            }
        }
    }

    fn into_inner(mut self) -> T {
        self.set.remove(self.key).expect("its member")
    }
}

impl<T: half::Sends + readiness::Source> InSet<T> {
    fn send_all(&mut self, mut messages: &[&[u8]], deadline: Deadline) -> Result<()> {
        let mut step = SendStep::Start;
        loop {
            messages = &messages[self.set[self.key].send_step(messages, step)?..];
            if messages.is_empty() {
                return Ok(());
            }
            if let Err(error) = self.wait(Interest::Send, deadline) {
                self.set[self.key].send_step(messages, SendStep::Abandon)?;
                return Err(error);
            }
            step = SendStep::Continue;
        }
    }

    fn with_room<'a, R>(
        &'a mut self,
        deadline: Deadline,
        mut call: impl FnMut(&'a mut T) -> Result<R>,
    ) -> Result<R> {
        loop {
            // SAFETY: as in `receive`.
            match call(unsafe { &mut *ptr::from_mut(&mut self.set[self.key]) }) {
                Err(Error::TimedOut { .. }) => self.wait(Interest::Send, deadline)?,
                outcome => return outcome,
            }
        }
    }
}

impl<T: half::Sends + readiness::Source> SendHalf for InSet<T> {
    fn max_message(&self) -> usize {
        self.set[self.key].max_message()
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.send_all(&[message], deadline)
    }

    fn send_batch(&mut self, messages: &[&[u8]]) -> Result<()> {
        self.send_all(messages, Deadline::NEVER)
    }

    fn send_with_fds_by(
        &mut self,
        bytes: &[u8],
        fds: &[BorrowedFd<'_>],
        by: Deadline,
    ) -> Result<()> {
        self.with_room(by, |member| member.send_with_fds_by(bytes, fds, Deadline::NOW))
    }

    fn reserve_by(&mut self, len: usize, deadline: Deadline) -> Result<Room<'_>> {
        self.with_room(deadline, |member| member.send_half().reserve_by(len, Deadline::NOW))
    }

    fn commit(&mut self, ticket: Ticket, used: usize) -> Result<()> {
        self.set[self.key].send_half().commit(ticket, used)
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.set[self.key].send_half().cancel(ticket);
    }

    fn recycle(&mut self, buffer: Vec<u8>, used: Option<usize>) {
        self.set[self.key].send_half().recycle(buffer, used);
    }
}

impl<T: half::Receives + readiness::Source> RecvHalf for InSet<T> {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.receive(deadline, |member| member.recv_by(Deadline::NOW))
    }

    fn recv_owned_by(&mut self, deadline: Deadline) -> Result<Message> {
        self.receive(deadline, |member| member.recv_owned_by(Deadline::NOW))
    }

    fn recv_with_fds_by(&mut self, fds: &mut Vec<OwnedFd>, by: Deadline) -> Result<&[u8]> {
        self.receive(by, |member| member.recv_with_fds_by(fds, Deadline::NOW))
    }

    fn recv_into_by(&mut self, buffer: &mut Vec<u8>, deadline: Deadline) -> Result<()> {
        self.receive(deadline, |member| member.recv_into_by(buffer, Deadline::NOW))
    }
}

impl Transport for InSet<AnyTransport> {
    const INFO: Info = AnyTransport::INFO;

    type Listener = ListenerInSet;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<ListenerInSet> {
        ListenerInSet::new(AnyTransport::listen(address, options)?, options)
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        Self::new(AnyTransport::connect(address, options)?, options)
    }

    fn connect_parent(options: &Options) -> Result<Self> {
        Self::new(AnyTransport::connect_parent(options)?, options)
    }

    fn max_message(&self) -> usize {
        SendHalf::max_message(self)
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        SendHalf::send_by(self, message, deadline)
    }

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        RecvHalf::recv_by(self, deadline)
    }

    fn send_half(&mut self) -> &mut (impl SendHalf + ?Sized) {
        self
    }

    fn recv_half(&mut self) -> &mut (impl RecvHalf + ?Sized) {
        self
    }

    fn peer_credentials(&self) -> Result<Credentials> {
        self.set[self.key].peer_credentials()
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.set[self.key].shutdown_handle()
    }

    fn close(self) -> Result<()> {
        self.into_inner().close()
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        let options = self.options.clone();
        let (sender, receiver) = self.into_inner().split()?;
        let mut controls = Controls::default();
        controls.credentials = receiver.peer_credentials().ok();
        controls.shutdown = sender.shutdown_handle().ok();
        Ok((
            Sender::new(InSet::new(sender, &options)?).with_controls(controls.clone()),
            Receiver::new(InSet::new(receiver, &options)?).with_controls(controls),
        ))
    }
}

pub struct ListenerInSet {
    set: WaitSet<AnyTransport>,
    endpoint: Endpoint,
    options: Options,
    controls: Controls,
}

impl ListenerInSet {
    fn new(listener: AnyListener, options: &Options) -> Result<Self> {
        let (mut set, endpoint) = (WaitSet::new(options)?, listener.endpoint().clone());
        let mut controls = Controls::default();
        controls.shutdown = listener.shutdown_handle().ok();
        set.add_listener(listener)?;
        Ok(Self { set, endpoint, options: options.clone(), controls })
    }
}

impl Listener for ListenerInSet {
    type Transport = InSet<AnyTransport>;

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn shutdown_handle(&self) -> Result<ShutdownHandle> {
        self.controls.shutdown_handle()
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<Self::Transport> {
        match self.set.wait_by(deadline)? {
            Event::Incoming(client) => InSet::new(client, &self.options),
            Event::Failed(key, error) => {
                // A listener repeats its error, where a set tells it once.
                self.set.watch(key, Interest::Recv);
                Err(error)
            }
            other => panic!("a listener gave {other:?}"),
        }
    }
}

impl Openers for InSets {
    type Transport = InSet<AnyTransport>;

    fn listen(&self, address: &OsStr, options: &Options) -> Result<ListenerInSet> {
        InSet::listen(Endpoint::new(self.0.0, address).to_string(), options)
    }

    fn listen_on(&self, socket: OwnedFd, options: &Options) -> Result<ListenerInSet> {
        ListenerInSet::new(self.0.listen_on(socket, options)?, options)
    }

    fn connect(&self, address: &OsStr, options: &Options) -> Result<Self::Transport> {
        InSet::new(self.0.connect(address, options)?, options)
    }

    fn spawn(&self, command: &mut Command, options: &Options) -> Result<(Child, Self::Transport)> {
        let (child, connection) = self.0.spawn(command, options)?;
        Ok((child, InSet::new(connection, options)?))
    }
}
