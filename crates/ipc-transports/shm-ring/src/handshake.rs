//! [`ShmRing`], and setting one up. The listener makes the memory, and the client checks it.

use ipc_core::{AddressKind, Error, Info, Options, Result};
use ipc_link::bell::Bells;
use ipc_link::rendezvous::{Arrival, Detail, Role, Session};
use ipc_link::{Connection, Rendezvous, UNSEALED};
use ipc_sys as sys;

use crate::channel::Channel;
use crate::layout::Geometry;
use crate::memory::Memory;
use crate::region::Region;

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
    type Halves = Channel;

    fn detail(options: &Options) -> Detail {
        detail(options.get_capacity())
    }

    fn host(arrival: Arrival) -> Result<Channel> {
        let terms = Terms::agree(arrival.session(), arrival.detail())?;
        let geometry = geometry(terms.limit, terms.capacity)?;
        let file = sys::create_memory(geometry.size())?;
        let memory = Memory::map(&file, geometry)?;
        let bells = Bells::host(arrival, detail(Some(terms.capacity)), &[sys::borrow(&file)])?;
        Ok(terms.open(memory, Role::Host, bells))
    }

    fn join(mut session: Session) -> Result<Channel> {
        let terms = Terms::agree(&session, session.detail)?;
        let file = session.take_handle()?;
        sys::check_sealed(&file)?;
        let laid_out_for = capacity_in(session.detail).unwrap_or(Options::DEFAULT_CAPACITY);
        let memory = Memory::map(&file, geometry(terms.limit, laid_out_for)?)?;
        Ok(terms.open(memory, Role::Guest, Bells::join(session)?))
    }
}

/// The `detail` of a hello. If byte 1 is 1, bytes 4 to 7 hold a capacity.
pub(crate) fn detail(capacity: Option<usize>) -> Detail {
    let capacity = capacity.map_or(0, |bytes| 1 << 8 | (bytes as u128) << 32);
    (u128::from_le_bytes(Bells::DETAIL) | capacity).to_le_bytes()
}

fn capacity_in(detail: Detail) -> Option<usize> {
    let bytes = (u128::from_le_bytes(detail) >> 32) as u32 as usize;
    (detail[1] != 0).then_some(bytes.min(Options::MESSAGE_CEILING))
}

/// The settings that result from the two hellos.
struct Terms {
    limit: usize,
    capacity: usize,
    trusts_peer: bool,
}

impl Terms {
    fn agree(session: &Session, theirs: Detail) -> Result<Self> {
        Bells::check_layout(theirs)?;
        let Session { max_message: limit, trusts_peer, .. } = *session;
        let capacity = match (session.options.get_capacity(), capacity_in(theirs)) {
            (Some(ours), theirs) => ours.min(theirs.unwrap_or(ours)),
            (None, Some(theirs)) if trusts_peer || theirs < Options::DEFAULT_CAPACITY => theirs,
            (None, _) => Options::DEFAULT_CAPACITY,
        };
        Ok(Self { limit, capacity, trusts_peer })
    }

    fn open(self, memory: Memory, role: Role, bells: Bells) -> Channel {
        let regions = Region::pair(memory, role as usize);
        let mut channel =
            Channel::new(regions, [bells.send, bells.recv], self.limit, self.capacity);
        if !self.trusts_peer {
            channel.distrust_peer();
        }
        channel
    }
}

fn geometry(limit: usize, capacity: usize) -> Result<Geometry> {
    Geometry::new(limit, capacity).ok_or_else(|| {
        Error::unsupported(format_args!(
            "messages of {limit} bytes and a capacity of {capacity} do not fit this address space; \
             lower `Options::max_message` or `Options::capacity`"
        ))
    })
}
