use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use trainmark_clock::{Entry, Error, Initialising, Running, Task};
use trainmark_compliance::check_log;
use trainmark_mllog::{Dialect, Event, Log, Reader};
use trainmark_rules::Definition;

const DEFINITION: &str = "name = 'x'\nmetric = 'loss'\nat_most = 0.5\nruns = 5\nwork = 'steps'";

fn begin(log: &mut Vec<u8>) -> Initialising<&mut Vec<u8>> {
    Initialising::begin(log, Task::defined_by(DEFINITION).unwrap()).unwrap()
}

fn start(log: &mut Vec<u8>) -> Running<&mut Vec<u8>> {
    begin(log).start().unwrap()
}

fn events(log: &[u8]) -> Vec<Event> {
    Reader::new(log, Dialect::Json).map(|record| record.unwrap().event.unwrap()).collect()
}

/// The status of the last record, which must be the only `run_stop`.
fn status(log: &[u8]) -> String {
    let events = events(log);
    assert_eq!(events.iter().position(|event| event.key == "run_stop"), Some(events.len() - 1));
    events[events.len() - 1].metadata.get("status").unwrap().as_str().unwrap().to_owned()
}

#[test]
fn a_run_that_meets_its_goal_leaves_a_log_that_passes() {
    let mut log = Vec::new();
    let mut clock = start(&mut log);
    clock.load_data(|| std::thread::sleep(Duration::from_millis(3)));
    assert!(!clock.evaluate(10, || Ok(0.6)).unwrap().meets_goal);
    assert!(clock.evaluate(20, || Ok(0.5)).unwrap().meets_goal);
    let success = clock.stop().unwrap();
    assert_eq!(success.quality, 0.5);

    let ruleset = Definition::parse(DEFINITION).unwrap().ruleset();
    let report = check_log(&mut Log::from_stream(&log[..]).unwrap(), ruleset).unwrap();
    assert!(report.passes(), "{:?}", report.findings);
    assert_eq!(report.run.convergence.work, Ok(Some(20.0)));

    let seconds = report.run.setting("trainmark_seconds").unwrap();
    let part = |name| seconds.get(name).unwrap().as_f64().unwrap();
    assert!(part("data") >= 0.003);
    let sum = part("data") + part("training") + part("evaluation");
    assert!((sum - success.time_to_train.as_secs_f64()).abs() < 1e-9);
}

#[test]
fn stopping_short_of_the_goal_is_an_error_and_an_aborted_log() {
    for quality in [0.51, f64::NAN, f64::NEG_INFINITY] {
        let mut log = Vec::new();
        let mut clock = start(&mut log);
        clock.evaluate(1, || Ok(quality)).unwrap();
        assert!(matches!(clock.stop(), Err(Error::TargetMissed { .. })));
        assert_eq!(status(&log), "aborted");
    }
    let mut log = Vec::new();
    assert!(matches!(start(&mut log).stop(), Err(Error::NeverEvaluated)));
    assert_eq!(status(&log), "aborted");
}

#[test]
fn a_clock_that_is_dropped_aborts_even_after_the_goal_was_met() {
    let mut log = Vec::new();
    start(&mut log).evaluate(1, || Ok(0.0)).unwrap();
    assert_eq!(status(&log), "aborted");
}

#[test]
fn a_failed_evaluation_logs_no_quality() {
    let mut log = Vec::new();
    let error = start(&mut log).evaluate(1, || Err("no data".into())).unwrap_err();
    assert!(matches!(error, Error::Evaluation(_)));
    assert!(events(&log).iter().all(|event| event.key != "eval_accuracy"));
}

#[test]
fn the_life_cycle_cannot_be_forged_with_records() {
    let mut log = Vec::new();
    let mut clock = start(&mut log);
    for key in ["run_start", "run_stop", "eval_accuracy"] {
        assert!(matches!(clock.record(Entry::new(key, 0.0)), Err(Error::ReservedKey(_))));
    }
}

#[test]
fn a_device_that_fails_at_the_stop_spoils_the_run() {
    let mut log = Vec::new();
    let calls = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&calls);
    let setup = begin(&mut log).synchronising_with(move || {
        // The start and the two sides of the evaluation come first.
        if counter.fetch_add(1, Ordering::Relaxed) < 3 { Ok(()) } else { Err("lost".into()) }
    });
    let mut clock = setup.start().unwrap();
    clock.evaluate(1, || Ok(0.0)).unwrap();
    assert!(matches!(clock.stop(), Err(Error::Device(_))));
    assert_eq!(calls.load(Ordering::Relaxed), 4);
    assert_eq!(status(&log), "aborted");
}

#[test]
#[cfg(target_os = "linux")]
fn a_log_names_its_machine_and_counts_the_cpu_time_on_the_clock() {
    let mut log = Vec::new();
    let mut clock = start(&mut log);
    let used = trainmark_clock::CpuTime::so_far().unwrap();
    while used.elapsed().unwrap().process_seconds < 0.05 {}
    clock.evaluate(1, || Ok(0.0)).unwrap();
    clock.stop().unwrap();

    let events = events(&log);
    let field = |key: &str, name: &str| {
        events.iter().find(|event| event.key == key).unwrap().value.get(name).unwrap().clone()
    };
    let cpus = std::fs::read_to_string("/proc/cpuinfo").unwrap() + std::env::consts::ARCH;
    assert!(cpus.contains(field("trainmark_machine", "cpu").as_str().unwrap()));
    assert!(field("trainmark_machine", "memory_bytes").as_f64().unwrap() > 1e8);
    assert!(field("trainmark_machine", "load_average").as_f64().unwrap() >= 0.0);
    assert!(field("trainmark_cpu_seconds", "process").as_f64().unwrap() >= 0.05);
}
