//! How long a child lives. The conformance suite checks the drop of its handle.

use std::io::Read;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, thread};

use futures_util::FutureExt;
use ipc_transports::{AsyncShmRing, AsyncTransport, Error, Transport};

use crate::harness::{Named, Outcome, PATIENCE, block_on, named, options, peer};

pub const TESTS: &[Named] =
    named![a_slow_child_gets_all_of_its_input, a_spawn_that_fails_or_is_cancelled_ends_its_child];
pub const ROLES: &[Named] = named![hasty_parent, slow_counter];

const LINES: usize = 1000;

/// Sends its child the lines, drops both, and exits.
fn hasty_parent() -> Outcome {
    let name = env::args().nth(1).ok_or("no transport")?;
    let (_child, mut worker) = ipc_transports::spawn(&name, &mut peer("slow_counter"), &options())?;
    Ok((0..LINES).try_for_each(|line| worker.send(format!("line {line}").as_bytes()))?)
}

/// It needs two seconds for all the lines.
fn slow_counter() -> Outcome {
    let (mut parent, mut count) = (ipc_transports::connect_parent(&options())?, 0);
    while parent.recv().is_ok_and(|line| line == format!("line {count}").as_bytes()) {
        thread::sleep(Duration::from_millis(2));
        count += 1;
    }
    eprint!("{count}");
    Ok(())
}

fn a_slow_child_gets_all_of_its_input() -> Outcome {
    let start = |name| peer("hasty_parent").arg(name).stderr(Stdio::piped()).spawn();
    let parents = ipc_transports::available().map(|it| (it.name, start(it.name)));
    for (name, parent) in Vec::from_iter(parents) {
        // The child has the same standard error, so this waits for both.
        let output = parent?.wait_with_output()?;
        assert_eq!(String::from_utf8(output.stderr)?, LINES.to_string(), "{name}");
    }
    Ok(())
}

/// Checks that the program which `spawn` starts, and which never connects, has ended afterwards.
fn expect_no_survivor(spawn: impl FnOnce(&mut Command)) -> Outcome {
    let (mut ours, theirs) = UnixStream::pair()?;
    spawn(Command::new("sleep").arg("100").stderr(OwnedFd::from(theirs)));
    ours.set_read_timeout(Some(PATIENCE))?;
    assert_eq!(ours.read(&mut [0])?, 0);
    Ok(())
}

fn a_spawn_that_fails_or_is_cancelled_ends_its_child() -> Outcome {
    let hasty = options().connect_timeout(Duration::from_millis(20));
    for info in ipc_transports::available() {
        expect_no_survivor(|command| {
            let outcome = ipc_transports::spawn(info.name, command, &hasty);
            assert!(matches!(outcome, Err(Error::TimedOut { .. })), "{outcome:?}");
        })?;
    }
    expect_no_survivor(|command| assert!(block_on(AsyncShmRing::spawn(command, &hasty)).is_err()))?;
    expect_no_survivor(|command| {
        let polled_once = async { AsyncShmRing::spawn(command, &options()).now_or_never() };
        assert!(block_on(polled_once).is_none());
    })
}
