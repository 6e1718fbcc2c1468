//! Handing an open file to a child, and the other things that differ between systems.

#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::num::NonZeroU64;
use std::process::Command;

use serde::{Deserialize, Serialize};

/// The number by which a child knows a file that it inherited.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Inherited(usize);

/// Whether a process's CPU time is exact. Windows counts it in ticks that are longer than a round.
pub(crate) const EXACT_CPU_TIME: bool = cfg!(unix);

#[cfg(unix)]
mod imp {
    use std::os::fd::{AsFd, AsRawFd, FromRawFd, RawFd};

    use super::*;

    impl Inherited {
        /// Lets the children that are started from now on inherit `file`, until it is closed.
        pub(crate) fn offer(file: &impl AsFd) -> io::Result<Self> {
            rustix::io::fcntl_setfd(file, rustix::io::FdFlags::empty())?;
            Ok(Self(file.as_fd().as_raw_fd() as usize))
        }

        /// Takes the file over, in the child.
        pub(crate) fn claim(self) -> File {
            // SAFETY: the parent left this descriptor open for us, and named it only once.
            unsafe { File::from_raw_fd(self.0 as RawFd) }
        }
    }

    /// Keeps the terminal's Ctrl-C from the process that `command` starts.
    pub(crate) fn shield_from_ctrl_c(command: &mut Command) {
        std::os::unix::process::CommandExt::process_group(command, 0);
    }

    /// Something that is the same for the hardware threads of one core, if the system tells.
    pub(crate) fn core_of(cpu: usize) -> Option<String> {
        let path = format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list");
        std::fs::read_to_string(path).ok()
    }
}

#[cfg(windows)]
mod imp {
    use std::os::windows::io::{AsRawHandle, FromRawHandle, RawHandle};

    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};
    use windows_sys::Win32::System::SystemInformation::{
        GetLogicalProcessorInformation, RelationProcessorCore, SYSTEM_LOGICAL_PROCESSOR_INFORMATION,
    };

    use super::*;

    impl Inherited {
        /// Lets the children that are started from now on inherit `file`, until it is closed.
        pub(crate) fn offer(file: &impl AsRawHandle) -> io::Result<Self> {
            let handle = file.as_raw_handle();
            // SAFETY: `file` keeps the handle open for the length of the call.
            match unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) }
            {
                0 => Err(io::Error::last_os_error()),
                _ => Ok(Self(handle as usize)),
            }
        }

        /// Takes the file over, in the child.
        pub(crate) fn claim(self) -> File {
            // SAFETY: the parent left this handle open for us, and named it only once.
            unsafe { File::from_raw_handle(self.0 as RawHandle) }
        }
    }

    /// Keeps the terminal's Ctrl-C from the process that `command` starts.
    pub(crate) fn shield_from_ctrl_c(command: &mut Command) {
        const CREATE_NEW_PROCESS_GROUP: u32 = 0x200;
        std::os::windows::process::CommandExt::creation_flags(command, CREATE_NEW_PROCESS_GROUP);
    }

    /// Something that is the same for the hardware threads of one core, if the system tells.
    pub(crate) fn core_of(cpu: usize) -> Option<usize> {
        // The list covers at most 64 CPUs, with a few caches for each.
        let mut list = vec![SYSTEM_LOGICAL_PROCESSOR_INFORMATION::default(); 1024];
        let mut bytes = size_of_val(&*list) as u32;
        // SAFETY: the list has room for `bytes`, and the call writes no more.
        if unsafe { GetLogicalProcessorInformation(list.as_mut_ptr(), &mut bytes) } == 0 {
            return None;
        }
        let bit = 1_usize.checked_shl(cpu.try_into().ok()?)?;
        let cores = list.iter().filter(|item| item.Relationship == RelationProcessorCore);
        cores.map(|core| core.ProcessorMask).find(|threads| threads & bit != 0)
    }
}

pub(crate) use imp::{core_of, shield_from_ctrl_c};

/// A file with no name, in memory where the system has such files.
pub(crate) fn nameless_file() -> io::Result<File> {
    #[cfg(target_os = "linux")]
    return Ok(rustix::fs::memfd_create("ipc-bench", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(not(target_os = "linux"))]
    tempfile::tempfile_in(ipc_core::temporary_folder()?)
}

/// Ends the reads of `file` if it is a socket. A datagram socket does not notice its peer's death.
pub(crate) fn end_reads(file: &File) {
    // It fails for any other file, whose reads need no ending.
    #[cfg(unix)]
    let _ = rustix::net::shutdown(file, rustix::net::Shutdown::Read);
    #[cfg(not(unix))]
    let _ = file;
}

/// While it lives, this thread's sleeps end on time. Linux otherwise lets them overshoot by 50 µs, as
/// they do in a real program.
pub(crate) struct PreciseSleeps(());

impl PreciseSleeps {
    pub(crate) fn begin() -> Self {
        set_timer_slack(NonZeroU64::new(1));
        Self(())
    }
}

impl Drop for PreciseSleeps {
    fn drop(&mut self) {
        set_timer_slack(None);
    }
}

/// `None` is the default. If it is refused, a sender that sleeps until its moment is that much later.
fn set_timer_slack(_ns: Option<NonZeroU64>) {
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::set_current_timer_slack(_ns);
}

/// Raises the limit on open files as far as is allowed: a sweep holds dozens of connections.
pub(crate) fn allow_many_files() {
    #[cfg(unix)]
    {
        use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
        const ENOUGH: u64 = 8192;
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        if current.is_some_and(|current| current < ENOUGH) {
            let current = Some(maximum.map_or(ENOUGH, |maximum| maximum.min(ENOUGH)));
            // Without it, a connection that finds no descriptor fails its result and says so.
            let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
        }
    }
}
