//! A topic's folder: who may use it, who is in it, and removing the files of dead members.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::os::unix::fs::{
    DirBuilderExt, FileTypeExt, MetadataExt, PermissionsExt, chown, lchown, symlink,
};
use std::path::{Path, PathBuf};

use ipc_core::{Error, Options, Result};
use ipc_sys::fork::Owner;
use ipc_sys::{self as sys, AbstractName, Socket};
use rustix::io::Errno;
use rustix::process::{Pid, geteuid, test_kill_process};

use super::message_type::MessageType;
use super::name::Name;

/// The mode of a folder that a group shares. Its set-group-id bit tells members to admit that
/// group.
const SHARED: u32 = 0o2770;

#[derive(Clone, Debug)]
pub(crate) struct Folder {
    path: PathBuf,
    owner: u32,
    /// The group that shares it, if one does.
    group: Option<u32>,
}

fn failure(action: &str, path: &Path, cause: io::Error) -> Error {
    let invalid = |reason| Error::invalid_address(path.display(), reason);
    match cause.kind() {
        ErrorKind::AlreadyExists | ErrorKind::NotADirectory => {
            invalid("a topic is a folder, and a file is in the way; choose another path")
        }
        ErrorKind::InvalidInput => {
            invalid("it is not a folder's path; use one such as topics/pose")
        }
        ErrorKind::NotFound => invalid("its folder does not exist; open the topic to make it"),
        ErrorKind::PermissionDenied => Error::permission_denied(
            path.display(),
            "every member must be able to write to a topic's folder; run as its owner, or have the \
             first member admit your group with `Options::group`",
        ),
        _ => Error::io(format_args!("{action} {}", path.display()), cause),
    }
}

fn create(path: &Path, group: Option<u32>) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    match DirBuilder::new().mode(0o700).create(path) {
        Err(cause) if cause.kind() == ErrorKind::AlreadyExists => return Ok(()),
        outcome => outcome?,
    }
    if let Some(Err(cause)) = group.map(|group| chown(path, None, Some(group))) {
        fs::remove_dir(path)?;
        return Err(io::Error::other(format!("cannot admit its group ({cause}); join that first")));
    }
    fs::set_permissions(path, Permissions::from_mode(if group.is_some() { SHARED } else { 0o700 }))
}

impl Folder {
    /// Opens the folder, and creates it if it is missing.
    pub(crate) fn open(path: &Path, options: &Options) -> Result<Self> {
        if AbstractName::of(path.as_os_str(), options).is_some() {
            return Err(Error::unsupported(
                "a topic is a folder, and has no abstract name; use a path",
            ));
        }
        if !path.is_dir() {
            let made =
                std::path::absolute(path).and_then(|path| create(&path, options.get_group()));
            made.map_err(|cause| failure("make the folder", path, cause))?;
        }
        Self::find(path)
    }

