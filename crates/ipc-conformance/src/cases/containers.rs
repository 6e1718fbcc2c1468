//! What a container changes: process numbers mean nothing, and shared memory is small.

use std::fs::{self, File};
use std::process::Command;

use rustix::fs::{FallocateFlags, fallocate};

use crate::case::{Case, KB, MB, Needs, case};
use crate::message::Run;
use crate::order::{Order, Refusal};
use crate::peer::Peer;
use crate::peer::introduce;
use crate::rig::Rig;
use crate::sys;

pub(super) const CASES: &[Case] = &[
    case!(peers_in_their_own_pid_namespaces, [3], Crowded).needs(Needs::Address),
    case!(nearly_full_shared_memory_is_no_crash, [1, 7], Crowded).needs(Needs::Address),
];

/// Each side is process 1 in its namespace, and dies with the `unshare` that started it.
fn peers_in_their_own_pid_namespaces(rig: &Rig) {
    const WRAPPER: &[&str] = &["unshare", "--pid", "--mount-proc", "--kill-child"];
    let probe = Command::new(WRAPPER[0]).args(&WRAPPER[1..]).arg("true").output();
    if !probe.is_ok_and(|output| output.status.success()) {
        rig.skip("needs `unshare` from util-linux, and the right to make a PID namespace");
    }
    rig.on_both_sides(|rig| {
        let mut peers = [(); 2].map(|()| rig.peer_by(|role| role.command(WRAPPER)));
        let [listener, client] = &mut peers;
        introduce(listener, client, rig.address(), &Run::of([4, MB]));
        peers.rotate_left(rig.side as usize);
        let [survivor, victim] = &mut peers;
        survivor.request(Order::ExpectEnd);
        victim.kill();
        survivor.answer::<()>().unwrap();
    });
}

/// The temporary folder is on the same mount, for transports that map a file.
fn nearly_full_shared_memory_is_no_crash(rig: &Rig) {
    if cfg!(ipc_portable) {
        rig.skip("the portable code is for systems whose shared memory is in no mount");
    }
    for free in [16 * KB, 6 * MB] {
        if sys::mount_own_shared_memory("size=64m,mode=1777").is_err() {
            rig.skip("needs the right to mount");
        }
        let ballast = File::create("/dev/shm/ballast").unwrap();
        fallocate(ballast, FallocateFlags::empty(), 0, (64 * MB - free) as u64).unwrap();
        fs::create_dir("/dev/shm/tmp").unwrap();
        let mut peers = [(); 2].map(|()| {
            rig.peer_by(|role| {
                let mut command = role.command(&[]);
                command.env(sys::TEMP_VARIABLE, "/dev/shm/tmp");
                command
            })
        });
        let address = rig.address().replace(&crate::rig::path(""), "/dev/shm/tmp/");
        if let Err(refusal) = exchange(&mut peers, address) {
            assert!(names_a_size(&refusal), "{refusal:?} does not say how much room is needed");
        }
        fs::remove_file("/dev/shm/ballast").unwrap();
    }
}

fn names_a_size(refusal: &Refusal) -> bool {
    let words = Vec::from_iter(refusal.text.split_whitespace());
    words.windows(2).any(|pair| {
        pair[0].ends_with(|c: char| c.is_ascii_digit())
            && ["bytes", "KB", "KiB", "MB", "MiB"].iter().any(|unit| pair[1].starts_with(unit))
    })
}

fn exchange([listener, client]: &mut [Peer; 2], address: String) -> Result<(), Refusal> {
    listener.request(Order::Listen(address));
    together(client, Order::Connect(listener.answer()?), listener, Order::Accept)?;
    let run = Run::of([4, 10 * MB]);
    together(client, Order::Send(run.clone()), listener, Order::Expect(run.clone()))?;
    together(listener, Order::Send(run.clone()), client, Order::Expect(run))
}

/// Has two peers do their parts of one step. If it fails, either may be the one that knows why.
fn together(first: &mut Peer, one: Order, second: &mut Peer, other: Order) -> Result<(), Refusal> {
    first.request(one);
    second.request(other);
    match first.answer::<()>() {
        Err(refusal) if names_a_size(&refusal) => Err(refusal),
        outcome => second.answer::<()>().and(outcome),
    }
}
