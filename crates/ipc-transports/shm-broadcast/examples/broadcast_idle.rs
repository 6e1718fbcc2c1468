//! Measures the CPU time that 200 subscriber processes and their publisher use while nothing is sent.
//!
//! ```text
//! cargo run --release -p ipc-transport-shm-broadcast --example broadcast_idle
//! ```

#[cfg(unix)]
fn main() -> unix::Outcome {
    match &Vec::from_iter(std::env::args())[..] {
        [_, path, wait] => unix::subscribe(path, wait),
        _ => unix::WAITS.into_iter().try_for_each(unix::publish),
    }
}

#[cfg(not(unix))]
fn main() {
    println!("broadcast needs Unix");
}

#[cfg(unix)]
mod unix {
    use std::process::{Command, Stdio};
    use std::time::Duration;
    use std::{env, thread};

    use ipc_transport_shm_broadcast::{Delivery, Options, Publisher, Subscriber, Wait};
    use rustix::time::{ClockId, clock_gettime};

    pub type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

    /// A subscriber that spins is never idle.
    pub const WAITS: [Wait; 2] = [Wait::Adaptive, Wait::Block];
    const SUBSCRIBERS: usize = 200;
    const SILENCE: Duration = Duration::from_secs(5);

    fn cpu_time() -> Outcome<Duration> {
        Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
    }

    /// Prints the CPU nanoseconds between two messages, which include falling asleep and waking up.
    pub fn subscribe(path: &str, wait: &str) -> Outcome {
        let wait = WAITS.into_iter().find(|it| it.name() == wait).ok_or("it takes no arguments")?;
        let options = Options::default().wait(wait);
        let mut subscriber = Subscriber::connect(path, Delivery::Every, &options)?;
        subscriber.recv()?;
        let before = cpu_time()?;
        subscriber.recv()?;
        println!("{}", (cpu_time()? - before).as_nanos());
        Ok(())
    }

    pub fn publish(wait: Wait) -> Outcome {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("idle.sock");
        let mut publisher = Publisher::bind(&path, &Options::default().wait(wait))?;
        let mut command = Command::new(env::current_exe()?);
        command.arg(&path).arg(wait.name()).stdout(Stdio::piped());
        let children = (0..SUBSCRIBERS).map(|_| command.spawn()).collect::<Result<Vec<_>, _>>()?;
        publisher.wait_for_subscribers(SUBSCRIBERS, Duration::from_secs(30))?;

        publisher.send(b"start")?;
        let before = cpu_time()?;
        thread::sleep(SILENCE);
        publisher.send(b"end")?;
        let mut used = cpu_time()? - before;
        for child in children {
            let printed = String::from_utf8(child.wait_with_output()?.stdout)?;
            used += Duration::from_nanos(printed.trim().parse()?);
        }
        let percent = 100.0 * used.div_duration_f64(SILENCE);
        println!("{wait}: {SUBSCRIBERS} idle subscribers used {percent:.2}% of a core in all");
        Ok(())
    }
}
