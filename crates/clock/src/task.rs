//! What is being timed, and the keys under which its log reports that.

use trainmark_rules::{Definition, DefinitionError, Division, Goal, Ruleset};

/// A benchmark as the clock needs to know it: its name, its goal and the keys of its evaluations.
#[derive(Clone, Debug)]
pub struct Task {
    pub(crate) name: String,
    pub(crate) goal: Goal,
    /// The key of an evaluation's record.
    pub(crate) quality_key: String,
    /// The metadata entries of that record which count the work done. In some rounds the
    /// compliance rules and the convergence test each read their own.
    pub(crate) work_keys: Vec<String>,
}

impl Task {
    /// A benchmark of your own, from the text of its definition file.
    pub fn defined_by(text: &str) -> Result<Self, DefinitionError> {
        let definition = Definition::parse(text)?;
        let task = Self::in_ruleset(definition.ruleset(), Division::Open, &definition.name);
        Ok(task.expect("the ruleset of a definition has its target"))
    }

    /// A benchmark of an MLPerf round or another ruleset.
    ///
    /// It is `None` if the ruleset has no target for the benchmark that is a single number.
    ///
    /// ```
    /// use trainmark_clock::{Goal, Task};
    /// use trainmark_rules::{Division, Ruleset};
    ///
    /// let round = Ruleset::named("5.1").unwrap();
    /// let task = Task::in_ruleset(round, Division::Closed, "llama31_8b").unwrap();
    /// assert_eq!(task.goal(), Goal::AtMost(3.3));
    /// assert!(task.counts_work_in("samples_count"));
    /// ```
    pub fn in_ruleset(ruleset: &Ruleset, division: Division, benchmark: &str) -> Option<Self> {
        if !ruleset.lists(benchmark) {
            return None;
        }
        let target = ruleset.rules(Some(division), Some(benchmark), |_| None).target?;
        let mut work_keys = vec![target.progress];
        if let Some(facts) = ruleset.facts(benchmark)
            && !work_keys.contains(&facts.work)
        {
            work_keys.push(facts.work.clone());
        }
        Some(Self {
            name: benchmark.to_owned(),
            goal: target.range.goal()?,
            quality_key: target.key,
            work_keys,
        })
    }

    /// The same task with another threshold, in the same direction.
    ///
    /// The checks still hold the log to the ruleset's own.
    #[must_use]
    pub fn with_threshold(self, threshold: f64) -> Self {
        let goal = match self.goal {
            Goal::AtLeast(_) => Goal::AtLeast(threshold),
            Goal::AtMost(_) => Goal::AtMost(threshold),
        };
        Self { goal, ..self }
    }

    /// The quality that ends a run.
    pub fn goal(&self) -> Goal {
        self.goal
    }

    /// Whether evaluations state their work under this key, such as `epoch_num` or `samples_count`.
    pub fn counts_work_in(&self, key: &str) -> bool {
        self.work_keys.iter().any(|known| known == key)
    }
}
