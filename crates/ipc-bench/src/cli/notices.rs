//! What the user should know before a run starts.

use ipc_consumer::record;
use ipc_consumer::shape::Workload;

use super::arguments::Measuring;
use super::values::Many;
use crate::machine::Quota;
use crate::plan::Plan;
use crate::report::units;

/// A line for standard error each.
pub(super) fn before_run(arguments: &Measuring, plan: &Plan) -> Vec<String> {
    let debug = "this is a debug build; for real figures use `cargo run --release`";
    let warnings =
        [cfg!(debug_assertions).then(|| debug.to_owned()), shared_cpus(plan), quota(plan)];

    let size = |size: usize| units::size(size as u64);
    let patterns = &arguments.patterns;
    let notes = [
        split_number("--size", &arguments.size, size),
        split_number("--reply-size", &patterns.reply_size, size),
        split_number("--window", &patterns.window, |count| count.to_string()),
        split_number("--batch", &patterns.batch, |count| count.to_string()),
        split_number("--rate", &arguments.rate, |rate| format!("{rate} Hz")),
        total_rate(plan),
        short_json(arguments),
    ];
    let warnings = warnings.into_iter().flatten().map(|text| format!("warning: {text}"));
    warnings.chain(notes.into_iter().flatten().map(|text| format!("note: {text}"))).collect()
}

fn shared_cpus(plan: &Plan) -> Option<String> {
    match &plan.pairs[..] {
        [only] if only.is_shared() && plan.connect.is_none() => Some(format!(
            "the two processes share one CPU ({}), so they take turns on it",
            only.producer
        )),
        pairs @ [first, _, ..] if first.is_shared() => Some(format!(
            "too few cores for {} pairs, which need {}; processes will share CPUs",
            pairs.len(),
            2 * pairs.len()
        )),
        _ => plan.crowding_of_clients(),
    }
}

fn quota(plan: &Plan) -> Option<String> {
    let mut cores = plan.cores();
    cores.sort_unstable();
    cores.dedup();
    let quota = Quota::here().cores().filter(|&quota| quota < cores.len() as f64)?;
    Some(format!(
        "the CPU quota here is {} cores and the run uses {}, so it may be throttled; raise the quota",
        units::number(quota),
        cores.len()
    ))
}

/// Says how `1,536` was understood, if `list` has two items that look like one such number.
fn split_number<T: Copy>(
    flag: &str,
    list: &[Many<T>],
    show: impl Fn(T) -> String,
) -> Option<String> {
    let digits = |text: &str| text.bytes().take_while(u8::is_ascii_digit).count();
    let [high, low] = list.windows(2).find_map(|pair| {
        let (high, low) = (&pair[0].text, &pair[1].text);
        (digits(high) == high.len() && high.len() <= 3 && digits(low) == 3).then_some([high, low])
    })?;
    let mut values: Vec<_> = Many::flatten(list).into_iter().map(show).collect();
    let last = values.pop()?;
    Some(format!(
        "a comma separates values, so {flag} measures {} and {last}; for one number, write {high}{low}",
        values.join(", ")
    ))
}

fn total_rate(plan: &Plan) -> Option<String> {
    let mut cases = plan.cases.iter().filter(|case| !case.is_broadcast());
    let senders = cases.clone().map(|case| plan.senders(case)).max().filter(|&most| most > 1)?;
    let (rate, sender) =
        (cases.next()?.rate?.per_second, if plan.pairs.len() > 1 { "pair" } else { "client" });
    let total = units::rounded(rate * senders as f64);
    Some(format!(
        "--rate is for each {sender}, so {senders} {sender}s send {total} requests a second at {rate} Hz"
    ))
}

fn short_json(arguments: &Measuring) -> Option<String> {
    let sizes = Many::flatten(&arguments.size).into_iter();
    let mut sizes = sizes.chain(Many::flatten(&arguments.patterns.reply_size));
    let (smallest, default) = (record::SMALLEST_SIZE, record::default_size());
    (arguments.workload.contains(&Workload::Json) && sizes.any(|size| size < smallest))
        .then(|| format!("for sizes under {smallest} B, json sends its record of {default} B"))
}
