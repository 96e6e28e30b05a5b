//! End-to-end tests. They share one binary, since linking is most of their cost.

mod corpus;
mod logs;
mod samples;
mod sets;
mod support;
#[cfg(feature = "train")]
mod training;
