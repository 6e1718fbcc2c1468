//! The bare loop over iceoryx2: single-threaded ports, with samples written and read in place.

#![allow(unsafe_code)]

use std::os::unix::ffi::OsStrExt;

use anyhow::{Context, Result};
use iceoryx2::prelude::*;
use iceoryx2::sample::Sample;
use iceoryx2::sample_mut_uninit::SampleMutUninit;
use ipc_consumer::traffic::Side;

use super::design::{Design, Style};
use super::pair::{Loop, check, take_turns};

/// What [`Style::LoanAhead`] keeps from one step to the next.
#[derive(Default)]
struct Held {
    loan: Option<SampleMutUninit<ipc::Service, [std::mem::MaybeUninit<u8>], ()>>,
    received: Option<Sample<ipc::Service, [u8], ()>>,
}

/// iceoryx2 keeps its files in `folder`, and names its shared memory after it.
pub fn open(design: Design, side: Side, folder: &std::path::Path) -> Result<Loop> {
    let (size, ahead) = (design.size, design.style == Style::LoanAhead);
    let mut config = Config::default();
    config.global.set_root_path(&Path::new(folder.as_os_str().as_bytes())?);
    let name = folder.file_name().context("the folder has no name")?;
    config.global.prefix = FileName::new(&[b"bare", name.as_bytes()].concat())?;
    let node = NodeBuilder::new()
        .config(&config)
        .signal_handling_mode(SignalHandlingMode::Disabled)
        .create::<ipc::Service>()?;
    let service = |name: &str| -> Result<_> {
        let builder = node.service_builder(&name.try_into()?).publish_subscribe::<[u8]>();
        let builder = builder.max_nodes(2).max_publishers(1).max_subscribers(1).history_size(0);
        Ok(builder.subscriber_max_buffer_size(1).enable_safe_overflow(true).open_or_create()?)
    };
    let (requests, responses) = (service("requests")?, service("responses")?);
    let (ours, theirs) =
        if side == Side::Producer { (requests, responses) } else { (responses, requests) };
    let publisher = ours.publisher_builder().initial_max_slice_len(size).create()?;
    let subscriber = theirs.subscriber_builder().create()?;

    Ok(take_turns(
        side,
        size,
        Held::default(),
        move |held, pattern| {
            let loan = held.loan.take().map_or_else(|| publisher.loan_slice_uninit(size), Ok)?;
            // SAFETY: shared memory starts as zeros, so every byte has a value.
            let mut sample = unsafe { loan.assume_init() };
            pattern.write(sample.payload_mut());
            sample.send()?;
            if ahead {
                held.received = None;
                held.loan = Some(publisher.loan_slice_uninit(size)?);
            }
            Ok(())
        },
        move |held, pattern| loop {
            if let Some(sample) = subscriber.receive()? {
                check(pattern, &sample)?;
                held.received = ahead.then_some(sample);
                return Ok(());
            }
        },
    ))
}
