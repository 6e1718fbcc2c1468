use super::*;
use crate::results::examples::{figures, format_1, row, run};

fn one(time: f64) -> Results {
    run([row("udp", "spin", 4, time)])
}

#[test]
fn a_run_does_not_differ_from_itself() {
    let comparison = compare(&format_1(), &format_1(), Some(0.0));
    assert!(comparison.text.starts_with("0 slower, 0 faster, 4 within the noise."));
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
        let comparison = compare(&one(100.0), &one(time), threshold);
        assert!(comparison.text.contains(summary), "{}", comparison.text);
        assert_eq!(comparison.failed, failed, "{}", comparison.text);
    }
}

#[test]
fn only_the_facing_side_of_an_interval_is_noise() {
    let mut new = one(130.0);
    new.results[0].figures.time_high_ns = Some(250.0);
    assert!(compare(&one(100.0), &new, Some(10.0)).failed);
    new.results[0].figures.time_low_ns = Some(80.0);
    assert!(!compare(&one(100.0), &new, Some(10.0)).failed);
}

#[test]
fn times_are_compared_in_the_placement_that_both_saw() {
    let mut far = one(400.0);
    far.run.placements.remove(0);
    far.results[0].figures.floor_ns = Some(240.0);

    let apart = compare(&one(100.0), &far, Some(10.0));
    assert!(apart.text.contains("0 slower") && apart.text.contains("could not be checked"));
    assert!(apart.failed && apart.warnings[0].contains("placements differ"));

    let mut both = one(100.0);
    both.results[0].other_placements.push(figures(1, 395.0));
    let shared = compare(&both, &far, Some(10.0));
    assert!(!shared.failed && shared.text.contains("1 within the noise"), "{}", shared.text);
}

#[test]
fn a_result_that_stops_working_fails_with_its_reason() {
    let new = run([Row::failed(row("udp", "spin", 4, 1.0).config, "a wrong byte")]);
    let comparison = compare(&one(100.0), &new, Some(10.0));
    assert!(comparison.failed && comparison.text.contains("udp at 4 B: a wrong byte"));
    assert!(compare(&new, &one(100.0), None).text.contains("1 fixed"));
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
    assert_eq!(compare(&format_1(), &new, None).warnings, expected);
}
