//! Runs the examples. They are compiled into this program, so none can be stale or missing.
//! `cargo test` runs `own_transport` by itself.

#[path = "../../examples/broadcast.rs"]
mod broadcast;
#[path = "../../examples/by_name.rs"]
mod by_name;
#[path = "../../examples/daemon.rs"]
mod daemon;
#[path = "../../examples/frames.rs"]
mod frames;
#[path = "../../examples/parent_child.rs"]
mod parent_child;
#[path = "../../examples/tarpc.rs"]
mod tarpc_example;
#[path = "../../examples/tokio_server.rs"]
mod tokio_server;
#[path = "../../examples/wait_set.rs"]
mod wait_set;

use ipc_transports::AddressKind;

use crate::{Named, Outcome, named, peer};

pub const ROLES: &[Named] = &[
    ("broadcast", broadcast::main),
    ("by_name", by_name::main),
    ("daemon", daemon::main),
    ("frames", frames::main),
    ("parent_child", parent_child::main),
    ("tarpc", tarpc_example::main),
    ("tokio_server", tokio_server::main),
    ("wait_set", wait_set::main),
];

pub const TESTS: &[Named] = named![
    example_broadcast_records_every_frame_and_shows_the_last,
    example_by_name_reaches_every_transport_with_an_address,
    example_daemon_answers_every_request_and_stops,
    example_frames_shows_every_frame,
    example_parent_child_counts_words,
    example_tarpc_answers_every_call,
    example_tokio_server_serves_every_request,
    example_wait_set_serves_every_request,
];

/// What an example prints. It must succeed, and neither it nor its child may complain.
fn output_of(example: &str, arguments: &[&str]) -> Outcome<String> {
    let folder = tempfile::tempdir()?;
    let output = peer(example).args(arguments).current_dir(&folder).output()?;
    assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

fn example_broadcast_records_every_frame_and_shows_the_last() -> Outcome {
    let output = output_of("broadcast", &[])?;
    assert!(output.contains("recorder: 60 frames, 0 skipped, the last is number 60\n"), "{output}");
    let viewer = output.lines().find(|line| line.starts_with("viewer:")).ok_or("no viewer")?;
    let numbers = Vec::from_iter(viewer.split(' ').filter_map(|word| word.parse::<u32>().ok()));
    assert!(matches!(numbers[..], [shown, skipped, 60] if shown + skipped == 60), "{viewer}");
    Ok(())
}

fn example_by_name_reaches_every_transport_with_an_address() -> Outcome {
    assert_eq!(output_of("by_name", &[])?, "tcp_nodelay answered HELLO\n");
    for info in ipc_transports::available() {
        let address = match info.address {
            _ if info.name == "ipc_channel" && !cfg!(target_os = "linux") => continue,
            AddressKind::Path => "demo.sock",
            AddressKind::HostPort => "127.0.0.1:0",
            _ => continue,
        };
        let output = output_of("by_name", &[&format!("{}:{address}", info.name)])?;
        assert_eq!(output, format!("{} answered HELLO\n", info.name));
    }
    Ok(())
}

fn example_daemon_answers_every_request_and_stops() -> Outcome {
    let expected = "apple: 2\npear: 1\nplum: 0\n\
                    the daemon has answered 3 requests\n\
                    the daemon ended with exit status: 0\n";
    assert_eq!(output_of("daemon", &[])?, expected);
    Ok(())
}

fn example_frames_shows_every_frame() -> Outcome {
    let lines = (1..=30).map(|shade| format!("8294400 bytes, brightness {shade}\n"));
    assert_eq!(output_of("frames", &[])?, String::from_iter(lines));
    Ok(())
}

fn example_parent_child_counts_words() -> Outcome {
    let expected = "\"one\": words 1, bytes 3\n\
                    \"two processes, one channel\": words 4, bytes 26\n\
                    the worker ended with exit status: 0\n";
    assert_eq!(output_of("parent_child", &[])?, expected);
    Ok(())
}

fn example_tokio_server_serves_every_request() -> Outcome {
    assert_eq!(output_of("tokio_server", &[])?, "served 1000 requests from 100 clients\n");
    Ok(())
}

fn example_tarpc_answers_every_call() -> Outcome {
    assert_eq!(output_of("tarpc", &[])?, "the squares of 1 to 100 add up to 338350\n");
    Ok(())
}

fn example_wait_set_serves_every_request() -> Outcome {
    assert_eq!(output_of("wait_set", &[])?, "served 200 requests\n");
    Ok(())
}
