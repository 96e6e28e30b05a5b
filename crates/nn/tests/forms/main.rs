//! The fused form of each op against its plain form in f64, on sizes that fit no vector or tile.
//!
//! If `TRAINMARK_TEST_CUDA` names a precision, the form on the GPU takes the place of the fused one.

mod blocks;
mod fast_paths;
mod mistakes;
mod optimisers;
mod primitives;
mod profile;
mod support;
