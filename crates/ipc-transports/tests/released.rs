//! The stable API, used as a released program might use it. If a change stops this file from
//! compiling, it would break such a program too.

#![allow(dead_code, reason = "most of this only has to compile")]

use std::collections::HashSet;
use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::{self, Command, ExitStatus};
use std::time::{Duration, Instant};

use ipc_transports::half::{RecvHalf, SendHalf};
use ipc_transports::typed::{AsyncTyped, AsyncTypedReceiver, AsyncTypedSender};
use ipc_transports::typed::{Codec, Json, Postcard, Typed};
use ipc_transports::{AddressKind, AnyListener, AnyTransport, Child, Deadline, Endpoint, Error};
use ipc_transports::{AsyncListener, AsyncReceiver, AsyncSender, AsyncTransport};
use ipc_transports::{Info, Listener, Options, Receiver, Result, Sender, Transport, Wait, payload};
use serde::{Deserialize, Serialize};

const SOON: Duration = Duration::from_secs(1);

#[test]
fn the_defaults_and_the_builders_hold() {
    let options = Options::default();
    assert_eq!((options.get_wait(), options.get_max_message()), (Wait::Adaptive, 64 << 20));
    assert_eq!(options.get_connect_timeout(), Duration::from_secs(5));
    let options = options.wait(Wait::Spin).max_message(usize::MAX).connect_timeout(SOON);
    let options = options.group(7).socket_buffer(4096).certificates("keys").clone();
    assert_eq!((options.get_max_message(), Options::MESSAGE_CEILING), (1 << 30, 1 << 30));
    assert_eq!((options.get_group(), options.get_socket_buffer()), (Some(7), Some(4096)));
    assert_eq!(options.get_certificates(), Some(Path::new("keys")));
}

#[test]
fn the_names_hold() {
    let waits = [Wait::Spin, Wait::Block, Wait::default()];
    assert_eq!(waits.map(Wait::name), ["spin", "block", "adaptive"]);
    assert!(waits.iter().all(|wait| Wait::ALL.contains(wait) && wait.to_string() == wait.name()));
    let endpoint: Endpoint = "udp:[::1]:7".parse().unwrap();
    assert_eq!((endpoint.transport(), endpoint.address()), ("udp", OsStr::new("[::1]:7")));
    assert!(HashSet::from([Endpoint::new("udp", "[::1]:7")]).contains(&endpoint));
    assert_eq!((payload::request(0, 4), payload::response(0, 4)), ("pJTz".into(), "KoyU".into()));
}

#[test]
fn errors_keep_their_variants_and_kinds() {
    use io::ErrorKind as Kind;
    let at_address = |kind| Error::at_address("listen at", "a", kind);
    for (error, kind) in [
        (Error::timed_out("a test"), Kind::TimedOut),
        (Error::disconnected(), Kind::BrokenPipe),
        (Error::check_size(2, 1).unwrap_err(), Kind::InvalidInput),
        (Error::invalid_address("a", "why"), Kind::InvalidInput),
        (Error::protocol("why"), Kind::InvalidData),
        (Error::unsupported("why"), Kind::Unsupported),
        (Error::io("map", Kind::OutOfMemory), Kind::OutOfMemory),
        (at_address(Kind::AddrInUse), Kind::AddrInUse),
        (at_address(Kind::ConnectionRefused), Kind::ConnectionRefused),
        (at_address(Kind::PermissionDenied), Kind::PermissionDenied),
    ] {
        assert_eq!(io::Error::from(error).kind(), kind);
    }
}

fn fields(error: Error) -> Box<dyn std::error::Error + Send + Sync> {
    match error {
        Error::TimedOut { waiting_for, .. } => <&'static str>::into(waiting_for),
        Error::TooLarge { size, limit, .. } => usize::min(size, limit).to_string().into(),
        Error::AddrInUse { address, .. }
        | Error::NoListener { address, .. }
        | Error::PermissionDenied { address, .. } => String::into(address),
        Error::InvalidAddress { address, reason, .. } => [address, reason].concat().into(),
        Error::Protocol { reason, .. }
        | Error::Unsupported { reason, .. }
        | Error::Codec { reason, .. } => String::into(reason),
        Error::ChildExited { status, .. } => ExitStatus::to_string(&status).into(),
        Error::Io { action, cause, .. } => io::Error::new(cause.kind(), action).into(),
        Error::Disconnected { .. } => "gone".into(),
        other => other.into(),
    }
}

