//! Child processes that take orders from this one, each over two pipes with a line of JSON for each
//! message. A worker sleeps between orders, and ends when its orders do.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Lines, PipeWriter, Write};
use std::process::Stdio;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use ipc_consumer::{Fault, cpu};
use ipc_core::{Child, Deadline, Error};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::failure::{self, Failure, GRACE};
use super::relaunch::Role;
use crate::sys::Inherited;

/// What a worker writes.
#[derive(Serialize, Deserialize)]
enum Reply<A> {
    Answer(A),
    GaveUp(Failure),
    /// Its connection ended, which is the doing of another worker.
    PeerLeft,
}

/// The parent's side of its workers, which are numbered in the order of their start.
#[derive(Debug)]
pub(super) struct Workers {
    /// Each one's name in messages, and its process.
    processes: Vec<(String, Child)>,
    orders: Vec<PipeWriter>,
    /// A worker's number, and a line from it or `None` at its end.
    lines: Receiver<(usize, Option<String>)>,
    line_sender: Sender<(usize, Option<String>)>,
}

impl Workers {
    pub(super) fn new() -> Self {
        let (line_sender, lines) = mpsc::channel();
        Self { processes: Vec::new(), orders: Vec::new(), lines, line_sender }
    }

    /// Starts a worker on `core`. Its role is to call [`Worker::work`].
    pub(super) fn start<R: Role>(
        &mut self,
        name: String,
        core: usize,
        role: impl FnOnce(Worker) -> R,
    ) -> Result<(), Failure> {
        let (number, lines) = (self.processes.len(), self.line_sender.clone());
        let spawn = || {
            let ((their_orders, orders), (replies, their_replies)) = (io::pipe()?, io::pipe()?);
            let pipes = [Inherited::offer(&their_orders)?, Inherited::offer(&their_replies)?];
            let mut command = role(Worker { core, pipes }).command()?;
            let mut child =
                Child::from(command.stdin(Stdio::null()).stdout(Stdio::null()).spawn()?);
            child.kill_on_drop(true);
            thread::Builder::new().spawn(move || {
                let read = BufReader::new(replies).lines().map_while(Result::ok).map(Some);
                read.chain([None]).try_for_each(|line| lines.send((number, line)))
            })?;
            io::Result::Ok((child, orders))
        };
        let started = spawn().map_err(|cause| Error::io(format_args!("start {name}"), cause));
        let (child, orders) = started.map_err(Fault::from)?;
        self.processes.push((name, child));
        self.orders.push(orders);
        Ok(())
    }

    /// Gives every worker the order, and returns their answers.
    pub(super) fn ask<A: DeserializeOwned>(
        &mut self,
        order: &impl Serialize,
        patience: Duration,
    ) -> Result<Vec<A>, Failure> {
        for pipe in &mut self.orders {
            // A worker that has ended shows among the answers.
            let _ = write_line(pipe, order);
        }
        self.answers(0..self.processes.len(), patience)
    }

    /// Waits for an answer from each of these workers. After an error, drop them all.
    pub(super) fn answers<A: DeserializeOwned>(
        &mut self,
        from: impl IntoIterator<Item = usize>,
        mut patience: Duration,
    ) -> Result<Vec<A>, Failure> {
        let from = Vec::from_iter(from);
        let mut answers: Vec<Option<A>> = from.iter().map(|_| None).collect();
        let mut have_left = Vec::new();
        while let Some(missing) = answers.iter().position(Option::is_none) {
            let (awaited, _) = &self.processes[from[missing]];
            let (number, line) = match failure::await_answer(awaited, &self.lines, patience) {
                Err(_) if !have_left.is_empty() => {
                    return Err(Failure::Failed("a connection ended for no known reason".into()));
                }
                outcome => outcome?,
            };
            let (name, process) = &mut self.processes[number];
            match line.and_then(|line| serde_json::from_str(&line).ok()) {
                Some(Reply::Answer(answer)) => {
                    answers[from.partition_point(|&earlier| earlier < number)] = Some(answer);
                }
                Some(Reply::GaveUp(Failure::Failed(reason))) => {
                    return Err(Failure::Failed(format!("{name} reports: {reason}")));
                }
                Some(Reply::GaveUp(unsupported)) => return Err(unsupported),
                // The worker that caused it is about to say why, or to be found dead.
                Some(Reply::PeerLeft) => {
                    have_left.push(number);
                    patience = GRACE;
                }
                None if have_left.contains(&number) => {}
                None => return Err(Failure::died(name, Some(process))),
            }
        }
        Ok(answers.into_iter().flatten().collect())
    }

