//! Finds what is wrong in a log although the official checker accepts it.

mod clock;
mod evaluations;
mod progress;
mod records;
mod settings;

use trainmark_mllog::{Event, Record};
use trainmark_rules::{Code, Division, Facts, Rules, Ruleset, Target};

use self::clock::Clock;
use self::evaluations::Evaluations;
use self::progress::Progress;
use self::records::Records;
use crate::Span;
use crate::engine::quality::Quality;
use crate::finding::{Finding, Findings};
use crate::outline::Outline;

pub(crate) struct Audit<'a> {
    rules: &'a Rules,
    facts: Option<&'static Facts>,
    closed: bool,
    clock: Clock,
    evaluations: Evaluations,
    /// Only for a user's own benchmark.
    progress: Option<Progress<'a>>,
    records: Records,
    goal: Option<Quality<'a>>,
    findings: Findings,
}

impl<'a> Audit<'a> {
    /// `goal` is the target that makes a time meaningful; the open division's own lets anything pass.
    pub fn new(
        ruleset: &'static Ruleset,
        rules: &'a Rules,
        goal: Option<&'a Target>,
        outline: &Outline,
    ) -> Self {
        let facts = outline.benchmark().and_then(|name| ruleset.facts(name));
        let closed = outline.division() == Some(Division::Closed);
        let batch_size =
            outline.settings.get("global_batch_size").and_then(|batch| batch.value.as_f64());
        let cadence = facts.and_then(|facts| facts.cadence).filter(|_| closed);
        Self {
            rules,
            facts,
            closed,
            clock: Clock::default(),
            evaluations: Evaluations::new(
                goal,
                facts.is_some_and(|facts| facts.fraction),
                cadence.zip(batch_size),
            ),
            progress: ruleset.definition().map(Progress::new),
            records: Records::default(),
            goal: goal.map(Quality::new),
            findings: Findings::default(),
        }
    }

    pub fn observe(&mut self, record: &Record, event: &Event) {
        let is_evaluation = event.key == "eval_accuracy" || event.key == "eval_error";
        self.clock.observe(record, event, is_evaluation);
        self.records.observe(record, event, &mut self.findings);
        if is_evaluation {
            self.evaluations.observe(record, event, &mut self.findings);
        } else {
            let expected_samples =
                self.facts.and_then(|facts| facts.eval_samples).filter(|_| self.closed);
            settings::observe(record, event, self.rules, expected_samples, &mut self.findings);
        }
        if let Some(progress) = &mut self.progress
            && event.key == "eval_accuracy"
        {
            progress.observe(record, event, &mut self.findings);
        }
        if let Some(goal) = &mut self.goal {
            goal.observe(record, event);
        }
    }

    /// `goal_binds` is false in MLPerf's open division, where any stopping rule will do.
    pub fn finish(mut self, goal_binds: bool) -> (Vec<Finding>, Option<Span>) {
        let outcome = self.goal.map(Quality::finish);
        let met = outcome.as_ref().and_then(|outcome| outcome.met.as_ref());
        let may_stop_first =
            !goal_binds || self.facts.is_some_and(|facts| facts.evaluates_off_clock);
        let mut findings = self.clock.findings(met, may_stop_first);
        self.evaluations.finish(met, &mut self.findings);
        findings.extend(self.progress.and_then(Progress::finish));
        findings.extend(self.records.finish());
        let missed = outcome
            .iter()
            .flat_map(|outcome| &outcome.findings)
            .find(|f| f.code == Code::TargetMissed);
        if let Some(missed) = missed.filter(|_| !goal_binds) {
            let (code, message) =
                (Code::OpenQuality, format!("{} in the closed division", missed.message));
            findings.push(Finding { code, level: code.level(), message, ..missed.clone() });
        }
        findings.append(&mut self.findings.0);
        (findings, self.clock.span())
    }
}
