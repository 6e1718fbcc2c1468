//! What stands in for a listener, which the trait asks for and this transport lacks.

use ipc_core::{Deadline, Endpoint, Listener, Result};

use crate::StdinStdout;

/// No value of this type exists.
#[derive(Debug)]
pub enum StdinStdoutListener {}

impl Listener for StdinStdoutListener {
    type Transport = StdinStdout;

    fn endpoint(&self) -> &Endpoint {
        match *self {}
    }

    fn accept_by(&mut self, _: Deadline) -> Result<StdinStdout> {
        match *self {}
    }
}
