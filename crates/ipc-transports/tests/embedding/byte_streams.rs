//! `AsyncByteStream` in tasks, where it leaves its waits to the runtime's lookout.

use std::io::{ErrorKind, IoSlice};
use std::pin::pin;

use futures_util::FutureExt;
use ipc_transports::{
    AnyTransport, Async, AsyncByteStream, Child, Options, Transport, Wait, payload,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::{JoinSet, yield_now};

use crate::harness::{Named, Outcome, block_on, named, options, pair, peer};

pub const TESTS: &[Named] = named![
    a_vectored_write_is_one_message,
    a_read_takes_all_that_has_come_and_then_the_end,
    many_streams_take_turns_in_every_mode,
    a_waiting_stream_learns_of_a_kill,
    a_waiting_stream_moves_between_runtimes,
    the_lookout_ends_with_the_last_stream,
];

fn runtimes() -> Outcome<[Runtime; 3]> {
    let workers = |count| Builder::new_multi_thread().worker_threads(count).enable_all().build();
    Ok([Builder::new_current_thread().enable_all().build()?, workers(1)?, workers(4)?])
}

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
