//! Forks in whole programs. Each case runs in a process of its own, where no other test's thread
//! can hold a lock at the fork.

#![allow(unsafe_code)]

use std::time::Duration;
use std::{fs, io, mem, thread};

use futures_util::{FutureExt, SinkExt};
use ipc_transports::{Async, AsyncListener, AsyncTransport, Error, Event, Interest, MessageStream};
use ipc_transports::{Transport, Wait, WaitSet};
use rustix::process::{Pid, WaitOptions, waitpid};
use tokio::time::timeout;

use crate::harness::{Named, Outcome, PATIENCE, block_on, named, options, pair, peer};

pub const TESTS: &[Named] = named![
    a_child_leaves_its_parents_set_alone,
    a_child_leaves_its_parents_reactor_alone,
    a_child_that_only_receives_takes_over,
    a_child_cannot_commit_a_buffer_that_its_parent_may_free,
    children_that_have_gone_cost_no_descriptors
];
pub const ROLES: &[Named] = named![
    forks_with_a_set,
    forks_in_a_runtime,
    hands_over,
    forks_with_a_loan,
    forks_with_many_pipes
];

const NAMES: [&str; 3] = ["shm_ring", "unix_stream", "tcp"];

/// Gives a forked child its copy of `value`, and returns the parent's once that child has ended.
fn after_child<T>(value: T, child: impl FnOnce(T)) -> Outcome<T> {
    // SAFETY: this process has one thread.
    let forked = unsafe { libc::fork() };
    if forked < 0 {
        return Err(io::Error::last_os_error().into());
    }
    let Some(pid) = Pid::from_raw(forked) else {
        child(value);
        // SAFETY: it only ends the process.
        unsafe { libc::_exit(0) }
    };
    let (_, status) = waitpid(Some(pid), WaitOptions::empty())?.ok_or("no status")?;
    assert_eq!(status.exit_status(), Some(0));
    Ok(value)
}

fn forks_with_a_set() -> Outcome {
    for name in NAMES {
        let ((near, mut far), mut set) = (pair(name, &options())?, WaitSet::new(&options())?);
        let key = set.insert(near)?;
        assert!(set.try_wait()?.is_none());
        let mut set = after_child(set, |mut set| {
            set.unwatch(key, Interest::Recv);
            set.remove(key);
        })?;
        set = after_child(set, drop)?;
        far.send(b"after")?;
        assert!(matches!(set.wait_timeout(PATIENCE / 4)?, Event::Ready(ready) if ready == key));
        assert_eq!(set[key].recv()?, b"after");
    }
    Ok(())
}

fn forks_in_a_runtime() -> Outcome {
    let options = options().wait(Wait::Block);
    let folder = tempfile::tempdir()?;
    let endpoint = format!("shm_ring:{}", folder.path().join("app.sock").display());
    block_on(async {
        for name in NAMES {
            let (near, mut far) = pair(name, &options)?;
            let mut near = Async::new(near, &options)?;
            assert!(timeout(Duration::from_millis(2), near.recv()).await.is_err());
            let mut near = after_child(near, drop)?;
            let send = async { far.send(b"after") };
            // With `biased`, the time's running out does not poll the receive once more.
            tokio::select! {
                biased;
                () = tokio::time::sleep(PATIENCE / 4) => panic!("{name} was not woken"),
                both = async { tokio::try_join!(biased; near.recv(), send) } => assert_eq!(both?.0, b"after"),
            }

            let mut sink = MessageStream::new(near);
            sink.feed(b"once".to_vec()).await?;
            after_child(sink, drop)?.close().await?;
            assert!(far.recv()? == b"once" && far.recv().is_err());
        }

        let mut listener = ipc_transports::listen_async(&endpoint, &options)?;
        assert!(listener.accept().now_or_never().is_none());
        let mut listener = after_child(listener, drop)?;
        let connect =
            async { Ok(thread::spawn(move || ipc_transports::connect(&endpoint, &options))) };
        let (_accepted, client) = tokio::try_join!(biased; listener.accept(), connect)?;
        Ok(client.join().unwrap().map(drop)?)
    })
}

fn a_child_leaves_its_parents_set_alone() -> Outcome {
    assert!(peer("forks_with_a_set").status()?.success());
    Ok(())
}

fn a_child_leaves_its_parents_reactor_alone() -> Outcome {
    assert!(peer("forks_in_a_runtime").status()?.success());
    Ok(())
}

fn hands_over() -> Outcome {
    for name in NAMES.into_iter().chain(["unix_datagram"]) {
        let (near, mut far) = pair(name, &options())?;
        far.send(b"job")?;
        mem::forget(after_child(near, |mut near| assert_eq!(near.recv().unwrap(), b"job"))?);
        let end = far.recv_timeout(PATIENCE);
        assert!(matches!(end, Err(Error::Disconnected { abrupt: false, .. })), "{name}: {end:?}");
    }
    Ok(())
}

fn a_child_that_only_receives_takes_over() -> Outcome {
    assert!(peer("hands_over").status()?.success());
    Ok(())
}

fn forks_with_many_pipes() -> Outcome {
    let open = || Ok::<_, io::Error>(fs::read_dir("/dev/fd")?.count());
    let pairs: Vec<_> = (0..50).map(|_| pair("named_pipe", &options())).collect::<Outcome<_>>()?;
    let before = open()?;
    let mut pairs = after_child(pairs, mem::forget)?;
    let deadline = ipc_transports::Deadline::after(PATIENCE);
    while open()? > before {
        assert!(!deadline.has_passed(), "{} descriptors are left", open()? - before);
        thread::yield_now();
    }
    for (near, far) in &mut pairs {
        near.send(b"after")?;
        assert_eq!(far.recv()?, b"after");
    }
    Ok(())
}

fn children_that_have_gone_cost_no_descriptors() -> Outcome {
    assert!(peer("forks_with_many_pipes").status()?.success());
    Ok(())
}

fn forks_with_a_loan() -> Outcome {
    let (mut near, mut far) = pair("shm_ring", &options())?;
    for len in [100_000, 1 << 20] {
        let mut loan = near.reserve(len)?;
        loan.fill(7);
        let refused = |outcome| assert!(matches!(outcome, Err(Error::Unsupported { .. })));
        after_child(loan, |loan| refused(loan.commit(len)))?.commit(len)?;
        assert!(far.recv()? == vec![7; len]);
    }
    Ok(())
}

fn a_child_cannot_commit_a_buffer_that_its_parent_may_free() -> Outcome {
    assert!(peer("forks_with_a_loan").status()?.success());
    Ok(())
}
