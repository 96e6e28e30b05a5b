//! A run's evaluations, for drawing.

use trainmark_mllog::{Event, Timestamp, Value};
use trainmark_rules::Target;

use crate::Span;

/// Beyond this many, every other point is dropped, so that no log can fill memory with them.
const MAX_POINTS: usize = 256;

/// One point of a curve.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Evaluation {
    /// Since `run_start`.
    pub minutes: f64,
    /// Epochs or samples, as logged.
    pub work: Option<f64>,
    /// What the evaluation found.
    pub quality: f64,
}

/// How a run's quality moved. Of a quality with several parts, it follows the first.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Curve {
    /// The bound that the quality has to cross.
    pub target: Option<f64>,
    /// Evenly thinned if there are many; the last is always there.
    pub evaluations: Vec<Evaluation>,
}

pub(crate) struct CurveReader {
    goal: Target,
    points: Vec<Point>,
    seen: u64,
    /// One evaluation in this many is kept.
    stride: u64,
    /// Whether the last point is kept only until another comes.
    last_is_extra: bool,
}

#[derive(Clone, Copy)]
struct Point {
    time: Timestamp,
    work: Option<f64>,
    quality: f64,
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
        let Some((name, _)) = self.goal.metrics.first() else { return event.value.as_f64() };
        if !self.goal.one_record_per_metric {
            return event.value.get(name)?.as_f64();
        }
        let is_first_metric = event.metadata.get("metric")?.as_str() == Some(name);
        if is_first_metric { event.value.as_f64() } else { None }
    }

    pub fn observe(&mut self, event: &Event) {
        if event.key != self.goal.key {
            return;
        }
        let Some(quality) = self.quality(event).filter(|quality| quality.is_finite()) else {
            return;
        };
        if self.last_is_extra {
            self.points.pop();
        }
        if self.points.len() == MAX_POINTS {
            self.points = self.points.iter().copied().step_by(2).collect();
            self.stride *= 2;
        }
        let work = event.metadata.get(&self.goal.progress).and_then(Value::as_f64);
        let work = work.filter(|work| work.is_finite());
        self.points.push(Point { time: event.time, work, quality });
        self.last_is_extra = !self.seen.is_multiple_of(self.stride);
        self.seen += 1;
    }

    pub fn finish(self, start: Option<Timestamp>, batch_size: Option<f64>) -> Curve {
        let range =
            self.goal.metrics.first().map(|&(_, range)| range).or(self.goal.range_at(batch_size));
        let evaluation = |Point { time, work, quality }| {
            let minutes = Span { start: start?, stop: time }.minutes();
            minutes.is_finite().then_some(Evaluation { minutes, work, quality })
        };
        Curve {
            target: range.and_then(|range| range.threshold()),
            evaluations: self.points.into_iter().filter_map(evaluation).collect(),
        }
    }
}
