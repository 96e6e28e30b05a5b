//! One run, as the checks of a set see it and as a report keeps it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use trainmark_compliance::{Curve, Finding, Official, Run, Trace, has_errors};
use trainmark_mllog::Value;
use trainmark_rules::Ruleset;

use crate::load::{LoadedRun, name_of};
use crate::{Options, official, rcp, rcp_build};

/// Two real runs can agree in their results and to the millisecond by chance, if they have fewer
/// evaluations than this or are as short as a test script.
pub(crate) const TELLING_EVALUATIONS: u64 = 3;
const TELLING_SECONDS: f64 = 10.0;

/// A log's verdicts, without the detail that only the checks of its set needed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckedRun {
    /// The log's file.
    pub path: PathBuf,
    /// The rules that it was judged by.
    pub ruleset: &'static Ruleset,
    /// The official compliance checker's verdict.
    pub official: Official,
    /// Errors first, each level in file order.
    pub findings: Vec<Finding>,
    /// The time to train, or why the run does not count.
    pub minutes: Result<f64, String>,
    /// The first seed that it logs.
    pub seed: Option<i128>,
    /// Epochs or samples to converge, as the RCP test reads them.
    pub work: Option<f64>,
    /// The work that the run gives an RCP, or why it gives none. That needs no time, and no rule
    /// to be kept but the target.
    pub reference_work: Result<f64, String>,
    /// The first value logged under each key.
    pub settings: BTreeMap<String, Value>,
    /// Its evaluations.
    pub curve: Curve,
    pub(crate) meant_benchmark: Option<String>,
    pub(crate) trace: Trace,
    pub(crate) fingerprint: Option<Fingerprint>,
}

impl CheckedRun {
    pub(crate) fn new(loaded: LoadedRun, options: &Options) -> Self {
        let named = NamedRun::whole(&loaded);
        let by_train_samples = rcp::reads_train_samples(&[named], options);
        let work = rcp::work(named.run, by_train_samples).unwrap_or_default();
        let reference_work = rcp_build::reference_work(&loaded, work);
        let minutes = loaded.minutes();
        let official = official::log_verdict(&loaded.report, options);
        let run = loaded.report.run;
        Self {
            path: loaded.path,
            ruleset: loaded.report.ruleset,
            official,
            findings: loaded.report.findings,
            minutes,
            seed: run.seeds.first().map(|seed| seed.value),
            work,
            reference_work,
            meant_benchmark: run.meant_benchmark(),
            trace: run.trace,
            fingerprint: Fingerprint::of(&run),
            settings: run.settings.into_iter().map(|(key, setting)| (key, setting.value)).collect(),
            curve: run.curve,
        }
    }

    /// Whether the log passes both the official checker and the audit.
    pub fn passes(&self) -> bool {
        self.official == Official::Pass && !has_errors(&self.findings)
    }
}

/// A run with the file that it comes from.
#[derive(Clone, Copy)]
pub(crate) struct NamedRun<'a> {
    pub path: &'a Path,
    pub run: &'a Run,
}

impl<'a> NamedRun<'a> {
    pub fn whole(loaded: &'a LoadedRun) -> Self {
        Self { path: &loaded.path, run: &loaded.report.run }
    }

    /// Without the records that a flawed capture hides from the official tools.
    pub fn as_seen_officially(loaded: &'a LoadedRun) -> Self {
        Self { path: &loaded.path, run: loaded.report.official_run() }
    }

    pub fn name(&self) -> String {
        name_of(self.path)
    }
}

/// What no two real runs have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Identity {
    start_bits: u64,
    stop_bits: u64,
    /// The hash of the evaluations' results.
    pub qualities: u64,
}

impl Identity {
    pub fn of(run: &Run) -> Option<Self> {
        let span = run.span?;
        Some(Self {
            start_bits: span.start.ticks().to_bits(),
            stop_bits: span.stop.ticks().to_bits(),
            qualities: run.trace.qualities,
        })
    }
}

/// What tells a run from all others, wherever a copy of its log lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Fingerprint {
    /// This outlasts a shift of all the run's times.
    Course(Trace),
    Instants(Identity),
}

impl Fingerprint {
    fn of(run: &Run) -> Option<Self> {
        if has_telling_course(run) {
            Some(Self::Course(run.trace))
        } else {
            Identity::of(run).map(Self::Instants)
        }
    }
}

/// Whether no other run can have the same results after the same milliseconds.
pub(crate) fn has_telling_course(run: &Run) -> bool {
    let is_long = run.span.is_some_and(|span| 60.0 * span.minutes() >= TELLING_SECONDS);
    is_long && run.trace.evaluations >= TELLING_EVALUATIONS
}
