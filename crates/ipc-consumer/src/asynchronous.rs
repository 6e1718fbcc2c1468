//! The timed loop for the async form of a transport, each side on a one-thread tokio runtime.

use std::ffi::OsStr;

use ipc_core::typed::{AsyncTyped, Json};
use ipc_core::{AsyncListener, AsyncTransport, Deadline, Endpoint, Error, Options, Result};
use tokio::runtime::{Builder, Runtime};

use crate::Fault;
use crate::json::Record;
use crate::traffic::{Touch, Traffic, Workload};
use crate::wire::{Step, Wire};

/// Connects to a listener.
pub(crate) fn connect<T: AsyncTransport>(address: &OsStr) -> Result<Box<dyn Wire>> {
    let runtime = runtime()?;
    let connection = runtime.block_on(T::connect(address, &Options::default()))?;
    Ok(Box::new(Async { channel: AsyncTyped::new(connection, Json), runtime }))
}

/// Listens, tells `listening` where, and accepts one client by `deadline`.
pub(crate) fn accept_one<T: AsyncTransport>(
    address: &OsStr,
    deadline: Deadline,
    listening: &mut dyn FnMut(&Endpoint) -> Result<()>,
) -> Result<Box<dyn Wire>> {
    let runtime = runtime()?;
    let connection = runtime.block_on(by(deadline, "a client", async {
        let mut listener = T::listen(address, &Options::default())?;
        listening(listener.endpoint())?;
        listener.accept().await
    }))?;
    Ok(Box::new(Async { channel: AsyncTyped::new(connection, Json), runtime }))
}

fn runtime() -> Result<Runtime> {
    let runtime = Builder::new_current_thread().enable_all().build();
    runtime.map_err(|cause| Error::io("start a tokio runtime", cause))
}

async fn by<R>(
    deadline: Deadline,
    waiting_for: &'static str,
    work: impl Future<Output = Result<R>>,
) -> Result<R> {
    match deadline.remaining() {
        None => work.await,
        Some(left) => {
            tokio::time::timeout(left, work).await.map_err(|_| Error::timed_out(waiting_for))?
        }
    }
}

struct Async<T> {
    channel: AsyncTyped<T, Json>,
    runtime: Runtime,
}

impl<T: AsyncTransport> Wire for Async<T> {
    fn tell(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.runtime.block_on(by(deadline, "room to send", self.channel.get_mut().send(message)))
    }

    fn hear(&mut self, deadline: Deadline) -> Result<Vec<u8>> {
        let message = by(deadline, "a message", self.channel.get_mut().recv());
        self.runtime.block_on(message).map(<[u8]>::to_vec)
    }

    fn run(&mut self, step: Step, traffic: &mut Traffic, count: u64) -> Result<(), Fault> {
        let channel = &mut self.channel;
        self.runtime.block_on(async {
            for _ in 0..count {
                if step != Step::Send {
                    receive(channel, traffic).await?;
                }
                if step != Step::Receive {
                    send(channel, traffic).await?;
                }
            }
            Ok(())
        })
    }
}

async fn receive<T: AsyncTransport>(
    channel: &mut AsyncTyped<T, Json>,
    Traffic { side, shape, incoming, .. }: &mut Traffic,
) -> Result<(), Fault> {
    if shape.workload == Workload::Json {
        return channel.recv::<Record<'_>>().await?.check(*side);
    }
    let message = channel.get_mut().recv().await?;
    let good = match shape.touch {
        Touch::Full => incoming.matches(message),
        Touch::Write | Touch::None => message.len() == incoming.size(),
    };
    if good { Ok(()) } else { Err(incoming.complaint(message)) }
}

async fn send<T: AsyncTransport>(
    channel: &mut AsyncTyped<T, Json>,
    Traffic { side, shape, outgoing, .. }: &mut Traffic,
) -> Result<()> {
    if shape.workload == Workload::Json {
        return channel.send(&Record::new(*side)).await;
    }
    let (connection, writes) = (channel.get_mut(), shape.touch != Touch::None);
    if !T::INFO.in_place {
        let message = if writes { outgoing.stamped() } else { outgoing.unstamped() };
        return connection.send(message).await;
    }
    let size = outgoing.size();
    let fill = |bytes: &mut [u8]| {
        if writes {
            outgoing.write(bytes);
        }
    };
    connection.send_with(size, fill).await
}
