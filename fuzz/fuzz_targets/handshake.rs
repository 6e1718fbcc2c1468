//! Any bytes as a peer's hello, read as they trickle in.

#![no_main]

use ipc_core::{AddressKind, Error, Info, Options};
use ipc_link::rendezvous::Hello;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let options = Options::default();
    let ours = Hello::new(&Info::new("udp", "", AddressKind::HostPort), &options).unwrap();
    let mut refused = false;
    for len in 0..=bytes.len().min(Hello::SIZE + 1) {
        match ours.decode_peer(&bytes[..len]) {
            Ok(None) => assert!(len < Hello::SIZE && !refused),
            Ok(Some(theirs)) => {
                assert!(len >= Hello::SIZE && !refused);
                assert!(theirs.agreed_limit(&options) <= options.get_max_message());
                assert_eq!(ours.decode_peer(&theirs.encode()).unwrap(), Some(theirs));
            }
            Err(error) => {
                assert!(matches!(error, Error::Protocol { .. }));
                assert!(!error.to_string().contains(char::is_control));
                refused = true;
            }
        }
    }
});
