//! One benchmark: a ranked chart, time against the number of accelerators, and each set's runs.

use std::collections::{BTreeMap, BTreeSet};

use maud::{Markup, html};
use trainmark_results::{Board, Placing};

use super::axis::Axis;
use super::chart::{Chart, Point};
use super::paths::Paths;
use super::{set, tag, verdict};
use crate::rank_words::{board_task, board_title, remarks, scaling, time_unit};
use crate::units::{TimeUnit, count, four_digits};
use crate::words::{hardware, plural};

/// With more sets than this on a page, each starts folded.
const MAX_OPEN_SETS: usize = 4;

/// What the boards of one page share.
pub(super) struct Page<'a> {
    pub paths: Paths,
    /// The accelerator models that have a colour of their own.
    pub coloured: Vec<&'a str>,
    pub sets: usize,
    pub shows_round: bool,
}

impl Page<'_> {
    fn colour_of(&self, model: Option<&str>) -> String {
        match self.coloured.iter().position(|&known| Some(known) == model) {
            Some(index) => format!("colour-{index}"),
            None => "colour-other".to_owned(),
        }
    }

    fn class_of(&self, placing: &Placing) -> String {
        if placing.is_mine { "mine".to_owned() } else { self.colour_of(placing.set.accelerator()) }
    }
}

/// The id of a set's `details`. Whatever else shows the set names it in `data-set`, and is
/// filtered with its row.
pub(super) fn set_id(board: usize, placing: usize) -> String {
    format!("set-{board}-{placing}")
}

pub(super) fn section(index: usize, board: &Board, page: &Page) -> Markup {
    let is_open = page.sets <= MAX_OPEN_SETS;
    let sets = html! {
        @for (position, placing) in board.placings.iter().enumerate() {
            @let id = set_id(index, position);
            details.set id=(id) data-set=(id) open[is_open] { (set::section(placing.set, &page.paths)) }
        }
    };
    html! {
        section.board id={ "board-" (index) } {
            h2 { (board_title(board)) }
            p.faint { (board_task(board)) }
            div.standings {
                (table(index, board, page))
                (scaling_chart(index, board, page))
            }
            @if is_open {
                (sets)
            } @else {
                details { summary { "Runs and findings of " (plural(board.placings.len(), "set")) } (sets) }
            }
        }
    }
}

/// Which columns a board has values for.
struct Columns<'a> {
    unit: TimeUnit,
    /// The axis of the ranked chart, which takes two times.
    axis: Option<Axis<'a>>,
    has_cost: bool,
}

fn table(index: usize, board: &Board, page: &Page) -> Markup {
    let unit = time_unit(board);
    let minutes = board.placings.iter().filter_map(|placing| placing.minutes());
    let times: Vec<_> = minutes.map(|minutes| minutes * unit.per_minute).collect();
    let columns = Columns {
        unit,
        axis: (times.len() > 1).then(|| Axis::logarithmic(unit.name, times)),
        has_cost: board.placings.iter().any(|placing| placing.accelerator_minutes().is_some()),
    };
    html! {
        table.ranked {
            thead {
                tr {
                    th.rank.number { button { "#" } }
                    th.system { button { "System" } }
                    th.time.number { button { (unit.name) } }
                    @if let Some(axis) = columns.axis { th.track { (axis.ruler()) } }
                    @if columns.has_cost {
                        th.wide.number { button title="accelerator-minutes" { "Accel.-" br; "minutes" } }
                        th.wide.number { button { "Scaling" } }
                    }
                    th.verdict { button { "Check" } }
                }
            }
            tbody {
                @for (position, placing) in board.placings.iter().enumerate() {
                    (row(&set_id(index, position), board, placing, &columns, page))
                }
            }
        }
    }
}

