//! A connection with its type erased: how everything else reaches the timed loop.

use ipc_core::typed::{Json, Typed};
use ipc_core::{Deadline, Result, Transport};

use crate::channel::Halves;
use crate::shape::Workload;
use crate::timed::{self, Task};
use crate::traffic::Traffic;
use crate::{Fault, json};

/// A connection with its type erased. The dynamic call is outside the loop.
pub trait Wire {
    /// The longest message that it carries.
    fn max_message(&mut self) -> usize {
        usize::MAX
    }

    /// Sends a control message.
    fn send_control(&mut self, message: &[u8], deadline: Deadline) -> Result<()>;

    /// Receives a control message.
    fn recv_control(&mut self, deadline: Deadline) -> Result<Vec<u8>>;

    /// Carries `task` out.
    fn run(&mut self, task: Task<'_>, traffic: &mut Traffic) -> Result<(), Fault>;
}

/// The [`Wire`] of a blocking connection.
#[derive(Debug)]
pub struct Blocking<T>(Typed<T, Json>);

impl<T: Transport + 'static> Blocking<T> {
    /// Wraps a connection.
    pub fn boxed(connection: T) -> Box<dyn Wire> {
        Box::new(Self(Typed::new(connection, Json)))
    }
}

impl<T: Transport> Wire for Blocking<T> {
    fn max_message(&mut self) -> usize {
        self.0.get_mut().max_message()
    }

    fn send_control(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.get_mut().send_by(message, deadline)
    }

    fn recv_control(&mut self, deadline: Deadline) -> Result<Vec<u8>> {
        self.0.get_mut().recv_by(deadline).map(<[u8]>::to_vec)
    }

    fn run(&mut self, task: Task<'_>, traffic: &mut Traffic) -> Result<(), Fault> {
        match traffic.shape.workload {
            Workload::Json => json::run(&mut self.0, task, traffic),
            _ => timed::run(self.0.get_mut(), task, traffic),
        }
    }
}

/// The [`Wire`] of a connection's halves.
pub(crate) fn split(connection: impl Transport) -> Result<Box<dyn Wire>> {
    let info = connection.info();
    let (sender, receiver) = Typed::new(connection, Json).split()?;
    Ok(Box::new(Halves { sender, receiver, info }))
}

impl Wire for Halves {
    fn max_message(&mut self) -> usize {
        self.sender.get_mut().max_message()
    }

    fn send_control(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.sender.get_mut().send_by(message, deadline)
    }

    fn recv_control(&mut self, deadline: Deadline) -> Result<Vec<u8>> {
        self.receiver.get_mut().recv_by(deadline).map(<[u8]>::to_vec)
    }

    fn run(&mut self, task: Task<'_>, traffic: &mut Traffic) -> Result<(), Fault> {
        match traffic.shape.workload {
            Workload::Json => json::run(self, task, traffic),
            _ => timed::run(self, task, traffic),
        }
    }
}
