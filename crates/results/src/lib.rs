//! Judges what is made of logs: sets of runs, system descriptions, packages and whole rounds.
//!
//! A set is read from the disk once, in `load`. Two modules then judge it without touching a file:
//! `official` has every quirk of `mlperf-logging`, and `audit` has what that misses. Nothing here
//! writes to the tree that it reads.
//!
//! ```no_run
//! use trainmark_results::{Options, judge};
//!
//! let (judgement, refusals) = judge(&["training_results_v1.0".into()], &Options::default());
//! assert!(refusals.is_empty());
//! for set in judgement.all_sets() {
//!     println!("{}: {:?} minutes", set.path.display(), set.score.minutes);
//! }
//! ```

#![deny(missing_docs)]

mod audit;
mod compare;
mod entrant;
mod judge;
mod judgement;
mod load;
mod official;
mod options;
mod package;
mod phases;
mod private_id;
mod rank;
mod rcp;
mod rcp_build;
mod repo;
mod run;
mod score;
mod selection;
mod set;
mod settings;
mod system;
mod table;
mod work;

pub use compare::{Difference, Ratio, SetComparison, compare};
pub use judge::{judge, judge_folder, judge_log, judge_package};
pub use judgement::Judgement;
pub use load::{
    ATTEMPTS_FOLDER, BadDefinition, LoadedRun, NothingToCheck, read_definition, read_small_text,
};
pub use options::{BertWork, LooseLogs, Options};
pub use package::PackageReport;
pub use phases::Phases;
pub use rank::{Board, Change, Filter, History, Placing, Ranking, Repeat, Scaling, Unranked, rank};
pub use rcp::{RcpOutcome, RcpReport, rcp_reference};
pub use rcp_build::{BuiltPoint, RcpBuildError, build_rcps};
pub use repo::check_repository;
pub use run::CheckedRun;
pub use score::{Score, Spread, Standing, WeakScaling, olympic_score};
pub use selection::Selection;
pub use set::SetReport;
pub use system::{SYSTEM_FIELDS, System};
pub use table::{Cell, Table, TableKind, Whose, result_table};
pub use work::Throughput;
