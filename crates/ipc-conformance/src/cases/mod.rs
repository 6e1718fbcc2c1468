//! The cases. Each is a function that panics if the contract is broken.

#[cfg(all(target_os = "linux", not(ipc_portable)))]
mod abstract_names;
#[cfg(unix)]
mod access;
#[cfg(unix)]
mod activation;
mod addresses;
pub(crate) mod batches;
mod child;
pub(crate) mod closes;
#[cfg(target_os = "linux")]
mod containers;
#[cfg(unix)]
mod credentials;
#[cfg(target_os = "linux")]
mod crowds;
mod delivery;
mod departures;
#[cfg(unix)]
mod descriptors;
mod endings;
mod flow;
#[cfg(target_os = "linux")]
pub(crate) mod forks;
pub(crate) mod giving_up;
#[cfg(target_os = "linux")]
mod habits;
pub(crate) mod halves;
#[cfg(target_os = "linux")]
mod hosts;
pub(crate) mod kept;
pub(crate) mod kills;
pub(crate) mod lagging;
mod loans;
#[cfg(unix)]
mod manners;
#[cfg(target_os = "linux")]
mod memory;
mod model;
mod networks;
mod pieces;
mod residue;
#[cfg(unix)]
mod resources;
#[cfg(target_os = "linux")]
mod shortages;
pub(crate) mod shutdown;
mod start_up;
mod strangers;
mod timeouts;
#[cfg(target_os = "linux")]
mod trust;
#[cfg(target_os = "linux")]
mod wake_ups;

use crate::case::Case;

const GROUPS: &[&[Case]] = &[
    delivery::CASES,
    flow::CASES,
    lagging::CASES,
    batches::CASES,
    loans::CASES,
    pieces::CASES,
    endings::CASES,
    departures::CASES,
    kills::CASES,
    timeouts::CASES,
    giving_up::CASES,
    #[cfg(target_os = "linux")]
    memory::CASES,
    #[cfg(target_os = "linux")]
    wake_ups::CASES,
    model::CASES,
    addresses::CASES,
    residue::CASES,
    strangers::CASES,
    halves::CASES,
    child::CASES,
    #[cfg(unix)]
    access::CASES,
    #[cfg(unix)]
    manners::CASES,
    #[cfg(unix)]
    resources::CASES,
    #[cfg(target_os = "linux")]
    containers::CASES,
    #[cfg(target_os = "linux")]
    crowds::CASES,
    #[cfg(target_os = "linux")]
    hosts::CASES,
    networks::CASES,
    kept::CASES,
    #[cfg(unix)]
    descriptors::CASES,
    #[cfg(unix)]
    credentials::CASES,
    start_up::CASES,
    #[cfg(unix)]
    activation::CASES,
    #[cfg(all(target_os = "linux", not(ipc_portable)))]
    abstract_names::CASES,
    shutdown::CASES,
    closes::CASES,
    #[cfg(target_os = "linux")]
    forks::CASES,
    #[cfg(target_os = "linux")]
    habits::CASES,
    #[cfg(target_os = "linux")]
    shortages::CASES,
    #[cfg(target_os = "linux")]
    trust::CASES,
];

pub(crate) fn all() -> impl Iterator<Item = &'static Case> {
    GROUPS.iter().copied().flatten()
}

pub(crate) fn find(name: &str) -> Option<&'static Case> {
    all().find(|case| case.name == name)
}
