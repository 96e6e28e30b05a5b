//! The LSTM layer.

use super::{Dropout, Linear, Sequences};
use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Init, Layout, Param, Params, Result};

/// One LSTM layer, with the parameters, names and order of gates of PyTorch's.
#[derive(Clone, Copy, Debug)]
pub struct Lstm {
    /// Each gives its share of all four gates.
    pub(crate) from_input: Linear,
    pub(crate) from_hidden: Linear,
}

/// The hidden state and the cell, each `[sequence, width]`.
pub type LstmState = [Activation; 2];

impl Lstm {
    /// Declares layer number `layer` of the stack with this name.
    ///
    /// Everything starts within ± `scale`/√width, except the forget gate's two biases, which sum
    /// to `scale`.
    pub fn new(
        layout: &mut Layout,
        stack: &str,
        layer: u32,
        [inputs, width]: [usize; 2],
        scale: f64,
    ) -> Self {
        let bound = scale / (width as f64).sqrt();
        let outputs = 4 * width;
        let mut declare = |role: &str, inputs: usize, forget: f64| {
            let weight_name = format!("{stack}.weight_{role}_l{layer}");
            let weight = layout.add(weight_name, &[outputs, inputs], Init::Uniform(bound));
            let bias_name = format!("{stack}.bias_{role}_l{layer}");
            let bias = layout.add(bias_name, &[outputs], Init::GateBiases { bound, forget });
            Linear { weight, bias: Some(bias), inputs, outputs }
        };
        Self { from_input: declare("ih", inputs, scale), from_hidden: declare("hh", width, 0.0) }
    }

    /// The width of the hidden state.
    pub fn width(&self) -> usize {
        self.from_hidden.inputs
    }

    pub(crate) fn hidden_bias(&self) -> Param {
        self.from_hidden.bias.expect("`new` declares it")
    }

    fn flops(&self, rows: usize) -> f64 {
        self.from_input.flops(rows) + self.from_hidden.flops(rows)
    }

    pub(crate) fn params(&self) -> Vec<Param> {
        [self.from_input.params(), self.from_hidden.params()].concat()
    }

    /// Runs over whole sequences from a state of zeros, and applies dropout to the output.
    ///
    /// `x` and the output have the rows of `sequences`.
    pub fn forward(
        &self,
        params: &Params,
        x: &Activation,
        sequences: &Sequences,
        dropout: Dropout,
    ) -> Result<Activation> {
        let expected = [sequences.rows(), self.from_input.inputs];
        let fits = x.shape().dims() == expected && sequences.rows() > 0;
        ensure_shape!(fits, "lstm", "expected {expected:?}, but was given {:?}", x.shape());
        let op = Op::forward("lstm").with_flops(self.flops(sequences.rows()));
        timed(op, || params.form.lstm(*self, x, sequences, dropout))
    }

    /// Makes a single step, for decoding. The new state is detached.
    pub fn step(&self, params: &Params, x: &Activation, state: &LstmState) -> Result<LstmState> {
        let (rows, inputs) = x.matrix_sides("lstm")?;
        let [hidden, cell] = state;
        ensure_shape!(
            inputs == self.from_input.inputs
                && hidden.shape().dims() == [rows, self.width()]
                && cell.shape() == hidden.shape(),
            "lstm",
            "the state {:?} and the input {:?} do not fit the layer",
            cell.shape(),
            x.shape()
        );
        let op = Op::forward("lstm_step").with_flops(self.flops(rows));
        timed(op, || params.form.lstm_step(*self, x, state))
    }
}
