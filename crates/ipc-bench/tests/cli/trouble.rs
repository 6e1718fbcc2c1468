//! Signals and narrow surroundings. These look processes up in `/proc`.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use ipc_bench::results::{Results, Status};
use ipc_consumer::cpu;
use rustix::process::{Pid, Signal, kill_process};

use crate::{Sandbox, assert_measured, assert_reason, ends_with, measure, run};

/// Polls for what gives no event: a file's contents, or a process that is not our child.
fn eventually<T>(mut found: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(found) = found() {
            return found;
        }
        assert!(start.elapsed() < Duration::from_secs(60), "it did not happen within a minute");
        thread::sleep(Duration::from_millis(2));
    }
}

/// The state and the parent of a process.
fn stat(pid: u32) -> Option<(String, u32)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let mut fields = stat.rsplit_once(") ")?.1.split(' ');
    Some((fields.next()?.to_owned(), fields.next()?.parse().ok()?))
}

fn children(of: u32) -> Vec<u32> {
    let names = fs::read_dir("/proc").unwrap().map(|entry| entry.unwrap().file_name());
    let pids = names.filter_map(|name| name.to_str()?.parse().ok());
    pids.filter(|&pid| stat(pid).is_some_and(|(_, parent)| parent == of)).collect()
}

fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|(state, _)| state != "Z")
}

fn signal(pid: u32, signal: Signal) {
    kill_process(Pid::from_raw(pid as i32).unwrap(), signal).unwrap();
}

/// A run that has saved its first round.
struct Running {
    producer: Child,
    consumers: Vec<u32>,
}

impl Running {
    fn start(sandbox: &Sandbox, arguments: &str) -> Self {
        fs::create_dir(sandbox.path("tmp")).unwrap();
        // The consumers are then the same throughout the run.
        let mut command = sandbox.measuring(&format!("--connections 1 {arguments}"));
        command.env("TMPDIR", sandbox.path("tmp")).stdout(Stdio::piped()).stderr(Stdio::piped());
        let producer = command.spawn().unwrap();
        eventually(|| Results::load(&sandbox.path("out")).ok()?.results.pop());
        let consumers = children(producer.id());
        Self { producer, consumers }
    }

    fn consumer_of(&self, method: &str) -> u32 {
        let serves = |pid: &u32| {
            fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap().contains(method)
        };
        self.consumers.iter().copied().find(serves).unwrap()
    }

    #[track_caller]
    fn ends_with(self, status: i32) {
        ends_with(status, self.producer.wait_with_output().unwrap());
        assert!(!self.consumers.into_iter().any(is_alive));
    }
}

#[test]
fn a_consumer_that_dies_fails_its_result_and_no_other() {
    let sandbox = Sandbox::new();
    let running = Running::start(&sandbox, "-m shm_ring,shaq,tcp --duration 500ms");
    signal(running.consumer_of("shm_ring"), Signal::KILL);
    signal(running.consumer_of("Rival"), Signal::KILL);
    running.ends_with(1);
    let rows = sandbox.results().results;
    rows[..2].iter().for_each(|row| assert_reason(row, Status::Failed, "died (signal: 9"));
    assert_measured(&rows[2]);
}

#[test]
fn a_consumer_that_hangs_fails_its_result_and_no_other() {
    let sandbox = Sandbox::new();
    let running = Running::start(&sandbox, "-m unix_stream,tcp --duration 500ms --timeout 2s");
    signal(running.consumer_of("unix_stream"), Signal::STOP);
    running.ends_with(1);
    let rows = sandbox.results().results;
    assert_reason(&rows[0], Status::Failed, "hung");
    assert_measured(&rows[1]);
}

#[test]
fn ctrl_c_keeps_what_was_measured_and_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    let running = Running::start(&sandbox, "-m shm_ring,unix_stream --duration 30s");
    assert_eq!(running.consumers.len(), 2);
    signal(running.producer.id(), Signal::INT);
    running.ends_with(130);
    let results = sandbox.results();
    assert!(results.run.interrupted);
    assert_measured(&results.results[0]);
    assert!(sandbox.path("out/report.html").exists());
    assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
}

#[test]
fn ctrl_c_before_the_first_result_saves_nothing_and_spares_earlier_results() {
    let sandbox = Sandbox::new();
    let interrupt = |arguments: &str| {
        let mut command = sandbox.command(&format!("-m tcp --warm-up 1min --out out{arguments}"));
        let mut producer = command.stderr(Stdio::piped()).spawn().unwrap();
        let mut lines = BufReader::new(producer.stderr.take().unwrap()).lines().map(Result::unwrap);
        lines.find(|line| line.starts_with("measuring")).unwrap();
        signal(producer.id(), Signal::INT);
        assert_eq!(lines.last().unwrap(), "interrupted before the first result: nothing was saved");
        assert_eq!(producer.wait().unwrap().code(), Some(130));
    };
    interrupt("");
    assert!(!sandbox.path("out").exists());
    run(0, &mut sandbox.measuring("-m tcp -n 1"));
    interrupt(" --force");
    assert_measured(&sandbox.results().results[0]);
}

