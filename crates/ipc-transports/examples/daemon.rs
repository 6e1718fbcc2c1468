//! A daemon that checks who calls, takes a memfd with each request, hands the requests to worker
//! threads, and stops cleanly on `SIGTERM`. It counts how often a word occurs in the caller's file.
//!
//! `cargo run -p ipc-transports --example daemon` starts it and plays a client. With the arguments
//! `serve PATH` it only serves, on the socket that systemd passes if there is one.

use std::error::Error;

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

#[cfg(unix)]
mod server {
    use std::fs::File;
    use std::os::unix::fs::FileExt;
    use std::sync::{Arc, Mutex, mpsc};
    use std::thread;
    use std::time::Duration;

    use ipc_transports::{Error, Listener, Options, Sender, ShmRing, Transport};
    use signal_hook::consts::SIGTERM;
    use signal_hook::iterator::Signals;

    const WORKERS: usize = 2;
    const LONGEST_FILE: usize = 1 << 20;
    /// How long a worker waits to send to a client that does not read its answers.
    const PATIENCE: Duration = Duration::from_secs(1);

    struct Job {
        word: Vec<u8>,
        file: Option<File>,
        client: Arc<Mutex<Sender>>,
    }

    /// `None` tells one worker to stop.
    type Queue = mpsc::SyncSender<Option<Job>>;

    pub fn run(path: &str) -> super::Outcome {
        let mut signals = Signals::new([SIGTERM])?;
        let options =
            Options::default().max_message(4096).on_refusal(|why| eprintln!("refused: {why}"));
        let mut listener = match ipc_transports::inherited_sockets()?.pop() {
            Some(socket) => ShmRing::listen_on(socket, &options)?,
            None => ShmRing::listen(path, &options)?,
        };
        let stop = listener.shutdown_handle()?;
        thread::spawn(move || signals.forever().for_each(|_| stop.shutdown()));

        let (queue, jobs) = mpsc::sync_channel(16);
        let jobs = Arc::new(Mutex::new(jobs));
        let workers = [(); WORKERS].map(|()| {
            let jobs = Arc::clone(&jobs);
            thread::spawn(move || work(&jobs))
        });
        drop(jobs);

        let mut readers = Vec::new();
        loop {
            match listener.accept().and_then(|client| Ok((client.shutdown_handle()?, client))) {
                Ok((handle, client)) => {
                    let queue = queue.clone();
                    readers.push((handle, thread::spawn(move || read_requests(client, &queue))));
                    readers.retain(|(_, reader)| !reader.is_finished());
                }
                Err(Error::Disconnected { .. }) => break,
                // The listener still works after an error such as running out of descriptors.
                Err(error) => {
                    eprintln!("{error}");
                    thread::sleep(Duration::from_millis(100));
                }
            }
        }

        // The requests in the queue are answered first, and clients can still read those answers
        // after the shutdown.
        drop(listener);
        (0..WORKERS).try_for_each(|_| queue.send(None))?;
        let answered: usize = workers.map(|worker| worker.join().unwrap()).iter().sum();
        for (handle, reader) in readers {
            handle.shutdown();
            reader.join().unwrap();
        }
        println!("the daemon has answered {answered} requests");
        Ok(())
    }

    fn read_requests(client: ShmRing, queue: &Queue) {
        match try_read_requests(client, queue) {
            Ok(()) | Err(Error::Disconnected { .. }) => {}
            Err(error) => eprintln!("dropped a client: {error}"),
        }
    }

    fn try_read_requests(mut client: ShmRing, queue: &Queue) -> Result<(), Error> {
        let user = client.peer_credentials()?.uid;
        if user != rustix::process::geteuid().as_raw() {
            return client.send(format!("user {user} may not use this daemon").as_bytes());
        }
        let (sender, mut receiver) = client.split()?;
        let (client, mut fds) = (Arc::new(Mutex::new(sender)), Vec::new());
        loop {
            let word = receiver.recv_with_fds(&mut fds)?.to_vec();
            let job = Job { word, file: fds.pop().map(File::from), client: Arc::clone(&client) };
            if queue.send(Some(job)).is_err() {
                return Ok(());
            }
        }
    }

    /// Returns how many requests it has answered.
    fn work(jobs: &Mutex<mpsc::Receiver<Option<Job>>>) -> usize {
        let next = || jobs.lock().unwrap().recv().ok().flatten();
        let answer = |job: &Job| {
            let found = count(job).map_or_else(|why| why.to_string(), |count| count.to_string());
            let answer = [&job.word, b": ".as_slice(), found.as_bytes()].concat();
            job.client.lock().unwrap().send_timeout(&answer, PATIENCE).is_ok()
        };
        std::iter::from_fn(next).filter(answer).count()
    }

    fn count(job: &Job) -> super::Outcome<usize> {
        let file = job.file.as_ref().ok_or("send a file with the word")?;
        // Use `read_at`: the file's offset is shared with the caller, and `read_at` fails on a
        // pipe, where a plain read could block.
        let mut text = vec![0; LONGEST_FILE + 1];
        let len = file.read_at(&mut text, 0)?;
        if len > LONGEST_FILE {
            return Err(format!("send a file of at most {LONGEST_FILE} bytes").into());
        }
        Ok(text[..len].split(u8::is_ascii_whitespace).filter(|word| *word == job.word).count())
    }
}

#[cfg(unix)]
fn client() -> Outcome {
    use std::io::Write;
    use std::os::fd::AsFd;

    use ipc_transports::{Child, Options, ShmRing, Transport};
    use rustix::process::{Pid, Signal, kill_process};

    let folder = tempfile::tempdir()?;
    let path = folder.path().join("daemon.sock");
    let mut command = std::process::Command::new(std::env::current_exe()?);
    let process = command.arg("serve").arg(&path).spawn()?;
    let (id, mut process) = (Pid::from_child(&process), Child::from(process));
    process.kill_on_drop(true);
    // The daemon may still be starting, so wait for it to listen.
    let mut daemon = ShmRing::connect(&path, &Options::default().wait_for_listener(true))?;

    #[cfg(target_os = "linux")]
    let mut file =
        std::fs::File::from(rustix::fs::memfd_create("text", rustix::fs::MemfdFlags::CLOEXEC)?);
    #[cfg(not(target_os = "linux"))]
    let mut file = tempfile::tempfile()?;
    file.write_all(b"apple pear apple")?;

    let words = ["apple", "pear", "plum"];
    words.iter().try_for_each(|word| daemon.send_with_fds(word.as_bytes(), &[file.as_fd()]))?;
    let mut answers = words.iter().map(|_| daemon.recv_owned()).collect::<Result<Vec<_>, _>>()?;
    // The workers may finish in any order.
    answers.sort_by(|one, other| one.cmp(other));
    answers.iter().for_each(|answer| println!("{}", answer.escape_ascii()));

    // This client stays connected, so the daemon has to interrupt a waiting receive.
    kill_process(id, Signal::TERM)?;
    println!("the daemon ended with {}", process.wait()?);
    Ok(())
}

/// With no arguments, the program starts a copy of itself as the daemon.
fn main() -> Outcome {
    #[cfg(unix)]
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => client(),
        [verb, path] if verb == "serve" => server::run(path),
        _ => Err("give no arguments, or `serve PATH`".into()),
    }
    #[cfg(not(unix))]
    Err("passing descriptors needs Unix".into())
}
