//! End-to-end tests. They share one binary, since linking is most of their cost.

mod campaigns;
mod comparing;
mod corpus;
mod logs;
mod packaging;
mod samples;
mod sets;
mod support;
#[cfg(feature = "train")]
mod training;
