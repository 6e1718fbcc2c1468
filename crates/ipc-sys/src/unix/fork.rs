//! Which process a connection or listener belongs to after a `fork` with no `exec`.
//!
//! A connection or listener belongs to the process that made it, and to a child from the moment
//! that the child uses it. A drop ends it only in a process that it belongs to. So a child that
//! drops its unused copy harms nobody, and a daemon takes over what its parent opened.
//!
//! A child that only holds a copy must not hide its parent's close from the peer. For a connected
//! socket, the parent's `shutdown` sees to that. A pipe, a UDP port or a listener cannot be shut
//! down, so it is [revocable](Descriptor::make_revocable): the child gets a *locker* in its place,
//! a Unix socket in which the descriptor is queued as a message. The child takes a copy from there
//! on first use, and the parent's drop empties the locker.
//!
//! # Limits
//!
//! These apply to a forked child of a Rust or C program. A child that [lets go](let_go_in_children)
//! of everything needs no lockers.
//!
//! - Only the first 128 pipes, UDP ports and listeners get a locker, and only as long as an eighth
//!   of `ulimit -n` stays free. The child holds any others open until it ends or executes a
//!   program, and so hides their close.
//! - Each locker costs the parent a descriptor while the child runs, and counts as one of the
//!   user's descriptors in flight (sent and not yet received).
//! - With more than eight lockers, a thread in the parent closes them once the children have ended
//!   or executed a program. With eight or fewer, or with more than four children to watch at once,
//!   they stay open for later forks, each until its own descriptor is dropped.
//! - Only Linux has lockers. Elsewhere a child that holds a pipe or a listener hides its close, and
//!   keeps its address in use.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_void;
use std::io::IoSlice;
use std::mem::{self, ManuallyDrop};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::sync::{Mutex, MutexGuard, Once, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};
use std::thread;
use std::time::Duration;

use ipc_core::{Deadline, Error, Interest, Result};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::{Errno, retry_on_intr};
use rustix::net::{self, AddressFamily, RecvFlags, SendFlags, SocketType};

use super::{Uncancellable, flavour, passing, standard_streams};
use crate::wait_for;

/// How long a fork waits for a child that does not run, such as one that a debugger holds.
const CHILD_PATIENCE: Duration = Duration::from_secs(1);

/// Past this many lockers, a child holds the descriptor itself.
const MOST_LOCKERS: usize = 128;
/// Up to this many lockers are not worth a thread to close them, and stay open for later forks.
const FEW_LOCKERS: usize = 8;
/// With more children than this to watch, the lockers stay open.
const MOST_WATCHED: u32 = 4;

/// How many children a thread is watching. It changes only while [`OPEN`] is locked.
static WATCHED: AtomicU32 = AtomicU32::new(0);
/// How many forks lie between the first process and this one.
static GENERATION: AtomicU32 = AtomicU32::new(0);
/// The oldest generation whose descriptors can be taken over. This process has let go of older
/// ones.
static FIRST_USABLE: AtomicU32 = AtomicU32::new(0);
static CHILDREN_LET_GO: AtomicBool = AtomicBool::new(false);
/// Every [`Descriptor`]. It is locked during a fork.
static OPEN: Mutex<Table> = Mutex::new(BTreeMap::new());
/// How many times this process has forked a child that may use what it inherits. It is locked
/// during a fork.
static FORKS: RwLock<u32> = RwLock::new(0);

/// How often a [`Descriptor`] has been closed, by its number. Numbers that differ by a multiple of
/// 1,024 share a count.
static CLOSES: [AtomicU32; 1024] = [const { AtomicU32::new(0) }; 1024];

type Table = BTreeMap<RawFd, Entry>;

thread_local! {
    static FORKING: Cell<Option<ManuallyDrop<Forking>>> = const { Cell::new(None) };
}

