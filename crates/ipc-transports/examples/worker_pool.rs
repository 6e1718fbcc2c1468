//! Three workers take jobs from one queue, and put the results in another.
//!
//! `cargo run -p ipc-transports --example worker_pool`

#[cfg(target_os = "linux")]
fn main() -> Result<(), Box<dyn std::error::Error>> {
    use ipc_transports::queue::Queue;
    use ipc_transports::{Error, Options, Transport, UnixStream};

    let (options, mut fds) = (Options::default(), Vec::new());
    if std::env::args().len() > 1 {
        UnixStream::connect_parent(&options)?.recv_with_fds(&mut fds)?;
        let mut results = Queue::from_fds(fds.split_off(2), &options)?;
        let mut jobs = Queue::from_fds(fds, &options)?;
        loop {
            match jobs.recv() {
                Ok(text) => results.send(&text.to_ascii_uppercase())?,
                Err(Error::Disconnected { .. }) => return Ok(()),
                Err(error) => return Err(error.into()),
            }
        }
    }

    let (mut jobs, mut results) = (Queue::new(&options)?, Queue::new(&options)?);
    let mut workers = Vec::new();
    for _ in 0..3 {
        let mut command = std::process::Command::new(std::env::current_exe()?);
        let (child, mut worker) = UnixStream::spawn(command.arg("worker"), &options)?;
        worker.send_with_fds(b"", &[jobs.fds(), results.fds()].concat())?;
        workers.push(child);
    }
    for number in 0..1000 {
        jobs.send(format!("job {number}").as_bytes())?;
    }
    // The workers end once they have taken the last job.
    jobs.finish()?;
    for mut child in workers {
        child.wait()?;
    }
    let mut done = 0;
    while let Some(result) = results.try_recv()? {
        done += usize::from(result.starts_with(b"JOB"));
    }
    println!("{done} jobs are done");
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn main() {
    eprintln!("The queue needs Linux.");
}
