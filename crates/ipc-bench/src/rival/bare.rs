//! The bare loops: each transport's mechanism with no trait, framing, deadline or connection.
//!
//! A loop knows the size of its messages, and writes and checks the same bytes as a transport's.

mod design;
#[cfg(all(target_os = "linux", feature = "all"))]
mod iceoryx;
#[cfg(target_os = "linux")]
pub(super) mod kernel;
#[cfg(target_os = "linux")]
mod memory;
#[cfg(target_os = "linux")]
mod tokio_socket;
#[cfg(target_os = "linux")]
mod turns;

use std::io;

use ipc_consumer::wire::Wire;

pub use self::design::Design;
pub(crate) use self::design::{DESIGNS, Layout};
use super::control::Pipes;
use super::end::End;

#[cfg(target_os = "linux")]
pub(super) fn open(end: End, layout: Layout, control: Pipes) -> io::Result<Box<dyn Wire>> {
    use self::design::Mechanism;

    Ok(control.beside_loop(match layout.mechanism {
        #[cfg(feature = "all")]
        Mechanism::Iceoryx2 => iceoryx::open(end, layout)?,
        Mechanism::SharedMemory => memory::open(end, layout)?,
        Mechanism::Tokio => tokio_socket::open(end, layout)?,
        _ => kernel::open(end, layout)?,
    }))
}

#[cfg(not(target_os = "linux"))]
pub(super) fn open(_: End, _: Layout, _: Pipes) -> io::Result<Box<dyn Wire>> {
    Err(io::ErrorKind::Unsupported.into())
}
