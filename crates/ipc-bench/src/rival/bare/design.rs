//! Which bare loops there are.

use ipc_consumer::shape::{Pattern, Shape, Touch, Workload};
use ipc_core::{AddressKind, Info, Wait};
use serde::{Deserialize, Serialize};

const LARGEST_UDP: usize = 65_507;

/// Declares each family of loops, and the styles in which it is written.
macro_rules! designs {
    ($($family:literal $mechanism:ident: $($suffix:literal $style:ident),*;)*) => {
        pub(crate) const DESIGNS: &[Design] = &[$($(Design {
            family: $family,
            name: concat!($family, "_", $suffix),
            mechanism: Mechanism::$mechanism,
            style: Style::$style,
        },)*)*];
    };
}

designs! {
    "bare_pipe" Pipe: "plain" Plain, "polled" Polled, "untuned" Untuned, "pieces" Pieces;
    "bare_tcp" Tcp: "plain" Plain, "polled" Polled, "untuned" Untuned, "pieces" Pieces;
    "bare_udp" Udp: "plain" Plain, "polled" Polled, "one_way" OneWay;
    "bare_unix_stream" UnixStream:
        "plain" Plain, "polled" Polled, "one_way" OneWay, "untuned" Untuned, "pieces" Pieces;
    "bare_unix_datagram" UnixDatagram:
        "plain" Plain, "polled" Polled, "one_way" OneWay, "pieces" Pieces;
    "bare_iceoryx2" Iceoryx2: "plain" Plain, "loan_ahead" LoanAhead;
    "bare_shared_memory" SharedMemory: "plain" Plain, "apart" Apart, "paused" Paused;
    "bare_tokio" Tokio: "untuned" Untuned;
}

/// One bare loop.
#[derive(Debug, PartialEq, Eq)]
pub struct Design {
    /// The name of all the loops over its mechanism.
    pub(crate) family: &'static str,
    pub(crate) name: &'static str,
    mechanism: Mechanism,
    style: Style,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Mechanism {
    Pipe,
    Tcp,
    Udp,
    UnixStream,
    UnixDatagram,
    Iceoryx2,
    SharedMemory,
    /// tokio's own `UnixStream`.
    Tokio,
}

/// Ways to write a loop. Which is fastest depends on the machine and the size, so all are run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) enum Style {
    /// With buffers that hold a whole message. Each of the others changes one thing.
    Plain,
    /// Spins in `poll`, which takes none of the locks that the sender needs, and then reads.
    Polled,
    /// Has a pair of sockets for each direction.
    OneWay,
    /// Leaves the size of the buffers to the kernel.
    Untuned,
    /// Writes 64 KB at a time, so that the two sides copy at once.
    Pieces,
    /// Borrows the next sample, and returns the last one, while the peer works.
    LoanAhead,
    /// Gives each event a cache line of its own.
    Apart,
    /// Pauses before it waits, so that its polling does not take the line from the peer at once.
    Paused,
}

/// A bare loop for messages of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Layout {
    pub(super) mechanism: Mechanism,
    pub(super) style: Style,
    pub(super) size: usize,
    pub(super) multi_thread: bool,
}

impl Layout {
    /// Whether its messages take pipes or sockets.
    #[cfg(target_os = "linux")]
    pub(crate) fn uses_the_kernel(self) -> bool {
        !matches!(self.mechanism, Mechanism::Iceoryx2 | Mechanism::SharedMemory)
    }
}

impl Design {
    pub(crate) fn info(&self) -> Info {
        let waits: &[Wait] = match (self.mechanism, self.style) {
            (Mechanism::Iceoryx2 | Mechanism::SharedMemory, _) | (_, Style::Polled) => {
                &[Wait::Spin]
            }
            // It always sleeps, and is the yardstick for the default wait too.
            (Mechanism::Tokio, _) => &[Wait::Adaptive, Wait::Block],
            _ => &[Wait::Spin, Wait::Block],
        };
        Info::new(self.name, "a rival, not a transport: a bare loop", AddressKind::None)
            .waits(waits)
    }

    pub(crate) fn is_async(&self) -> bool {
        self.mechanism == Mechanism::Tokio
    }

    /// The loop for `shape`, or why there is none.
    pub(crate) fn layout(&self, shape: Shape) -> Result<Layout, String> {
        let (&Self { name, mechanism, style, .. }, size) = (self, shape.size);
        let Pattern { multi_thread, timer, .. } = shape.pattern;
        let pattern = Pattern { multi_thread, timer, ..Pattern::PLAIN };
        let plain = Shape { pattern, ..Shape::plain(Workload::PingPong, Touch::Full, size.max(1)) };
        let problem = match mechanism {
            _ if cfg!(not(target_os = "linux")) => "is written for Linux",
            Mechanism::Iceoryx2 if cfg!(not(feature = "all")) => "needs the feature `all`",
            _ if shape != plain => {
                "plays only ping-pong of 1 B or more, with no pattern or --touch"
            }
            Mechanism::Udp if size > LARGEST_UDP => "sends one datagram, of at most 65,507 B",
            _ => return Ok(Layout { mechanism, style, size, multi_thread }),
        };
        Err(format!("{name} {problem}"))
    }
}
