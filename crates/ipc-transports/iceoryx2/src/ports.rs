//! One side's node, services and ports.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use iceoryx2::port::update_connections::UpdateConnections;
use iceoryx2::port::{DegradationAction, DegradationFn};
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::publish_subscribe::PortFactory;
use ipc_core::Result;
use ipc_link::rendezvous::Role;

use crate::chunks::Chunks;
use crate::names::Names;
use crate::sample::{Header, Publisher, Size, Subscriber};
use crate::sys::{self, refusal};

/// Keeps the chunks from being a power of two apart, where they would compete for the same entries
/// of the processor's caches.
const STAGGER: usize = 4096;

/// The ports keep their node and services alive.
#[derive(Debug)]
pub struct Ports<S: Service> {
    /// Indexed by [`Size`], as `subscribers` is.
    pub(crate) publishers: [(Publisher<S>, Chunks); 2],
    pub(crate) subscribers: [Subscriber<S>; 2],
    /// Raised when a publisher, or a subscriber, fails to reach its counterpart. Creating a
    /// port would only log that.
    degraded: [Arc<AtomicBool>; 2],
}

/// A kind of port. Opening one takes a megabyte of generic code, so each kind has a function of its
/// own for that, which is compiled here and not in every crate that connects.
pub trait OpenPorts: Service + 'static {
    /// The guest creates the services. The host opens them, and attaches to the guest's ports.
    fn open_ports(names: &Names, role: Role, limit: usize) -> Result<Ports<Self>>;
}

impl OpenPorts for ipc::Service {
    fn open_ports(names: &Names, role: Role, limit: usize) -> Result<Ports<Self>> {
        Ports::open(names, role, limit)
    }
}

impl OpenPorts for ipc_threadsafe::Service {
    fn open_ports(names: &Names, role: Role, limit: usize) -> Result<Ports<Self>> {
        Ports::open(names, role, limit)
    }
}

impl<S: Service> Ports<S> {
    fn open(names: &Names, role: Role, limit: usize) -> Result<Self> {
        let node = NodeBuilder::new()
            .config(&config(names, role).map_err(|cause| refusal("name its files", cause))?)
            .signal_handling_mode(SignalHandlingMode::Disabled)
            .create::<S>()
            .map_err(|cause| refusal("create a node", cause))?;
        let degraded = <[Arc<AtomicBool>; 2]>::default();
        let publisher = |size: Size| -> Result<_> {
            let publisher = service(&node, role, role, size)?
                .publisher_builder()
                .initial_max_slice_len(size.capacity(limit) + STAGGER)
                .allocation_strategy(AllocationStrategy::Static)
                .max_loaned_samples(size.depth())
                .override_sample_preallocation(move |_| size.depth())
                // The ledger keeps the queue from filling. The other strategy would wait for ever.
                .backpressure_strategy(BackpressureStrategy::DiscardData)
                .set_degradation_handler(raise(&degraded[0]))
                .create()
                .map_err(|cause| refusal("create a publisher", cause))?;
            let chunks = Chunks::survey(&publisher, size, limit)?;
            Ok((publisher, chunks))
        };
        let subscriber = |size| {
            service(&node, role, role.other(), size)?
                .subscriber_builder()
                .set_degradation_handler(raise(&degraded[1]))
                .create()
                .map_err(|cause| refusal("create a subscriber", cause))
        };
        let publishers = [publisher(Size::Small)?, publisher(Size::Large)?];
        let subscribers = [subscriber(Size::Small)?, subscriber(Size::Large)?];
        Ok(Self { publishers, subscribers, degraded })
    }

    /// Maps what the peer's ports have shared, after which no name is needed.
    pub(crate) fn attach(&self, role: Role) -> Result<()> {
        let outcomes = (
            self.publishers.each_ref().map(|(publisher, _)| publisher.update_connections()),
            self.subscribers.each_ref().map(Subscriber::update_connections),
        );
        let [sending_failed, receiving_failed] =
            self.degraded.each_ref().map(|flag| flag.load(Ordering::Relaxed));
        // The host may be dropping its subscriber by now, which is for a send to report.
        if receiving_failed || (sending_failed && role == Role::Host) {
            return Err(refusal("reach the peer", outcomes));
        }
        Ok(())
    }
}

fn raise(flag: &Arc<AtomicBool>) -> impl DegradationFn + 'static {
    let flag = Arc::clone(flag);
    move |_, _: &_| {
        flag.store(true, Ordering::Relaxed);
        DegradationAction::DegradeAndFail
    }
}

/// Settings that no file on this machine can change, and that keep to this connection's names.
fn config(names: &Names, role: Role) -> Result<Config, SemanticStringError> {
    let mut config = Config::default();
    let global = &mut config.global;
    global.set_root_path(&Path::new(sys::ROOT.as_bytes())?);
    global.prefix = FileName::new(names.prefix().as_bytes())?;
    global.service.directory = Path::new(names.folder(Role::Guest).as_bytes())?;
    global.service.cleanup_dead_nodes_on_open = false;
    global.node.directory = Path::new(names.folder(role).as_bytes())?;
    global.node.cleanup_dead_nodes_on_creation = false;
    global.node.cleanup_dead_nodes_on_destruction = false;
    config.defaults.publish_subscribe.subscriber_expired_connection_buffer = 1;
    Ok(config)
}

/// The service on which `sender` publishes samples of this `size`.
fn service<S: Service>(
    node: &Node<S>,
    role: Role,
    sender: Role,
    size: Size,
) -> Result<PortFactory<S, [u8], Header>> {
    let name = format!("{size:?} from {sender:?}");
    let name = name.as_str().try_into().map_err(|cause| refusal("name a service", cause))?;
    let builder = node
        .service_builder(&name)
        .publish_subscribe::<[u8]>()
        .user_header::<Header>()
        .max_nodes(2)
        .max_publishers(1)
        .max_subscribers(1)
        .history_size(0)
        .enable_safe_overflow(false)
        .subscriber_max_buffer_size(size.depth())
        .subscriber_max_borrowed_samples(1);
    match role {
        Role::Guest => builder.create().map_err(|cause| refusal("create a service", cause)),
        Role::Host => builder.open().map_err(|cause| refusal("open a service", cause)),
    }
}
