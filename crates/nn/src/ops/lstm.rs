//! An LSTM layer over whole sequences, with PyTorch's names, followed by dropout.

use std::ops::Range;

use candle_core::Tensor;
use rayon::prelude::*;
use trainmark_kernels::vector::{add_scaled, rows_per_task};
use trainmark_kernels::{Buffer, MatrixMut, PackedWeights, lstm, vectorized};

use super::{Dropout, Linear, Sequences};
use crate::error::bail;
use crate::fused::{Backward, Value, attach};
use crate::params::Store;
use crate::params::flat::Values;
use crate::{Activation, Init, Layout, Params, Result};

#[derive(Clone, Copy, Debug)]
pub struct Lstm {
    pub(crate) from_input: Linear,
    pub(crate) from_hidden: Linear,
}

/// The hidden state and the cell, each `[sequence, width]`.
pub type LstmState = [Activation; 2];

struct Saved {
    gates: Buffer,
    cells: Buffer,
    /// For each row, the hidden state that it started from.
    earlier_hidden: Buffer,
}

fn sigmoid(x: &Tensor) -> candle_core::Result<Tensor> {
    (x * 0.5)?.tanh()?.affine(0.5, 0.5)
}

fn advance(gates: &Tensor, cell: &Tensor) -> candle_core::Result<[Tensor; 2]> {
    let gates = gates.chunk(4, 1)?;
    let cell = ((sigmoid(&gates[1])? * cell)? + (sigmoid(&gates[0])? * gates[2].tanh()?)?)?;
    Ok([(sigmoid(&gates[3])? * cell.tanh()?)?, cell])
}

fn elements(rows: &Range<usize>, width: usize) -> Range<usize> {
    rows.start * width..rows.end * width
}

impl Lstm {
    /// Everything starts within ± `scale`/√width, but for the forget gate's biases, which sum to `scale`.
    pub fn new(
        layout: &mut Layout,
        stack: &str,
        layer: u32,
        [inputs, width]: [usize; 2],
        scale: f64,
    ) -> Self {
        let bound = scale / (width as f64).sqrt();
        let [from_input, from_hidden] =
            [("ih", inputs, scale), ("hh", width, 0.0)].map(|(role, inputs, forget)| {
                let weight = layout.add(
                    format!("{stack}.weight_{role}_l{layer}"),
                    &[4 * width, inputs],
                    Init::Uniform(bound),
                );
                let bias = layout.add(
                    format!("{stack}.bias_{role}_l{layer}"),
                    &[4 * width],
                    Init::GateBiases { bound, forget },
                );
                Linear::tied(weight, bias, [inputs, 4 * width])
            });
        Self { from_input, from_hidden }
    }

    pub fn width(&self) -> usize {
        self.from_hidden.inputs
    }

    /// A single step with no way back, for decoding.
    pub fn step(
        &self,
        params: &Params,
        x: &Activation,
        [hidden, cell]: &LstmState,
    ) -> Result<LstmState> {
        let ((rows, inputs), width) = (x.dims2()?, self.width());
        if inputs != self.from_input.inputs
            || [hidden.dims2()?, cell.dims2()?] != [(rows, width); 2]
        {
            bail!("the state {:?} and the input {:?} do not fit the LSTM", cell.shape(), x.shape());
        }
        let values = match &params.store {
            Store::Fused(flat) => flat.values(),
            Store::Cuda(on) => {
                return Ok(on
                    .lstm_step(*self, x.gpu()?, [hidden.gpu()?, cell.gpu()?])?
                    .map(Activation::from));
            }
            Store::Plain(plain) => {
                let gates = (self.from_input.plain(plain, x.plain()?)?
                    + self.from_hidden.plain(plain, hidden.plain()?)?)?;
                return Ok(advance(&gates, cell.plain()?)?.map(|part| part.detach().into()));
            }
        };
        let mut gates = self.from_input.output(&values, &x.fused()?.array);
        add_scaled(&mut gates, 1.0, &self.from_hidden.output(&values, &hidden.fused()?.array));
        let (old, [mut hidden, mut cell]) =
            (&cell.fused()?.array, [(); 2].map(|()| Buffer::stale(rows * width)));
        let states = old.chunks(width).zip(cell.chunks_mut(width).zip(hidden.chunks_mut(width)));
        for (gates, (old, (cell, hidden))) in gates.chunks_mut(4 * width).zip(states) {
            vectorized(
                #[inline(always)]
                || lstm::forward(gates, old, cell, hidden),
            );
        }
        Ok([hidden, cell].map(|part| Value::constant(part, (rows, width)).into()))
    }

