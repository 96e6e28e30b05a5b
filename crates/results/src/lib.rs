//! Judges what is made of logs: sets of runs, system descriptions, packages and whole rounds.
//! Nothing here writes to the tree that it reads.

mod compare;
mod consistency;
mod definition;
mod discover;
mod files;
mod judge;
mod package;
mod power;
mod rcp;
mod rcp_build;
mod repo;
mod score;
mod seeds;
mod set;
mod system;
mod table;

pub use compare::{Difference, Ratio, SetComparison, compare};
pub use definition::{ATTEMPTS_FOLDER, BadDefinition, read_definition};
pub use discover::NothingToCheck;
pub use files::read_small_text;
pub use judge::{
    BertWork, Judgement, LooseLogs, Options, judge, judge_folder, judge_log, judge_package,
};
pub use package::PackageReport;
pub use rcp::{RcpOutcome, RcpReport, rcp_reference};
pub use rcp_build::{BuiltPoint, RcpBuildError, build_rcps};
pub use repo::check_repository;
pub use score::{Score, Spread, Standing, WeakScaling, olympic_score};
pub use set::{CheckedRun, SetReport};
pub use system::{SYSTEM_FIELDS, System};
pub use table::{Cell, Table, TableKind, Whose, result_table};
