//! A certificate that a listener made for itself holds whatever the date is.
//!
//! This program has its own `clock_gettime`, so a copy of it can have any date while the machine's
//! clock stays as it is.

#![allow(unsafe_code)]

use std::process::Command;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;
use std::{env, thread};

use ipc_transport_quic::{Listener, Options, Quic, QuicUnix, Result, Transport};
use tempfile::TempDir;

pub const TESTS: &[(&str, fn())] = &[("any_date_will_do", any_date_will_do)];

/// In the environment of the copy: its date, in seconds since 1970.
pub const DATE: &str = "IPC_TEST_DATE";

static SECONDS: AtomicI64 = AtomicI64::new(0);

/// # Safety
/// `time` can be written to.
#[unsafe(no_mangle)]
unsafe extern "C" fn clock_gettime(clock: libc::clockid_t, time: *mut libc::timespec) -> i32 {
    // SAFETY: the caller's promise, and the kernel has filled `time` in if it reports success.
    unsafe {
        let outcome = libc::syscall(libc::SYS_clock_gettime, clock, time);
        if outcome == 0 && clock == libc::CLOCK_REALTIME && SECONDS.load(Relaxed) != 0 {
            (*time).tv_sec = SECONDS.load(Relaxed);
        }
        outcome as i32
    }
}

fn any_date_will_do() {
    // Early in 1970, and in the year 5138.
    for seconds in ["5", "100000000000"] {
        let output = Command::new(env::current_exe().unwrap()).env(DATE, seconds).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}

pub fn play(seconds: &str) {
    SECONDS.store(seconds.parse().unwrap(), Relaxed);
    assert_eq!(SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs().to_string(), seconds);
    let folder = TempDir::new().unwrap();
    meet::<Quic>("127.0.0.1:0", Options::default()).unwrap();
    meet::<QuicUnix>(folder.path().join("socket").to_str().unwrap(), Options::default()).unwrap();

    // The user's own certificates keep their dates.
    crate::certificates::issue(folder.path(), "127.0.0.1");
    let error = meet::<Quic>("127.0.0.1:0", Options::default().certificates(folder.path()));
    assert!(error.as_ref().unwrap_err().to_string().contains("clock"), "{error:?}");
}

fn meet<T: Transport + 'static>(address: &str, options: Options) -> Result<()>
where
    T::Listener: Send,
{
    let mut listener = T::listen(address, &options)?;
    let address = listener.endpoint().address().to_owned();
    let server = thread::spawn(move || {
        let mut client = listener.accept().unwrap();
        drop(listener);
        client.send(b"welcome").unwrap();
    });
    assert_eq!(T::connect(address, &options)?.recv()?, b"welcome");
    server.join().unwrap();
    Ok(())
}
