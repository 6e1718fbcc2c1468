//! The tokio runtime of one async side.
//!
//! Futures reach it behind `dyn`, so tokio's schedulers are compiled once. That costs a dynamic call
//! each time that a task is resumed, and none for a call that is ready.
//!
//! With `--multi-thread`, the runtime has a worker for each CPU, and nothing is pinned. There are
//! then no percentiles, because a single round trip would include starting its task.
//!
//! With `--timer`, a 1 ms timer shares the producer's task. The reported figure is the most by
//! which any tick of any round was late, and tokio's own rounding adds up to 1 ms to it.

#![allow(unsafe_code)]

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::mpsc;
use std::time::Duration;

use ipc_core::{Error, Result};
use tokio::runtime::{Builder, Runtime, RuntimeFlavor};
use tokio::time::{Instant, sleep};

use crate::Fault;

/// The period of the timer that `--timer` sets beside the traffic.
const TICK: Duration = Duration::from_millis(1);

type Timed<'a, R> = Pin<&'a mut (dyn Future<Output = Result<R, Fault>> + Send + 'a)>;

/// A tokio runtime.
#[derive(Debug)]
pub struct Executor(Runtime);

impl Executor {
    /// Starts the multi-thread runtime, with a worker for each allowed CPU, or the current-thread one.
    pub fn new(multi_thread: bool) -> Result<Self> {
        let mut builder =
            if multi_thread { Builder::new_multi_thread() } else { Builder::new_current_thread() };
        let runtime = builder.enable_all().build();
        runtime.map(Self).map_err(|cause| Error::io("start a tokio runtime", cause))
    }

    /// Runs `work` on this thread.
    pub fn block_on<R>(&self, work: impl Future<Output = R>) -> R {
        let mut output = None;
        self.drive(pin!(async { output = Some(work.await) }));
        output.expect("the future has ended")
    }

    fn drive(&self, work: Pin<&mut dyn Future<Output = ()>>) {
        self.0.block_on(work);
    }

    /// Starts a task that lasts until it ends or the runtime does.
    pub(crate) fn spawn(&self, task: Pin<Box<dyn Future<Output = ()> + Send>>) {
        self.0.spawn(task);
    }

    /// Runs a timed loop, on the multi-thread runtime as a task. If it has a `timer` beside it,
    /// returns the most by which a tick was late.
    pub fn run(&self, work: Timed<'_, ()>, timer: bool) -> Result<Duration, Fault> {
        let work: Timed<'_, Duration> = pin!(async move {
            if timer { beside_timer(work).await } else { work.await.map(|()| Duration::ZERO) }
        });
        if self.0.handle().runtime_flavor() == RuntimeFlavor::CurrentThread {
            return self.block_on(work);
        }
        // SAFETY: only the lifetime changes. The task has done with `work` once it has sent or
        // dropped `done`, and this function does not return before then.
        let work: Timed<'static, Duration> = unsafe { std::mem::transmute(work) };
        let (done, outcome) = mpsc::channel();
        self.spawn(Box::pin(async move { drop(done.send(work.await)) }));
        outcome.recv().unwrap_or_else(|_| Err(Fault::Wrong("the timed task panicked".into())))
    }
}

async fn beside_timer(mut work: Timed<'_, ()>) -> Result<Duration, Fault> {
    let (mut tick, mut lateness) = (pin!(sleep(TICK)), Duration::ZERO);
    poll_fn(|context| {
        while tick.as_mut().poll(context).is_ready() {
            lateness = lateness.max(tick.deadline().elapsed());
            tick.as_mut().reset(Instant::now() + TICK);
        }
        work.as_mut().poll(context)
    })
    .await?;
    Ok(lateness.max(tick.deadline().elapsed()))
}
