//! Who a peer is, and whether it is trusted.
//!
//! In a user namespace, every user who has no id there appears under one *overflow* id, usually
//! that of `nobody`. That id then names no one in particular, even if this process has it too.

use std::fs;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::sync::LazyLock;

use ipc_core::Credentials;
use rustix::process::geteuid;

use super::credentials;

static OVERFLOW_UID: LazyLock<u32> = LazyLock::new(|| overflow_id("uid"));
static OVERFLOW_GID: LazyLock<u32> = LazyLock::new(|| overflow_id("gid"));

fn overflow_id(kind: &str) -> u32 {
    let text = fs::read_to_string(format!("/proc/sys/kernel/overflow{kind}")).unwrap_or_default();
    text.trim().parse().unwrap_or(65_534)
}

/// Whether every user (`"uid"`) or group (`"gid"`) has an id of its own here.
fn maps_all(kind: &str) -> bool {
    let map = fs::read_to_string(format!("/proc/self/{kind}_map")).unwrap_or_default();
    !cfg!(target_os = "linux") || map.split_whitespace().eq(["0", "0", "4294967295"])
}

fn names_one_user(uid: u32) -> bool {
    uid == 0 || uid != *OVERFLOW_UID || maps_all("uid")
}

/// Who the peer of a Unix socket is, unless that is unknown.
pub(super) fn peer(socket: BorrowedFd<'_>) -> Option<Credentials> {
    credentials::peer_credentials(socket).filter(|peer| names_one_user(peer.uid))
}

/// Whether the peer of a Unix socket is known to be a member of the group `gid`.
pub fn is_in_group(socket: BorrowedFd<'_>, gid: u32) -> bool {
    let is_primary = credentials::peer_credentials(socket).is_some_and(|peer| peer.gid == gid);
    (gid != *OVERFLOW_GID || maps_all("gid"))
        && (is_primary || credentials::peer_has_group(socket, gid))
}

/// Whether `peer` is this process's user or root, either of whom could trace it anyway.
pub fn trusts_user(peer: Option<Credentials>) -> bool {
    peer.is_some_and(|peer| is_us_or_root(peer.uid))
}

/// Whether `handle` was made by this process's user or root. A listener's credentials are those of
/// whoever began to listen, such as a service manager, and what it makes for a client shows who it
/// is now.
pub fn trusts_maker(handle: &OwnedFd) -> bool {
    rustix::fs::fstat(handle).is_ok_and(|status| is_us_or_root(status.st_uid))
}

fn is_us_or_root(uid: u32) -> bool {
    uid == 0 || uid == geteuid().as_raw()
}
