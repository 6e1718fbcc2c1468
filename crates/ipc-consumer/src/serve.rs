//! The consumer's side of the rounds.

use std::time::Duration;

use ipc_core::Deadline;

use crate::control::Control;
use crate::cpu::Meter;
use crate::shape::Side;
use crate::traffic::Traffic;
use crate::wire::Wire;
use crate::{Fault, stamps};

/// How long a consumer that gives up tries to say why.
const LAST_WORDS: Duration = Duration::from_secs(1);

/// Serves rounds until the producer leaves. Before each, `await_round` may sleep; it returns
/// whether another is coming. A fault is told to the producer as well as returned.
pub fn serve(wire: &mut dyn Wire, mut await_round: impl FnMut() -> bool) -> Result<(), Fault> {
    let mut traffic = None;
    while await_round() {
        match round(wire, &mut traffic) {
            Ok(()) => {}
            Err(fault) if fault.is_disconnection() => break,
            Err(fault) => return Err(give_up(wire, fault)),
        }
    }
    Ok(())
}

/// Tells the producer of `fault`, if it still listens.
pub(crate) fn give_up(wire: &mut dyn Wire, fault: Fault) -> Fault {
    // The caller gets `fault` either way, and a producer that cannot hear it sees us leave.
    let _ = Control::Failed(fault.to_string()).send_by(wire, Deadline::after(LAST_WORDS));
    fault
}

fn round(wire: &mut dyn Wire, traffic: &mut Option<Traffic>) -> Result<(), Fault> {
    let order = match Control::receive(wire, Deadline::NEVER)? {
        Control::Order(order) => order,
        other => return Err(other.unexpected()),
    };
    order.shape.check()?;
    let traffic = Traffic::prepare(traffic, Side::Consumer, order.shape, order.sequence);
    Control::Ready.send(wire)?;

    traffic.exchange(wire, order.warm)?;
    traffic.stamps = order.stamped.then(|| stamps::room_for(order.timed));
    let meter = Meter::start();
    traffic.exchange(wire, order.timed)?;
    let spent = meter.read();
    let checked = traffic.stamps.take().unwrap_or_default();
    traffic.exchange(wire, order.singles)?;

    match Control::receive(wire, Deadline::NEVER)? {
        Control::Done => Control::Spent(spent).send(wire)?,
        other => return Err(other.unexpected()),
    }
    stamps::hand_over(wire, &checked)
}