/// What the forking thread holds during the fork.
struct Forking {
    table: MutexGuard<'static, Table>,
    _forks: RwLockWriteGuard<'static, u32>,
    /// Two connected sockets. The child closes or shuts down its own once it holds no revocable
    /// descriptor.
    done: Option<(OwnedFd, OwnedFd)>,
    /// Whether the child leaves that socket open, so that its closing tells of an exit or `exec`.
    is_watched: bool,
}

#[derive(Debug, Default)]
struct Entry {
    is_revocable: bool,
    /// The descriptor's locker, made by the first fork. In a child, the descriptor's own number
    /// refers to the locker too.
    locker: Option<OwnedFd>,
    is_in_locker: bool,
    /// Whether a child that nobody watches may have the locker.
    is_locker_kept: bool,
}

/// Makes every later forked child lose all [`Descriptor`]s at once, for a language in which a child
/// cannot use them. It then hides no death and holds no address. Their numbers stay taken, so
/// the child may drop their owners or leak them.
pub fn let_go_in_children() {
    CHILDREN_LET_GO.store(true, Relaxed);
}

/// Leaves a mapping out of children that [let go](let_go_in_children), which would otherwise keep
/// its memory in use.
///
/// # Safety
/// The range is a mapping of ours.
pub(super) unsafe fn skip_in_children(start: *mut c_void, len: usize) {
    if CHILDREN_LET_GO.load(Relaxed) {
        // SAFETY: the caller's promise, and such a child uses no connection's memory.
        unsafe { flavour::skip_in_children(start, len) };
    }
}

/// Makes forks wait, so that no child inherits a lock that a thread of ours holds. The guarded
/// count changes with each child that may take a connection over.
pub fn hold_off() -> RwLockReadGuard<'static, u32> {
    FORKS.read().unwrap_or_else(PoisonError::into_inner)
}

/// A number that differs between this process and each of its forked ancestors.
pub(crate) fn generation() -> u32 {
    static HANDLERS: Once = Once::new();
    HANDLERS.call_once(|| {
        // SAFETY: the handlers take no arguments, and do not unwind. The call fails only for want
        // of memory, and a child then counts as its parent.
        unsafe { libc::pthread_atfork(Some(before), Some(after), Some(child)) };
    });
    GENERATION.load(Relaxed)
}

/// The process that a connection, listener or descriptor belongs to.
#[derive(Debug)]
pub struct Owner(AtomicU32);

impl Owner {
    /// An owner that is this process.
    pub fn new() -> Self {
        Self(AtomicU32::new(generation()))
    }

    /// False in a forked child that has not [claimed](Self::claim) ownership.
    #[inline(always)]
    pub fn is_here(&self) -> bool {
        self.0.load(Acquire) == GENERATION.load(Relaxed)
    }

    /// Makes this process the owner, unless this process has let go of what it inherited.
    pub fn claim(&self) {
        if self.0.load(Relaxed) >= FIRST_USABLE.load(Relaxed) {
            self.0.store(GENERATION.load(Relaxed), Release);
        }
    }
}

impl Default for Owner {
    fn default() -> Self {
        Self::new()
    }
}

/// An open descriptor above the standard streams, which [`AsFd`] takes over in a forked child.
#[derive(Debug)]
pub struct Descriptor {
    fd: ManuallyDrop<OwnedFd>,
    owner: Owner,
}

impl Descriptor {
    /// Takes ownership of `fd`.
    pub fn new(fd: OwnedFd) -> Result<Self> {
        let fd = standard_streams::move_above(fd)
            .map_err(|errno| Error::io("move a descriptor above the standard streams", errno))?;
        let owner = Owner::new();
        // An entry is left only by a child that has closed what it inherited, its locker too.
        mem::forget(table().insert(fd.as_raw_fd(), Entry::default()));
        Ok(Self { fd: ManuallyDrop::new(fd), owner })
    }

    /// Makes a drop also close the copies of forked children that have not used theirs.
    pub fn make_revocable(&self) {
        if let Some(entry) = table().get_mut(&self.fd.as_raw_fd()) {
            entry.is_revocable = flavour::PEEKS_FDS;
        }
    }

