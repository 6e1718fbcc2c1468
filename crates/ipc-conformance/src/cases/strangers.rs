//! Point 7, as far as it can be checked without knowing a transport's frames: the other end is not
//! this transport at all.

use std::any::Any;
use std::io::{self, Read, Write};
use std::net::{TcpListener, TcpStream, UdpSocket};
#[cfg(unix)]
use std::os::unix::net::{UnixDatagram, UnixListener, UnixStream};
use std::sync::mpsc;
use std::time::Duration;

use ipc_core::{AddressKind, Error, Options};

use crate::case::{Case, Needs, case};
use crate::link::Door;
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(silent_and_garbled_clients_hold_nobody_up, [5, 7], OneWait).needs(Needs::Address),
    case!(a_listener_that_answers_garbage_is_an_error, [7], Sleepy).needs(Needs::Address),
    case!(another_transport_is_refused_by_name, [7], OneWait).needs(Needs::Rival),
    case!(a_listener_reports_each_client_that_it_refuses, [7], OneWait)
        .needs(Needs::MeetingOptions),
];

/// The kind of socket behind a listener.
#[derive(Clone, Copy)]
enum Socket {
    Tcp,
    Udp,
    #[cfg(unix)]
    UnixStream,
    #[cfg(unix)]
    UnixDatagram,
}

/// Listens, and finds out on what kind of socket, so that garbage goes to this listener alone.
fn listen(rig: &Rig, options: &Options) -> (Door, Socket) {
    loop {
        let door = rig.subject().near.listen(&rig.address(), options).unwrap();
        let address = door.address();
        if rig.subject().info.address == AddressKind::Path {
            #[cfg(unix)]
            if UnixStream::connect(&address).is_ok() {
                return (door, Socket::UnixStream);
            } else if UnixDatagram::unbound().unwrap().connect(&address).is_ok() {
                return (door, Socket::UnixDatagram);
            }
            rig.skip("the address is not a socket that the suite can speak to");
        }
        match (TcpListener::bind(&address).is_ok(), UdpSocket::bind(&address).is_ok()) {
            (false, true) => return (door, Socket::Tcp),
            (true, false) => return (door, Socket::Udp),
            (true, true) => panic!("the listener has not bound {address}"),
            // Another program has the same port for the other protocol.
            (false, false) => {}
        }
    }
}

fn garbage(rig: &Rig) -> Vec<Vec<u8>> {
    let mut noise = vec![0; 1300];
    rig.random().fill(&mut noise);
    vec![
        noise,
        vec![0xff; 1300],
        vec![0; 1300],
        b"GET / HTTP/1.1\r\n\r\n".to_vec(),
        vec![1],
        vec![],
    ]
}

/// Connects and sends `bytes`. The socket stays open for as long as the result is kept.
fn knock(socket: Socket, address: &str, bytes: &[u8]) -> io::Result<Box<dyn Any>> {
    fn write(mut stream: impl Write + 'static, bytes: &[u8]) -> io::Result<Box<dyn Any>> {
        stream.write_all(bytes)?;
        Ok(Box::new(stream))
    }
    match socket {
        Socket::Tcp => write(TcpStream::connect(address)?, bytes),
        Socket::Udp => Ok(Box::new(UdpSocket::bind("127.0.0.1:0")?.send_to(bytes, address)?)),
        #[cfg(unix)]
        Socket::UnixStream => write(UnixStream::connect(address)?, bytes),
        #[cfg(unix)]
        Socket::UnixDatagram => Ok(Box::new(UnixDatagram::unbound()?.send_to(bytes, address)?)),
    }
}

fn silent_and_garbled_clients_hold_nobody_up(rig: &Rig) {
    let (mut door, socket) = listen(rig, &rig.near.options());
    let address = door.address();
    let knocks = || garbage(rig).into_iter().map(|bytes| knock(socket, &address, &bytes).unwrap());
    let _staying = Vec::from_iter(knocks());
    rig.expect_service(&mut door);
    knocks().for_each(drop);
    rig.expect_service(&mut door);
}

