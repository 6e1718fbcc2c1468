//! The timed loop for the async form of a transport, each side on a one-thread tokio runtime.

mod ends;

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use ipc_core::{AsyncListener, AsyncTransport, Deadline, Error, Options, Result};
use tokio::runtime::{Builder, Runtime};
use tokio::task::{JoinSet, LocalSet};

use self::ends::Ends;
use crate::Fault;
use crate::pieces::PieceCheck;
use crate::server::Server;
use crate::shape::{Receive, Shape, Side, Touch, Workload};
use crate::timed::Task;
use crate::traffic::Traffic;
use crate::way::{Accepting, Way};
use crate::window::Window;
use crate::wire::Wire;

/// Gets a connection in this `way`.
pub(crate) fn wire<T: AsyncTransport>(
    way: Way<'_>,
    options: &Options,
    split: bool,
) -> Result<Box<dyn Wire>> {
    let runtime = runtime()?;
    let ends = runtime.block_on(async {
        let connection = match way {
            Way::Spawn(command, started) => {
                let (child, connection) = T::spawn(command, options).await?;
                started.insert(child).kill_on_drop(true);
                connection
            }
            Way::Parent => T::connect_parent(options).await?,
            Way::Connect(address) => T::connect(address, options).await?,
            Way::Accept(accepting) => accept::<T>(accepting, options, 1).await?.remove(0),
        };
        Ok::<_, Error>(Ends::new(connection, split))
    })?;
    Ok(Box::new(Async { ends, runtime }))
}

/// Listens, and accepts `clients` for a server with a task for each.
pub(crate) fn server<T: AsyncTransport>(
    accepting: Accepting<'_>,
    options: &Options,
    clients: usize,
) -> Result<Box<dyn Server>> {
    let runtime = runtime()?;
    let connections = runtime.block_on(accept::<T>(accepting, options, clients))?;
    let clients = connections.into_iter().map(|one| (Ends::new(one, false), None)).collect();
    Ok(Box::new(AsyncServer { clients, runtime }))
}

