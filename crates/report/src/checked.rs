//! A judgement as a flat list of what was checked, which the short views of a check share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use trainmark_compliance::{Finding, has_errors};
use trainmark_results::{CheckedRun, Judgement, NothingToCheck, PackageReport, SetReport};
use trainmark_rules::{Code, Level};

use crate::words::{message_with_count, plural};

/// A finding with its file, and how many other logs of its set have one like it.
#[derive(Clone, Copy)]
pub(crate) struct Located<'a> {
    pub finding: &'a Finding,
    /// The thing that was checked.
    pub subject: &'a Path,
    pub other_logs: usize,
}

impl<'a> Located<'a> {
    pub fn all(findings: &'a [Finding], subject: &'a Path) -> Vec<Self> {
        findings.iter().map(|finding| Self { finding, subject, other_logs: 0 }).collect()
    }

    /// The logs of a set come from one program, so a fault that they share is listed once.
    pub fn in_runs(runs: &'a [CheckedRun]) -> Vec<Self> {
        let mut listed: Vec<Self> = Vec::new();
        let mut places = HashMap::new();
        for run in runs {
            for finding in &run.findings {
                let kind = (finding.code, finding.level.name(), &finding.key);
                let place = *places.entry(kind).or_insert(listed.len());
                match listed.get_mut(place) {
                    Some(first) if first.subject != run.path => first.other_logs += 1,
                    _ => listed.push(Self { finding, subject: &run.path, other_logs: 0 }),
                }
            }
        }
        listed.sort_by_key(|located| located.finding.level);
        listed
    }

    pub fn file(&self) -> &'a Path {
        self.finding.path.as_deref().unwrap_or(self.subject)
    }

    fn is_error(&self) -> bool {
        self.finding.level == Level::Error
    }

    /// The message, after the name of the file and the line unless it is about `whole` itself.
    pub fn message_within(&self, whole: &Path) -> String {
        let message = message_with_count(self.finding);
        let mut place = String::new();
        if self.file() != whole || self.finding.line.is_some() {
            place += &self.file().file_name().unwrap_or_default().to_string_lossy();
        }
        if let Some(line) = self.finding.line {
            place += &format!(":{line}");
        }
        if self.other_logs > 0 {
            place += &format!(" and {} more with this code", self.other_logs);
        }
        if place.is_empty() { message } else { format!("{place}: {message}") }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Set,
    Log,
    Package,
    System,
    /// A path that could not be judged.
    Unreadable,
}

impl Kind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Set => "set",
            Self::Log => "log",
            Self::Package => "package",
            Self::System => "system description",
            Self::Unreadable => "unreadable path",
        }
    }
}

/// One thing with a verdict of its own. The check passes exactly if none of them has a reason to fail.
pub(crate) struct Checked<'a> {
    pub kind: Kind,
    pub path: &'a Path,
    /// Why it fails. A package does not repeat the reasons of its sets.
    pub reasons: Vec<Reason<'a>>,
    /// Its other findings. An error among them is that of a run which the score drops.
    pub remarks: Vec<Located<'a>>,
}

pub(crate) enum Reason<'a> {
    Finding(Located<'a>),
    /// One that no finding states.
    Other(String),
}

impl Reason<'_> {
    pub fn code(&self) -> Option<Code> {
        match self {
            Self::Finding(located) => Some(located.finding.code),
            Self::Other(_) => None,
        }
    }

    pub fn message_within(&self, whole: &Path) -> String {
        match self {
            Self::Finding(located) => located.message_within(whole),
            Self::Other(message) => message.clone(),
        }
    }

    /// Such as `error[rcp-failed]: …`.
    pub fn line_within(&self, whole: &Path) -> String {
        let code = self.code().map_or(String::new(), |code| format!("[{}]", code.name()));
        format!("error{code}: {}", self.message_within(whole))
    }
}

impl<'a> Checked<'a> {
    pub fn passes(&self) -> bool {
        self.reasons.is_empty()
    }

    /// One whose every error is a reason to fail.
    fn by_errors(kind: Kind, path: &'a Path, findings: &'a [Finding]) -> Self {
        let (errors, remarks): (Vec<_>, _) =
            Located::all(findings, path).into_iter().partition(Located::is_error);
        Self { kind, path, reasons: errors.into_iter().map(Reason::Finding).collect(), remarks }
    }

    pub fn set(set: &'a SetReport) -> Self {
        let mut checked = Self::by_errors(Kind::Set, &set.path, &set.findings);
        let tolerates_failed_runs = set.findings.iter().any(|finding| {
            finding.code == Code::TooManyFailures && finding.level == Level::Warning
        });
        for located in Located::in_runs(&set.runs) {
            if located.is_error() && !set.passes() && !tolerates_failed_runs {
                checked.reasons.push(Reason::Finding(located));
            } else {
                checked.remarks.push(located);
            }
        }
        checked
    }

    fn log(log: &'a CheckedRun) -> Self {
        let mut checked = Self::by_errors(Kind::Log, &log.path, &log.findings);
        if checked.passes() && !log.passes() {
            checked.reasons.push(Reason::Other("the official checker fails it".to_owned()));
        }
        checked
    }

