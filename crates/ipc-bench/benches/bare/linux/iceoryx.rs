//! The bare loop over iceoryx2: single-threaded ports, with samples written and read in place.

#![allow(unsafe_code)]

use std::os::unix::ffi::OsStrExt;

use anyhow::Result;
use iceoryx2::prelude::*;
use iceoryx2::sample::Sample;
use iceoryx2::sample_mut_uninit::SampleMutUninit;
use ipc_consumer::shape::Side;

use super::design::{Design, Style};
use super::pair::{Loop, check, take_turns};

/// What [`Style::LoanAhead`] keeps from one step to the next.
#[derive(Default)]
struct Held {
    loan: Option<SampleMutUninit<ipc::Service, [std::mem::MaybeUninit<u8>], ()>>,
    received: Option<Sample<ipc::Service, [u8], ()>>,
}

fn prefix(folder: &std::path::Path) -> Vec<u8> {
    [b"bare", folder.file_name().unwrap_or_default().as_bytes()].concat()
}

/// Removes the shared memory that iceoryx2 keeps for a prefix even after its last node has gone.
pub fn clean_up(folder: &std::path::Path) {
    let prefix = prefix(folder);
    for entry in std::fs::read_dir("/dev/shm").into_iter().flatten().flatten() {
        if entry.file_name().as_bytes().starts_with(&prefix) {
            // The other side may have removed it first.
            let _ = std::fs::remove_file(entry.path());
        }
    }
}

/// iceoryx2 keeps its files in `folder`, and names its shared memory after it.
pub fn open(design: Design, side: Side, folder: &std::path::Path) -> Result<Loop> {
    let (size, ahead) = (design.size, design.style == Style::LoanAhead);
    let mut config = Config::default();
    config.global.set_root_path(&Path::new(folder.as_os_str().as_bytes())?);
    config.global.prefix = FileName::new(&prefix(folder))?;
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
