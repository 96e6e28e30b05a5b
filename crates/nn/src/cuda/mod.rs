//! The form on a GPU: CUDA kernels, cuBLAS and cuDNN. Ops only queue work, and never wait for it.
//!
//! candle has no part in it, since its CUDA support needs the toolkit to build and the driver to
//! start.

mod attention;
mod conv;
mod dense;
mod elementwise;
mod flash;
mod interaction;
mod linear;
mod losses;
mod lstm;
mod norm;
mod optim;
mod overlap;
mod rows;
mod tables;
mod transducer;
mod weights;
mod windows;

use std::borrow::Cow;
use std::path::Path;

use candle_core::{Device, Shape, Tensor};

pub(crate) use self::elementwise::RotaryTables;
pub(crate) use self::optim::squared_norm;
pub(crate) use self::rows::{argmax, concat_rows, take_rows};
pub(crate) use self::tables::StagedRows;
pub(crate) use self::weights::{Cuda, Value};
pub(crate) use self::windows::GpuWindows;
use crate::form::{BackwardResult, Extent, Form, State, same_form};
use crate::layout::Spec;
use crate::ops::{
    AttentionCall, CheckedRows, ConvBlock, CustomOp, Deferred, DotInteraction, Dropout, Epilogue,
    Joint, JointInput, Linear, Lstm, LstmState, Norm, Pointwise, Recomputed, Rotary,
    SegmentationLabels, Sequences, TableRows, UpBlock,
};
use crate::optim::{AdamStep, NesterovStep, Scaling};
use crate::{Activation, Layout, Objective, Params, Result, plain, tape};

impl Form for Cuda {
    fn input(&self, values: Vec<f32>, shape: Shape) -> Result<Activation> {
        Ok(Value::constant(self.gpu.upload(&values)?.to_real()?, shape).into())
    }

    fn read(&self, spec: &Spec) -> Result<Tensor> {
        Ok(Tensor::from_vec(self.in_f32(spec.param)?.read()?, &*spec.shape, &Device::Cpu)?)
    }

    fn write(&mut self, spec: &Spec, values: &Tensor) -> Result<()> {
        self.set(spec.param, &plain::to_f32_vec(values)?)
    }

    fn read_gradient(&self, spec: &Spec) -> Result<Tensor> {
        Ok(Tensor::from_vec(self.dense_gradient(spec.param)?, &*spec.shape, &Device::Cpu)?)
    }

    fn save(&self, layout: &Layout, path: &Path) -> Result<()> {
        crate::save::write(layout, path, |spec| Ok(Cow::Owned(self.values_to_save(spec.param)?)))
    }

    fn parameter(&self, spec: &Spec) -> Result<Activation> {
        Ok(elementwise::parameter(self, spec)?.into())
    }

    fn linear(&self, layer: Linear, x: &Activation, epilogue: Epilogue) -> Result<Activation> {
        Ok(linear::linear(self, layer, x.cuda()?, epilogue)?.into())
    }

    fn linear_each(&self, layers: &[Linear], x: &Activation) -> Result<Vec<Activation>> {
        Ok(linear::linear_each(self, layers, x.cuda()?)?.into_iter().map(Into::into).collect())
    }

    fn norm(&self, layer: Norm, x: &Activation) -> Result<Activation> {
        Ok(norm::norm(self, layer, x.cuda()?)?.into())
    }

    fn attention(&self, call: AttentionCall, inputs: [&Activation; 3]) -> Result<Activation> {
        let [query, key, value] = inputs;
        Ok(attention::attention(call, [query.cuda()?, key.cuda()?, value.cuda()?])?.into())
    }

    fn rotary(&self, rotary: &Rotary, x: &Activation) -> Result<Activation> {
        Ok(elementwise::rotary(rotary, x.cuda()?)?.into())
    }

    fn gate(&self, gate: &Activation, x: &Activation) -> Result<Activation> {
        Ok(elementwise::gate(gate.cuda()?, x.cuda()?)?.into())
    }

    fn add(&self, a: &Activation, b: &Activation) -> Result<Activation> {
        Ok(elementwise::add(a.cuda()?, b.cuda()?)?.into())
    }

    fn gather(&self, tables: Vec<TableRows>) -> Result<Activation> {
        Ok(rows::gather(self, tables)?.into())
    }