fn row(id: &str, board: &Board, placing: &Placing, columns: &Columns, page: &Page) -> Markup {
    let set = placing.set;
    let minutes = placing.minutes();
    let cost = placing.accelerator_minutes();
    html! {
        tr class=(page.class_of(placing)) data-row=(id) data-benchmark=(board.benchmark)
            data-org=(set.organisation()) data-accelerator=[set.accelerator()] data-count=[set.accelerators()] {
            td.rank.number data-value=[placing.rank.ok()] {
                @match placing.rank { Ok(rank) => (rank), Err(_) => "–" }
            }
            td.system {
                a href={ "#" (id) } { (set.organisation()) ", " (set.system_name()) }
                small {
                    (hardware(set))
                    @if set.system.is_none() { " · " (page.paths.short(&set.path)) }
                    @if page.shows_round && !placing.is_mine { " · " (set.ruleset.title()) }
                    @for remark in remarks(placing) { (tag(&remark)) }
                }
            }
            td.time.number data-value=[minutes] {
                (minutes.map_or("no score".to_owned(), |minutes| columns.unit.number(minutes)))
            }
            @if let Some(axis) = columns.axis {
                td.track { @if let Some(minutes) = minutes { (axis.pin(minutes * columns.unit.per_minute)) } }
            }
            @if columns.has_cost {
                td.wide.number data-value=[cost] { (cost.map(count).unwrap_or_default()) }
                td.wide.number data-value=[placing.scaling.map(|it| it.efficiency)] {
                    (scaling(placing).unwrap_or_default())
                }
            }
            td.verdict { (verdict(set.passes())) }
        }
    }
}

/// A ranked set on the chart of scaling.
struct Mark<'a> {
    id: String,
    placing: &'a Placing<'a>,
    point: Point,
}

/// It takes at least two numbers of accelerators.
fn scaling_chart(index: usize, board: &Board, page: &Page) -> Markup {
    let unit = time_unit(board);
    let mut marks = Vec::new();
    for (position, placing) in board.placings.iter().enumerate() {
        if let (Ok(_), Some(accelerators @ 1..), Some(minutes)) =
            (placing.rank, placing.set.accelerators(), placing.minutes())
        {
            let point = Point { x: accelerators as f64, y: minutes * unit.per_minute };
            marks.push(Mark { id: set_id(index, position), placing, point });
        }
    }
    if marks.iter().all(|mark| mark.point.x == marks[0].point.x) {
        return html! {};
    }
    let time_title = format!("time to train, {}", unit.name);
    let chart = Chart {
        x: Axis::of_counts("accelerators", marks.iter().map(|mark| mark.point.x)),
        y: Axis::logarithmic(&time_title, marks.iter().map(|mark| mark.point.y)),
    };
    let drawn = html! {
        (series(&chart, &marks, page))
        @for Mark { id, placing, point } in &marks {
            @let set = placing.set;
            @let time = format!("{} {}", four_digits(point.y), unit.symbol);
            @let name = format!("{}, {}; {}: {time}", set.organisation(), set.system_name(), hardware(set));
            g data-set=(id) { (chart.dot(&page.class_of(placing), &name, *point, 3.5)) }
        }
    };
    let remark =
        "Both axes are logarithmic. A line joins one submitter's systems of one accelerator.";
    html! {
        div.scaling {
            (chart.figure("Time against accelerators", remark, drawn))
            (legend(&marks, page))
        }
    }
}

/// A line's stretches are drawn one by one, so that each goes when a filter takes one of its ends.
fn series(chart: &Chart, marks: &[Mark], page: &Page) -> Markup {
    let mut fastest_of_each_size = BTreeMap::<String, BTreeMap<u64, &Mark>>::new();
    for mark in marks {
        if let Some(series) = mark.placing.series() {
            fastest_of_each_size
                .entry(series)
                .or_default()
                .entry(mark.point.x as u64)
                .or_insert(mark);
        }
    }
    html! {
        @for sizes in fastest_of_each_size.values() {
            @for (from, to) in sizes.values().zip(sizes.values().skip(1)) {
                g class={ "series " (page.class_of(from.placing)) } data-set={ (from.id) " " (to.id) } {
                    (chart.whisker(from.point, to.point))
                }
            }
        }
    }
}

fn legend(marks: &[Mark], page: &Page) -> Markup {
    let published = marks.iter().filter(|mark| !mark.placing.is_mine);
    let models: BTreeSet<_> = published.map(|mark| mark.placing.set.accelerator()).collect();
    let is_coloured = |model: &Option<&str>| model.is_some_and(|it| page.coloured.contains(&it));
    html! {
        p.legend {
            @for &model in models.iter().filter(|model| is_coloured(model)) {
                span class=(page.colour_of(model)) { (model.unwrap_or_default()) } " "
            }
            @if !models.iter().all(is_coloured) { span.colour-other { "others" } " " }
            @if marks.iter().any(|mark| mark.placing.is_mine) { span.mine { "yours, unverified" } }
        }
    }
}
