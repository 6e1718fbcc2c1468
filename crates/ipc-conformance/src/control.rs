//! The socket over which a case directs a peer: one JSON value to a line.

use std::io::{BufRead, BufReader, Write};

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sys::ControlStream;

pub(crate) struct Control(BufReader<ControlStream>);

impl Control {
    pub(crate) fn new(stream: ControlStream) -> Self {
        Self(BufReader::new(stream))
    }

    pub(crate) fn write(&mut self, value: &impl Serialize) {
        let line = serde_json::to_string(value).expect("JSON") + "\n";
        self.0.get_mut().write_all(line.as_bytes()).expect("the other process has ended");
    }

    /// The next value, or `None` once the other process has ended.
    pub(crate) fn read<T: DeserializeOwned>(&mut self) -> Option<T> {
        let mut line = String::new();
        self.0.read_line(&mut line).ok().filter(|&len| len > 0)?;
        Some(serde_json::from_str(&line).expect("JSON"))
    }
}
