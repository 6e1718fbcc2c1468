//! A transport's way to broadcast: a connection and a copy for each subscriber.

use std::ffi::OsString;
use std::fs;

use ipc_consumer::Fault;
use ipc_consumer::open::endpoint;
use ipc_consumer::series::Series;
use ipc_core::{AddressKind, Error, Listener, Transport};

use super::ends::{Method, Publish, Setup, Subscribe};
use crate::measure::failure::OPENING;

/// The file in which the publisher leaves the `HOST:PORT` that it has bound.
const BOUND: &str = "bound";

pub(super) struct Connections<T>(Vec<T>);

struct Connection<T>(T);

/// The address for `T` to use. Unless that is a path, it is the one that `host_port` gives.
fn address<T: Transport>(
    setup: &Setup,
    host_port: impl FnOnce() -> ipc_core::Result<String>,
) -> ipc_core::Result<OsString> {
    let info = setup.subject.info().map_err(Error::unsupported)?;
    let address: OsString = match info.address {
        AddressKind::Path => setup.folder.join("bench.sock").into(),
        _ => host_port()?.into(),
    };
    Ok(if T::INFO.address == AddressKind::Endpoint { endpoint(&info, &address) } else { address })
}

impl<T: Transport> Method for Connections<T> {
    type Publisher = Self;

    fn publisher(
        setup: &Setup,
        listening: impl FnOnce() -> ipc_core::Result<()>,
    ) -> Result<Self::Publisher, Fault> {
        let address = address::<T>(setup, || Ok("127.0.0.1:0".into()))?;
        let mut listener = T::listen(address, &setup.options())?;
        fs::write(setup.folder.join(BOUND), listener.endpoint().address().as_encoded_bytes())
            .map_err(|cause| Error::io("note the publisher's address", cause))?;
        listening()?;
        let accepted = (0..setup.subscribers).map(|_| listener.accept_timeout(OPENING));
        Ok(Self(accepted.collect::<Result<_, _>>()?))
    }

    fn subscriber(setup: &Setup) -> Result<impl Subscribe, Fault> {
        let address = address::<T>(setup, || {
            fs::read_to_string(setup.folder.join(BOUND))
                .map_err(|cause| Error::io("read the publisher's address", cause))
        })?;
        Ok(Connection(T::connect(address, &setup.options())?))
    }
}

impl<T: Transport> Publish for Connections<T> {
    #[inline(always)]
    fn publish(&mut self, series: &mut Series) -> Result<(), Fault> {
        let message = series.stamped();
        Ok(self.0.iter_mut().try_for_each(|subscriber| subscriber.send(message))?)
    }
}

impl<T: Transport> Subscribe for Connection<T> {
    #[inline(always)]
    fn check_next(&mut self, check: impl FnOnce(&[u8]) -> Result<(), Fault>) -> Result<(), Fault> {
        check(self.0.recv()?)
    }
}
