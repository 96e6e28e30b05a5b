//! The plain form: stock candle and candle-nn ops, differentiated by candle.
//!
//! It is slow and obvious, runs in f64 too, and is what the other forms are tested against. Where
//! it avoids one of candle's ops, a comment says what is wrong with that op.

mod attention;
mod conv;
mod layers;
mod losses;
mod optim;
mod recurrent;
mod weights;

use std::borrow::Cow;
use std::path::Path;

use candle_core::{DType, Device, Shape, Tensor};

pub(crate) use self::layers::take_rows;
pub(crate) use self::weights::Plain;
use crate::form::{BackwardResult, Extent, Form, State, same_form};
use crate::layout::Spec;
use crate::loss::Terms;
use crate::ops::{
    AttentionCall, CheckedRows, ConvBlock, CustomOp, Deferred, DotInteraction, Dropout, Epilogue,
    Joint, JointInput, Linear, Lstm, LstmState, Norm, Pointwise, Recomputed, Rotary,
    SegmentationLabels, Sequences, TableRows, UpBlock,
};
use crate::optim::{AdamStep, NesterovStep, Scaling};
use crate::{Activation, Error, Layout, Objective, Params, Result};

/// The elements of a tensor, in order.
pub(crate) fn to_f32_vec(tensor: &Tensor) -> Result<Vec<f32>> {
    Ok(tensor.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?)
}

impl Form for Plain {
    fn input(&self, values: Vec<f32>, shape: Shape) -> Result<Activation> {
        Ok(Tensor::from_vec(values, shape, &Device::Cpu)?.to_dtype(self.dtype)?.into())
    }

    fn read(&self, spec: &Spec) -> Result<Tensor> {
        Ok(self.tensor(spec.param).detach().copy()?)
    }

    fn write(&mut self, spec: &Spec, values: &Tensor) -> Result<()> {
        // A copy, since candle refuses to set a variable from a view of itself.
        let values = values.to_dtype(self.dtype)?.reshape(&*spec.shape)?.copy()?;
        Ok(self.variable(spec.param).set(&values)?)
    }

    fn read_gradient(&self, spec: &Spec) -> Result<Tensor> {
        let gradient = self.gradients()[spec.param.index].clone();
        self.or_zeros(gradient, spec.param)
    }

    fn save(&self, layout: &Layout, path: &Path) -> Result<()> {
        crate::save::write(layout, path, |spec| {
            Ok(Cow::Owned(to_f32_vec(&self.tensor(spec.param))?))
        })
    }

    fn parameter(&self, spec: &Spec) -> Result<Activation> {
        Ok(self.tensor(spec.param).into())
    }

    fn linear(&self, layer: Linear, x: &Activation, epilogue: Epilogue) -> Result<Activation> {
        let y = layers::linear(self, layer, x.plain()?)?;
        Ok(layers::apply_epilogue(y, epilogue)?.into())
    }

    fn linear_each(&self, layers: &[Linear], x: &Activation) -> Result<Vec<Activation>> {
        layers.iter().map(|&layer| self.linear(layer, x, Epilogue::None)).collect()
    }

    fn norm(&self, layer: Norm, x: &Activation) -> Result<Activation> {
        Ok(layers::norm(self, layer, x.plain()?)?.into())
    }

    fn attention(&self, call: AttentionCall, inputs: [&Activation; 3]) -> Result<Activation> {
        let [query, key, value] = inputs;
        Ok(attention::attention(&call, query.plain()?, key.plain()?, value.plain()?)?.into())
    }

    fn rotary(&self, rotary: &Rotary, x: &Activation) -> Result<Activation> {
        Ok(attention::rotary(rotary, x.plain()?)?.into())
    }

    fn gate(&self, gate: &Activation, x: &Activation) -> Result<Activation> {
        Ok((candle_nn::ops::silu(gate.plain()?)? * x.plain()?)?.into())
    }

    fn add(&self, a: &Activation, b: &Activation) -> Result<Activation> {
        Ok((a.plain()? + b.plain()?)?.into())
    }

    fn gather(&self, tables: Vec<TableRows>) -> Result<Activation> {
        Ok(layers::gather(self, &tables)?.into())
    }

    fn dropout(&self, dropout: Dropout, x: &Activation) -> Result<Activation> {
        Ok(layers::dropout(dropout, x.plain()?)?.into())
    }