    /// Opens a folder that exists.
    pub(crate) fn find(path: &Path) -> Result<Self> {
        let find = || {
            let (path, metadata) = (std::path::absolute(path)?, fs::metadata(path)?);
            let group = (metadata.mode() & SHARED == SHARED).then_some(metadata.gid());
            let folder = Self { path, owner: metadata.uid(), group };
            if metadata.is_dir() { Ok(folder) } else { Err(ErrorKind::NotADirectory.into()) }
        };
        find().map_err(|cause| failure("examine", path, cause))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn path_of(&self, name: Name) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// Whether this user owns the folder or a group shares it. If so, a member's socket that denies
    /// access may only be new, with its permissions yet to be set.
    pub(crate) fn is_meant_for_us(&self) -> bool {
        self.group.is_some() || self.owner == geteuid().as_raw()
    }

    /// A member of a shared folder admits its group, unless it names another.
    pub(crate) fn widen(&self, options: Options) -> Options {
        match options.get_group().or(self.group) {
            Some(group) => options.group(group),
            None => options,
        }
    }

    /// The members in the folder, including dead ones. Other files are ignored.
    pub(crate) fn members(&self) -> Result<Vec<Name>> {
        let mut names = Vec::new();
        let failed = |cause| failure("read the folder", &self.path, cause);
        for entry in fs::read_dir(&self.path).map_err(failed)? {
            let entry = entry.map_err(failed)?;
            let name = entry.file_name().to_str().and_then(Name::parse);
            names.extend(name.filter(|_| entry.file_type().is_ok_and(|it| it.is_socket())));
        }
        Ok(names)
    }

    /// A member's type is the text of a symbolic link, which is written and read in one step.
    fn type_path(&self, name: Name) -> PathBuf {
        self.path_of(name).with_extension("type")
    }

    pub(crate) fn type_of(&self, name: Name) -> Option<MessageType> {
        MessageType::decode(fs::read_link(self.type_path(name)).ok()?.to_str()?)
    }

    /// Removes the files of a member if it is dead, and says whether it has.
    fn sweep(&self, name: Name) -> bool {
        let is_removed = sys::remove_if_abandoned(&self.path_of(name));
        // Most members have no type.
        let _ = is_removed.then(|| fs::remove_file(self.type_path(name)));
        is_removed
    }

    /// Removes the lock and type files of a member that has no socket, because it was killed while
    /// its socket was being made or removed. With no socket to test, only its process id shows that
    /// it is dead.
    fn sweep_orphans(&self) {
        for entry in fs::read_dir(&self.path).into_iter().flatten().flatten() {
            let file = entry.file_name().into_string().unwrap_or_default();
            let stem = file.strip_suffix(".sock.lock").or(file.strip_suffix(".type"));
            let Some(name) = stem.and_then(|stem| Name::parse(&format!("{stem}.sock"))) else {
                continue;
            };
            let pid = name.pid.try_into().ok().and_then(Pid::from_raw);
            if pid.map(test_kill_process) == Some(Err(Errno::SRCH)) && !self.path_of(name).exists()
            {
                let _ = fs::remove_file(entry.path());
            }
        }
    }

    /// Announces the type of a member that is about to listen.
    pub(crate) fn seat(&self, name: Name, message_type: Option<&MessageType>) -> Result<Seat> {
        if let Some(message_type) = message_type {
            let (len, most) = (message_type.name.len(), MessageType::LONGEST_NAME);
            if len > most || message_type.name.contains('\0') {
                return Err(Error::unsupported(format_args!(
                    "a type's name holds up to {most} bytes and no NUL, and this has {len}; \
                     choose another with `MessageType::new`"
                )));
            }
            symlink(message_type.encode(), self.type_path(name))
                .map_err(|cause| failure("write to", &self.path, cause))?;
        }
        Ok(Seat {
            folder: self.clone(),
            name,
            message_type: message_type.cloned(),
            maker: Owner::new(),
        })
    }
}

/// A member's place in a folder. Drop it after the member's socket.
#[derive(Debug)]
pub(crate) struct Seat {
    pub(crate) folder: Folder,
    name: Name,
    message_type: Option<MessageType>,
    maker: Owner,
}

impl Seat {
    pub(crate) fn name(&self) -> Name {
        self.name
    }

    /// Where its socket goes.
    pub(crate) fn path(&self) -> PathBuf {
        self.folder.path_of(self.name)
    }

    /// If this is root in another user's folder, returns that user, whose members must be able to
    /// connect to this member's socket.
    fn host(&self) -> Option<u32> {
        Some(self.folder.owner).filter(|&owner| owner != 0 && geteuid().is_root())
    }

    /// Lists the other members, and removes dead ones. Call it once this member's socket listens.
    /// Fails if a live member has another type.
    pub(crate) fn look_around(&self) -> Result<Vec<Name>> {
        let given = self.host().map_or(Ok(()), |host| lchown(self.path(), Some(host), None));
        given.map_err(|cause| failure("hand over", &self.path(), cause))?;
        let mut others = self.folder.members()?;
        others.retain(|&name| name != self.name && !self.folder.sweep(name));
        let Some(ours) = &self.message_type else { return Ok(others) };
        for &name in &others {
            let theirs = self.folder.type_of(name).filter(|theirs| theirs != ours);
            if let Some(theirs) = theirs.filter(|_| !sys::is_abandoned(&self.folder.path_of(name)))
            {
                return Err(Error::codec(format_args!(
                    "process {} uses the topic {} for {theirs}, and this one for {ours}",
                    name.pid,
                    self.folder.path.display()
                )));
            }
        }
        Ok(others)
    }

    /// Whether the peer on `socket` could have connected to this member's socket.
    pub(crate) fn admits(&self, socket: &Socket, options: &Options) -> bool {
        let peer = socket.peer_credentials();
        sys::trusts_user(peer)
            || peer.is_some_and(|peer| Some(peer.uid) == self.host())
            || options.get_group().is_some_and(|group| sys::is_in_group(socket.as_fd(), group))
    }
}

impl Drop for Seat {
    /// What cannot be removed is left to the next member.
    fn drop(&mut self) {
        if !self.maker.is_here() {
            return;
        }
        let _ =
            self.message_type.as_ref().map(|_| fs::remove_file(self.folder.type_path(self.name)));
        for name in self.folder.members().unwrap_or_default() {
            self.folder.sweep(name);
        }
        self.folder.sweep_orphans();
    }
}
