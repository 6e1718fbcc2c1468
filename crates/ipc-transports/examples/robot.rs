//! A robot's processes, joined by topics. A sensor and a camera publish, a pilot follows the
//! sensor, all write to one log, and whoever starts late still gets the configuration. The recorder
//! is stopped for the whole run, and that costs nobody else a message.
//!
//! `cargo run --release -p ipc-transports --features bytemuck --example robot`

#[cfg(unix)]
use unix::main;

#[cfg(unix)]
mod unix {
    use std::path::Path;
    use std::process::Command;
    use std::time::Duration;
    use std::{env, fs, process, thread};

    use bytemuck::{Pod, Zeroable};
    use ipc_transports::topic::{self, Delivery, Subscriber, Topic};
    use ipc_transports::values::{RecvValues, SendValues};
    use ipc_transports::{Child, Options};
    use rustix::process::{Pid, Signal, kill_process};

    type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

    const FRAME: usize = 640 * 480 * 3;

    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C)]
    struct Config {
        readings: u32,
        frames: u32,
    }

    #[derive(Clone, Copy, Pod, Zeroable)]
    #[repr(C)]
    struct Pose {
        number: u64,
        position: [f64; 3],
    }

    /// Each process opens the same topics. None needs another to be there first.
    struct Robot {
        config: Topic,
        pose: Topic,
        camera: Topic,
        log: Topic,
    }

    impl Robot {
        fn open(folder: &Path) -> Outcome<Self> {
            let open = |name| Topic::open(folder.join(name), &Options::default());
            Ok(Self {
                config: open("config")?.of::<Config>().retain(1),
                pose: open("pose")?.of::<Pose>(),
                camera: open("camera")?,
                log: open("log")?,
            })
        }

        fn config(&self) -> Outcome<Config> {
            Ok(*self.config.subscriber(Delivery::Latest)?.recv_value()?)
        }

        /// A line arrives even if its process exits at once.
        fn log(&self, line: &str) -> Outcome {
            Ok(self.log.publisher()?.send(line.as_bytes())?)
        }
    }

    fn sensor(robot: &Robot) -> Outcome {
        let (config, mut poses) = (robot.config()?, robot.pose.publisher()?);
        for number in 1..=u64::from(config.readings) {
            poses.send_value(&Pose { number, position: [number as f64 / 100.0, 0.0, 0.0] })?;
            thread::sleep(Duration::from_micros(200));
        }
        robot.log(&format!("sensor: sent {} poses", config.readings))
    }

    fn camera(robot: &Robot) -> Outcome {
        let (config, mut frames) = (robot.config()?, robot.camera.publisher()?);
        for number in 1..=config.frames {
            frames.send_with(FRAME, |pixels| pixels.fill(number as u8))?;
            thread::sleep(Duration::from_millis(10));
        }
        robot.log(&format!("camera: sent {} frames", config.frames))
    }

    fn pilot(robot: &Robot) -> Outcome {
        let (config, mut poses) = (robot.config()?, robot.pose.subscriber(Delivery::Every)?);
        robot.log("pilot: ready")?;
        let mut received = 1;
        while poses.recv_value::<Pose>()?.number < config.readings.into() {
            received += 1;
        }
        robot.log(&format!("pilot: got {received} poses, and missed {}", poses.missed()))
    }

    /// With `Recent`, the recorder blocks no publisher, and loses only its own oldest messages.
    fn recorder(robot: &Robot) -> Outcome {
        let (config, mut poses) = (robot.config()?, robot.pose.subscriber(Delivery::Recent(100))?);
        let mut frames = robot.camera.subscriber(Delivery::Latest)?;
        robot.log("recorder: ready")?;
        while poses.recv_value::<Pose>()?.number < config.readings.into() {}
        let frame = frames.recv()?[0];
        robot.log(&format!("recorder: missed {} poses, and saw frame {frame}", poses.missed()))
    }

    fn print_lines(log: &mut Subscriber, count: usize) -> Outcome {
        for _ in 0..count {
            let line =
                String::from_utf8_lossy(log.recv_timeout(Duration::from_secs(60))?).into_owned();
            println!("[{}] {line}", log.origin().and_then(|origin| origin.pid).unwrap_or(0));
        }
        Ok(())
    }

    fn launch(folder: &Path) -> Outcome {
        let robot = Robot::open(folder)?;
        let mut config = robot.config.publisher()?;
        config.send_value(&Config { readings: 2000, frames: 30 })?;
        let mut log = robot.log.subscriber(Delivery::Every)?;
        let start =
            |role| Command::new(env::current_exe()?).arg(role).arg(folder).spawn().map(Child::from);

        let (mut recorder, pilot) = (start("recorder")?, start("pilot")?);
        print_lines(&mut log, 2)?;
        let stopped = Pid::from_raw(recorder.id() as i32).ok_or("no process")?;
        kill_process(stopped, Signal::STOP)?;
        let others = [pilot, start("sensor")?, start("camera")?];
        print_lines(&mut log, 3)?;
        for mut other in others {
            other.wait()?;
        }

        // `ipc-topic list` shows the same.
        for topic in topic::inspect(folder, Duration::ZERO)? {
            let name = topic.path.strip_prefix(folder)?.display();
            println!(
                "{name}: {} publishing, {} subscribed",
                topic.publishers.len(),
                topic.subscribers.len()
            );
        }
        kill_process(stopped, Signal::CONT)?;
        print_lines(&mut log, 1)?;
        Ok(recorder.wait().map(drop)?)
    }

    /// The program starts copies of itself as the robot's processes.
    pub fn main() -> Outcome {
        let [_, role, folder] = &Vec::from_iter(env::args())[..] else {
            let folder =
                std::path::absolute(env::temp_dir())?.join(format!("robot-{}", process::id()));
            let outcome = launch(&folder);
            return outcome.and(fs::remove_dir_all(folder).map_err(Into::into));
        };
        let robot = Robot::open(folder.as_ref())?;
        match role.as_str() {
            "sensor" => sensor(&robot),
            "camera" => camera(&robot),
            "pilot" => pilot(&robot),
            _ => recorder(&robot),
        }
    }
}

#[cfg(not(unix))]
fn main() {
    println!("topics need Unix");
}
