//! The fused form: the vectorised, threaded kernels of `trainmark-kernels`, on arrays of f32.
//!
//! Each op computes its output and records its backward pass on the tape. That pass adds the
//! gradients of the op's parameters straight to one flat buffer.

mod attention;
mod conv;
mod elementwise;
mod interaction;
mod linear;
mod losses;
mod lstm;
mod norm;
mod optim;
mod rows;
mod segmentation;
mod tables;
mod transducer;
mod weights;

use std::borrow::Cow;
use std::path::Path;

use candle_core::{Device, Shape, Tensor};
use trainmark_kernels::vector::lerp;
use trainmark_kernels::{Buffer, large_zeros, wake_threads};

pub(crate) use self::rows::{argmax, concat_rows, take_rows};
pub(crate) use self::weights::{Cpu, Value};
use crate::form::{BackwardResult, Extent, Form, State, same_form};
use crate::layout::Spec;
use crate::ops::{
    AttentionCall, CheckedRows, ConvBlock, CustomOp, Deferred, DotInteraction, Dropout, Epilogue,
    Joint, JointInput, Linear, Lstm, LstmState, Norm, Pointwise, Recomputed, Rotary,
    SegmentationLabels, Sequences, TableRows, UpBlock,
};
use crate::optim::{AdamStep, NesterovStep, Scaling};
use crate::{Activation, Layout, Objective, Params, Result, plain, tape};

impl Form for Cpu {
    fn input(&self, values: Vec<f32>, shape: Shape) -> Result<Activation> {
        // Every forward pass starts with an input or with a lookup.
        wake_threads();
        Ok(Value::constant(Buffer::copy_of(&values), shape).into())
    }

    fn read(&self, spec: &Spec) -> Result<Tensor> {
        Ok(Tensor::from_slice(self.weights.of(spec.param), &*spec.shape, &Device::Cpu)?)
    }

    fn write(&mut self, spec: &Spec, values: &Tensor) -> Result<()> {
        self.weights.of_mut(spec.param).copy_from_slice(&plain::to_f32_vec(values)?);
        Ok(())
    }

    fn read_gradient(&self, spec: &Spec) -> Result<Tensor> {
        let values = self.gradients().dense_copy(spec.param);
        Ok(Tensor::from_vec(values, &*spec.shape, &Device::Cpu)?)
    }

    fn save(&self, layout: &Layout, path: &Path) -> Result<()> {
        crate::save::write(layout, path, |spec| Ok(Cow::Borrowed(self.weights.of(spec.param))))
    }

    fn parameter(&self, spec: &Spec) -> Result<Activation> {
        Ok(elementwise::parameter(self, spec).into())
    }

    fn linear(&self, layer: Linear, x: &Activation, epilogue: Epilogue) -> Result<Activation> {
        Ok(linear::linear(self, layer, x.cpu()?, epilogue)?.into())
    }

    fn linear_step(&self, layer: Linear, x: &Activation) -> Result<Activation> {
        let x = x.cpu()?;
        let y = linear::step(&self.weights, layer, &x.array);
        Ok(Value::constant(y, (x.rows(), layer.outputs)).into())
    }

    fn linear_each(&self, layers: &[Linear], x: &Activation) -> Result<Vec<Activation>> {
        layers.iter().map(|&layer| self.linear(layer, x, Epilogue::None)).collect()
    }

    fn norm(&self, layer: Norm, x: &Activation) -> Result<Activation> {
        Ok(norm::norm(self, layer, x.cpu()?).into())
    }

    fn attention(&self, call: AttentionCall, inputs: [&Activation; 3]) -> Result<Activation> {
        let [query, key, value] = inputs;
        let arithmetic = self.weights.arithmetic;
        Ok(attention::attention(call, arithmetic, query.cpu()?, key.cpu()?, value.cpu()?).into())
    }

    fn rotary(&self, rotary: &Rotary, x: &Activation) -> Result<Activation> {
        Ok(elementwise::rotary(rotary, x.cpu()?).into())
    }

    fn gate(&self, gate: &Activation, x: &Activation) -> Result<Activation> {
        Ok(elementwise::gate(gate.cpu()?, x.cpu()?).into())
    }

    fn add(&self, a: &Activation, b: &Activation) -> Result<Activation> {
        Ok(elementwise::add(a.cpu()?, b.cpu()?).into())
    }

    fn gather(&self, tables: Vec<TableRows>) -> Result<Activation> {
        wake_threads();
        Ok(rows::gather(self, tables).into())
    }

    fn dropout(&self, dropout: Dropout, x: &Activation) -> Result<Activation> {
        Ok(elementwise::dropout(dropout, x.cpu()?).into())
    }

    fn custom(&self, op: CustomOp, inputs: &[&Activation]) -> Result<Activation> {
        Ok(tape::custom(self, op, inputs)?.into())
    }

    fn recompute(&self, params: &Params, function: Recomputed) -> Result<Activation> {
        Ok(tape::recompute::<Self>(params, function)?.into())
    }

