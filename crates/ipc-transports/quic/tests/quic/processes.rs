//! A peer in another process, which works elsewhere, is stopped or is killed; and a forked copy.

#![allow(unsafe_code)]

use std::process::Command;
use std::time::Duration;
use std::{env, fs};

use ipc_transport_quic::{Child, Error, Options, Quic, QuicUnix, Transport, payload};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, waitpid};
use tempfile::TempDir;

pub const TESTS: &[(&str, fn())] = &[
    ("a_relative_tmpdir_reaches_a_child_that_works_elsewhere", relative_tmpdir),
    ("a_drop_loses_nothing_while_the_peer_is_stopped", || {
        both(stopped::<Quic>, stopped::<QuicUnix>)
    }),
    ("a_death_between_messages_is_abrupt", || both(killed::<Quic>, killed::<QuicUnix>)),
    ("a_forked_copy_fails_once_the_parent_has_sent", || both(forked::<Quic>, forked::<QuicUnix>)),
];

/// In the environment of a copy of this program: `parent`, or the transport of a child.
pub const PART: &str = "IPC_TEST_PART";

const PATIENCE: Duration = Duration::from_secs(30);
const COUNT: u64 = 3;

fn both(over_udp: fn(), over_unix: fn()) {
    over_udp();
    over_unix();
}

fn options() -> Options {
    Options::default().connect_timeout(PATIENCE)
}

fn copy(part: &str) -> Command {
    let mut command = Command::new(env::current_exe().unwrap());
    command.env(PART, part);
    command
}

fn message(number: u64) -> Vec<u8> {
    payload::request(number, 30_000)
}

pub fn play(part: &str) {
    match part {
        "parent" => {
            let (child, mut connection) = start::<Quic>();
            (0..COUNT).for_each(|number| connection.send(&message(number)).unwrap());
            drop(connection);
            expect_success(child);
        }
        "quic" => answer_each::<Quic>(),
        _ => answer_each::<QuicUnix>(),
    }
}

/// The child's part. It expects every message, and then a close.
fn answer_each<T: Transport>() {
    let mut parent = T::connect_parent(&options()).unwrap();
    parent.send(b"ready").unwrap();
    for number in 0..COUNT {
        assert!(parent.recv_timeout(PATIENCE).unwrap() == message(number), "{number}");
        assert!(matches!(parent.send(b"answer"), Ok(()) | Err(Error::Disconnected { .. })));
    }
    let end = parent.recv_timeout(PATIENCE);
    assert!(matches!(end, Err(Error::Disconnected { abrupt: false, .. })), "{end:?}");
}

fn start<T: Transport>() -> (Child, T) {
    let (mut child, mut connection) =
        T::spawn(copy(T::INFO.name).current_dir("/"), &options()).unwrap();
    child.kill_on_drop(true);
    assert_eq!(connection.recv_timeout(PATIENCE).unwrap(), b"ready");
    (child, connection)
}

fn expect_success(mut child: Child) {
    assert!(child.wait().unwrap().success());
}

fn relative_tmpdir() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("relative")).unwrap();
    let output = copy("parent").env("TMPDIR", "relative").current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn stopped<T: Transport>() {
    let (child, mut connection) = start::<T>();
    let id = Pid::from_raw(child.id() as i32).unwrap();
    kill_process(id, Signal::STOP).unwrap();
    waitpid(Some(id), WaitOptions::UNTRACED).unwrap();
    (0..COUNT).for_each(|number| connection.send(&message(number)).unwrap());
    drop(connection);
    kill_process(id, Signal::CONT).unwrap();
    expect_success(child);
}

fn killed<T: Transport>() {
    let (mut child, mut connection) = start::<T>();
    child.kill().unwrap();
    for _ in 0..2 {
        let end = connection.recv_timeout(PATIENCE);
        assert!(matches!(end, Err(Error::Disconnected { abrupt: true, .. })), "{end:?}");
    }
}

fn forked<T: Transport>() {
    let (child, mut connection) = start::<T>();
    let (go, went) = rustix::pipe::pipe().unwrap();
    // SAFETY: the copy makes one call of the transport's, whose behaviour there is what is tested.
    let Some(copy) = Pid::from_raw(unsafe { libc::fork() }) else {
        let _ = rustix::io::read(&go, &mut [0]);
        let refused = connection.send(b"stale").is_err_and(|it| it.to_string().contains("`fork`"));
        drop(connection);
        // SAFETY: the call takes a number.
        unsafe { libc::_exit((!refused).into()) }
    };
    connection.send(&message(0)).unwrap();
    rustix::io::write(&went, &[0]).unwrap();
    let (_, status) = waitpid(Some(copy), WaitOptions::empty()).unwrap().unwrap();
    assert_eq!(status.exit_status(), Some(0), "the copy was not refused");
    (1..COUNT).for_each(|number| connection.send_timeout(&message(number), PATIENCE).unwrap());
    drop(connection);
    expect_success(child);
}
