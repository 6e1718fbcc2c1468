//! What a connection takes from the heap: nothing for a message once its buffers have grown.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::io::Read;

use futures_util::StreamExt;
use ipc_transports::typed::{AsyncTyped, Codec, Json, Postcard, Typed};
use ipc_transports::{Async, AsyncByteStream, AsyncReceiver, ByteStream, Error, MessageStream};
use ipc_transports::{AsyncShmRing, AsyncTransport, AsyncUnixStream, Child};
use ipc_transports::{ShmRing, Transport, UnixStream, Wait};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt};

use crate::harness::{Named, Outcome, PATIENCE, block_on, named, options, peer};

pub const TESTS: &[Named] = named![
    the_counter_sees_an_allocation,
    shm_ring_allocates_nothing,
    async_shm_ring_allocates_nothing,
    typed_channels_allocate_nothing,
    async_typed_channels_allocate_nothing,
    a_typed_send_with_no_memory_is_an_error,
    an_async_receive_with_no_memory_loses_nothing,
    byte_streams_free_a_long_message,
];

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
    /// Bytes that this thread has allocated, less those that it has freed.
    static HELD: Cell<isize> = const { Cell::new(0) };
    /// A longer allocation fails.
    static LONGEST: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Counting;

// SAFETY: every call fails or goes to the system's allocator. The default `realloc` and
// `alloc_zeroed` call `alloc`, so they are counted too.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() > LONGEST.get() {
            return std::ptr::null_mut();
        }
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        HELD.set(HELD.get() + layout.size() as isize);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get() - layout.size() as isize);
        // SAFETY: the block came from `System.alloc` with this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// How often this thread allocates in 50 rounds of `$round`, in the best of six tries. A buffer's
/// growth and a task's first sleep allocate once, and timing decides in which try that falls.
macro_rules! allocations_in {
    ($round:block) => {{
        let mut fewest = usize::MAX;
        for _ in 0..6 {
            ALLOCATIONS.set(0);
            for _ in 0..50 {
                $round
            }
            fewest = fewest.min(ALLOCATIONS.get());
        }
        fewest
    }};
}

/// One for each way that `shm_ring` carries a message.
const SIZES: [usize; 5] = [0, 24, 1 << 10, 64 << 10, 300 << 10];

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Reading<'a> {
    sensor: &'a str,
    at: u64,
    values: [f32; 3],
}

const READING: Reading = Reading { sensor: "boiler", at: 1 << 40, values: [0.5, -2.0, 1e9] };

fn echo<T: Transport>() -> Outcome<(Child, T)> {
    Ok(T::spawn(&mut peer("echo"), &options())?)
}

fn the_counter_sees_an_allocation() -> Outcome {
    assert_eq!(allocations_in!({ drop(std::hint::black_box(Box::new(1))) }), 50);
    Ok(())
}

fn shm_ring_allocates_nothing() -> Outcome {
    let (_child, mut echo) = echo::<ShmRing>()?;
    let (bytes, mut kept) = (vec![7; SIZES[4]], Vec::new());
    let whole = allocations_in!({
        for len in SIZES {
            echo.send(&bytes[..len])?;
            echo.send_with(len, |lent| lent.fill(7))?;
            assert!(echo.recv()? == &bytes[..len]);
            echo.recv_into(&mut kept)?;
            assert!(echo.try_recv()?.is_none());
        }
    });
    let (mut sender, mut receiver) = echo.split()?;
    let halves = allocations_in!({
        for len in SIZES {
            sender.send_with(len, |lent| lent.fill(7))?;
            assert!(receiver.recv()? == &bytes[..len]);
        }
    });
    assert_eq!((whole, halves), (0, 0));
    Ok(())
}

fn async_shm_ring_allocates_nothing() -> Outcome {
    block_on(async {
        let (_child, mut echo) = AsyncShmRing::spawn(&mut peer("echo"), &options()).await?;
        let count = allocations_in!({
            for len in SIZES {
                echo.send_with(len, |lent| lent.fill(7)).await?;
                assert_eq!(echo.recv().await?.len(), len);
            }
        });
        assert_eq!(count, 0);
        Ok(())
    })
}

fn typed_channels_allocate_nothing() -> Outcome {
    fn count<T: Transport>(codec: impl Codec) -> Outcome<(usize, usize)> {
        let (_child, connection) = echo::<T>()?;
        let mut echo = Typed::new(connection, codec);
        let whole = allocations_in!({
            echo.send(&READING)?;
            assert_eq!(echo.recv::<Reading>()?, READING);
        });
        let (mut sender, mut receiver) = echo.split()?;
        let halves = allocations_in!({
            sender.send(&READING)?;
            assert_eq!(receiver.recv::<Reading>()?, READING);
        });
        Ok((whole, halves))
    }
    assert_eq!([count::<ShmRing>(Json)?, count::<ShmRing>(Postcard)?], [(0, 0); 2]);
    assert_eq!([count::<UnixStream>(Json)?, count::<UnixStream>(Postcard)?], [(0, 0); 2]);
    Ok(())
}