    /// Whether this process made the descriptor or has used it. A drop must check this before it
    /// uses the descriptor, since any use takes it over.
    #[inline]
    pub fn is_owned(&self) -> bool {
        self.owner.is_here()
    }

    #[cold]
    fn take_over(&self) {
        let mut table = table();
        let entry = table.get_mut(&self.fd.as_raw_fd()).filter(|entry| entry.is_in_locker);
        if let Some(entry) = entry {
            // This frees a number for the copy. An empty locker stays, and reads as an end.
            (entry.locker, entry.is_in_locker) = (None, false);
            let flags = RecvFlags::PEEK | RecvFlags::DONTWAIT;
            if let Ok((_, Some(passed))) = passing::recv(self.fd.as_fd(), &mut [0], flags) {
                passed.handles.iter().for_each(|copy| replace(self.fd.as_raw_fd(), copy));
            }
        }
        self.owner.claim();
    }
}

impl AsFd for Descriptor {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        if !self.is_owned() {
            self.take_over();
        }
        self.fd.as_fd()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        let mut table = table();
        let entry = table.remove(&self.fd.as_raw_fd());
        closes(self.fd.as_raw_fd()).fetch_add(1, Relaxed);
        if let Some(Entry { locker: Some(locker), is_in_locker: false, .. }) = entry {
            // A plain read closes the descriptor that it meets. It fails if there is none.
            let _ = net::recv(locker, &mut [0], RecvFlags::DONTWAIT);
        }
        // SAFETY: it is not used again. It closes under the lock, so no child inherits it without
        // its entry in the table.
        unsafe { ManuallyDrop::drop(&mut self.fd) };
    }
}

/// Whether a [`Descriptor`] has this number.
pub fn is_descriptor(number: RawFd) -> bool {
    table().contains_key(&number)
}

/// A count that changes when the [`Descriptor`] with this number closes. It can also change when
/// another one closes.
pub fn closes(number: RawFd) -> &'static AtomicU32 {
    &CLOSES[number as usize % CLOSES.len()]
}

fn table() -> MutexGuard<'static, Table> {
    OPEN.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Makes `number`, which is in the table, refer to `file`.
fn replace(number: RawFd, file: &OwnedFd) {
    // SAFETY: the caller holds the table's lock, so the descriptor is open, and it stays open.
    let mut target = ManuallyDrop::new(unsafe { OwnedFd::from_raw_fd(number) });
    // It cannot fail between two open descriptors.
    let _ = flavour::duplicate_onto(file.as_fd(), &mut target);
}

/// A socket in which a copy of `number` waits. Without one, a child has the descriptor itself.
fn locker_for(number: RawFd) -> rustix::io::Result<OwnedFd> {
    let (door, locker) = flavour::socket_pair(SocketType::STREAM)?;
    // SAFETY: the caller holds the table's lock, so the descriptor is open.
    let fd = unsafe { BorrowedFd::borrow_raw(number) };
    passing::send(door.as_fd(), &[IoSlice::new(&[0])], &[fd], SendFlags::DONTWAIT)?;
    standard_streams::move_above(locker)
}

/// Makes the missing lockers, but leaves the program an eighth of its descriptors. Returns how many
/// there are.
fn make_lockers(table: &mut Table) -> usize {
    let last = super::handle_limit() / 8 * 7;
    let mut count = table.values().filter(|entry| entry.locker.is_some()).count();
    let lacks_one = |entry: &Entry| entry.is_revocable && entry.locker.is_none();
    for (&number, entry) in table.iter_mut().filter(|(_, entry)| lacks_one(entry)) {
        match (count < MOST_LOCKERS).then(|| locker_for(number)) {
            Some(Ok(locker)) if (locker.as_raw_fd() as usize) < last => entry.locker = Some(locker),
            _ => break,
        }
        count += 1;
    }
    count
}

