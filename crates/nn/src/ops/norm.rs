//! Normalisation of each row.

use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Init, Layout, Param, Params, Result};

/// Layer norm or RMS norm, with a learnt gain that starts at 1.
#[derive(Clone, Copy, Debug)]
pub struct Norm {
    pub(crate) gain: Param,
    /// Layer norm has one, and RMS norm does not.
    pub(crate) offset: Option<Param>,
    pub(crate) width: usize,
    pub(crate) epsilon: f64,
}

impl Norm {
    /// `(x − mean) / √(variance + epsilon) · weight + bias`, as `{name}.weight` and `{name}.bias`.
    pub fn layer(layout: &mut Layout, name: &str, width: usize, epsilon: f64) -> Self {
        let rms = Self::rms(layout, name, width, epsilon);
        let offset = layout.add(format!("{name}.bias"), &[width], Init::Constant(0.0));
        Self { offset: Some(offset), ..rms }
    }

    /// `x / √(mean(x²) + epsilon) · weight`, as `{name}.weight`.
    pub fn rms(layout: &mut Layout, name: &str, width: usize, epsilon: f64) -> Self {
        let gain = layout.add(format!("{name}.weight"), &[width], Init::Constant(1.0));
        Self { gain, offset: None, width, epsilon }
    }

    /// Normalises each row of `[row, width]`.
    pub fn forward(&self, params: &Params, x: &Activation) -> Result<Activation> {
        let (_, width) = x.matrix_sides("norm")?;
        let own = self.width;
        let name = params.layout.name_of(self.gain);
        ensure_shape!(
            width == own,
            "norm",
            "`{name}` has width {own}, but was given {:?}",
            x.shape()
        );
        timed(Op::forward("norm"), || params.form.norm(*self, x))
    }

    /// Whether each row's mean is subtracted first, as in layer norm.
    pub(crate) fn centres(&self) -> bool {
        self.offset.is_some()
    }

    pub(crate) fn params(&self) -> Vec<Param> {
        [self.gain].into_iter().chain(self.offset).collect()
    }
}
