mod answers;

use std::collections::{BTreeMap, BTreeSet};

use super::*;
use crate::results::examples::{figures, format_1, row, run};
use crate::results::{Figures, Pattern, Receive, Row, Workload};

/// Every file of a report by its name, once each chart has proved to be sound XML.
fn files(runs: &[Results]) -> BTreeMap<String, String> {
    let folder = tempfile::tempdir().unwrap();
    assert!(write(runs, folder.path()).page.unwrap().ends_with("report.html"));
    let read = |entry: std::io::Result<std::fs::DirEntry>| {
        let entry = entry.unwrap();
        (entry.file_name().into_string().unwrap(), std::fs::read_to_string(entry.path()).unwrap())
    };
    let files: BTreeMap<_, _> = folder.path().read_dir().unwrap().map(read).collect();
    for (name, svg) in files.iter().filter(|(name, _)| name.ends_with(".svg")) {
        roxmltree::Document::parse(svg).unwrap_or_else(|error| panic!("{name}: {error}"));
        assert!(!svg.contains("NaN") && !svg.contains("inf"), "{name}: {svg}");
        assert!(files["report.md"].contains(&format!("]({name})")), "{name} is not shown");
    }
    files
}

/// The terminal's text with single spaces, so that neither padding nor wrapping matters.
fn squeezed(runs: &[Results]) -> String {
    text(runs, Detail::Everything).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}

fn sweep() -> Results {
    run([
        row("tcp_nodelay", "spin", 4, 10_000.0),
        row("shm_ring", "spin", 4, 100.0),
        row("tcp_nodelay", "spin", 1 << 20, 150_000.0),
        row("shm_ring", "spin", 1 << 20, 151_000.0),
        row("tcp_nodelay", "block", 4, 30_000.0),
        row("shm_ring", "block", 4, 20_000.0),
    ])
}

#[test]
fn the_terminal_shows_every_figure_and_every_kind_of_row() {
    let expected = [
        "Ping-pong, 1 KB: spinning, all bytes checked, cores 60.0 ns apart",
        "shm_ring 400ns 2.5% 2,500,000 1.00× 420ns 450ns 600ns 2.00µs 30.0µs 800ns <0.01 0.00",
        "udp 12.0µs† – 83,333 –",
        "quic failed: the consumer exited",
        "dbus is unsupported: no async interface",
        "bytes written but not read, 2 pairs",
        "20.0ns 100,000,000 5.96GB/s 49.0M–51.0M",
        "blocking, all bytes checked, 1000 Hz, external consumer",
        "cores 240 ns apart transport 1 KB shm_ring 1.10µs udp 12.0µs",
        "Note: These figures are made up",
    ];
    assert_has(&squeezed(&[format_1()]), &expected);
    assert!(
        text(&[format_1()], Detail::Everything).lines().all(|line| line.chars().count() <= 110)
    );
}

#[test]
fn a_row_from_another_placement_is_marked_and_never_ranked() {
    let mut results = sweep();
    results.results[1].figures = figures(1, 100.0);
    results.results[1].unmatched = true;
    let expected = ["4 B tcp_nodelay (spin) 10.0µs", "perhaps faster: shm_ring", "100,000 1.00×"];
    assert_has(&squeezed(std::slice::from_ref(&results)), &expected);
    let files = files(&[results]);
    assert_has(&files["ranking-ping-pong-spin-full.svg"], &["shm_ring †"]);
    assert!(!files["ranking-ping-pong-spin-full-placement2.svg"].contains("tcp_nodelay"));
}

#[test]
fn the_page_holds_every_chart_and_fetches_nothing() {
    let files = files(&[sweep()]);
    for kind in ["ranking", "time", "rate", "tail"] {
        let svg = &files[&format!("{kind}-ping-pong-spin-full.svg")];
        assert_has(svg, &["spinning, all bytes checked, cores 60.0 ns apart", "<rect"]);
        assert!(files["report.html"].contains(svg));
    }
    assert_has(&files["cpu-ping-pong-full.svg"], &[">spinning<", ">blocking<"]);
    let page = files["report.html"].replace("href=\"#", "");
    assert!(["src=", "href=", "url(", "@import", "<script"].iter().all(|f| !page.contains(f)));
}

