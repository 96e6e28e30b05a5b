//! A run's evaluations, for drawing.

use trainmark_mllog::{Event, Timestamp, Value};
use trainmark_rules::Target;

use crate::Span;

/// Beyond this many, every other point is dropped, so that no log can fill memory with them.
const MAX_POINTS: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// Since `run_start`.
    pub minutes: f64,
    /// Epochs or samples, as logged.
    pub work: Option<f64>,
    pub quality: f64,
}

/// Of a quality with several parts, the first.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Curve {
    pub target: Option<f64>,
    /// Evenly thinned if there are many; the last is always there.
    pub evaluations: Vec<Evaluation>,
}

pub(crate) struct CurveReader {
    goal: Target,
    points: Vec<(Timestamp, Option<f64>, f64)>,
    seen: u64,
    stride: u64,
    last_is_extra: bool,
}

impl CurveReader {
    pub fn new(goal: Option<&Target>) -> Self {
        Self {
            goal: goal.cloned().unwrap_or_default(),
            points: Vec::new(),
            seen: 0,
            stride: 1,
            last_is_extra: false,
        }
    }

    fn quality(&self, event: &Event) -> Option<f64> {
        match self.goal.metrics.first() {
            None => event.value.as_f64(),
            Some((name, _)) if !self.goal.one_record_per_metric => event.value.get(name)?.as_f64(),
            Some((name, _)) => event
                .value
                .as_f64()
                .filter(|_| event.metadata.get("metric").and_then(Value::as_str) == Some(name)),
        }
    }

    pub fn observe(&mut self, event: &Event) {
        let quality = (event.key == self.goal.key).then(|| self.quality(event)).flatten();
        let Some(quality) = quality.filter(|quality| quality.is_finite()) else { return };
        if self.last_is_extra {
            self.points.pop();
        }
        if self.points.len() == MAX_POINTS {
            self.points = self.points.iter().copied().step_by(2).collect();
            self.stride *= 2;
        }
        let work = event.metadata.get(&self.goal.progress).and_then(Value::as_f64);
        self.points.push((event.time, work.filter(|work| work.is_finite()), quality));
        self.last_is_extra = !self.seen.is_multiple_of(self.stride);
        self.seen += 1;
    }

    pub fn finish(self, start: Option<Timestamp>, batch_size: Option<f64>) -> Curve {
        let range =
            self.goal.metrics.first().map(|&(_, range)| range).or(self.goal.range_at(batch_size));
        let evaluation = |(stop, work, quality)| {
            let minutes = Span { start: start?, stop }.minutes();
            minutes.is_finite().then_some(Evaluation { minutes, work, quality })
        };
        Curve {
            target: range.and_then(|range| range.threshold()),
            evaluations: self.points.into_iter().filter_map(evaluation).collect(),
        }
    }
}
