//! Every kind of end has the same calls, and they share one wait set.

use std::collections::HashMap;
use std::io::{Read, Write};

use ipc_transports::broadcast::{AsyncPublisher, AsyncSubscriber, Delivery, Limits};
use ipc_transports::broadcast::{Publisher, Subscriber};
use ipc_transports::typed::{AsyncTyped, Json};
use ipc_transports::{AnyTransport, Async, AsyncReceiver, AsyncSender, AsyncTransport, ByteStream};
use ipc_transports::{Error, Event, Interest, Transport, WaitSet};

use crate::harness::{Named, Outcome, PATIENCE, block_on, named, options, pair};

pub const TESTS: &[Named] = named![
    blocking_ends_have_the_same_calls,
    async_ends_have_the_same_calls,
    generic_async_code_keeps_a_broadcast_message_in_place,
    any_mix_of_ends_shares_a_wait_set,
];

/// A message that lies in the line or slot, and one that needs a buffer.
const SIZES: [usize; 2] = [12, 100_000];

/// Sends in every way and receives in every way. Each call that waits is followed by `$wait`.
macro_rules! use_every_call {
    ($sender:expr, $receiver:expr $(, $wait:tt)?) => {
        for len in SIZES {
            let message = Vec::from_iter((0..len).map(|at| (at % 251) as u8));
            let (head, body) = message.split_at(5);

            $sender.send_parts(&[head, body])$(.$wait)??;
            assert!($receiver.recv()$(.$wait)?? == message);

            $sender.reserve(len)$(.$wait)??.fill(0xff);
            let mut loan = $sender.reserve(2 * len)$(.$wait)??;
            loan[..len].copy_from_slice(&message);
            loan.commit(len)$(.$wait)??;
            assert!(*$receiver.recv_owned()$(.$wait)?? == message);

            let failing = |_: &mut [u8]| Err(Error::unsupported("the serialiser gave up"));
            assert!($sender.send_up_to(len, failing)$(.$wait)?.is_err());
            $sender.send_up_to(2 * len, |bytes| (&*message).read(bytes))$(.$wait)??;
            let mut copy = Vec::new();
            $receiver.recv_into(&mut copy)$(.$wait)??;
            assert!(copy == message);

            $sender.send_batch(&[head, body])$(.$wait)??;
            copy.clear();
            for _ in 0..2 {
                $receiver.recv_pieces(|_, piece| copy.extend_from_slice(piece))$(.$wait)??;
            }
            assert!(copy == message);

            $sender.send_with(5, |bytes| bytes.copy_from_slice(head))$(.$wait)??;
            assert_eq!($receiver.try_recv()?, Some(head));
            assert!($sender.try_send(head)?);
            assert_eq!($receiver.try_recv()?, Some(head));
            assert_eq!($receiver.try_recv()?, None);
        }
    };
}

fn broadcast(limits: Limits) -> Outcome<(Publisher, Subscriber)> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("news");
    let mut publisher = Publisher::bind_with(&path, &options(), limits)?;
    let subscriber = Subscriber::connect(&path, Delivery::Every, &options())?;
    publisher.wait_for_subscribers(1, PATIENCE)?;
    Ok((publisher, subscriber))
}

async fn async_broadcast() -> Outcome<(AsyncPublisher, AsyncSubscriber)> {
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("news");
    let mut publisher = AsyncPublisher::bind(&path, &options())?;
    let subscriber = AsyncSubscriber::connect(&path, Delivery::Every, &options()).await?;
    publisher.wait_for_subscribers(1).await?;
    Ok((publisher, subscriber))
}

fn blocking_ends_have_the_same_calls() -> Outcome {
    for name in ["shm_ring", "unix_stream"] {
        let (mut near, mut far) = pair(name, &options())?;
        use_every_call!(near, far);
        let ((mut sender, _), (_, mut receiver)) = (near.split()?, far.split()?);
        use_every_call!(sender, receiver);
    }
    let (mut publisher, mut subscriber) = broadcast(Limits::default())?;
    use_every_call!(publisher, subscriber);
    assert!(matches!(publisher.send_with_fds(b"", &[]), Err(Error::Unsupported { .. })));
    let (mut publisher, mut subscriber) =
        (AnyTransport::new(publisher), AnyTransport::new(subscriber));
    use_every_call!(publisher, subscriber);
    assert!(matches!(publisher.recv(), Err(Error::Unsupported { .. })));
    assert!(matches!(subscriber.send(b""), Err(Error::Unsupported { .. })));

    let (publisher, subscriber) = broadcast(Limits::default())?;
    ByteStream::new(publisher).write_all(b"bytes")?;
    assert_eq!(std::io::read_to_string(ByteStream::new(subscriber))?, "bytes");
    Ok(())
}

