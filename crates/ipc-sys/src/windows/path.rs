//! Listening at a path.
//!
//! The path is a small file, the *card*, that names a loopback TCP port and a secret. Only its
//! owner can read it, and Windows deletes it when the listener goes, after a crash too. A client
//! starts with the secret and its process id, and anybody else is dropped.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::os::windows::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{process, thread};

use ipc_core::{Deadline, Error, Result};
use windows_sys::Win32::Foundation::ERROR_SHARING_VIOLATION;
use windows_sys::Win32::Storage::FileSystem::FILE_SHARE_READ;

use super::pass::Secret;
use super::socket::Origin;
use super::{Socket, private_file};

const MAGIC: [u8; 8] = *b"IPCTCARD";
/// How long a deleted card may keep its name, because a client still has it open.
const DELETION: Duration = Duration::from_millis(100);
/// How long one attempt to connect lasts. Windows takes seconds to report a refusal.
const ATTEMPT: Duration = Duration::from_millis(100);

struct Card {
    port: u16,
    secret: Secret,
}

impl Card {
    fn encode(&self) -> Vec<u8> {
        [&MAGIC[..], &self.port.to_le_bytes(), &self.secret].concat()
    }

    /// The card in `file`, or `None` if it holds anything else.
    fn read(file: File) -> io::Result<Option<Self>> {
        let mut bytes = Vec::new();
        file.take(64).read_to_end(&mut bytes)?;
        let fields = bytes.strip_prefix(&MAGIC).and_then(<[u8]>::split_first_chunk);
        Ok(fields.and_then(|(port, secret)| {
            Some(Self { port: u16::from_le_bytes(*port), secret: secret.try_into().ok()? })
        }))
    }
}

/// A card that is deleted on drop.
#[derive(Debug)]
pub struct PathClaim {
    path: PathBuf,
    _card: File,
}

impl PathClaim {
    /// Listens at `address`, which only its owner may then connect to.
    pub fn listen(address: &Path, group: Option<u32>) -> Result<(Socket, Self)> {
        if group.is_some() {
            return Err(Error::unsupported("Windows has no Unix groups; leave out `group`"));
        }
        claim(address).map_err(|cause| {
            let reason = match cause.kind() {
                ErrorKind::NotFound => {
                    "its folder does not exist, or it has more than 259 characters; check the path"
                }
                ErrorKind::AlreadyExists => {
                    "a file that is not a listener's is there; remove it, or choose another path"
                }
                ErrorKind::InvalidInput => "it is not a file path; use one such as app.sock",
                _ => return Error::at_address("listen at", address.display(), cause),
            };
            Error::invalid_address(address.display(), reason)
        })
    }

    /// The absolute path.
    pub fn path(&self) -> &Path {
        &self.path
    }
}

fn claim(address: &Path) -> io::Result<(Socket, PathClaim)> {
    let path = std::path::absolute(address)?;
    // The standard library keys its hashers from the system's random source.
    let random = |n: u8| u128::from(RandomState::new().hash_one(n));
    let secret = ((random(0) << 64) | random(1)).to_le_bytes();
    let anywhere = (Ipv4Addr::LOCALHOST, 0).into();
    let (socket, bound) = super::tcp::listen_as(Origin::Listener(secret), anywhere, None)?;
    let card = Card { port: bound.port(), secret };
    let mut file = create(&path)?;
    file.write_all(&card.encode())?;
    Ok((socket, PathClaim { path, _card: file }))
}

fn create(path: &Path) -> io::Result<File> {
    if path.is_dir() {
        return Err(ErrorKind::AlreadyExists.into());
    }
    let deadline = Deadline::after(DELETION);
    loop {
        let outcome = private_file(path).or_else(|cause| match cause.kind() {
            ErrorKind::AlreadyExists => remove_dead(path).and_then(|()| private_file(path)),
            _ => Err(cause),
        });
        match outcome {
            Err(cause) if cause.raw_os_error() == Some(ERROR_SHARING_VIOLATION as i32) => {
                return Err(ErrorKind::AddrInUse.into());
            }
            // A card that is being deleted denies access, and a rival may have just replaced one.
            Err(cause)
                if matches!(
                    cause.kind(),
                    ErrorKind::PermissionDenied | ErrorKind::AlreadyExists
                ) && !deadline.has_passed() =>
            {
                thread::sleep(Duration::from_millis(1));
            }
            outcome => return outcome,
        }
    }
}

/// Removes a card that a power cut has left. A live one can be neither opened without write sharing
/// nor removed.
fn remove_dead(path: &Path) -> io::Result<()> {
    let opened = File::options().read(true).share_mode(FILE_SHARE_READ).open(path);
    let removed = opened.and_then(Card::read).and_then(|card| match card {
        Some(_) => fs::remove_file(path),
        None => Err(ErrorKind::AlreadyExists.into()),
    });
    removed.or_else(|cause| if cause.kind() == ErrorKind::NotFound { Ok(()) } else { Err(cause) })
}

/// Connects, waiting only a moment. `None` means that the listener's backlog is full.
pub fn dial(address: &Path) -> Result<Option<Socket>> {
    match try_connect(address) {
        Ok(socket) => Ok(Some(socket)),
        Err(cause) if cause.kind() == ErrorKind::TimedOut => Ok(None),
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            // Windows does not tell this from a folder that a listener has yet to make.
            if address.ancestors().skip(1).any(Path::is_file) {
                let reason = "part of it is not a folder; check the path";
                return Err(Error::invalid_address(address.display(), reason));
            }
            Err(Error::at_address("connect to", address.display(), ErrorKind::ConnectionRefused))
        }
        Err(cause) => Err(Error::at_address("connect to", address.display(), cause)),
    }
}

fn try_connect(address: &Path) -> io::Result<Socket> {
    let card = if address.is_dir() { None } else { Card::read(File::open(address)?)? };
    let Card { port, secret } = card.ok_or(ErrorKind::ConnectionRefused)?;
    let mut stream = TcpStream::connect_timeout(&(Ipv4Addr::LOCALHOST, port).into(), ATTEMPT)?;
    stream.set_nodelay(true)?;
    stream.write_all(&[&secret[..], &process::id().to_le_bytes()].concat())?;
    Socket::new(stream.into(), Origin::Dialled { records_due: true.into() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Interest, wait_for};

    #[test]
    fn a_client_without_the_secret_is_not_heard() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.sock");
        let (listener, _claim) = PathClaim::listen(&path, None).unwrap();
        let card = Card::read(File::open(&path).unwrap()).unwrap().unwrap();
        let patience = Deadline::after(Duration::from_secs(30));
        let heard = |secret: Secret| {
            let mut client = TcpStream::connect((Ipv4Addr::LOCALHOST, card.port)).unwrap();
            client.write_all(&[&secret[..], &[0; 4], b"hello"].concat()).unwrap();
            wait_for(&listener, Interest::Recv, patience).unwrap();
            listener.accept().unwrap().unwrap().recv_by(&mut [0; 16], patience).unwrap()
        };
        assert_eq!(heard(card.secret), Some(5));
        assert_eq!(heard(card.secret.map(|byte| !byte)), Some(0));
    }

    #[test]
    fn a_card_that_nobody_holds_is_replaced() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app.sock");
        fs::write(&path, Card { port: 0, secret: [0; 16] }.encode()).unwrap();
        drop(PathClaim::listen(&path, None).unwrap());
        assert!(!path.exists());
    }
}
