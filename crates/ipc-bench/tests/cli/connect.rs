//! `--connect`, against the real consumer and against one that misbehaves.

use std::sync::mpsc;
use std::{fs, thread};

use ipc_bench::results::Status;
use ipc_consumer::control::Control;
use ipc_consumer::listen;
use ipc_consumer::wire::Blocking;
use ipc_core::{Deadline, Endpoint, Listener, Options};

use crate::{Sandbox, assert_measured, assert_reason, measure, run};

#[test]
fn a_listening_consumer_follows_every_wait_mode_and_ends_with_the_run() {
    let sandbox = Sandbox::new();
    let path = format!("shm_ring:{}", sandbox.path("bench.sock").display());
    for endpoint in ["tcp:127.0.0.1:0", &path] {
        let (endpoint, (tell, told)) = (endpoint.parse().unwrap(), mpsc::channel());
        let consumer = thread::spawn(move || {
            listen::serve_producer(&endpoint, None, |bound| tell.send(bound.to_string()).unwrap())
        });
        let bound = told.recv().unwrap();
        let (results, _) = measure(&format!("--connect {bound} -n 2 -s 4,1KB --wait block,spin"));
        assert_eq!(results.results.len(), 4);
        for row in &results.results {
            assert_measured(row);
            assert!(row.config.external && row.figures.floor_ns.is_none());
        }
        consumer.join().unwrap().unwrap();
    }
}

#[test]
fn a_listening_consumer_follows_a_pattern() {
    let sandbox = Sandbox::new();
    for name in ["shm_ring", "iceoryx2"] {
        let endpoint = format!("{name}:{}", sandbox.path("bench.sock").display());
        let (endpoint, (tell, told)) = (endpoint.parse().unwrap(), mpsc::channel());
        let consumer = thread::spawn(move || {
            listen::serve_producer(&endpoint, None, |bound| tell.send(bound.to_string()).unwrap())
        });
        let bound = told.recv().unwrap();
        let (results, _) =
            measure(&format!("--connect {bound} -n 9 -s 99 --split --vary --window 4"));
        assert_measured(&results.results[0]);
        consumer.join().unwrap().unwrap();
    }
}

#[test]
fn a_consumer_of_another_build_fails_the_run_and_is_to_be_rebuilt() {
    let mut listener = ipc_transports::listen("tcp:127.0.0.1:0", &Options::default()).unwrap();
    let arguments = format!("--connect {} -n 2 --window 8,1", listener.endpoint());
    let consumer = thread::spawn(move || {
        let mut wire = Blocking::boxed(listener.accept().unwrap());
        wire.recv_control(Deadline::NEVER).unwrap();
        Control::Failed("missing field `mode`".into()).send(&mut *wire).unwrap();
    });
    let sandbox = Sandbox::new();
    run(1, &mut sandbox.measuring(&arguments));
    let rows = sandbox.results().results;
    assert_eq!(rows.len(), 2);
    rows.iter().for_each(|row| assert_reason(row, Status::Failed, "rebuild it"));
    consumer.join().unwrap();
}

#[test]
fn nobody_listening_fails_the_result_without_recording_the_address() {
    let sandbox = Sandbox::new();
    run(1, &mut sandbox.measuring("--connect unix_stream:nobody.sock -n 1"));
    assert_reason(&sandbox.results().results[0], Status::Failed, "listening at ADDRESS;");
}

#[test]
fn quic_uses_the_certificates_of_both_sides() {
    let sandbox = Sandbox::new();
    let issue = |host: &str| {
        let made = rcgen::generate_simple_self_signed([host.to_owned()]).unwrap();
        let (folder, certificate) = (sandbox.path(host), made.cert.pem());
        fs::create_dir(&folder).unwrap();
        fs::write(folder.join("key.pem"), made.signing_key.serialize_pem()).unwrap();
        fs::write(folder.join("cert.pem"), &certificate).unwrap();
        fs::write(folder.join("ca.pem"), &certificate).unwrap();
        folder
    };
    let (folder, (tell, told)) = (issue("127.0.0.1"), mpsc::channel());
    issue("elsewhere.invalid");
    let consumer = thread::spawn(move || {
        let endpoint = "quic:127.0.0.1:0".parse().unwrap();
        let announce = |bound: &Endpoint| tell.send(bound.to_string()).unwrap();
        listen::serve_producer(&endpoint, Some(&folder), announce)
    });
    let connect = format!("--force -n 2 --wait block --connect {}", told.recv().unwrap());
    let measuring = |folder| sandbox.measuring(&format!("{connect} --certificates {folder}"));

    for (folder, reason) in [("elsewhere.invalid", "--certificates"), ("missing", "DIR/ca.pem")] {
        run(1, &mut measuring(folder));
        assert_reason(&sandbox.results().results[0], Status::Failed, reason);
    }
    run(0, &mut measuring("127.0.0.1"));
    assert_measured(&sandbox.results().results[0]);
    consumer.join().unwrap().unwrap();
}

/// Measures against a consumer that answers the first ping with `reply`, or never.
fn fails_with(reply: Option<&'static [u8]>, arguments: &str, reason: &str) {
    let mut listener = ipc_transports::listen("tcp:127.0.0.1:0", &Options::default()).unwrap();
    let arguments = format!("--connect {} {arguments}", listener.endpoint());
    let consumer = thread::spawn(move || {
        let mut wire = Blocking::boxed(listener.accept().unwrap());
        for answer in [Control::Welcome { debug: false }, Control::Ready] {
            wire.recv_control(Deadline::NEVER).unwrap();
            answer.send(&mut *wire).unwrap();
        }
        wire.recv_control(Deadline::NEVER).unwrap();
        reply.inspect(|reply| wire.send_control(reply, Deadline::NEVER).unwrap());
        wire.recv_control(Deadline::NEVER).unwrap_err();
    });
    let sandbox = Sandbox::new();
    run(1, &mut sandbox.measuring(&arguments));
    assert_reason(&sandbox.results().results[0], Status::Failed, reason);
    consumer.join().unwrap();
}

#[test]
fn a_wrong_byte_fails_the_result() {
    fails_with(Some(b"????"), "-n 1", "wrong byte at offset 0");
}

#[test]
fn a_wrong_byte_or_length_fails_the_result_whatever_the_pattern() {
    for pattern in ["--receive copy", "--receive pieces", "--window 8", "--split"] {
        for form in ["", " --async"] {
            let arguments = format!("-n 1 {pattern}{form}");
            fails_with(Some(b"????"), &arguments, "wrong byte at offset 0");
            fails_with(Some(b"?????"), &arguments, "5 bytes where 4 were due");
        }
    }
}

#[test]
fn a_wrong_length_fails_even_an_untouched_result() {
    fails_with(Some(b"?"), "-n 1 --touch none", "1 bytes where 4 were due");
}

#[test]
fn silence_fails_the_result() {
    fails_with(None, "-n 1 --timeout 500ms", "hung");
}
