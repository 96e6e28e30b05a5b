//! The reference's binary files of samples: finding, batching, preparing and verifying them.

mod batch;
mod dataset;
mod json;
mod loader;
mod manifest;
mod mini;
mod prepare;
mod record;
mod source;
mod verify;

pub use batch::Batch;
pub use loader::Loader;
pub use mini::MINI;
pub use prepare::prepare;
pub use record::{CATEGORICAL_COLUMNS, DENSE_COLUMNS};
pub use source::Source;
pub use verify::verify;