    fn custom(&self, op: CustomOp, inputs: &[&Activation]) -> Result<Activation> {
        let mut tensors = Vec::new();
        let mut needs_gradient = Vec::new();
        for input in inputs {
            let tensor = input.plain()?;
            tensors.push(tensor.clone());
            needs_gradient.push(!tensor.sorted_nodes().is_empty());
        }
        // The trace is made only for its check, so that all forms refuse the same ops.
        op.trace(&tensors, &needs_gradient)?;
        Ok((op.function)(&tensors)?.to_dtype(self.dtype)?.into())
    }

    fn recompute(&self, params: &Params, function: Recomputed) -> Result<Activation> {
        function(params)
    }

    fn sum(&self, x: &Activation) -> Result<Objective> {
        Ok(x.plain()?.sum_all()?.into())
    }

    fn cross_entropy(&self, logits: &Activation, labels: &[u32]) -> Result<Objective> {
        Ok(losses::cross_entropy(logits.plain()?, labels)?.into())
    }

    fn binary_cross_entropy(&self, logits: &Activation, labels: &[f32]) -> Result<Objective> {
        Ok(losses::binary_cross_entropy(logits.plain()?, labels)?.into())
    }

    fn segmentation_loss(
        &self,
        logits: &Activation,
        labels: &SegmentationLabels,
    ) -> Result<Objective> {
        Ok(losses::segmentation(logits.plain()?, labels)?.into())
    }

    fn transducer_loss(&self, joint: Joint, input: JointInput) -> Result<Objective> {
        Ok(recurrent::transducer_loss(self, joint, &input)?.into())
    }

    fn defer(&self, params: &Params, function: Deferred) -> Result<Objective> {
        function(params)
    }

    fn dot_interaction(
        &self,
        layer: &DotInteraction,
        dense: &Activation,
        rows: CheckedRows,
    ) -> Result<Activation> {
        Ok(layers::dot_interaction(self, layer, dense.plain()?, &rows.rows)?.into())
    }

    fn lstm(
        &self,
        layer: Lstm,
        x: &Activation,
        sequences: &Sequences,
        dropout: Dropout,
    ) -> Result<Activation> {
        let hidden = recurrent::lstm(self, layer, x.plain()?, sequences)?;
        Ok(layers::dropout(dropout, &hidden)?.into())
    }

    fn lstm_step(&self, layer: Lstm, x: &Activation, state: &LstmState) -> Result<LstmState> {
        let [hidden, cell] = state;
        let next = recurrent::lstm_step(self, layer, x.plain()?, hidden.plain()?, cell.plain()?)?;
        Ok([next.h().detach().into(), next.c().detach().into()])
    }

    fn joint_logits(
        &self,
        joint: Joint,
        encoded: &Activation,
        predicted: &Activation,
    ) -> Result<Activation> {
        let hidden = layers::relu(&(encoded.plain()? + predicted.plain()?)?)?;
        Ok(layers::linear(self, joint.output, &hidden)?.detach().into())
    }

    fn pointwise(&self, layer: Pointwise, x: &Activation) -> Result<Activation> {
        Ok(conv::pointwise(self, layer, x.plain()?)?.into())
    }

    fn conv_block(&self, block: ConvBlock, x: &Activation) -> Result<Activation> {
        Ok(conv::conv_block(self, block, x.plain()?)?.into())
    }

    fn up_block(&self, block: UpBlock, x: &Activation, skip: &Activation) -> Result<Activation> {
        Ok(conv::up_block(self, block, x.plain()?, skip.plain()?)?.into())
    }

    fn backward(&self, params: &Params, objective: Objective) -> Result<BackwardResult> {
        let Terms::Plain(scalar) = &objective.0 else { return Err(Error::OtherParams) };
        let reached = self.add_gradients_of(scalar)?;
        Ok(BackwardResult { loss: params.loss(objective)?, reached })
    }

    fn expect_last_backward(&self) -> Result<()> {
        Ok(())
    }

    fn gradient_norm(&self) -> Result<f64> {
        optim::gradient_norm(self)
    }

    fn clear_gradients(&mut self) -> Result<()> {
        self.gradients().fill(None);
        Ok(())
    }

    fn accumulate(&mut self, sum: &mut State, scaling: Scaling) -> Result<()> {
        optim::accumulate(self, sum, scaling)
    }

    fn swap_gradients(&mut self, other: &mut State) -> Result<()> {
        self.gradients().swap_with_slice(self.tensors_of(other)?);
        Ok(())
    }

    /// The plain form runs in one process.
    fn reduce_gradients(&mut self) -> Result<()> {
        Ok(())
    }

    fn zero_state(&self, _: Extent) -> Result<State> {
        Ok(State::Plain(vec![None; self.gradients().len()]))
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
