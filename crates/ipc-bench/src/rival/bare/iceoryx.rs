//! The bare loop over iceoryx2: single-threaded ports, with samples written and read in place.

#![allow(unsafe_code)]

use iceoryx2::prelude::*;
use iceoryx2::sample::Sample;
use iceoryx2::sample_mut_uninit::SampleMutUninit;
use ipc_bench_iceoryx::{Member, refused};
use ipc_consumer::shape::Side;
use ipc_core::Result;

use super::design::{Layout, Style};
use super::turns::{check, take_turns};
use crate::rival::control::Loop;
use crate::rival::end::End;
use crate::scratch::memory_prefix;

/// What [`Style::LoanAhead`] keeps from one step to the next.
#[derive(Default)]
struct Held {
    loan: Option<SampleMutUninit<ipc::Service, [std::mem::MaybeUninit<u8>], ()>>,
    received: Option<Sample<ipc::Service, [u8], ()>>,
}

pub(super) fn open(End { side, folder, waiting, .. }: End, layout: Layout) -> Result<Loop> {
    let (size, ahead) = (layout.size, layout.style == Style::LoanAhead);
    let (ours, theirs) =
        if side == Side::Producer { ("requests", "responses") } else { ("responses", "requests") };
    let member = Member::new(&folder, &memory_prefix(&folder))?;
    let (publisher, subscriber) = member.pair(ours, theirs, size)?;

    Ok(take_turns(
        Held::default(),
        move |held, series| {
            let loan = held
                .loan
                .take()
                .map_or_else(|| publisher.loan_slice_uninit(size), Ok)
                .map_err(refused)?;
            // SAFETY: shared memory starts as zeros, so every byte has a value.
            let mut sample = unsafe { loan.assume_init() };
            series.write(sample.payload_mut());
            sample.send().map_err(refused)?;
            if ahead {
                held.received = None;
                held.loan = Some(publisher.loan_slice_uninit(size).map_err(refused)?);
            }
            Ok(())
        },
        move |held, series| loop {
            if let Some(sample) = subscriber.receive().map_err(refused)? {
                check(series, &sample)?;
                held.received = ahead.then_some(sample);
                return Ok(());
            }
            waiting.check_peer()?;
        },
    ))
}