/// Closes the lockers once `child`, and every other one that is watched, has no use for them.
fn watch(child: OwnedFd) {
    // With no event asked for, only the closing of the other socket ends this.
    let _ = retry_on_intr(|| poll(&mut [PollFd::new(&child, PollFlags::empty())], None));
    let mut table = table();
    drop(child);
    if WATCHED.fetch_sub(1, Relaxed) == 1 {
        let unused = table.values_mut().filter(|it| !it.is_locker_kept && !it.is_in_locker);
        unused.for_each(|entry| entry.locker = None);
    }
}

extern "C" fn before() {
    let _uncancellable = Uncancellable::begin();
    let mut forks = FORKS.write().unwrap_or_else(PoisonError::into_inner);
    let mut table = table();
    let pair =
        || standard_streams::above_standard_streams(|| flavour::socket_pair(SocketType::STREAM));
    let done = table.values().any(|entry| entry.is_revocable).then(pair).and_then(Result::ok);
    let mut is_watched = false;
    if !CHILDREN_LET_GO.load(Relaxed) {
        *forks = forks.wrapping_add(1);
        is_watched = make_lockers(&mut table) > FEW_LOCKERS && WATCHED.load(Relaxed) < MOST_WATCHED;
    }
    FORKING.set(Some(ManuallyDrop::new(Forking { table, _forks: forks, done, is_watched })));
}

/// Waits for the child's handler, or a listener that is dropped at once would keep its address.
extern "C" fn after() {
    let _uncancellable = Uncancellable::begin();
    let Some(mut forking) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    if let Some((ours, theirs)) = forking.done {
        drop(theirs);
        let deadline = Deadline::after(CHILD_PATIENCE);
        let is_early = || matches!(wait_for(&ours, Interest::Recv, deadline), Ok(false));
        while is_early() && !deadline.has_passed() {}
        let start = || thread::Builder::new().name("ipc-fork".into()).spawn(|| watch(ours));
        if forking.is_watched && start().is_ok() {
            WATCHED.fetch_add(1, Relaxed);
            return;
        }
    }
    forking.table.values_mut().for_each(|entry| entry.is_locker_kept = entry.locker.is_some());
}

/// Makes each of the `inherited` numbers refer to a socket with no peer.
fn let_go(inherited: &Table) {
    let open = || flavour::stream_socket(AddressFamily::UNIX);
    let dead = open().or_else(|errno| {
        let first = *inherited.keys().next().filter(|_| errno == Errno::MFILE).ok_or(errno)?;
        // SAFETY: it is open, and the socket takes its number, since no other is free.
        drop(unsafe { OwnedFd::from_raw_fd(first) });
        open()
    });
    let Ok(dead) = dead else { return };
    inherited.keys().for_each(|&number| replace(number, &dead));
    if inherited.contains_key(&dead.as_raw_fd()) {
        mem::forget(dead);
    }
}

/// The fork handler in the child. It neither allocates nor waits, because the parent may have had
/// other threads.
extern "C" fn child() {
    let generation = GENERATION.fetch_add(1, Relaxed) + 1;
    let _uncancellable = Uncancellable::begin();
    let Some(mut forking) = FORKING.take().map(ManuallyDrop::into_inner) else { return };
    let table = &mut *forking.table;
    if CHILDREN_LET_GO.load(Relaxed) {
        FIRST_USABLE.store(generation, Relaxed);
        let_go(&ManuallyDrop::new(mem::take(table)));
    }
    for (&number, entry) in table.iter_mut() {
        if let (Some(locker), false) = (&entry.locker, entry.is_in_locker) {
            replace(number, locker);
            entry.is_in_locker = true;
        }
    }
    WATCHED.store(0, Relaxed);
    if let Some((_, theirs)) = forking.done.filter(|_| forking.is_watched) {
        // It fails only if the parent is gone.
        let _ = net::shutdown(&theirs, net::Shutdown::Write);
        mem::forget(theirs);
    }
}
