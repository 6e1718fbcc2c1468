//! What the report says and in which order. HTML and Markdown are two spellings of it.

use std::collections::BTreeMap;

use super::chart::{self, Chart};
use super::sweep::{self, Sweep};
use super::table::{self, Table};
use super::view::{self, Section};
use super::{about, summary};
use crate::results::Results;

pub(super) const TITLE: &str = "IPC benchmark";

const GLOSSARY: [(&str, &str); 12] = [
    (
        "time",
        "One round trip: a message to the other process and its reply. In a stream, one message one way. At a fixed rate it is the mean latency, and a stall counts against every message that it delays.",
    ),
    ("±", "Half the 95% confidence interval of the time, from the spread between connections."),
    ("ratio", "The time over that of the fastest in the table."),
    (
        "p50 to max",
        "Percentiles of single round trips, timed in a separate pass. They include a reading of the clock. One with too few samples is left out.",
    ),
    (
        "CPU, ctxsw, syscalls",
        "CPU time, context switches and system calls per round trip, all processes together.",
    ),
    ("cores busy", "The CPU time that all the processes together take in a second."),
    (
        "worst client, worst p99",
        "With several clients, the time per round trip of the slowest, and the highest p99 that one had. trips/s counts them all.",
    ),
    (
        "spinning, blocking, adaptive wait",
        "How both processes wait (--wait). Spinning never sleeps, blocking sleeps in the kernel at once, and an adaptive wait spins when a message is likely.",
    ),
    (
        "all bytes checked",
        "The sender writes every byte and the receiver checks it. --touch can leave either out, which flatters shared memory.",
    ),
    (
        "in flight",
        "The most requests that await a reply (--window). Time is then per request, and the percentiles are of each request's whole round trip, which includes its wait behind the others.",
    ),
    (
        "cores apart",
        "The time for one bare cache line to go from one core to the other and back. It jumps when a hypervisor moves the cores, so only rounds with the same distance are ranked together. The saved results call the distance the floor, and a set of such rounds a placement.",
    ),
    ("KB, MB, GB", "Powers of 1,024."),
];

#[derive(Debug)]
pub(super) enum Block<'a> {
    /// With its level, 2 being the highest below the title.
    Heading(usize, String),
    /// A line in small print.
    Byline(String),
    Caveats(Vec<String>),
    /// The place for links to the headings.
    Contents,
    Chart(Chart<'a>),
    Table(Table),
    /// Names with their values.
    Facts(Vec<(&'static str, String)>),
    /// Blocks that stay hidden behind a line until the reader asks for them.
    Folded(String, Vec<Block<'a>>),
}

/// `sections` holds those of each run.
pub(super) fn build<'a>(runs: &[Results], sections: &'a [Vec<Section<'a>>]) -> Vec<Block<'a>> {
    let (several, labels) = (runs.len() > 1, about::labels(runs));
    let mut blocks = Vec::new();
    for ((run, sections), label) in runs.iter().zip(sections).zip(&labels) {
        blocks.extend(several.then(|| Block::Heading(2, format!("{label} in brief"))));
        blocks.push(Block::Byline(about::headline(run)));
        blocks.extend(summary::answers(sections).into_iter().map(Block::Table));
        blocks.push(Block::Caveats(about::caveats(run)));
    }
    blocks.push(Block::Contents);

    let together = table::side_by_side(runs, &labels);
    if several {
        blocks.push(Block::Heading(2, "Side by side".to_owned()));
        let mut caveats = about::across_runs(runs);
        caveats.extend(together.is_empty().then(|| "The runs measured nothing alike.".to_owned()));
        blocks.push(Block::Caveats(caveats));
        let mut tables = together.into_iter().map(Block::Table);
        blocks.extend(tables.next());
        blocks.extend(folded("The other sizes and modes", tables.collect()));
    }

    let mut names = Names::default();
    for (index, (run, sections)) in runs.iter().zip(sections).enumerate() {
        let prefix = if several { format!("{}: ", labels[index]) } else { String::new() };
        names.prefix = if several { format!("run{}-", index + 1) } else { String::new() };
        let sweeps = sweep::sweeps(sections);
        for sweeps in
            sweeps.chunk_by(|a, b| (a.common.placement, a.knob) == (b.common.placement, b.knob))
        {
            blocks.extend(of_knob(sweeps, &prefix, &mut names));
        }
        let mut placement = 0;
        for section in sections {
            let title = format!("{}, {}", section.setup.name(), section.setup.conditions(None));
            if section.placement == 0 {
                blocks.push(Block::Heading(2, format!("{prefix}{title}")));
                let body = body(section, &mut names);
                match section.setup.is_plain() || sweeps.is_empty() {
                    true => blocks.extend(body),
                    false => blocks.extend(folded("Charts and every figure", body)),
                }
                continue;
            }
            if section.placement != placement {
                placement = section.placement;
                let name = view::placement_name(run, placement);
                blocks.push(Block::Heading(2, format!("{prefix}With {name}")));
            }
            blocks.extend(elsewhere(section, &title, &mut names));
        }
        blocks.push(Block::Heading(2, format!("{prefix}Machine")));
        blocks.push(Block::Facts(about::facts(run)));
    }
    blocks.push(Block::Heading(2, "How to read this".to_owned()));
    blocks.push(Block::Facts(GLOSSARY.map(|(term, text)| (term, text.to_owned())).into()));
    blocks
}

fn folded<'a>(line: &str, blocks: Vec<Block<'a>>) -> Option<Block<'a>> {
    (!blocks.is_empty()).then(|| Block::Folded(line.to_owned(), blocks))
}

/// The charts and tables of `sweeps`, which have one knob and one placement.
fn of_knob<'a>(sweeps: &[Sweep<'a>], prefix: &str, names: &mut Names) -> Vec<Block<'a>> {
    let Some(Sweep { knob, common, .. }) = sweeps.first() else { return Vec::new() };
    let mut blocks = Vec::new();
    for sweep in sweeps {
        let together = Vec::from_iter(sweeps.iter().filter(|it| it.shares_chart_with(sweep)));
        if together[0].wait == sweep.wait {
            blocks.push(names.give(chart::of_sweeps(&together)));
        }
        blocks.extend(table::of_sweep(sweep).into_iter().map(Block::Table));
    }
    let mut title = format!("{prefix}{}", knob.title());
    if common.placement > 0 {
        title += &format!(", with {}", view::placement_name(common.run, common.placement));
        blocks = folded("Charts and tables", blocks).into_iter().collect();
    }
    blocks.insert(0, Block::Heading(2, title));
    blocks
}

