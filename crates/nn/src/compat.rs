//! Names of earlier releases, kept so that their callers still compile.

use bytemuck::Pod;

use crate::{Activation, Params, Ranks, Result};

impl Ranks {
    /// The earlier name of [`Ranks::barrier`].
    #[deprecated(note = "renamed to `barrier`")]
    pub fn meet(&self) -> Result<()> {
        self.barrier()
    }

    /// The earlier name of [`Ranks::all_gather`].
    #[deprecated(note = "renamed to `all_gather`")]
    pub fn gather<T: Pod>(&self, own: &[T]) -> Result<Vec<Vec<T>>> {
        self.all_gather(own)
    }

    /// The earlier name of [`Ranks::all_reduce`].
    #[deprecated(note = "renamed to `all_reduce`")]
    pub fn totals<const N: usize>(&self, own: [f64; N]) -> Result<[f64; N]> {
        self.all_reduce(own)
    }
}

impl Activation {
    /// The earlier name of [`Activation::concat_rows`].
    #[deprecated(note = "renamed to `concat_rows`")]
    pub fn above(&self, other: &Self) -> Result<Self> {
        self.concat_rows(other)
    }
}

impl Params {
    /// The earlier name of [`Params::update_ema`].
    #[deprecated(note = "renamed to `update_ema`")]
    pub fn follow(&mut self, source: &Self, kept: f64) -> Result<()> {
        self.update_ema(source, kept)
    }
}
