//! What a peer can be told to do, and the peer's side of doing it.

use std::{io, process};

use ipc_core::{Child, Error, Options, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cases::{halves, model};
use crate::control::Control;
use crate::link::{Door, FULL, Link};
use crate::message::{self, Run};
use crate::role::{Role, Setup};
use crate::subject::Open;
use crate::sys;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Order {
    /// Does nothing. Its answer shows that the earlier orders are done.
    Report,
    /// Answers with the address that was bound.
    Listen(String),
    Accept,
    StopListening,
    /// Accepts one client after another and echoes for each, whatever goes wrong. Never ends.
    Serve,
    Connect(String),
    /// Connects again and again and echoes each time, whatever goes wrong. Never ends.
    Pester(String),
    ConnectParent,
    /// Starts a child in this role, through the transport's `spawn` if `connected`.
    StartChild {
        role: Box<Role>,
        connected: bool,
    },

    /// Answers with the connection's `max_message`.
    Limit,
    Send(Run),
    Expect(Run),
    /// Expects `Disconnected`, with no message before it.
    ExpectEnd,
    Echo,
    /// Sends these sizes until the channel is full, and answers with the run that went.
    Fill(Run),
    /// Offers message 1 at this length for a moment, and answers whether it went.
    Offer(usize),
    /// Receives the first burst of a conversation, and carries it on.
    Converse {
        run: Run,
        bursts: Vec<u32>,
    },
    /// Splits the connection, and both sends and receives this run.
    Duplex(Run),
    /// Answers with what it sent and received.
    Play(Vec<model::Step>),

    Close,
    Drop,
    /// Drops all that it holds and exits.
    Leave,
    /// Exits with this code and drops nothing.
    Exit(i32),
    /// Prints a line to standard output.
    Print,
    #[cfg(unix)]
    Unix(sys::Errand),
}

/// An [`Error`] that a peer met.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Refusal {
    /// The variant's name.
    pub(crate) kind: String,
    pub(crate) text: String,
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let kind = format!("{error:?}").chars().take_while(char::is_ascii_alphabetic).collect();
        Self { kind, text: error.to_string() }
    }
}

pub(crate) type Answer = Result<Value, Refusal>;

/// The whole life of a peer.
pub(crate) fn serve(open: &dyn Open, setup: &Setup, control: &str, first: Option<&Order>) {
    let mut control = Control::new(sys::connect_control(control).expect("the control socket"));
    let mut me = Servant { open, options: setup.options(), link: None, door: None, child: None };
    let mut first = first.map(|order| (order.clone(), false));
    while let Some((order, wants_answer)) = first.take().or_else(|| control.read()) {
        if matches!(order, Order::Leave) {
            break;
        }
        match me.obey(&order) {
            outcome if wants_answer => control.write(&outcome.map_err(Refusal::from)),
            Err(error) => panic!("the peer failed with {error:?} at {:.200}", format!("{order:?}")),
            Ok(_) => {}
        }
    }
}

struct Servant<'a> {
    open: &'a dyn Open,
    options: Options,
    link: Option<Link>,
    door: Option<Door>,
    child: Option<Child>,
}

impl Servant<'_> {
    fn link(&mut self) -> &mut Link {
        self.link.as_mut().expect("a connection")
    }

    fn take_link(&mut self) -> Link {
        self.link.take().expect("a connection")
    }

    fn accept(&mut self) -> Result<Link> {
        self.door.as_mut().expect("a listener").accept()
    }

    fn obey(&mut self, order: &Order) -> Result<Value> {
        match order {
            Order::Report | Order::Leave => {}
            Order::Listen(address) => {
                let door = self.open.listen(address, &self.options)?;
                return Ok(json!(self.door.insert(door).address()));
            }
            Order::Accept => self.link = Some(self.accept()?),
            Order::StopListening => self.door = None,
            Order::Serve => loop {
                let _ = self.accept().and_then(|mut link| link.echo());
            },
            Order::Connect(address) => self.link = Some(self.open.connect(address, &self.options)?),
            Order::Pester(address) => loop {
                let _ = self.open.connect(address, &self.options).and_then(|mut link| link.echo());
            },
            Order::ConnectParent => self.link = Some(self.open.connect_parent(&self.options)?),
            Order::StartChild { role, connected: true } => {
                let (child, link) = self.open.spawn(&mut role.command(&[]), &self.options)?;
                (self.child, self.link) = (Some(child), Some(link));
            }
            Order::StartChild { role, connected: false } => {
                // It inherits all that an ordinary child would.
                let child = role.command(&[]).stdin(process::Stdio::inherit()).spawn();
                self.child = Some(child.map_err(|cause| Error::io("start a child", cause))?.into());
            }

            Order::Limit => return Ok(json!(self.link().max_message())),
            Order::Send(run) => self.link().put_all(run)?,
            Order::Expect(run) => self.link().get_all(run)?,
            Order::ExpectEnd => self.link().expect_end(),
            Order::Echo => self.link().echo()?,
            Order::Fill(run) => return Ok(json!(self.link().fill(run, FULL)?)),
            Order::Offer(len) => match self.link().send_timeout(&message::new(1, *len), FULL) {
                Err(Error::TimedOut { .. }) => return Ok(json!(false)),
                outcome => return outcome.map(|()| json!(true)),
            },
            Order::Converse { run, bursts } => self.link().converse(run, bursts, false)?,
            Order::Duplex(run) => halves::duplex(self.take_link(), run)?,
            Order::Play(steps) => return Ok(json!(model::play(self.link(), steps)?)),

            Order::Close => self.take_link().into_inner().close()?,
            Order::Drop => self.link = None,
            Order::Exit(code) => process::exit(*code),
            Order::Print => {
                println!("a stray line");
                io::Write::flush(&mut io::stdout()).expect("standard output");
            }
            #[cfg(unix)]
            Order::Unix(errand) => return Ok(errand.run()),
        }
        Ok(Value::Null)
    }
}
