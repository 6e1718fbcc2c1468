//! The `ipc-consumer` program.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use ipc_consumer::control::{Control, Form, Mode, Order};
use ipc_consumer::listen::Call;
use ipc_consumer::shape::{Pattern, Receive, Shape, Side, Touch, Workload};
use ipc_consumer::traffic::Traffic;
use ipc_consumer::wire::Wire;
use ipc_core::{Deadline, Endpoint, Listener, Options, Transport, Wait};
use ipc_transports::registry;

const PING: Shape = Shape::plain(Workload::PingPong, Touch::Full, 4);

fn program(arguments: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ipc-consumer"));
    command.args(arguments.split(' ')).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

/// Starts the program, and waits until it listens.
fn listening() -> (Child, Endpoint) {
    let mut child = program("--listen tcp:127.0.0.1:0").spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    (child, line.strip_prefix("listening on ").unwrap().parse().unwrap())
}

/// Starts the program, connects, and orders a round of three exchanges.
fn ordered(shape: Shape) -> (Child, Box<dyn Wire>) {
    let (child, endpoint) = listening();
    let call = Call { endpoint, certificates: None, again: false, more: false };
    let form = Form::plain(Mode::Blocking(Wait::Block));
    let (mut wire, _) = call.connect(registry::find("tcp").unwrap(), form).unwrap();
    let order = Order { shape, sequence: 0, warm: 0, timed: 3, singles: 0, stamped: false };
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
fn it_tells_a_producer_of_another_build_to_rebuild() {
    let form = r#"{"mode":{"Blocking":"adaptive"},"split":false,"multi_thread":false}"#;
    for fields in [r#""version":1,"mode":"Async""#, &format!(r#""version":999,"form":{form}"#)] {
        let (mut child, endpoint) = listening();
        let mut consumer =
            ipc_transports::connect(&endpoint.to_string(), &Options::default()).unwrap();
        consumer.send(format!(r#"{{"Hello":{{{fields},"more":false}}}}"#).as_bytes()).unwrap();
        let answer = String::from_utf8_lossy(consumer.recv().unwrap()).into_owned();
        assert!(answer.starts_with(r#"{"Failed":"#) && answer.contains("rebuild it"), "{answer}");
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn a_producer_says_to_rebuild_a_consumer_of_another_build() {
    for answer in [r#"{"Failed":"missing field `mode`"}"#, r#"{"Greetings":7}"#] {
        let mut listener = ipc_transports::listen("tcp:127.0.0.1:0", &Options::default()).unwrap();
        let endpoint = listener.endpoint().clone();
        let consumer = std::thread::spawn(move || {
            let mut producer = listener.accept()?;
            producer.recv()?;
            producer.send(answer.as_bytes())
        });
        let call = Call { endpoint, certificates: None, again: false, more: false };
        let form = Form::plain(Mode::Blocking(Wait::Block));
        let fault = call.connect(registry::find("tcp").unwrap(), form).err().unwrap();
        assert!(fault.to_string().contains("rebuild it"), "{fault}");
        consumer.join().unwrap().unwrap();
    }
}

#[test]
fn it_reports_a_wrong_byte_however_it_receives() {
    for receive in [Receive::Lent, Receive::Copy, Receive::Pieces, Receive::Owned] {
        let (mut child, mut wire) =
            ordered(Shape { pattern: Pattern { receive, ..Pattern::PLAIN }, ..PING });
        next(&mut *wire).unwrap();
        wire.send_control(b"????", Deadline::NEVER).unwrap();
        assert!(next(&mut *wire).unwrap_err().contains("wrong byte at offset 0"));
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
}

#[test]
fn it_refuses_an_order_past_the_limits() {
    let with = |pattern| Shape { pattern, ..PING };
    for shape in [
        Shape { size: usize::MAX, ..PING },
        with(Pattern { reply_size: Some(usize::MAX), ..Pattern::PLAIN }),
        with(Pattern { think_ns: u32::MAX, ..Pattern::PLAIN }),
        Shape {
            size: usize::MAX,
            ..with(Pattern { batch: 0, reply_size: Some(4), ..Pattern::PLAIN })
        },
    ] {
        let (mut child, mut wire) = ordered(shape);
        assert!(next(&mut *wire).unwrap_err().contains("past the limit"), "{shape:?}");
        assert_eq!(child.wait().unwrap().code(), Some(1));
    }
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
