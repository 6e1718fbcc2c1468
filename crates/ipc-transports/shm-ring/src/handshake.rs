//! Setting a connection up. The listener makes the memory, and the client checks it.

use ipc_core::{Error, Result};
use ipc_link::bell::Bells;
use ipc_link::rendezvous::{Arrival, Detail, Role, Session};
use ipc_sys as sys;

use crate::channel::Channel;
use crate::layout::Geometry;
use crate::memory::Memory;
use crate::region::Region;

/// In the first byte of a hello's detail: this side knows marked words. A connection uses them if
/// both hellos say so.
const MARKS: u8 = 1;

/// The detail of this side's hello.
pub(crate) const CAPABILITIES: Detail = (MARKS as u128).to_le_bytes();

pub(crate) fn host(arrival: Arrival) -> Result<Channel> {
    let (limit, theirs) = (arrival.max_message(), arrival.detail());
    let trusts_peer = arrival.trusts_peer();
    let geometry = geometry(limit)?;
    let file = sys::create_memory(geometry.size())?;
    let memory = Memory::map(&file, geometry)?;
    let bells = Bells::host(arrival, CAPABILITIES, &[sys::borrow(&file)])?;
    Ok(channel(memory, Role::Host, bells, limit, theirs, trusts_peer))
}

pub(crate) fn join(mut session: Session) -> Result<Channel> {
    let (limit, theirs) = (session.max_message, session.detail);
    let trusts_peer = session.trusts_peer;
    let file = session.take_handle()?;
    sys::check_sealed(&file)?;
    let memory = Memory::map(&file, geometry(limit)?)?;
    Ok(channel(memory, Role::Guest, Bells::join(session)?, limit, theirs, trusts_peer))
}

fn channel(
    memory: Memory,
    role: Role,
    bells: Bells,
    limit: usize,
    theirs: Detail,
    trusts_peer: bool,
) -> Channel {
    let regions = Region::pair(memory, role as usize);
    let mut channel =
        Channel::new(regions, [bells.send, bells.recv], limit, theirs[0] & MARKS != 0);
    if !trusts_peer {
        channel.distrust_peer();
    }
    channel
}

fn geometry(limit: usize) -> Result<Geometry> {
    Geometry::new(limit).ok_or_else(|| {
        Error::unsupported(format_args!(
            "messages of {limit} bytes do not fit this address space; lower `Options::max_message`"
        ))
    })
}