async fn accept<T: AsyncTransport>(
    Accepting { address, deadline, listening }: Accepting<'_>,
    options: &Options,
    count: usize,
) -> Result<Vec<T>> {
    let mut listener = T::listen(address, options)?;
    listening(listener.endpoint())?;
    let mut connections = Vec::new();
    while connections.len() < count {
        connections.push(by(deadline, "a client", listener.accept()).await?);
    }
    Ok(connections)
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

struct Async<T: AsyncTransport> {
    ends: Ends<T>,
    runtime: Runtime,
}

impl<T: AsyncTransport> Wire for Async<T> {
    fn max_message(&mut self) -> usize {
        self.ends.max_message()
    }

    fn send_control(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.runtime.block_on(by(deadline, "room to send", self.ends.send(message)))
    }

    fn recv_control(&mut self, deadline: Deadline) -> Result<Vec<u8>> {
        self.runtime.block_on(by(deadline, "a message", self.ends.recv())).map(<[u8]>::to_vec)
    }

    fn run(&mut self, task: Task<'_>, traffic: &mut Traffic) -> Result<(), Fault> {
        self.runtime.block_on(run(&mut self.ends, task, traffic))
    }
}

struct AsyncServer<T: AsyncTransport> {
    clients: Vec<(Ends<T>, Option<Traffic>)>,
    runtime: Runtime,
}

impl<T: AsyncTransport> Server for AsyncServer<T> {
    fn serve(&mut self, shape: Shape, sequence: u32, count: u64) -> Result<(), Fault> {
        let answer = |(mut ends, mut last): (Ends<T>, Option<Traffic>)| async move {
            let traffic = Traffic::prepare(&mut last, Side::Consumer, shape, sequence);
            if shape.workload == Workload::Stream {
                run(&mut ends, Task::Receive(count), traffic).await?;
                run(&mut ends, Task::Send(1), traffic).await?;
            } else {
                run(&mut ends, Task::Answer(count), traffic).await?;
            }
            Ok::<_, Fault>((ends, last))
        };
        LocalSet::new().block_on(&self.runtime, async {
            let mut tasks = JoinSet::new();
            for client in self.clients.drain(..) {
                tasks.spawn_local(answer(client));
            }
            while let Some(ended) = tasks.join_next().await {
                self.clients.push(ended.map_err(|panic| Fault::Wrong(panic.to_string()))??);
            }
            Ok(())
        })
    }
}

async fn run<T: AsyncTransport>(
    ends: &mut Ends<T>,
    task: Task<'_>,
    traffic: &mut Traffic,
) -> Result<(), Fault> {
    let (count, receives, sends) = match task {
        Task::Send(count) if traffic.batch.is_some() => {
            return send_batches(ends, traffic, count).await;
        }
        Task::Send(count) => (count, false, true),
        Task::Receive(count) => (count, true, false),
        Task::Answer(count) => (count, true, true),
        Task::Pipeline(window) => return pipeline(ends, traffic, window).await,
    };
    for _ in 0..count {
        if receives {
            receive(ends, traffic).await?;
            traffic.think();
        }
        if sends {
            send(ends, traffic).await?;
        }
    }
    Ok(())
}

async fn pipeline<T: AsyncTransport>(
    ends: &mut Ends<T>,
    traffic: &mut Traffic,
    mut window: Window<'_>,
) -> Result<(), Fault> {
    while !window.is_done() {
        if let Some(deadline) = window.next_send() {
            let sequence = traffic.outgoing.sequence();
            if unless_it_waits(send(ends, traffic), deadline == Deadline::NOW).await? {
                window.note_sent();
                continue;
            }
            traffic.outgoing.seek(sequence);
        }
        receive(ends, traffic).await?;
        window.note_answered();
    }
    Ok(())
}

/// Whether `send` went through. If it is `hurried`, it is cancelled where it would wait.
async fn unless_it_waits(send: impl Future<Output = Result<()>>, hurried: bool) -> Result<bool> {
    let mut send = pin!(send);
    poll_fn(|context| match send.as_mut().poll(context) {
        Poll::Pending if hurried => Poll::Ready(Ok(false)),
        poll => poll.map_ok(|()| true),
    })
    .await
}

async fn send_batches<T: AsyncTransport>(
    ends: &mut Ends<T>,
    Traffic { batch, outgoing, .. }: &mut Traffic,
    mut left: u64,
) -> Result<(), Fault> {
    while let (Some(batch), 1..) = (batch.as_mut(), left) {
        ends.send_batch(&batch.next(outgoing, &mut left).messages).await?;
    }
    Ok(())
}

async fn receive<T: AsyncTransport>(
    ends: &mut Ends<T>,
    traffic: &mut Traffic,
) -> Result<(), Fault> {
    if traffic.shape.workload == Workload::Json {
        return ends.check_record(traffic).await;
    }
    let Traffic { shape, incoming, buffer, .. } = traffic;
    let (len, reads) = (incoming.next_len(), shape.touch == Touch::Full);
    match shape.pattern.receive {
        Receive::Lent => incoming.check(len, ends.recv().await?, reads),
        Receive::Copy => {
            ends.recv_into(buffer).await?;
            incoming.check(len, buffer, reads)
        }
        Receive::Pieces => {
            let mut check = PieceCheck::new(incoming, reads);
            let got = ends.recv_pieces(|offset, piece| check.piece(offset, piece)).await?;
            check.finish(got)
        }
    }
}

async fn send<T: AsyncTransport>(ends: &mut Ends<T>, traffic: &mut Traffic) -> Result<()> {
    if traffic.shape.workload == Workload::Json {
        return ends.send_record(traffic).await;
    }
    let Traffic { shape, outgoing, .. } = traffic;
    let (len, writes) = (outgoing.next_len(), shape.touch != Touch::None);
    if crate::channel::lends(&T::INFO, outgoing.size()) && shape.writes_in_place() {
        return ends.send_with(len, |bytes| outgoing.fill(bytes, writes)).await;
    }
    ends.send(outgoing.stamped_to(len)).await
}
