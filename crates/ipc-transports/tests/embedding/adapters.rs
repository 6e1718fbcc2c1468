//! Connections behind the traits of the standard library, of futures and of tokio.

use std::cell::Cell;
use std::io::{Read, Write};
use std::thread;

use futures_util::{SinkExt, StreamExt, TryStreamExt, stream};
use ipc_transports::typed::Json;
use ipc_transports::{
    AnyTransport, Async, AsyncByteStream, AsyncListener, AsyncTransport, ByteStream,
};
use ipc_transports::{Child, Error, MessageStream, Transport, TypedStream, Wait, payload};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{Named, Outcome, block_on, named, options, peer};

pub const TESTS: &[Named] = named![
    a_byte_stream_joins_and_cuts_messages,
    a_byte_stream_fails_if_its_writer_is_killed,
    an_async_byte_stream_needs_no_flush,
    a_message_stream_carries_long_and_empty_messages,
    a_typed_stream_goes_on_after_a_message_that_does_not_decode,
    async_connections_open_by_name,
    other_tasks_run_beside_a_task_that_spins_or_never_waits,
];

const NAMES: [&str; 4] = ["shm_ring", "unix_stream", "udp", "named_pipe"];

fn echo(name: &str, wait: Wait) -> Outcome<(Child, Async<AnyTransport>)> {
    let options = options().wait(wait);
    let (child, connection) = ipc_transports::spawn(name, &mut peer("echo"), &options)?;
    Ok((child, Async::new(connection, &options)?))
}

fn a_byte_stream_joins_and_cuts_messages() -> Outcome {
    let options = options().max_message(1000);
    let (_child, echo) = ipc_transports::spawn("shm_ring", &mut peer("echo"), &options)?;
    let (mut sender, receiver) = echo.split()?;
    // An empty message is not the end of the stream.
    sender.send(b"")?;
    let (bytes, mut back) = (payload::request(1, 100_000), Vec::new());
    thread::scope(|scope| {
        scope.spawn(|| ByteStream::new(sender).write_all(&bytes));
        ByteStream::new(receiver).read_to_end(&mut back)
    })?;
    assert!(back == bytes);
    Ok(())
}

fn a_byte_stream_fails_if_its_writer_is_killed() -> Outcome {
    let (mut child, echo) = ipc_transports::spawn("shm_ring", &mut peer("echo"), &options())?;
    let (mut stream, mut back) = (ByteStream::new(echo), [0; 2]);
    stream.write_all(b"part")?;
    stream.read_exact(&mut back)?;
    assert_eq!(stream.buffer(), b"rt");
    child.kill()?;
    let error = stream.read_to_end(&mut Vec::new()).unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::ConnectionReset);
    Ok(())
}

fn an_async_byte_stream_needs_no_flush() -> Outcome {
    let bytes = payload::request(2, 12 << 20);
    for name in NAMES {
        let (_child, echo) = echo(name, Wait::Adaptive)?;
        let (mut reader, mut writer) = tokio::io::split(AsyncByteStream::new(echo));
        block_on(async {
            let mut back = vec![0; bytes.len()];
            tokio::try_join!(writer.write_all(&bytes), reader.read_exact(&mut back))?;
            assert!(back == bytes, "{name}");
            writer.shutdown().await?;
            assert_eq!(reader.read(&mut back).await?, 0);
            assert!(writer.write(b"more").await.is_err());
            Outcome::Ok(())
        })?;
    }
    Ok(())
}

fn a_message_stream_carries_long_and_empty_messages() -> Outcome {
    let messages = [5, 0, 9 << 20, 3000, 9 << 20].map(|len| payload::request(3, len));
    for name in NAMES {
        let (_child, echo) = echo(name, Wait::Block)?;
        let (sink, replies) = MessageStream::new(echo).split();
        let send = stream::iter(messages.clone().map(Ok)).forward(sink);
        let ((), back) =
            block_on(async { tokio::try_join!(send, replies.try_collect::<Vec<_>>()) })?;
        assert!(back == messages, "{name}");
    }
    Ok(())
}

fn a_typed_stream_goes_on_after_a_message_that_does_not_decode() -> Outcome {
    let (_child, echo) = echo("shm_ring", Wait::Adaptive)?;
    let mut values = TypedStream::<u8, u32, _>::new(echo, Json);
    block_on(async {
        values.feed(300).await?;
        values.send(7).await?;
        assert!(matches!(values.next().await, Some(Err(Error::Codec { .. }))));
        assert!(matches!(values.next().await, Some(Ok(7))));
        Ok(())
    })
}

fn async_connections_open_by_name() -> Outcome {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("socket").display().to_string();
    let options = options();
    assert!(matches!(
        ipc_transports::listen_async("tcp:127.0.0.1:0", &options),
        Err(Error::Unsupported { .. })
    ));
    block_on(async {
        for endpoint in
            [format!("shm_ring:{path}"), "tcp:localhost:0".into(), "udp:localhost:0".into()]
        {
            let mut listener = ipc_transports::listen_async(&endpoint, &options)?;
            let bound = listener.endpoint().to_string().replace("127.0.0.1", "localhost");
            let (mut client, mut server) = tokio::try_join!(
                listener.accept(),
                ipc_transports::connect_async(&bound, &options)
            )?;
            server.send_with(2, |bytes| bytes.fill(1)).await?;
            assert_eq!(client.recv().await?, [1, 1]);
        }
        let refused = ipc_transports::connect_async(&format!("dbus:{path}"), &options).await;
        assert!(matches!(refused, Err(Error::Unsupported { .. })));
        Ok(())
    })
}

/// Counts the turns of a second future, and does not time anything.
fn other_tasks_run_beside_a_task_that_spins_or_never_waits() -> Outcome {
    let (_child, mut echo) = echo("shm_ring", Wait::Spin)?;
    let turns = Cell::new(0);
    let count_to = async |most: u32| {
        while turns.replace(turns.get() + 1) < most {
            tokio::task::yield_now().await;
        }
    };
    block_on(async {
        tokio::select! {
            biased;
            message = echo.recv() => panic!("nothing was sent, yet {message:?} came"),
            () = count_to(1000) => {}
        }
        // Three long messages fit the channel, so none has to wait for room.
        let long = vec![0; 1 << 20];
        let send_three = async {
            let mut seen = Vec::new();
            for _ in 0..3 {
                echo.send(&long).await?;
                seen.push(turns.get());
            }
            Outcome::Ok(seen)
        };
        tokio::select! {
            biased;
            seen = send_three => assert!(seen?.is_sorted_by(|before, after| before < after)),
            () = count_to(u32::MAX) => {}
        }
        Ok(())
    })
}
