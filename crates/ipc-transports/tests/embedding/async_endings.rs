//! What async code has sent arrives however it ends, and a peer's death is not taken for its close.

use std::io::ErrorKind;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};

use futures_util::{FutureExt, SinkExt, StreamExt};
use ipc_transports::typed::Json;
use ipc_transports::{AnyTransport, Async, AsyncByteStream, AsyncTransport, Error};
use ipc_transports::{MessageStream, Transport, TypedStream};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::harness::{Named, Outcome, PATIENCE, block_on, named, options, pair, peer};

pub const TESTS: &[Named] = named![
    a_late_tcp_reader_gets_everything_however_the_sender_ends,
    a_dropped_sink_delivers_the_message_that_it_holds,
    a_process_that_exits_delivers_what_its_sink_held,
    a_killed_peer_is_an_error_in_every_stream,
    a_panic_is_abrupt_though_the_sink_holds_a_message,
];
pub const ROLES: &[Named] = named![feeds_and_exits, sends_and_stays];

const MESSAGE: [u8; 10_000] = [7; 10_000];
const COUNT: usize = 200;

/// Reads nothing until the returned sender is dropped. It then answers each message, and counts them.
fn late_reader(mut connection: AnyTransport) -> (mpsc::Sender<()>, JoinHandle<usize>) {
    let (gate, opened) = mpsc::channel();
    let read = move || {
        let (_, mut count) = (opened.recv(), 0);
        loop {
            match connection.recv_timeout(PATIENCE) {
                Ok(message) => assert!(message == MESSAGE),
                Err(Error::Disconnected { .. }) => return count,
                Err(other) => panic!("{other}"),
            }
            count += 1;
            // The sender may have gone.
            let _ = connection.send(b"thanks");
        }
    };
    (gate, thread::spawn(read))
}

/// The reader starts only after the ending, or once that has yielded, so none may block the thread.
fn a_late_tcp_reader_gets_everything_however_the_sender_ends() -> Outcome {
    for ending in ["sink", "byte stream", "close", "cancelled close", "drop", "halves"] {
        let (near, far) = pair("tcp", &options())?;
        let (mut near, (gate, reader)) = (Async::new(near, &options())?, late_reader(far));
        let send_and_end = async {
            for _ in 0..COUNT {
                near.send(&MESSAGE).await?;
            }
            match ending {
                "sink" => MessageStream::new(near).close().await?,
                "byte stream" => AsyncByteStream::new(near).shutdown().await?,
                "close" => near.close().await?,
                "cancelled close" => drop(near.close().now_or_never()),
                "drop" => drop(near),
                _ => drop(near.split()),
            }
            Outcome::Ok(())
        };
        // A close waits for the reader, and so does a send on a system with small buffers.
        let open_gate = async {
            for _ in 0..10 * COUNT {
                tokio::task::yield_now().await;
            }
            drop(gate);
        };
        block_on(async { tokio::join!(send_and_end, open_gate).0 })?;
        assert_eq!(reader.join().unwrap(), COUNT, "{ending}");
    }
    Ok(())
}

/// Feeds the sink until it holds a message that finds no room, and says how many it has taken.
async fn fill(sink: &mut MessageStream) -> Outcome<usize> {
    let mut taken = 0;
    while let Some(outcome) = tokio::task::unconstrained(sink.feed(MESSAGE.to_vec())).now_or_never()
    {
        outcome?;
        taken += 1;
    }
    Ok(taken)
}

fn a_dropped_sink_delivers_the_message_that_it_holds() -> Outcome {
    for name in ["shm_ring", "unix_stream", "tcp"] {
        for is_full in [false, true] {
            let (near, far) = pair(name, &options())?;
            let (gate, reader) = late_reader(far);
            let taken = block_on(async {
                let mut sink = MessageStream::new(Async::new(near, &options())?);
                sink.feed(MESSAGE.to_vec()).await?;
                Outcome::Ok(1 + if is_full { fill(&mut sink).await? } else { 0 })
            })?;
            drop(gate);
            assert_eq!(reader.join().unwrap(), taken, "{name}");
        }
    }
    Ok(())
}

fn a_panic_is_abrupt_though_the_sink_holds_a_message() -> Outcome {
    let (near, mut far) = pair("shm_ring", &options())?;
    let taken = block_on(async {
        let mut sink = MessageStream::new(Async::new(near, &options())?);
        let taken = fill(&mut sink).await?;
        let _ = catch_unwind::<_, ()>(AssertUnwindSafe(move || {
            let _dropped_while_unwinding = sink;
            resume_unwind(Box::new(()))
        }));
        Outcome::Ok(taken)
    })?;
    (0..taken).try_for_each(|_| far.recv_timeout(PATIENCE).map(drop))?;
    assert!(matches!(far.recv_timeout(PATIENCE), Err(Error::Disconnected { abrupt: true, .. })));
    Ok(())
}

/// Its message is longer than any socket's buffer.
fn feeds_and_exits() -> Outcome {
    block_on(async {
        let parent = Async::new(ipc_transports::connect_parent(&options())?, &options())?;
        Ok(MessageStream::new(parent).feed(vec![7; 20 << 20]).await?)
    })
}

fn a_process_that_exits_delivers_what_its_sink_held() -> Outcome {
    for name in ["shm_ring", "unix_stream", "tcp"] {
        let (mut child, mut link) =
            ipc_transports::spawn(name, &mut peer("feeds_and_exits"), &options())?;
        assert_eq!(link.recv_timeout(PATIENCE)?.len(), 20 << 20, "{name}");
        assert!(child.wait()?.success());
    }
    Ok(())
}

fn sends_and_stays() -> Outcome {
    let mut parent = ipc_transports::connect_parent(&options())?;
    parent.send(b"1")?;
    Ok(parent.recv().map(drop)?)
}

fn a_killed_peer_is_an_error_in_every_stream() -> Outcome {
    let start = || {
        let (child, link) =
            ipc_transports::spawn("shm_ring", &mut peer("sends_and_stays"), &options())?;
        Outcome::Ok((child, Async::new(link, &options())?))
    };
    block_on(async {
        let (mut child, link) = start()?;
        let mut bytes = AsyncByteStream::new(link);
        assert_eq!(bytes.read_u8().await?, b'1');
        child.kill()?;
        for _ in 0..2 {
            let error = bytes.read_to_end(&mut Vec::new()).await.unwrap_err();
            assert_eq!(error.kind(), ErrorKind::ConnectionReset);
        }

        // It is built on `MessageStream`.
        let (mut child, link) = start()?;
        let mut values = TypedStream::<u8, u8, _>::new(link, Json);
        assert!(matches!(values.next().await, Some(Ok(1))));
        child.kill()?;
        let rest: Vec<_> = values.take(2).collect().await;
        assert!(matches!(rest[..], [Err(Error::Disconnected { abrupt: true, .. })]), "{rest:?}");
        Ok(())
    })
}
