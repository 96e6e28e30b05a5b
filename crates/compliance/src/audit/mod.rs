//! Finds what is wrong in a log although the official checker accepts it.

mod capture;
mod clock;
mod evaluations;
mod progress;
mod records;
mod settings;
mod start;
mod stop;

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::{Code, Division, Facts, Rules, Ruleset, Target};

pub(crate) use self::capture::Capture;
use self::clock::Clock;
use self::evaluations::Evaluations;
use self::progress::Progress;
use self::records::Records;
use self::settings::Settings;
use self::start::Start;
use self::stop::Stop;
use crate::Span;
use crate::finding::{Finding, Findings, Mark};
use crate::outline::Outline;
use crate::quality::{Met, Quality};

/// Ranks and asynchronous evaluators disagree a little about the time. A discrepancy of more than
/// this share of the run is beyond that.
const TOLERATED_SHARE: f64 = 0.01;
/// A discrepancy below this share of the run is not worth a word.
const NOISE: f64 = 0.001;

/// The target that makes a run's time meaningful.
pub(crate) struct Goal {
    pub target: Option<Target>,
    /// False in MLPerf's open division, where any stopping rule will do.
    pub binds: bool,
}

impl Goal {
    /// The open division's own target lets anything pass, so there it is the closed one.
    pub fn new(ruleset: &Ruleset, rules: &Rules, outline: &Outline) -> Self {
        let binds = !ruleset.is_mlperf() || outline.division() != Some(Division::Open);
        if binds && rules.target.is_some() {
            return Self { target: rules.target.clone(), binds };
        }
        let benchmark = outline.meant_benchmark();
        let closed =
            ruleset.rules(Some(Division::Closed), Some(&benchmark), |key| outline.text(key));
        Self { target: closed.target, binds }
    }
}

pub(crate) struct Audit<'a> {
    goal: &'a Goal,
    facts: Option<&'static Facts>,
    clock: Clock,
    start: Start,
    stop: Stop<'a>,
    evaluations: Evaluations,
    /// Only for a user's own benchmark.
    progress: Option<Progress<'a>>,
    records: Records,
    settings: Settings<'a>,
    quality: Option<Quality<'a>>,
    findings: Findings,
}

pub(crate) struct Audited {
    pub findings: Vec<Finding>,
    pub span: Option<Span>,
    /// The work at the first evaluation that meets the goal.
    pub work_to_target: Option<f64>,
    pub divergence: Option<Divergence>,
    /// The line of the first evaluation.
    pub first_evaluation_line: Option<u64>,
}

/// The evaluation from which a run never recovered.
pub(crate) struct Divergence {
    pub mark: Mark,
    /// What the quality has been since, such as "not finite".
    pub symptom: &'static str,
}

impl<'a> Audit<'a> {
    pub fn new(
        ruleset: &'static Ruleset,
        rules: &'a Rules,
        goal: &'a Goal,
        outline: &Outline,
    ) -> Self {
        let facts = ruleset.facts(&outline.meant_benchmark());
        let is_closed = outline.division() == Some(Division::Closed);
        // Only the closed division fixes the data and how often it is evaluated.
        let closed_facts = if is_closed { facts } else { None };
        let cadence = closed_facts.and_then(|facts| facts.cadence);
        let interval = cadence.zip(outline.batch_size()).map(|(rule, size)| rule.interval(size));
        // Round 0.6 has no targets, and no agreement on fractions or percentages either.
        let is_fraction = goal.target.is_some() && facts.is_some_and(|facts| facts.fraction);
        Self {
            goal,
            facts,
            clock: Clock::default(),
            start: Start::new(outline.started),
            stop: Stop::new(goal.target.as_ref()),
            evaluations: Evaluations::new(is_fraction, interval),
            progress: ruleset.definition().map(Progress::new),
            records: Records::default(),
            settings: Settings::new(rules, closed_facts),
            quality: goal.target.as_ref().map(Quality::new),
            findings: Findings::default(),
        }
    }

    pub fn observe(&mut self, record: &Record, event: &Event) {
        self.clock.observe(record, event);
        self.start.observe(record, event);
        self.stop.observe(record, event);
        self.records.observe(record, event, &mut self.findings);
        if is_evaluation(event) {
            self.evaluations.observe(record, event, &mut self.findings);
        } else {
            self.settings.observe(record, event, &mut self.findings);
        }
        if let Some(progress) = &mut self.progress {
            progress.observe(record, event, &mut self.findings);
        }
        if let Some(quality) = &mut self.quality {
            quality.observe(record, event);
        }
    }

    pub fn finish(mut self) -> Audited {
        let outcome = self.quality.take().map(Quality::finish);
        let met = outcome.as_ref().and_then(|outcome| outcome.met.as_ref());

        let mut findings = self.clock_findings(met);
        if let Some(progress) = &self.progress {
            findings.extend(progress.findings(self.clock.span()));
        }
        findings.extend(self.records.findings());
        if let Some(outcome) = &outcome
            && !self.goal.binds
        {
            findings.extend(open_quality(&outcome.findings));
        }
        let work_to_target = met.and_then(|met| self.work_at(met));
        findings.extend(self.findings.into_vec());
        findings.extend(self.evaluations.impossible_quality(met));
        findings.extend(self.settings.check_train_samples(self.evaluations.latest_epoch()));
        let collapsed_at = outcome.and_then(|outcome| outcome.collapsed_at);
        let divergence = match self.evaluations.not_finite_since() {
            Some(mark) => Some(Divergence { mark, symptom: "not finite" }),
            None => {
                collapsed_at.map(|mark| Divergence { mark, symptom: "no better than at first" })
            }
        };
        Audited {
            findings,
            span: self.clock.span(),
            work_to_target,
            divergence,
            first_evaluation_line: self.evaluations.first_line(),
        }
    }

    fn clock_findings(&self, met: Option<&Met>) -> Vec<Finding> {
        let mut findings = self.clock.findings();
        let Some(timed) = self.clock.timed() else { return findings };
        findings.extend(self.start.findings(&timed));
        let may_stop_first =
            !self.goal.binds || self.facts.is_some_and(|facts| facts.evaluates_off_clock);
        findings.extend(self.stop.too_early(&timed, met, may_stop_first));
        // A user's own benchmark has a stricter test of this.
        if self.progress.is_none() {
            findings.extend(met.and_then(|met| self.stop.too_late(&timed, met)));
        }
        findings
    }

    fn work_at(&self, met: &Met) -> Option<f64> {
        let target = self.goal.target.as_ref()?;
        let key = match self.facts {
            Some(facts) if !target.one_record_per_metric => &facts.work,
            _ => &target.progress,
        };
        met.metadata.get(key).and_then(Value::as_f64)
    }
}

pub(crate) fn is_evaluation(event: &Event) -> bool {
    matches!(event.key.as_str(), "eval_accuracy" | "eval_error")
}

/// Turns a miss of the closed division's target into a warning for an open run.
fn open_quality(against_closed_target: &[Finding]) -> Option<Finding> {
    let missed = against_closed_target.iter().find(|finding| finding.code == Code::TargetMissed)?;
    Some(Finding {
        code: Code::OpenQuality,
        level: Code::OpenQuality.level(),
        message: format!("{} in the closed division", missed.message),
        ..missed.clone()
    })
}
