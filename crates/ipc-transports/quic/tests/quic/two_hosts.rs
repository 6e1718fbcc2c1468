//! QUIC and TCP between two network namespaces that a veth pair joins.
//!
//! The namespaces have no names, so they go when their processes do. The client starts in one,
//! starts the server in another, and hands it one end of the pair.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::Duration;
use std::{env, io};

use ipc_transport_quic::{Child, Error, Listener, Options, Quic, Transport, payload};
use ipc_transport_tcp::TcpNoDelay;
use libtest_mimic::{Completion, Trial};
use tempfile::TempDir;

/// In the environment of the two processes: `client` or `server`.
pub const ROLE: &str = "IPC_TEST_ROLE";
const FOLDER: &str = "IPC_TEST_CERTIFICATES";

const VETH: &str = "link add name near type veth peer name far";
/// The second of the server's two addresses, so that its answers do not come from it by default.
const SERVER: &str = "192.0.2.3";
const PATIENCE: Duration = Duration::from_secs(30);

pub fn trial() -> Trial {
    Trial::ignorable_test("quic_and_tcp_cross_between_two_network_namespaces", || {
        let probe = Command::new("unshare").args(["--net", "ip"]).args(VETH.split(' ')).output();
        if !probe.is_ok_and(|output| output.status.success()) {
            return Ok(Completion::ignored_with(
                "skipped: needs `unshare`, `ip`, and the right to make a network namespace",
            ));
        }
        let folder = TempDir::new()?;
        crate::certificates::issue(folder.path(), SERVER);
        let output = in_own_network("client").env(FOLDER, folder.path()).output()?;
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Ok(Completion::Completed)
    })
}

pub fn play(role: &OsStr) {
    let options = Options::default().certificates(env::var_os(FOLDER).unwrap());
    let options = options.connect_timeout(PATIENCE);
    if role == "client" { client(&options) } else { server(&options) }
}

fn in_own_network(role: &str) -> Command {
    let mut command = Command::new("unshare");
    command.arg("--net").arg(env::current_exe().unwrap()).env(ROLE, role);
    command
}

fn ip(arguments: &str) {
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success());
}

fn client(options: &Options) {
    let mut command = in_own_network("server");
    let child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut child = Child::from(child);
    child.kill_on_drop(true);
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines().map(Result::unwrap);
    lines.next().expect("the server in its namespace");
    ip(&format!("{VETH} netns {}", child.id()));
    ip("address add 192.0.2.1/24 dev near");
    ip("link set near up");
    writeln!(child.stdin.take().unwrap()).unwrap();
    lines.next().expect("the server listening");

    let without = Quic::connect(format!("{SERVER}:7000"), &Options::default());
    assert!(matches!(without, Err(Error::InvalidAddress { .. })), "{without:?}");
    exchange::<TcpNoDelay>(options).close().unwrap();
    exchange::<Quic>(options).close().unwrap();

    // This message can only arrive after the drop has returned.
    let mut cut_off = exchange::<Quic>(options);
    ip("link set near down");
    cut_off.send(b"last").unwrap();
    drop(cut_off);
    ip("link set near up");
    assert_eq!(lines.next().expect("the server's last message"), "last");

    // A queue this short drops packets from every burst. Not every kernel has it.
    let narrow = "qdisc add dev near root tbf rate 200mbit burst 8kb limit 12kb";
    let _ = Command::new("tc").args(narrow.split(' ')).output();
    let mut survivor = exchange::<Quic>(options);
    // The server's host must outlive it, or no kernel is left to say that its port has closed.
    let _host = std::fs::File::open(format!("/proc/{}/ns/net", child.id())).unwrap();
    child.kill().unwrap();
    let end = survivor.recv_timeout(PATIENCE);
    assert!(matches!(end, Err(Error::Disconnected { .. })), "{end:?}");
}

fn exchange<T: Transport>(options: &Options) -> T {
    let mut server = T::connect(format!("{SERVER}:7000"), options).unwrap();
    for len in [0, 4, 1500, 70_000, 1 << 20] {
        let message = payload::request(len as u64, len);
        server.send_timeout(&message, PATIENCE).unwrap();
        assert!(server.recv_timeout(PATIENCE).unwrap() == message, "{len} bytes changed");
    }
    server
}

fn server(options: &Options) {
    println!("started");
    io::stdin().read_line(&mut String::new()).unwrap();
    ip("address add 192.0.2.2/24 dev far");
    ip(&format!("address add {SERVER}/24 dev far"));
    ip("link set far up");
    let mut tcp = TcpNoDelay::listen("0.0.0.0:7000", options).unwrap();
    let mut quic = Quic::listen("0.0.0.0:7000", options).unwrap();
    println!("listening");
    echo(&mut tcp);
    echo(&mut quic);
    println!("{}", String::from_utf8_lossy(&echo(&mut quic)));
    echo(&mut quic);
}

/// Returns the last message of a client that has closed.
fn echo(listener: &mut impl Listener) -> Vec<u8> {
    let mut client = listener.accept_timeout(PATIENCE).unwrap();
    let mut last = Vec::new();
    loop {
        match client.recv_timeout(PATIENCE).map(<[u8]>::to_vec) {
            Err(Error::Disconnected { abrupt: false, .. }) => return last,
            message => last = message.unwrap(),
        }
        let answered = client.send_timeout(&last, PATIENCE);
        assert!(matches!(answered, Ok(()) | Err(Error::Disconnected { .. })), "{answered:?}");
    }
}
