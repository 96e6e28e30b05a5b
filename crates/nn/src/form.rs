//! The one trait behind every op and optimiser. `plain`, `cpu` and `cuda` each implement it.
//!
//! No method has a default, so an op that a form lacks is a compile error. The public side, in
//! `ops` and `optim`, has checked all shapes and indices before it calls a form.

use std::any::Any;
use std::path::Path;

use candle_core::{Shape, Tensor};
use trainmark_cuda::Array;

use crate::layout::Spec;
use crate::ops::{
    AttentionCall, CheckedRows, ConvBlock, CustomOp, Deferred, DotInteraction, Dropout, Epilogue,
    Joint, JointInput, Linear, Lstm, LstmState, Norm, Pointwise, Recomputed, Rotary,
    SegmentationLabels, Sequences, TableRows, UpBlock,
};
use crate::optim::{AdamStep, NesterovStep, Scaling};
use crate::shard::Shard;
use crate::{Activation, Error, Layout, Loss, Objective, Param, Params, Result};

/// One model's parameters and gradients in one form, with that form's ops.
pub(crate) trait Form: Any + Send + Sync {
    // Moving values in and out

    fn input(&self, values: Vec<f32>, shape: Shape) -> Result<Activation>;
    /// A copy of a parameter, on the host.
    fn read(&self, spec: &Spec) -> Result<Tensor>;
    /// `values` has the parameter's elements in order, in any shape and type.
    fn write(&mut self, spec: &Spec, values: &Tensor) -> Result<()>;
    /// A dense copy of the gradient of a parameter that is not frozen, on the host.
    fn read_gradient(&self, spec: &Spec) -> Result<Tensor>;
    fn save(&self, layout: &Layout, path: &Path) -> Result<()>;

    // Primitives

    fn parameter(&self, spec: &Spec) -> Result<Activation>;
    fn linear(&self, layer: Linear, x: &Activation, epilogue: Epilogue) -> Result<Activation>;
    /// A layer's output for a few rows, with no backward pass.
    fn linear_step(&self, layer: Linear, x: &Activation) -> Result<Activation> {
        Ok(self.linear(layer, x, Epilogue::None)?.detach())
    }
    /// Each layer's output for the same input, with no epilogue.
    fn linear_each(&self, layers: &[Linear], x: &Activation) -> Result<Vec<Activation>>;
    fn norm(&self, layer: Norm, x: &Activation) -> Result<Activation>;
    fn attention(&self, call: AttentionCall, inputs: [&Activation; 3]) -> Result<Activation>;
    fn rotary(&self, rotary: &Rotary, x: &Activation) -> Result<Activation>;
    fn gate(&self, gate: &Activation, x: &Activation) -> Result<Activation>;
    fn add(&self, a: &Activation, b: &Activation) -> Result<Activation>;
    /// The sum of the chosen rows of one or more distinct tables.
    fn gather(&self, tables: Vec<TableRows>) -> Result<Activation>;
    fn dropout(&self, dropout: Dropout, x: &Activation) -> Result<Activation>;
    fn custom(&self, op: CustomOp, inputs: &[&Activation]) -> Result<Activation>;
    fn recompute(&self, params: &Params, function: Recomputed) -> Result<Activation>;

    // Losses. Each is a sum, which the caller then weighs.

    fn sum(&self, x: &Activation) -> Result<Objective>;
    fn cross_entropy(&self, logits: &Activation, labels: &[u32]) -> Result<Objective>;
    fn binary_cross_entropy(&self, logits: &Activation, labels: &[f32]) -> Result<Objective>;
    fn segmentation_loss(
        &self,
        logits: &Activation,
        labels: &SegmentationLabels,
    ) -> Result<Objective>;
    fn transducer_loss(&self, joint: Joint, input: JointInput) -> Result<Objective>;
    fn defer(&self, params: &Params, function: Deferred) -> Result<Objective>;