fn async_ends_have_the_same_calls() -> Outcome {
    block_on(async {
        for name in ["shm_ring", "unix_stream"] {
            let (near, far) = pair(name, &options())?;
            let (mut near, mut far) = (Async::new(near, &options())?, Async::new(far, &options())?);
            use_every_call!(near, far, await);
            let ((mut sender, _), (_, mut receiver)) = (near.split(), far.split());
            use_every_call!(sender, receiver, await);
        }
        let (mut publisher, mut subscriber) = async_broadcast().await?;
        use_every_call!(publisher, subscriber, await);

        let mut subscriber = AsyncTyped::new(subscriber, Json);
        assert_eq!(subscriber.try_recv::<u8>()?, None);
        assert!(AsyncTyped::new(publisher, Json).try_send(&7)?);
        assert_eq!(subscriber.try_recv::<u8>()?, Some(7));
        Ok(())
    })
}

fn generic_async_code_keeps_a_broadcast_message_in_place() -> Outcome {
    async fn relay(mut from: impl AsyncSender, mut to: impl AsyncReceiver) -> Result<bool, Error> {
        let mut loan = from.reserve(SIZES[1]).await?;
        loan.fill(1);
        loan.commit(SIZES[1]).await?;
        Ok(to.recv_owned().await?.is_lent())
    }
    block_on(async {
        let (publisher, subscriber) = async_broadcast().await?;
        // Spawning it also shows that a loan may be held across an `await`.
        assert!(tokio::spawn(relay(publisher, subscriber)).await??);
        Ok(())
    })
}

fn any_mix_of_ends_shares_a_wait_set() -> Outcome {
    let mut set = WaitSet::<AnyTransport>::new(&options())?;
    let (mut senders, mut expected) = (Vec::new(), HashMap::new());
    let mut add = |sender: AnyTransport, member: AnyTransport, text: &'static str| {
        expected.insert(set.insert(member)?, text);
        senders.push((sender, text));
        Outcome::Ok(())
    };
    let (near, far) = pair("shm_ring", &options())?;
    add(near, far, "a connection")?;
    let (near, far) = pair("unix_stream", &options())?;
    add(near, AnyTransport::new(far.split()?.1), "a half")?;
    let (near, far) = pair("shm_ring", &options())?;
    add(near, AnyTransport::new(Async::new(far, &options())?), "an async connection")?;
    let (publisher, subscriber) = broadcast(Limits::default())?;
    add(AnyTransport::new(publisher), AnyTransport::new(subscriber), "a subscriber")?;
    let (publisher, subscriber) = block_on(async_broadcast())?;
    add(AnyTransport::new(publisher), AnyTransport::new(subscriber), "an async subscriber")?;

    let (publisher, mut reader) = broadcast(Limits::default().backlog(2))?;
    let publisher = set.insert(AnyTransport::new(publisher))?;
    while set[publisher].try_send(b"filler")? {}
    set.watch(publisher, Interest::Send);
    while let Some(Event::Ready(key)) = set.try_wait()? {
        assert_eq!(set[key].try_recv()?, None);
    }

    senders.iter_mut().try_for_each(|(sender, text)| sender.send(text.as_bytes()))?;
    while reader.try_recv()?.is_some() {}
    let mut has_room = false;
    while !(has_room && expected.is_empty()) {
        match set.wait_timeout(PATIENCE)? {
            Event::Ready(key) => {
                if let Some(message) = set[key].try_recv()? {
                    assert_eq!(Some(message), expected.remove(&key).map(str::as_bytes));
                }
            }
            Event::Room(key) if key == publisher => has_room = true,
            other => panic!("{other:?}"),
        }
    }
    assert!(set[publisher].try_send(b"more")?);
    Ok(())
}
