//! A group of rules as a round's file states it, and how groups lie over one another.

use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use serde::de::Error;

use crate::braces::expand;
use crate::{Constant, Count, Definition, KeyRule, Target, Test};

/// Everything that is asked of one log.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Rules {
    /// The rule of each key that has one.
    pub keys: BTreeMap<String, KeyRule>,
    /// Groups of keys of which one has to occur.
    pub either: Vec<Vec<String>>,
    /// The quality to reach. Round 0.6 has none.
    pub target: Option<Target>,
    /// The names that `weights_initialization` has to log, each once. Empty if it need not.
    pub tensors: BTreeSet<String>,
}

impl Rules {
    /// A user's own benchmark needs only a start, evaluations and a stop.
    pub(crate) fn of_definition(definition: &Definition) -> Self {
        let target = Target::of_definition(definition);
        let after_start = Test::After(vec!["run_start".to_owned()]);
        let has_status = Test::Metadata(vec!["status".to_owned()]);
        let own_name = Test::Equals(Constant::Text(definition.name.clone()));
        let mut evaluation_tests = Vec::new();
        if let Some(work) = &definition.work {
            evaluation_tests.push(Test::Metadata(vec![work.clone()]));
        }
        let keys = [
            ("run_start", KeyRule { count: Count::Once, tests: Vec::new() }),
            (&target.key, KeyRule { count: Count::Some, tests: evaluation_tests }),
            ("run_stop", KeyRule { count: Count::Once, tests: vec![after_start, has_status] }),
            ("submission_benchmark", KeyRule { count: Count::Any, tests: vec![own_name] }),
        ];
        Self {
            keys: keys.into_iter().map(|(key, rule)| (key.to_owned(), rule)).collect(),
            target: Some(target),
            ..Self::default()
        }
    }
}

/// What a round changes in one group of rules. Names may use braces.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Change {
    /// Starts from a copy of another group, such as `closed.gpt3`.
    pub like: Option<String>,
    drop: Vec<String>,
    once: Vec<String>,
    positive: Vec<String>,
    not_negative: Vec<String>,
    fixed: BTreeMap<String, Constant>,
    keys: BTreeMap<String, KeyRule>,
    /// The fields of the target that change.
    target: toml::Table,
    tensors: Option<Vec<String>>,
    /// Further rules, by the key and the value that call for them.
    when: BTreeMap<String, BTreeMap<String, Change>>,
}

/// A group of rules with all changes up to some round applied.
#[derive(Clone, Debug, Default)]
pub(crate) struct Section {
    /// `None` lifts the rule that a more general group has for the key.
    keys: BTreeMap<String, Option<KeyRule>>,
    target_fields: toml::Table,
    target: Option<Target>,
    tensors: Vec<String>,
    when: BTreeMap<(String, String), Section>,
}

impl Change {
    /// Each pattern of keys with its new rule, or `None` where the rule is dropped.
    fn key_rules(&self) -> Vec<(&str, Option<KeyRule>)> {
        let once = |tests| Some(KeyRule { count: Count::Once, tests });
        let lists = [
            (&self.drop, None),
            (&self.once, once(vec![])),
            (&self.positive, once(vec![Test::Above(0.0)])),
            (&self.not_negative, once(vec![Test::AtLeast(0.0)])),
        ];
        let mut rules = Vec::new();
        for (patterns, rule) in lists {
            for pattern in patterns {
                rules.push((pattern.as_str(), rule.clone()));
            }
        }
        for (pattern, value) in &self.fixed {
            rules.push((pattern, once(vec![Test::Equals(value.clone())])));
        }
        for (pattern, rule) in &self.keys {
            rules.push((pattern, Some(rule.clone())));
        }
        rules
    }
}

impl Section {
    pub fn apply(&mut self, change: &Change) -> Result<(), toml::de::Error> {
        let mut seen = BTreeSet::new();
        for (pattern, rule) in change.key_rules() {
            for key in expand(pattern) {
                if !seen.insert(key.clone()) {
                    return Err(Error::custom(format!("`{key}` is stated twice in one section")));
                }
                self.keys.insert(key, rule.clone());
            }
        }
        if change.target.contains_key("range") {
            self.target_fields.remove("large_batch");
        }
        if !change.target.is_empty() {
            self.target_fields.extend(change.target.clone());
            self.target = Some(self.target_fields.clone().try_into()?);
        }
        if let Some(tensors) = &change.tensors {
            self.tensors.clone_from(tensors);
        }
        for (key, cases) in &change.when {
            for (value, change) in cases {
                self.when.entry((key.clone(), value.clone())).or_default().apply(change)?;
            }
        }
        Ok(())
    }

    /// Puts this group's rules in place of those that `rules` has for the same keys.
    pub fn lay_over<'a>(&self, rules: &mut Rules, logged: &impl Fn(&str) -> Option<&'a str>) {
        for (key, rule) in &self.keys {
            match rule {
                Some(rule) => rules.keys.insert(key.clone(), rule.clone()),
                None => rules.keys.remove(key),
            };
        }
        if let Some(target) = &self.target {
            if !target.one_record_per_metric {
                rules.keys.insert(target.key.clone(), self.evaluation_rule(target));
            }
            rules.target = Some(target.clone());
        }
        if !self.tensors.is_empty() {
            rules.tensors = self.tensors.iter().flat_map(|pattern| expand(pattern)).collect();
            let tests = vec![Test::Metadata(vec!["tensor".to_owned()])];
            let rule = KeyRule { count: Count::Some, tests };
            rules.keys.insert("weights_initialization".to_owned(), rule);
        }
        for ((key, value), section) in &self.when {
            if logged(key) == Some(value) {
                section.lay_over(rules, logged);
            }
        }
    }

    /// An evaluation says how far training has come, and has every metric of the target.
    fn evaluation_rule(&self, target: &Target) -> KeyRule {
        let mut tests = vec![Test::Metadata(vec![target.progress.clone()])];
        if let Some(Some(stated)) = self.keys.get(&target.key) {
            tests.extend_from_slice(&stated.tests);
        }
        if !target.metrics.is_empty() {
            tests
                .push(Test::Members(target.metrics.iter().map(|(name, _)| name.clone()).collect()));
        }
        KeyRule { count: Count::Some, tests }
    }

    /// The keys and values that call for further rules.
    pub fn cases(&self) -> impl Iterator<Item = (&str, &str)> {
        self.when.keys().map(|(key, value)| (key.as_str(), value.as_str()))
    }
}