    /// Ends the workers, and fails if one had died or does not end within `patience`.
    pub(super) fn close(mut self, patience: Duration) -> Result<(), Failure> {
        self.orders.clear();
        let mut processes = self.processes.iter_mut();
        processes.try_for_each(|(name, process)| failure::await_exit(name, process, patience))
    }

    /// A moment by which every worker will have read an order that is given now.
    pub(super) fn common_start(&self) -> Moment {
        let lead = Duration::from_micros(1000 + 100 * self.processes.len() as u64);
        Moment(SystemTime::now() + lead)
    }
}

impl Drop for Workers {
    /// Ends the workers. They share one grace period, however many they are.
    fn drop(&mut self) {
        self.orders.clear();
        let deadline = Deadline::after(GRACE);
        for (_, process) in &mut self.processes {
            failure::end(process, deadline.remaining().unwrap_or_default());
        }
    }
}

/// A moment that several processes agree on. An `Instant` cannot leave its process.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Moment(SystemTime);

impl Moment {
    /// The moment on this process's clock. Call it close to the moment, so that the system's time
    /// is not set in between.
    pub(super) fn instant(self) -> Instant {
        let now = Instant::now();
        match self.0.elapsed() {
            Ok(past) => now.checked_sub(past).unwrap_or(now),
            Err(future) => now + future.duration().min(GRACE),
        }
    }
}

/// What a worker's role needs to reach its parent.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Worker {
    core: usize,
    /// The orders, then the replies.
    pipes: [Inherited; 2],
}

impl Worker {
    /// Pins this process and runs `work`. If that fails, the parent is told why.
    pub(super) fn work(
        self,
        work: impl FnOnce(&mut Parent) -> Result<(), Fault>,
    ) -> Result<(), String> {
        // The run has already tried to pin to this core, and its results record a refusal.
        cpu::pin(self.core);

        super::stop::rule_out();
        let [orders, replies] = self.pipes.map(Inherited::claim);
        let mut parent = Parent { orders: BufReader::new(orders).lines(), replies };
        let reply: Reply<()> = match work(&mut parent) {
            Ok(()) => return Ok(()),
            Err(fault) if fault.is_disconnection() => Reply::PeerLeft,
            Err(fault) => Reply::GaveUp(fault.into()),
        };
        // A parent that has left needs no reason.
        let _ = write_line(&mut parent.replies, &reply);
        Ok(())
    }
}

/// A worker's side of its parent.
#[derive(Debug)]
pub(super) struct Parent {
    orders: Lines<BufReader<File>>,
    replies: File,
}

impl Parent {
    /// Sleeps until the next order. There is none once the parent has done.
    pub(super) fn next_order<O: DeserializeOwned>(&mut self) -> Option<O> {
        serde_json::from_str(&self.orders.next()?.ok()?).ok()
    }

    pub(super) fn answer(&mut self, answer: impl Serialize) -> Result<(), Error> {
        let written = write_line(&mut self.replies, &Reply::Answer(answer));
        written.map_err(|cause| Error::io("answer the parent", cause))
    }
}

fn write_line(pipe: &mut impl Write, message: &impl Serialize) -> io::Result<()> {
    pipe.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}