#[test]
fn a_server_or_client_that_dies_is_named_and_the_others_end() {
    for (role, name) in [("server", "the server died (signal: 9"), ("client", "client")] {
        let sandbox = Sandbox::new();
        let running = Running::start(&sandbox, "-m unix_stream --clients 3 --async --duration 30s");
        assert_eq!(running.consumers.len(), 4);
        signal(running.consumer_of(&format!("--play\0{role}")), Signal::KILL);
        running.ends_with(1);
        let row = &sandbox.results().results[0];
        assert_reason(row, Status::Failed, name);
        assert_reason(row, Status::Failed, "died");
        assert_eq!(fs::read_dir(sandbox.path("tmp")).unwrap().count(), 0);
    }
}

#[test]
fn consumers_are_pinned_and_end_when_their_producer_is_killed() {
    let sandbox = Sandbox::new();
    let mut running = Running::start(&sandbox, "-m shm_ring,shaq,stdio --wait spin --duration 30s");
    let pins: [Option<usize>; 2] =
        [running.producer.id(), running.consumer_of("shm_ring")].map(|pid| {
            let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
            status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:\t")?.parse().ok())
        });
    running.producer.kill().unwrap();
    running.producer.wait().unwrap();
    assert_eq!(running.consumers.len(), 3);
    eventually(|| (!running.consumers.iter().copied().any(is_alive)).then_some(()));
    assert_eq!(pins.map(Option::unwrap).to_vec(), sandbox.results().machine.cores);
}

#[test]
fn with_one_cpu_the_run_finishes_and_says_so() {
    // The program inherits the pin of this thread.
    let pinned = thread::spawn(|| {
        assert!(cpu::pin(cpu::allowed()[0]));
        measure("-m shm_ring,shaq,tcp --wait spin -n 20")
    });
    let (results, printed) = pinned.join().unwrap();
    assert!(printed.err.contains("share one CPU"), "{}", printed.err);
    assert!(results.machine.shared_cpu && results.run.placements.is_empty());
    results.results.iter().for_each(assert_measured);
}

fn can_trace() -> bool {
    let probe = Command::new("strace").args(["-qq", "-o", "/dev/null", "true"]).status();
    probe.is_ok_and(|status| status.success())
}

#[test]
fn ctrl_c_ends_the_round_under_strace() {
    if !can_trace() {
        return eprintln!("skipped: strace is missing, or may not trace here");
    }
    let sandbox = Sandbox::new();
    // The traced round has ten round trips, which would take as many seconds.
    let running = Running::start(&sandbox, "-m tcp -n 1 --rate 1 --syscalls");
    let producer = running.producer.id();
    let traced = eventually(|| children(producer).into_iter().flat_map(children).next());
    signal(producer, Signal::INT);
    running.ends_with(130);
    assert!(!is_alive(traced));
    let row = &sandbox.results().results[0];
    assert_measured(row);
    assert_eq!(row.figures.syscalls, None);
}

#[test]
fn blocking_tcp_makes_four_system_calls() {
    if !can_trace() {
        return eprintln!("skipped: strace is missing, or may not trace here");
    }
    let (results, _) = measure("-m tcp --wait block -n 1 --syscalls");
    let calls = results.results[0].figures.syscalls.unwrap();
    assert!((3.5..5.0).contains(&calls), "{calls}");
}

#[test]
#[cfg(feature = "all")]
fn a_wake_up_that_iceoryx2_loses_fails_no_result() {
    if !can_trace() {
        return eprintln!("skipped: strace is missing, or may not trace here");
    }
    // These delays hold a notifier between its send and its mark, while a listener drains its socket.
    let delays =
        "-e trace=sendto,fcntl -e inject=sendto:delay_exit=1500 -e inject=fcntl:delay_enter=100";
    let sandbox = Sandbox::new();
    let bench = sandbox.measuring(
        "--workload broadcast -m iceoryx2 -s 16KB --clients 2 -n 8 --wait block --connections 1",
    );
    let mut traced = Command::new("strace");
    traced.args(["-f", "-o", "/dev/null"]).args(delays.split(' ')).arg(bench.get_program());
    crate::run(0, traced.args(bench.get_args()).current_dir(sandbox.path("")));
    assert_measured(&sandbox.results().results[0]);
}
