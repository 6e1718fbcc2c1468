//! A transport of your own, checked by the conformance suite. This one numbers its messages and
//! carries them over another transport, so that a lost or repeated one is an error.
//!
//! `cargo run -p ipc-transports --example own_transport`

use std::ffi::OsStr;
use std::process::ExitCode;

use ipc_core::half::{RecvHalf, SendHalf};
use ipc_core::{Deadline, Endpoint, Error, Info, Listener, Options};
use ipc_core::{Receiver, Result, Sender, Transport};
use ipc_transport_conformance::Subject;
#[cfg(not(unix))]
use ipc_transports::TcpNoDelay as Carrier;
#[cfg(unix)]
use ipc_transports::UnixStream as Carrier;

/// One direction. Each message follows a message of one byte, which is its number.
struct Lane<Half> {
    carrier: Half,
    limit: usize,
    next: u8,
    /// The number has passed and its message has not: where a call resumes after a timeout.
    announced: bool,
}

impl<Half> Lane<Half> {
    fn new(carrier: Half, limit: usize) -> Self {
        Self { carrier, limit, next: 0, announced: false }
    }

    /// The bytes of a number. A limit of 0 leaves room for none.
    fn width(&self) -> usize {
        self.limit.min(1)
    }
}

impl SendHalf for Lane<Sender> {
    fn max_message(&self) -> usize {
        self.limit
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        if !self.announced {
            self.carrier.send_by(&[self.next][..self.width()], deadline)?;
            self.announced = true;
        }
        self.carrier.send_by(message, deadline)?;
        (self.next, self.announced) = (self.next.wrapping_add(1), false);
        Ok(())
    }
}

impl RecvHalf for Lane<Receiver> {
    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        let number = &[self.next][..self.width()];
        if !self.announced && self.carrier.recv_by(deadline)? != number {
            return Err(Error::protocol(format_args!("message {} is missing", self.next)));
        }
        self.announced = true;
        let message = self.carrier.recv_by(deadline)?;
        (self.next, self.announced) = (self.next.wrapping_add(1), false);
        Ok(message)
    }
}

struct Numbered(Lane<Sender>, Lane<Receiver>);

impl Numbered {
    fn over(carrier: Carrier) -> Result<Self> {
        let limit = carrier.max_message();
        let (sender, receiver) = carrier.split()?;
        Ok(Self(Lane::new(sender, limit), Lane::new(receiver, limit)))
    }
}

// The timeouts, the `try_` calls, `send_with`, `spawn` and typed channels come with the trait.
impl Transport for Numbered {
    const INFO: Info = Info::new("numbered", "numbered messages", Carrier::INFO.address);

    type Listener = NumberedListener;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<NumberedListener> {
        let carrier = Carrier::listen(address, options)?;
        let endpoint = Endpoint::new(Self::INFO.name, carrier.endpoint().address());
        Ok(NumberedListener { carrier, endpoint })
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        Self::over(Carrier::connect(address, options)?)
    }

    fn max_message(&self) -> usize {
        self.0.max_message()
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.send_by(message, deadline)
    }

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.1.recv_by(deadline)
    }

    fn split(self) -> Result<(Sender, Receiver)> {
        Ok((Sender::new(self.0), Receiver::new(self.1)))
    }
}

struct NumberedListener {
    carrier: <Carrier as Transport>::Listener,
    endpoint: Endpoint,
}

impl Listener for NumberedListener {
    type Transport = Numbered;

    fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<Numbered> {
        Numbered::over(self.carrier.accept_by(deadline)?)
    }
}

fn main() -> ExitCode {
    ipc_transport_conformance::run([Subject::of::<Numbered>()])
}
