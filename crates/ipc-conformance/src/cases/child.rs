//! A parent and the child that it starts.

use std::process::Stdio;
use std::time::Duration;

use ipc_core::Error;
#[cfg(unix)]
use rustix::process::{Pid, test_kill_process};

use crate::case::{Case, MB, Needs, case};
use crate::link::fails_with;
use crate::message::Run;
use crate::order::Order;
use crate::rig::Rig;

pub(super) const CASES: &[Case] = &[
    case!(a_child_connects_back_and_may_print, [1, 8], OneWait).main(),
    case!(a_child_needs_a_limit_of_one_byte, [1], OneWait).needs(Needs::Address),
    case!(a_child_that_exits_first_gives_its_status, [3], OneWait),
    case!(a_child_that_never_connects_times_out, [4], Sleepy),
    case!(a_child_notices_that_its_parent_was_killed, [3], Crowded),
    #[cfg(unix)]
    case!(a_dropped_child_takes_all_its_input_and_is_reaped, [1, 5], Sleepy),
    #[cfg(unix)]
    case!(a_child_is_killed_on_drop_if_that_was_asked_for, [5], Sleepy),
];

fn a_child_connects_back_and_may_print(rig: &Rig) {
    let muted = |command: &mut std::process::Command| {
        command.stdout(Stdio::null()).stderr(Stdio::null());
    };
    // Two at once, so that each needs an address of its own.
    let children = [(); 2].map(|()| rig.spawn(Order::ConnectParent, muted).unwrap());
    for (mut child, mut link) in children {
        child.tell(Order::Print);
        child.tell(Order::Echo);
        link.bounce(&Run::of([4, MB, 0])).unwrap();
        child.part(link);
    }
}

fn a_child_needs_a_limit_of_one_byte(rig: &Rig) {
    let spawn = |limit| {
        rig.with(|setup| setup.max_message = Some(limit)).spawn(Order::ConnectParent, |_| ())
    };
    fails_with!(spawn(0).map(drop), Unsupported);
    let (mut child, mut link) = spawn(1).unwrap();
    child.tell(Order::Echo);
    link.bounce(&Run::of([1, 0])).unwrap();
    child.part(link);
}

fn a_child_that_exits_first_gives_its_status(rig: &Rig) {
    match rig.spawn(Order::Exit(7), |_| ()).map(drop) {
        Err(Error::ChildExited { status, .. }) => assert_eq!(status.code(), Some(7)),
        other => panic!("expected ChildExited, and got {other:?}"),
    }
}

fn a_child_that_never_connects_times_out(rig: &Rig) {
    let rig = rig.with(|setup| setup.connect_timeout = Some(Duration::from_millis(200)));
    fails_with!(rig.spawn(Order::Report, |_| ()).map(drop), TimedOut);
}

fn a_child_notices_that_its_parent_was_killed(rig: &Rig) {
    let mut parent = rig.peer();
    let (mut role, awaited) = rig.cast(Some(Order::ConnectParent));
    role.outlives_parent = true;
    parent.ask::<()>(Order::StartChild { role: Box::new(role), connected: true });
    let mut child = awaited.meet(None);
    child.ask::<()>(Order::Report);
    child.request(Order::ExpectEnd);
    parent.kill();
    child.answer::<()>().unwrap();
}

/// The child reads nothing until its handle has been dropped, so a drop that waits or kills fails.
#[cfg(unix)]
fn a_dropped_child_takes_all_its_input_and_is_reaped(rig: &Rig) {
    let (role, awaited) = rig.cast(Some(Order::ConnectParent));
    let opened = rig.subject().near.spawn(&mut role.command(&[]), &rig.near.options());
    let ((child, mut link), mut peer) = (opened.unwrap(), awaited.meet(None));
    let (pid, run) = (Pid::from_child(&child), Run::of([40]));
    link.put_all(&run).unwrap();
    drop(child);
    peer.tell(Order::Expect(run));
    drop(link);
    peer.ask::<()>(Order::ExpectEnd);
    peer.tell(Order::Leave);
    await_reaping(pid);
}

/// The child takes no notice of the connection's end.
#[cfg(unix)]
fn a_child_is_killed_on_drop_if_that_was_asked_for(rig: &Rig) {
    let (role, _never_met) = rig.cast(Some(Order::ConnectParent));
    let opened = rig.subject().near.spawn(&mut role.command(&[]), &rig.near.options());
    let (mut child, link) = opened.unwrap();
    let pid = Pid::from_child(child.kill_on_drop(true));
    drop((link, child));
    await_reaping(pid);
}

/// A zombie can still be signalled. No event tells of a reaping by another thread.
#[cfg(unix)]
fn await_reaping(pid: Pid) {
    let deadline = ipc_core::Deadline::after(Duration::from_secs(20));
    while test_kill_process(pid).is_ok() {
        assert!(!deadline.has_passed(), "the child is alive, or a zombie");
        std::thread::sleep(Duration::from_millis(1));
    }
}
