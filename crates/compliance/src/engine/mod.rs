//! Applies a round's rules to the events of a log, one at a time.

mod formula;
mod history;
pub(crate) mod quality;
mod sequence;
mod test;

use std::collections::BTreeMap;

use trainmark_mllog::{Event, Record};
use trainmark_rules::{Code, Count, Division, Rules, Test, nearest};

use self::history::History;
use self::quality::Quality;
use self::sequence::Nesting;
use crate::finding::{Finding, Findings, brief};
use crate::outline::Outline;

pub(crate) struct Engine<'a> {
    rules: &'a Rules,
    outline: &'a Outline,
    history: History,
    nesting: Nesting,
    quality: Option<Quality<'a>>,
    tensors: BTreeMap<&'a str, u64>,
    findings: Findings,
}

impl<'a> Engine<'a> {
    pub fn new(rules: &'a Rules, outline: &'a Outline) -> Self {
        Self {
            rules,
            outline,
            history: History::new(outline.division() == Some(Division::Open)),
            nesting: Nesting::default(),
            quality: rules.target.as_ref().map(Quality::new),
            tensors: rules.tensors.iter().map(|name| (name.as_str(), 0)).collect(),
            findings: Findings::default(),
        }
    }

    pub fn observe(&mut self, record: &Record, event: &Event) {
        let key = event.key.as_str();
        if let Some(quality) = &mut self.quality {
            quality.observe(record, event);
        }
        let Some(rule) = self.rules.keys.get(key) else {
            if self.rules.either.iter().flatten().any(|name| name == key) {
                self.history.record(record, event);
            }
            return;
        };
        let earlier = self.history.of(key);
        // The official checker looks only at the first record of a `submission_` key.
        if record.fault.is_none() && !(earlier.is_some() && key.contains("submission_")) {
            for test in &rule.tests {
                let holds = match test {
                    Test::Sequence(sequence) => self.nesting.allows(*sequence, event),
                    other => test::holds(other, event, &self.history),
                };
                if !holds && !self.follows_from_missing_key(test) {
                    let describe = || test::describe_breach(test, event, &self.history);
                    self.findings.add_at(test.code(), Some(key), record, describe);
                }
            }
        }
        match (rule.count, earlier) {
            (Count::Once, Some(earlier)) if earlier.first != event.value => {
                self.findings.add_at(Code::KeyConflict, Some(key), record, || {
                    let (first, now) = (brief(&earlier.first), brief(&event.value));
                    format!("`{key}` is {now} here, but {first} at line {}", earlier.first_line)
                });
            }
            (Count::Once, Some(earlier)) => {
                self.findings.add_at(Code::KeyRepeated, Some(key), record, || {
                    format!("`{key}` repeats line {}", earlier.first_line)
                })
            }
            (Count::Exactly(allowed), _) if self.history.count(key) >= allowed => {
                let describe = || format!("`{key}` is logged too often: expected {}", rule.count);
                self.findings.add_at(Code::KeyConflict, Some(key), record, describe);
            }
            _ => {}
        }
        if key == "weights_initialization" {
            self.count_tensor(record, event);
        }
        self.nesting.advance(event);
        self.history.record(record, event);
    }

    /// A required key that is never logged is reported once, not at every record that depends on it.
    fn follows_from_missing_key(&self, test: &Test) -> bool {
        let missing = |key: &str| {
            let required = self
                .rules
                .keys
                .get(key)
                .is_some_and(|rule| matches!(rule.count, Count::Once | Count::Some));
            required && self.outline.lacks(key)
        };
        match test {
            Test::After(keys) => keys.iter().any(|key| missing(key)),
            Test::Formula(_) => missing("global_batch_size"),
            _ => false,
        }
    }

    fn count_tensor(&mut self, record: &Record, event: &Event) {
        let Some(name) = event.metadata.get("tensor").filter(|_| !self.tensors.is_empty()) else {
            return;
        };
        let problem = match name.as_str().and_then(|name| self.tensors.get_mut(name)) {
            Some(count @ 0) => return *count = 1,
            Some(_) => "is logged again",
            None => "is not one of the reference's",
        };
        let describe = || format!("the tensor {} {problem}", brief(name));
        self.findings.add_at(Code::TensorsMismatch, Some(&event.key), record, describe);
    }

    /// The log fails officially if any of these findings is an error.
    pub fn finish(mut self) -> Vec<Finding> {
        let absent = |key: &str| self.history.count(key) == 0;
        for (key, rule) in &self.rules.keys {
            if absent(key) && !matches!(rule.count, Count::Any | Count::Exactly(0)) {
                let unruled =
                    self.outline.settings.keys().filter(|key| !self.rules.keys.contains_key(*key));
                let similar = nearest(key, unruled.map(String::as_str));
                let hint =
                    similar.map_or(String::new(), |other| format!(" (the log has `{other}`)"));
                let message = format!("`{key}` is not logged: expected {}{hint}", rule.count);
                self.findings.0.push(Finding::new(Code::KeyMissing, message).key(key));
            }
        }
        for group in self.rules.either.iter().filter(|group| group.iter().all(|key| absent(key))) {
            let message = format!("neither `{}` is logged", group.join("` nor `"));
            self.findings.0.push(Finding::new(Code::KeyMissing, message).key(&group[0]));
        }
        let unlogged: Vec<_> = self.tensors.iter().filter(|(_, count)| **count == 0).collect();
        if let Some((first, _)) = unlogged.first().filter(|_| !absent("weights_initialization")) {
            let (count, all) = (unlogged.len(), self.tensors.len());
            let message =
                format!("{count} of the {all} tensors are not logged, among them `{first}`");
            self.findings
                .0
                .push(Finding::new(Code::TensorsMismatch, message).key("weights_initialization"));
        }
        self.findings
            .0
            .extend(self.quality.map(|quality| quality.finish().findings).unwrap_or_default());
        self.findings.0
    }
}
