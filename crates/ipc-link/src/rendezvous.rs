//! The handshake by which a client and a listener set up a connection at an address.
//!
//! The client connects a stream socket and sends a [`Hello`]. The listener checks it, sets up what
//! the transport needs, and answers with its own hello and any descriptors in one message. It
//! never waits for one client, so a silent one holds nobody up. The socket then carries the
//! messages, or stays open as the *lifeline*: a socket whose end-of-file tells that the peer has
//! closed or died.

mod acceptor;
mod client;
mod dialer;
mod greeting;
mod hello;
pub mod inet;
mod listening;
mod mechanism;
mod pending_limit;
mod redial;
mod session;

pub use self::acceptor::Acceptor;
pub use self::client::{connect, connect_with, start_connect};
pub use self::dialer::Dialer;
pub use self::greeting::{Greeting, refusal};
pub use self::hello::{Detail, Hello};
pub use self::listening::Place;
pub use self::mechanism::Rendezvous;
pub use self::pending_limit::make_room;
pub use self::redial::Redial;
pub use self::session::{Arrival, Role, Session, sibling_failed};
pub use crate::ACCEPT;
