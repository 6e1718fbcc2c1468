//! A camera draws video frames straight into shared memory, and a viewer reads them there.
//! No frame is copied or allocated.
//!
//! `cargo run --release -p ipc-transports --example frames`

use std::error::Error;
use std::process::Command;

#[cfg(unix)]
use ipc_transports::ShmRing as Link;
#[cfg(not(unix))]
use ipc_transports::TcpNoDelay as Link;
use ipc_transports::{Error::Disconnected, Options, Transport};

/// 1080p, at four bytes a pixel.
const ROW: usize = 1920 * 4;
const FRAME: usize = 1080 * ROW;

fn camera() -> Result<(), Box<dyn Error>> {
    let mut viewer = Link::connect_parent(&Options::default())?;
    for shade in 1..=30 {
        // The lent bytes may hold an earlier frame, so write all of them.
        // If the viewer falls behind, this waits for it.
        viewer.send_with(FRAME, |pixels| pixels.fill(shade))?;
    }
    Ok(())
}

fn viewer() -> Result<(), Box<dyn Error>> {
    let mut command = Command::new(std::env::current_exe()?);
    let (_child, mut camera) = Link::spawn(command.arg("camera"), &Options::default())?;
    loop {
        // The frame is ours until the next call.
        let frame = match camera.recv() {
            Ok(frame) => frame,
            // All frames arrive before this, even if the camera has exited. A crash of the camera
            // is `abrupt`, and so an error.
            Err(Disconnected { abrupt: false, .. }) => return Ok(()),
            Err(other) => return Err(other.into()),
        };
        let left_edge: usize = frame.chunks(ROW).map(|row| usize::from(row[0])).sum();
        println!("{} bytes, brightness {}", frame.len(), left_edge / 1080);
    }
}

/// The program starts a copy of itself as the camera.
fn main() -> Result<(), Box<dyn Error>> {
    if std::env::args().len() > 1 { camera() } else { viewer() }
}
