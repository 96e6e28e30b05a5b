//! The gates of an LSTM for one sequence at one step, in the order input, forget, cell, output.
//! Call them inside [`vectorized`](crate::vectorized).

use crate::rows::sigmoid;

#[inline(always)]
fn tanh(x: f32) -> f32 {
    2.0 * sigmoid(2.0 * x) - 1.0
}

/// The four gates. Slices of a known length spare the loops their bounds checks.
#[inline(always)]
fn split_gates(gates: &mut [f32], width: usize) -> [&mut [f32]; 4] {
    let (input, rest) = gates.split_at_mut(width);
    let (forget, rest) = rest.split_at_mut(width);
    let (candidate, output) = rest.split_at_mut(width);
    [input, forget, candidate, &mut output[..width]]
}

/// Activates the gates in place, and sets the new cell and hidden state.
#[inline(always)]
pub fn forward(gates: &mut [f32], old_cell: &[f32], cell: &mut [f32], hidden: &mut [f32]) {
    let width = cell.len();
    let [input, forget, candidate, output] = split_gates(gates, width);
    let old_cell = &old_cell[..width];
    let hidden = &mut hidden[..width];
    for gate in [&mut *input, forget, output] {
        for value in gate {
            *value = sigmoid(*value);
        }
    }
    for i in 0..width {
        candidate[i] = tanh(candidate[i]);
        cell[i] = forget[i] * old_cell[i] + input[i] * candidate[i];
    }
    for i in 0..width {
        hidden[i] = output[i] * tanh(cell[i]);
    }
}

/// Replaces the activated gates by the gradient of their inputs, and the gradient of the new cell
/// by that of the old one.
#[inline(always)]
pub fn backward(
    gates: &mut [f32],
    [old_cell, cell]: [&[f32]; 2],
    d_hidden: &[f32],
    d_cell: &mut [f32],
) {
    let width = d_cell.len();
    let [input, forget, candidate, output] = split_gates(gates, width);
    let old_cell = &old_cell[..width];
    let cell = &cell[..width];
    let d_hidden = &d_hidden[..width];
    for i in 0..width {
        let squashed = tanh(cell[i]);
        d_cell[i] += d_hidden[i] * output[i] * (1.0 - squashed * squashed);
        output[i] *= d_hidden[i] * squashed * (1.0 - output[i]);
    }
    for i in 0..width {
        let gradient = d_cell[i];
        let input_gate = input[i];
        let forget_gate = forget[i];
        let offered = candidate[i];
        input[i] = gradient * offered * input_gate * (1.0 - input_gate);
        candidate[i] = gradient * input_gate * (1.0 - offered * offered);
        forget[i] = gradient * old_cell[i] * forget_gate * (1.0 - forget_gate);
        d_cell[i] = gradient * forget_gate;
    }
}
