//! `AsyncByteStream` in tasks, where it leaves its waits to the runtime's lookout.

use std::fs::File;
use std::future::poll_fn;
use std::io::{self, ErrorKind, IoSlice};
use std::mem::take;
use std::pin::pin;
use std::sync::mpsc;
use std::task::Poll;
use std::time::Duration;
use std::{iter, thread};

use futures_util::FutureExt;
use ipc_transports::{
    AnyTransport, Async, AsyncByteStream, ByteStream, Child, Options, Transport, Wait, payload,
};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Handle};
use tokio::task::{JoinSet, yield_now};

use crate::harness::{Named, Outcome, PATIENCE, block_on, named, options, pair, peer, runtimes};

pub const TESTS: &[Named] = named![
    a_vectored_write_is_one_message,
    a_read_takes_all_that_has_come_and_then_the_end,
    many_streams_take_turns_in_every_mode,
    a_waiting_stream_learns_of_a_kill,
    a_waiting_stream_moves_between_runtimes,
    a_stream_comes_back_to_a_runtime,
    a_blocked_worker_holds_no_stream_up,
    a_spinning_stream_learns_of_a_close_after_a_stall,
    a_cancelled_read_stops_spinning,
    a_stream_waits_for_room_with_no_descriptor_to_spare,
    the_lookout_ends_with_the_last_stream,
];
pub const ROLES: &[Named] = named![write_without_descriptors];

fn stream(connection: AnyTransport, options: &Options) -> Outcome<AsyncByteStream> {
    Ok(AsyncByteStream::new(Async::new(connection, options)?))
}

fn echo(name: &str, options: &Options) -> Outcome<(Child, AsyncByteStream)> {
    let (child, connection) = ipc_transports::spawn(name, &mut peer("echo"), options)?;
    Ok((child, stream(connection, options)?))
}

async fn round_trips(mut stream: AsyncByteStream, count: u32) -> AsyncByteStream {
    for number in 0..count {
        stream.write_u32(number).await.unwrap();
        assert_eq!(stream.read_u32().await.unwrap(), number);
    }
    stream
}

fn a_vectored_write_is_one_message() -> Outcome {
    for name in ["shm_ring", "unix_stream"] {
        let (ours, mut theirs) = pair(name, &options().max_message(8))?;
        let mut ours = stream(ours, &options())?;
        for (parts, sent) in [
            (&["ab", "", "cde"][..], "abcde"),
            (&["", "alone"], "alone"),
            (&["past ", "the limit"], "past the"),
        ] {
            let parts = Vec::from_iter(parts.iter().map(|part| IoSlice::new(part.as_bytes())));
            assert_eq!(block_on(ours.write_vectored(&[]))?, 0);
            assert_eq!(block_on(ours.write_vectored(&parts))?, sent.len());
            assert_eq!(theirs.recv()?, sent.as_bytes());
        }
    }
    Ok(())
}

fn a_read_takes_all_that_has_come_and_then_the_end() -> Outcome {
    let (ours, mut theirs) = pair("shm_ring", &options())?;
    let (mut ours, bytes) = (stream(ours, &options())?, payload::request(5, 100_000));
    theirs.send_batch(&[&bytes[..10], &bytes[10..50_000], &bytes[50_000..]])?;
    drop(theirs);
    block_on(async {
        let mut back = vec![0; 2 * bytes.len()];
        assert_eq!(ours.read(&mut back[..20]).await?, 20);
        assert_eq!(ours.read(&mut back[20..]).await?, bytes.len() - 20);
        assert!(back.starts_with(&bytes));
        assert_eq!(ours.read(&mut back).await?, 0);
        Ok(())
    })
}

fn many_streams_take_turns_in_every_mode() -> Outcome {
    for runtime in runtimes()? {
        for &wait in Wait::ALL {
            let (options, mut tasks) = (options().wait(wait), JoinSet::new());
            for name in ["shm_ring", "shm_ring", "shm_ring", "unix_stream"] {
                let (ours, theirs) = pair(name, &options)?;
                let (mut from, mut to) = tokio::io::split(stream(theirs, &options)?);
                runtime.spawn(async move { tokio::io::copy(&mut from, &mut to).await });
                tasks.spawn_on(round_trips(stream(ours, &options)?, 200), runtime.handle());
            }
            assert_eq!(runtime.block_on(tasks.join_all()).len(), 4);
        }
    }
    Ok(())
}

fn a_waiting_stream_learns_of_a_kill() -> Outcome {
    for runtime in runtimes()? {
        for &wait in Wait::ALL {
            let (mut child, stream) = echo("shm_ring", &options().wait(wait))?;
            let reading = runtime.spawn(async move {
                let mut stream = round_trips(stream, 20).await;
                let mut read = pin!(stream.read_u8());
                assert!(futures_util::poll!(&mut read).is_pending());
                child.kill().unwrap();
                read.await.unwrap_err().kind()
            });
            assert_eq!(runtime.block_on(reading)?, ErrorKind::ConnectionReset);
        }
    }
    Ok(())
}

/// Each runtime is left while its lookout has the wait, and then stands idle or ends.
fn a_waiting_stream_moves_between_runtimes() -> Outcome {
    let (_child, mut stream) = echo("shm_ring", &options())?;
    let kept = runtimes()?;
    for turn in 0..12 {
        let fresh = runtimes()?;
        let runtime = &(if turn % 2 == 0 { &kept } else { &fresh })[turn / 2 % 3];
        stream = runtime.block_on(runtime.spawn(async {
            let mut stream = round_trips(stream, 20).await;
            assert!(futures_util::poll!(pin!(stream.read_u8())).is_pending());
            stream
        }))?;
        if turn % 3 == 0 {
            stream = runtime.block_on(round_trips(stream, 2));
        }
    }
    Ok(())
}

