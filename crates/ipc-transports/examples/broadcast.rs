//! A camera draws each frame once, into shared memory. A recorder gets every frame, and a slow
//! viewer skips to the newest frame that it has not had, without holding the others up.
//!
//! `cargo run --release -p ipc-transports --example broadcast`

#[cfg(unix)]
use unix::main;

#[cfg(unix)]
mod unix {
    use std::error::Error;
    use std::process::Command;
    use std::time::Duration;
    use std::{env, process, thread};

    use ipc_transports::broadcast::{Delivery, Publisher, Subscriber};
    use ipc_transports::{Child, Error::Disconnected, Options};

    /// 1080p, at three bytes a pixel.
    const FRAME: usize = 1920 * 1080 * 3;

    fn camera() -> Result<(), Box<dyn Error>> {
        let path = env::temp_dir().join(format!("camera-{}.sock", process::id()));
        let mut publisher = Publisher::bind(&path, &Options::default())?;
        let start = |role| Command::new(env::current_exe()?).arg(role).arg(&path).spawn();
        let children = [Child::from(start("recorder")?), Child::from(start("viewer")?)];
        publisher.wait_for_subscribers(2, Duration::from_secs(30))?;
        for number in 1..=60 {
            // The lent bytes may hold an earlier frame, so write all of them.
            publisher.send_with(FRAME, |pixels| pixels.fill(number))?;
            thread::sleep(Duration::from_millis(5));
        }
        drop(publisher);
        for mut child in children {
            child.wait()?;
        }
        Ok(())
    }

    fn watch(role: &str, path: &str) -> Result<(), Box<dyn Error>> {
        let (delivery, work) = match role {
            "recorder" => (Delivery::Every, Duration::ZERO),
            _ => (Delivery::Latest, Duration::from_millis(40)),
        };
        let mut camera = Subscriber::connect(path, delivery, &Options::default())?;
        let (mut frames, mut last) = (0, 0);
        loop {
            // The frame stays as it is until the next call, however long that takes.
            let frame = match camera.recv() {
                Ok(frame) => frame,
                Err(Disconnected { abrupt: false, .. }) => break,
                Err(other) => return Err(other.into()),
            };
            thread::sleep(work);
            (frames, last) = (frames + 1, frame[FRAME - 1]);
        }
        println!("{role}: {frames} frames, {} skipped, the last is number {last}", camera.missed());
        Ok(())
    }

    /// The program starts two copies of itself as the subscribers.
    pub fn main() -> Result<(), Box<dyn Error>> {
        match &Vec::from_iter(env::args())[..] {
            [_, role, path] => watch(role, path),
            _ => camera(),
        }
    }
}

#[cfg(not(unix))]
fn main() {
    println!("broadcast needs Unix");
}
