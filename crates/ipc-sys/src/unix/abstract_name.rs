//! Names in Linux's abstract namespace. They have no file and so no permissions, and each side
//! checks the other's credentials in their place.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use ipc_core::{Error, Options, Result};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix};
use rustix::process::geteuid;

use super::{Socket, flavour, users};

/// An abstract name, and the users whom this side accepts as peers there.
#[derive(Clone, Debug)]
pub struct AbstractName {
    name: Vec<u8>,
    owner: u32,
    group: Option<u32>,
}

impl AbstractName {
    /// The abstract name in `address`, or `None` if `address` is a path.
    pub fn of(address: &OsStr, options: &Options) -> Option<Self> {
        let (&first, name) = address.as_bytes().split_first()?;
        (first == 0 || first == b'@' && options.get_at_is_abstract()).then(|| Self {
            name: name.to_vec(),
            owner: geteuid().as_raw(),
            group: options.get_group(),
        })
    }

    /// The name as `ss` shows it.
    fn shown(&self) -> String {
        format!("@{}", String::from_utf8_lossy(&self.name).escape_debug())
    }

    fn address(&self) -> Result<SocketAddrUnix> {
        let Some(address) = flavour::abstract_address(&self.name) else {
            return Err(Error::unsupported("only Linux has abstract names; use a file path"));
        };
        address.map_err(|_| {
            let (len, most) = (self.name.len(), flavour::PATH_LIMIT);
            let reason = format!("it has {len} bytes, and a name holds {most}; shorten it");
            Error::invalid_address(self.shown(), reason)
        })
    }

    /// Listens at this name.
    pub fn listen(&self) -> Result<Socket> {
        let failed = |cause: std::io::Error| Error::at_address("listen at", self.shown(), cause);
        let address = self.address()?;
        let socket = flavour::stream_socket(AddressFamily::UNIX)
            .and_then(|socket| net::bind(&socket, &address).map(|()| socket));
        let socket = Socket::adopt(socket.map_err(|errno| failed(errno.into()))?)?;
        socket.listen().map_err(failed).map(|()| socket)
    }

    /// Connects without blocking. `None` means that the listener's backlog is full.
    pub fn dial(&self) -> Result<Option<Socket>> {
        let address = self.address()?;
        let socket = flavour::stream_socket(AddressFamily::UNIX)
            .and_then(|socket| net::connect(&socket, &address).map(|()| socket));
        match socket {
            Ok(socket) => {
                let socket = Socket::adopt(socket)?.ending_on_drop();
                self.check("listener", &socket).map(|()| Some(socket))
            }
            Err(Errno::AGAIN) => Ok(None),
            Err(errno) => Err(Error::at_address("connect to", self.shown(), errno)),
        }
    }

    /// Fails unless the peer on `socket`, a `"client"` or `"listener"`, is this user, root, or a
    /// member of the group.
    pub fn check(&self, role: &str, socket: &Socket) -> Result<()> {
        let uid = socket.peer_credentials().map(|peer| peer.uid);
        let is_member = |gid| users::is_in_group(socket.as_fd(), gid);
        if uid.is_some_and(|uid| uid == self.owner || uid == 0) || self.group.is_some_and(is_member)
        {
            return Ok(());
        }
        let advice = match uid {
            Some(uid) => format!(
                "the {role} runs as user {uid}; run both sides as one user, \
                 or give both a group that they share with `Options::group`"
            ),
            None => format!(
                "the {role}'s user is unknown in this user namespace; \
                 map it to another id than that of `nobody`, or use a path"
            ),
        };
        Err(Error::permission_denied(self.shown(), advice))
    }
}
