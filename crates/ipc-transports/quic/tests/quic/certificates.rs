//! A client connects only to a listener that it can verify, and says why not.

use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use ipc_transport_quic::{Error, Listener, Options, Quic, Result, Transport};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tempfile::TempDir;

pub const TESTS: &[(&str, fn())] = &[
    ("the_users_certificates_are_verified", the_users_certificates_are_verified),
    (
        "a_listener_that_nobody_vouches_for_is_refused",
        a_listener_that_nobody_vouches_for_is_refused,
    ),
    ("a_missing_or_wrong_file_is_named", a_missing_or_wrong_file_is_named),
    ("beyond_loopback_certificates_are_required", beyond_loopback_certificates_are_required),
];

/// Writes a new authority to `folder`, with a certificate from it for `host`.
pub fn issue(folder: &Path, host: &str) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params.distinguished_name.push(DnType::CommonName, "test authority");
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    let key = KeyPair::generate().unwrap();
    let params = CertificateParams::new([host.to_owned()]).unwrap();
    let certificate = params.signed_by(&key, &authority).unwrap();
    fs::write(folder.join("ca.pem"), authority.pem()).unwrap();
    fs::write(folder.join("cert.pem"), certificate.pem()).unwrap();
    fs::write(folder.join("key.pem"), key.serialize_pem()).unwrap();
}

fn folder_for(host: &str) -> (TempDir, Options) {
    let folder = TempDir::new().unwrap();
    issue(folder.path(), host);
    let options = Options::default().certificates(folder.path());
    (folder, options.connect_timeout(Duration::from_secs(30)))
}

/// Connects a client to a new listener, and returns what the listener says first.
fn meet(listening: &Options, connecting: &Options) -> Result<Vec<u8>> {
    let mut listener = Quic::listen("127.0.0.1:0", listening)?;
    let (address, done) = (listener.endpoint().address().to_owned(), AtomicBool::new(false));
    thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                if let Ok(mut client) = listener.accept_timeout(Duration::from_millis(10)) {
                    client.send(b"welcome").unwrap();
                }
            }
        });
        let outcome = Quic::connect(address, connecting).and_then(|mut s| Ok(s.recv()?.to_vec()));
        done.store(true, Ordering::Relaxed);
        outcome
    })
}

#[track_caller]
fn expect_words<T: std::fmt::Debug>(outcome: Result<T>, words: &[&str]) {
    let text = outcome.unwrap_err().to_string();
    assert!(words.iter().all(|word| text.contains(word)), "{text:?} lacks one of {words:?}");
}

fn the_users_certificates_are_verified() {
    let (_folder, ours) = folder_for("127.0.0.1");
    assert_eq!(meet(&ours, &ours).unwrap(), b"welcome");

    let (_folder, other_authority) = folder_for("127.0.0.1");
    expect_words(meet(&other_authority, &ours), &["verify the listener", "ca.pem"]);
    let (_folder, other_host) = folder_for("elsewhere.invalid");
    expect_words(meet(&other_host, &other_host), &["verify the listener", "127.0.0.1"]);
    expect_words(meet(&Options::default(), &ours), &["verify the listener"]);
}

fn a_listener_that_nobody_vouches_for_is_refused() {
    // Its certificate would pass if it were trusted, but it is not in the temporary folder.
    let folder = TempDir::new().unwrap();
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    fs::write(folder.path().join("cert.pem"), made.cert.pem()).unwrap();
    fs::write(folder.path().join("key.pem"), made.signing_key.serialize_pem()).unwrap();
    let outcome = meet(&Options::default().certificates(folder.path()), &Options::default());
    expect_words(outcome, &["listener of this user", "Options::certificates"]);
}

fn a_missing_or_wrong_file_is_named() {
    let (other, _) = folder_for("127.0.0.1");
    for name in ["cert.pem", "key.pem", "ca.pem"] {
        let (folder, options) = folder_for("127.0.0.1");
        let path = folder.path().join(name);
        fs::write(&path, "not PEM").unwrap();
        expect_words(meet(&options, &options), &[path.to_str().unwrap(), "PEM"]);
        fs::remove_file(&path).unwrap();
        expect_words(meet(&options, &options), &[path.to_str().unwrap()]);
        fs::copy(other.path().join(name), &path).unwrap();
        expect_words(meet(&options, &options), &[name]);
    }
}

fn beyond_loopback_certificates_are_required() {
    let error = Quic::listen("0.0.0.0:0", &Options::default()).unwrap_err();
    assert!(matches!(error, Error::InvalidAddress { .. }), "{error}");
    assert!(error.to_string().contains("Options::certificates"), "{error}");
}