fn async_typed_channels_allocate_nothing() -> Outcome {
    fn count<T: AsyncTransport>(codec: impl Codec) -> Outcome<(usize, usize)> {
        block_on(async {
            let sleeping = options().wait(Wait::Block);
            let (_child, connection) = T::spawn(&mut peer("echo"), &sleeping).await?;
            let mut echo = AsyncTyped::new(connection, codec);
            let whole = allocations_in!({
                echo.send(&READING).await?;
                assert_eq!(echo.recv::<Reading>().await?, READING);
            });
            let (mut sender, mut receiver) = echo.split();
            let halves = allocations_in!({
                sender.send(&READING).await?;
                assert_eq!(receiver.recv::<Reading>().await?, READING);
            });
            Ok((whole, halves))
        })
    }
    assert_eq!([count::<AsyncShmRing>(Json)?, count::<AsyncShmRing>(Postcard)?], [(0, 0); 2]);
    assert_eq!([count::<AsyncUnixStream>(Json)?, count::<AsyncUnixStream>(Postcard)?], [(0, 0); 2]);
    Ok(())
}

fn a_typed_send_with_no_memory_is_an_error() -> Outcome {
    fn refusal(codec: impl Codec) -> Outcome<String> {
        let (_child, echo) = echo::<ShmRing>()?;
        let (mut echo, text) = (Typed::new(echo, codec), "x".repeat(2 << 20));
        LONGEST.set(1 << 20);
        let outcome = echo.send(&text);
        LONGEST.set(usize::MAX);
        assert!(matches!(outcome, Err(Error::Codec { .. })), "{outcome:?}");
        echo.send("next")?;
        assert_eq!(echo.recv::<&str>()?, "next");
        Ok(outcome.unwrap_err().to_string())
    }
    assert!(refusal(Json)?.contains("ulimit -v"));
    assert!(refusal(Postcard)?.contains("buffer is full"));
    Ok(())
}

fn an_async_receive_with_no_memory_loses_nothing() -> Outcome {
    const LEN: usize = 2 << 20;
    /// `receive` gives the length of the message.
    async fn check(mut receive: impl AsyncFnMut() -> Outcome<usize>) -> Outcome {
        LONGEST.set(LEN / 2);
        let outcome = receive().await;
        LONGEST.set(usize::MAX);
        // `shm_ring` needs no memory for a message that it lends.
        let len = match outcome {
            Ok(len) => len,
            Err(error) if error.to_string().contains("memory") => receive().await?,
            Err(other) => return Err(other),
        };
        assert_eq!(len, LEN);
        Ok(())
    }
    for name in ["shm_ring", "unix_stream", "unix_datagram", "named_pipe", "tcp"] {
        // After a first message, the connection's own buffer has grown and only the copy fails.
        for (call, has_grown) in (0..5).flat_map(|call| [(call, false), (call, true)]) {
            let (_child, mut echo) = ipc_transports::spawn(name, &mut peer("echo"), &options())?;
            if has_grown {
                echo.send(&vec![1; LEN])?;
                echo.recv()?;
            }
            echo.send(&vec![7; LEN])?;
            let (mut echo, mut buffer) = (Async::new(echo, &options())?, Vec::new());
            let receive_twice = async {
                match call {
                    0 => check(async || Ok(echo.recv_owned().await?.len())).await,
                    1 => {
                        check(async || {
                            Ok(echo.recv_into(&mut buffer).await.map(|()| buffer.len())?)
                        })
                        .await
                    }
                    2 => {
                        let (_sender, mut receiver) = echo.split();
                        check(async || Ok(receiver.recv_owned().await?.len())).await
                    }
                    3 => {
                        let mut stream = MessageStream::new(echo);
                        check(async || Ok(stream.next().await.ok_or("the end")??.len())).await
                    }
                    _ => {
                        let mut stream = AsyncByteStream::new(echo);
                        check(async || Ok(stream.fill_buf().await?.len())).await
                    }
                }
            };
            block_on(async { tokio::time::timeout(PATIENCE / 4, receive_twice).await })
                .map_err(|_| format!("{name} lost the message in call {call}"))??;
        }
    }
    Ok(())
}

fn byte_streams_free_a_long_message() -> Outcome {
    let mut bytes = vec![7; (4 << 20) + 1];
    for is_async in [false, true] {
        let (_child, mut echo) = echo::<ShmRing>()?;
        bytes.chunks(4 << 20).try_for_each(|message| echo.send(message))?;
        let before = HELD.get();
        let after = if is_async {
            block_on(async {
                let mut stream = AsyncByteStream::new(Async::new(echo, &options())?);
                stream.read_exact(&mut bytes).await?;
                Outcome::Ok(HELD.get())
            })?
        } else {
            let mut stream = ByteStream::new(echo);
            stream.read_exact(&mut bytes)?;
            HELD.get()
        };
        assert!(after - before < 1 << 20, "{} bytes are held", after - before);
    }
    Ok(())
}