/// The charts and tables of a section.
fn body<'a>(section: &'a Section<'a>, names: &mut Names) -> Vec<Block<'a>> {
    let mut blocks = Vec::new();
    for (wait, sizes) in &section.waits {
        blocks.push(Block::Heading(3, format!("Wait mode: {}", wait.1)));
        blocks.extend(chart::of_wait(section, wait.1, sizes).into_iter().map(|c| names.give(c)));
        let details = sizes.iter().map(|(size, all)| table::detail(section, wait.1, *size, all));
        let details = details.map(Block::Table);
        if sizes.len() == 1 {
            blocks.extend(details);
        } else {
            blocks.extend(table::overview(section, wait.1, sizes).into_iter().map(Block::Table));
            blocks.extend(folded("Every figure at each size", details.collect()));
        }
    }
    if let Some(chart) = chart::of_section(section) {
        blocks.extend([Block::Heading(3, "CPU cost".to_owned()), names.give(chart)]);
    }
    blocks
}

/// A section of another placement than the main one: its times, and the rest on request.
fn elsewhere<'a>(section: &'a Section<'a>, title: &str, names: &mut Names) -> Vec<Block<'a>> {
    let times =
        section.waits.iter().flat_map(|(wait, sizes)| table::overview(section, wait.1, sizes));
    let mut rest = Vec::new();
    for (wait, sizes) in &section.waits {
        rest.extend(chart::of_wait(section, wait.1, sizes).into_iter().map(|c| names.give(c)));
        let details = sizes.iter().map(|(size, all)| table::detail(section, wait.1, *size, all));
        rest.extend(details.map(Block::Table));
    }
    rest.extend(chart::of_section(section).map(|chart| names.give(chart)));
    let heading = std::iter::once(Block::Heading(3, title.to_owned()));
    heading.chain(times.map(Block::Table)).chain(folded("Charts and every figure", rest)).collect()
}

/// Gives each chart a file name of its own.
#[derive(Default)]
struct Names {
    prefix: String,
    uses: BTreeMap<String, usize>,
}

impl Names {
    fn give<'a>(&mut self, mut chart: Chart<'a>) -> Block<'a> {
        chart.name.insert_str(0, &self.prefix);
        let uses = self.uses.entry(chart.name.clone()).or_default();
        *uses += 1;
        if *uses > 1 {
            chart.name += &format!("_{uses}");
        }
        chart.name += ".svg";
        Block::Chart(chart)
    }
}

/// Every chart among the blocks.
pub(super) fn charts<'a>(blocks: &'a [Block<'a>]) -> Vec<&'a Chart<'a>> {
    let within = |block: &'a Block<'a>| match block {
        Block::Chart(chart) => vec![chart],
        Block::Folded(_, blocks) => charts(blocks),
        _ => Vec::new(),
    };
    blocks.iter().flat_map(within).collect()
}
