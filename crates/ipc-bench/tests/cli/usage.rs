//! Bad usage, output folders and the subcommands.

use std::fs;

use ipc_bench::subject::Subject;

use crate::{Sandbox, run};

#[test]
fn bad_usage_is_refused_with_its_cause_before_anything_is_written() {
    for (arguments, cause) in [
        ("-m shm_rnig", "did you mean shm_ring?"),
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
        ("--rate 100 --workload stream", "has none"),
        ("--workload json -s 1KB", "leave out --size"),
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