    pub fn package(package: &'a PackageReport) -> Self {
        let mut checked = Self::by_errors(Kind::Package, &package.path, &package.findings);
        let is_explained =
            has_errors(&package.findings) || package.sets.iter().any(|set| !set.passes());
        if !package.passes() && !is_explained {
            let mut message = "the official package checker fails it".to_owned();
            let mut sets = package.sets.iter();
            if let Some((set, cause)) =
                sets.find_map(|it| Some((it, it.official_failure.as_ref()?)))
            {
                message += &format!(" in {}, as {cause}", set.path.display());
            }
            checked.reasons.push(Reason::Other(message));
        }
        checked
    }

    pub fn all(judgement: &'a Judgement, refusals: &'a [NothingToCheck]) -> Vec<Self> {
        let mut all: Vec<_> = judgement.logs.iter().map(Self::log).collect();
        for system in &judgement.systems {
            all.push(Self::by_errors(Kind::System, &system.path, &system.findings));
        }
        all.extend(judgement.all_sets().map(Self::set));
        all.extend(judgement.packages.iter().map(Self::package));
        for finding in &judgement.findings {
            let path = finding.path.as_deref().unwrap_or(Path::new("."));
            let reason = Reason::Finding(Located { finding, subject: path, other_logs: 0 });
            all.push(Self::unreadable(path, reason));
        }
        for refusal in refusals {
            all.push(Self::unreadable(refusal.path(), Reason::Other(refusal.to_string())));
        }
        all
    }

    fn unreadable(path: &'a Path, reason: Reason<'a>) -> Self {
        Self { kind: Kind::Unreadable, path, reasons: vec![reason], remarks: Vec::new() }
    }
}

/// How much a finding weighs in the verdict, from most to least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Weight {
    Error,
    /// An error in a run that the score drops.
    Tolerated,
    Warning,
    Note,
}

impl Weight {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Tolerated => "tolerated",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }

    fn of_remark(level: Level) -> Self {
        match level {
            Level::Error => Self::Tolerated,
            Level::Warning => Self::Warning,
            Level::Note => Self::Note,
        }
    }
}

/// How often one code was found with one weight.
pub(crate) struct Tally {
    pub weight: Weight,
    pub code: Code,
    /// In how many sets, packages and single files.
    pub places: usize,
}

impl Tally {
    /// The most serious first, and of those the most frequent.
    pub fn of(all: &[Checked]) -> Vec<Self> {
        let mut places = BTreeMap::<(Weight, Code), usize>::new();
        for checked in all {
            let mut kinds = BTreeSet::new();
            for reason in &checked.reasons {
                kinds.extend(reason.code().map(|code| (Weight::Error, code)));
            }
            for Located { finding, .. } in &checked.remarks {
                kinds.insert((Weight::of_remark(finding.level), finding.code));
            }
            for kind in kinds {
                *places.entry(kind).or_default() += 1;
            }
        }
        let tally = |((weight, code), places)| Self { weight, code, places };
        let mut tallies: Vec<_> = places.into_iter().map(tally).collect();
        tallies.sort_by_key(|tally| (tally.weight, std::cmp::Reverse(tally.places)));
        tallies
    }

    /// The first sentence of what the code means. Where an error is only a warning, the rest says why.
    pub fn meaning(&self) -> &'static str {
        let meaning = self.code.meaning();
        let is_lowered = self.weight == Weight::Warning && self.code.level() == Level::Error;
        match meaning.find(". ") {
            Some(stop) if !is_lowered => &meaning[..=stop],
            _ => meaning,
        }
    }
}

/// Explains errors that fail nothing, if there are any.
pub(crate) fn tolerated_note(all: &[Checked]) -> Option<String> {
    let tolerates =
        |checked: &&Checked| checked.passes() && checked.remarks.iter().any(Located::is_error);
    let sets = all.iter().filter(tolerates).count();
    (sets > 0).then(|| {
        format!(
            "In {} a run failed, but the score can drop it, so its errors are tolerated and fail nothing.",
            plural(sets, "set")
        )
    })
}

/// The whole check in a sentence, which starts with `PASS` or `FAIL`.
pub(crate) fn conclusion(all: &[Checked], judgement: &Judgement) -> String {
    let mut counts = BTreeMap::<Kind, Vec<&Checked>>::new();
    for checked in all {
        counts.entry(checked.kind).or_default().push(checked);
    }
    let mut parts = Vec::new();
    for (kind, of_kind) in counts {
        let total = plural(of_kind.len(), kind.name());
        let failing = of_kind.iter().filter(|checked| !checked.passes()).count();
        match kind {
            Kind::Unreadable => parts.push(total),
            // Such a package may still hold sets that fail.
            Kind::Package if failing == 0 => {}
            Kind::Package => {
                parts.push(format!("faults in the layout or descriptions of {failing} of {total}"))
            }
            _ if failing == 0 => parts.push(format!("no failure in {total}")),
            _ => parts.push(format!("failures in {failing} of {total}")),
        }
    }
    let word = if all.iter().all(Checked::passes) { "PASS" } else { "FAIL" };
    let of_sets = judgement.all_sets().map(|set| set.ruleset);
    let rulesets = of_sets.chain(judgement.logs.iter().map(|log| log.ruleset));
    let names: BTreeSet<_> = rulesets.map(|ruleset| ruleset.name).collect();
    let mut sentence = format!("{word}: {}", parts.join("; "));
    if !names.is_empty() {
        sentence += &format!(" (ruleset {})", Vec::from_iter(names).join(", "));
    }
    if judgement.all_sets().any(|set| set.non_mlperf_preset.is_some()) {
        sentence += ". Mini presets and custom benchmarks are not MLPerf results.";
    }
    sentence
}
