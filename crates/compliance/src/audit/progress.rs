//! Whether the evaluations of a user's own benchmark show a run that stops at its target.
//!
//! A new definition or trainer is easily wrong in ways that still give a time: a target in the wrong
//! direction, a loop that never breaks, a count of work that is not a total, or a late start.

use trainmark_mllog::{Event, Record, Value};
use trainmark_rules::{Code, Definition};

use crate::Span;
use crate::finding::{Finding, Findings, Mark};

/// The work before the first evaluation is suspect if it took less than this share of the time
/// that it would take at the pace of the rest.
const SUSPECT_PACE: f64 = 0.1;
/// Less time than this is lost in the noise of starting processes.
const MIN_PACED_SECONDS: f64 = 1.0;

pub(super) struct Progress<'a> {
    definition: &'a Definition,
    /// The first evaluation that met the target.
    met: Option<Mark>,
    /// The latest evaluation after that one.
    surplus: Option<Surplus>,
    first: Option<Counted>,
    latest: Option<Counted>,
}

struct Surplus {
    mark: Mark,
    meets_target: bool,
}

/// An evaluation that says how much work has been done.
#[derive(Clone)]
struct Counted {
    work: f64,
    mark: Mark,
}

impl<'a> Progress<'a> {
    pub fn new(definition: &'a Definition) -> Self {
        Self { definition, met: None, surplus: None, first: None, latest: None }
    }

    pub fn observe(&mut self, record: &Record, event: &Event, findings: &mut Findings) {
        if event.key != "eval_accuracy" {
            return;
        }
        let mark = Mark::new(record, event);
        let quality = event.value.as_f64();
        let meets_target = quality.is_some_and(|quality| self.definition.goal.is_met_by(quality));
        if self.met.is_some() {
            self.surplus = Some(Surplus { mark: mark.clone(), meets_target });
        } else if meets_target {
            self.met = Some(mark.clone());
        }

        let Some(key) = &self.definition.work else { return };
        let Some(work) = event.metadata.get(key).and_then(Value::as_f64) else { return };
        if let Some(earlier) = &self.latest
            && work <= earlier.work
        {
            findings.add_at(Code::WorkNotGrowing, Some(key), record, || {
                format!("`{key}` goes from {} to {work}", earlier.work)
            });
        }
        let counted = Counted { work, mark };
        self.first.get_or_insert_with(|| counted.clone());
        self.latest = Some(counted);
    }

    pub fn findings(&self, span: Option<Span>) -> Vec<Finding> {
        let late_start = span.and_then(|span| self.late_start(span));
        late_start.into_iter().chain(self.late_stop()).collect()
    }

    /// Such a log need have no record of training, so only its pace can show a late start.
    fn late_start(&self, span: Span) -> Option<Finding> {
        let first = self.first.as_ref()?;
        let last = self.latest.as_ref()?;
        let pace = last.mark.time.seconds_since(first.mark.time) / (last.work - first.work);
        let expected = pace * first.work;
        let found = first.mark.time.seconds_since(span.start);
        let is_suspect =
            expected.is_finite() && expected > MIN_PACED_SECONDS && found < SUSPECT_PACE * expected;
        if !is_suspect {
            return None;
        }
        let message = format!(
            "training seems to have begun before the clock: this evaluation comes after {found} s, \
             but at the pace of the others its work takes {expected:.1} s"
        );
        let finding = Finding::new(Code::StartedLate, message).key("run_start");
        Some(finding.at_mark(&first.mark).warning_if(true))
    }

    fn late_stop(&self) -> Option<Finding> {
        let line = self.met.as_ref()?.line;
        let Surplus { mark, meets_target } = self.surplus.as_ref()?;
        let message = if *meets_target {
            format!("the target was met in line {line}, but the run went on")
        } else {
            format!("the target was met in line {line}, but the last evaluation misses it")
        };
        Some(Finding::new(Code::StoppedLate, message).at_mark(mark).warning_if(*meets_target))
    }
}
