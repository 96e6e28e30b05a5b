//! The ops on a GPU. Shapes and indices have been checked by those in `ops`, which call these.
//!
//! candle has no part in them: its own CUDA support needs the toolkit to build and the driver to start.

mod attention;
mod dense;
mod interaction;
mod losses;
mod lstm;
mod optimisers;
mod resident;
mod rows;
mod transducer;
mod volumes;

pub(crate) use dense::Function;
pub(crate) use losses::{binary_cross_entropy, cross_entropy, dice_and_cross_entropy};
pub(crate) use optimisers::{LambState, squared_norm};
pub(crate) use resident::Resident;

pub(crate) type Value = crate::tape::Value<Resident>;
type Term = crate::tape::Term<Resident>;
