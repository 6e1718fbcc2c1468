//! Making one system call fail, on one thread of this process.

#![allow(unsafe_code)]

use std::mem::offset_of;
use std::thread;

use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, seccomp_data, sock_filter};

/// Lends a value to a thread while its owner waits for that thread to end.
struct Lent<'a, T>(&'a mut T);

// SAFETY: the owner is blocked throughout, so what the value shares with it, such as the counts of
// an `Rc`, is never used from two threads at once.
unsafe impl<T> Send for Lent<'_, T> {}

/// Calls `body` on a thread where sending one byte on a socket fails with `ENOBUFS`, as a refused
/// wake-up would. Returns `None` if the system has no seccomp filters.
pub fn refusing_single_bytes<T, R: Send>(
    value: &mut T,
    body: impl FnOnce(&mut T) -> R + Send,
) -> Option<R> {
    let lent = Lent(value);
    let filtered = move || {
        let lent = lent;
        // The third argument is the length.
        refuse(libc::SYS_sendto, (2, 1), libc::ENOBUFS).then(|| body(lent.0))
    };
    thread::scope(|scope| scope.spawn(filtered).join().unwrap())
}

/// Makes `call` fail with `errno` whenever its argument at `index` is `value`, on this thread and
/// in what it starts. Says whether the system has such filters.
pub(crate) fn refuse(call: libc::c_long, (index, value): (usize, u32), errno: libc::c_int) -> bool {
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let load = |offset: usize| step(BPF_LD | BPF_W | BPF_ABS, offset as u32, 0);
    let skip_unless = |value, steps| step(BPF_JMP | BPF_JEQ | BPF_K, value, steps);
    let low_half = if cfg!(target_endian = "big") { 4 } else { 0 };
    let mut steps = [
        load(offset_of!(seccomp_data, nr)),
        skip_unless(call as u32, 3),
        load(offset_of!(seccomp_data, args) + index * size_of::<u64>() + low_half),
        skip_unless(value, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | errno as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let program = libc::sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    let mode = libc::c_ulong::from(libc::SECCOMP_MODE_FILTER);
    rustix::thread::set_no_new_privs(true).is_ok()
        // SAFETY: the program outlives the call, which copies it.
        && unsafe { libc::prctl(libc::PR_SET_SECCOMP, mode, &raw const program) } == 0
}