/// The same configuration with each way of departing from the plain pattern, with its words in a
/// heading and in a file's name.
fn patterned() -> (Results, [(&'static str, &'static str); 7]) {
    let plain = Pattern::default();
    let patterns = [
        (Pattern { reply_size: Some(2048), ..plain }, ("reply 2 KB", "reply-2-kb")),
        (Pattern { window: 8, ..plain }, ("8 in flight", "window-8")),
        (Pattern { think_ns: 1500, ..plain }, ("1,500 ns of work each", "think-1-500-ns")),
        (Pattern { vary: true, ..plain }, ("varied lengths", "varied-lengths")),
        (Pattern { split: true, ..plain }, ("split into sender and receiver", "split")),
        (Pattern { receive: Receive::Pieces, ..plain }, ("with recv_pieces", "receive-pieces")),
        (Pattern { batch: 64, ..plain }, ("in batches of 64", "batch-64")),
    ];
    let rows = [plain].into_iter().chain(patterns.map(|(pattern, _)| pattern)).zip(100..).map(
        |(pattern, time)| {
            let mut row = row("shm_ring", "spin", 64, f64::from(time));
            row.config.pattern = pattern;
            row
        },
    );
    (run(rows), patterns.map(|(_, mark)| mark))
}

#[test]
fn rows_that_differ_in_their_pattern_are_marked_and_never_mixed() {
    let (results, marks) = patterned();
    let runs = [results.clone(), results];
    let (terminal, files) = (squeezed(&runs), files(&runs[..1]));
    for ((mark, in_file_name), time) in marks.into_iter().zip(101..) {
        let alone = format!(
            "{mark}, cores 60.0 ns apart transport time ± trips/s ratio p50 p99 CPU shm_ring {time}ns"
        );
        let together = format!(
            "{mark}, cores 60.0 ns / 60.0 ns apart transport Run 1 Run 2 run 2 ÷ run 1 shm_ring {time}ns {time}ns"
        );
        assert_has(&terminal, &[&alone, &together]);
        let chart = &files[&format!("ranking-ping-pong-spin-full-{in_file_name}.svg")];
        assert_has(chart, &[mark, &format!("{time} ns")]);
    }
    assert_has(&terminal, &["its time 64 B shm_ring 100ns"]);
    assert_has(
        &files["results.csv"],
        &["reply_size,window,think_ns,vary,split,receive,batch,", ",64,8,0,false,false,lent,1,"],
    );

    let mut slower = runs[0].clone();
    slower.results[2].figures = figures(0, 500.0);
    let comparison = crate::compare::compare(&runs[0], &slower, Default::default()).text;
    assert_has(
        &comparison,
        &[
            "time per request: spinning, all bytes checked, 8 in flight\n",
            "1 slower, 0 faster, 7 within",
        ],
    );
}

#[test]
fn each_part_of_the_pattern_that_has_several_values_gets_a_chart_and_a_table() {
    let runs = [patterned().0];
    let files = files(&runs);
    for (kind, tip) in [
        ("reply", "2 KB: 101 ns"),
        ("window", "8: 102 ns"),
        ("think", "1,500 ns: 103 ns"),
        ("receive", "pieces: 106 ns"),
        ("batch", "64: 107 ns"),
    ] {
        let name = format!("{kind}-64b-ping-pong-spin-full.svg");
        assert_has(&files[&name], &[tip, ": 100 ns"]);
        assert!(chart::is_file_name(&name));
    }
    let table = "time per request at 64 B against requests in flight: spinning, all bytes checked, cores 60.0 ns apart transport 1 8 shm_ring 100ns 102ns";
    assert_has(&squeezed(&runs), &[table, "64 B, 8 in flight shm_ring 102ns"]);
}

