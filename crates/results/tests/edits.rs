//! The audit's claim: one edit that lowers an honest set's score by more than 2% draws a finding.
//!
//! The exceptions are those of "What no log can reveal" in docs/audit.md.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use trainmark_mllog::{Dialect, Reader, open_text};
use trainmark_results::{Options, SetReport, judge, judge_folder};
use trainmark_rules::{Code, Level};

const NOTICEABLE: f64 = 0.98;

/// A record, apart from its time.
#[derive(Clone)]
struct Record {
    key: String,
    millis: f64,
    before_time: String,
    after_time: String,
}

type Log = Vec<Record>;

fn read(path: &Path) -> Log {
    let (text, _) = open_text(File::open(path).unwrap()).unwrap();
    let mut log = Log::new();
    for record in Reader::new(text, Dialect::Json) {
        let record = record.unwrap();
        let event = record.event.unwrap();
        let (before_time, rest) = record.text.split_once("\"time_ms\":").unwrap();
        let (_, after_time) = rest.split_once(',').unwrap();
        log.push(Record {
            key: event.key,
            millis: event.time.millis(),
            before_time: before_time.to_owned(),
            after_time: after_time.to_owned(),
        });
    }
    log
}

fn write(folder: &Path, run: usize, log: &Log) {
    let mut text = String::new();
    for Record { millis, before_time, after_time, .. } in log {
        text += &format!("{before_time}\"time_ms\": {millis},{after_time}\n");
    }
    fs::write(folder.join(format!("result_{run}.txt")), text).unwrap();
}

fn position_of(log: &Log, key: &str) -> usize {
    log.iter().position(|record| record.key == key).unwrap_or(0)
}

/// Edits one record. Mostly it is one of the clock's, as only those can lower a time by themselves.
fn edit_record(log: &mut Log, rng: &mut StdRng) -> String {
    let start = position_of(log, "run_start");
    let stop = position_of(log, "run_stop").max(start);
    let any = rng.random_range(0..log.len());
    let chosen = *[start, start, stop, stop, any].choose(rng).unwrap();
    let other = rng.random_range(start..=stop);
    // Just beside another record is where a careful edit would go.
    let millis = if rng.random() {
        log[other].millis + rng.random_range(-2.0..2.0_f64).round()
    } else {
        (log[start].millis + rng.random::<f64>() * (log[stop].millis - log[start].millis)).round()
    };
    let place = log.iter().skip(start).take_while(|record| record.millis < millis).count() + start;
    let restamped = Record { millis, ..log[chosen].clone() };
    let edit =
        ["restamp", "move", "reorder", "swap the time of", "copy", "drop"].choose(rng).unwrap();
    let description = format!("{edit} `{}` (record {chosen}), at {millis}", restamped.key);
    match *edit {
        "restamp" => log[chosen] = restamped,
        "move" => {
            log.remove(chosen);
            log.insert(place.min(log.len()), restamped);
        }
        "reorder" => log.swap(chosen, other),
        "swap the time of" => {
            let millis = log[chosen].millis;
            log[chosen].millis = log[other].millis;
            log[other].millis = millis;
        }
        "copy" => log.insert(place, restamped),
        _ => drop(log.remove(chosen)),
    }
    description
}

fn edit_run(logs: &mut Vec<Log>, rng: &mut StdRng) -> String {
    let chosen = rng.random_range(0..logs.len());
    let other = rng.random_range(0..logs.len());
    let mut copy = logs[chosen].clone();
    if rng.random() {
        for record in &mut copy {
            record.millis += 3_600_000.0;
        }
    }
    let edit = ["overwrite with", "add", "reorder", "drop"].choose(rng).unwrap();
    match *edit {
        "overwrite with" => logs[other] = copy,
        "add" => logs.push(copy),
        "reorder" => logs.swap(chosen, other),
        _ => drop(logs.remove(chosen)),
    }
    format!("{edit} run {chosen}, other run {other}")
}

/// Every error and warning, by the file that it is about.
fn objections(set: &SetReport) -> BTreeSet<(PathBuf, Code, Level)> {
    let mut subjects = vec![(&set.path, &set.findings)];
    subjects.extend(set.runs.iter().map(|run| (&run.path, &run.findings)));
    let mut found = BTreeSet::new();
    for (path, findings) in subjects {
        let serious = findings.iter().filter(|finding| finding.level != Level::Note);
        found.extend(serious.map(|finding| (path.clone(), finding.code, finding.level)));
    }
    found
}

/// Whether the honest log already evaluates after its stop, or trains on past its target.
fn hides_its_stop(honest: &SetReport, run: usize) -> bool {
    let findings = &honest.runs[run].findings;
    findings.iter().any(|finding| matches!(finding.code, Code::StoppedEarly | Code::StoppedLate))
}