/// The calls that a connection and its sending half share.
macro_rules! send_in_every_way {
    ($peer:ident) => {
        let _: usize = $peer.max_message();
        $peer.send(b"")?;
        $peer.send_by(b"", Deadline::from(Instant::now()).within(SOON))?;
        $peer.send_timeout(b"", SOON)?;
        let _: bool = $peer.try_send(b"")?;
        $peer.send_with(1, |bytes: &mut [u8]| bytes.fill(0))?;
        $peer.send_up_to(1, |bytes: &mut [u8]| io::Result::Ok(bytes.len()))?;
        $peer.send_up_to_by(1, Deadline::NOW, |bytes: &mut [u8]| Some(bytes.len()))?;
    };
}

/// The same for its receiving half.
macro_rules! receive_in_every_way {
    ($peer:ident) => {
        let _: &[u8] = $peer.recv()?;
        let _: &[u8] = $peer.recv_by(Deadline::NEVER)?;
        let _: &[u8] = $peer.recv_timeout(SOON)?;
        let _: Option<&[u8]> = $peer.try_recv()?;
        $peer.recv_into(&mut Vec::new())?;
    };
}

fn blocking<T: Transport<Listener: Send> + Send + 'static>(options: &Options) -> io::Result<()> {
    let (deadline, mut listener) = (Deadline::after(SOON), T::listen(Path::new("a"), options)?);
    let _: (Option<Duration>, bool) = (deadline.remaining(), deadline.has_passed());
    let _: [T; 2] = [listener.accept_timeout(SOON)?, listener.accept_by(deadline)?];
    let (mut child, mut peer): (Child, T) = T::spawn(&mut Command::new("a"), options)?;
    let _: (&mut process::Child, fn(process::Child) -> Child) = (&mut child, Child::from);
    send_in_every_way!(peer);
    receive_in_every_way!(peer);
    let (mut sender, mut receiver): (Sender, Receiver) = listener.accept()?.split()?;
    send_in_every_way!(sender);
    receive_in_every_way!(receiver);
    std::thread::spawn(move || drop((sender, receiver)));
    T::connect(listener.endpoint().address(), options)?.close()?;

    let mut typed = Typed::new(T::connect_parent(options)?, Json);
    typed.send("a").and(typed.send_by(&1, deadline)).and(typed.send_timeout(&1, SOON))?;
    let _: (bool, Option<u8>, u8) = (typed.try_send(&1)?, typed.try_recv()?, typed.recv()?);
    let _: (u8, &str) = (typed.recv_by(deadline)?, typed.recv_timeout(SOON)?);
    typed.get_mut().send(b"")?;
    let (mut sender, mut receiver) = Typed::new(typed.into_inner(), Postcard).split()?;
    sender.send(&receiver.recv::<u8>()?)?;
    Ok(Typed::new(peer, Own).close()?)
}

async fn asynchronous<T: AsyncTransport>(options: &Options) -> Result<()> {
    let mut listener = T::listen("a", options)?;
    let mut peer: T = T::connect(listener.endpoint().address().to_owned(), options).await?;
    peer.send(b"").await?;
    peer.send_with(peer.max_message(), |bytes: &mut [u8]| bytes.fill(0)).await?;
    let _: &[u8] = peer.recv().await?;
    peer.recv_into(&mut Vec::new()).await?;
    let (mut sender, mut receiver): (T::Sender, T::Receiver) = peer.split();
    sender.send(receiver.recv().await?).await?;
    sender.send_with(sender.max_message(), |bytes: &mut [u8]| bytes.fill(0)).await?;
    receiver.recv_into(&mut Vec::new()).await?;
    let (_, peer): (Child, T) = T::spawn(&mut Command::new("a"), options).await?;
    AsyncTyped::new(peer, Json).close().await?;
    T::connect_parent(options).await?.close().await?;

    let mut typed = AsyncTyped::new(listener.accept().await?, Json);
    let number: u8 = typed.recv().await?;
    typed.send(&number).await?;
    typed.get_mut().send(b"").await?;
    let (mut sender, mut receiver): (AsyncTypedSender<_, _>, AsyncTypedReceiver<_, _>) =
        AsyncTyped::new(typed.into_inner(), Postcard).split();
    sender.send(receiver.recv::<&str>().await?).await
}

