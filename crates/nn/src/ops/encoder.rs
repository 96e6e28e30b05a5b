//! A transformer encoder layer with the norm after each residual, named as in Hugging Face's BERT.

use std::ops::Range;
use std::sync::Arc;

use candle_core::Tensor;
use trainmark_kernels::vector::{add_scaled, multiply};
use trainmark_kernels::{Buffer, MatrixMut};

use super::attention::Attention;
use super::layer_norm::{LayerNorm, Normalised};
use super::{Dropout, Linear, Tokens, gelu};
use crate::cuda::{Function, Resident, Value};
use crate::error::bail;
use crate::fused::{Backward, attach};
use crate::params::Store;
use crate::params::flat::Values;
use crate::params::plain::Plain;
use crate::{Activation, Init, Layout, Params, Result};

#[derive(Clone, Copy, Debug)]
pub struct EncoderShape {
    pub width: usize,
    pub heads: usize,
    pub feed_forward: usize,
}

#[derive(Clone, Copy, Debug)]
pub struct EncoderLayer {
    shape: EncoderShape,
    query_key_value: [Linear; 3],
    after_attention: Residual,
    widen: Linear,
    after_feed_forward: Residual,
}

/// norm(skip + dropout(dense(x)))
#[derive(Clone, Copy, Debug)]
struct Residual {
    dense: Linear,
    norm: LayerNorm,
}

struct Saved {
    /// The rows that ask, and all.
    inputs: [Arc<Buffer>; 2],
    query_key_value: [Buffer; 3],
    probabilities: Buffer,
    context: Buffer,
    first_norm: Normalised,
    attended: Buffer,
    activated: Buffer,
    slopes: Buffer,
    second_norm: Normalised,
}

impl EncoderLayer {
    /// # Panics
    /// If the heads do not divide the width.
    pub fn new(layout: &mut Layout, name: &str, shape: EncoderShape, weights: Init) -> Self {
        let (EncoderShape { width, heads, feed_forward }, init) =
            (shape, [weights, Init::Constant(0.0)]);
        assert!(width.is_multiple_of(heads));
        let residual = |layout: &mut Layout, owner: String, inputs| Residual {
            dense: Linear::new(layout, &format!("{owner}.dense"), [inputs, width], init),
            norm: LayerNorm::new(layout, &owner, width),
        };
        Self {
            shape,
            query_key_value: ["query", "key", "value"].map(|role| {
                Linear::new(layout, &format!("{name}.attention.self.{role}"), [width, width], init)
            }),
            after_attention: residual(layout, format!("{name}.attention.output"), width),
            widen: Linear::new(
                layout,
                &format!("{name}.intermediate.dense"),
                [width, feed_forward],
                init,
            ),
            after_feed_forward: residual(layout, format!("{name}.output"), feed_forward),
        }
    }

    /// `x` is `[token, width]`. The result has all its rows, or only those that are wanted, which saves
    /// the work on the others. They must ascend, with some in each sequence.
    pub fn forward(
        &self,
        params: &Params,
        x: &Activation,
        tokens: &Tokens,
        wanted: Option<&[usize]>,
        dropout: Dropout,
    ) -> Result<Activation> {
        let (EncoderShape { width, heads, .. }, sequences) = (self.shape, tokens.sequences());
        if x.dims2()? != (tokens.count(), width) {
            bail!(
                "a layer of width {width} was given {:?} for {} tokens",
                x.shape(),
                tokens.count()
            );
        }
        let place =
            |row: usize| wanted.map_or(row, |wanted| wanted.partition_point(|&other| other < row));
        let queries: Arc<[_]> =
            sequences.iter().map(|rows| place(rows.start)..place(rows.end)).collect();
        if queries.iter().any(Range::is_empty) || !wanted.is_none_or(<[usize]>::is_sorted) {
            bail!("the wanted rows must ascend, with some in each sequence");
        }
        let asking = &wanted.map_or(Ok(x.clone()), |rows| {
            x.take_rows(&Vec::from_iter(rows.iter().copied().map(Some)))
        })?;
        let attention = Attention {
            heads,
            width,
            sequences: sequences.into(),
            queries,
            dropout: dropout.at(0),
        };
        let (layer, dropouts) = (*self, [dropout.at(1), dropout.at(2)]);
        Ok(match &params.store {
            Store::Plain(plain) => {
                self.plain(plain, [asking.plain()?, x.plain()?], &attention, dropouts)?.into()
            }
            Store::Cuda(on) => {
                self.cuda(on, [asking.gpu()?, x.gpu()?], &attention, dropouts)?.into()
            }
            Store::Fused(flat) => {
                let inputs = [asking.fused()?, x.fused()?];
                let (y, saved) = self.fused(
                    &flat.values(),
                    inputs.map(|input| input.array.clone()),
                    &attention,
                    dropouts,
                );
                attach(&inputs, (y, asking.shape()), move |mut pass, dy| {
                    layer.backward(&mut pass, saved, dy, &attention, dropouts)
                })
            }
        })
    }

    fn plain(
        &self,
        plain: &Plain,
        [x, all]: [&Tensor; 2],
        attention: &Attention,
        dropouts: [Dropout; 2],
    ) -> candle_core::Result<Tensor> {
        let [query, key, value] = [(0, x), (1, all), (2, all)]
            .map(|(role, x)| self.query_key_value[role].plain(plain, x));
        let context = attention.plain([&query?, &key?, &value?])?;
        let attended = self.after_attention.plain(plain, &context, x, dropouts[0])?;
        let activated = gelu::plain(&self.widen.plain(plain, &attended)?)?;
        self.after_feed_forward.plain(plain, &activated, &attended, dropouts[1])
    }

