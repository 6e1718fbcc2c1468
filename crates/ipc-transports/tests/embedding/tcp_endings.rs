//! A TCP connection that ends while both sides have more to send than the other has room for.

use ipc_transports::{AnyTransport, Error, Options, Transport};

use crate::harness::{Named, Outcome, PATIENCE, named, options, pair, peer};

pub const TESTS: &[Named] = named![
    long_answers_hold_up_no_exit,
    long_answers_hold_up_no_shutdown,
    a_shutdown_never_shows_part_of_the_input_as_all_of_it,
];
pub const ROLES: &[Named] = named![drops_its_sender_and_exits];

const MESSAGE: [u8; 10_000] = [7; 10_000];

/// Sends until there is no room, and says how many messages went.
fn fill(connection: &mut AnyTransport) -> Outcome<usize> {
    let mut sent = 0;
    while connection.try_send(&MESSAGE)? {
        sent += 1;
    }
    Ok(sent)
}

/// Answers each message with a megabyte, and counts them.
fn answer_all(mut connection: AnyTransport) -> usize {
    let (answer, mut count) = (vec![0; 1 << 20], 0);
    while connection.recv_timeout(PATIENCE).is_ok() {
        count += 1;
        let outcome = connection.send_timeout(&answer, PATIENCE);
        assert!(matches!(outcome, Ok(()) | Err(Error::Disconnected { .. })), "{outcome:?}");
    }
    count
}

fn small_buffers() -> Options {
    options().socket_buffer(200_000)
}

fn drops_its_sender_and_exits() -> Outcome {
    let mut parent = ipc_transports::connect_parent(&small_buffers())?;
    let sent = fill(&mut parent)?;
    let (sender, _receiver) = parent.split()?;
    drop(sender);
    println!("{sent}");
    std::process::exit(0)
}

fn long_answers_hold_up_no_exit() -> Outcome {
    let mut command = peer("drops_its_sender_and_exits");
    command.stdout(std::process::Stdio::piped());
    let (mut child, link) = ipc_transports::spawn("tcp", &mut command, &small_buffers())?;
    let output = std::io::BufReader::new(child.stdout.take().unwrap());
    let sent: usize = std::io::BufRead::lines(output).next().unwrap()?.parse()?;
    assert_eq!(answer_all(link), sent);
    Ok(())
}

fn long_answers_hold_up_no_shutdown() -> Outcome {
    let (mut near, far) = pair("tcp", &small_buffers())?;
    let sent = fill(&mut near)?;
    near.shutdown_handle()?.shutdown();
    drop(near);
    assert_eq!(answer_all(far), sent);
    Ok(())
}

fn a_shutdown_never_shows_part_of_the_input_as_all_of_it() -> Outcome {
    let (mut near, mut far) = pair("tcp", &options())?;
    let (sent, mut received) = (fill(&mut far)?, 0);
    near.shutdown_handle()?.shutdown();
    loop {
        match near.recv_timeout(PATIENCE) {
            Ok(_) => received += 1,
            Err(Error::Disconnected { abrupt, .. }) => {
                assert!(abrupt || received == sent, "a clean end after {received} of {sent}");
                return Ok(());
            }
            Err(other) => return Err(other.into()),
        }
    }
}
