//! Sorts a run's rows into sets that may be compared with each other.

use std::collections::BTreeMap;

use super::phrases::{pacing, receiving_call, touching, waiting};
use super::units::{self, countable, plausible};
use crate::results::{
    Arrivals, Config, Figures, Pattern, Results, Row, SHORTEST_VARIED, Status, TOUCHES, WAITS,
    Workload,
};

/// The mark of a figure from outside the placement of those around it.
pub(crate) const UNMATCHED: &str = "†";

/// The mark of a figure from a schedule that the transport could not hold.
pub(crate) const BEHIND: &str = "!";

const UNKNOWN_PLACEMENT: &str = "distance between cores unknown";

/// A configuration less its transport, size and wait. Sorts the plainest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Setup<'a> {
    pub workload: Workload,
    external: bool,
    pub pairs: u32,
    rate_bits: Option<u64>,
    arrivals: Arrivals,
    asynchronous: bool,
    touch: Mode<'a>,
    /// It has a reply's size only if that is not the request's.
    pub pattern: Pattern,
}

/// A wait or a touch: the known ones in their usual order, then any other by name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Mode<'a>(usize, pub &'a str);

impl<'a> Mode<'a> {
    pub fn new(name: &'a str) -> Self {
        let place = WAITS.iter().chain(&TOUCHES).position(|known| *known == name);
        Self(place.unwrap_or(usize::MAX), name)
    }
}

impl<'a> Setup<'a> {
    pub fn of(config: &'a Config) -> Self {
        let Config { workload, external, pairs, arrivals, asynchronous, .. } = *config;
        let (rate_bits, touch) = (config.rate.map(f64::to_bits), Mode::new(&config.touch));
        let reply_size = config.pattern.reply_size.filter(|&size| size != config.size);
        let pattern = Pattern { reply_size, ..config.pattern };
        Self { workload, external, pairs, rate_bits, arrivals, asynchronous, touch, pattern }
    }

    /// Takes the rate out, and leaves a schedule with no rate in its place.
    pub fn take_rate(&mut self) -> Option<f64> {
        let bits = self.rate_bits.as_mut()?;
        plausible(Some(f64::from_bits(std::mem::replace(bits, f64::NAN.to_bits()))))
    }

    /// What sets it apart from a plain run: a keyword for file names, and a phrase for headings.
    fn extras(&self) -> impl Iterator<Item = (String, String)> {
        let Pattern { split, vary, receive, reply_size, think_ns, window, batch, clients, .. } =
            self.pattern;
        let Pattern { idle_clients, publishers, multi_thread, timer, .. } = self.pattern;
        let same = |words: String| (words.clone(), words);
        let think = units::exact_time(think_ns);
        let extras = [
            reply_size.map(|size| same(format!("reply {}", units::size(size)))),
            (window != 1).then(|| (format!("window {window}"), format!("{window} in flight"))),
            (think_ns != 0).then(|| (format!("think {think}"), format!("{think} of work each"))),
            vary.then(|| same("varied lengths".into())),
            split.then(|| ("split".into(), "split into sender and receiver".into())),
            receiving_call(receive)
                .map(|call| (format!("receive {}", receive.name()), format!("with {call}"))),
            (batch != 1).then(|| (format!("batch {batch}"), format!("in batches of {batch}"))),
            self.asynchronous.then(|| ("async".into(), "on tokio".into())),
            multi_thread.then(|| same("multi-thread".into())),
            timer.then(|| same("beside a timer".into())),
            self.rate_bits.map(|bits| match plausible(Some(f64::from_bits(bits))) {
                Some(rate) => (format!("{rate} Hz"), format!("{rate} Hz{}", self.rate_is_for())),
                None => same("on a schedule".into()),
            }),
            pacing(self.arrivals)
                .map(|phrase| (format!("arrivals {}", self.arrivals.name()), phrase.into())),
            (self.pairs != 1).then(|| same(format!("{} pairs", self.pairs))),
            (clients != 1).then(|| same(format!("{clients} {}", self.clients_are()))),
            idle_clients.map(|idle| same(format!("server with {idle} idle clients"))),
            publishers.map(|count| {
                same(format!("topic with {}", units::counted(count.into(), "publisher")))
            }),
            self.external.then(|| same("external consumer".into())),
        ];
        extras.into_iter().flatten()
    }

