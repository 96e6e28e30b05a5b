//! Names of earlier releases, kept so that their callers still compile.

pub(crate) mod bert;

use bytemuck::Pod;

use crate::ops::{ConvBlock, ConvUnit, ConvUnitSpec, UpBlock, Upsampling};
use crate::{Activation, Lamb, Layout, Nesterov, Optimiser, Params, Ranks, Result, Sgd};

/// One update of [`Sgd`].
#[deprecated(note = "use `Sgd` and `Optimiser::update`")]
pub fn sgd_step(params: &mut Params, rate: f64) -> Result<()> {
    Sgd::default().update(params, 1.0, rate)
}

impl Nesterov {
    /// [`Optimiser::update`] with a share of 1.
    #[deprecated(note = "use `Optimiser::update`")]
    pub fn step(&mut self, params: &mut Params, rate: f64) -> Result<()> {
        self.update(params, 1.0, rate)
    }
}

impl Lamb {
    /// [`Optimiser::accumulate`], for callers that do not import the trait.
    pub fn accumulate(&mut self, params: &mut Params, share: f64) -> Result<()> {
        Optimiser::accumulate(self, params, share)
    }

    /// The earlier name of [`Optimiser::update`].
    #[deprecated(note = "use `Optimiser::update`")]
    pub fn step(&mut self, params: &mut Params, share: f64, rate: f64) -> Result<()> {
        self.update(params, share, rate)
    }
}

impl ConvBlock {
    /// A block with the names and the epsilon of MLPerf's 3D U-Net.
    #[deprecated(note = "use `ConvBlock::of`")]
    pub fn new(
        layout: &mut Layout,
        name: &str,
        [inputs, outputs]: [usize; 2],
        stride: usize,
    ) -> Self {
        let mut unit = |number: u8, inputs: usize, stride: usize| {
            let conv_name = &format!("{name}.conv{number}.0");
            let norm_name = &format!("{name}.conv{number}.1");
            let epsilon = 1e-5;
            let spec = ConvUnitSpec { conv_name, norm_name, inputs, outputs, stride, epsilon };
            ConvUnit::new(layout, spec)
        };
        Self::of(unit(1, inputs, stride), unit(2, outputs, 1))
    }
}

impl UpBlock {
    /// A block with the names and the epsilon of MLPerf's 3D U-Net.
    #[deprecated(note = "use `UpBlock::of`")]
    #[allow(deprecated)]
    pub fn new(layout: &mut Layout, name: &str, [inputs, outputs]: [usize; 2]) -> Self {
        let upsampling_name = format!("{name}.upsample_conv.0");
        let upsampling = Upsampling::new(layout, &upsampling_name, [inputs, outputs]);
        Self::of(upsampling, ConvBlock::new(layout, name, [2 * outputs, outputs], 1))
    }
}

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
