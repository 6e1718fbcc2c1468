//! Bad usage, output folders and the subcommands.

use std::collections::BTreeMap;
use std::fs;

use ipc_bench::results::Results;
use ipc_bench::subject::Subject;

use crate::{Sandbox, run};

#[test]
fn bad_usage_is_refused_with_its_cause_before_anything_is_written() {
    for (arguments, cause) in [
        ("-m shm_rnig", "did you mean shm_ring?"),
        ("-m shm_ring,ZeroMQ", "--manifest-path rivals/Cargo.toml -- --method zeromq"),
        ("-m posix-mq", "rivals/Cargo.toml"),
        ("-m http", "just bench-programs"),
        ("-m shm_ring,shm_broadcast", "add --workload broadcast"),
        ("-m json", "use --workload json"),
        ("-m topic", "--workload broadcast --publishers"),
        ("--rate 1,000", "not 1,024"),
        ("-m tcp -s 65MB", "past the limit of 64 MB"),
        ("-m tcp -s 1MB..1KB", "smaller size to the larger"),
        ("-m tcp -s 1,024", "not 1,024"),
        ("--cores 0-1", "such as 0,1"),
        ("compare a b --threshold -1", "write a percentage"),
        ("-m tcp -n 0", "at least 1"),
        ("-m tcp -n -5", "at least 1"),
        ("-m tcp -n 5 --duration 1s", "cannot be used with"),
        ("--duration 0s", "longer than 0"),
        ("--cores 0,99999", "is not allowed"),
        ("--pairs 0", "--pairs"),
        ("--rate NaN", "from 0.1"),
        ("--rate 100 --workload stream --batch 4", "--batch"),
        ("--arrivals poisson", "--rate"),
        ("--rate 100 --arrivals bursty", "poisson"),
        ("--workload json -s 4", "at least 34 B"),
        ("--workload json --touch none", "leave out --touch"),
        ("--clients 0", "from 1 to 256"),
        ("--clients 257", "from 1 to 256"),
        ("--clients 2 --pairs 2", "leave one out"),
        ("--clients 2 --split", "leave out --split"),
        ("--clients 2 --connect tcp:127.0.0.1:0", "serves one producer"),
        ("--clients 200 -s 64MB", "limit of 1 GB"),
        ("--label=", "1 to 60 characters"),
        ("compare a b --strict", "--threshold"),
        ("--window 0", "from 1 to 4096"),
        ("--window -1", "from 1 to 4096"),
        ("--window 1,024", "not 1,024"),
        ("--window 8 --workload stream", "has no replies"),
        ("--batch 64", "add --workload stream"),
        ("--batch 4097 --workload stream", "from 1 to 4096"),
        ("--batch 128 --workload stream -s 1MB", "lower --batch or --size"),
        ("--reply-size 1KB --workload stream", "is for --workload ping-pong"),
        ("--reply-size 65MB", "past the limit of 64 MB"),
        ("--think 5", "with its unit"),
        ("--think -1us", "with its unit"),
        ("--think 2s", "the limit is 1s"),
        ("--vary -m tcp", "such as --size 4KB"),
        ("--vary --workload json", "leave out --vary"),
        ("--receive copy --workload json", "and --receive"),
        ("--receive pieces --touch none", "use --touch full"),
        ("--receive borrowed", "lent, copy, pieces"),
        ("-s 1..1MB --reply-size 1..1MB --window 1..64", "the limit is 1000"),
        ("--wait sleep", "spin, block, adaptive"),
        ("--connect tcp", "NAME:ADDRESS"),
        ("--connect stdio:x", "has no address"),
        ("--connect tcp:127.0.0.1:0 --certificates .", "is for quic"),
        ("-m tcp --out /dev/null/out", "cannot write to --out /dev/null/out"),
        ("report missing.json", "cannot read missing.json"),
    ] {
        let sandbox = Sandbox::new();
        let printed = run(2, &mut sandbox.command(arguments));
        assert!(printed.err.contains(cause), "{arguments}: {}", printed.err);
        assert_eq!(printed.out, "");
        assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 0, "{arguments}");
    }
}

#[test]
fn without_strace_it_says_what_to_install() {
    let sandbox = Sandbox::new();
    let printed = run(2, sandbox.command("-m tcp --syscalls").env("PATH", sandbox.path("")));
    assert!(printed.err.contains("apt install strace"), "{}", printed.err);
}

#[test]
fn an_strace_that_cannot_trace_is_found_out_before_measuring() {
    let sandbox = Sandbox::new();
    std::os::unix::fs::symlink("/usr/bin/false", sandbox.path("strace")).unwrap();
    let printed = run(2, sandbox.command("-m tcp --syscalls").env("PATH", sandbox.path("")));
    assert!(printed.err.contains("allow ptrace"), "{}", printed.err);
}

#[test]
fn list_names_every_method() {
    let printed = run(0, &mut Sandbox::new().command("list"));
    for subject in Subject::all() {
        assert!(printed.out.lines().any(|line| line.starts_with(subject.name())));
    }
    let lines = printed.out.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    let support = |name| lines.clone().find(|words| words[0] == name).unwrap()[2..4].join(" ");
    assert_eq!(["method", "udp", "quic"].map(support), ["wait set", "yes yes", "no no"]);
}

