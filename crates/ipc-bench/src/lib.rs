//! Compares ways of talking between two processes on one machine. Not a stable API.
//!
//! Data flows one way: the [`cli`] makes a [`plan`], [`measure`] runs it, and `report` and
//! `compare` see only the [`results`].

pub mod cli;
mod compare;
pub mod cores;
pub mod machine;
pub mod measure;
pub mod plan;
mod report;
pub mod results;
mod rival;
pub mod role;
pub mod subject;
mod sys;
