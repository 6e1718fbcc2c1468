//! Control sockets, process groups, users and descriptors on Unix.

#![allow(unsafe_code)]

use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::sync::atomic::{AtomicU32, Ordering};
use std::{env, fs, io, ptr};

use rustix::process::{self, Pid, Resource, Rlimit, Signal, WaitId, WaitIdOptions};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub(crate) const TEMP_VARIABLE: &str = "TMPDIR";

pub(crate) type ControlStream = UnixStream;

pub(crate) struct ControlListener(UnixListener, PathBuf);

impl ControlListener {
    pub(crate) fn bind(home: &Path) -> io::Result<Self> {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let path = home.join(NEXT.fetch_add(1, Ordering::Relaxed).to_string());
        Ok(Self(UnixListener::bind(&path)?, path))
    }

    pub(crate) fn address(&self) -> String {
        self.1.to_string_lossy().into_owned()
    }

    pub(crate) fn accept(&self) -> io::Result<UnixStream> {
        Ok(self.0.accept()?.0)
    }
}

pub(crate) fn connect_control(address: &str) -> io::Result<UnixStream> {
    UnixStream::connect(address)
}

/// Starts `command` in a new process group, which all that it starts will share.
pub(crate) fn start_group(command: &mut Command) -> io::Result<Child> {
    command.process_group(0).spawn()
}

/// Does not reap `child`, so that its number cannot go to another process before [`kill_group`].
pub(crate) fn has_ended(child: &mut Child) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    !matches!(process::waitid(WaitId::Pid(Pid::from_child(child)), options), Ok(None))
}

pub(crate) fn kill_group(child: &mut Child) {
    let _ = process::kill_process_group(Pid::from_child(child), Signal::KILL);
}

/// How many descriptors this process has open.
pub(crate) fn descriptors() -> usize {
    fs::read_dir("/dev/fd").expect("the list of descriptors").count()
}

pub(crate) fn limit_descriptors(count: u64) {
    let limit = Rlimit { current: Some(count), maximum: Some(count) };
    process::setrlimit(Resource::Nofile, limit).expect("a lower limit");
}

fn become_user(user: u32, group: u32) -> bool {
    // SAFETY: the list of groups is empty, so its pointer is not read; the rest take numbers.
    let changed = unsafe {
        libc::setgroups(0, ptr::null()) == 0 && libc::setgid(group) == 0 && libc::setuid(user) == 0
    };
    // A change of user clears the request.
    super::die_with_parent();
    changed
}

/// The orders that only Unix has.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Errand {
    /// Answers with the number of open descriptors.
    CountDescriptors,
    LimitDescriptors(u64),
    /// Answers whether it is now that user, and can still see the temporary folder.
    Become {
        user: u32,
        group: u32,
    },
    /// Has a signal interrupt it every millisecond from now on.
    StartSignals,
}

impl Errand {
    pub(crate) fn run(&self) -> Value {
        match *self {
            Self::CountDescriptors => return json!(descriptors()),
            Self::LimitDescriptors(count) => limit_descriptors(count),
            Self::Become { user, group } => {
                return json!(become_user(user, group) && fs::read_dir(env::temp_dir()).is_ok());
            }
            Self::StartSignals => super::signals::start_storm(),
        }
        Value::Null
    }
}
