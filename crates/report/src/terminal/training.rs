//! What is said of a run before it starts, while it goes on, and when it ends.

use std::time::Duration;

use trainmark_rules::About;

use crate::units::{amount, four_digits, rate, time};
use crate::words::{duration, target};

/// A time to train in the unit that fits, such as `1.389 s` or `121.1 min`.
pub fn time_to_train(minutes: f64) -> String {
    duration(minutes)
}

/// Such as `AUC of at least 0.775 (higher is better)`.
pub fn target_in_words(about: &About, threshold: f64) -> String {
    target(about, Some(threshold))
}

/// Where a run stands.
pub struct RunState<'a> {
    /// Its benchmark.
    pub about: &'a About,
    /// The quality that ends it.
    pub target: f64,
    /// That of its latest evaluation.
    pub quality: Option<f64>,
    /// The updates made.
    pub steps: u64,
    /// The samples trained on.
    pub samples: u64,
    /// The time on the clock.
    pub elapsed: Duration,
    /// The updates that such a run usually needs, if that is known.
    pub expected_steps: Option<u64>,
    /// The updates after which it gives up.
    pub total_steps: u64,
}

impl RunState<'_> {
    /// The updates by which the run should end. One that takes longer than usual has only its limit.
    pub fn horizon(&self) -> u64 {
        self.expected_steps.filter(|&expected| self.steps < expected).unwrap_or(self.total_steps)
    }

    /// The quality, the target, the time left and the throughput, as far as they fit in so many
    /// columns. The throughput gives way first, and then the metric's name.
    pub fn progress(&self, columns: usize) -> String {
        let quality = self.quality.map_or("-".to_owned(), four_digits);
        let side = if self.about.lower_is_better { "<=" } else { ">=" };
        let mut core = format!("{quality} (target {side} {})", self.target);
        if let Some(left) = self.time_left() {
            core += &format!(", {left}");
        }
        let named = format!("{} {core}", self.about.metric);
        let whole = format!("{named}, {} samples/s", self.throughput());
        [whole, named].into_iter().find(|line| line.chars().count() <= columns).unwrap_or(core)
    }

    /// What a run that met its target achieved.
    pub fn outcome(&self) -> String {
        format!(
            "reached {} {} (target {}) in {}, after {} samples at {} samples/s",
            self.about.metric,
            self.quality.map_or("-".to_owned(), four_digits),
            self.target,
            duration(self.elapsed.as_secs_f64() / 60.0),
            amount(self.samples as f64),
            self.throughput()
        )
    }

    fn throughput(&self) -> String {
        rate(self.samples as f64 / self.elapsed.as_secs_f64().max(1e-3))
    }

    fn time_left(&self) -> Option<String> {
        if self.steps == 0 {
            return None;
        }
        let horizon = self.horizon();
        let step_seconds = self.elapsed.as_secs_f64() / self.steps as f64;
        let seconds = step_seconds * horizon.saturating_sub(self.steps) as f64;
        let bound = if horizon == self.total_steps { "at most" } else { "about" };
        let left = if seconds < 100.0 { format!("{:.0} s", seconds.ceil()) } else { time(seconds) };
        Some(format!("{bound} {left} left"))
    }
}

#[test]
fn progress_keeps_the_quality_and_the_target_and_estimates_the_end() {
    let about = trainmark_rules::Ruleset::named("1.0").unwrap().about("rnnt");
    let mut state = RunState {
        about: &about,
        target: 0.058,
        quality: Some(0.123_44),
        steps: 100,
        samples: 102_400,
        elapsed: Duration::from_secs(50),
        expected_steps: Some(140),
        total_steps: 1000,
    };
    let named = "word error rate 0.1234 (target <= 0.058), about 20 s left";
    assert_eq!(state.progress(100), format!("{named}, 2,050 samples/s"));
    assert_eq!(state.progress(62), named);
    assert_eq!(state.progress(40), "0.1234 (target <= 0.058), about 20 s left");
    state.steps = 200;
    assert!(state.progress(62).ends_with("at most 3.33 min left"));
}
