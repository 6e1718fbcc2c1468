//! Reads the values of arguments.

use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ipc_consumer::shape::{MAX_AT_ONCE, MAX_SIZE, MAX_THINK_NS};
use ipc_core::{AddressKind, Endpoint, Wait};

use crate::results::Arrivals;
use crate::subject::Subject;

const LONGEST_TIME: Duration = Duration::from_secs(24 * 3600);
const MOST_CLIENTS: u32 = 256;
const LONGEST_LABEL: usize = 60;
const LARGEST_NUMBER: u64 = 1_000_000_000_000;

/// What one item of a list stands for.
#[derive(Clone, Debug)]
pub(super) struct Many<T> {
    /// The item as it was typed.
    pub(super) text: String,
    values: Vec<T>,
}

impl<T: Copy> Many<T> {
    fn new(text: &str, values: impl IntoIterator<Item = T>) -> Self {
        Self { text: text.to_owned(), values: values.into_iter().collect() }
    }

    /// What a whole list stands for.
    pub(super) fn flatten(list: &[Self]) -> Vec<T> {
        list.iter().flat_map(|many| many.values.iter().copied()).collect()
    }
}

pub(super) fn methods(text: &str) -> Result<Many<Subject>> {
    if text.trim().eq_ignore_ascii_case("all") {
        return Ok(Many::new(text, Subject::available()));
    }
    if Subject::bare_loops(text).next().is_some() {
        return Ok(Many::new(text, Subject::bare_loops(text)));
    }
    Ok(Many::new(text, [Subject::find(text).map_err(Error::msg)?]))
}

pub(super) fn endpoint(text: &str) -> Result<(Subject, Endpoint)> {
    let endpoint: Endpoint = text.parse()?;
    let subject = Subject::find(endpoint.transport()).map_err(Error::msg)?;
    ensure!(
        !matches!(subject, Subject::Added(_)),
        "ipc-consumer does not know {}; leave out --connect",
        subject.name()
    );
    ensure!(
        subject.info().map_err(Error::msg)?.address != AddressKind::None,
        "{} has no address: it only connects a parent to its child",
        subject.name()
    );
    Ok((subject, endpoint))
}

/// A size, or a range that doubles from its start up to its end.
pub(super) fn sizes(text: &str) -> Result<Many<usize>> {
    let Some((first, last)) = text.split_once("..") else {
        return Ok(Many::new(text, [size(text)?]));
    };
    let (first, last) = (size(first)?, size(last)?);
    ensure!(first > 0, "a range doubles, so it cannot start at 0; write 0,1..{last}");
    ensure!(first <= last, "a range goes from the smaller size to the larger");
    let doublings = std::iter::successors(Some(first), |size| Some(size * 2));
    Ok(Many::new(text, doublings.take_while(|&size| size <= last)))
}

fn size(text: &str) -> Result<usize> {
    const FORM: &str = "write a size as 4, 512B, 1KB or 1.5MB";
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    check_is_no_group_of_thousands(number)?;
    let unit: u32 = match unit.trim_start().to_ascii_lowercase().as_str() {
        "" | "b" => 1,
        "k" | "kb" | "kib" => 1 << 10,
        "m" | "mb" | "mib" => 1 << 20,
        "g" | "gb" | "gib" => 1 << 30,
        _ => bail!(FORM),
    };
    let bytes = number.parse::<f64>().ok().context(FORM)? * f64::from(unit);
    ensure!(bytes <= MAX_SIZE as f64, "{text} is past the limit of {} MB", MAX_SIZE >> 20);
    ensure!(bytes.fract() == 0.0, "{text} is not a whole number of bytes");
    Ok(bytes as usize)
}

/// Refuses the `024` that is left of `1,024` once a list has been split at its commas.
fn check_is_no_group_of_thousands(item: &str) -> Result<()> {
    ensure!(
        !matches!(item.trim().as_bytes(), [b'0', b'0'..=b'9', ..]),
        "a comma separates values, so write thousands without one: 1024, not 1,024"
    );
    Ok(())
}

/// A count of messages, or a range that doubles from its start up to its end.
pub(super) fn counts(text: &str) -> Result<Many<u32>> {
    counts_up_to(MAX_AT_ONCE, text)
}

pub(super) fn clients(text: &str) -> Result<Many<u32>> {
    counts_up_to(MOST_CLIENTS, text)
}

fn counts_up_to(limit: u32, text: &str) -> Result<Many<u32>> {
    let count = |text: &str| {
        check_is_no_group_of_thousands(text)?;
        let count = text.trim().parse().ok().filter(|count| (1..=limit).contains(count));
        count.with_context(|| format!("write whole numbers from 1 to {limit}, such as 1,8"))
    };
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let (first, last) = (count(first)?, count(last)?);
    ensure!(first <= last, "a range goes from the smaller number to the larger");
    let doublings = std::iter::successors(Some(first), |count| Some(count * 2));
    Ok(Many::new(text, doublings.take_while(|&count| count <= last)))
}

