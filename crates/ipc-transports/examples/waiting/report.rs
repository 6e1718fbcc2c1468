//! Runs the forms in turn, and prints the figures.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use rustix::thread::{CpuSet, sched_getaffinity};

use crate::Result;

const TURNS: usize = 9;

/// The CPUs of the server and of the client.
type Cpus = Option<[usize; 2]>;

/// Runs one pair of processes, and returns the figure that one of them prints.
fn run(form: &str, size: usize, cpus: Cpus) -> Result<f64> {
    let folder = tempfile::tempdir()?;
    let start = |role: &str, side: usize| {
        let cpu = cpus.map_or("any".into(), |cpus| cpus[side].to_string());
        let mut command = Command::new(std::env::current_exe()?);
        command.args([role, form, &size.to_string(), &cpu]).arg(folder.path().join("socket"));
        command.stdout(Stdio::piped()).spawn()
    };
    let mut server = start("server", 0)?;
    let mut lines = BufReader::new(server.stdout.take().ok_or("no pipe")?).lines();
    lines.next().ok_or("the server ended before it listened")??;
    let client = start("client", 1)?.wait_with_output()?;
    if !client.status.success() {
        server.kill()?;
    }
    let figure = lines.next().unwrap_or(Ok(String::from_utf8(client.stdout)?))?;
    if !server.wait()?.success() {
        return Err(format!("{form} failed").into());
    }
    Ok(figure.trim().parse()?)
}

/// The median figure of each of `forms`.
fn medians<const N: usize>(forms: [(&str, Cpus); N], size: usize) -> Result<[f64; N]> {
    let mut figures = [const { Vec::new() }; N];
    for _ in 0..TURNS {
        for ((form, cpus), figures) in forms.iter().zip(&mut figures) {
            figures.push(run(form, size, *cpus)?);
        }
    }
    Ok(figures.map(|mut figures| *figures.select_nth_unstable_by(TURNS / 2, f64::total_cmp).1))
}

fn row(name: &str, ns: f64, base: f64) {
    println!("  {name:<42}{ns:>9.0} ns {:>7.2}×", ns / base);
}

pub fn print() -> Result {
    let allowed = sched_getaffinity(None)?;
    let cpus = Vec::from_iter((0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu)));
    let [first, .., last] = cpus[..] else { return Err("this needs two CPUs".into()) };
    let (apart, together) = (Some([first, last]), Some([first, first]));
    for size in [16, 1024] {
        let forms = ["blocking", "tokio", "wait-set", "crowd"].map(|form| (form, apart));
        let [blocking, tokio, set, crowd] = medians(forms, size)?;
        println!("A round trip of {size} B");
        row("blocking", blocking, blocking);
        row("tokio, current-thread", tokio, blocking);
        row("WaitSet, one client", set, blocking);
        row("WaitSet, 1,000 idle clients beside it", crowd, blocking);

        let [socket, ring] = medians([("tokio-socket", None), ("tokio-threads", None)], size)?;
        row("multi-thread: tokio's own UnixStream", socket, socket);
        row("multi-thread: shm_ring", ring, socket);

        let forms = ["socket", "tokio", "wait-set"].map(|form| (form, together));
        let [socket, tokio, set] = medians(forms, size)?;
        row("one CPU: unix_stream, sleeping", socket, socket);
        row("one CPU: tokio", tokio, socket);
        row("one CPU: WaitSet", set, socket);
    }
    println!("A server's share of a core, with 1,000 idle clients");
    println!("  WaitSet {:.3}%", run("idle-wait-set", 16, apart)?);
    println!("  tokio   {:.3}%", run("idle-tokio", 16, apart)?);
    println!("The latest tick of a 1 ms timer");
    println!("  with no traffic        {:.1} ms", run("timer", 0, apart)?);
    println!("  beside 16 MB messages  {:.1} ms", run("timer", 16 << 20, apart)?);
    Ok(())
}
