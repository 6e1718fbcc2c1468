//! A case's handle on another process, which carries out its orders one after another.

use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use ipc_core::Child;
use serde::de::DeserializeOwned;

use crate::control::Control;
use crate::link::Link;
use crate::message::Run;
use crate::order::{Answer, Order, Refusal};
use crate::sys::ControlListener;

/// The socket at which a peer that is about to start will report.
pub(crate) struct Awaited(ControlListener);

impl Awaited {
    pub(crate) fn new(home: &Path) -> Self {
        Self(ControlListener::bind(home).expect("a control socket"))
    }

    pub(crate) fn address(&self) -> String {
        self.0.address()
    }

    /// Waits for the peer to report. `child` is `None` if another process started it.
    pub(crate) fn meet(self, child: Option<Child>) -> Peer {
        Peer { control: Control::new(self.0.accept().expect("a peer")), child }
    }
}

/// Dropping it kills the process.
pub(crate) struct Peer {
    control: Control,
    child: Option<Child>,
}

impl Peer {
    /// Gives an order without waiting for it. The peer panics if it fails.
    pub(crate) fn tell(&mut self, order: Order) {
        self.control.write(&(order, false));
    }

    /// Gives an order whose outcome [`answer`](Self::answer) will fetch.
    pub(crate) fn request(&mut self, order: Order) {
        self.control.write(&(order, true));
    }

    #[track_caller]
    pub(crate) fn answer<T: DeserializeOwned>(&mut self) -> Result<T, Refusal> {
        let Some(answer) = self.control.read::<Answer>() else {
            panic!("the peer ended early: {:?}", self.child.as_mut().map(|child| child.wait()));
        };
        answer.map(|value| serde_json::from_value(value).expect("an answer of this type"))
    }

    /// Gives an order, and waits for it to succeed.
    #[track_caller]
    pub(crate) fn ask<T: DeserializeOwned>(&mut self, order: Order) -> T {
        self.request(order);
        self.answer().expect("the peer failed")
    }

    /// Has the peer listen, and returns the address that it bound.
    #[track_caller]
    pub(crate) fn listen(&mut self, address: String) -> String {
        self.ask(Order::Listen(address))
    }

    /// Has the peer drop what it holds and exit, and checks that all its orders went well.
    #[track_caller]
    pub(crate) fn finish(mut self) {
        self.tell(Order::Leave);
        self.expect_success();
    }

    /// Has the peer drop its connection, and then kills it: an exit may wait for this side to read.
    pub(crate) fn vanish(mut self) {
        self.ask::<()>(Order::Drop);
        self.kill();
    }

    /// Drops `link`, and then finishes.
    #[track_caller]
    pub(crate) fn part(self, link: Link) {
        drop(link);
        self.finish();
    }

    /// Waits for a peer that has been told to exit.
    #[track_caller]
    pub(crate) fn expect_success(mut self) {
        let status = self.child().wait().unwrap();
        assert!(status.success(), "the peer ended with {status}");
    }

    pub(crate) fn child(&mut self) -> &mut Child {
        self.child.as_mut().expect("a peer that this process started")
    }

    /// Kills the process, and waits until it is gone.
    pub(crate) fn kill(&mut self) {
        self.child().kill().and_then(|()| self.child().wait()).unwrap();
    }

    /// Kills the process `delay` into `body`. Returns what `body` does, and when the kill was.
    pub(crate) fn kill_during<T>(
        &mut self,
        delay: Duration,
        body: impl FnOnce() -> T,
    ) -> (T, Instant) {
        thread::scope(|scope| {
            let killer = scope.spawn(|| {
                thread::sleep(delay);
                let killed = Instant::now();
                self.kill();
                killed
            });
            (body(), killer.join().unwrap())
        })
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        if let Some(child) = &mut self.child {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

/// Connects two peers to each other, and has them exchange `run`.
pub(crate) fn introduce(listener: &mut Peer, client: &mut Peer, address: String, run: &Run) {
    client.tell(Order::Connect(listener.listen(address)));
    client.tell(Order::Send(run.clone()));
    listener.tell(Order::Accept);
    listener.tell(Order::Expect(run.clone()));
    listener.tell(Order::Send(run.clone()));
    client.ask::<()>(Order::Expect(run.clone()));
    listener.ask::<()>(Order::Report);
}