    /// What follows a rate, if there are several senders that each keep it.
    fn rate_is_for(&self) -> &'static str {
        match (self.pairs, self.pattern.clients) {
            _ if self.workload == Workload::Broadcast => "",
            (1, 1) => "",
            (_, 1) => " for each pair",
            _ => " for each client",
        }
    }

    /// Such as `spinning, all bytes checked, on tokio`.
    pub fn conditions(&self, wait: Option<&str>) -> String {
        self.each_condition(wait).join(", ")
    }

    /// The parts of [`conditions`](Self::conditions).
    pub fn each_condition(&self, wait: Option<&str>) -> Vec<String> {
        let modes = wait.map(waiting).into_iter().chain([touching(self.touch.1)]);
        modes.chain(self.extras().map(|(_, phrase)| phrase)).collect()
    }

    /// Such as `ping-pong spin full async`, for a file name.
    pub fn keywords(&self, wait: Option<&str>) -> String {
        let extras =
            Vec::from_iter(self.extras().map(|(keyword, _)| keyword)).join(" ").replace('µ', "u");
        format!("{} {} {} {extras}", self.workload.name(), wait.unwrap_or(""), self.touch.1)
    }

    pub fn name(&self) -> &'static str {
        match self.workload {
            Workload::PingPong => "Ping-pong",
            Workload::Stream => "Stream",
            Workload::Json => "JSON",
            Workload::Broadcast => "Broadcast",
        }
    }

    /// What the processes of `--clients` are.
    fn clients_are(&self) -> &'static str {
        if self.workload == Workload::Broadcast { "subscribers" } else { "clients" }
    }

    /// What the figures are counted per.
    pub fn unit(&self) -> &'static str {
        match self.workload {
            Workload::Stream | Workload::Broadcast => "message",
            _ if self.pattern.window > 1 => "request",
            _ => "round trip",
        }
    }

    /// Whether it is one message at a time, all of one length, on a whole connection.
    pub fn is_plain(&self) -> bool {
        self.pattern == Pattern::default()
    }

    pub fn scheduled(&self) -> bool {
        self.rate_bits.is_some()
    }

    /// Whether its main figure is how many messages pass, and not how long each takes.
    pub fn is_ranked_by_rate(&self) -> bool {
        self.workload.is_one_way() && !self.scheduled()
    }

    /// What is shown for each `unit`. On a schedule that includes the CPU time, if there is `room_for_cost`.
    pub fn figure(&self, unit: &str, room_for_cost: bool) -> String {
        match room_for_cost && self.scheduled() {
            _ if self.is_ranked_by_rate() => "messages per second".to_owned(),
            true => format!("time / CPU time per {unit}"),
            false => format!("time per {unit}"),
        }
    }
}

/// A row's figures in one placement.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Entry<'a> {
    pub row: &'a Row,
    pub figures: &'a Figures,
    /// They come from the placement of the view that holds the entry.
    pub matched: bool,
}

impl<'a> Entry<'a> {
    /// The figures that stand in the row itself.
    pub fn main(row: &'a Row) -> Self {
        Self { row, figures: &row.figures, matched: !row.unmatched }
    }

    /// Every placement's figures, those in the row itself first.
    pub fn all(row: &'a Row) -> impl Iterator<Item = Self> {
        let all = std::iter::once(&row.figures).chain(&row.other_placements);
        all.map(move |figures| Self { row, figures, matched: true })
    }

    pub fn transport(&self) -> &'a str {
        &self.row.config.transport
    }

    pub fn size(&self) -> u64 {
        self.row.config.size
    }

    /// Whether it could not hold the rate of its schedule.
    pub fn fell_behind(&self) -> bool {
        self.figures.fell_behind(&self.row.config)
    }

    /// Whether its time can be set against those of the others in its view.
    pub fn is_ranked(&self) -> bool {
        self.matched && !self.fell_behind()
    }

    /// `text`, with a mark for each reason why the entry is not ranked.
    pub fn marked(&self, text: &str) -> String {
        let marks = [(!self.matched, UNMATCHED), (self.fell_behind(), BEHIND)];
        let marks = marks.into_iter().filter(|&(holds, _)| holds);
        marks.fold(text.to_owned(), |text, (_, mark)| format!("{text} {mark}"))
    }

    pub fn time(&self) -> Option<f64> {
        plausible(self.figures.time_ns).filter(|_| self.row.status == Status::Ok)
    }

    /// The time, or a word for why there is none.
    pub fn outcome(&self) -> String {
        match (self.time(), self.row.status) {
            (Some(time), _) => self.marked(&units::time(time)),
            (None, Status::Ok) => units::MISSING.to_owned(),
            (None, status) => status.name().to_owned(),
        }
    }

    /// The [outcome](Self::outcome), and on a schedule its CPU time: waiting awake buys time with CPU.
    pub fn outcome_and_cost(&self) -> String {
        let cpu = self.row.config.rate.and(self.time()).and(countable(self.figures.cpu_ns));
        self.outcome() + &cpu.map_or_else(String::new, |cpu| format!(" / {}", units::time(cpu)))
    }

    pub fn interval(&self) -> Option<(f64, f64)> {
        let ends = (countable(self.figures.time_low_ns)?, plausible(self.figures.time_high_ns)?);
        (ends.0 <= ends.1).then_some(ends)
    }

    /// Half the confidence interval, as a fraction of the time.
    pub fn spread(&self) -> Option<f64> {
        let (low, high) = self.interval()?;
        Some((high - low) / 2.0 / self.time()?)
    }

    /// Of all pairs or clients together.
    pub fn per_second(&self) -> Option<f64> {
        let (config, time) = (&self.row.config, self.time()?);
        let back_to_back = config.rate.is_none().then(|| config.senders() * 1e9 / time);
        plausible(self.figures.per_second.or(back_to_back))
    }

    pub fn bytes_per_second(&self) -> Option<f64> {
        let (shortest, size) = (SHORTEST_VARIED as f64, self.size() as f64);
        let mean = match self.row.config.pattern.vary && size > shortest {
            // Each length is a log-uniform number from `shortest` to `size + 1`, rounded down.
            true => (size + 1.0 - shortest) / ((size + 1.0) / shortest).ln() - 0.5,
            false => size,
        };
        plausible(Some(self.per_second()? * mean))
    }

    /// The CPU time that all the processes together take in a second.
    pub fn cores_busy(&self) -> Option<f64> {
        countable(Some(countable(self.figures.cpu_ns)? * self.per_second()? / 1e9))
    }

    /// p50, p90, p99, p99.9 and the maximum, as [`PERCENTILES`] names them.
    pub fn percentiles(&self) -> [Option<f64>; 5] {
        let f = self.figures;
        [f.p50_ns, f.p90_ns, f.p99_ns, f.p999_ns, f.max_ns].map(plausible)
    }
}

