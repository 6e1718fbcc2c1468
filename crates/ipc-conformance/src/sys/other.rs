//! Platforms with no Unix sockets and no process groups.

use std::io;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command};

pub(crate) const TEMP_VARIABLE: &str = "TMP";

pub(crate) type ControlStream = TcpStream;

pub(crate) struct ControlListener(TcpListener);

impl ControlListener {
    pub(crate) fn bind(_home: &Path) -> io::Result<Self> {
        TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).map(Self)
    }

    pub(crate) fn address(&self) -> String {
        self.0.local_addr().expect("a bound socket").to_string()
    }

    pub(crate) fn accept(&self) -> io::Result<TcpStream> {
        without_delay(self.0.accept()?.0)
    }
}

pub(crate) fn connect_control(address: &str) -> io::Result<TcpStream> {
    without_delay(TcpStream::connect(address)?)
}

fn without_delay(stream: TcpStream) -> io::Result<TcpStream> {
    stream.set_nodelay(true).map(|()| stream)
}

/// They cannot be counted here.
pub(crate) fn descriptors() -> usize {
    0
}

pub(crate) fn start_group(command: &mut Command) -> io::Result<Child> {
    command.spawn()
}

pub(crate) fn has_ended(child: &mut Child) -> bool {
    !matches!(child.try_wait(), Ok(None))
}

/// Kills the one process. Its peers end when their control sockets close.
pub(crate) fn kill_group(child: &mut Child) {
    let _ = child.kill();
}
