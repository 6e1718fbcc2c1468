//! What only async code does: cancelling in `select!`, and starting a child from a runtime.

use std::future::ready;
use std::process::Command;
use std::time::Duration;

use ipc_transports::{AsyncReceiver, AsyncSender, AsyncTransport, Error, Invitation, Transport};
use ipc_transports::{AsyncShmRing, AsyncTcpNoDelay, AsyncUnixStream, UnixStream};

use crate::harness::{Named, Outcome, block_on, named, options, peer};

pub const ROLES: &[Named] = named![async_echo, impostor_then_child, never_connects];

pub const TESTS: &[Named] = named![
    a_receive_cancelled_in_select_loses_nothing,
    an_async_child_reaches_either_kind_of_parent,
    an_async_parent_learns_that_its_child_ended,
    an_async_parent_gives_up_on_a_silent_child,
    an_async_parent_passes_over_callers_without_the_secret,
];

fn a_receive_cancelled_in_select_loses_nothing() -> Outcome {
    /// Polls `recv` once at a time. The longest message takes a socket several reads.
    async fn check<T: AsyncTransport>() -> Outcome {
        let (_child, mut echo) = T::spawn(&mut peer("echo"), &options()).await?;
        for (mark, len) in (1..).zip([0, 5, 3000, 100_000, 6 << 20, 1]) {
            tokio::select! {
                biased;
                early = echo.recv() => panic!("nothing was sent, yet {early:?} came"),
                () = ready(()) => {}
            }
            let message = vec![mark; len];
            echo.send(&message).await?;
            loop {
                tokio::select! {
                    biased;
                    reply = echo.recv() => break assert!(reply? == message, "{len} bytes"),
                    () = ready(()) => tokio::task::yield_now().await,
                }
            }
        }
        Ok(())
    }
    block_on(check::<AsyncShmRing>())?;
    block_on(check::<AsyncUnixStream>())?;
    block_on(check::<AsyncTcpNoDelay>())
}

fn async_echo() -> Outcome {
    block_on(async {
        let (mut sender, mut receiver) = AsyncUnixStream::connect_parent(&options()).await?.split();
        let mut message = Vec::new();
        while receiver.recv_into(&mut message).await.is_ok() {
            sender.send(&message).await?;
        }
        Ok(())
    })
}

fn an_async_child_reaches_either_kind_of_parent() -> Outcome {
    // So low a limit makes the secret travel in parts.
    let options = options().max_message(5);
    let (_child, mut echo) = UnixStream::spawn(&mut peer("async_echo"), &options)?;
    echo.send(b"one")?;
    assert_eq!(echo.recv()?, b"one");
    block_on(async {
        let (_child, mut echo) = AsyncUnixStream::spawn(&mut peer("async_echo"), &options).await?;
        echo.send(b"two").await?;
        assert_eq!(echo.recv().await?, b"two");
        Ok(())
    })
}

fn an_async_parent_learns_that_its_child_ended() -> Outcome {
    let outcome =
        block_on(AsyncShmRing::spawn(Command::new("sh").args(["-c", "exit 3"]), &options()));
    let Err(Error::ChildExited { status, .. }) = outcome else { panic!("{outcome:?}") };
    assert_eq!(status.code(), Some(3));
    Ok(())
}

fn never_connects() -> Outcome {
    std::thread::sleep(crate::harness::PATIENCE);
    Ok(())
}

fn an_async_parent_gives_up_on_a_silent_child() -> Outcome {
    let options = options().connect_timeout(Duration::from_millis(50));
    let outcome = block_on(AsyncShmRing::spawn(&mut peer("never_connects"), &options));
    assert!(matches!(outcome, Err(Error::TimedOut { .. })), "{outcome:?}");
    Ok(())
}

fn impostor_then_child() -> Outcome {
    let endpoint = Invitation::received()?.endpoint;
    let connect = |_| UnixStream::connect(endpoint.address(), &options());
    let mut silent = (0..100).map(connect).collect::<Result<Vec<_>, _>>()?;
    // The parent does not keep so many.
    assert!(matches!(silent[0].recv(), Err(Error::Disconnected { .. })));
    let mut guessing = UnixStream::connect(endpoint.address(), &options())?;
    guessing.send(&vec![b'?'; std::env::var("IPC_PARENT_SECRET")?.len()])?;
    assert!(matches!(guessing.recv(), Err(Error::Disconnected { .. })));
    Ok(UnixStream::connect_parent(&options())?.send(b"the child")?)
}

fn an_async_parent_passes_over_callers_without_the_secret() -> Outcome {
    block_on(async {
        let mut command = peer("impostor_then_child");
        let (_child, mut connection) = AsyncUnixStream::spawn(&mut command, &options()).await?;
        assert_eq!(connection.recv().await?, b"the child");
        Ok(())
    })
}
