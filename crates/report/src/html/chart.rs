//! Marks on two axes, as SVG.

use maud::{Markup, html};

use super::axis::Axis;

const WIDTH: f64 = 360.0;
const HEIGHT: f64 = 220.0;
/// The plot's edges, in the SVG's units, which count from the top left.
const LEFT: f64 = 48.0;
const RIGHT: f64 = 346.0;
const TOP: f64 = 8.0;
const BOTTOM: f64 = 184.0;

/// A place in the units of the data.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub x: f64,
    pub y: f64,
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

    /// Words at the left edge, just above a height.
    pub fn caption_above(&self, text: &str, value: f64) -> Markup {
        html! { text.label x=(LEFT + 4.0) y=(format!("{:.1}", self.down(value) - 9.0)) { (text) } }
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
