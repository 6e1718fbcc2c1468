//! Reads the values of arguments.

use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use ipc_consumer::traffic::MAX_SIZE;
use ipc_core::{AddressKind, Endpoint, Wait};

use crate::subject::Subject;

const LONGEST_TIME: Duration = Duration::from_secs(24 * 3600);
const LARGEST_NUMBER: u64 = 1_000_000_000_000;

/// What one item of a list stands for.
#[derive(Clone, Debug)]
pub(super) struct Many<T>(pub(super) Vec<T>);

pub(super) fn methods(text: &str) -> Result<Many<Subject>> {
    if text.trim().eq_ignore_ascii_case("all") {
        return Ok(Many(Subject::available().collect()));
    }
    Ok(Many(vec![Subject::find(text).map_err(Error::msg)?]))
}

pub(super) fn endpoint(text: &str) -> Result<(Subject, Endpoint)> {
    let endpoint: Endpoint = text.parse()?;
    let subject = Subject::find(endpoint.transport()).map_err(Error::msg)?;
    ensure!(
        subject.info().map_err(Error::msg)?.address != AddressKind::None,
        "{} has no address: it only connects a parent to its child",
        subject.name()
    );
    Ok((subject, endpoint))
}

/// A size, or a range that doubles from its start up to its end.
pub(super) fn sizes(text: &str) -> Result<Many<usize>> {
    let Some((first, last)) = text.split_once("..") else { return Ok(Many(vec![size(text)?])) };
    let (first, last) = (size(first)?, size(last)?);
    ensure!(first > 0, "a range doubles, so it cannot start at 0; write 0,1..{last}");
    ensure!(first <= last, "a range goes from the smaller size to the larger");
    let doublings = std::iter::successors(Some(first), |size| Some(size * 2));
    Ok(Many(doublings.take_while(|&size| size <= last).collect()))
}

fn size(text: &str) -> Result<usize> {
    const FORM: &str = "write a size as 4, 512B, 1KB or 1.5MB";
    let text = text.trim();
    let digits = text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len());
    let (number, unit) = text.split_at(digits);
    ensure!(
        !matches!(number.as_bytes(), [b'0', b'0'..=b'9', ..]),
        "a comma separates sizes, so write thousands without one: 1024, not 1,024"
    );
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

pub(super) fn number(text: &str) -> Result<u64> {
    let number = text.parse().ok().filter(|number| (1..=LARGEST_NUMBER).contains(number));
    number.with_context(|| {
        format!("it must be a whole number, at least 1 and at most {LARGEST_NUMBER}")
    })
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

pub(super) fn rate(text: &str) -> Result<f64> {
    let rate = text.parse().ok().filter(|rate| (0.1..=1e9).contains(rate));
    rate.context("write the round trips a second as a number from 0.1 to 1e9")
}

pub(super) fn percent(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches('%').parse().ok();
    let percent = percent.filter(|percent| (0.0..f64::INFINITY).contains(percent));
    percent.context("write a percentage such as 10")
}

pub(super) fn wait() -> impl TypedValueParser<Value = Wait> {
    PossibleValuesParser::new(Wait::ALL.iter().map(|wait| wait.name())).try_map(|name| {
        let found = Wait::ALL.iter().find(|wait| wait.name().eq_ignore_ascii_case(&name));
        found.copied().ok_or("no such wait mode")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kilobyte_has_many_spellings() {
        for text in ["1024", "1024B", "1kb", "1K", "1KiB", "1 KB", " 1KB "] {
            assert_eq!(sizes(text).unwrap().0, [1024], "{text}");
        }
        assert_eq!(sizes("1.5MB").unwrap().0, [3 << 19]);
    }

    #[test]
    fn a_range_doubles_up_to_its_end() {
        assert_eq!(sizes("1KB..4KB").unwrap().0, [1024, 2048, 4096]);
        assert_eq!(sizes("3..13").unwrap().0, [3, 6, 12]);
        assert_eq!(sizes("64MB..64MB").unwrap().0, [MAX_SIZE]);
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
