//! One benchmark's runs on one system.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;
use trainmark_compliance::{Curve, Finding, LogReport, Official, check_log, has_errors};
use trainmark_mllog::Value;
use trainmark_rules::{Code, Division, Facts, Level, Ruleset};

use crate::discover::run_files;
use crate::files::{has_result_name, name_of, open_log, read_small_text};
use crate::judge::unreadable;
use crate::{Options, RcpReport, Score, System, consistency, power, rcp, score, seeds};

/// The key under which trainmark logs that a run is not the task that it names.
const IRREGULARITY_KEY: &str = "trainmark_irregularity";

/// A log's verdicts, without the detail that only the checks of its set needed.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CheckedRun {
    pub path: PathBuf,
    pub ruleset: &'static Ruleset,
    pub official: Official,
    pub findings: Vec<Finding>,
    /// The time to train, or why the run does not count.
    pub minutes: Result<f64, String>,
    pub seed: Option<i128>,
    /// Epochs or samples to converge.
    pub work: Option<f64>,
    /// The first value logged under each key.
    pub settings: BTreeMap<String, Value>,
    pub curve: Curve,
}

impl CheckedRun {
    pub(crate) fn new(path: PathBuf, report: LogReport, options: &Options) -> Self {
        let failure = || {
            report.failure().map_or("it has no time".to_owned(), |finding| finding.message.clone())
        };
        Self {
            path,
            ruleset: report.ruleset,
            official: official_verdict(&report, options),
            minutes: report.minutes().ok_or_else(failure),
            seed: report.run.seeds.first().map(|seed| seed.value),
            work: rcp::work(&report.run, rcp::reads_train_samples([&report.run], options))
                .ok()
                .flatten(),
            findings: report.findings,
            settings: report
                .run
                .settings
                .into_iter()
                .map(|(key, setting)| (key, setting.value))
                .collect(),
            curve: report.run.curve,
        }
    }

    pub fn passes(&self) -> bool {
        self.official == Official::Pass && !has_errors(&self.findings)
    }
}

fn official_verdict(report: &LogReport, options: &Options) -> Official {
    report.official.max(if options.warnings_fail && report.official_warns {
        Official::Fail
    } else {
        Official::Pass
    })
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct SetReport {
    pub path: PathBuf,
    pub benchmark: String,
    pub ruleset: &'static Ruleset,
    pub division: Option<Division>,
    /// What the logs give as organisation and platform.
    pub submitter: [String; 2],
    /// The trainmark preset, if it is one whose figures are no MLPerf result. For a benchmark that
    /// a user defined, it is `custom`.
    pub non_mlperf_preset: Option<String>,
    pub system: Option<Arc<System>>,
    pub runs: Vec<CheckedRun>,
    /// Whether the official package checker finds no fault with this folder.
    pub passes_officially: bool,
    pub findings: Vec<Finding>,
    /// Present where the official tools make the test, and for a whole set of a mini preset.
    pub rcp: Option<RcpReport>,
    pub score: Score,
}

impl SetReport {
    pub fn passes(&self) -> bool {
        !has_errors(&self.findings)
    }

    /// The first run that converged, or failing that the first.
    pub fn typical_run(&self) -> Option<&CheckedRun> {
        self.runs.iter().find(|run| run.minutes.is_ok()).or(self.runs.first())
    }

    /// As that run logs it.
    pub fn setting(&self, key: &str) -> Option<&Value> {
        self.typical_run()?.settings.get(key)
    }

    /// Why the runs are not the task that they name, as the first log that says so puts it.
    pub fn irregularity(&self) -> Option<&str> {
        self.runs.iter().find_map(|run| run.settings.get(IRREGULARITY_KEY)?.as_str())
    }

    /// What an irregularity means for the score, in a few words that every view shows beside it.
    pub fn caveat(&self) -> Option<&'static str> {
        self.irregularity()?;
        Some(if self.ruleset.definition().is_some() {
            "its data has faults"
        } else if self.non_mlperf_preset.is_some() {
            "not the mini task"
        } else {
            "not fit for submission"
        })
    }
}

/// Where a set's logs were found.
pub(crate) enum Place {
    /// They were named one by one.
    Loose,
    Folder,
    /// The folder's name gives the benchmark, and the system description the division.
    Package {
        system: Option<Arc<System>>,
        system_folder: PathBuf,
        weak_scaling: bool,
    },
}

