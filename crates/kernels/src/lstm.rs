//! The gates of an LSTM for one sequence at one step, in the order input, forget, cell, output.
//! Call them inside [`vectorized`](crate::vectorized).

use crate::rows::exp;

#[inline(always)]
fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

#[inline(always)]
fn tanh(x: f32) -> f32 {
    2.0 * sigmoid(2.0 * x) - 1.0
}

#[inline(always)]
fn quarters(gates: &mut [f32], width: usize) -> [&mut [f32]; 4] {
    let (input, rest) = gates.split_at_mut(width);
    let (forget, rest) = rest.split_at_mut(width);
    let (candidate, output) = rest.split_at_mut(width);
    [input, forget, candidate, &mut output[..width]]
}

/// Activates the gates in place, and sets the new cell and hidden state.
#[inline(always)]
pub fn forward(gates: &mut [f32], old_cell: &[f32], cell: &mut [f32], hidden: &mut [f32]) {
    let width = cell.len();
    let ([input, forget, candidate, output], old_cell, hidden) =
        (quarters(gates, width), &old_cell[..width], &mut hidden[..width]);
    for gate in [&mut *input, forget, output] {
        gate.iter_mut().for_each(|value| *value = sigmoid(*value));
    }
    for i in 0..width {
        candidate[i] = tanh(candidate[i]);
        cell[i] = forget[i] * old_cell[i] + input[i] * candidate[i];
    }
    for i in 0..width {
        hidden[i] = output[i] * tanh(cell[i]);
    }
}

/// Replaces the activated gates by the gradient of their inputs, and the cell's gradient by that of the old cell.
#[inline(always)]
pub fn backward(
    gates: &mut [f32],
    [old_cell, cell]: [&[f32]; 2],
    d_hidden: &[f32],
    d_cell: &mut [f32],
) {
    let width = d_cell.len();
    let ([input, forget, candidate, output], old_cell, cell, d_hidden) =
        (quarters(gates, width), &old_cell[..width], &cell[..width], &d_hidden[..width]);
    for i in 0..width {
        let squashed = tanh(cell[i]);
        d_cell[i] += d_hidden[i] * output[i] * (1.0 - squashed * squashed);
        output[i] *= d_hidden[i] * squashed * (1.0 - output[i]);
    }
    for i in 0..width {
        let (gradient, taken, offered, kept) = (d_cell[i], input[i], candidate[i], forget[i]);
        input[i] = gradient * offered * taken * (1.0 - taken);
        candidate[i] = gradient * taken * (1.0 - offered * offered);
        forget[i] = gradient * old_cell[i] * kept * (1.0 - kept);
        d_cell[i] = gradient * kept;
    }
}
