//! The Python client in the examples, which knows only `docs/wire-format.md`.

use std::io::{BufRead, BufReader, ErrorKind, Write};
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Duration;

use ipc_transports::{Child, Error, Listener, ShmRing, Transport, UnixStream};
use libtest_mimic::{Completion, Trial};

use crate::harness::{Outcome, PATIENCE, options};

pub fn trial() -> Trial {
    Trial::ignorable_test("a_python_client_talks_to_unix_stream", || {
        if Command::new("python3")
            .arg("-V")
            .output()
            .is_err_and(|e| e.kind() == ErrorKind::NotFound)
        {
            return Ok(Completion::ignored_with("skipped: python3 is not installed"));
        }
        converse()?;
        meet_another_transport()?;
        Ok(Completion::Completed)
    })
}

fn client(path: &Path) -> Command {
    let mut command = Command::new("python3");
    command.arg("-I").arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/client.py")).arg(path);
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    command
}

/// The client sends each line of its input, and prints each reply.
fn converse() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("server.sock");
    let mut listener = UnixStream::listen(&path, &options().socket_buffer(16 << 10))?;
    let mut python = Child::from(client(&path).spawn()?);
    let mut input = python.stdin.take().unwrap();
    let mut output = BufReader::new(python.stdout.take().unwrap()).lines();
    let mut connection = listener.accept_timeout(PATIENCE)?;

    for line in ["ping", "", "déjà vu", &"long ".repeat(200_000)] {
        // The client reads only after its next line, so this leaves half a frame for it to discard.
        let abandoned = connection.send_timeout(&vec![b'x'; 1 << 20], Duration::ZERO);
        assert!(matches!(abandoned, Err(Error::TimedOut { .. })), "{abandoned:?}");
        writeln!(input, "{line}")?;
        assert!(connection.recv_timeout(PATIENCE)? == line.as_bytes());
        connection.send(line.to_uppercase().as_bytes())?;
        assert!(output.next().unwrap()? == line.to_uppercase());
    }
    drop(input);
    assert!(matches!(connection.recv_timeout(PATIENCE), Err(Error::Disconnected { .. })));
    assert!(python.wait()?.success());
    Ok(())
}

fn meet_another_transport() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("server.sock");
    let mut listener = ShmRing::listen(&path, &options())?;
    let mut python = client(&path).stderr(Stdio::piped()).spawn()?;
    while python.try_wait()?.is_none() {
        let arrival = listener.accept_timeout(Duration::from_millis(20));
        assert!(matches!(arrival, Err(Error::TimedOut { .. })), "{arrival:?}");
    }
    let complaint = String::from_utf8(python.wait_with_output()?.stderr)?;
    assert!(complaint.contains("speaks shm_ring version 1"), "{complaint}");
    Ok(())
}
