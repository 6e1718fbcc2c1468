//! The timed loop for the async form of a transport.

mod ends;

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::pin;
use std::process::Command;
use std::task::Poll;

use ipc_core::{AsyncListener, AsyncTransport, Child, Deadline, Error, Info, Options, Result};
use tokio::task::{JoinSet, LocalSet};

use self::ends::Ends;
use crate::Fault;
use crate::channel::lends;
use crate::control::Form;
use crate::executor::Executor;
use crate::pieces::PieceCheck;
use crate::server::{Clients, IDLE, Server, Service};
use crate::shape::{Receive, Side, Touch, Workload};
use crate::timed::Task;
use crate::traffic::Traffic;
use crate::way::{Accepting, Way};
use crate::window::Window;
use crate::wire::Wire;

/// Gets a connection of the transport `info` in this `way`. `spawn` starts a child over it.
pub(crate) fn wire<T: AsyncTransport>(
    info: &Info,
    way: Way<'_>,
    options: &Options,
    form: Form,
    spawn: impl AsyncFnOnce(&mut Command) -> Result<(Child, T)>,
) -> Result<Box<dyn Wire>> {
    let executor = Executor::new(form.multi_thread)?;
    let ends = executor.block_on(async {
        let connection = match way {
            Way::Spawn(command, started) => {
                let (child, connection) = spawn(command).await?;
                started.insert(child).kill_on_drop(true);
                connection
            }
            Way::Parent => T::connect_parent(options).await?,
            Way::Connect(address) => T::connect(address, options).await?,
            Way::Accept(accepting) => accept::<T>(accepting, options, 1).await?.remove(0),
        };
        Ok::<_, Error>(Ends::new(connection, form.split))
    })?;
    Ok(Box::new(Async { info: *info, ends, executor }))
}

/// Listens, and accepts `clients` for a server with a task for each.
pub(crate) fn server<T: AsyncTransport>(
    info: &Info,
    accepting: Accepting<'_>,
    options: &Options,
    clients: Clients,
) -> Result<Box<dyn Server>> {
    let (executor, mut active) = (Executor::new(false)?, Vec::new());
    executor.block_on(async {
        for mut client in accept::<T>(accepting, options, clients.total()).await? {
            if clients.are_labelled() && client.recv().await? == IDLE {
                executor.spawn(Box::pin(async move { drop(client.recv().await) }));
            } else {
                active.push((Ends::new(client, false), None));
            }
        }
        Ok::<_, Error>(())
    })?;
    Ok(Box::new(AsyncServer { info: *info, clients: active, executor }))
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
    executor: Executor,
    info: Info,
}

impl<T: AsyncTransport> Wire for Async<T> {
    fn max_message(&mut self) -> usize {
        self.ends.max_message()
    }

    fn send_control(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.executor.block_on(by(deadline, "room to send", self.ends.send(message)))
    }

    fn recv_control(&mut self, deadline: Deadline) -> Result<Vec<u8>> {
        self.executor.block_on(by(deadline, "a message", self.ends.recv())).map(<[u8]>::to_vec)
    }

    fn run(&mut self, task: Task<'_>, traffic: &mut Traffic) -> Result<(), Fault> {
        let timer = traffic.has_timer();
        let work = run(&self.info, &mut self.ends, task, traffic);
        let lateness = self.executor.run(pin!(work), timer)?;
        traffic.timer_lateness = traffic.timer_lateness.max(lateness);
        Ok(())
    }
}

struct AsyncServer<T: AsyncTransport> {
    clients: Vec<(Ends<T>, Option<Traffic>)>,
    executor: Executor,
    info: Info,
}

impl<T: AsyncTransport> Server for AsyncServer<T> {
    fn serve(&mut self, service: Service) -> Result<Vec<u64>, Fault> {
        let (info, Service { shape, sequence, count, stamped }) = (self.info, service);
        let answer = |(mut ends, mut last): (Ends<T>, Option<Traffic>)| async move {
            let traffic = Traffic::prepare(&mut last, Side::Consumer, shape, sequence);
            traffic.stamps = stamped.then(|| crate::stamps::room_for(count));
            if shape.workload == Workload::Stream {
                run(&info, &mut ends, Task::Receive(count), traffic).await?;
                run(&info, &mut ends, Task::Send(1), traffic).await?;
            } else {
                run(&info, &mut ends, Task::Answer(count), traffic).await?;
            }
            Ok::<_, Fault>((ends, last))
        };
        self.executor.block_on(LocalSet::new().run_until(async {
            let mut tasks = JoinSet::new();
            for (index, client) in self.clients.drain(..).enumerate() {
                let answering = answer(client);
                tasks.spawn_local(async move { answering.await.map(|client| (index, client)) });
            }
            let mut served = BTreeMap::new();
            while let Some(ended) = tasks.join_next().await {
                served.extend([ended.map_err(|panic| Fault::Wrong(panic.to_string()))??]);
            }
            self.clients.extend(served.into_values());
            let traffics = self.clients.iter_mut().filter_map(|(_, traffic)| traffic.as_mut());
            Ok(traffics.filter_map(|traffic| traffic.stamps.take()).flatten().collect())
        }))
    }
}

async fn run<T: AsyncTransport>(
    info: &Info,
    ends: &mut Ends<T>,
    task: Task<'_>,
    traffic: &mut Traffic,
) -> Result<(), Fault> {
    let in_place = lends(info, traffic.outgoing.size()) && traffic.shape.writes_in_place();
    let (count, receives, sends) = match task.turns() {
        Ok((count, false, true)) if traffic.batch.is_some() => {
            return send_batches(ends, traffic, count).await;
        }
        Ok(turns) => turns,
        Err(window) => return pipeline(ends, traffic, window, in_place).await,
    };
    for _ in 0..count {
        if receives {
            receive(ends, traffic).await?;
            traffic.after_check();
        }
        if sends {
            send(ends, traffic, in_place).await?;
        }
    }
    Ok(())
}

async fn pipeline<T: AsyncTransport>(
    ends: &mut Ends<T>,
    traffic: &mut Traffic,
    mut window: Window<'_>,
    in_place: bool,
) -> Result<(), Fault> {
    while !window.is_done() {
        if let Some(deadline) = window.next_send() {
            let sequence = traffic.outgoing.sequence();
            if unless_it_waits(send(ends, traffic, in_place), deadline == Deadline::NOW).await? {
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
        Receive::Owned => incoming.check(len, &ends.recv_owned().await?, reads),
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

async fn send<T: AsyncTransport>(
    ends: &mut Ends<T>,
    traffic: &mut Traffic,
    in_place: bool,
) -> Result<()> {
    if traffic.shape.workload == Workload::Json {
        return ends.send_record(traffic).await;
    }
    let Traffic { shape, outgoing, .. } = traffic;
    let (len, writes) = (outgoing.next_len(), shape.touch != Touch::None);
    if in_place {
        return ends.send_with(len, |bytes| outgoing.fill(bytes, writes)).await;
    }
    ends.send(outgoing.stamped_to(len)).await
}
