//! Axes, and marks on them.

use maud::{Markup, html};

const SIZE: [f64; 2] = [360.0, 220.0];
/// The plot's left and right edges, and its bottom and top.
const EDGES: [[f64; 2]; 2] = [[48.0, 346.0], [184.0, 8.0]];
const TICKS: f64 = 4.0;

#[derive(Clone, Copy)]
pub(super) struct Axis<'a> {
    title: &'a str,
    low: f64,
    high: f64,
    step: f64,
}

impl<'a> Axis<'a> {
    /// Covers the values, with ticks at 1, 2 or 5 times a power of ten. An empty title hides them.
    pub fn over(title: &'a str, values: impl IntoIterator<Item = f64>) -> Self {
        let sane = values.into_iter().filter(|value| value.abs() < 1e100);
        let (low, high) =
            sane.fold((f64::MAX, f64::MIN), |(low, high), value| (low.min(value), high.max(value)));
        let (low, high) = if low > high { (0.0, 1.0) } else { (low, high) };
        let margin = (0.04 * (high - low)).max(1e-3 * high.abs()).max(1e-9);
        let (low, high) = (if low == 0.0 { 0.0 } else { low - margin }, high + margin);
        let rough = (high - low) / TICKS;
        let power = 10_f64.powf(rough.log10().floor());
        let step = [1.0, 2.0, 5.0]
            .into_iter()
            .map(|digit| digit * power)
            .find(|&step| step >= 0.8 * rough);
        Self { title, low, high, step: step.unwrap_or(10.0 * power) }
    }

    fn ticks(self) -> impl Iterator<Item = (f64, String)> {
        let (unit, suffix) = [(1e9, "G"), (1e6, "M"), (1e3, "k")]
            .into_iter()
            .find(|(unit, _)| self.high >= 2.0 * unit)
            .unwrap_or((1.0, ""));
        let decimals = (-(self.step / unit).log10().floor()).clamp(0.0, 9.0) as usize;
        let first = (self.low / self.step).ceil();
        (0..12)
            .map(move |index| (first + f64::from(index)) * self.step)
            .filter(move |&value| value <= self.high && !self.title.is_empty())
            .map(move |value| {
                (
                    value,
                    if value == 0.0 {
                        "0".to_owned()
                    } else {
                        format!("{:.decimals$}{suffix}", value / unit)
                    },
                )
            })
    }
}

pub(super) struct Chart<'a>(pub [Axis<'a>; 2]);

impl Chart<'_> {
    fn place(&self, axis: usize, value: f64) -> f64 {
        let (Axis { low, high, .. }, [from, to]) = (self.0[axis], EDGES[axis]);
        (10.0 * (from + (to - from) * ((value - low) / (high - low)).clamp(0.0, 1.0))).round()
            / 10.0
    }

    pub fn curve(&self, class: &str, name: &str, points: &[[f64; 2]]) -> Markup {
        let places =
            points.iter().map(|&[x, y]| format!("{},{} ", self.place(0, x), self.place(1, y)));
        html! {
            polyline class=(class) points=(places.collect::<String>()) { title { (name) } }
            @if let Some(&last) = points.last() { (self.dot(class, name, last, 2.0)) }
        }
    }

    pub fn dot(&self, class: &str, name: &str, [x, y]: [f64; 2], radius: f64) -> Markup {
        html! { circle class=(class) cx=(self.place(0, x)) cy=(self.place(1, y)) r=(radius) { title { (name) } } }
    }

    /// Between two corners; an infinite one lies on the plot's edge.
    pub fn area(
        &self,
        class: &str,
        name: &str,
        [left, bottom]: [f64; 2],
        [right, top]: [f64; 2],
    ) -> Markup {
        let (x, y) = (self.place(0, left), self.place(1, top));
        let [width, height] = [self.place(0, right) - x, self.place(1, bottom) - y]
            .map(|length| format!("{:.1}", length.max(0.0)));
        html! { rect class=(class) x=(x) y=(y) width=(width) height=(height) { title { (name) } } }
    }

    /// A named line across the plot.
    pub fn level(&self, class: &str, name: &str, value: f64) -> Markup {
        let ([left, right], y) = (EDGES[0], self.place(1, value));
        let label = if y < 22.0 { y + 12.0 } else { y - 4.0 };
        html! { line class=(class) x1=(left) x2=(right) y1=(y) y2=(y) {} text.label x=(left + 4.0) y=(format!("{label:.1}")) { (name) } }
    }

    pub fn figure(&self, caption: &str, remark: &str, marks: Markup) -> Markup {
        let ([[left, right], [bottom, top]], [x, y]) = (EDGES, self.0);
        html! {
            figure {
                figcaption { (caption) }
                svg viewBox={ "0 0 " (SIZE[0]) " " (SIZE[1]) } role="img" aria-label=(caption) {
                    @for (value, label) in y.ticks() {
                        line.grid x1=(left) x2=(right) y1=(self.place(1, value)) y2=(self.place(1, value)) {}
                        text x=(left - 4.0) y=(self.place(1, value)) dy="3" text-anchor="end" { (label) }
                    }
                    @for (value, label) in x.ticks() {
                        text x=(self.place(0, value)) y=(bottom + 14.0) text-anchor="middle" { (label) }
                    }
                    line.axis x1=(left) x2=(right) y1=(bottom) y2=(bottom) {}
                    text x=((left + right) / 2.0) y=(bottom + 30.0) text-anchor="middle" { (x.title) }
                    text transform={ "translate(10 " ((top + bottom) / 2.0) ") rotate(-90)" } text-anchor="middle" { (y.title) }
                    (marks)
                }
                @if !remark.is_empty() { p { (remark) } }
            }
        }
    }
}