/// The second runtime's read needs no wait, and the first has a new lookout afterwards.
fn a_stream_comes_back_to_a_runtime() -> Outcome {
    let (ours, mut theirs) = pair("shm_ring", &options())?;
    let (mut ours, [first, second, _]) = (stream(ours, &options())?, runtimes()?);
    for number in 0..5 {
        ours = first.block_on(first.spawn(async move {
            let mut read = Box::pin(ours.read_u8());
            assert!(futures_util::poll!(&mut read).is_pending());
            drop(read);
            ours
        }))?;
        theirs.send(&[number])?;
        ours = second.block_on(second.spawn(async move {
            assert_eq!(ours.read_u8().await.unwrap(), number);
            ours
        }))?;
    }
    first.block_on(first.spawn(async move {
        let mut read = pin!(ours.read_u8());
        assert!(futures_util::poll!(&mut read).is_pending());
        theirs.send(&[9]).unwrap();
        // Only a wake-up polls it again.
        let mut is_first = true;
        let woken = poll_fn(|_| if take(&mut is_first) { Poll::Pending } else { Poll::Ready(()) });
        woken.await;
        assert_eq!(read.await.unwrap(), 9);
    }))?;
    Ok(())
}

/// A task leaves a wait to the lookout, and its worker then blocks until that stream has a message.
fn a_blocked_worker_holds_no_stream_up() -> Outcome {
    let runtime = Builder::new_multi_thread().worker_threads(3).enable_all().build()?;
    for _ in 0..10 {
        let (ours, mut theirs) = pair("shm_ring", &options())?;
        let (mut ours, (read, has_read)) = (stream(ours, &options())?, mpsc::channel());
        let (blocks, is_blocking) = mpsc::channel();
        let reading = runtime.spawn(async move {
            let handler = tokio::spawn(async move {
                blocks.send(()).unwrap();
                has_read.recv_timeout(PATIENCE)
            });
            read.send(ours.read_u8().await.unwrap()).unwrap();
            handler.await.unwrap()
        });
        is_blocking.recv()?;
        theirs.send(&[7])?;
        // tokio leaves its I/O and timers alone while its only running worker blocks. This wakes another.
        runtime.spawn(async {});
        assert_eq!(runtime.block_on(reading)??, 7);
    }
    Ok(())
}

fn a_spinning_stream_learns_of_a_close_after_a_stall() -> Outcome {
    let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
    let options = options().wait(Wait::Spin);
    let (ours, theirs) = pair("shm_ring", &options)?;
    let mut ours = stream(ours, &options)?;
    let reading = runtime.spawn(async move {
        let mut read = pin!(ours.read_u8());
        assert!(futures_util::poll!(&mut read).is_pending());
        yield_now().await;
        // The stall itself, which is longer than the lookout's savings.
        thread::sleep(Duration::from_millis(30));
        drop(theirs);
        read.await.unwrap_err().kind()
    });
    assert_eq!(runtime.block_on(reading)?, ErrorKind::UnexpectedEof);
    Ok(())
}

/// A paused clock moves on only once the runtime has nothing to run.
fn a_cancelled_read_stops_spinning() -> Outcome {
    let options = options().wait(Wait::Spin);
    let (ours, _theirs) = pair("shm_ring", &options)?;
    let mut ours = stream(ours, &options)?;
    let runtime = Builder::new_current_thread().enable_all().start_paused(true).build()?;
    let waiting = runtime.spawn(async move {
        assert!(futures_util::poll!(pin!(ours.read_u8())).is_pending());
        tokio::time::sleep(Duration::from_secs(86_400)).await;
    });
    Ok(runtime.block_on(waiting)?)
}

/// Both directions wait on one socket, which the reactor takes only once.
fn write_without_descriptors() -> Outcome {
    let (ours, theirs) = pair("unix_stream", &options().socket_buffer(64 << 10))?;
    let (mut ours, bytes) = (stream(ours, &options().wait(Wait::Block))?, vec![7; 1 << 20]);
    block_on(async {
        assert!(futures_util::poll!(pin!(ours.read_u8())).is_pending());
        setrlimit(Resource::Nofile, Rlimit { current: Some(64), ..getrlimit(Resource::Nofile) })?;
        let _all = Vec::from_iter(iter::from_fn(|| File::open("/dev/null").ok()));
        let mut write = Box::pin(ours.write_all(&bytes));
        // Some polls only yield, so it takes a few to fill the socket.
        for _ in 0..100 {
            assert!(futures_util::poll!(&mut write).is_pending());
            yield_now().await;
        }
        let reader = thread::spawn(|| io::copy(&mut ByteStream::new(theirs), &mut io::sink()));
        write.await?;
        drop(ours);
        assert_eq!(reader.join().unwrap()?, bytes.len() as u64);
        Ok(())
    })
}

fn a_stream_waits_for_room_with_no_descriptor_to_spare() -> Outcome {
    assert!(peer("write_without_descriptors").status()?.success());
    Ok(())
}

fn the_lookout_ends_with_the_last_stream() -> Outcome {
    let (_child, stream) = echo("shm_ring", &options())?;
    block_on(async {
        let (stream, metrics) =
            (tokio::spawn(round_trips(stream, 20)).await?, Handle::current().metrics());
        assert_eq!(metrics.num_alive_tasks(), 1);
        drop(stream);
        yield_now().then(|()| yield_now()).await;
        assert_eq!(metrics.num_alive_tasks(), 0);
        Ok(())
    })
}
