//! A rival's control messages, which travel beside it as lines in two pipes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use ipc_consumer::Fault;
use ipc_consumer::channel::Channel;
use ipc_consumer::timed::{self, Task};
use ipc_consumer::traffic::Traffic;
use ipc_consumer::wire::Wire;
use ipc_core::{Deadline, Error, Result};

use crate::scratch::Scratch;

pub(super) struct Pipes {
    lines: Receiver<Vec<u8>>,
    output: Box<dyn Write>,
    /// The producer's pipes keep the rival's folder.
    _scratch: Option<Scratch>,
}

impl Pipes {
    /// Also returns a flag that is set when `input` ends, which ends a read of `incoming` too.
    pub(super) fn new(
        input: impl Read + Send + 'static,
        output: impl Write + 'static,
        incoming: &File,
        scratch: Option<Scratch>,
    ) -> io::Result<(Self, Arc<AtomicBool>)> {
        let (sender, lines) = mpsc::channel();
        let ended = Arc::new(AtomicBool::new(false));
        let (flag, incoming) = (Arc::clone(&ended), incoming.try_clone()?);
        std::thread::Builder::new().spawn(move || {
            let mut lines = BufReader::new(input).split(b'\n').map_while(io::Result::ok);
            // It fails only once the wire has been dropped.
            let _ = lines.try_for_each(|line| sender.send(line));
            flag.store(true, Ordering::Release);
            crate::sys::end_reads(&incoming);
        })?;
        Ok((Self { lines, output: Box::new(output), _scratch: scratch }, ended))
    }

    pub(super) fn receive(&self, deadline: Deadline) -> Result<Vec<u8>> {
        let timeout = deadline.remaining().unwrap_or(Duration::MAX);
        self.lines.recv_timeout(timeout).map_err(|error| match error {
            RecvTimeoutError::Timeout => Error::timed_out("a message"),
            RecvTimeoutError::Disconnected => Error::disconnected(),
        })
    }

    /// The wire whose traffic takes `queues`, in the same loops as a transport's.
    pub(super) fn beside(self, mut queues: impl Channel + 'static) -> Box<dyn Wire> {
        self.beside_loop(Box::new(move |task, traffic| timed::run(&mut queues, task, traffic)))
    }

    /// The wire whose tasks `run` carries out.
    pub(super) fn beside_loop(self, run: Loop) -> Box<dyn Wire> {
        Box::new(RivalWire { run, control: self })
    }
}

pub(super) type Loop = Box<dyn FnMut(Task<'_>, &mut Traffic) -> Result<(), Fault>>;

struct RivalWire {
    run: Loop,
    control: Pipes,
}

impl Wire for RivalWire {
    fn send_control(&mut self, message: &[u8], _: Deadline) -> Result<()> {
        let output = &mut self.control.output;
        let written = output.write_all(&[message, b"\n"].concat()).and_then(|()| output.flush());
        written.map_err(|cause| Error::io("write to the peer", cause))
    }

    fn recv_control(&mut self, deadline: Deadline) -> Result<Vec<u8>> {
        self.control.receive(deadline)
    }

    fn run(&mut self, task: Task<'_>, traffic: &mut Traffic) -> Result<(), Fault> {
        (self.run)(task, traffic)
    }
}
