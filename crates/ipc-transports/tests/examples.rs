//! Runs the example programs. `cargo test` runs `own_transport` by itself.

#![cfg(unix)]

use std::path::Path;
use std::process::Command;
use std::sync::mpsc;
use std::time::Duration;
use std::{env, fs, thread};

use ipc_transports::{AddressKind, registry};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

/// Long enough for cargo to build the examples first.
const PATIENCE: Duration = Duration::from_secs(600);

/// Starts an example. A plain `cargo test` has built it next to this program. With a filter or
/// `--test` it has not, so one that is missing or stale is left to `cargo run`.
fn command(example: &str) -> Outcome<Command> {
    let entries = registry::entries().iter().filter(|entry| entry.info().is_ok());
    let features = Vec::from_iter(entries.map(|entry| entry.feature));
    let program = env::current_exe()?.with_file_name("../examples").join(example);
    if is_current(&program, &features) {
        return Ok(Command::new(program));
    }
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["run", "--quiet", "--example", example, "--features", &features.join(",")]);
    cargo.args(["--manifest-path", concat!(env!("CARGO_MANIFEST_DIR"), "/Cargo.toml"), "--"]);
    Ok(cargo)
}

/// Whether `program` has these transports, and is newer than each source that cargo lists for it.
fn is_current(program: &Path, features: &[&str]) -> bool {
    let modified = |path: &Path| fs::metadata(path).and_then(|file| file.modified()).ok();
    let (Some(built), Ok(rule)) =
        (modified(program), fs::read_to_string(program.with_extension("d")))
    else {
        return false;
    };
    let mut sources = rule.split_whitespace().skip(1);
    features.iter().all(|folder| rule.contains(&format!("/{folder}/src/lib.rs")))
        && sources.all(|source| modified(source.as_ref()).is_some_and(|time| time <= built))
}