/// A set while it is being checked.
pub(crate) struct Set<'a> {
    pub folder: &'a Path,
    pub place: &'a Place,
    pub benchmark: &'a str,
    pub facts: &'a Facts,
    pub ruleset: &'static Ruleset,
    pub runs: &'a [(PathBuf, LogReport)],
    pub options: &'a Options,
}

impl Set<'_> {
    /// The runs that the official tools would read.
    pub fn official_runs(&self) -> impl Iterator<Item = &(PathBuf, LogReport)> + Clone {
        let takes_any_name =
            matches!(self.place, Place::Loose) || self.ruleset.definition().is_some();
        self.runs.iter().filter(move |(path, _)| takes_any_name || has_result_name(path))
    }

    pub fn is_weak_scaling(&self) -> bool {
        matches!(self.place, Place::Package { weak_scaling: true, .. })
    }

    fn count_finding(&self) -> Option<Finding> {
        let (found, required, others) =
            (self.official_runs().count(), self.facts.runs, self.runs.len());
        let named = if found == others {
            String::new()
        } else {
            format!(" named result_*.txt, among {others} logs")
        };
        if required == 0 && found > 0 && !self.is_weak_scaling() {
            return Some(Finding::new(
                Code::RunCount,
                "the logs name no benchmark that the rules know",
            ));
        }
        let at_least = if self.is_weak_scaling() { "at least " } else { "" };
        (found < required || (found > required && !self.is_weak_scaling())).then(|| {
            Finding::new(
                Code::RunCount,
                format!("{} needs {at_least}{required} runs, found {found}{named}", self.benchmark),
            )
        })
    }

    /// Whether an option is on for this folder, by `package_checker_params` or the command line.
    fn is_bypassed(&self, option: &str, by_flag: bool, findings: &mut Vec<Finding>) -> bool {
        let Place::Package { system_folder, .. } = self.place else { return by_flag };
        let mut bypassed = by_flag;
        for path in [system_folder, self.folder].map(|folder| folder.join("package_checker_params"))
        {
            let Ok((text, plain)) = read_small_text(&path) else { continue };
            if plain && text.rsplit(['\n', '\r']).next() == Some(option) {
                bypassed = true;
                findings.push(
                    Finding::new(Code::Bypass, format!("`{option}` is in force")).path(&path),
                );
            } else if text.contains(option) {
                let message = format!(
                    "`{option}` has no effect: it must be the file's last line, with no newline"
                );
                findings.push(Finding::new(Code::Bypass, message).path(&path));
            }
        }
        bypassed
    }
}

pub(crate) fn check_set(
    folder: &Path,
    ruleset: &'static Ruleset,
    place: &Place,
    options: &Options,
) -> SetReport {
    let (files, listing) = match run_files(folder) {
        Ok(files) => (files, None),
        Err(error) => (Vec::new(), Some(unreadable(folder, &error))),
    };
    let check = |path: PathBuf| {
        let report = open_log(&path).and_then(|mut log| check_log(&mut log, ruleset));
        (path, report.unwrap_or_else(|error| LogReport::unreadable(ruleset, &error)))
    };
    let mut set =
        judge_runs(folder, ruleset, files.into_par_iter().map(check).collect(), place, options);
    set.findings.extend(listing);
    set
}