#[test]
fn earlier_results_are_replaced_only_on_request() {
    let sandbox = Sandbox::new();
    run(0, &mut sandbox.measuring("-m tcp -n 1"));
    let first = sandbox.results();
    assert!(run(2, &mut sandbox.measuring("-m tcp -n 1 -s 5")).err.contains("--force"));
    assert_eq!(sandbox.results(), first);
    run(0, &mut sandbox.measuring("-m tcp -n 1 -s 5 --force"));
    assert_eq!(sandbox.results().results[0].config.size, 5);

    for _ in 0..2 {
        run(0, &mut sandbox.command("-m tcp -n 1 --warm-up 0s"));
    }
    assert_eq!(fs::read_dir(sandbox.path("results")).unwrap().count(), 2);
}

#[test]
fn a_file_that_cannot_be_written_costs_no_other() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.path("out/results.csv")).unwrap();
    for arguments in ["-m tcp -n 1 --warm-up 0s --out out --force", "report out --out out"] {
        let printed = run(1, &mut sandbox.command(arguments));
        assert!(printed.err.contains("cannot write out/results.csv"), "{}", printed.err);
        assert!(printed.out.contains("tcp_nodelay") && sandbox.results().results.len() == 1);
        for name in ["out/report.html", "out/report.md"] {
            fs::remove_file(sandbox.path(name)).unwrap();
        }
    }
    fs::create_dir_all(sandbox.path("other/results.json")).unwrap();
    assert!(run(2, &mut sandbox.command("--out other --force")).err.contains("is a folder"));
}

#[test]
fn a_size_with_a_thousands_separator_is_explained_and_the_command_is_kept() {
    let sandbox = Sandbox::new();
    let printed = run(0, &mut sandbox.measuring("-m tcp -n 1 -s 1,536 --label mine"));
    let (before, _) = printed.err.split_once("measuring 2 results").unwrap();
    assert!(before.contains("measures 1 B and 536 B; for one number, write 1536"), "{before}");
    let recorded = sandbox.results().run;
    let command = "ipc-bench --out out --warm-up 0s -m tcp -n 1 -s 1,536 --label mine";
    assert_eq!(
        (recorded.command.unwrap(), recorded.label.unwrap()),
        (command.into(), "mine".into())
    );
}

#[test]
fn saved_results_are_reported_and_compared() {
    let sandbox = Sandbox::new();
    let measured = run(0, &mut sandbox.measuring("-m tcp -n 8"));
    assert_eq!(run(0, &mut sandbox.command("report out --out out")).out, measured.out);
    run(0, &mut sandbox.command("report out out/results.json --out both"));
    assert!(sandbox.path("both/report.html").exists());
    run(2, &mut sandbox.command("report out --out both"));

    run(0, &mut sandbox.command("compare out out --threshold 10"));
    let mut broken = sandbox.results();
    broken.results[0].status = ipc_bench::results::Status::Failed;
    broken.save(&sandbox.path("both")).unwrap();
    run(1, &mut sandbox.command("compare out both --threshold 10"));
}

#[test]
fn results_of_the_first_release_open_whole() {
    const RELEASED: &str = include_str!("../fixtures/released.json");
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("old.json"), RELEASED).unwrap();
    let printed = run(0, &mut sandbox.command("report old.json --out report"));
    assert!(printed.out.contains("Ping-pong, 1 KB: spinning, all bytes checked, cores"));

    let file: serde_json::Value = RELEASED.parse().unwrap();
    let sheet = csv::Reader::from_path(sandbox.path("report/results.csv")).unwrap();
    let lines: Vec<BTreeMap<String, String>> = sheet.into_deserialize().flatten().collect();
    assert_eq!(lines.len(), 8);
    for (line, row) in lines.iter().zip(file["results"].as_array().unwrap()) {
        assert_eq!(line["transport"], row["transport"]);
        assert_eq!(line["time_ns"].parse().ok(), row["time_ns"].as_f64());
        let pattern = ["reply_size", "window", "think_ns", "vary", "split", "receive", "batch"];
        assert_eq!(
            pattern.map(|key| &line[key]),
            ["1024", "1", "0", "false", "false", "lent", "1"]
        );
    }
    let printed = run(0, &mut sandbox.command("compare old.json old.json --threshold 1"));
    assert!(printed.out.contains("6 within the noise"), "{}", printed.out);

    // Its rows pair with today's plain ones, and with no others.
    let same = "-m shm_ring,shaq -n 1 -s 1KB --wait spin,block --workload ping-pong,stream";
    run(0, &mut sandbox.measuring(&format!("{same} --think 0,1us")));
    let warnings = run(0, &mut sandbox.command("compare old.json out")).err;
    assert!(warnings.contains("Only in the new run: 8 results"), "{warnings}");
    assert!(!warnings.contains("Only in the old run"), "{warnings}");
}

#[test]
fn results_of_the_second_release_open_whole() {
    const RELEASED: &str = include_str!("../fixtures/second-release.json");
    let sandbox = Sandbox::new();
    fs::write(sandbox.path("old.json"), RELEASED).unwrap();
    let printed = run(0, &mut sandbox.command("report old.json --out report"));
    for words in ["second", "2 clients", "2 subscribers", "shm_broadcast needs --workload"] {
        assert!(printed.out.contains(words), "{}", printed.out);
    }

    let file: serde_json::Value = RELEASED.parse().unwrap();
    let read = serde_json::to_value(Results::load(&sandbox.path("old.json")).unwrap()).unwrap();
    let rows = (0..4).map(|index| format!("/results/{index}"));
    for part in rows.chain(["/machine".into(), "/run".into()]) {
        for (key, value) in file.pointer(&part).unwrap().as_object().unwrap() {
            assert_eq!(&read.pointer(&part).unwrap()[key], value, "{part}/{key}");
        }
    }
}
