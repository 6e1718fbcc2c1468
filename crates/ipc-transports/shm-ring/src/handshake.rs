//! [`ShmRing`], and setting one up. The listener makes the memory, and the client checks it.

use ipc_core::{AddressKind, Error, Info, Result};
use ipc_link::bell::Bells;
use ipc_link::rendezvous::{Arrival, Detail, Role, Session};
use ipc_link::{Connection, Rendezvous, UNSEALED};
use ipc_sys as sys;

use crate::channel::Channel;
use crate::layout::Geometry;
use crate::memory::Memory;
use crate::region::Region;

/// The version of the memory's layout, which is the first byte of a hello's detail.
const LAYOUT: u8 = 1;
/// The detail of this side's hello.
pub(crate) const DETAIL: Detail = (LAYOUT as u128).to_le_bytes();

/// A connection through shared memory. Its address is a file path.
pub type ShmRing = Connection<Ring>;

/// The mechanism of [`ShmRing`].
#[doc(hidden)]
#[derive(Debug)]
pub enum Ring {}

/// [`ShmRing`] for tokio.
///
/// ```
/// use ipc_transport_shm_ring::{AsyncShmRing, AsyncTransport, Error, Options};
///
/// async fn ping() -> Result<bool, Error> {
///     let mut server = AsyncShmRing::connect("app.sock", &Options::default()).await?;
///     server.send(b"ping").await?;
///     Ok(server.recv().await? == b"pong")
/// }
/// ```
#[cfg(feature = "tokio")]
pub type AsyncShmRing = ipc_link::prelude::Async<ShmRing>;

impl Rendezvous for Ring {
    const INFO: Info = Info::new(
        "shm_ring",
        "nameless shared memory: a shared cache line, rings, buffers that change hands",
        AddressKind::Path,
    )
    .exceptions(if sys::SEALS { &[] } else { &[UNSEALED] })
    .in_place()
    .pollable()
    .passes_fds()
    .never_cancelled(sys::BARE_SYSTEM_CALLS);
    const DETAIL: Detail = DETAIL;
    type Halves = Channel;

    fn host(arrival: Arrival) -> Result<Channel> {
        check_layout(arrival.detail())?;
        let (limit, trusts_peer) = (arrival.max_message(), arrival.trusts_peer());
        let geometry = geometry(limit)?;
        let file = sys::create_memory(geometry.size())?;
        let memory = Memory::map(&file, geometry)?;
        let bells = Bells::host(arrival, DETAIL, &[sys::borrow(&file)])?;
        Ok(channel(memory, Role::Host, bells, limit, trusts_peer))
    }

    fn join(mut session: Session) -> Result<Channel> {
        check_layout(session.detail)?;
        let (limit, trusts_peer) = (session.max_message, session.trusts_peer);
        let file = session.take_handle()?;
        sys::check_sealed(&file)?;
        let memory = Memory::map(&file, geometry(limit)?)?;
        Ok(channel(memory, Role::Guest, Bells::join(session)?, limit, trusts_peer))
    }
}

fn channel(memory: Memory, role: Role, bells: Bells, limit: usize, trusts_peer: bool) -> Channel {
    let regions = Region::pair(memory, role as usize);
    let mut channel = Channel::new(regions, [bells.send, bells.recv], limit);
    if !trusts_peer {
        channel.distrust_peer();
    }
    channel
}

fn check_layout(theirs: Detail) -> Result<()> {
    match theirs[0] {
        LAYOUT => Ok(()),
        other => Err(Error::protocol(format_args!(
            "the two sides have the layouts {other} and {LAYOUT} of shm_ring's memory; \
             rebuild both from one release"
        ))),
    }
}

fn geometry(limit: usize) -> Result<Geometry> {
    Geometry::new(limit).ok_or_else(|| {
        Error::unsupported(format_args!(
            "messages of {limit} bytes do not fit this address space; lower `Options::max_message`"
        ))
    })
}