#[test]
fn several_rates_get_one_chart_with_every_wait_mode() {
    let loads = [
        ("adaptive", 100.0, 5e3),
        ("adaptive", 1e3, 1e3),
        ("block", 100.0, 9e4),
        ("block", 1e3, 4e4),
    ];
    let runs = [run(loads.map(|(wait, rate, ns)| {
        let mut row = row("shm_ring", wait, 64, 2.0 * ns);
        (row.config.rate, row.figures.per_second) = (Some(rate), Some(rate));
        row.figures.p50_ns = Some(ns);
        row
    }))];
    let files = files(&runs);
    let charts = Vec::from_iter(files.iter().filter(|(name, _)| name.starts_with("pace-")));
    let [(name, chart)] = charts[..] else { panic!("{:?}", files.keys()) };
    assert!(chart::is_file_name(name));
    assert_has(
        chart,
        &["median time", "shm_ring, 100 Hz: 5.00 µs", "shm_ring (block), 1000 Hz: 40.0 µs"],
    );
    assert_has(&squeezed(&runs), &["against message rate: blocking", "transport 100 Hz 1000 Hz"]);
}

#[test]
fn a_varied_stream_counts_its_mean_length() {
    let mut row = row("udp", "spin", 8192, 1000.0);
    (row.config.workload, row.config.pattern.vary) = (Workload::Stream, true);
    // A million messages a second, of 1,180 bytes on average.
    assert_has(&squeezed(&[run([row])]), &["1.10GB/s"]);
}

#[test]
fn caveats_reach_every_format() {
    let mut results = sweep();
    results.machine.profile = Some("debug".to_owned());
    results.machine.shared_cpu = true;
    results.machine.pinning = Some(crate::results::Pinning::Hint);
    results.run.interrupted = true;
    results.results[0].figures.time_high_ns = Some(20_000.0);
    let runs = [results];
    let files = files(&runs);
    for report in [&files["report.html"], &files["report.md"], &squeezed(&runs)] {
        assert_has(report, &["is a debug build", "shared a CPU", "only a hint", "was interrupted"]);
        assert_has(report, &["wider than ±25% for 1 result"]);
    }
    assert_has(&files["time-ping-pong-spin-full.svg"], &["debug build"]);
}

#[test]
fn several_runs_stand_side_by_side() {
    let mut runs = [sweep(), sweep()];
    runs[0].machine.profile = Some("release".to_owned());
    runs[1].machine.profile = Some("debug".to_owned());
    runs[1].results[1].figures = figures(0, 900.0);
    let expected = ["Run 1 (release) Run 2 (debug)", "shm_ring 100ns 900ns 9.00×", "builds differ"];
    assert_has(&squeezed(&runs), &expected);
    let files = files(&runs);
    assert_has(&files["run2-ranking-ping-pong-spin-full.svg"], &["900 ns"]);
    assert_eq!(files["results.csv"].lines().filter(|line| line.starts_with("2,debug,")).count(), 6);
}

#[test]
fn each_transport_has_a_marker_of_its_own() {
    let names = "stdin_stdout named_pipe tcp_nodelay tcp_yesdelay udp unix_stream unix_datagram \
        shared_memory memory_mapped_file iceoryx2 shm_ring ipc_channel shared_mem_queue quic \
        quic_unix dbus shaq bare_ring mine yours";
    let markers: BTreeSet<_> = names.split(' ').map(chart::swatch).collect();
    assert_eq!(markers.len(), 20);
}