pub(crate) fn judge_runs(
    folder: &Path,
    ruleset: &'static Ruleset,
    runs: Vec<(PathBuf, LogReport)>,
    place: &Place,
    options: &Options,
) -> SetReport {
    let logged =
        |key| runs.iter().find_map(|(_, log)| log.run.setting(key).and_then(Value::as_str));
    let folder_name = name_of(&std::path::absolute(folder).unwrap_or_default());
    let (benchmark, system) = match place {
        Place::Package { system, .. } => (folder_name.as_str(), system.clone()),
        _ => (logged("submission_benchmark").unwrap_or(&folder_name), None),
    };
    let definition = ruleset.definition();
    let benchmark = definition.map_or(benchmark, |definition| &definition.name);
    let unknown = Facts::default();
    let facts = ruleset
        .facts(benchmark)
        .or(logged("submission_benchmark").and_then(Facts::of))
        .unwrap_or(&unknown);
    let set = Set { folder, place, benchmark, facts, ruleset, runs: &runs, options };
    // Divisions are MLPerf's, whatever a custom benchmark's log claims.
    let division = match definition {
        Some(_) => None,
        None => logged("submission_division").and_then(Division::named),
    };
    let non_mlperf_preset = match definition {
        Some(_) => Some(ruleset.name),
        None => runs.iter().find_map(|(_, log)| log.run.non_mlperf_preset()),
    };
    let closed_logs = division == Some(Division::Closed);
    let officially_closed =
        system.as_ref().map_or(closed_logs, |system| system.text("division") == Some("closed"));

    let entered_as_open = system.as_ref().is_some_and(|system| system.is_open());
    let held_to_closed = officially_closed || (closed_logs && !entered_as_open);

    let mut findings = Vec::from_iter(set.count_finding());
    let mut passes_officially = findings.is_empty();
    passes_officially &= check_failures(&set, &mut findings);
    if ruleset.definition().is_some() {
        findings.extend(seeds::check_custom(&set));
    }
    // The points of a mini preset say nothing about another task.
    let is_regular = logged(IRREGULARITY_KEY).is_none();
    let mut rcp = None;
    if options.always_rcp || (ruleset.checks_submission && held_to_closed) {
        let seeds_pass =
            set.is_bypassed("seed-checker-bypass", options.bypass_seeds, &mut findings)
                || seeds::check(&set, &mut findings);
        let mut rcp_passes = true;
        if options.always_rcp || facts.has_rcps {
            let bypass = set.is_bypassed("rcp-bypass", options.bypass_rcp, &mut findings);
            let (report, passes) = rcp::check(&set, bypass, &mut findings);
            (rcp, rcp_passes) =
                ((officially_closed || options.always_rcp).then_some(report), passes);
        }
        passes_officially &= !officially_closed || (seeds_pass && rcp_passes);
    } else if !ruleset.is_mlperf() && facts.has_rcps && runs.len() >= facts.runs && is_regular {
        rcp = rcp::advise(&set, &mut findings);
    }
    findings.extend(consistency::check(&set, &folder_name, system.as_deref()));
    let score = score::compute(&set, rcp.as_ref(), &mut findings);
    findings.sort_by_key(|finding| finding.level);

    SetReport {
        path: folder.to_owned(),
        benchmark: benchmark.to_owned(),
        ruleset,
        division,
        submitter: ["submission_org", "submission_platform"]
            .map(|key| logged(key).unwrap_or_default().to_owned()),
        non_mlperf_preset: non_mlperf_preset.map(str::to_owned),
        system,
        passes_officially,
        findings,
        rcp,
        score,
        runs: runs
            .into_iter()
            .map(|(path, report)| CheckedRun::new(path, report, options))
            .collect(),
    }
}

/// Whether few enough runs fail officially. The finding also counts those that fail the audit.
fn check_failures(set: &Set, findings: &mut Vec<Finding>) -> bool {
    let in_package = matches!(set.place, Place::Package { .. });
    let power = power::check_layout(set);
    let fails_officially = |(path, log): &&(PathBuf, LogReport)| {
        official_verdict(log, set.options) != Official::Pass || power.faulty_runs.contains(path)
    };
    let tolerated = set.facts.dropped;
    let failed: Vec<_> =
        set.runs.iter().filter(|run| fails_officially(run) || !run.1.passes()).collect();
    if let Some((first, _)) = failed.first() {
        let others = if failed.len() > 1 { " and others" } else { "" };
        let (failed, all) = (failed.len(), set.runs.len());
        let message = format!(
            "{failed} of {all} runs failed ({}{others}); the rules tolerate {tolerated}",
            name_of(first)
        );
        findings.push(Finding::new(Code::TooManyFailures, message).warning_if(failed <= tolerated));
    }
    let official_failures = set.official_runs().filter(fails_officially).count();
    let crash = set.official_runs().find(|(_, log)| log.official == Official::Crash);
    if let Some((path, _)) = crash.filter(|_| official_failures <= tolerated) {
        let finding = Finding::new(
            Code::OfficialCrash,
            format!("the official tools crash on {}", name_of(path)),
        );
        findings.push(finding.level(if in_package { Level::Error } else { Level::Warning }));
    }
    let power_crashes = has_errors(&power.findings);
    findings.extend(power.findings);
    official_failures <= tolerated && crash.is_none() && !power_crashes
}
