//! What `mlperf-logging` makes of one log, quirks included.

mod convergence;
mod formula;
mod history;
mod keys;
mod sequence;
mod test;

use trainmark_mllog::{Dialect, Fault, Record};
use trainmark_rules::{Code, Rules, Ruleset, nearest};

use self::convergence::ConvergenceReader;
pub use self::convergence::{Convergence, UNCONVERGED};
use self::keys::KeyRules;
use crate::finding::{Finding, brief, has_errors};
use crate::outline::{Outline, View, dialect_of};
use crate::{Official, Seed};

/// The official compliance checker, and the readers of its seed and RCP checks.
pub(crate) struct Checker<'a> {
    ruleset: &'static Ruleset,
    outline: &'a Outline,
    view: View,
    parser: Official,
    keys: KeyRules<'a>,
    convergence: ConvergenceReader,
    seeds: Vec<Seed>,
    seeds_unreadable_at: Option<u64>,
}

pub(crate) struct Answer {
    pub verdict: Official,
    /// Whether the checker warns, and so would fail the log under `--werror`.
    pub warns: bool,
    /// The rules that the log breaks.
    pub findings: Vec<Finding>,
    pub convergence: Convergence,
    pub seeds: Vec<Seed>,
    pub seeds_unreadable_at: Option<u64>,
}

impl<'a> Checker<'a> {
    pub fn new(
        ruleset: &'static Ruleset,
        rules: &'a Rules,
        outline: &'a Outline,
        view: View,
    ) -> Self {
        Self {
            ruleset,
            outline,
            view,
            parser: Official::Pass,
            keys: KeyRules::new(rules, outline),
            convergence: ConvergenceReader::new(ruleset),
            seeds: Vec::new(),
            seeds_unreadable_at: None,
        }
    }

    pub fn observe(&mut self, record: &Record) {
        let dialect = dialect_of(self.ruleset);
        let reading = parser_verdict(record, dialect);
        self.parser = self.parser.max(reading);
        let is_parsable = self.view == View::Whole || record.trailing.is_empty();
        self.convergence.observe(record, is_parsable);

        let mut stops_seed_check =
            !is_parsable || (record.fault.is_some() && reading != Official::Pass);
        if let Some(event) = crate::outline::event_in(record, dialect) {
            self.keys.observe(record, event);
            if event.key == "seed" {
                match Seed::of(event) {
                    Some(seed) => self.seeds.push(seed),
                    None => stops_seed_check = true,
                }
            }
        }
        if stops_seed_check {
            self.seeds_unreadable_at.get_or_insert(record.line);
        }
    }

    pub fn finish(self) -> Answer {
        let mut findings = self.keys.finish();
        findings.extend(unknown_benchmark(self.outline, self.ruleset));
        Answer {
            verdict: self.parser.max(rules_verdict(&findings, self.ruleset)),
            warns: findings.iter().any(|finding| finding.code == Code::KeyRepeated),
            findings,
            convergence: self.convergence.finish(),
            seeds: self.seeds,
            seeds_unreadable_at: self.seeds_unreadable_at,
        }
    }
}

fn parser_verdict(record: &Record, dialect: Dialect) -> Official {
    if !record.trailing.is_empty() {
        return Official::Fail;
    }
    match &record.fault {
        None => Official::Pass,
        // The parser of round 0.6 takes any JSON, and the checker skips what has no value.
        Some(Fault::Null | Fault::NotAnObject | Fault::MissingField(_))
            if dialect == Dialect::Legacy =>
        {
            Official::Pass
        }
        Some(Fault::NotAnObject | Fault::MissingField(_) | Fault::TimeIsNotANumber) => {
            Official::Crash
        }
        Some(_) => Official::Fail,
    }
}

fn rules_verdict(breaches: &[Finding], ruleset: &Ruleset) -> Official {
    let crashes = |finding: &Finding| match finding.code {
        Code::UnknownBenchmark | Code::QualityNotANumber => true,
        // From round 0.7 the division names the next rule file to open.
        Code::ValueNotAllowed => {
            !ruleset.legacy_format && finding.key.as_deref() == Some("submission_division")
        }
        _ => false,
    };
    if breaches.iter().any(crashes) {
        Official::Crash
    } else if has_errors(breaches) {
        Official::Fail
    } else {
        Official::Pass
    }
}

fn unknown_benchmark(outline: &Outline, ruleset: &Ruleset) -> Option<Finding> {
    let logged = outline.settings.get("submission_benchmark")?;
    let division = outline.division()?;
    let name = logged.value.as_str().unwrap_or_default();
    // A definition has a rule of its own for the name.
    if ruleset.covers(division, name) || ruleset.definition().is_some() {
        return None;
    }
    let covering = Ruleset::all().filter(|round| round.covers(division, name));
    let rounds: Vec<_> = covering.map(|round| round.name).collect();
    let hint = if !rounds.is_empty() {
        format!("these have: {}", rounds.join(", "))
    } else if let Some(similar) = nearest(name, ruleset.benchmarks.iter().map(String::as_str)) {
        format!("did you mean `{similar}`?")
    } else {
        format!("it has {}", ruleset.benchmarks.join(", "))
    };
    let message = format!(
        "ruleset {ruleset} has no {} benchmark {}; {hint}",
        division.name(),
        brief(&logged.value)
    );
    let finding = Finding::new(Code::UnknownBenchmark, message);
    Some(finding.key("submission_benchmark").line(logged.line))
}
