//! `inherited_sockets` under the environments that a service manager can give.

use std::env;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::Command;

use ipc_transports::{inherited_sockets, inherited_sockets_with_names};

use crate::harness::{Named, Outcome, ROLE, named, peer};

pub const TESTS: &[Named] = named![
    inherited_sockets_have_names,
    a_daemon_that_executes_itself_again_has_no_sockets_and_no_error,
    a_bad_environment_leaves_the_descriptors_alone,
];
pub const ROLES: &[Named] = named![prints_its_sockets, takes_sockets_and_executes];

/// What `role` prints, when it is passed descriptors 3 and 4 with these `variables`.
fn activate(role: &str, variables: &str) -> Outcome<String> {
    let script = format!(r#"LISTEN_PID=$$ {variables} exec "$0" 3<&0 4<&0 5<&- </dev/null"#);
    let mut command = Command::new("sh");
    command.args(["-c", &script]).arg(env::current_exe()?).env(ROLE, role);
    let output = command.stdin(OwnedFd::from(UnixStream::pair()?.0)).output()?;
    assert!(output.status.success(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

fn prints_its_sockets() -> Outcome {
    match inherited_sockets_with_names() {
        Ok(sockets) => {
            sockets.iter().for_each(|(name, socket)| print!("{name}={} ", socket.as_raw_fd()));
            assert!(inherited_sockets()?.is_empty());
        }
        Err(error) => {
            // A shell gets only the descriptors that are open and not close-on-exec.
            assert!(Command::new("sh").args(["-c", ": <&3 <&4"]).status()?.success());
            print!("{error}");
        }
    }
    Ok(())
}

fn takes_sockets_and_executes() -> Outcome {
    let sockets = inherited_sockets()?;
    assert_eq!(sockets.len(), 2);
    Err(peer("prints_its_sockets").exec().into())
}

fn inherited_sockets_have_names() -> Outcome {
    let sockets = |variables| activate("prints_its_sockets", variables);
    assert_eq!(sockets("LISTEN_FDS=2 LISTEN_FDNAMES=web:admin")?, "web=3 admin=4 ");
    assert_eq!(sockets("LISTEN_FDS=2")?, "unknown=3 unknown=4 ");
    assert_eq!(sockets("LISTEN_FDS=2 LISTEN_PID=1")?, "");
    Ok(())
}

fn a_daemon_that_executes_itself_again_has_no_sockets_and_no_error() -> Outcome {
    assert_eq!(activate("takes_sockets_and_executes", "LISTEN_FDS=2 LISTEN_FDNAMES=a:b")?, "");
    Ok(())
}

fn a_bad_environment_leaves_the_descriptors_alone() -> Outcome {
    for (variables, words) in [
        ("LISTEN_FDS=3", "descriptor 5"),
        ("LISTEN_FDS=two", "not a number"),
        ("LISTEN_FDS=-1", "not a number"),
        ("LISTEN_FDS=4000000000", "too many"),
        ("LISTEN_FDS=2 LISTEN_FDNAMES=web", "2 names"),
    ] {
        let printed = activate("prints_its_sockets", variables)?;
        assert!(printed.contains(words), "{variables}: {printed}");
    }
    Ok(())
}