fn a_listener_reports_each_client_that_it_refuses(rig: &Rig) {
    let (report, reports) = mpsc::channel();
    let note = move |why: &Error| report.send(matches!(why, Error::Protocol { .. })).unwrap();
    let (mut door, socket) = listen(rig, &rig.near.options().on_refusal(note));
    let _strangers = [0, 1].map(|_| knock(socket, &door.address(), &[0x47; 1300]).unwrap());
    rig.expect_service(&mut door);
    assert_eq!(Vec::from_iter(reports.try_iter()), [true; 2], "each report must be Protocol");
}

fn a_listener_that_answers_garbage_is_an_error(rig: &Rig) {
    /// Sends `bytes`, and keeps the stream open until the client has had its say.
    fn answer(mut stream: impl Read + Write, bytes: &[u8]) {
        stream.write_all(bytes).unwrap();
        let _ = io::copy(&mut stream, &mut io::sink());
    }

    let (_, socket) = listen(rig, &rig.near.options());
    let is_stream = !matches!(socket, Socket::Udp);
    #[cfg(unix)]
    let is_stream = is_stream && !matches!(socket, Socket::UnixDatagram);
    // A stray datagram may as well be ignored, so there the client may also time out.
    let timeout = (!is_stream).then_some(Duration::from_millis(300));
    let mut client = rig.with(|setup| setup.connect_timeout = timeout).peer();
    for (number, bytes) in garbage(rig).iter().take(3).enumerate() {
        let address = rig.address();
        let _open: Box<dyn Any> = match socket {
            Socket::Tcp => {
                let impostor = TcpListener::bind(address).unwrap();
                client.request(Order::Connect(impostor.local_addr().unwrap().to_string()));
                answer(impostor.accept().unwrap().0, bytes);
                Box::new(impostor)
            }
            Socket::Udp => {
                let impostor = UdpSocket::bind(address).unwrap();
                client.request(Order::Connect(impostor.local_addr().unwrap().to_string()));
                let (_, caller) = impostor.recv_from(&mut vec![0; 1 << 16]).unwrap();
                impostor.send_to(bytes, caller).unwrap();
                Box::new(impostor)
            }
            #[cfg(unix)]
            Socket::UnixStream => {
                let impostor = UnixListener::bind(format!("{address}{number}")).unwrap();
                client.request(Order::Connect(format!("{address}{number}")));
                answer(impostor.accept().unwrap().0, bytes);
                Box::new(impostor)
            }
            #[cfg(unix)]
            Socket::UnixDatagram => {
                let impostor = UnixDatagram::bind(format!("{address}{number}")).unwrap();
                client.request(Order::Connect(format!("{address}{number}")));
                let (_, caller) = impostor.recv_from(&mut vec![0; 1 << 16]).unwrap();
                // A caller with no name cannot be answered.
                let _ = impostor.send_to_addr(bytes, &caller);
                Box::new(impostor)
            }
        };
        let refusal = client.answer::<()>().unwrap_err();
        let is_right = refusal.kind == "Protocol" || (!is_stream && refusal.kind == "TimedOut");
        assert!(is_right, "garbage {number} gave {refusal:?}");
    }
    client.finish();
}

fn another_transport_is_refused_by_name(rig: &Rig) {
    let index = crate::case::rival(rig.subject(), rig.subjects).unwrap();
    let wait = rig.subjects[index].info.waits.last().unwrap().name();
    let rival = Rig { index, ..rig.with(|setup| setup.wait = wait.into()) };
    for (listener, client) in [(rig, &rival), (&rival, rig)] {
        let mut server = listener.peer();
        let address = server.listen(listener.address());
        server.tell(Order::Accept);
        server.tell(Order::Echo);

        let text = client.connect(&address).unwrap_err().to_string();
        let names = [listener, client].map(|rig| rig.subject().info.name);
        assert!(names.iter().all(|name| text.contains(name)), "{text:?} does not name {names:?}");
        listener.connect(&address).unwrap().ping().unwrap();
        server.finish();
    }
}
