//! A lock in shared memory that the kernel frees when its holder dies.

#![allow(unsafe_code)]

use std::hint::spin_loop;
use std::io;
use std::mem::MaybeUninit;
use std::time::{Duration, SystemTime};

use ipc_core::{Deadline, Error, Result};
use libc::{EBUSY, EOWNERDEAD, ETIMEDOUT, c_int, pthread_mutex_t};

use crate::layout::LOCK;
use crate::space::Space;

/// How many times to try the lock before sleeping. A holder releases it sooner, unless its thread
/// has lost the CPU.
const TRIES: u32 = 64;
/// The longest sleep on the lock. It is bounded because a waiter that is woken and then killed does
/// not pass its wake-up on.
const NAP: Duration = Duration::from_millis(10);
/// A holder that takes longer has been stopped, as by a debugger.
const PATIENCE: Duration = Duration::from_secs(2);

/// Holds the lock. The raw pointer makes the guard `!Send`, so the locking thread unlocks.
pub(crate) struct Guard<'a> {
    mutex: *mut pthread_mutex_t,
    pub(crate) space: &'a Space,
}

fn mutex_in(space: &Space) -> *mut pthread_mutex_t {
    space.header(LOCK).as_ptr().cast()
}

fn check(code: c_int) -> Result<()> {
    if code == 0 {
        Ok(())
    } else {
        Err(Error::io("lock a queue", io::Error::from_raw_os_error(code)))
    }
}

/// Sets up the lock of a queue that has no other member yet.
pub(crate) fn create(space: &Space) -> Result<()> {
    let mut attributes = MaybeUninit::uninit();
    let attributes = attributes.as_mut_ptr();
    // SAFETY: the first call initialises the attributes, and the layout has room for the mutex.
    unsafe {
        check(libc::pthread_mutexattr_init(attributes))?;
        check(libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED))?;
        check(libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST))?;
        check(libc::pthread_mutex_init(mutex_in(space), attributes))?;
        check(libc::pthread_mutexattr_destroy(attributes))
    }
}

/// Takes the lock, and says whether its last holder died. It times out only if a holder is stopped.
#[inline]
pub(crate) fn take(space: &Space) -> Result<(Guard<'_>, bool)> {
    let mutex = mutex_in(space);
    // SAFETY: the queue's maker has set the mutex up, and `space` keeps it mapped.
    let try_lock = || unsafe { libc::pthread_mutex_trylock(mutex) };
    let mut code = try_lock();
    if code == EBUSY {
        let again = |_| {
            (0..4).for_each(|_| spin_loop());
            Some(try_lock()).filter(|&code| code != EBUSY)
        };
        code = (0..TRIES).find_map(again).map_or_else(|| sleep_for(space), Ok)?;
    }
    let has_died = code == EOWNERDEAD;
    // SAFETY: as above, and with that code this thread holds it.
    check(if has_died { unsafe { libc::pthread_mutex_consistent(mutex) } } else { code })?;
    Ok((Guard { mutex, space }, has_died))
}

#[cold]
fn sleep_for(space: &Space) -> Result<c_int> {
    let deadline = Deadline::after(PATIENCE);
    loop {
        let is_last = deadline.has_passed();
        let until = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() + NAP;
        let until =
            libc::timespec { tv_sec: until.as_secs() as _, tv_nsec: until.subsec_nanos() as _ };
        // SAFETY: as in `take`.
        match unsafe { libc::pthread_mutex_timedlock(mutex_in(space), &until) } {
            ETIMEDOUT if is_last => return Err(Error::timed_out("a stopped member of the queue")),
            ETIMEDOUT => {}
            code => return Ok(code),
        }
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: this thread holds it, and `space` keeps it mapped.
        unsafe { libc::pthread_mutex_unlock(self.mutex) };
    }
}
