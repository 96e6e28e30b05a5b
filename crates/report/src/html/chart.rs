//! Axes, and marks on them.

use maud::{Markup, html};

const WIDTH: f64 = 360.0;
const HEIGHT: f64 = 220.0;
/// The plot's edges, in the SVG's units, which count from the top left.
const LEFT: f64 = 48.0;
const RIGHT: f64 = 346.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 184.0;
/// About how many ticks an axis has, and how many at most.
const TICKS: f64 = 4.0;
const MAX_TICKS: u32 = 12;
/// Larger values are no measurements, and their differences could overflow.
const MAX_MAGNITUDE: f64 = 1e100;

/// A place in the units of the data.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub x: f64,
    pub y: f64,
}

#[derive(Clone, Copy)]
pub(super) struct Axis<'a> {
    title: &'a str,
    low: f64,
    high: f64,
    step: f64,
}

struct Tick {
    value: f64,
    label: String,
}

impl<'a> Axis<'a> {
    /// Covers the values, with ticks at 1, 2 or 5 times a power of ten. An empty title hides them.
    pub fn over(title: &'a str, values: impl IntoIterator<Item = f64>) -> Self {
        let values: Vec<_> = values.into_iter().filter(|it| it.abs() < MAX_MAGNITUDE).collect();
        let lowest = values.iter().copied().reduce(f64::min).unwrap_or(0.0);
        let highest = values.iter().copied().reduce(f64::max).unwrap_or(1.0);
        let margin = (0.04 * (highest - lowest)).max(1e-3 * highest.abs()).max(1e-9);
        let low = if lowest == 0.0 { 0.0 } else { lowest - margin };
        let high = highest + margin;

        let rough_step = (high - low) / TICKS;
        let power = 10_f64.powf(rough_step.log10().floor());
        let mut steps = [1.0, 2.0, 5.0].into_iter().map(|digit| digit * power);
        let step = steps.find(|&step| step >= 0.8 * rough_step).unwrap_or(10.0 * power);
        Self { title, low, high, step }
    }

    fn ticks(self) -> Vec<Tick> {
        if self.title.is_empty() {
            return Vec::new();
        }
        let first = (self.low / self.step).ceil();
        let values = (0..MAX_TICKS).map(|index| (first + f64::from(index)) * self.step);
        let shown = values.filter(|&value| value <= self.high);
        shown.map(|value| Tick { value, label: self.label(value) }).collect()
    }

    fn label(self, value: f64) -> String {
        if value == 0.0 {
            return "0".to_owned();
        }
        let mut prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "k")].into_iter();
        let (unit, suffix) =
            prefixes.find(|(unit, _)| self.high >= 2.0 * unit).unwrap_or((1.0, ""));
        let decimals = (-(self.step / unit).log10().floor()).clamp(0.0, 9.0) as usize;
        format!("{:.decimals$}{suffix}", value / unit)
    }

    /// Where a value lies between two edges, to a tenth of a unit.
    fn place(self, value: f64, from: f64, to: f64) -> f64 {
        let share = ((value - self.low) / (self.high - self.low)).clamp(0.0, 1.0);
        (10.0 * (from + (to - from) * share)).round() / 10.0
    }
}

pub(super) struct Chart<'a> {
    pub x: Axis<'a>,
    pub y: Axis<'a>,
}

impl Chart<'_> {
    fn across(&self, x: f64) -> f64 {
        self.x.place(x, LEFT, RIGHT)
    }

    fn down(&self, y: f64) -> f64 {
        self.y.place(y, BOTTOM, TOP)
    }

    pub fn curve(&self, class: &str, name: &str, points: &[Point]) -> Markup {
        let place = |point: &Point| format!("{},{} ", self.across(point.x), self.down(point.y));
        let places: String = points.iter().map(place).collect();
        html! {
            polyline class=(class) points=(places) { title { (name) } }
            @if let Some(&last) = points.last() {
                (self.dot(class, name, last, 2.0))
            }
        }
    }

    pub fn dot(&self, class: &str, name: &str, centre: Point, radius: f64) -> Markup {
        html! {
            circle class=(class) cx=(self.across(centre.x)) cy=(self.down(centre.y)) r=(radius) {
                title { (name) }
            }
        }
    }

    /// A line between two points, such as the ends of an interval.
    pub fn whisker(&self, from: Point, to: Point) -> Markup {
        html! {
            line x1=(self.across(from.x)) x2=(self.across(to.x)) y1=(self.down(from.y)) y2=(self.down(to.y)) {}
        }
    }

    /// A rectangle between two corners. An infinite one lies on the plot's edge.
    pub fn area(&self, class: &str, name: &str, bottom_left: Point, top_right: Point) -> Markup {
        let x = self.across(bottom_left.x);
        let y = self.down(top_right.y);
        let width = format!("{:.1}", (self.across(top_right.x) - x).max(0.0));
        let height = format!("{:.1}", (self.down(bottom_left.y) - y).max(0.0));
        html! {
            rect class=(class) x=(x) y=(y) width=(width) height=(height) { title { (name) } }
        }
    }

    /// A named line across the plot. The name goes below it where there is no room above.
    pub fn level(&self, class: &str, name: &str, value: f64) -> Markup {
        let y = self.down(value);
        let label_y = if y < TOP + 14.0 { y + 12.0 } else { y - 4.0 };
        html! {
            line class=(class) x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
            text.label x=(LEFT + 4.0) y=(format!("{label_y:.1}")) { (name) }
        }
    }

    pub fn figure(&self, caption: &str, remark: &str, marks: Markup) -> Markup {
        html! {
            figure {
                figcaption { (caption) }
                svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } role="img" aria-label=(caption) {
                    (self.axes())
                    (marks)
                }
                @if !remark.is_empty() {
                    p { (remark) }
                }
            }
        }
    }

    fn axes(&self) -> Markup {
        let beside_y_axis = format!("translate(10 {}) rotate(-90)", (TOP + BOTTOM) / 2.0);
        html! {
            @for tick in self.y.ticks() {
                @let y = self.down(tick.value);
                line.grid x1=(LEFT) x2=(RIGHT) y1=(y) y2=(y) {}
                text x=(LEFT - 4.0) y=(y) dy="3" text-anchor="end" { (tick.label) }
            }
            @for tick in self.x.ticks() {
                @let x = self.across(tick.value);
                text x=(x) y=(BOTTOM + 14.0) text-anchor="middle" { (tick.label) }
            }
            line.axis x1=(LEFT) x2=(RIGHT) y1=(BOTTOM) y2=(BOTTOM) {}
            text x=((LEFT + RIGHT) / 2.0) y=(BOTTOM + 30.0) text-anchor="middle" { (self.x.title) }
            text transform=(beside_y_axis) text-anchor="middle" { (self.y.title) }
        }
    }
}
