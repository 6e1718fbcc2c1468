//! Measures `recv_owned` beside `recv` with messages of 1 MiB, and exits with 1 if it takes more
//! than 1.1 times as long.
//!
//! `cargo run --release -p ipc-transport-shm-ring --example keeping`, or `just bench-keeping`
//!
//! Every byte is written in place and checked, and each side has a CPU of its own. The two calls
//! take short turns on one connection after another, and a figure is the median of its turns.

#[cfg(target_os = "linux")]
mod measure {
    use std::error::Error;
    use std::process::Command;
    use std::time::Instant;

    use ipc_transport_shm_ring::{Options, ShmRing, Transport, payload};
    use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

    type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

    const SIZE: usize = 1 << 20;
    const CONNECTIONS: usize = 7;
    const TURNS: usize = 5;
    const MESSAGES: u32 = 100;
    const TARGET: f64 = 1.1;

    struct Side {
        peer: ShmRing,
        outgoing: Vec<u8>,
        incoming: Vec<u8>,
    }

    impl Side {
        fn put(&mut self) -> Result {
            Ok(self.peer.send_with(SIZE, |bytes| bytes.copy_from_slice(&self.outgoing))?)
        }

        fn get(&mut self, keeps: bool) -> Result {
            let is_right = match keeps {
                true => *self.peer.recv_owned()? == self.incoming,
                false => self.peer.recv()? == self.incoming,
            };
            if is_right { Ok(()) } else { Err("a message is wrong".into()) }
        }

        /// The microseconds that one message or round trip takes.
        fn lead(&mut self, streams: bool, keeps: bool) -> Result<f64> {
            self.peer.send(&[streams.into(), keeps.into()])?;
            let start = Instant::now();
            for _ in 0..MESSAGES {
                if !streams {
                    self.put()?;
                }
                self.get(keeps)?;
            }
            Ok((start.elapsed() / MESSAGES).as_secs_f64() * 1e6)
        }
    }

    fn pin(cpu: usize) -> Result {
        let mut set = CpuSet::new();
        set.set(cpu);
        Ok(sched_setaffinity(None, &set)?)
    }

    pub fn follow(cpu: usize) -> Result {
        pin(cpu)?;
        let peer = ShmRing::connect_parent(&Options::default())?;
        let (outgoing, incoming) = (payload::response(1, SIZE), payload::request(1, SIZE));
        let mut side = Side { peer, outgoing, incoming };
        while let Ok(&[streams, keeps]) = side.peer.recv() {
            for _ in 0..MESSAGES {
                if streams == 0 {
                    side.get(keeps == 1)?;
                }
                side.put()?;
            }
        }
        Ok(())
    }

    /// The median times of `recv` and of `recv_owned`.
    fn medians(streams: bool, far_cpu: usize) -> Result<[f64; 2]> {
        let mut times = [Vec::new(), Vec::new()];
        for _ in 0..CONNECTIONS {
            let mut command = Command::new(std::env::current_exe()?);
            let (_child, peer) =
                ShmRing::spawn(command.arg(far_cpu.to_string()), &Options::default())?;
            let (outgoing, incoming) = (payload::request(1, SIZE), payload::response(1, SIZE));
            let mut side = Side { peer, outgoing, incoming };
            // This turn touches the buffers' pages.
            side.lead(streams, false)?;
            for turn in 0..2 * TURNS {
                times[turn % 2].push(side.lead(streams, turn % 2 == 1)?);
            }
        }
        let middle = CONNECTIONS * TURNS / 2;
        Ok(times.map(|mut times| *times.select_nth_unstable_by(middle, f64::total_cmp).1))
    }

    pub fn report() -> Result {
        let allowed = sched_getaffinity(None)?;
        let cpus = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)));
        let [near, .., far] = cpus[..] else { return Err("this needs two CPUs".into()) };
        pin(near)?;
        let mut is_met = true;
        for (name, streams) in [("round trip", false), ("stream", true)] {
            let [lent, kept] = medians(streams, far)?;
            let ratio = kept / lent;
            println!("{name}: recv {lent:.1} µs, recv_owned {kept:.1} µs, {ratio:.2}×");
            is_met &= ratio <= TARGET;
        }
        if is_met { Ok(()) } else { Err(format!("the target of {TARGET}× was missed").into()) }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    #[cfg(target_os = "linux")]
    match std::env::args().nth(1).map(|cpu| cpu.parse()) {
        None => measure::report(),
        Some(cpu) => measure::follow(cpu.map_err(|_| "this program takes no arguments")?),
    }
    #[cfg(not(target_os = "linux"))]
    Err("this program pins processes, and so needs Linux".into())
}
