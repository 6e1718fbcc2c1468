//! The calls that a program starts with, written against `ipc_core` and one transport's crate.

use std::env;

use ipc_core::typed::{Codec, Json, Postcard, Typed};
use ipc_core::{Error, Listener, Options, Transport, Wait};
use ipc_transport_shm_ring::ShmRing;

use crate::harness::{Named, Outcome, named, options, peer};

pub const ROLES: &[Named] = named![first_server, first_client, echo];

pub const TESTS: &[Named] = named![
    the_first_program_runs,
    a_message_that_does_not_decode_spares_the_next,
    a_typed_message_past_the_limit_spares_the_next,
];

/// It has a process of its own, so that it can use a relative path.
fn the_first_program_runs() -> Outcome {
    let folder = tempfile::tempdir()?;
    assert!(peer("first_server").current_dir(&folder).status()?.success());
    assert_eq!(folder.path().read_dir()?.count(), 0);
    Ok(())
}

fn first_server() -> Outcome {
    let options = Options::default().wait(Wait::Spin);

    let mut listener = ShmRing::listen("demo.sock", &options)?;
    let mut by_name = ipc_transports::listen("tcp_nodelay:127.0.0.1:0", &options)?;
    let endpoint: String = by_name.endpoint().to_string();
    let mut process = peer("first_client").arg(endpoint).spawn()?;

    let mut client = listener.accept()?;
    let request: &[u8] = client.recv()?;
    assert_eq!(request, b"ping");
    client.send(b"pong")?;

    assert_eq!(by_name.accept()?.recv()?, b"by name");
    assert!(process.wait()?.success());
    Ok(())
}

fn first_client() -> Outcome {
    let options = Options::default().wait(Wait::Spin);

    let mut server = ShmRing::connect("demo.sock", &options)?;
    server.send_with(4, |bytes: &mut [u8]| bytes.copy_from_slice(b"ping"))?;
    match server.recv_timeout(std::time::Duration::from_secs(1)) {
        Ok(reply) => assert_eq!(reply, b"pong"),
        Err(Error::TimedOut { .. } | Error::Disconnected { .. }) => {
            assert_eq!(server.recv()?, b"pong");
        }
        Err(other) => return Err(other.into()),
    }

    let endpoint = env::args().nth(1).unwrap();
    let mut server = ipc_transports::connect(&endpoint, &options)?;
    Ok(server.send(b"by name")?)
}

/// Sends every message back, over whichever transport the parent chose.
fn echo() -> Outcome {
    let mut parent = ipc_transports::connect_parent(&options())?;
    let mut message = Vec::new();
    while parent.recv_into(&mut message).is_ok() && parent.send(&message).is_ok() {}
    Ok(())
}

fn a_message_that_does_not_decode_spares_the_next() -> Outcome {
    fn check(codec: impl Codec) -> Outcome {
        let (_child, connection) = ShmRing::spawn(&mut peer("echo"), &options())?;
        let mut echo = Typed::new(connection, codec.clone());
        let mut trailing = Vec::new();
        assert!(codec.encode(&("text", 1_u8), &mut trailing).is_ok());
        trailing.push(b'!');
        for bad in [&[][..], &[0xff; 12], &trailing] {
            echo.get_mut().send(bad)?;
            echo.send(&("naïve", 7_u8))?;
            assert!(matches!(echo.recv::<(&str, u8)>(), Err(Error::Codec { .. })), "{bad:?}");
            assert_eq!(echo.recv::<(&str, u8)>()?, ("naïve", 7));
        }
        Ok(echo.close()?)
    }
    check(Json).and(check(Postcard))
}

fn a_typed_message_past_the_limit_spares_the_next() -> Outcome {
    let (_child, connection) = ShmRing::spawn(&mut peer("echo"), &options().max_message(8))?;
    let mut echo = Typed::new(connection, Postcard);
    assert!(matches!(echo.send("eight +1"), Err(Error::TooLarge { size: 9, limit: 8, .. })));
    echo.send("seven+1")?;
    assert_eq!(echo.recv::<&str>()?, "seven+1");
    Ok(())
}