#[test]
fn text_from_a_file_stays_text() {
    let name = "=1+1,\"<b>|*x*\n\u{1b}[2J&/../";
    let mut results = run([4, 8].map(|size| row(name, name, size, 100.0)));
    results.results.push(Row::failed(row("udp", "spin", 4, 1.0).config, name));
    results.machine.cpu = Some(name.to_owned());
    results.run.warnings.push(name.to_owned());
    (results.run.label, results.run.command) = (Some(name.to_owned()), Some(name.to_owned()));
    let runs = [results, sweep()];
    assert!(!text(&runs, Detail::Everything).contains('\u{1b}'));
    let files = files(&runs);
    assert!(files.iter().all(|(name, text)| name == "results.csv" || !text.contains("<b>")));
    assert_has(&files["report.md"], &[r#"| =1+1,"&lt;b&gt;\|\*x\*  \[2J&amp;/../ |"#]);
    let sheet = csv::Reader::from_reader(files["results.csv"].as_bytes());
    let lines: Vec<_> = sheet.into_deserialize::<BTreeMap<String, String>>().flatten().collect();
    assert_eq!([&lines[0]["transport"], &lines[2]["reason"]], [&format!("'{name}"); 2]);
    assert_eq!(lines[0]["time_ns"], "100");
}

#[test]
fn nonsense_numbers_are_drawn_as_not_measured() {
    let values = [0.0, -1.0, 1e-300, 1e-3, 7.0, 9e14, f64::MAX, f64::INFINITY, f64::NAN];
    let sizes = [0, 1, u64::MAX - 1, u64::MAX];
    let mut rows = Vec::new();
    for (a, &time) in values.iter().enumerate() {
        for (b, &other) in values.iter().enumerate() {
            let mut row = row(&format!("t{a}"), "spin", sizes[(a + b) % 4], time);
            row.config.workload = [Workload::PingPong, Workload::Stream][b % 2];
            row.config.pairs = [1, 1, 0, u32::MAX][a % 4];
            row.config.pattern.window = [1, 0, u32::MAX][b % 3];
            row.config.pattern.think_ns = [0, 0, 0, u64::MAX][b % 4];
            let other = Some(other);
            let Figures { time_high_ns, per_second, p99_ns, cpu_ns, .. } = &mut row.figures;
            [*time_high_ns, *per_second, *p99_ns, *cpu_ns] = [other; 4];
            let placement = Some([1, usize::MAX][a % 2]);
            row.other_placements.push(Figures { placement, ..row.figures.clone() });
            rows.push(row);
        }
    }
    let mut runs = [run(rows)];
    runs[0].run.placements[0].floor_ns = -1.0;
    let terminal = text(&runs, Detail::Everything);
    assert_has(&terminal, &["t1 has no plausible time"]);
    assert!(!terminal.contains("NaN") && !terminal.contains("inf"));
    assert!(files(&runs).len() > 10);
    assert!(
        crate::compare::compare(&runs[0], &runs[0], Default::default()).text.contains("0 slower")
    );
}

#[test]
fn a_new_report_takes_the_old_charts_away_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let mut streams = sweep();
    streams.results.iter_mut().for_each(|row| row.config.workload = Workload::Stream);
    assert!(write(&[sweep(), streams], folder.path()).errors.is_empty());
    let edited = fs::read_to_string(path("report.md")).unwrap() + "![mine](sketch.svg)\n";
    fs::write(path("report.md"), edited).unwrap();
    let mine = ["sketch.svg", "time-kept.svg"];
    mine.iter().for_each(|name| fs::write(path(name), "").unwrap());

    assert!(write(&[run([])], folder.path()).errors.is_empty());
    assert!(mine.iter().all(|name| path(name).exists()));
    assert_eq!(folder.path().read_dir().unwrap().count(), FILE_NAMES.len() + mine.len());
}

#[test]
fn a_run_without_rows_says_so() {
    let files = files(&[run([])]);
    assert_has(&files["report.html"], &["This run holds no results."]);
    assert!(files["results.csv"].starts_with("run,profile,transport,"));
}

#[test]
fn units_change_where_rounding_does() {
    let times = [9.996, 999.4, 999.6, 1_234_567.0, 5e12].map(units::time);
    assert_eq!(times, ["10.0 ns", "999 ns", "1.00 µs", "1.23 ms", "5,000 s"]);
    let sizes = [0, 1024, 1025, 3 << 19, 1 << 30].map(units::size);
    assert_eq!(sizes, ["0 B", "1 KB", "1,025 B", "1,536 KB", "1 GB"]);
}