    fn sum(&self, x: &Activation) -> Result<Objective> {
        Ok(losses::sum(x.cpu()?).into())
    }

    fn cross_entropy(&self, logits: &Activation, labels: &[u32]) -> Result<Objective> {
        Ok(losses::cross_entropy(logits.cpu()?, labels).into())
    }

    fn binary_cross_entropy(&self, logits: &Activation, labels: &[f32]) -> Result<Objective> {
        Ok(losses::binary_cross_entropy(logits.cpu()?, labels).into())
    }

    fn segmentation_loss(
        &self,
        logits: &Activation,
        labels: &SegmentationLabels,
    ) -> Result<Objective> {
        Ok(segmentation::loss(logits.cpu()?, labels).into())
    }

    fn transducer_loss(&self, joint: Joint, input: JointInput) -> Result<Objective> {
        Ok(transducer::loss(self, joint, &input)?.into())
    }

    fn defer(&self, _: &Params, function: Deferred) -> Result<Objective> {
        Ok(tape::Term::<Self>::deferred(function).into())
    }

    fn dot_interaction(
        &self,
        layer: &DotInteraction,
        dense: &Activation,
        rows: CheckedRows,
    ) -> Result<Activation> {
        Ok(interaction::dot_interaction(self, layer, dense.cpu()?, rows.rows)?.into())
    }

    fn lstm(
        &self,
        layer: Lstm,
        x: &Activation,
        sequences: &Sequences,
        dropout: Dropout,
    ) -> Result<Activation> {
        Ok(lstm::lstm(self, layer, x.cpu()?, sequences, dropout).into())
    }

    fn lstm_step(&self, layer: Lstm, x: &Activation, state: &LstmState) -> Result<LstmState> {
        let [hidden, cell] = state;
        Ok(lstm::step(self, layer, x.cpu()?, hidden.cpu()?, cell.cpu()?).map(Activation::from))
    }

    fn joint_logits(
        &self,
        joint: Joint,
        encoded: &Activation,
        predicted: &Activation,
    ) -> Result<Activation> {
        Ok(transducer::logits(self, joint, encoded.cpu()?, predicted.cpu()?).into())
    }

    fn pointwise(&self, layer: Pointwise, x: &Activation) -> Result<Activation> {
        Ok(conv::pointwise(self, layer, x.cpu()?)?.into())
    }

    fn conv_block(&self, block: ConvBlock, x: &Activation) -> Result<Activation> {
        Ok(conv::conv_block(self, block, x.cpu()?)?.into())
    }

    fn up_block(&self, block: UpBlock, x: &Activation, skip: &Activation) -> Result<Activation> {
        Ok(conv::up_block(self, block, x.cpu()?, skip.cpu()?)?.into())
    }

    fn backward(&self, params: &Params, objective: Objective) -> Result<BackwardResult> {
        let loss = tape::backward(self, params, objective);
        let reached = std::mem::take(&mut self.gradients().reached);
        Ok(BackwardResult { loss: loss?, reached })
    }

    fn expect_last_backward(&self) -> Result<()> {
        Ok(())
    }

    fn gradient_norm(&self) -> Result<f64> {
        Ok(self.gradients().norm())
    }

    fn clear_gradients(&mut self) -> Result<()> {
        let mut gradients = self.gradients();
        gradients.dense.fill(0.0);
        gradients.sparse.clear();
        Ok(())
    }

    fn accumulate(&mut self, sum: &mut State, scaling: Scaling) -> Result<()> {
        optim::accumulate(self, sum, scaling)
    }

    fn swap_gradients(&mut self, other: &mut State) -> Result<()> {
        std::mem::swap(&mut self.gradients().dense, self.floats_of(other, Extent::All)?);
        Ok(())
    }

    fn reduce_gradients(&mut self) -> Result<()> {
        let gradients = &mut self.gradients().dense;
        if self.shard.is_whole() {
            self.ranks.all_reduce_in_place(gradients)
        } else {
            self.ranks.reduce_scatter_in_place(gradients)
        }
    }

    fn zero_state(&self, extent: Extent) -> Result<State> {
        Ok(State::Cpu(large_zeros(extent.len(self.shard))))
    }

    fn sgd_update(&mut self, scaling: Scaling, rate: f64) -> Result<()> {
        optim::sgd_update(self, scaling, rate)
    }

    fn nesterov_update(&mut self, scaling: Scaling, step: NesterovStep) -> Result<()> {
        optim::nesterov_update(self, scaling, step)
    }

    fn adam_update(&mut self, scaling: Scaling, step: AdamStep) -> Result<()> {
        optim::adam_update(self, scaling, step)
    }

    fn update_ema(&mut self, source: &dyn Form, kept: f64) -> Result<()> {
        let source: &Self = same_form(source)?;
        lerp(self.weights.trained_mut(), source.weights.trained(), (1.0 - kept) as f32);
        Ok(())
    }
}
