//! Whether the evaluations of a user's own benchmark show a run that stops at its target.
//!
//! A new definition or trainer is easily wrong in ways that still give a time: a target in the wrong
//! direction, a loop that never breaks, or a count of work that is not a total.

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::{Code, Definition};

use crate::finding::{Finding, Findings, Mark};

pub(super) struct Progress<'a> {
    definition: &'a Definition,
    /// The first evaluation that met the target.
    met: Option<Mark>,
    /// The latest evaluation after that one.
    surplus: Option<Surplus>,
    work: Option<f64>,
}

struct Surplus {
    mark: Mark,
    meets_target: bool,
}

impl<'a> Progress<'a> {
    pub fn new(definition: &'a Definition) -> Self {
        Self { definition, met: None, surplus: None, work: None }
    }

    pub fn observe(&mut self, record: &Record, evaluation: &Event, findings: &mut Findings) {
        let quality = evaluation.value.as_f64();
        let meets_target = quality.is_some_and(|quality| self.definition.goal.is_met_by(quality));
        if self.met.is_some() {
            self.surplus = Some(Surplus { mark: Mark::new(record, evaluation), meets_target });
        } else if meets_target {
            self.met = Some(Mark::new(record, evaluation));
        }

        let Some(key) = &self.definition.work else { return };
        let work = evaluation.metadata.get(key).and_then(Value::as_f64);
        if let (Some(earlier), Some(now)) = (self.work, work)
            && now <= earlier
        {
            findings.add_at(Code::WorkNotGrowing, Some(key), record, || {
                format!("`{key}` goes from {earlier} to {now}")
            });
        }
        self.work = work;
    }

    pub fn finish(self) -> Option<Finding> {
        let line = self.met?.line;
        let Surplus { mark, meets_target } = self.surplus?;
        let message = if meets_target {
            format!("the target was met in line {line}, but the run went on")
        } else {
            format!("the target was met in line {line}, but the last evaluation misses it")
        };
        Some(Finding::new(Code::StoppedLate, message).at_mark(&mark).warning_if(meets_target))
    }
}