    fn cuda(
        &self,
        on: &Resident,
        [x, all]: [&Value; 2],
        attention: &Attention,
        dropouts: [Dropout; 2],
    ) -> Result<Value> {
        let residual = |Residual { dense, norm }, x, skip, dropout| {
            on.layer_norm(norm, &on.dense(dense, x, Function::Identity)?, dropout, Some(skip))
        };
        let [query, key, value] = [(0, x), (1, all), (2, all)]
            .map(|(role, x)| on.dense(self.query_key_value[role], x, Function::Identity));
        let context = on.attend(attention, [&query?, &key?, &value?])?;
        let attended = residual(self.after_attention, &context, x, dropouts[0])?;
        let activated = on.dense(self.widen, &attended, Function::Gelu)?;
        residual(self.after_feed_forward, &activated, &attended, dropouts[1])
    }

    fn fused(
        &self,
        values: &Values,
        inputs: [Arc<Buffer>; 2],
        attention: &Attention,
        dropouts: [Dropout; 2],
    ) -> (Buffer, Saved) {
        let [x, all] = &inputs;
        let query_key_value = [(0, x), (1, all), (2, all)]
            .map(|(role, x)| self.query_key_value[role].output(values, x));
        let (context, probabilities) =
            attention.fused(query_key_value.each_ref().map(|part| &part[..]));
        let (mut attended, mut y) = (Buffer::stale(x.len()), Buffer::stale(x.len()));
        let first_norm =
            self.after_attention.apply(values, &context, x, dropouts[0], &mut attended);
        let mut activated = self.widen.output(values, &attended);
        let slopes = gelu::fused(&mut activated);
        let second_norm =
            self.after_feed_forward.apply(values, &activated, &attended, dropouts[1], &mut y);
        (
            y,
            Saved {
                inputs,
                query_key_value,
                probabilities,
                context,
                first_norm,
                attended,
                activated,
                slopes,
                second_norm,
            },
        )
    }

    fn backward(
        &self,
        pass: &mut Backward,
        saved: Saved,
        dy: Buffer,
        attention: &Attention,
        dropouts: [Dropout; 2],
    ) -> Vec<Buffer> {
        let EncoderShape { width, feed_forward, .. } = self.shape;
        // The gradient along the skip connections, to which each branch adds its own.
        let mut dx = dy;

        let d_narrowed = self.after_feed_forward.backward(
            pass,
            &saved.activated,
            saved.second_norm,
            dropouts[1],
            &mut dx,
        );
        let (mut d_widened, slopes) = (saved.activated, saved.slopes);
        let through_gelu = |row: usize, column: usize, gradient: &mut [f32]| {
            multiply(gradient, &slopes[row * feed_forward + column..])
        };
        (self
            .after_feed_forward
            .dense
            .input_gradient(pass.values, &d_narrowed)
            .then(&through_gelu))
        .store(MatrixMut::new(&mut d_widened, feed_forward));
        self.widen.add_gradients(pass.gradients, &saved.attended, &d_widened);
        self.widen.input_gradient(pass.values, &d_widened).add_to(MatrixMut::new(&mut dx, width));

        let d_projected = self.after_attention.backward(
            pass,
            &saved.context,
            saved.first_norm,
            dropouts[0],
            &mut dx,
        );
        let mut d_context = saved.context;
        self.after_attention
            .dense
            .input_gradient(pass.values, &d_projected)
            .store(MatrixMut::new(&mut d_context, width));
        let gradients = attention.backward(
            saved.query_key_value.each_ref().map(|part| &part[..]),
            saved.probabilities,
            &d_context,
        );
        let [x, all] = &saved.inputs;
        let mut sums = Vec::from_iter(
            [dx].into_iter().chain((!Arc::ptr_eq(x, all)).then(|| Buffer::zeros(all.len()))),
        );
        for ((dense, gradient), input) in self.query_key_value.iter().zip(gradients).zip([0, 1, 1])
        {
            dense.add_gradients(pass.gradients, &saved.inputs[input], &gradient);
            let sum = input.min(sums.len() - 1);
            dense
                .input_gradient(pass.values, &gradient)
                .add_to(MatrixMut::new(&mut sums[sum], width));
        }
        sums
    }
}

impl Residual {
    fn plain(
        &self,
        plain: &Plain,
        x: &Tensor,
        skip: &Tensor,
        dropout: Dropout,
    ) -> candle_core::Result<Tensor> {
        self.norm.plain(plain, &(skip + dropout.plain(&self.dense.plain(plain, x)?)?)?)
    }

    fn apply(
        &self,
        values: &Values,
        x: &[f32],
        skip: &[f32],
        dropout: Dropout,
        y: &mut [f32],
    ) -> Normalised {
        let (mut sum, mask) = (Buffer::stale(skip.len()), dropout.mask());
        self.dense.apply(
            values,
            x,
            &mut sum,
            #[inline(always)]
            |start, branch| {
                mask.apply(branch, start);
                add_scaled(branch, 1.0, &skip[start..]);
            },
        );
        self.norm.apply(values, sum, y)
    }

    /// Turns `dy` into the gradient of the skip, and returns that of the dense layer's output.
    fn backward(
        &self,
        pass: &mut Backward,
        x: &[f32],
        saved: Normalised,
        dropout: Dropout,
        dy: &mut [f32],
    ) -> Buffer {
        self.norm.backward(pass.values, pass.gradients, saved, dy);
        let mut d_branch = Buffer::copy_of(dy);
        dropout.apply(&mut d_branch);
        self.dense.add_gradients(pass.gradients, x, &d_branch);
        d_branch
    }
}
