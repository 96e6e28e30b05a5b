use trainmark_compliance::{Official, check_log, has_errors};
use trainmark_harness::{Benchmark, Entry, Interrupt, Request, SeedChoice};
use trainmark_mllog::Log;
use trainmark_toy::Toy;

#[test]
fn it_reaches_its_target_with_a_log_that_passes() {
    let (folder, mut request) = (tempfile::tempdir().unwrap(), Request::default());
    (Toy::MINI_DATA.unpack)(folder.path()).unwrap();
    (request.data, request.seed) = (Some(folder.path().to_owned()), SeedChoice::Typed(1));
    let (job, path) = (Entry::of::<Toy>().preflight(&request).unwrap(), folder.path().join("log"));
    let ruleset = job.briefing().ruleset;
    let outcome =
        job.run(&mut std::fs::File::create(&path).unwrap(), &mut |_| {}, Interrupt::default());
    assert!(outcome.result.unwrap() >= 0.9);
    let report = check_log(&mut Log::open(&path).unwrap(), ruleset).unwrap();
    assert!(
        report.official == Official::Pass && !has_errors(&report.findings),
        "{:?}",
        report.findings
    );
}

#[test]
fn it_can_be_probed() {
    let job = Entry::of::<Toy>().preflight_probe(&Request::default()).unwrap();
    assert!(job.probe(1, Interrupt::default()).unwrap().samples_per_second > 0.0);
}