    /// `x` and the result have the rows of `sequences`. States start at zero.
    pub fn forward(
        &self,
        params: &Params,
        x: &Activation,
        sequences: &Sequences,
        dropout: Dropout,
    ) -> Result<Activation> {
        if x.dims2()? != (sequences.rows(), self.from_input.inputs) || sequences.rows() == 0 {
            bail!(
                "an LSTM with {} inputs was given {:?} for {} rows",
                self.from_input.inputs,
                x.shape(),
                sequences.rows()
            );
        }
        let flat = match &params.store {
            Store::Fused(flat) => flat,
            Store::Cuda(on) => {
                return Ok(on.lstm(*self, x.gpu()?, sequences)?.dropout(dropout)?.into());
            }
            Store::Plain(plain) => {
                let x = x.plain()?;
                let (inputs, zeros) = (
                    self.from_input.plain(plain, x)?,
                    Tensor::zeros(
                        (sequences.lengths().len(), self.width()),
                        x.dtype(),
                        x.device(),
                    )?,
                );
                let (mut state, mut outputs) = ([zeros.clone(), zeros], Vec::new());
                for (rows, _) in sequences.steps() {
                    let [hidden, cell] = state.map(|part| part.narrow(0, 0, rows.len()));
                    state = advance(
                        &(inputs.narrow(0, rows.start, rows.len())?
                            + self.from_hidden.plain(plain, &hidden?)?)?,
                        &cell?,
                    )?;
                    outputs.push(state[0].clone());
                }
                return Ok(dropout.plain(&Tensor::cat(&outputs, 0)?)?.into());
            }
        };
        let (layer, x, sequences) = (*self, x.fused()?, sequences.clone());
        let (mut y, saved) = self.fused(&flat.values(), &x.array, &sequences);
        let (input, wants_input_gradient) = (x.array.clone(), x.origin.is_some());
        dropout.apply(&mut y);
        Ok(attach(&[x], (y, (sequences.rows(), self.width())), move |mut pass, mut dy| {
            dropout.apply(&mut dy);
            let d_gates = layer.backward(&mut pass, saved, &sequences, dy);
            layer.from_input.add_gradients(pass.gradients, &input, &d_gates);
            Vec::from_iter(wants_input_gradient.then(|| {
                let mut dx = Buffer::stale(input.len());
                layer
                    .from_input
                    .input_gradient(pass.values, &d_gates)
                    .store(MatrixMut::new(&mut dx, layer.from_input.inputs));
                dx
            }))
        }))
    }

    fn fused(&self, values: &Values, x: &[f32], sequences: &Sequences) -> (Buffer, Saved) {
        let (width, len, bias) =
            (self.width(), sequences.rows() * self.width(), values.of(self.from_hidden.bias));
        let (mut gates, mut cells, mut hidden, zeros) =
            (Buffer::stale(4 * len), Buffer::stale(len), Buffer::stale(len), vec![0.0; width]);
        self.from_input.apply(values, x, &mut gates, |start, gates| {
            add_scaled(gates, 1.0, &bias[start % bias.len()..])
        });
        let weights = PackedWeights::transposed(values.of(self.from_hidden.weight), width);
        for (rows, earlier) in sequences.steps() {
            let gates = &mut gates[elements(&rows, 4 * width)];
            if let Some(earlier) = &earlier {
                weights.add_product(&hidden[elements(earlier, width)], gates);
            }
            let (old_cells, cells) = cells.split_at_mut(rows.start * width);
            let tasks = gates
                .par_chunks_mut(4 * width)
                .zip(cells.par_chunks_mut(width))
                .zip(hidden[elements(&rows, width)].par_chunks_mut(width));
            tasks.enumerate().with_min_len(rows_per_task(32 * width)).for_each(
                |(rank, ((gates, cell), hidden))| {
                    let old_cell = earlier
                        .as_ref()
                        .map_or(&zeros[..], |earlier| &old_cells[(earlier.start + rank) * width..]);
                    vectorized(
                        #[inline(always)]
                        || lstm::forward(gates, old_cell, cell, hidden),
                    );
                },
            );
        }
        let mut earlier_hidden = Buffer::stale(len);
        for (rows, earlier) in sequences.steps() {
            let target = &mut earlier_hidden[elements(&rows, width)];
            match earlier {
                Some(earlier) => target.copy_from_slice(&hidden[elements(&earlier, width)]),
                None => target.fill(0.0),
            }
        }
        (hidden, Saved { gates, cells, earlier_hidden })
    }

    /// Returns the gradient of the gates.
    fn backward(
        &self,
        pass: &mut Backward,
        Saved { mut gates, cells, earlier_hidden }: Saved,
        sequences: &Sequences,
        mut d_hidden: Buffer,
    ) -> Buffer {
        let width = self.width();
        let (mut d_cells, zeros) = (vec![0.0; sequences.lengths().len() * width], vec![0.0; width]);
        let weights = PackedWeights::new(pass.values.of(self.from_hidden.weight), width);
        for (rows, earlier) in sequences.steps().rev() {
            let gates = &mut gates[elements(&rows, 4 * width)];
            let tasks = gates.par_chunks_mut(4 * width).zip(d_cells.par_chunks_mut(width));
            tasks.enumerate().with_min_len(rows_per_task(16 * width)).for_each(
                |(rank, (gates, d_cell))| {
                    let (start, old_cell) = (
                        (rows.start + rank) * width,
                        earlier
                            .as_ref()
                            .map_or(&zeros[..], |earlier| &cells[(earlier.start + rank) * width..]),
                    );
                    vectorized(
                        #[inline(always)]
                        || {
                            lstm::backward(
                                gates,
                                [old_cell, &cells[start..]],
                                &d_hidden[start..],
                                d_cell,
                            )
                        },
                    );
                },
            );
            if let Some(earlier) = earlier {
                weights.add_product(gates, &mut d_hidden[elements(&earlier, width)]);
            }
        }
        self.from_hidden.add_gradients(pass.gradients, &earlier_hidden, &gates);
        gates
    }
}
