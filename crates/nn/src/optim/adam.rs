//! AdamW, and LAMB, which is AdamW with each tensor's update scaled by a trust ratio.

use super::{Accumulator, Clipping, Gradient, NormLimit, Optimiser};
use crate::form::{Extent, State};
use crate::profile::{Op, timed};
use crate::{Param, Params, Result};

/// What PyTorch's `clip_grad_norm_` adds to the norm.
const CLIP_MARGIN: f64 = 1e-6;

/// How one tensor is updated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct TensorRule {
    pub param: Param,
    pub is_decayed: bool,
    pub has_trust_ratio: bool,
}

/// One update of AdamW or LAMB, as a form is given it.
pub(crate) struct AdamStep<'a> {
    pub first_moment: &'a mut State,
    pub second_moment: &'a mut State,
    pub rules: &'a [TensorRule],
    pub rate: f64,
    pub betas: [f64; 2],
    /// 1 − βᵏ for each moment, at update k.
    pub corrections: [f64; 2],
    pub epsilon: f64,
    pub weight_decay: f64,
}

impl TensorRule {
    /// What the tensor's direction is multiplied by, given the norms of its weights and of that.
    pub fn step_size(self, rate: f64, weights_norm: f64, direction_norm: f64) -> f64 {
        if self.has_trust_ratio && weights_norm != 0.0 && direction_norm != 0.0 {
            rate * (weights_norm / direction_norm)
        } else {
            rate
        }
    }
}

/// The settings of [`AdamW`]. The default is PyTorch's.
#[derive(Clone, Copy, Debug)]
pub struct AdamWSettings {
    /// How much of the first and of the second moment an update keeps.
    pub betas: [f64; 2],
    /// Added to the root of the second moment.
    pub epsilon: f64,
    /// The decoupled weight decay, which is multiplied by the learning rate.
    pub weight_decay: f64,
    /// The largest global norm of a batch's gradient, if it is clipped.
    pub clip_norm: Option<f64>,
    /// Picks, by name, the tensors that are not decayed.
    pub is_exempt: fn(&str) -> bool,
}

impl Default for AdamWSettings {
    fn default() -> Self {
        Self {
            betas: [0.9, 0.999],
            epsilon: 1e-8,
            weight_decay: 0.01,
            clip_norm: None,
            is_exempt: |_| false,
        }
    }
}

/// Adam with decoupled weight decay.
pub struct AdamW {
    settings: AdamWSettings,
    rules: Vec<TensorRule>,
    first_moment: State,
    second_moment: State,
    updates: f64,
    accumulator: Accumulator,
}

impl AdamW {
    /// An optimiser for these parameters, with both moments at zero.
    pub fn new(params: &Params, settings: AdamWSettings) -> Result<Self> {
        params.require_dense()?;
        let mut rules = Vec::new();
        for spec in params.layout.trained() {
            let is_decayed = !(settings.is_exempt)(&spec.name);
            rules.push(TensorRule { param: spec.param, is_decayed, has_trust_ratio: false });
        }
        let accumulator = match settings.clip_norm {
            Some(max_norm) => {
                let limit = NormLimit { max_norm, margin: CLIP_MARGIN };
                Accumulator::limiting(Clipping::TheirMean, limit)
            }
            None => Accumulator::default(),
        };
        Ok(Self {
            settings,
            rules,
            first_moment: params.form.zero_state(Extent::OwnShard)?,
            second_moment: params.form.zero_state(Extent::OwnShard)?,
            updates: 0.0,
            accumulator,
        })
    }
}

impl Optimiser for AdamW {
    fn accumulator(&mut self) -> &mut Accumulator {
        &mut self.accumulator
    }

    fn apply(&mut self, gradient: Gradient<'_>, rate: f64) -> Result<()> {
        let AdamWSettings { betas, epsilon, weight_decay, .. } = self.settings;
        self.updates += 1.0;
        let step = AdamStep {
            first_moment: &mut self.first_moment,
            second_moment: &mut self.second_moment,
            rules: &self.rules,
            rate,
            betas,
            corrections: betas.map(|beta| 1.0 - beta.powf(self.updates)),
            epsilon,
            weight_decay,
        };
        let is_lamb = self.rules.iter().any(|rule| rule.has_trust_ratio);
        let op = Op::optimiser(if is_lamb { "lamb" } else { "adamw" });
        timed(op, || gradient.params.form.adam_update(gradient.scaling, step))
    }
}

/// The settings of [`Lamb`].
#[derive(Clone, Copy, Debug)]
pub struct LambSettings {
    /// How much of the first and of the second moment an update keeps.
    pub betas: [f64; 2],
    /// Added to the root of the second moment.
    pub epsilon: f64,
    /// The decoupled weight decay.
    pub weight_decay: f64,
    /// The largest global norm of the gradients.
    pub clip_norm: f64,
    /// Which gradients are clipped to it.
    pub clipping: Clipping,
    /// Picks, by name, the tensors that get neither decay nor a trust ratio.
    pub is_exempt: fn(&str) -> bool,
}

/// LAMB (You et al., 2019): each tensor moves by the learning rate times its own norm, in AdamW's
/// direction.
pub struct Lamb(AdamW);

impl Lamb {
    /// An optimiser for these parameters, with both moments at zero.
    pub fn new(params: &Params, settings: LambSettings) -> Result<Self> {
        let LambSettings { betas, epsilon, weight_decay, clip_norm, clipping, is_exempt } =
            settings;
        let settings = AdamWSettings { betas, epsilon, weight_decay, clip_norm: None, is_exempt };
        let mut adam = AdamW::new(params, settings)?;
        adam.accumulator = Accumulator::clipping(clipping, clip_norm);
        for rule in &mut adam.rules {
            rule.has_trust_ratio = rule.is_decayed;
        }
        Ok(Self(adam))
    }

    /// The global norm of the gradients that have been neither accumulated nor applied.
    pub fn gradient_norm(params: &Params) -> Result<f64> {
        params.form.gradient_norm()
    }
}

impl Optimiser for Lamb {
    fn accumulator(&mut self) -> &mut Accumulator {
        self.0.accumulator()
    }

    fn apply(&mut self, gradient: Gradient<'_>, rate: f64) -> Result<()> {
        self.0.apply(gradient, rate)
    }
}
