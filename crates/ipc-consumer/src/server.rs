//! One thread that answers several clients.

use ipc_core::{Deadline, Error, Info, Options, Result, Transport, Wait};
#[cfg(unix)]
use ipc_transports::{Event, Key, WaitSet};
use serde::{Deserialize, Serialize};

use crate::fault::Fault;
use crate::shape::{Shape, Side, Touch, Workload};
use crate::traffic::Traffic;
use crate::way::Accepting;
use crate::{stamps, timed};

/// After this many polls without a request, a client that shares the server's CPU gets a turn.
const POLLS_BEFORE_YIELD: u32 = 256;

/// The first message of a client that will send no other.
pub const IDLE: &[u8] = b"idle";
/// The first message of a client that sends requests, if others are idle.
pub const ACTIVE: &[u8] = b"active";

/// How many clients a server has.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Clients {
    /// Those that send requests.
    pub active: usize,
    /// Those that only stay connected.
    pub idle: usize,
}

impl Clients {
    pub(crate) fn total(self) -> usize {
        self.active + self.idle
    }

    /// Whether each client starts with [`IDLE`] or [`ACTIVE`].
    pub fn are_labelled(self) -> bool {
        self.idle > 0
    }
}

/// Exchanges that a server has with each client.
#[derive(Clone, Copy, Debug)]
pub struct Service {
    /// What the messages are.
    pub shape: Shape,
    /// The number of the first.
    pub sequence: u32,
    /// How many each client sends.
    pub count: u64,
    /// Whether to [note](stamps) when each was checked.
    pub stamped: bool,
}

/// A server with its transport's type erased.
pub trait Server {
    /// Serves the exchanges of `service`, and returns any timestamps, client by client in the order
    /// of their connections. It builds its messages in the first call with each shape.
    ///
    /// # Errors
    /// Fails when a client leaves or sends a wrong byte.
    fn serve(&mut self, service: Service) -> Result<Vec<u64>, Fault>;
}

/// Listens, and accepts `clients` of the transport `info` for a blocking server.
pub(crate) fn blocking<T: Transport + 'static>(
    info: &Info,
    accepting: Accepting<'_>,
    options: &Options,
    clients: Clients,
) -> Result<Box<dyn Server>> {
    let mut connections = accepting.accept::<T>(options, clients.total())?;
    if clients.are_labelled() {
        connections.iter_mut().try_for_each(|client| client.recv().map(drop))?;
    }
    let active = clients.active;
    #[cfg(unix)]
    if info.pollable {
        let mut set = WaitSet::new(options)?;
        let keys = connections.into_iter().map(|connection| set.insert(connection));
        let mut keys: Vec<_> = keys.collect::<Result<_>>()?;
        keys.sort_unstable();
        return Ok(Box::new(Waiting { set, keys, active, traffic: None }));
    }
    if options.get_wait() != Wait::Spin {
        return Err(Error::unsupported(format_args!(
            "{} cannot take part in a wait set, so one thread can only poll its clients; \
             use --wait spin",
            info.name
        )));
    }
    Ok(Box::new(Polling { connections, active, traffic: None }))
}

/// Waits for all the connections at once.
#[cfg(unix)]
struct Waiting<T> {
    set: WaitSet<T>,
    /// Sorted. A key's index is its client's number.
    keys: Vec<Key>,
    active: usize,
    traffic: Option<Traffic>,
}

#[cfg(unix)]
impl<T: Transport> Server for Waiting<T> {
    fn serve(&mut self, service: Service) -> Result<Vec<u64>, Fault> {
        let traffic =
            Traffic::prepare(&mut self.traffic, Side::Consumer, service.shape, service.sequence);
        let mut progress = Progress::new(self.keys.len(), self.active, service);
        while progress.left > 0 {
            match self.set.wait()? {
                Event::Ready(key) => {
                    let client = self.keys.partition_point(|&other| other < key);
                    progress.answer(client, &mut self.set[key], traffic)?;
                }
                Event::Failed(_, error) => return Err(error.into()),
                _ => {}
            }
        }
        Ok(progress.stamps.concat())
    }
}

/// Tries each connection in turn.
struct Polling<T> {
    connections: Vec<T>,
    active: usize,
    traffic: Option<Traffic>,
}

impl<T: Transport> Server for Polling<T> {
    fn serve(&mut self, service: Service) -> Result<Vec<u64>, Fault> {
        let traffic =
            Traffic::prepare(&mut self.traffic, Side::Consumer, service.shape, service.sequence);
        let mut progress = Progress::new(self.connections.len(), self.active, service);
        let mut idle_polls = 0;
        while progress.left > 0 {
            for (client, connection) in self.connections.iter_mut().enumerate() {
                idle_polls =
                    if progress.answer(client, connection, traffic)? { 0 } else { idle_polls + 1 };
                if idle_polls == POLLS_BEFORE_YIELD {
                    idle_polls = 0;
                    std::thread::yield_now();
                }
            }
        }
        Ok(progress.stamps.concat())
    }
}

/// How far each client has got. They all send the same series, so one [`Traffic`] serves them.
struct Progress {
    first_sequence: u32,
    count: u64,
    served: Vec<u64>,
    /// Empty unless they are wanted.
    stamps: Vec<Vec<u64>>,
    /// The requests that are still due, from all clients together.
    left: u64,
}

impl Progress {
    fn new(clients: usize, active: usize, service: Service) -> Self {
        let Service { sequence: first_sequence, count, stamped, .. } = service;
        // The idle ones connect first.
        let room = |client| stamps::room_for(if client + active < clients { 0 } else { count });
        let stamps = (0..clients).filter(|_| stamped).map(room).collect();
        Self {
            first_sequence,
            count,
            stamps,
            served: vec![0; clients],
            left: count * active as u64,
        }
    }

    /// Answers the client's next request if all of it has arrived, and says whether it had.
    #[inline]
    fn answer<T: Transport>(
        &mut self,
        client: usize,
        connection: &mut T,
        traffic: &mut Traffic,
    ) -> Result<bool, Fault> {
        let Some(request) = connection.try_recv()? else { return Ok(false) };
        let served = &mut self.served[client];
        traffic.seek(self.first_sequence.wrapping_add(*served as u32));
        (*served, self.left) = (*served + 1, self.left - 1);
        let Shape { workload, touch, .. } = traffic.shape;
        if workload == Workload::Json {
            // The typed channel also parses a private copy.
            request.clone_into(&mut traffic.buffer);
            traffic.check_json_in_buffer()?;
        } else {
            traffic.incoming.check(traffic.incoming.next_len(), request, touch == Touch::Full)?;
        }
        if let Some(stamps) = self.stamps.get_mut(client) {
            stamps.push(stamps::now());
        }
        traffic.after_check();
        match workload {
            Workload::Json => connection.send_by(traffic.next_json(), Deadline::NEVER)?,
            Workload::Stream if *served < self.count => {}
            _ => timed::send_one(connection, traffic)?,
        }
        Ok(true)
    }
}
