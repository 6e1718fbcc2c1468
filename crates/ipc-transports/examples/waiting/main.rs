//! Measures `shm_ring` in a wait set and under tokio, beside its blocking form and a Unix socket.
//!
//! `cargo run --release -p ipc-transports --example waiting`, or `just bench-waiting`
//!
//! Every connection has the default options, and every byte is written and checked. The forms take
//! short turns, each with a fresh pair of processes, and a figure is the median of its turns. The
//! client and the server each have a CPU of their own, except with the multi-thread runtime.

#[cfg(target_os = "linux")]
mod forms;
#[cfg(target_os = "linux")]
mod report;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

fn main() -> Result {
    #[cfg(target_os = "linux")]
    match &Vec::from_iter(std::env::args().skip(1))[..] {
        [] => report::print(),
        [role, form, size, cpu, path] => {
            forms::play(role, form, size.parse()?, cpu.parse().ok(), path)
        }
        _ => Err("this program takes no arguments".into()),
    }
    #[cfg(not(target_os = "linux"))]
    Err("this program pins processes, and so needs Linux".into())
}