/// What an example prints. It must succeed, and neither it nor its child may complain.
fn output_of(example: &str, arguments: &[&str]) -> Outcome<String> {
    let (folder, mut command) = (tempfile::tempdir()?, command(example)?);
    command.args(arguments).current_dir(&folder);
    let (sender, finished) = mpsc::channel();
    thread::spawn(move || sender.send(command.output()));
    let output = finished.recv_timeout(PATIENCE)??;
    assert!(output.status.success() && output.stderr.is_empty(), "{arguments:?}: {output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn broadcast_records_every_frame_and_shows_the_last() -> Outcome {
    let output = output_of("broadcast", &[])?;
    assert!(output.contains("recorder: 60 frames, 0 skipped, the last is number 60\n"), "{output}");
    let viewer = output.lines().find(|line| line.starts_with("viewer:")).ok_or("no viewer")?;
    let numbers = Vec::from_iter(viewer.split(' ').filter_map(|word| word.parse::<u32>().ok()));
    assert!(matches!(numbers[..], [shown, skipped, 60] if shown + skipped == 60), "{viewer}");
    Ok(())
}

#[test]
#[cfg(all(target_os = "linux", feature = "queue", feature = "unix-stream"))]
fn a_worker_pool_does_every_job() -> Outcome {
    assert_eq!(output_of("worker_pool", &[])?, "1000 jobs are done\n");
    Ok(())
}

#[test]
fn grpc_tells_the_server_who_calls() -> Outcome {
    let user = rustix::process::geteuid().as_raw();
    let expected = format!("server: a call from user {user}\nclient: the server is Serving\n");
    assert_eq!(output_of("grpc", &[])?, expected);
    Ok(())
}

#[test]
fn a_logger_loses_no_line_at_exit() -> Outcome {
    let output = output_of("logger", &[])?;
    assert!(output.starts_with("8000 lines") && output.ends_with("job=999\n"), "{output}");
    Ok(())
}

#[test]
fn a_robots_stopped_recorder_hurts_only_itself() -> Outcome {
    let output = output_of("robot", &[])?;
    for line in [
        "sensor: sent 2000 poses\n",
        "camera: sent 30 frames\n",
        "pilot: got 2000 poses, and missed 0\n",
        "config: 1 publishing, 0 subscribed\n",
        "recorder: missed 1900 poses, and saw frame 30\n",
    ] {
        assert!(output.contains(line), "{output}");
    }
    Ok(())
}

#[test]
fn by_name_reaches_every_transport_with_an_address() -> Outcome {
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

#[test]
fn daemon_answers_every_request_and_stops() -> Outcome {
    let expected = "apple: 2\npear: 1\nplum: 0\n\
                    the daemon has answered 3 requests\n\
                    the daemon ended with exit status: 0\n";
    assert_eq!(output_of("daemon", &[])?, expected);
    Ok(())
}

#[test]
#[cfg(all(target_os = "linux", not(ipc_portable)))]
fn an_activated_daemon_tells_users_apart_and_leaves_its_path() -> Outcome {
    use std::os::fd::OwnedFd;
    use std::os::unix::fs::PermissionsExt;
    use std::os::unix::net::UnixListener;

    use ipc_transports::{Child, Error, Options, ShmRing, Transport};
    use rustix::process::{Pid, Signal, Uid, geteuid, kill_process};

    const STRANGER: u32 = 61_002;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("daemon.sock");
    let socket = OwnedFd::from(UnixListener::bind(&path)?);
    // As with systemd's default `SocketMode=`, it is for the daemon to refuse other users.
    fs::set_permissions(&folder, fs::Permissions::from_mode(0o711))?;
    fs::set_permissions(&path, fs::Permissions::from_mode(0o666))?;
    let activate = r#"LISTEN_PID=$$ LISTEN_FDS=1 exec "$0" "$@" serve unused 3<&0 </dev/null"#;
    let (example, mut command) = (command("daemon")?, Command::new("sh"));
    command.args(["-c", activate]).arg(example.get_program()).args(example.get_args());
    let daemon = command.stdin(socket).stdout(std::process::Stdio::null()).spawn()?;
    let (id, mut daemon) = (Pid::from_child(&daemon), Child::from(daemon));
    daemon.kill_on_drop(true);

    let options = Options::default().connect_timeout(PATIENCE);
    let mut owner = ShmRing::connect(&path, &options)?;
    owner.send(b"pear")?;
    assert_eq!(owner.recv()?, b"pear: send a file with the word");
    if geteuid().is_root() {
        // The system call changes the user of this one thread.
        let stranger = || {
            rustix::thread::set_thread_uid(Uid::from_raw(STRANGER)).unwrap();
            ShmRing::connect(&path, &options)?.recv_owned()
        };
        let answer = thread::scope(|scope| scope.spawn(stranger).join().unwrap())?;
        assert_eq!(*answer, *format!("user {STRANGER} may not use this daemon").as_bytes());
    }
    kill_process(id, Signal::TERM)?;
    assert!(matches!(owner.recv(), Err(Error::Disconnected { .. })));
    assert!(daemon.wait()?.success() && path.exists());
    Ok(())
}

#[test]
fn frames_shows_every_frame() -> Outcome {
    let lines = (1..=30).map(|shade| format!("8294400 bytes, brightness {shade}\n"));
    assert_eq!(output_of("frames", &[])?, String::from_iter(lines));
    Ok(())
}

#[test]
fn parent_child_counts_words() -> Outcome {
    let expected = "\"one\": words 1, bytes 3\n\
                    \"two processes, one channel\": words 4, bytes 26\n\
                    the worker ended with exit status: 0\n";
    assert_eq!(output_of("parent_child", &[])?, expected);
    Ok(())
}

#[test]
fn tokio_server_serves_every_request() -> Outcome {
    assert_eq!(output_of("tokio_server", &[])?, "served 1000 requests from 100 clients\n");
    Ok(())
}

#[test]
fn tarpc_answers_every_call() -> Outcome {
    assert_eq!(output_of("tarpc", &[])?, "the squares of 1 to 100 add up to 338350\n");
    Ok(())
}

#[test]
fn wait_set_serves_every_request() -> Outcome {
    assert_eq!(output_of("wait_set", &[])?, "served 200 requests\n");
    Ok(())
}