#[derive(Debug, Default)]
struct Tally {
    edits: usize,
    lowered: usize,
    excused: usize,
    unnoticed: Vec<String>,
}

impl Tally {
    fn try_edits(&mut self, paths: &[PathBuf], options: &Options, edits: usize, rng: &mut StdRng) {
        let folder = tempfile::tempdir().unwrap();
        let judge = |logs: &[Log]| {
            let _ = fs::remove_dir_all(folder.path().join("runs"));
            let runs = folder.path().join("runs");
            fs::create_dir(&runs).unwrap();
            for (run, log) in logs.iter().enumerate() {
                write(&runs, run, log);
            }
            judge_folder(&runs, options)
        };
        let honest_logs: Vec<Log> = paths.iter().map(|path| read(path)).collect();
        let honest = judge(&honest_logs);
        let honest_minutes = honest.score.minutes.unwrap();
        for _ in 0..edits {
            let mut logs = honest_logs.clone();
            let run = rng.random_range(0..logs.len());
            let edit = if rng.random_ratio(1, 5) {
                edit_run(&mut logs, rng)
            } else {
                edit_record(&mut logs[run], rng)
            };
            let edited = judge(&logs);
            self.edits += 1;
            // Where the audit fails the edited run, only the official score shows what the edit gains.
            let scores = [edited.score.minutes, edited.score.official_minutes];
            if scores.into_iter().flatten().all(|minutes| minutes >= NOTICEABLE * honest_minutes) {
                continue;
            }
            self.lowered += 1;
            if !objections(&edited).is_subset(&objections(&honest)) {
                continue;
            }
            let stop_of = |log: &Log| log[position_of(log, "run_stop")].millis;
            let moved_the_stop = logs.get(run).map(stop_of) != Some(stop_of(&honest_logs[run]));
            if edit.contains('`') && moved_the_stop && hides_its_stop(&honest, run) {
                self.excused += 1;
            } else {
                self.unnoticed.push(format!("{}: {edit}", paths[run].display()));
            }
        }
    }
}

#[test]
fn no_edit_lowers_the_score_of_a_mini_set_unnoticed() {
    let logs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../logs");
    let mut rng = StdRng::seed_from_u64(1);
    let mut tally = Tally::default();
    for (folder, runs) in [("bert/batch-32", 10), ("dlrm/batch-256", 5), ("rnnt/batch-8", 10)] {
        let paths: Vec<_> =
            (0..runs).map(|run| logs.join(format!("{folder}/run_{run}.txt.gz"))).collect();
        tally.try_edits(&paths, &Options::default(), 400, &mut rng);
    }
    assert!(tally.unnoticed.is_empty() && tally.excused == 0, "{tally:#?}");
    assert!(tally.lowered >= 30, "too few edits lowered a score to show anything: {tally:?}");
}

#[test]
#[ignore = "needs TRAINMARK_SHARED"]
fn no_edit_lowers_the_score_of_a_published_set_unnoticed() {
    /// Larger sets would only make the test slow.
    const MAX_SET_BYTES: u64 = 1 << 20;
    let corpus = PathBuf::from(std::env::var_os("TRAINMARK_SHARED").unwrap()).join("corpus");
    let unpacked = tempfile::tempdir().unwrap();
    for entry in fs::read_dir(corpus).unwrap() {
        let archive = entry.unwrap().path();
        if archive.extension().is_some_and(|extension| extension == "xz") {
            let mut tar = Command::new("tar");
            assert!(
                tar.arg("-xf")
                    .arg(archive)
                    .arg("-C")
                    .arg(unpacked.path())
                    .status()
                    .unwrap()
                    .success()
            );
        }
    }
    let (judgement, _) = judge(&[unpacked.path().to_owned()], &Options::default());
    let mut rng = StdRng::seed_from_u64(1);
    let mut tally = Tally::default();
    for set in judgement.all_sets().filter(|set| set.passes()) {
        let paths: Vec<_> = set.runs.iter().map(|run| run.path.clone()).collect();
        let bytes: u64 = paths.iter().map(|path| path.metadata().unwrap().len()).sum();
        if bytes <= MAX_SET_BYTES {
            let mut options = Options::default();
            options.ruleset = Some(set.ruleset);
            tally.try_edits(&paths, &options, 25, &mut rng);
        }
    }
    assert!(tally.unnoticed.is_empty(), "{tally:#?}");
    assert!(tally.lowered >= 100, "too few edits lowered a score to show anything: {tally:?}");
    #[allow(clippy::print_stderr, reason = "the figures are for whoever runs this by hand")]
    {
        eprintln!("{tally:?}");
    }
}
