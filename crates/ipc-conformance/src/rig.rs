//! What a case is given: the transport, its options, and ways to start peers.

use std::path::PathBuf;
use std::process::{self, Command};
use std::{env, thread};

use ipc_core::{AddressKind, Error, Result};
use serde_json::json;

use crate::link::{Door, Link};
use crate::message::Run;
use crate::order::Order;
use crate::peer::{Awaited, Peer};
use crate::role::{self, Role, Setup, Task};
use crate::{Subject, isolate, sys};

/// The end of a connection that the case's own process holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Side {
    /// It accepts, or is the parent where there are no addresses.
    Listener,
    Connector,
}

#[derive(Clone)]
pub(crate) struct Rig {
    pub(crate) subjects: &'static [Subject],
    /// The transport's place in `subjects`.
    pub(crate) index: usize,
    /// This process's options.
    pub(crate) near: Setup,
    /// The options of the peers that it starts.
    pub(crate) far: Setup,
    pub(crate) side: Side,
    /// Whether both sides of a [`pair`](Self::pair) use split halves.
    pub(crate) halves: bool,
    /// Whether no process outside this case sees its `/dev/shm`.
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub(crate) own_shared_memory: bool,
    pub(crate) home: PathBuf,
}

impl Rig {
    /// Call it before this process has a second thread.
    pub(crate) fn new(subjects: &'static [Subject], role: &Role) -> Self {
        Self {
            subjects,
            index: role.subject,
            near: role.setup.clone(),
            far: role.setup.clone(),
            side: Side::Listener,
            halves: false,
            own_shared_memory: sys::mount_own_shared_memory("mode=1777").is_ok(),
            home: role.home.clone(),
        }
    }

    pub(crate) fn subject(&self) -> &'static Subject {
        &self.subjects[self.index]
    }

    /// This rig, with the options of both sides changed.
    pub(crate) fn with(&self, change: impl Fn(&mut Setup)) -> Self {
        let mut rig = self.clone();
        change(&mut rig.near);
        change(&mut rig.far);
        rig
    }

    /// This rig, with as much trust as the transport needs between two users.
    #[cfg(unix)]
    pub(crate) fn between_users(&self) -> Self {
        self.with(|setup| setup.trust_peer = self.subject().must_trust())
    }

    /// A rig for each side that this process can take.
    pub(crate) fn sides(&self) -> Vec<Self> {
        let count = if self.subject().info.address == AddressKind::None { 1 } else { 2 };
        let sides = [Side::Listener, Side::Connector].into_iter().take(count);
        sides.map(|side| Self { side, ..self.clone() }).collect()
    }

    /// Runs `body` for each side at once, so that their waits overlap.
    pub(crate) fn on_both_sides(&self, body: impl Fn(&Self) + Sync) {
        thread::scope(|scope| {
            for rig in self.sides() {
                let (body, named) = (&body, thread::Builder::new().name(format!("{:?}", rig.side)));
                named.spawn_scoped(scope, move || body(&rig)).unwrap();
            }
        });
    }

    pub(crate) fn random(&self) -> fastrand::Rng {
        fastrand::Rng::with_seed(role::setting("IPC_CONFORMANCE_SEED").unwrap_or(0))
    }

    /// Ends the case as ignored.
    pub(crate) fn skip(&self, reason: &str) -> ! {
        println!("{reason}");
        process::exit(isolate::SKIPPED)
    }

    /// The result of a call that a transport need not offer. `Unsupported` ends the case as ignored.
    #[track_caller]
    pub(crate) fn if_offered<T>(&self, outcome: Result<T>) -> T {
        match outcome {
            Err(error @ Error::Unsupported { .. }) => self.skip(&error.to_string()),
            outcome => outcome.unwrap(),
        }
    }

    /// An address to listen at. A path is the same each time for one side.
    pub(crate) fn address(&self) -> String {
        match self.subject().info.address {
            AddressKind::Path => path(&format!("{}.sock", self.side as u8)),
            _ => format!("{}:0", sys::loopback()),
        }
    }

    pub(crate) fn listen(&self, address: &str) -> Result<Door> {
        self.subject().near.listen(address, &self.near.options())
    }

    pub(crate) fn connect(&self, address: &str) -> Result<Link> {
        self.subject().near.connect(address, &self.near.options())
    }

    /// The role of a new peer, and the place where it will report.
    pub(crate) fn cast(&self, first: Option<Order>) -> (Role, Awaited) {
        let awaited = Awaited::new(&self.home);
        let role = Role {
            subject: self.index,
            setup: self.far.clone(),
            home: self.home.clone(),
            task: Task::Peer { control: awaited.address(), first: first.map(|order| json!(order)) },
            outlives_parent: false,
        };
        (role, awaited)
    }

    /// Starts a peer that has no connection yet.
    pub(crate) fn peer(&self) -> Peer {
        self.peer_by(|role| role.command(&[]))
    }

    /// Starts a peer that has no connection yet, with the command that `command` makes.
    pub(crate) fn peer_by(&self, command: impl FnOnce(&Role) -> Command) -> Peer {
        let (role, awaited) = self.cast(None);
        awaited.meet(Some(command(&role).spawn().expect("a peer").into()))
    }

    /// Starts a peer through the transport's `spawn`. It begins with the order `first`.
    pub(crate) fn spawn(
        &self,
        first: Order,
        adjust: impl FnOnce(&mut Command),
    ) -> Result<(Peer, Link)> {
        let (role, awaited) = self.cast(Some(first));
        let mut command = role.command(&[]);
        adjust(&mut command);
        let (child, link) = self.subject().near.spawn(&mut command, &self.near.options())?;
        Ok((awaited.meet(Some(child)), link))
    }

    /// Starts a peer and accepts it at `door`.
    pub(crate) fn admit(&self, door: &mut Door) -> (Peer, Link) {
        let mut peer = self.peer();
        peer.tell(Order::Connect(door.address()));
        (peer, door.accept().expect("accept"))
    }

    /// Checks that a new client gets through `door`.
    pub(crate) fn expect_service(&self, door: &mut Door) {
        let (mut peer, mut link) = self.admit(door);
        peer.tell(Order::Echo);
        link.bounce(&Run::of([12, 100_000])).unwrap();
        peer.part(link);
    }

    /// Starts a peer and connects to it. The listener is gone when this returns.
    pub(crate) fn pair(&self) -> (Peer, Link) {
        let (mut peer, link) = self.whole_pair();
        if !self.halves {
            return (peer, link);
        }
        let link = self.if_offered(link.into_halves());
        peer.tell(Order::Split);
        (peer, link)
    }

    fn whole_pair(&self) -> (Peer, Link) {
        if self.subject().info.address == AddressKind::None {
            return self.spawn(Order::ConnectParent, |_| ()).expect("spawn");
        }
        if self.side == Side::Listener {
            let mut listener = self.listen(&self.address()).expect("listen");
            return sys::settled(|| self.admit(&mut listener));
        }
        let mut peer = self.peer();
        let address = peer.listen(self.address());
        peer.tell(Order::Accept);
        let link = self.connect(&address).expect("connect");
        peer.ask::<()>(Order::StopListening);
        (peer, link)
    }

    /// A pair whose peer sends every message back.
    pub(crate) fn echoing_pair(&self) -> (Peer, Link) {
        let (mut peer, link) = self.pair();
        peer.tell(Order::Echo);
        (peer, link)
    }
}

/// The path of `name` in the case's temporary folder.
pub(crate) fn path(name: &str) -> String {
    env::temp_dir().join(name).to_string_lossy().into_owned()
}
