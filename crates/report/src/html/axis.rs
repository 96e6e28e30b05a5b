//! An axis with its ticks, linear or logarithmic.

use maud::{Markup, html};

/// About how many ticks an axis has, and how many at most.
const TICKS: f64 = 4.0;
const MAX_TICKS: usize = 12;
/// A logarithmic axis takes the finest ticks of which it has no more than this.
const MAX_LOGARITHMIC_TICKS: usize = 6;
/// Larger values are no measurements, and their differences could overflow.
const MAX_MAGNITUDE: f64 = 1e100;

#[derive(Clone, Copy)]
pub(super) struct Axis<'a> {
    pub title: &'a str,
    low: f64,
    high: f64,
    scale: Scale,
}

#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Linear,
    Logarithmic,
    /// Logarithmic too, with ticks at powers of two.
    Counts,
}

pub(super) struct Tick {
    pub value: f64,
    pub label: String,
}

fn extremes(values: impl Iterator<Item = f64>) -> Option<[f64; 2]> {
    let usable = values.filter(|value| value.abs() < MAX_MAGNITUDE);
    usable
        .map(|value| [value; 2])
        .reduce(|[low, high], [value, _]| [low.min(value), high.max(value)])
}

impl<'a> Axis<'a> {
    /// Covers the values, with ticks at 1, 2 or 5 times a power of ten. An empty title hides them.
    pub fn over(title: &'a str, values: impl IntoIterator<Item = f64>) -> Self {
        let [lowest, highest] = extremes(values.into_iter()).unwrap_or([0.0, 1.0]);
        let margin = (0.04 * (highest - lowest)).max(1e-3 * highest.abs()).max(1e-9);
        let low = if lowest == 0.0 { 0.0 } else { lowest - margin };
        Self { title, low, high: highest + margin, scale: Scale::Linear }
    }

    /// Covers the positive values, so that equal ratios are equally long.
    pub fn logarithmic(title: &'a str, values: impl IntoIterator<Item = f64>) -> Self {
        let positive = values.into_iter().filter(|&value| value > 1.0 / MAX_MAGNITUDE);
        let [lowest, highest] = extremes(positive).unwrap_or([1.0, 10.0]);
        let margin = (highest / lowest).powf(0.06).max(1.05);
        Self { title, low: lowest / margin, high: highest * margin, scale: Scale::Logarithmic }
    }

    /// A logarithmic axis for numbers of accelerators, which are mostly powers of two.
    pub fn of_counts(title: &'a str, values: impl IntoIterator<Item = f64>) -> Self {
        Self { scale: Scale::Counts, ..Self::logarithmic(title, values) }
    }

    pub fn ticks(self) -> Vec<Tick> {
        if self.title.is_empty() {
            return Vec::new();
        }
        let values = match self.scale {
            Scale::Linear => Vec::new(),
            Scale::Logarithmic => self.round_values(10.0, &[&[1.0, 2.0, 5.0], &[1.0, 3.0], &[1.0]]),
            Scale::Counts => self.round_values(2.0, &[&[1.0]]),
        };
        // Over a short stretch, a logarithmic axis has too few round values of its own.
        if values.len() < 2 {
            return self.even_ticks();
        }
        values.into_iter().map(|value| Tick { value, label: round_label(value) }).collect()
    }

    /// The powers of the base times the first choice of digits that is not too dense, thinned if all are.
    fn round_values(self, base: f64, choices: &[&[f64]]) -> Vec<f64> {
        let exponents = self.low.log(base).floor() as i32..=self.high.log(base).ceil() as i32;
        let mut values = Vec::new();
        for digits in choices {
            values.clear();
            for exponent in exponents.clone() {
                values.extend(digits.iter().map(|digit| digit * base.powi(exponent)));
            }
            values.retain(|value| (self.low..=self.high).contains(value));
            if values.len() <= MAX_LOGARITHMIC_TICKS {
                return values;
            }
        }
        let stride = values.len().div_ceil(MAX_LOGARITHMIC_TICKS);
        values.into_iter().step_by(stride).collect()
    }

    fn even_ticks(self) -> Vec<Tick> {
        let rough_step = (self.high - self.low) / TICKS;
        let power = 10_f64.powf(rough_step.log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power);
        let step = steps.find(|&step| step >= 0.8 * rough_step).unwrap_or(10.0 * power);

        let first = (self.low / step).ceil();
        let values = (0..MAX_TICKS).map(|index| (first + index as f64) * step);
        let shown = values.filter(|&value| value <= self.high);
        shown.map(|value| Tick { value, label: self.even_label(value, step) }).collect()
    }

    fn even_label(self, value: f64, step: f64) -> String {
        if value == 0.0 {
            return "0".to_owned();
        }
        let mut prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter();
        let (unit, suffix) =
            prefixes.find(|(unit, _)| self.high >= 2.0 * unit).unwrap_or((1.0, ""));
        let decimals = (-(step / unit).log10().floor()).clamp(0.0, 9.0) as usize;
        format!("{:.decimals$}{suffix}", value / unit)
    }

    /// Where a value lies between two edges, to a tenth of a unit.
    pub fn place(self, value: f64, from: f64, to: f64) -> f64 {
        let value = value.clamp(self.low, self.high);
        let share = match self.scale {
            Scale::Linear => (value - self.low) / (self.high - self.low),
            _ => (value / self.low).ln() / (self.high / self.low).ln(),
        };
        (10.0 * (from + (to - from) * share)).round() / 10.0
    }

    /// The ticks' labels, for the head of a table's column.
    pub fn ruler(self) -> Markup {
        html! {
            div.ruler {
                @for tick in self.ticks() {
                    span style={ "left: " (self.place(tick.value, 0.0, 100.0)) "%" } { (tick.label) }
                }
            }
        }
    }

    /// A dot at a value, for a cell below the [`ruler`](Self::ruler).
    pub fn pin(self, value: f64) -> Markup {
        html! { div.pin style={ "width: " (self.place(value, 0.0, 100.0)) "%" } {} }
    }
}

/// For a value with one significant digit, or a whole one.
fn round_label(value: f64) -> String {
    let decimals = (-value.log10().floor()).clamp(0.0, 9.0) as usize;
    format!("{value:.decimals$}")
}

#[test]
fn a_logarithmic_axis_has_round_ticks_at_even_ratios() {
    let labels = |axis: Axis| Vec::from_iter(axis.ticks().into_iter().map(|tick| tick.label));
    let wide = Axis::logarithmic("minutes", [0.1, 1000.0]);
    assert_eq!(labels(wide), ["0.1", "1", "10", "100", "1000"]);
    assert_eq!(wide.place(10.0, 0.0, 100.0), 50.0);
    assert_eq!(labels(Axis::logarithmic("minutes", [2.0, 11.0])), ["2", "5", "10"]);
    assert_eq!(
        labels(Axis::of_counts("accelerators", [8.0, 2048.0])),
        ["8", "32", "128", "512", "2048"]
    );
}
