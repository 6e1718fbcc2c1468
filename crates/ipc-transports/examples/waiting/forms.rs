//! The client and the server of each form. The server prints a line once it listens, and then one
//! of the two prints the figure.

use std::time::{Duration, Instant};

use ipc_transports::{
    AsyncListener, AsyncShmRing, AsyncTransport, Error, Event, Listener, Options,
};
use ipc_transports::{ShmRing, Transport, UnixStream, Wait, WaitSet, payload};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CpuSet, sched_setaffinity};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::runtime::Builder;
use tokio::task::JoinSet;

use crate::Result;

const CROWD: usize = 1000;
const TURN: Duration = Duration::from_millis(40);
const IDLE: Duration = Duration::from_secs(2);

/// One side of a form.
struct Side {
    path: String,
    options: Options,
    request: Vec<u8>,
    reply: Vec<u8>,
}

/// Repeats a round trip for a turn to warm up and then for another, and prints its nanoseconds.
macro_rules! time {
    ($round_trip:block) => {{
        let mut ns = 0.0;
        for _ in 0..2 {
            let (start, mut count) = (Instant::now(), 0);
            while start.elapsed() < TURN {
                for _ in 0..100 $round_trip
                count += 100;
            }
            ns = start.elapsed().as_nanos() as f64 / f64::from(count);
        }
        println!("{ns}");
        Ok(())
    }};
}

pub fn play(role: &str, form: &str, size: usize, cpu: Option<usize>, path: &str) -> Result {
    if let Some(cpu) = cpu {
        let mut set = CpuSet::new();
        set.set(cpu);
        sched_setaffinity(None, &set)?;
    }
    let most = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most })?;
    let wait = if form == "socket" { Wait::Block } else { Wait::default() };
    let (request, reply) = (payload::request(1, size), payload::response(1, size));
    let side = Side { path: path.into(), options: Options::default().wait(wait), request, reply };
    match (role, form) {
        ("server", "blocking") => side.serve::<ShmRing>(),
        ("server", "socket") => side.serve::<UnixStream>(),
        ("server", "wait-set" | "crowd") => side.serve_in_set(),
        ("server", "idle-wait-set") => side.idle_in_set(),
        ("client", "blocking" | "wait-set") => side.ask::<ShmRing>(0),
        ("client", "socket") => side.ask::<UnixStream>(0),
        ("client", "crowd") => side.ask::<ShmRing>(CROWD),
        ("client", "idle-wait-set" | "idle-tokio") => side.stay_idle(),
        _ => {
            let threads = matches!(form, "tokio-threads" | "tokio-socket");
            let mut runtime =
                if threads { Builder::new_multi_thread() } else { Builder::new_current_thread() };
            let runtime = runtime.enable_all().build()?;
            runtime.block_on(runtime.spawn(side.play_async(role == "server", form.into())))?
        }
    }
}

/// The share of a core that this process takes from now until `wait` is over, in per cent.
async fn cpu_share(wait: impl Future) -> f64 {
    let cpu_time = || rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    let (before, start) = (cpu_time(), Instant::now());
    wait.await;
    let used = Duration::try_from(cpu_time() - before).unwrap_or_default();
    100.0 * used.as_secs_f64() / start.elapsed().as_secs_f64()
}

impl Side {
    fn serve<T: Transport>(&self) -> Result {
        let mut listener = T::listen(&self.path, &self.options)?;
        println!();
        let mut client = listener.accept()?;
        while let Ok(request) = client.recv() {
            assert!(request == self.request);
            client.send(&self.reply)?;
        }
        Ok(())
    }

    fn ask<T: Transport>(&self, idle: usize) -> Result {
        let connect = |_| T::connect(&self.path, &self.options);
        let _idle = (0..idle).map(connect).collect::<ipc_transports::Result<Vec<_>>>()?;
        let mut server = connect(0)?;
        time!({
            server.send(&self.request)?;
            assert!(server.recv()? == self.reply);
        })
    }

    fn listening_set(&self) -> Result<WaitSet<ShmRing>> {
        let mut set = WaitSet::new(&self.options)?;
        set.add_listener(ShmRing::listen(&self.path, &self.options)?)?;
        println!();
        Ok(set)
    }

