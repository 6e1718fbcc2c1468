use super::*;
use crate::results::examples::{figures, format_1, row, run};

fn within(percent: f64) -> Gates {
    Gates { time: Some(percent), ..Gates::default() }
}

fn one(time: f64) -> Results {
    run([row("udp", "spin", 4, time)])
}

#[test]
fn a_run_does_not_differ_from_itself() {
    let comparison = compare(&format_1(), &format_1(), within(0.0));
    assert!(comparison.text.contains("0 slower, 0 faster, 4 within the noise."));
    assert!(comparison.warnings.is_empty() && !comparison.failed);
}

#[test]
fn only_a_slowdown_past_both_noise_and_threshold_fails() {
    for (time, threshold, summary, failed) in [
        (104.0, Some(1.0), "0 slower, 0 faster, 1 within", false),
        (108.0, Some(10.0), "1 slower", false),
        (112.0, Some(10.0), "+12%", true),
        (300.0, None, "1 slower", false),
        (50.0, Some(10.0), "1 faster", false),
    ] {
        let comparison =
            compare(&one(100.0), &one(time), Gates { time: threshold, ..Gates::default() });
        assert!(comparison.text.contains(summary), "{}", comparison.text);
        assert_eq!(comparison.failed, failed, "{}", comparison.text);
    }
}

#[test]
fn only_the_facing_side_of_an_interval_is_noise() {
    let mut new = one(130.0);
    new.results[0].figures.time_high_ns = Some(250.0);
    assert!(compare(&one(100.0), &new, within(10.0)).failed);
    new.results[0].figures.time_low_ns = Some(80.0);
    assert!(!compare(&one(100.0), &new, within(10.0)).failed);
}

#[test]
fn times_are_compared_in_the_placement_that_both_saw() {
    let mut far = one(400.0);
    far.run.placements.remove(0);
    far.results[0].figures.floor_ns = Some(240.0);

    let apart = compare(&one(100.0), &far, within(10.0));
    assert!(apart.text.contains("0 slower") && apart.text.contains("could not be checked"));
    assert!(apart.failed && apart.warnings[0].contains("between the cores differs"));

    let mut both = one(100.0);
    both.results[0].other_placements.push(figures(1, 395.0));
    let shared = compare(&both, &far, within(10.0));
    assert!(!shared.failed && shared.text.contains("1 within the noise"), "{}", shared.text);
}

#[test]
fn a_result_that_stops_working_fails_with_its_reason() {
    let new = run([Row::failed(row("udp", "spin", 4, 1.0).config, "a wrong byte")]);
    let comparison = compare(&one(100.0), &new, within(10.0));
    assert!(comparison.failed && comparison.text.contains("udp at 4 B: a wrong byte"));
    assert!(compare(&new, &one(100.0), Gates::default()).text.contains("1 fixed"));
}

#[test]
fn other_machines_builds_and_configurations_are_warned_of() {
    let mut new = format_1();
    new.machine.cpu = Some("Other CPU".to_owned());
    new.machine.profile = Some("debug".to_owned());
    new.results[0].config.touch = "none".to_owned();
    let expected = [
        "The machines differ. CPU: Example CPU against Other CPU.",
        "The builds differ. Profile: release against debug.",
        "Only in the old run: 1 result.",
        "Only in the new run: 1 result.",
    ];
    assert_eq!(compare(&format_1(), &new, Gates::default()).warnings, expected);
}

#[test]
fn wide_intervals_are_inconclusive_and_fail_only_a_strict_gate() {
    let mut noisy = one(100.0);
    let figures = &mut noisy.results[0].figures;
    (figures.time_low_ns, figures.time_high_ns) = (Some(58.0), Some(142.0));
    let lenient = compare(&one(100.0), &noisy, within(10.0));
    assert!(lenient.text.contains("Inconclusive: 1 result may be slower by more than 10%"));
    assert!(!lenient.failed && !lenient.text.contains("Passed"), "{}", lenient.text);
    assert!(compare(&one(100.0), &noisy, Gates::default()).text.contains("Inconclusive"));

    let strict = Gates { strict: true, ..within(10.0) };
    assert!(compare(&one(100.0), &noisy, strict).failed);
    assert!(compare(&noisy, &one(100.0), strict).failed);
    let steady = compare(&one(100.0), &one(103.0), strict);
    assert!(!steady.failed && steady.text.contains("Passed"), "{}", steady.text);
}

#[test]
fn cpu_time_and_p99_are_shown_and_have_gates_of_their_own() {
    let (mut costly, mut jittery) = (one(100.0), one(100.0));
    costly.results[0].figures.cpu_ns = Some(400.0);
    jittery.results[0].figures.p99_ns = Some(2000.0);
    let (cpu, p99) =
        (Gates { cpu: Some(50.0), ..within(10.0) }, Gates { p99: Some(50.0), ..within(10.0) });
    for (new, words, its_gate, other_gate) in
        [(&costly, "CPU time: 1 higher", cpu, p99), (&jittery, "p99: 1 higher", p99, cpu)]
    {
        let passed = compare(&one(100.0), new, other_gate);
        assert!(!passed.failed && passed.text.contains(words), "{}", passed.text);
        assert!(compare(&one(100.0), new, its_gate).failed);
    }
}

#[test]
fn runs_with_nothing_in_common_are_told_which_setting_differs() {
    let mut new = one(100.0);
    (new.results[0].config.pairs, new.machine.cores) = (4, vec![0; 8]);
    let comparison = compare(&one(100.0), &new, within(10.0));
    assert!(comparison.failed && comparison.text.contains("differ in pairs (1 against 4)."));
    let all = comparison.text + &comparison.warnings.concat();
    assert!(!all.contains("between the cores") && !all.contains("machines"), "{all}");
}
