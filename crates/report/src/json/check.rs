//! The JSON of `check`.

use std::borrow::Cow;

use serde::Serialize;
use trainmark_compliance::{Official, has_errors};
use trainmark_results::{CheckedRun, Judgement, PackageReport, SetReport};

use super::rcp::RcpTest;
use super::{Entrant, FORMAT_VERSION, JsonFinding, Verdict, reason_of, text_of};
use crate::checked::Checked;

#[derive(Serialize)]
pub(super) struct Check<'a> {
    version: u32,
    verdict: Verdict,
    logs: Vec<Log<'a>>,
    sets: Vec<Set<'a>>,
    packages: Vec<Package<'a>>,
    systems: Vec<System<'a>>,
    findings: Vec<JsonFinding<'a>>,
}

impl<'a> Check<'a> {
    pub fn of(judgement: &'a Judgement) -> Self {
        let mut logs: Vec<_> = judgement.logs.iter().map(|log| Log::of(log, None)).collect();
        for set in judgement.all_sets() {
            logs.extend(set.runs.iter().map(|log| Log::of(log, Some(set))));
        }
        Self {
            version: FORMAT_VERSION,
            verdict: Verdict::of(judgement.passes()),
            logs,
            sets: judgement.all_sets().map(Set::of).collect(),
            packages: judgement.packages.iter().map(Package::of).collect(),
            systems: judgement.all_systems().map(System::of).collect(),
            findings: JsonFinding::of_all(&judgement.findings),
        }
    }
}

#[derive(Serialize)]
struct Log<'a> {
    path: Cow<'a, str>,
    ruleset: &'static str,
    official: Verdict,
    official_crashes: bool,
    verdict: Verdict,
    /// The path of its set, unless it was named by itself.
    set: Option<Cow<'a, str>>,
    findings: Vec<JsonFinding<'a>>,
}

impl<'a> Log<'a> {
    fn of(log: &'a CheckedRun, set: Option<&'a SetReport>) -> Self {
        Self {
            path: text_of(&log.path),
            ruleset: log.ruleset.name,
            official: Verdict::of(log.official == Official::Pass),
            official_crashes: log.official == Official::Crash,
            verdict: Verdict::of(log.passes()),
            set: set.map(|set| text_of(&set.path)),
            findings: JsonFinding::of_all(&log.findings),
        }
    }
}

#[derive(Serialize)]
struct Set<'a> {
    path: Cow<'a, str>,
    benchmark: &'a str,
    ruleset: &'static str,
    official: Verdict,
    official_failure: Option<&'a str>,
    verdict: Verdict,
    reason: Option<String>,
    #[serde(flatten)]
    entrant: Entrant<'a>,
    mlperf: bool,
    irregularity: Option<&'a str>,
    findings: Vec<JsonFinding<'a>>,
    rcp: Option<RcpTest>,
}

impl<'a> Set<'a> {
    fn of(set: &'a SetReport) -> Self {
        Self {
            path: text_of(&set.path),
            benchmark: &set.benchmark,
            ruleset: set.ruleset.name,
            official: Verdict::of(set.passes_officially),
            official_failure: set.official_failure.as_deref(),
            verdict: Verdict::of(set.passes()),
            reason: reason_of(&Checked::set(set)),
            entrant: Entrant::of(set),
            mlperf: set.non_mlperf_preset.is_none(),
            irregularity: set.irregularity(),
            findings: JsonFinding::of_all(&set.findings),
            rcp: set.rcp.as_ref().map(RcpTest::of),
        }
    }
}

#[derive(Serialize)]
struct Package<'a> {
    path: Cow<'a, str>,
    ruleset: &'static str,
    official: Verdict,
    verdict: Verdict,
    /// It leaves out the reasons of its sets.
    reason: Option<String>,
    findings: Vec<JsonFinding<'a>>,
}

impl<'a> Package<'a> {
    fn of(package: &'a PackageReport) -> Self {
        Self {
            path: text_of(&package.path),
            ruleset: package.ruleset.name,
            official: Verdict::of(package.passes_officially),
            verdict: Verdict::of(package.passes()),
            reason: reason_of(&Checked::package(package)),
            findings: JsonFinding::of_all(&package.findings),
        }
    }
}

#[derive(Serialize)]
struct System<'a> {
    path: Cow<'a, str>,
    official: Verdict,
    verdict: Verdict,
    findings: Vec<JsonFinding<'a>>,
}

impl<'a> System<'a> {
    fn of(system: &'a trainmark_results::System) -> Self {
        Self {
            path: text_of(&system.path),
            official: Verdict::of(system.official == Official::Pass),
            verdict: Verdict::of(!has_errors(&system.findings)),
            findings: JsonFinding::of_all(&system.findings),
        }
    }
}
