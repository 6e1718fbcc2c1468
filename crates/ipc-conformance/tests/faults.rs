//! The suite must fail a transport that breaks the contract. This gives TCP one fault at a time,
//! and runs the case that should find it.

use std::ffi::OsStr;
use std::process::{Command, ExitCode};
use std::sync::LazyLock;
use std::{env, thread};

use ipc_core::{AddressKind, Deadline, Endpoint, Info, Listener, Options, Result};
use ipc_core::{Transport, Wait};
use ipc_transport_conformance::{Subject, Waiver};
use ipc_transport_tcp::TcpNoDelay;
use libtest_mimic::{Arguments, Trial};

/// Set in the copies of this program that run the suite.
static FAULT: LazyLock<Option<String>> = LazyLock::new(|| env::var("FAULT").ok());

fn has(fault: &str) -> bool {
    FAULT.as_deref() == Some(fault)
}

/// The fault, the case, and words that the suite's output must have.
const EXPECTED: &[(&str, &str, &str)] = &[
    ("none", "messages_come_back_whole", "1 passed"),
    ("damages_a_byte", "messages_come_back_whole", "is damaged at byte 70000"),
    ("none", "halves_work_on_two_threads", "1 ignored"),
    ("none", "halves_a_batch_arrives_as_its_messages", "1 ignored"),
    ("sends_twice", "messages_come_back_whole", "broken: messages come back whole.\n  Point 1: "),
    ("sends_twice", "bursts_go_both_ways_in_order", "came in place of"),
    ("drops_some", "random_scripts_match_a_queue", "minimal failing input"),
    ("hides_the_end", "killed_while_both_sides_wait", "still running"),
    ("prints", "messages_come_back_whole", "printed something"),
    ("waived", "killed_while_both_sides_wait", "exception to point 3: It cannot wait."),
    ("waived_but_not_declared", "a_live_address_is_in_use", "1 passed"),
    ("waived_for_another_point", "a_live_address_is_in_use", "correct the waiver"),
    ("leaves_a_file", "a_clean_exit_leaves_nothing", "litter"),
    #[cfg(target_os = "linux")]
    ("starts_a_thread", "no_thread_is_started", "threads"),
    #[cfg(unix)]
    ("leaks_a_descriptor", "many_connections_fit_in_64_descriptors", "Too many open files"),
];

struct Faulty<T>(T);

impl Faulty<TcpNoDelay> {
    fn new(connection: TcpNoDelay) -> Self {
        if has("prints") {
            eprintln!("connected");
        } else if has("starts_a_thread") {
            thread::spawn(thread::park);
        } else if has("leaves_a_file") {
            std::fs::write(env::temp_dir().join("litter"), "").unwrap();
        } else if has("leaks_a_descriptor") {
            std::mem::forget(std::fs::File::open("/dev/null").unwrap());
        }
        Self(connection)
    }
}

impl Transport for Faulty<TcpNoDelay> {
    const INFO: Info = Info::new("faulty", "TCP with a fault", AddressKind::HostPort)
        .waits(&[Wait::Block])
        .exceptions(&[(3, "It cannot wait.")]);

    type Listener = Faulty<<TcpNoDelay as Transport>::Listener>;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<Self::Listener> {
        TcpNoDelay::listen(address, options).map(Faulty)
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        TcpNoDelay::connect(address, options).map(Self::new)
    }

    fn max_message(&self) -> usize {
        self.0.max_message()
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        let mut message = message.to_vec();
        if has("damages_a_byte") && message.len() > 70_000 {
            message[70_000] = message[70_000].wrapping_add(1);
        } else if has("sends_twice") && message.len() > 10_000 {
            self.0.send_by(&message, deadline)?;
        } else if has("drops_some") && message.len() > 1000 {
            return Ok(());
        }
        self.0.send_by(&message, deadline)
    }

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        let outcome = self.0.recv_by(deadline);
        while outcome.is_err() && has("hides_the_end") {
            thread::park();
        }
        outcome
    }
}

impl<L: Listener<Transport = TcpNoDelay>> Listener for Faulty<L> {
    type Transport = Faulty<TcpNoDelay>;

    fn endpoint(&self) -> &Endpoint {
        self.0.endpoint()
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<Self::Transport> {
        self.0.accept_by(deadline).map(Faulty::new)
    }
}

fn main() -> ExitCode {
    if let Some(fault) = FAULT.as_deref() {
        let waiver = match fault {
            "waived" => Some(Waiver::new(3, "cannot wait", &["killed_while_both_sides_wait"])),
            "waived_but_not_declared" => {
                Some(Waiver::new(5, "cannot", &["a_live_address_is_in_use"]))
            }
            "waived_for_another_point" => {
                Some(Waiver::new(3, "cannot", &["a_live_address_is_in_use"]))
            }
            _ => None,
        };
        return ipc_transport_conformance::run([
            Subject::of::<Faulty<TcpNoDelay>>().waive(waiver.as_slice())
        ]);
    }
    let trials = EXPECTED.iter().map(|&(fault, case, words)| {
        Trial::test(format!("{fault}::{case}"), move || {
            let mut suite = Command::new(env::current_exe()?);
            suite.args(["--exact", &format!("faulty::block::{case}")]).env("FAULT", fault);
            if words == "still running" {
                suite.env("IPC_CONFORMANCE_DEADLINE", "1");
            }
            let output = suite.output()?;
            let text = String::from_utf8([output.stdout, output.stderr].concat())?;
            if text.contains(words) {
                Ok(())
            } else {
                Err(format!("no {words:?} in {text}").into())
            }
        })
    });
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}
