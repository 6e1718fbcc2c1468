//! Setting a connection up. The listener makes the memory, and the client checks it.

use ipc_core::{Error, Result};
use ipc_transport_support::bell::Bells;
use ipc_transport_support::rendezvous::{Arrival, Detail, Role, Session};
use ipc_transport_support::sys::{self, Mapping};

use crate::channel::Channel;
use crate::layout::Geometry;
use crate::region::Region;

pub(crate) fn host(arrival: Arrival) -> Result<Channel> {
    let limit = arrival.max_message();
    let geometry = geometry(limit)?;
    let (mapping, memory) = Mapping::create(geometry.size())?;
    let region = Region::new(mapping.into(), geometry, Role::Host as usize);
    let bells = Bells::host(arrival, Detail::default(), &[sys::borrow(&memory)])?;
    Ok(Channel::new(region, limit, bells.send, bells.recv))
}

pub(crate) fn join(mut session: Session) -> Result<Channel> {
    let limit = session.max_message;
    let geometry = geometry(limit)?;
    let mapping = Mapping::open(&session.take_handle()?, geometry.size())?;
    let region = Region::new(mapping.into(), geometry, Role::Guest as usize);
    let bells = Bells::join(session)?;
    Ok(Channel::new(region, limit, bells.send, bells.recv))
}

fn geometry(limit: usize) -> Result<Geometry> {
    Geometry::new(limit).ok_or_else(|| {
        Error::unsupported(format_args!(
            "messages of {limit} bytes do not fit this address space; lower `Options::max_message`"
        ))
    })
}
