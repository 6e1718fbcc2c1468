//! A program that hands its own transport to `Bench`. This file is that program when the variable
//! `OWN_BENCH` is set, and otherwise its test.

use std::ffi::OsStr;
use std::path::Path;
use std::process::{Command, ExitCode};

use ipc_bench::Bench;
use ipc_bench::results::{Results, Status};
use ipc_core::{Deadline, Endpoint, Info, Listener, Options, Result, Transport};
use ipc_transports::TcpNoDelay;

/// It has only the items that the trait requires, and a low limit on its messages.
struct Mine(TcpNoDelay);

struct MyListener(<TcpNoDelay as Transport>::Listener, Endpoint);

impl Transport for Mine {
    const INFO: Info = Info::new("my-socket", "a socket of my own", TcpNoDelay::INFO.address);

    type Listener = MyListener;

    fn listen(address: impl AsRef<OsStr>, options: &Options) -> Result<MyListener> {
        let listener = TcpNoDelay::listen(address, options)?;
        let endpoint = Endpoint::new(Self::INFO.name, listener.endpoint().address());
        Ok(MyListener(listener, endpoint))
    }

    fn connect(address: impl AsRef<OsStr>, options: &Options) -> Result<Self> {
        TcpNoDelay::connect(address, options).map(Self)
    }

    fn max_message(&self) -> usize {
        1000
    }

    fn send_by(&mut self, message: &[u8], deadline: Deadline) -> Result<()> {
        self.0.send_by(message, deadline)
    }

    fn recv_by(&mut self, deadline: Deadline) -> Result<&[u8]> {
        self.0.recv_by(deadline)
    }
}

impl Listener for MyListener {
    type Transport = Mine;

    fn endpoint(&self) -> &Endpoint {
        &self.1
    }

    fn accept_by(&mut self, deadline: Deadline) -> Result<Mine> {
        self.0.accept_by(deadline).map(Mine)
    }
}

fn main() -> ExitCode {
    match std::env::var("OWN_BENCH").as_deref() {
        Ok("mine") => return Bench::new().transport::<Mine>().run(),
        Ok(_) => return Bench::new().transport::<TcpNoDelay>().run(),
        Err(_) => {}
    }
    let folder = tempfile::tempdir().unwrap();
    let statuses = |arguments: &str| {
        run("mine", folder.path(), &format!("{arguments} -n 2 --warm-up 0s --out . --force"), 0);
        let rows = Results::load(folder.path()).unwrap().results;
        assert_eq!(rows[0].config.transport, "my-socket");
        rows.iter().map(|row| row.status).collect::<Vec<_>>()
    };
    let (ok, unsupported) = (Status::Ok, Status::Unsupported);
    assert_eq!(statuses("-m my_socket,tcp -s 64,2KB"), [ok, ok, unsupported, ok]);
    assert_eq!(
        statuses("-m my-socket --workload json --clients 2 --wait spin,block"),
        [ok, unsupported]
    );
    assert_eq!(statuses("-m my-socket --split"), [unsupported]);
    assert_eq!(statuses("-m my-socket --async"), [unsupported]);
    assert!(run("mine", folder.path(), "list", 0).contains("a socket of my own"));
    assert!(run("namesake", folder.path(), "list", 2).contains("\"tcp_nodelay\" is taken"));
    ExitCode::SUCCESS
}

/// Runs this program as the benchmark, and returns all that it printed.
#[track_caller]
fn run(bench: &str, folder: &Path, arguments: &str, status: i32) -> String {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.env("OWN_BENCH", bench).args(arguments.split(' ')).current_dir(folder);
    let output = command.output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(status), "{printed}");
    printed
}
