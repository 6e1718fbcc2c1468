//! POSIX shared memory objects that lose their name as soon as they are made.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};

use rustix::io::Errno;
use rustix::process::geteuid;
use rustix::shm::{self, Mode, OFlags};

/// An empty object that has no name, and so goes when its last user does.
pub fn unnamed_shared_memory() -> Result<File, Errno> {
    // macOS allows 31 bytes in a name.
    empty_object(&format!("/ipc-transport-{}", geteuid().as_raw()))
}

/// Creates an empty object. One name serves all of a user's connections, so each clears away what a
/// crash left there. A random name steps in whenever the usual one is taken.
fn empty_object(usual: &str) -> Result<File, Errno> {
    match unnamed_object(usual) {
        Err(Errno::EXIST) => {
            unnamed_object(&format!("/ipc-{:016x}", RandomState::new().hash_one(usual)))
        }
        outcome => outcome,
    }
}

/// Creates an empty object, and removes `name` whoever made it: its maker needs only a descriptor.
fn unnamed_object(name: &str) -> Result<File, Errno> {
    let flags = OFlags::CREATE | OFlags::EXCL | OFlags::RDWR;
    let object = shm::open(name, flags, Mode::RUSR | Mode::WUSR);
    // A name that stays is another user's, or is removed by the next call.
    let _ = shm::unlink(name);
    object.map(File::from)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_crash_left_is_cleared_away() {
        let name = format!("/ipc-test-{}", std::process::id());
        shm::open(&name, OFlags::CREATE | OFlags::RDWR, Mode::RUSR | Mode::WUSR).unwrap();
        empty_object(&name).unwrap();
        assert_eq!(shm::unlink(&name), Err(Errno::NOENT));
    }
}
