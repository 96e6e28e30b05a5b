//! Self-contained pages. Their charts are made here; the script only filters, sorts and opens.

mod axis;
mod board;
mod chart;
mod compare;
mod figures;
mod findings;
mod paths;
mod probes;
mod round;
mod set;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use trainmark_results::{Filter, Judgement, Ranking, rank};

pub use self::compare::{comparison_page, probe_comparison_page};
pub use self::probes::probe_page;

/// The page may load nothing.
const CONTENT_POLICY: &str =
    "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

/// What fails, a leaderboard for each benchmark, and for each set its charts and findings.
pub fn page(judgement: &Judgement) -> String {
    let sets: Vec<_> = judgement.all_sets().collect();
    round::page(&rank(&sets, &[], &Filter::default()), Some(judgement))
}

/// As [`page`], for the sets of a ranking and without the findings about their packages.
pub fn ranking_page(ranking: &Ranking) -> String {
    round::page(ranking, None)
}

fn document(title: &str, body: Markup) -> String {
    let page = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content=(CONTENT_POLICY);
                title { (title) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body { (body) }
        }
    };
    page.into_string()
}

fn tag(text: &str) -> Markup {
    html! { " " span.tag { (text) } }
}

fn verdict(passes: bool) -> Markup {
    html! { @if passes { span.pass { "pass" } } @else { span.error { "fail" } } }
}