/// A short time, in nanoseconds.
pub(super) fn think(text: &str) -> Result<u32> {
    const FORM: &str = "write a time with its unit, such as 200ns, 0.5us or 1ms";
    let text = text.trim().to_lowercase().replace(['µ', 'μ'], "u");
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    let number: f64 = number.parse().ok().context(FORM)?;
    ensure!(!unit.contains(|c: char| c.is_ascii_digit()), FORM);
    let ns = match unit {
        "" if number == 0.0 => 0.0,
        _ => number * time(&format!("1{unit}")).ok().context(FORM)?.as_nanos() as f64,
    };
    ensure!(ns <= f64::from(MAX_THINK_NS), "the limit is 1s");
    ensure!((ns - ns.round()).abs() < 1e-3, "it is not a whole number of nanoseconds");
    Ok(ns.round() as u32)
}

pub(super) fn number(text: &str) -> Result<u64> {
    let number = text.parse().ok().filter(|number| (1..=LARGEST_NUMBER).contains(number));
    number.with_context(|| {
        format!(
            "it must be a whole number in digits alone, at least 1 and at most {LARGEST_NUMBER}"
        )
    })
}

pub(super) fn label(text: &str) -> Result<String> {
    let length = text.trim().chars().count();
    ensure!((1..=LONGEST_LABEL).contains(&length), "a label has 1 to {LONGEST_LABEL} characters");
    Ok(text.trim().to_owned())
}

pub(super) fn core(text: &str) -> Result<usize> {
    text.trim().parse().ok().context("write the numbers of CPUs with commas between, such as 0,1")
}

pub(super) fn time(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text).ok().context("write a time as 500ms, 2s or 1min")?;
    ensure!(time <= LONGEST_TIME, "the limit is 24 hours");
    Ok(time)
}

pub(super) fn positive_time(text: &str) -> Result<Duration> {
    let time = time(text)?;
    ensure!(!time.is_zero(), "it must be longer than 0");
    Ok(time)
}

pub(super) fn rate(text: &str) -> Result<Many<f64>> {
    check_is_no_group_of_thousands(text)?;
    let rate = text.trim().parse().ok().filter(|rate| (0.1..=1e9).contains(rate));
    let rate =
        rate.context("write the messages a second as a number from 0.1 to 1e9, such as 2000")?;
    Ok(Many::new(text, [rate]))
}

pub(super) fn percent(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches('%').parse().ok();
    let percent = percent.filter(|percent| (0.0..f64::INFINITY).contains(percent));
    percent.context("write a percentage such as 10")
}

pub(super) fn wait() -> impl TypedValueParser<Value = Wait> {
    one_of(Wait::ALL, Wait::name)
}

pub(super) fn arrivals() -> impl TypedValueParser<Value = Arrivals> {
    one_of(&Arrivals::ALL, Arrivals::name)
}

fn one_of<T: Copy + Send + Sync>(
    all: &'static [T],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    PossibleValuesParser::new(all.iter().copied().map(name)).try_map(move |text| {
        all.iter().copied().find(|&it| name(it).eq_ignore_ascii_case(&text)).ok_or("no such value")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kilobyte_has_many_spellings() {
        for text in ["1024", "1024B", "1kb", "1K", "1KiB", "1 KB", " 1KB "] {
            assert_eq!(sizes(text).unwrap().values, [1024], "{text}");
        }
        assert_eq!(sizes("1.5MB").unwrap().values, [3 << 19]);
    }

    #[test]
    fn a_range_doubles_up_to_its_end() {
        assert_eq!(sizes("1KB..4KB").unwrap().values, [1024, 2048, 4096]);
        assert_eq!(sizes("3..13").unwrap().values, [3, 6, 12]);
        assert_eq!(sizes("64MB..64MB").unwrap().values, [MAX_SIZE]);
    }

    #[test]
    fn a_time_to_think_has_many_spellings() {
        for text in ["200ns", "0.2us", ".2us", "0.2µs", "0.2μs", "0.2 US", " 0.0002ms ", "200nsec"]
        {
            assert_eq!(think(text).unwrap(), 200, "{text}");
        }
        assert_eq!(["0", "0s", "1s"].map(|text| think(text).unwrap()), [0, 0, MAX_THINK_NS]);
        for text in ["", "5", "us", "-1us", "1.5ns", "1001ms", "1e3ns", "2us3ns", "1KB", "1é"] {
            assert!(think(text).is_err(), "{text}");
        }
    }

    #[test]
    fn counts_are_single_or_double_within_the_limit() {
        assert_eq!(counts(" 8").unwrap().values, [8]);
        assert_eq!(counts("1..12").unwrap().values, [1, 2, 4, 8]);
        for text in ["", "0", "-1", "4097", "024", "1.5", "8..2", "1..", "99999999999"] {
            assert!(counts(text).is_err(), "{text}");
        }
    }

    #[test]
    fn what_is_not_a_size_is_refused() {
        let huge = "9".repeat(400);
        for text in ["", "KB", "-1", "1e3", "0.5", "67108865", &huge, "0..4", "8..4", "1..", "1é"]
        {
            assert!(sizes(text).is_err(), "{text}");
        }
    }
}
