//! The reference's binary files, and the ways to come by them.

mod dataset;
mod loader;
mod mini;
mod prepare;
mod record;
mod verify;

pub use loader::{Batch, Loader, Source};
pub use mini::MINI;
pub use prepare::prepare;
pub use record::{CATEGORICAL_COLUMNS, DENSE_COLUMNS};
pub use verify::verify;