fn by_name(options: &Options) -> Result<Vec<Info>> {
    let _: AnyListener = ipc_transports::listen("a:b", options)?;
    let _: AnyTransport = ipc_transports::connect("a:b", options)?;
    let _: (Child, AnyTransport) = ipc_transports::spawn("a", &mut Command::new("a"), options)?;
    let info @ Info { name, mechanism, address, waits, exceptions, in_place, .. } =
        ipc_transports::connect_parent(options)?.info();
    let _: (&str, &str, &[Wait], &[(u8, &str)]) = (name, mechanism, waits, exceptions);
    let _: bool = in_place || [AddressKind::HostPort, AddressKind::Endpoint].contains(&address);
    Ok(ipc_transports::available().chain([info]).collect())
}

#[cfg(all(feature = "all", target_os = "linux"))]
fn every_transport() {
    macro_rules! each {
        ($check:ident: $($name:ident)*) => { $(let _ = $check::<ipc_transports::$name>;)* };
    }
    each!(blocking: StdinStdout NamedPipe TcpNoDelay TcpYesDelay Udp UnixStream UnixDatagram);
    each!(blocking: SharedMemory MemoryMappedFile Iceoryx2 ShmRing IpcChannel SharedMemQueue);
    each!(blocking: Quic QuicUnix Dbus AnyTransport);
    each!(asynchronous: AsyncTcpNoDelay AsyncTcpYesDelay AsyncUnixStream AsyncShmRing);
    let _: Info = <ipc_transport_iceoryx2::LocalIceoryx2 as Transport>::INFO;
}

/// Implements each trait with no more than it requires.
#[derive(Clone)]
struct Own;

const OWN: Info = Info::new("own", "", AddressKind::None).waits(&[]).exceptions(&[]).in_place();

/// Methods with these signatures, which are never called.
macro_rules! required {
    ($($($word:ident)+ ($($input:tt)*) -> $output:ty;)*) => {
        $($($word)+ ($($input)*) -> $output { unreachable!() })*
    };
}

impl Transport for Own {
    const INFO: Info = OWN;
    type Listener = Self;
    required! {
        fn listen(_: impl AsRef<OsStr>, _: &Options) -> Result<Self>;
        fn connect(_: impl AsRef<OsStr>, _: &Options) -> Result<Self>;
        fn max_message(&self) -> usize;
        fn send_by(&mut self, _: &[u8], _: Deadline) -> Result<()>;
        fn recv_by(&mut self, _: Deadline) -> Result<&[u8]>;
    }
}

impl Listener for Own {
    type Transport = Self;
    required! {
        fn endpoint(&self) -> &Endpoint;
        fn accept_by(&mut self, _: Deadline) -> Result<Self>;
    }
}

impl SendHalf for Own {
    required! {
        fn max_message(&self) -> usize;
        fn send_by(&mut self, _: &[u8], _: Deadline) -> Result<()>;
    }
}

impl RecvHalf for Own {
    required! {
        fn recv_by(&mut self, _: Deadline) -> Result<&[u8]>;
    }
}

impl Codec for Own {
    type Error = String;

    fn encode<M: Serialize + ?Sized>(&self, value: &M, to: &mut Vec<u8>) -> Result<(), String> {
        Json.encode(value, to).map_err(|error| error.to_string())
    }

    fn decode<'a, M: Deserialize<'a>>(&self, bytes: &'a [u8]) -> Result<M, String> {
        Json.decode(bytes).map_err(|error| error.to_string())
    }
}

fn own_halves() -> (Sender, Receiver) {
    (Sender::new(Own), Receiver::new(Own))
}

#[cfg(all(feature = "shm-ring", unix))]
fn unwind_safe(
    connection: ipc_transports::ShmRing,
) -> impl std::panic::UnwindSafe + std::panic::RefUnwindSafe {
    connection
}
