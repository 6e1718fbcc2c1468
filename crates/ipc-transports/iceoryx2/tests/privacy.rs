//! A client maps its files before it knows who listens.

#![cfg(target_os = "linux")]

use std::fs;
use std::os::unix::fs::MetadataExt;

use ipc_transport_iceoryx2::{Iceoryx2, Options, Transport};

/// The modes of the files in `/dev/shm` that this process has mapped.
fn mapped_modes() -> Vec<u32> {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let paths = maps.split_whitespace().filter(|word| word.starts_with("/dev/shm/ipct_"));
    paths.map(|path| fs::metadata(path).unwrap().mode()).collect()
}

#[test]
fn a_client_shares_its_files_with_a_group_only_if_it_trusts_its_peer() {
    let folder = tempfile::tempdir().unwrap();
    let options = Options::default().group(rustix::process::getegid().as_raw());
    // An abstract name has no file, so the client goes by its own `Options::group`.
    let name = format!("\0{}", folder.path().display());
    let _listener = Iceoryx2::listen(&name, &options).unwrap();
    for trusts in [false, true] {
        let mut client =
            Iceoryx2::start_connect(&name, &options.clone().trust_peer(trusts)).unwrap();
        assert!(client.try_finish().unwrap().is_none());
        let modes = mapped_modes();
        assert!(!modes.is_empty());
        assert!(modes.iter().all(|mode| (mode & 0o077 != 0) == trusts), "{modes:?}");
    }
}
