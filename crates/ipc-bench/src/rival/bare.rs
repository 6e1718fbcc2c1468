//! The bare loops: each transport's mechanism with no trait, framing, deadline or connection.
//!
//! A loop plays plain ping-pong, on Linux. It knows the size of its messages, and writes and checks
//! the same bytes as a transport's. Which way to write it is fastest depends on the machine and the
//! size, so a family such as `-m bare_pipe` runs every style, and the fastest counts.
//!
//! | Family | Compared with | Styles |
//! |---|---|---|
//! | `bare_pipe` | `stdin_stdout`, `named_pipe` | `plain`, `polled`, `untuned`, `pieces` |
//! | `bare_tcp` | `tcp_nodelay` | `plain`, `polled`, `untuned`, `pieces` |
//! | `bare_unix_stream` | `unix_stream` | `plain`, `polled`, `one_way`, `untuned`, `pieces` |
//! | `bare_unix_datagram` | `unix_datagram` | `plain`, `polled`, `one_way`, `pieces` |
//! | `bare_udp` | `udp` | `plain`, `polled`, `one_way` |
//! | `bare_iceoryx2` | `iceoryx2` | `plain`, `loan_ahead` |
//! | `bare_shared_memory` | `shared_memory` | `plain`, `apart`, `paused` |
//! | `bare_tokio` | `--async` | `untuned`, which is tokio's own `UnixStream` |
//!
//! Each style changes one thing from `plain`:
//!
//! - `polled` spins in `poll`, and then reads.
//! - `untuned` keeps the kernel's buffer sizes.
//! - `pieces` writes 64 KB at a time.
//! - `one_way` has a pair of sockets for each direction.
//! - `loan_ahead` borrows the next sample while the peer works.
//! - `apart` gives each flag a cache line.
//! - `paused` pauses before it polls.
//!
//! A bare loop waits with `spin` or `block`. Those over shared memory and the `polled` ones only
//! spin, and `bare_tokio` always sleeps in the reactor.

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
