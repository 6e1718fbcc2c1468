//! The command line as the results record it.

use std::path::Path;

/// `arguments` as a command for a shell, with placeholders for what could name a host or a user.
pub(super) fn recorded(arguments: impl Iterator<Item = String>) -> String {
    let mut words = vec!["ipc-bench".to_owned()];
    for argument in arguments {
        let word = match argument.split_once('=') {
            Some((flag, value)) if flag.starts_with("--") => {
                format!("{flag}={}", shown(flag, value))
            }
            _ => shown(&words[words.len() - 1], &argument),
        };
        words.push(word);
    }
    words.join(" ")
}

fn shown(flag: &str, value: &str) -> String {
    let is_plain = |c: char| c.is_alphanumeric() || "_-.,:/%".contains(c);
    match (flag, value.split_once(':')) {
        ("--connect", Some((transport, _))) => format!("{transport}:ADDRESS"),
        ("--certificates", _) => "DIR".to_owned(),
        ("--out", _) if Path::new(value).is_absolute() => "DIR".to_owned(),
        _ if !value.is_empty() && value.chars().all(is_plain) => value.to_owned(),
        _ => format!("'{}'", value.replace('\'', r"'\''")),
    }
}

#[cfg(all(test, unix))]
mod tests {
    use super::*;

    #[test]
    fn it_can_be_run_again_and_names_no_host_or_user() {
        let line = |arguments: &str| recorded(arguments.split('|').map(str::to_owned));
        assert_eq!(
            line("-s|4,1KB..1MB|--label|Jo's run|--out|results/a"),
            r"ipc-bench -s 4,1KB..1MB --label 'Jo'\''s run' --out results/a"
        );
        assert_eq!(
            line("--connect=quic:jo.example:7|--certificates|jo|--out|/home/jo/a"),
            "ipc-bench --connect=quic:ADDRESS --certificates DIR --out DIR"
        );
    }
}
