//! Async connections under paused time, and under several runtimes in turn.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use futures_util::FutureExt;
use ipc_transports::{Async, AsyncListener, AsyncShmRing, AsyncTransport, Transport, Wait};
use tokio::runtime::{Builder, Runtime};
use tokio::time::{self, Instant};

use crate::harness::{Named, Outcome, block_on, named, options, pair, peer};

pub const TESTS: &[Named] = named![
    a_wait_sleeps_while_time_is_paused,
    a_spawn_leaves_paused_time_alone,
    a_connection_and_a_listener_move_between_runtimes,
];

/// The peer's pause is the time in which the receiver must be asleep.
fn a_wait_sleeps_while_time_is_paused() -> Outcome {
    for name in ["shm_ring", "unix_stream"] {
        let (near, mut far) = pair(name, &options())?;
        let mut near = Async::new(near, &options().wait(Wait::Block))?;
        let sender = thread::spawn(move || {
            far.send(&[1; 1 << 20])?;
            thread::sleep(Duration::from_millis(300));
            far.send(b"late").map(|()| far)
        });
        block_on(async {
            time::pause();
            let (start, mut polls) = (Instant::now(), 0);
            near.recv().await?;
            let mut receive = pin!(near.recv());
            let counted = poll_fn(|context| {
                polls += 1;
                receive.as_mut().poll(context)
            });
            assert_eq!(counted.await?, b"late");
            assert!(
                polls < 50 && start.elapsed().is_zero(),
                "{name}: {polls}, {:?}",
                start.elapsed()
            );
            Outcome::Ok(())
        })?;
        sender.join().unwrap()?;
    }
    Ok(())
}

fn a_spawn_leaves_paused_time_alone() -> Outcome {
    block_on(async {
        time::pause();
        let (start, hasty) = (Instant::now(), options().connect_timeout(Duration::from_millis(50)));
        // Only its own timer ends this wait.
        assert!(AsyncShmRing::spawn(&mut peer("never_connects"), &hasty).await.is_err());
        assert!(start.elapsed().is_zero());
        Ok(())
    })
}

/// Has `act` run on another thread once `future` sleeps, and waits for both.
fn woken_by<F: Future>(runtime: &Runtime, future: F, act: impl FnOnce() + Send) -> F::Output {
    let (asleep, told) = mpsc::channel();
    thread::scope(|scope| {
        scope.spawn(move || told.recv().map(|()| act()));
        runtime.block_on(async {
            let mut future = pin!(future);
            for _ in 0..3 {
                assert!(future.as_mut().now_or_never().is_none());
                tokio::task::yield_now().await;
            }
            asleep.send(()).unwrap();
            future.await
        })
    })
}

fn a_connection_and_a_listener_move_between_runtimes() -> Outcome {
    let options = options().wait(Wait::Block);
    let folder = tempfile::tempdir()?;
    for name in ["shm_ring", "unix_stream"] {
        let endpoint = format!("{name}:{}", folder.path().join(name).display());
        let mut listener = block_on(async { ipc_transports::listen_async(&endpoint, &options) })?;
        let (near, mut far) = pair(name, &options)?;
        let (mut near, mut idle) = (Async::new(near, &options)?, Vec::new());
        for stays in [false, true, true, false, false] {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            // A long message leaves a timer behind.
            let send = || far.send(&[1; 1 << 20]).unwrap();
            assert_eq!(woken_by(&runtime, near.recv(), send)?.len(), 1 << 20);
            let connect = || drop(ipc_transports::connect(&endpoint, &options).unwrap());
            woken_by(&runtime, listener.accept(), connect)?;
            idle.extend(stays.then_some(runtime));
        }
    }
    Ok(())
}
