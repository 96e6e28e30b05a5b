//! Questions about speed alone, whatever the quality: what a probe found, why one probe is slower
//! than another, and whether a slowdown is within a limit.
//!
//! Wherever two things are compared, A is the one that is judged and B is the baseline. A ratio is
//! A's throughput over B's, so one below 1 means that A is slower.

#![deny(missing_docs)]

mod compare;
mod gate;
mod limit;
mod paired;
mod probe;
mod saved;
mod throughput;

pub use compare::{OpChange, ProbeComparison};
pub use gate::{GateReport, Pair};
pub use limit::{MaxSlowdown, Verdict};
pub use paired::PairedTest;
pub use probe::{
    Bound, EvaluationSlice, Machine, Phase, Probe, ProfileRow, Projection, Published, Reason,
    Reduction, SweepPoint,
};
pub use saved::{BadProbes, PROBE_FORMAT_VERSION, is_probe_json, parse_probes};
pub use throughput::{NoThroughput, Throughput};
