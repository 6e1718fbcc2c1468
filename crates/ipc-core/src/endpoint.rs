//! A transport's name together with an address.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::path::Path;
use std::str::FromStr;

use crate::Error;

/// Where a listener can be reached, written `NAME:ADDRESS`.
///
/// ```
/// let endpoint: ipc_core::Endpoint = "tcp_nodelay:127.0.0.1:7000".parse()?;
/// assert_eq!(endpoint.transport(), "tcp_nodelay");
/// assert_eq!(endpoint.address(), "127.0.0.1:7000");
/// # Ok::<(), ipc_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Endpoint {
    transport: String,
    address: OsString,
}

impl Endpoint {
    /// The endpoint of the transport with this name at this address.
    pub fn new(transport: impl Into<String>, address: impl Into<OsString>) -> Self {
        Self { transport: transport.into(), address: address.into() }
    }

    /// The transport's name.
    pub fn transport(&self) -> &str {
        &self.transport
    }

    /// The address, as that transport's `connect` takes it.
    pub fn address(&self) -> &OsStr {
        &self.address
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.transport, Path::new(&self.address).display())
    }
}

impl FromStr for Endpoint {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        match text.split_once(':') {
            Some((transport, address)) if !transport.is_empty() => {
                Ok(Self::new(transport, address))
            }
            _ => Err(Error::invalid_address(
                format_args!("{text:?}"),
                "write it as NAME:ADDRESS, such as shm_ring:app.sock or tcp_nodelay:127.0.0.1:7000",
            )),
        }
    }
}
