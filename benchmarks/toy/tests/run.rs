use std::fs::File;
use std::path::Path;

use trainmark_compliance::{Official, check_log, has_errors};
use trainmark_harness::{Abort, Benchmark, Entry, Interrupt, Kernels, Request, SeedChoice};
use trainmark_mllog::Log;
use trainmark_toy::Toy;

fn request_in(folder: &Path) -> Request {
    (Toy::MINI_DATA.unpack)(folder).unwrap();
    let mut request = Request::default();
    request.data = Some(folder.to_owned());
    request.seed = SeedChoice::Typed(1);
    request
}

fn losses(request: &Request) -> Vec<f64> {
    let mut losses = Vec::new();
    let job = Entry::of::<Toy>().preflight(request).unwrap();
    job.run(&mut std::io::sink(), &mut |progress| losses.push(progress.loss), Interrupt::default());
    losses
}

#[test]
fn it_reaches_its_target_with_a_log_that_passes() {
    let folder = tempfile::tempdir().unwrap();
    let job = Entry::of::<Toy>().preflight(&request_in(folder.path())).unwrap();
    let ruleset = job.briefing().ruleset;
    assert!(!ruleset.is_mlperf());

    let path = folder.path().join("log");
    let outcome = job.run(&mut File::create(&path).unwrap(), &mut |_| {}, Interrupt::default());
    assert!(outcome.result.unwrap() >= 0.95);
    let report = check_log(&mut Log::open(&path).unwrap(), ruleset).unwrap();
    assert_eq!(report.official, Official::Pass);
    assert!(!has_errors(&report.findings), "{:?}", report.findings);
}

#[test]
fn a_run_that_hardly_learns_misses_the_target() {
    let folder = tempfile::tempdir().unwrap();
    let mut request = request_in(folder.path());
    request.settings = vec!["learning_rate=1e-9".to_owned(), "epochs=2".to_owned()];
    let job = Entry::of::<Toy>().preflight(&request).unwrap();
    let outcome = job.run(&mut std::io::sink(), &mut |_| {}, Interrupt::default());
    assert!(matches!(outcome.result, Err(Abort::TargetMissed { .. })), "{outcome:?}");
}

#[test]
fn its_own_op_trains_alike_in_the_fused_and_the_plain_form() {
    let folder = tempfile::tempdir().unwrap();
    let mut request = request_in(folder.path());
    request.max_steps = Some(20);
    let fused = losses(&request);
    request.kernels = Kernels::Plain;
    let plain = losses(&request);

    assert_eq!([fused.len(), plain.len()], [20, 20]);
    for (fused, plain) in fused.iter().zip(plain) {
        assert!((fused - plain).abs() < 1e-4, "{fused} and {plain}");
    }
}

#[test]
fn it_can_be_probed() {
    let job = Entry::of::<Toy>().preflight_probe(&Request::default()).unwrap();
    assert!(job.probe(1, Interrupt::default()).unwrap().samples_per_second > 0.0);
}

#[test]
fn another_target_becomes_part_of_the_definition() {
    let folder = tempfile::tempdir().unwrap();
    let mut request = request_in(folder.path());
    request.settings = vec!["target=0.8".to_owned()];
    let job = Entry::of::<Toy>().preflight(&request).unwrap();
    assert_eq!(job.briefing().ruleset.definition().unwrap().goal.threshold(), 0.8);
}
