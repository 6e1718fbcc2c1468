//! The program, against topics of this process.

#![cfg(unix)]

use std::io::Write;
use std::path::Path;
use std::process::{Command, Output, Stdio};
use std::time::Duration;

use ipc_transports::Options;
use ipc_transports::topic::{Delivery, Limits, MessageType, Topic};
use serde_json::{Value, json};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

fn run(folder: &Path, arguments: &[&str], input: &[u8]) -> Outcome<Output> {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ipc-topic"));
    command.args(arguments).current_dir(folder).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.stdin(Stdio::piped()).spawn()?;
    child.stdin.take().ok_or("no pipe")?.write_all(input)?;
    Ok(child.wait_with_output()?)
}

fn printed(folder: &Path, arguments: &str) -> Outcome<String> {
    let output = run(folder, &Vec::from_iter(arguments.split(' ')), b"")?;
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
    Ok(String::from_utf8(output.stdout)?)
}

#[test]
fn list_says_who_holds_a_publisher_up() -> Outcome {
    let (folder, pid) = (tempfile::tempdir()?, std::process::id());
    assert!(printed(folder.path(), "list")?.starts_with("No topic"));
    let topic = Topic::open(folder.path().join("arm/po\x1bse"), &Options::default())?;
    let topic =
        topic.limits(Limits::default().backlog(3)).message_type(MessageType::new("Po\nse", 1, 1));
    let (mut publisher, _stuck) = (topic.publisher()?, topic.subscriber(Delivery::Every)?);
    let _viewer = topic.subscriber(Delivery::Recent(2))?;
    while publisher.try_send(b"x")? {}

    let text = printed(folder.path(), "list --period 0.01")?;
    let blame = format!("held up by pid {pid}\n");
    for part in [
        r"arm/po\x1bse: Po\nse (1 bytes",
        "3 sent, 0/s",
        &blame,
        "every, lag 3, holding",
        "recent(2), lag 3\n",
    ] {
        assert!(text.contains(part), "{text}");
    }
    let document: Value =
        serde_json::from_str(&printed(folder.path(), "--json list arm --period 0")?)?;
    let listed = &document["topics"][0];
    assert_eq!(listed["type"], json!({ "name": "Po\nse", "size": 1, "align": 1 }));
    assert_eq!(listed["publishers"][0]["id"], publisher.id().to_string());
    assert_eq!(listed["publishers"][0]["held_up_by"][0]["pid"], pid);
    assert_eq!(publisher.subscribers()?.len(), 2);
    Ok(())
}

#[test]
fn echo_prints_any_bytes_as_one_line_of_text() -> Outcome {
    let folder = tempfile::tempdir()?;
    let mut publisher =
        Topic::open(folder.path().join("log"), &Options::default())?.retain(3).publisher()?;
    publisher.send_batch(&[b"it's \"x\"", b"\x1b[2J\r\n\\\xff\0", "é\u{202e}\u{9b}".as_bytes()])?;
    let lines = [r#"it's "x""#, r"\x1b[2J\r\n\\\xff\x00", r"é\u{202e}\u{9b}"];
    assert_eq!(printed(folder.path(), "echo log -n 3 --timeout 30")?, lines.join("\n") + "\n");
    let first: Value =
        serde_json::from_str(&printed(folder.path(), "echo log --json -n 1 --timeout 30s")?)?;
    assert_eq!((&first["text"], &first["size"]), (&json!(lines[0]), &json!(8)));
    assert_eq!(first["publisher"], publisher.id().to_string());
    Ok(())
}

#[test]
fn publish_sends_its_arguments_or_its_lines() -> Outcome {
    let folder = tempfile::tempdir()?;
    let mut subscriber =
        Topic::open(folder.path().join("log"), &Options::default())?.subscriber(Delivery::Every)?;
    printed(folder.path(), "publish log one two")?;
    assert!(run(folder.path(), &["publish", "log"], b"three\r\n\nfo\xffur")?.status.success());
    for message in [&b"one"[..], b"two", b"three", b"", b"fo\xffur"] {
        assert_eq!(subscriber.recv_timeout(Duration::from_secs(30))?, message);
    }
    assert_eq!(subscriber.try_recv()?, None);
    Ok(())
}

#[test]
fn mistakes_are_named() -> Outcome {
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("file"), "")?;
    for (arguments, cause) in [
        (&["list", "missing"][..], "does not exist"),
        (&["echo", "file"], "a file is in the way"),
        (&["echo", "log", "--timeout", "0"], "timed out"),
        (&["list", "--period=-1"], "give seconds"),
        (&["publish", "log", "--retain", "9999999"], "choose up to"),
    ] {
        let output = run(folder.path(), arguments, b"")?;
        assert!(
            !output.status.success() && String::from_utf8_lossy(&output.stderr).contains(cause),
            "{output:?}"
        );
    }
    Ok(())
}
