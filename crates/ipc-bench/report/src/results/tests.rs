use serde_json::Value;

use super::examples::{BROADCAST, CLIENTS, FORMAT_1, PATTERNS, RESOURCES, TOPIC, format_1};
use super::file::MAX_FILE_BYTES;
use super::*;

fn load(bytes: impl AsRef<[u8]>) -> Result<Results, Error> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), bytes).unwrap();
    Results::load(file.path())
}

/// Later versions may add keys, and nothing else.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match old {
        Value::Object(keys) => keys.iter().for_each(|(key, old)| {
            let path = format!("{path}.{key}");
            assert_kept(old, new.get(key).unwrap_or_else(|| panic!("{path} is gone")), &path);
        }),
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(i, old)| assert_kept(old, &new[i], path));
        }
        _ => assert_eq!(old, new, "{path}"),
    }
}

#[test]
fn format_1_keeps_every_key_and_value() {
    let results = load(FORMAT_1).unwrap();
    assert_eq!(results.results[0].figures.time_ns, Some(400.0));
    assert_eq!(results.results[0].other_placements[0].time_ns, Some(1100.0));
    let written = serde_json::to_value(results).unwrap();
    assert_kept(&serde_json::from_str(FORMAT_1).unwrap(), &written, "");
}

/// A key that is added needs a fixture of its own, or nothing would keep it readable.
#[test]
fn the_fixtures_have_every_key_that_is_written() {
    let written = serde_json::to_value(format_1()).unwrap();
    let fixtures = [FORMAT_1, PATTERNS, CLIENTS, BROADCAST, RESOURCES, TOPIC]
        .map(|text| text.parse::<Value>().unwrap());
    for object in [
        "",
        "/machine",
        "/machine/caches/0",
        "/run",
        "/run/clock",
        "/run/placements/0",
        "/results/0",
    ] {
        for key in written.pointer(object).unwrap().as_object().unwrap().keys() {
            let path = format!("{object}/{key}");
            assert!(fixtures.iter().any(|fixture| fixture.pointer(&path).is_some()), "{path}");
        }
    }
}

#[test]
fn later_keys_keep_their_values() {
    for fixture in [PATTERNS, CLIENTS, BROADCAST, RESOURCES, TOPIC] {
        let written = serde_json::to_value(load(fixture).unwrap()).unwrap();
        assert_kept(&fixture.parse().unwrap(), &written, "");
    }
}

#[test]
fn a_row_without_a_pattern_is_plain() {
    let config = &format_1().results[0].config;
    let Pattern { window, think_ns, vary, split, receive, batch, clients, .. } = config.pattern;
    assert_eq!((config.reply_size(), window, think_ns, batch, clients), (config.size, 1, 0, 1, 1));
    assert_eq!((vary, split, receive), (false, false, Receive::Lent));
}

#[test]
fn format_1_keeps_every_word() {
    for (key, words) in [
        ("/machine/pinning", ["strict", "hint", "none"]),
        ("/results/0/workload", ["ping-pong", "stream", "json"]),
        ("/results/0/wait", ["spin", "block", "adaptive"]),
        ("/results/0/touch", ["full", "write", "none"]),
        ("/results/0/status", ["ok", "failed", "unsupported"]),
    ] {
        for word in words {
            let mut file: Value = serde_json::from_str(FORMAT_1).unwrap();
            *file.pointer_mut(key).unwrap() = word.into();
            assert_kept(&file, &serde_json::to_value(load(file.to_string()).unwrap()).unwrap(), "");
        }
    }
}

/// The command line takes its wait modes from the library, which may gain one.
#[test]
fn every_wait_that_can_be_measured_can_be_read_back() {
    assert!(ipc_core::Wait::ALL.iter().all(|wait| WAITS.contains(&wait.name())));
}

#[test]
fn what_a_machine_does_not_tell_reads_back() {
    let unknown = Results::new(Machine::default());
    assert_eq!(load(serde_json::to_string(&unknown).unwrap()).unwrap(), unknown);
}

#[test]
fn a_file_saved_by_an_editor_reads_the_same() {
    // `Value` sorts the keys.
    let mut value: Value = serde_json::from_str(FORMAT_1).unwrap();
    value["comment"] = "mine".into();
    value["machine"]["rack"] = 7.into();
    value["results"][0]["tags"] = vec!["a"].into();
    value["results"][0]["time_ns"] = 400.into();
    let text = format!("\u{feff}{value:#}").replace('\n', "\r\n");
    assert_eq!(load(text).unwrap(), format_1());
}

#[test]
fn only_the_identity_and_status_of_a_row_are_required() {
    let text = r#"{"format": 1, "results": [{"transport": "udp", "workload": "stream",
        "wait": "spin", "touch": "full", "size": 4, "status": "ok"}]}"#;
    let row = &load(text).unwrap().results[0];
    assert_eq!((row.config.pairs, &row.figures), (1, &Figures::default()));
}

#[test]
fn a_truncated_file_is_called_so_wherever_it_ends() {
    for length in (0..FORMAT_1.trim_end().len()).step_by(41) {
        let error = load(&FORMAT_1[..length]).unwrap_err();
        assert!(matches!(error, Error::Truncated(..)), "{length}: {error}");
    }
}

#[test]
fn a_newer_format_is_refused_whatever_its_shape() {
    let error = load(r#"{"results": {"new": true}, "format": 2}"#).unwrap_err();
    assert!(error.to_string().contains("is in format 2"), "{error}");
}

#[test]
fn other_files_are_refused() {
    let wrong_type = FORMAT_1.replace("400.0", "\"fast\"");
    let misspelt = FORMAT_1.replace("\"spin\"", "\"Spin\"");
    for text in [&*misspelt, "{}", "[]", "a,b", r#"{"format": 0, "results": []}"#, &wrong_type] {
        assert!(matches!(load(text), Err(Error::Invalid(..))), "{text}");
    }
}

#[test]
fn a_file_past_the_limit_is_refused() {
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(MAX_FILE_BYTES + 1).unwrap();
    assert!(Results::load(file.path()).unwrap_err().to_string().contains("larger than 32 MiB"));
}

#[test]
fn saving_replaces_the_file_and_leaves_no_other() {
    let folder = tempfile::tempdir().unwrap();
    Results::new(Machine::default()).save(folder.path()).unwrap();
    format_1().save(folder.path()).unwrap();
    assert_eq!(Results::load(folder.path()).unwrap(), format_1());
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);
    assert!(matches!(format_1().save(&folder.path().join("missing")), Err(Error::Write(..))));
}