    fn serve_in_set(&self) -> Result {
        let mut set = self.listening_set()?;
        loop {
            match set.wait()? {
                Event::Incoming(client) => drop(set.insert(client)?),
                Event::Ready(key) => match set[key].try_recv() {
                    Ok(None) => {}
                    Ok(Some(request)) => {
                        assert!(request == self.request);
                        set[key].send(&self.reply)?;
                    }
                    Err(_) => return Ok(()),
                },
                other => return Err(format!("{other:?}").into()),
            }
        }
    }

    fn idle_in_set(&self) -> Result {
        let mut set = self.listening_set()?;
        while set.len() < CROWD {
            if let Event::Incoming(client) = set.wait()? {
                set.insert(client)?;
            }
        }
        let wait = async { assert!(matches!(set.wait_timeout(IDLE), Err(Error::TimedOut { .. }))) };
        println!("{}", Builder::new_current_thread().build()?.block_on(cpu_share(wait)));
        Ok(())
    }

    /// Holds a crowd of connections until the server ends.
    fn stay_idle(&self) -> Result {
        let crowd = (0..CROWD).map(|_| ShmRing::connect(&self.path, &self.options));
        let mut crowd = crowd.collect::<ipc_transports::Result<Vec<_>>>()?;
        assert!(crowd[0].recv().is_err());
        Ok(())
    }

    async fn play_async(self, serves: bool, form: String) -> Result {
        if form == "tokio-socket" {
            return self.over_tokios_socket(serves).await;
        }
        if !serves {
            let server = AsyncShmRing::connect(&self.path, &self.options).await?;
            return if form == "timer" {
                self.watch_timer(server).await
            } else {
                self.ask_async(server).await
            };
        }
        let mut listener = AsyncShmRing::listen(&self.path, &self.options)?;
        println!();
        if form == "idle-tokio" {
            let mut tasks = JoinSet::new();
            while tasks.len() < CROWD {
                let mut client = listener.accept().await?;
                tasks.spawn(async move { client.recv().await.map(drop) });
            }
            println!("{}", cpu_share(tokio::time::sleep(IDLE)).await);
            return Ok(());
        }
        let mut client = listener.accept().await?;
        while let Ok(request) = client.recv().await {
            assert!(request == self.request);
            // A client may leave without its last reply.
            if client.send(&self.reply).await.is_err() {
                break;
            }
        }
        Ok(())
    }

    async fn ask_async(self, mut server: AsyncShmRing) -> Result {
        time!({
            server.send(&self.request).await?;
            assert!(server.recv().await? == self.reply);
        })
    }

    /// Prints the milliseconds by which a timer was late at worst, beside requests unless they are
    /// empty.
    async fn watch_timer(self, mut server: AsyncShmRing) -> Result {
        let traffic = tokio::spawn(async move {
            while !self.request.is_empty() {
                server.send(&self.request).await?;
                assert!(server.recv().await? == self.reply);
            }
            Ok::<_, Error>(server)
        });
        let (tick, start, mut latest) = (Duration::from_millis(1), Instant::now(), Duration::ZERO);
        while start.elapsed() < IDLE {
            let due = Instant::now() + tick;
            tokio::time::sleep(tick).await;
            latest = latest.max(due.elapsed());
        }
        if traffic.is_finished() {
            traffic.await??;
        }
        println!("{}", latest.as_secs_f64() * 1e3);
        Ok(())
    }

    /// Both sides know the length, so this needs no framing.
    async fn over_tokios_socket(self, serves: bool) -> Result {
        let mut buffer = vec![0; self.request.len()];
        if serves {
            let listener = tokio::net::UnixListener::bind(&self.path)?;
            println!();
            let (mut client, _) = listener.accept().await?;
            while client.read_exact(&mut buffer).await.is_ok() {
                assert!(buffer == self.request);
                client.write_all(&self.reply).await?;
            }
            return Ok(());
        }
        let mut server = tokio::net::UnixStream::connect(&self.path).await?;
        time!({
            server.write_all(&self.request).await?;
            server.read_exact(&mut buffer).await?;
            assert!(buffer == self.reply);
        })
    }
}