    fn dropout(&self, dropout: Dropout, x: &Activation) -> Result<Activation> {
        Ok(elementwise::dropout(dropout, x.cuda()?)?.into())
    }

    fn custom(&self, op: CustomOp, inputs: &[&Activation]) -> Result<Activation> {
        Ok(tape::custom(self, op, inputs)?.into())
    }

    fn recompute(&self, params: &Params, function: Recomputed) -> Result<Activation> {
        Ok(tape::recompute::<Self>(params, function)?.into())
    }

    fn sum(&self, x: &Activation) -> Result<Objective> {
        Ok(losses::sum(x.cuda()?)?.into())
    }

    fn cross_entropy(&self, logits: &Activation, labels: &[u32]) -> Result<Objective> {
        Ok(losses::cross_entropy(logits.cuda()?, labels)?.into())
    }

    fn binary_cross_entropy(&self, logits: &Activation, labels: &[f32]) -> Result<Objective> {
        Ok(losses::binary_cross_entropy(logits.cuda()?, labels)?.into())
    }

    fn segmentation_loss(
        &self,
        logits: &Activation,
        labels: &SegmentationLabels,
    ) -> Result<Objective> {
        Ok(losses::segmentation_loss(logits.cuda()?, labels)?.into())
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
        Ok(interaction::dot_interaction(self, layer, dense.cuda()?, rows)?.into())
    }

    fn lstm(
        &self,
        layer: Lstm,
        x: &Activation,
        sequences: &Sequences,
        dropout: Dropout,
    ) -> Result<Activation> {
        let hidden = lstm::lstm(self, layer, x.cuda()?, sequences)?;
        Ok(elementwise::dropout(dropout, &hidden)?.into())
    }

    fn lstm_step(&self, layer: Lstm, x: &Activation, state: &LstmState) -> Result<LstmState> {
        let [hidden, cell] = state;
        Ok(lstm::step(self, layer, x.cuda()?, hidden.cuda()?, cell.cuda()?)?.map(Activation::from))
    }

    fn joint_logits(
        &self,
        joint: Joint,
        encoded: &Activation,
        predicted: &Activation,
    ) -> Result<Activation> {
        Ok(transducer::logits(self, joint, encoded.cuda()?, predicted.cuda()?)?.into())
    }

    fn pointwise(&self, layer: Pointwise, x: &Activation) -> Result<Activation> {
        Ok(linear::linear(self, layer.as_linear(), x.cuda()?, Epilogue::None)?.into())
    }

    fn conv_block(&self, block: ConvBlock, x: &Activation) -> Result<Activation> {
        Ok(conv::conv_block(self, block, x.cuda()?)?.into())
    }

    fn up_block(&self, block: UpBlock, x: &Activation, skip: &Activation) -> Result<Activation> {
        Ok(conv::up_block(self, block, x.cuda()?, skip.cuda()?)?.into())
    }

    fn backward(&self, params: &Params, objective: Objective) -> Result<BackwardResult> {
        let loss = tape::backward(self, params, objective);
        let reached = std::mem::take(&mut self.pending().reached);
        Ok(BackwardResult { loss: loss?, reached })
    }

    fn expect_last_backward(&self) -> Result<()> {
        overlap::begin(self)
    }

    fn gradient_norm(&self) -> Result<f64> {
        Ok(squared_norm(&self.gradients)?.read()?[0].sqrt())
    }

    fn clear_gradients(&mut self) -> Result<()> {
        self.gradients.fill_with_zeros()?;
        self.pending().sparse.clear();
        Ok(())
    }

    fn accumulate(&mut self, sum: &mut State, scaling: Scaling) -> Result<()> {
        overlap::refuse_if_begun(self)?;
        optim::add_gradients_to(self, self.array_of(sum, Extent::All)?, scaling)
    }

    fn swap_gradients(&mut self, other: &mut State) -> Result<()> {
        let other = self.array_of(other, Extent::All)?;
        std::mem::swap(&mut self.gradients, other);
        Ok(())
    }

    fn reduce_gradients(&mut self) -> Result<()> {
        overlap::reduce_gradients(self)
    }

    fn zero_state(&self, extent: Extent) -> Result<State> {
        Ok(State::Cuda(self.gpu.zeros(extent.len(self.trained.shard))?))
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
        optim::update_ema(self, same_form(source)?, kept)
    }
}
