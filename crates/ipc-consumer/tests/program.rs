//! The `ipc-consumer` program.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use ipc_consumer::control::{Control, Mode, Order};
use ipc_consumer::listen::Call;
use ipc_consumer::traffic::{Shape, Side, Touch, Traffic, Workload};
use ipc_consumer::wire::Wire;
use ipc_core::{Deadline, Wait};
use ipc_transports::registry;

const PING: Shape = Shape { workload: Workload::PingPong, touch: Touch::Full, size: 4 };

fn program(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ipc-consumer"));
    command.args(arguments.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Starts the program, connects, and orders a round of three exchanges.
fn ordered(shape: Shape) -> (Child, Box<dyn Wire>) {
    let mut child = program("--listen tcp:127.0.0.1:0").spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let endpoint = line.strip_prefix("listening on ").unwrap().parse().unwrap();
    let call = Call { endpoint, certificates: None, again: false, more: false };
    let mode = Mode::Blocking(Wait::Block);
    let (mut wire, _) = call.connect(registry::find("tcp").unwrap(), mode).unwrap();
    let order = Order { shape, sequence: 0, warm: 0, timed: 3, singles: 0 };
    Control::Order(order).send(&mut *wire).unwrap();
    (child, wire)
}

fn next(wire: &mut dyn Wire) -> Result<Control, String> {
    Control::receive(wire, Deadline::NEVER).map_err(|fault| fault.to_string())
}

#[test]
fn it_serves_a_round_and_ends_with_its_producer() {
    let (mut child, mut wire) = ordered(PING);
    assert!(matches!(next(&mut *wire), Ok(Control::Ready)));
    Traffic::new(Side::Producer, PING).exchange(&mut *wire, 3).unwrap();
    Control::Done.send(&mut *wire).unwrap();
    assert!(matches!(next(&mut *wire), Ok(Control::Spent(_))));
    drop(wire);
    assert!(child.wait().unwrap().success());
}

#[test]
fn it_reports_a_wrong_byte() {
    let (mut child, mut wire) = ordered(PING);
    next(&mut *wire).unwrap();
    wire.tell(b"????", Deadline::NEVER).unwrap();
    assert!(next(&mut *wire).unwrap_err().contains("wrong byte at offset 0"));
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn it_refuses_an_order_past_the_size_limit() {
    let (mut child, mut wire) = ordered(Shape { size: usize::MAX, ..PING });
    assert!(next(&mut *wire).unwrap_err().contains("past the limit"));
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn bad_usage_names_its_cause() {
    for (arguments, cause) in [
        ("--listen nothing:x", "no transport is called"),
        ("--listen tcp", "NAME:ADDRESS"),
        ("--listen tcp:127.0.0.1:0 --core 99999", "is not allowed"),
        ("--listen tcp:127.0.0.1:0 --certificates .", "is for quic"),
    ] {
        let output = program(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(2), "{arguments}");
        assert!(String::from_utf8_lossy(&output.stderr).contains(cause), "{arguments}");
    }
}