    // Blocks that are fused by hand, since primitives would be too slow or too large

    fn dot_interaction(
        &self,
        layer: &DotInteraction,
        dense: &Activation,
        rows: CheckedRows,
    ) -> Result<Activation>;
    fn lstm(
        &self,
        layer: Lstm,
        x: &Activation,
        sequences: &Sequences,
        dropout: Dropout,
    ) -> Result<Activation>;
    fn lstm_step(&self, layer: Lstm, x: &Activation, state: &LstmState) -> Result<LstmState>;
    fn joint_logits(
        &self,
        joint: Joint,
        encoded: &Activation,
        predicted: &Activation,
    ) -> Result<Activation>;
    fn pointwise(&self, layer: Pointwise, x: &Activation) -> Result<Activation>;
    fn conv_block(&self, block: ConvBlock, x: &Activation) -> Result<Activation>;
    fn up_block(&self, block: UpBlock, x: &Activation, skip: &Activation) -> Result<Activation>;

    // Gradients

    /// Adds the objective's gradients to those held. `params` is the owner of this form.
    fn backward(&self, params: &Params, objective: Objective) -> Result<BackwardResult>;
    /// Says that `reduce_gradients` follows the next backward pass, which may so begin that work.
    fn expect_last_backward(&self) -> Result<()>;
    fn gradient_norm(&self) -> Result<f64>;
    fn clear_gradients(&mut self) -> Result<()>;
    /// Adds the scaled gradients to `sum`, and clears them.
    fn accumulate(&mut self, sum: &mut State, scaling: Scaling) -> Result<()>;
    fn swap_gradients(&mut self, other: &mut State) -> Result<()>;
    /// Sums the dense gradients over the ranks. A rank is left with those of its own shard.
    fn reduce_gradients(&mut self) -> Result<()>;

    // Updates. Each of the optimisers' applies the scaled gradients, and clears them.

    fn zero_state(&self, extent: Extent) -> Result<State>;
    fn sgd_update(&mut self, scaling: Scaling, rate: f64) -> Result<()>;
    fn nesterov_update(&mut self, scaling: Scaling, step: NesterovStep) -> Result<()>;
    fn adam_update(&mut self, scaling: Scaling, step: AdamStep) -> Result<()>;
    /// Moves the trained weights towards those of `source`, keeping this share of their own.
    fn update_ema(&mut self, source: &dyn Form, kept: f64) -> Result<()>;
}

/// The other side of an operation on two sets of parameters, which must be in the same form.
pub(crate) fn same_form<F: Form>(other: &dyn Form) -> Result<&F> {
    let other: &dyn Any = other;
    other.downcast_ref().ok_or(Error::OtherParams)
}

/// What a backward pass found.
pub(crate) struct BackwardResult {
    pub loss: Loss,
    pub reached: Reached,
}

/// The parameters that have got a gradient in the current backward pass.
#[derive(Default)]
pub(crate) struct Reached(Vec<bool>);

impl Reached {
    pub fn insert(&mut self, param: Param) {
        if self.0.len() <= param.index {
            self.0.resize(param.index + 1, false);
        }
        self.0[param.index] = true;
    }

    pub fn contains(&self, param: Param) -> bool {
        self.0.get(param.index) == Some(&true)
    }
}

/// The trained weights for which a [`State`] has a number.
#[derive(Clone, Copy)]
pub(crate) enum Extent {
    All,
    /// Those that this rank updates.
    OwnShard,
}

impl Extent {
    pub fn len(self, shard: Shard) -> usize {
        match self {
            Self::All => shard.buffer_len,
            Self::OwnShard => shard.len,
        }
    }
}

/// One number for each trained weight, such as a moment, laid out as the form lays out gradients.
pub(crate) enum State {
    /// One tensor for each parameter, where `None` stands for zeros.
    Plain(Vec<Option<Tensor>>),
    Cpu(Vec<f32>),
    Cuda(Array<f32>),
}