pub(crate) const PERCENTILES: [&str; 5] = ["p50", "p90", "p99", "p99.9", "max"];

/// All that a run measured with one setup in one placement.
#[derive(Debug)]
pub(crate) struct Section<'a> {
    pub run: &'a Results,
    pub setup: Setup<'a>,
    /// 0 is the main one. Its section also holds the rows without figures, and the unmatched.
    pub placement: usize,
    pub waits: BTreeMap<Mode<'a>, Sizes<'a>>,
}

/// For each size, its entries from the fastest to the slowest, then those without a time.
pub(crate) type Sizes<'a> = BTreeMap<u64, Vec<Entry<'a>>>;

impl Section<'_> {
    /// The smallest size with a ranked entry.
    pub fn smallest_size(&self) -> Option<u64> {
        let all = self.waits.values().flat_map(|sizes| sizes.values());
        all.filter_map(|entries| Some(ranked(entries).next()?.0.size())).min()
    }

    /// Such as `spinning, all bytes checked, cores 62.0 ns apart`.
    pub fn conditions(&self, wait: Option<&str>) -> String {
        let debug = if self.run.machine.is_debug() { ", debug build" } else { "" };
        let shared = if self.run.machine.shared_cpu { ", shared CPU" } else { "" };
        let placement = if self.setup.external {
            UNKNOWN_PLACEMENT.to_owned()
        } else {
            placement_name(self.run, self.placement)
        };
        format!("{}, {placement}{shared}{debug}", self.setup.conditions(wait))
    }
}

pub(crate) fn floor(run: &Results, placement: usize) -> Option<f64> {
    plausible(run.run.placements.get(placement).map(|placement| placement.floor_ns))
}

pub(crate) fn placement_name(run: &Results, placement: usize) -> String {
    let apart = |floor| format!("cores {} apart", units::time(floor));
    floor(run, placement).map_or_else(|| UNKNOWN_PLACEMENT.to_owned(), apart)
}

/// The main placement's sections, then those of the others.
pub(crate) fn sections(run: &Results) -> Vec<Section<'_>> {
    let mut sections = BTreeMap::new();
    for row in &run.results {
        let others = Entry::all(row).filter(|entry| entry.time().is_some()).filter_map(|entry| {
            let known = |index: &usize| (1..run.run.placements.len()).contains(index);
            Some((entry.figures.placement.filter(known)?, entry))
        });
        for (placement, entry) in [(0, Entry::main(row))].into_iter().chain(others) {
            let setup = Setup::of(&row.config);
            let empty = Section { run, setup, placement, waits: BTreeMap::new() };
            let section = sections.entry((placement, setup)).or_insert(empty);
            let sizes = section.waits.entry(Mode::new(&row.config.wait)).or_default();
            sizes.entry(row.config.size).or_default().push(entry);
        }
    }
    let mut sections: Vec<_> = sections.into_values().collect();
    let waits = sections.iter_mut().flat_map(|section| section.waits.values_mut());
    for entries in waits.flat_map(BTreeMap::values_mut) {
        let time = |entry: &Entry| entry.time().unwrap_or(f64::INFINITY);
        entries.sort_by(|a, b| time(a).total_cmp(&time(b)));
    }
    sections
}

/// Those of a size's entries that take part in its ranking, with their times.
pub(crate) fn ranked<'a>(entries: &[Entry<'a>]) -> impl Iterator<Item = (Entry<'a>, f64)> {
    entries
        .iter()
        .filter(|entry| entry.is_ranked())
        .filter_map(|entry| Some((*entry, entry.time()?)))
}
