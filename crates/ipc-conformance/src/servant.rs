//! The peer's side of carrying out orders.

use std::{io, process};

use ipc_core::{Child, Error, Invitation, Options, Result};
use serde_json::{Value, json};

use crate::cases::{batches, closes, halves, kept, lagging, shutdown};
use crate::control::Control;
use crate::link::{Door, FULL, Link};
use crate::order::{Order, Refusal};
use crate::role::Setup;
use crate::subject::Open;
use crate::{message, script, sys};

/// The whole life of a peer.
pub(crate) fn serve(open: &dyn Open, setup: &Setup, control: &str, first: Option<&Value>) {
    let mut control = Control::new(sys::connect_control(control).expect("the control socket"));
    let mut me = Servant { open, options: setup.options(), link: None, door: None, child: None };
    let mut first =
        first.map(|order| (serde_json::from_value(order.clone()).expect("an order"), false));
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
            Order::ConnectParentBehind(count) => {
                let parent = Invitation::received()?.endpoint;
                let connect =
                    |_| self.open.connect(&parent.address().to_string_lossy(), &self.options);
                let _silent = (0..*count).map(connect).collect::<Result<Vec<_>>>()?;
                self.link = Some(self.open.connect_parent(&self.options)?);
            }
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
            Order::Split => self.link = Some(self.take_link().into_halves()?),
            Order::SendBy(call, run) => call.send(self.link(), run)?,
            Order::ExpectStartOf(run) => {
                return Ok(json!(batches::expect_start_of(self.link(), run)?));
            }
            Order::Dawdle { runs, seed } => lagging::dawdle(self.link(), runs, *seed)?,
            Order::ExpectEnd => self.link().expect_end(),
            Order::JudgeEnd => return Ok(json!(self.link().ends_abruptly())),
            Order::AnswerEach(run) => closes::answer_each(self.link(), run)?,
            Order::Flood(run) => return Ok(json!(shutdown::flood(self.take_link(), run, || ()))),
            Order::Echo => self.link().echo()?,
            Order::Fill(run) => return Ok(json!(self.link().fill(run, FULL)?)),
            Order::Offer(len) => match self.link().send_timeout(&message::new(1, *len), FULL) {
                Err(Error::TimedOut { .. }) => return Ok(json!(false)),
                outcome => return outcome.map(|()| json!(true)),
            },
            Order::Converse { run, bursts } => self.link().converse(run, bursts, false)?,
            Order::Duplex(run) => halves::duplex(self.take_link().into_inner().split()?, run)?,
            Order::Play(steps) => return Ok(json!(script::play(self.link(), steps)?)),
            Order::KeepAndEcho(run) => kept::keep_and_echo(self.link(), run)?,
            #[cfg(unix)]
            Order::Pass(load) => load.put_all(self.link())?,
            #[cfg(unix)]
            Order::Collect(load) => load.get_all(self.link())?,
            #[cfg(unix)]
            Order::PassBack => crate::passing::pass_back(self.link())?,
            Order::Identify => {
                return self.link().peer_credentials().map(|peer| json!((peer.uid, peer.gid)));
            }

            Order::Close => self.take_link().into_inner().close()?,
            Order::Drop => self.link = None,
            Order::Exit(code) => process::exit(*code),
            Order::Print => {
                println!("a stray line");
                io::Write::flush(&mut io::stdout()).expect("standard output");
            }
            #[cfg(unix)]
            Order::Unix(errand) => return Ok(errand.run()),
            #[cfg(target_os = "linux")]
            Order::Impose(condition) => return Ok(json!(condition.impose())),
        }
        Ok(Value::Null)
    }
}
