//! Peers that break the protocol, for the fuzz targets and the property tests.

mod hostile_publisher;
mod hostile_subscriber;

pub use self::hostile_publisher::hostile_publisher;
pub use self::hostile_subscriber::hostile_subscriber;
