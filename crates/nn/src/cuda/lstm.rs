//! An LSTM layer: a product and a kernel for each step. Its cells stay in f32.

use std::ops::Range;

use trainmark_cuda::Threads::Each;
use trainmark_cuda::{Array, Real};

use super::linear;
use super::rows::Selection;
use super::weights::{Cuda, Value};
use crate::Result;
use crate::ops::{Epilogue, Lstm, Sequences, Step};

/// The states of one step, or of all.
#[derive(Clone)]
struct States {
    hidden: Array<Real>,
    cells: Array<f32>,
    width: usize,
}

impl States {
    fn uninit(cuda: &Cuda, rows: usize, width: usize) -> Result<Self> {
        let hidden = cuda.gpu.uninit(rows * width)?;
        let cells = cuda.gpu.uninit(rows * width)?;
        Ok(Self { hidden, cells, width })
    }

    fn rows(&self, rows: &Range<usize>) -> Self {
        let width = self.width;
        Self { hidden: self.hidden.rows(rows, width), cells: self.cells.rows(rows, width), width }
    }
}

/// Makes one step. `gates` comes with the input's share, and is left activated.
fn advance(
    cuda: &Cuda,
    layer: Lstm,
    gates: &Array<Real>,
    previous: Option<States>,
    next: &States,
) -> Result<()> {
    let width = layer.width();
    if let Some(previous) = &previous {
        let weight = cuda.working(layer.from_hidden.weight);
        gates.add_product(previous.hidden.matrix(width), weight.matrix(width).transposed())?;
    }
    let previous_cells = previous.map(|previous| previous.cells);
    let bias = cuda.in_f32(layer.hidden_bias())?;
    let rows = next.cells.len() / width;
    Ok(cuda.gpu.launch(
        "lstm_cell",
        Each(rows * width),
        &[gates, &next.cells, &next.hidden, &previous_cells, &bias, &rows, &width],
    )?)
}

/// Returns the new hidden state and cell, detached.
pub(super) fn step(
    cuda: &Cuda,
    layer: Lstm,
    x: &Value,
    hidden: &Value,
    cell: &Value,
) -> Result<[Value; 2]> {
    let width = layer.width();
    let gates = linear::output(cuda, layer.from_input, &x.array)?;
    let previous = States { hidden: hidden.array.clone(), cells: cell.array.to_f32()?, width };
    let next = States::uninit(cuda, x.rows(), width)?;
    advance(cuda, layer, &gates, Some(previous), &next)?;
    Ok([next.hidden, next.cells.to_real()?].map(|array| Value::constant(array, &cell.shape)))
}

pub(super) fn lstm(cuda: &Cuda, layer: Lstm, x: &Value, sequences: &Sequences) -> Result<Value> {
    let width = layer.width();
    let from_input = linear::linear(cuda, layer.from_input, x, Epilogue::None)?;
    let gates = from_input.array.clone();
    let states = States::uninit(cuda, sequences.rows(), width)?;
    for Step { rows, previous_rows } in sequences.steps() {
        let previous = previous_rows.map(|rows| states.rows(&rows));
        advance(cuda, layer, &gates.rows(&rows, 4 * width), previous, &states.rows(&rows))?;
    }

    let sequences = sequences.clone();
    let y = Value::constant(states.hidden.clone(), (sequences.rows(), width));
    Ok(y.recorded(&[&from_input], &layer.from_hidden.params(), move |pass, d_hidden| {
        backward(pass.form, layer, &sequences, &states, &gates, &d_hidden)?;
        pass.add(0, gates)
    }))
}

/// Goes back through the steps, and turns the activated gates into their gradient.
fn backward(
    cuda: &Cuda,
    layer: Lstm,
    sequences: &Sequences,
    states: &States,
    gates: &Array<Real>,
    d_hidden: &Array<Real>,
) -> Result<()> {
    let width = layer.width();
    let weight = cuda.working(layer.from_hidden.weight);
    let d_cells = cuda.gpu.zeros::<f32>(sequences.lengths().len() * width)?;
    for Step { rows, previous_rows } in sequences.steps().rev() {
        let gates = gates.rows(&rows, 4 * width);
        let dy = d_hidden.rows(&rows, width);
        let cells = states.cells.rows(&rows, width);
        let previous_cells = previous_rows.as_ref().map(|rows| states.cells.rows(rows, width));
        cuda.gpu.launch(
            "lstm_cell_backward",
            Each(cells.len()),
            &[&gates, &d_cells, &dy, &cells, &previous_cells, &rows.len(), &width],
        )?;
        if let Some(previous_rows) = previous_rows {
            let d_previous = d_hidden.rows(&previous_rows, width);
            d_previous.add_product(gates.matrix(4 * width), weight.matrix(width))?;
        }
    }
    let mut previous_rows = Vec::with_capacity(sequences.rows());
    for step in sequences.steps() {
        match step.previous_rows {
            Some(rows) => previous_rows.extend(rows.map(Some)),
            None => previous_rows.resize(step.rows.end, None),
        }
    }
    let previous_hidden = Selection::new(&cuda.gpu, &previous_rows, width)?.take(&states.hidden)?;
    linear::add_parameter_gradients(cuda, layer.from_hidden, &previous_hidden, gates)
}
