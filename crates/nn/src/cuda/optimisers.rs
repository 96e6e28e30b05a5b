//! The optimisers. Norms stay on the GPU, so that no update waits for one.

use trainmark_cuda::Array;
use trainmark_cuda::Threads::{Each, Packs, Warps};

use super::Resident;
use crate::{Clipping, LambSettings, Layout, Result};

/// What one warp takes of a tensor.
const PIECE_ELEMENTS: usize = 4096;

pub(crate) fn squared_norm(values: &Array<f32>) -> Result<Array<f64>> {
    let (total, len) = (values.gpu().zeros(1)?, values.len());
    values.gpu().launch("squared_norm", Packs(len), &[&total, values, &len])?;
    Ok(total)
}

impl Resident {
    pub fn gradient_norm(&self) -> Result<f64> {
        Ok(squared_norm(&self.gradients)?.read()?[0].sqrt())
    }

    /// Adds the gradients times a factor to `sum`, having clipped them if there is a limit.
    fn set_aside(&self, sum: &Array<f32>, factor: f64, limit: Option<f64>) -> Result<()> {
        let (norm, len) = (limit.map(|_| squared_norm(&self.gradients)).transpose()?, sum.len());
        Ok(self.gpu.launch(
            "set_aside",
            Packs(len),
            &[sum, &self.gradients, &len, &factor, &norm, &limit.unwrap_or(1.0)],
        )?)
    }

    pub fn sgd_step(&self, rate: f64) -> Result<()> {
        self.sum_over_ranks(&self.gradients)?;
        self.set_aside(&self.weights, -rate, None)?;
        self.pending()
            .sparse
            .drain(..)
            .try_for_each(|batch| batch.add_to(&self.ranks, &self.tables, -rate))?;
        self.weights_changed()
    }

    pub fn nesterov_step(
        &self,
        velocity: &Array<f32>,
        [rate, momentum, decay]: [f64; 3],
    ) -> Result<()> {
        self.sum_over_ranks(&self.gradients)?;
        let len = self.weights.len();
        self.gpu.launch(
            "nesterov",
            Each(len),
            &[&self.weights, &self.gradients, velocity, &len, &rate, &momentum, &decay],
        )?;
        self.weights_changed()
    }

    pub fn approach(&self, target: &Self, share: f64) -> Result<()> {
        let len = self.weights.len().min(target.weights.len());
        self.gpu.launch("approach", Each(len), &[&self.weights, &target.weights, &len, &share])?;
        self.weights_changed()
    }
}

pub(crate) struct LambState {
    settings: LambSettings,
    moments: [Array<f32>; 2],
    /// `None` as long as every update has a single micro-batch.
    sum: Option<Array<f32>>,
    pieces: Array<u64>,
    tensors: usize,
}

impl LambState {
    pub fn new(on: &Resident, layout: &Layout, settings: LambSettings) -> Result<Self> {
        let mut pieces = Vec::new();
        for spec in &layout.specs {
            let (range, is_exempt) = (spec.param.range(), (settings.is_exempt)(&spec.name));
            for start in range.clone().step_by(PIECE_ELEMENTS) {
                let end = range.end.min(start + PIECE_ELEMENTS);
                pieces.extend(
                    [start, end, spec.param.index, is_exempt.into()].map(|field| field as u64),
                );
            }
        }
        let moments = [on.gpu.zeros(on.weights.len())?, on.gpu.zeros(on.weights.len())?];
        Ok(Self {
            settings,
            moments,
            sum: None,
            pieces: on.gpu.upload(&pieces)?,
            tensors: layout.specs.len(),
        })
    }

    pub fn accumulate(&mut self, on: &Resident, share: f64) -> Result<Array<f32>> {
        let sum = self.sum.clone().map_or_else(|| on.gpu.zeros(on.weights.len()), Ok)?;
        let limit =
            (self.settings.clipping == Clipping::EachMicroBatch).then_some(self.settings.clip_norm);
        on.set_aside(self.sum.insert(sum.clone()), share, limit).map(|()| sum)
    }

    /// `corrections` are 1 − βᵏ for each moment.
    pub fn step(
        &mut self,
        on: &Resident,
        share: f64,
        rate: f64,
        corrections: [f64; 2],
    ) -> Result<()> {
        let LambSettings { betas, epsilon, weight_decay, clip_norm, clipping, .. } = self.settings;
        let (gradient, factor, limit) =
            match (on.ranks.count() == 1 && self.sum.is_none(), clipping) {
                (true, Clipping::EachMicroBatch) => (on.gradients.clone(), share, Some(clip_norm)),
                (true, Clipping::TheirMean) => {
                    (on.gradients.clone(), share, Some(clip_norm / share))
                }
                (false, _) => {
                    let sum = self.accumulate(on, share)?;
                    on.sum_over_ranks(&sum)?;
                    (sum, 1.0, (clipping == Clipping::TheirMean).then_some(clip_norm))
                }
            };
        let (norm, limit) =
            (limit.map(|_| squared_norm(&gradient)).transpose()?, limit.unwrap_or(1.0));
        let ([first, second], pieces, count) = (&self.moments, &self.pieces, self.pieces.len() / 4);
        let ([take_1, take_2], [unbias_1, unbias_2]) =
            (betas.map(|beta| 1.0 - beta), corrections.map(f64::recip));
        let norms = on.gpu.zeros::<f64>(2 * self.tensors)?;
        #[rustfmt::skip]
        on.gpu.launch("lamb_directions", Warps(count), &[
            &gradient, first, second, &norms, &on.weights, pieces, &count, &factor, &norm, &limit,
            &take_1, &take_2, &unbias_1, &unbias_2, &epsilon, &weight_decay,
        ])?;
        on.gpu.launch(
            "lamb_descend",
            Warps(count),
            &[&on.weights, &gradient, &norms, pieces, &count, &rate],
        )?;
        on.weights_changed()
    }
}
