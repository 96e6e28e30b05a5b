//! Applies a round's rules to the events of a log, one at a time.

use std::collections::BTreeMap;

use trainmark_mllog::{Event, Record};
use trainmark_rules::{Code, Count, Division, KeyRule, Rules, Test, nearest};

use super::history::History;
use super::sequence::Nesting;
use super::test;
use crate::finding::{Finding, Findings, brief};
use crate::outline::Outline;
use crate::quality::Quality;

const TENSOR_KEY: &str = "weights_initialization";

pub(super) struct KeyRules<'a> {
    rules: &'a Rules,
    outline: &'a Outline,
    history: History,
    nesting: Nesting,
    quality: Option<Quality<'a>>,
    /// The reference's tensors, and whether each has been logged.
    tensors: BTreeMap<&'a str, bool>,
    findings: Findings,
}

impl<'a> KeyRules<'a> {
    pub fn new(rules: &'a Rules, outline: &'a Outline) -> Self {
        Self {
            rules,
            outline,
            history: History::new(outline.division() == Some(Division::Open)),
            nesting: Nesting::default(),
            quality: rules.target.as_ref().map(Quality::new),
            tensors: rules.tensors.iter().map(|name| (name.as_str(), false)).collect(),
            findings: Findings::default(),
        }
    }

    pub fn observe(&mut self, record: &Record, event: &Event) {
        if let Some(quality) = &mut self.quality {
            quality.observe(record, event);
        }
        let Some(rule) = self.rules.keys.get(&event.key) else {
            if self.rules.either.iter().any(|group| group.contains(&event.key)) {
                self.history.record(record, event);
            }
            return;
        };
        // The official checker looks only at the first record of a `submission_` key.
        let is_skipped = event.key.contains("submission_") && self.history.count(&event.key) > 0;
        if record.fault.is_none() && !is_skipped {
            self.apply_tests(rule, record, event);
        }
        self.check_count(rule.count, record, event);
        if event.key == TENSOR_KEY && !self.tensors.is_empty() {
            self.tick_off_tensor(record, event);
        }
        self.nesting.advance(event);
        self.history.record(record, event);
    }

    fn apply_tests(&mut self, rule: &KeyRule, record: &Record, event: &Event) {
        for test in &rule.tests {
            let holds = match test {
                Test::Sequence(sequence) => self.nesting.allows(*sequence, event),
                other => test::holds(other, event, &self.history),
            };
            if !holds && !self.follows_from_missing_key(test) {
                self.findings.add_at(test.code(), Some(&event.key), record, || {
                    test::describe_breach(test, event, &self.history)
                });
            }
        }
    }

    fn check_count(&mut self, count: Count, record: &Record, event: &Event) {
        let key = event.key.as_str();
        match (count, self.history.of(key)) {
            (Count::Once, Some(earlier)) if earlier.first != event.value => {
                self.findings.add_at(Code::KeyConflict, Some(key), record, || {
                    format!(
                        "`{key}` is {} here, but {} at line {}",
                        brief(&event.value),
                        brief(&earlier.first),
                        earlier.first_line
                    )
                });
            }
            (Count::Once, Some(earlier)) => {
                self.findings.add_at(Code::KeyRepeated, Some(key), record, || {
                    format!("`{key}` repeats line {}", earlier.first_line)
                });
            }
            (Count::Exactly(allowed), _) if self.history.count(key) >= allowed => {
                self.findings.add_at(Code::KeyConflict, Some(key), record, || {
                    format!("`{key}` is logged too often: expected {count}")
                });
            }
            _ => {}
        }
    }

    /// A required key that is never logged is reported once, not at every record that depends on it.
    fn follows_from_missing_key(&self, test: &Test) -> bool {
        let is_missing = |key: &str| {
            let count = self.rules.keys.get(key).map(|rule| rule.count);
            matches!(count, Some(Count::Once | Count::Some)) && self.outline.lacks(key)
        };
        match test {
            Test::After(keys) => keys.iter().any(|key| is_missing(key)),
            Test::Formula(_) => is_missing("global_batch_size"),
            _ => false,
        }
    }

    fn tick_off_tensor(&mut self, record: &Record, event: &Event) {
        let Some(name) = event.metadata.get("tensor") else { return };
        let problem = match name.as_str().and_then(|name| self.tensors.get_mut(name)) {
            None => "is not one of the reference's",
            Some(true) => "is logged again",
            Some(is_logged) => {
                *is_logged = true;
                return;
            }
        };
        self.findings.add_at(Code::TensorsMismatch, Some(TENSOR_KEY), record, || {
            format!("the tensor {} {problem}", brief(name))
        });
    }

    fn is_absent(&self, key: &str) -> bool {
        self.history.count(key) == 0
    }

    fn missing_keys(&self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (key, rule) in &self.rules.keys {
            if self.is_absent(key) && !matches!(rule.count, Count::Any | Count::Exactly(0)) {
                let mut message = format!("`{key}` is not logged: expected {}", rule.count);
                if let Some(similar) = self.similar_logged_key(key) {
                    message += &format!(" (the log has `{similar}`)");
                }
                findings.push(Finding::new(Code::KeyMissing, message).key(key));
            }
        }
        for group in &self.rules.either {
            if group.iter().all(|key| self.is_absent(key)) {
                let message = format!("neither `{}` is logged", group.join("` nor `"));
                findings.push(Finding::new(Code::KeyMissing, message).key(&group[0]));
            }
        }
        findings
    }

    /// A key without a rule that may be a misspelling of this one.
    fn similar_logged_key(&self, key: &str) -> Option<&str> {
        let logged = self.outline.settings.keys().map(String::as_str);
        nearest(key, logged.filter(|logged| !self.rules.keys.contains_key(*logged)))
    }

    fn missing_tensors(&self) -> Option<Finding> {
        if self.is_absent(TENSOR_KEY) {
            return None;
        }
        let missing: Vec<_> = self.tensors.iter().filter(|(_, is_logged)| !**is_logged).collect();
        let (first, _) = missing.first()?;
        let message = format!(
            "{} of the {} tensors are not logged, among them `{first}`",
            missing.len(),
            self.tensors.len()
        );
        Some(Finding::new(Code::TensorsMismatch, message).key(TENSOR_KEY))
    }

    /// The log fails officially if any of these findings is an error.
    pub fn finish(self) -> Vec<Finding> {
        let missing_keys = self.missing_keys();
        let missing_tensors = self.missing_tensors();
        let mut findings = self.findings.into_vec();
        findings.extend(missing_keys);
        findings.extend(missing_tensors);
        if let Some(quality) = self.quality {
            findings.extend(quality.finish().findings);
        }
        findings
    }
}
