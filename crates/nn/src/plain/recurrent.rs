//! The LSTM and the transducer's loss.

use std::collections::HashMap;

use candle_core::{Device, Tensor};
use candle_nn::ops::log_softmax;
use candle_nn::rnn::LSTMState;
use candle_nn::{LSTM, LSTMConfig, RNN, VarBuilder};

use super::layers::{dropout, index_tensor, linear, relu};
use super::weights::Plain;
use crate::Result;
use crate::ops::{Joint, JointInput, Lattice, Lstm, Sequences, Step};

/// The log-probability of an impossible step. Minus infinity would give NaN gradients.
const IMPOSSIBLE: f64 = -1e30;

fn candle_lstm(plain: &Plain, layer: Lstm) -> Result<LSTM> {
    let mut tensors = HashMap::new();
    for (role, linear) in [("ih", layer.from_input), ("hh", layer.from_hidden)] {
        tensors.insert(format!("weight_{role}_l0"), plain.tensor(linear.weight));
        if let Some(bias) = linear.bias {
            tensors.insert(format!("bias_{role}_l0"), plain.tensor(bias));
        }
    }
    let builder = VarBuilder::from_tensors(tensors, plain.dtype, &Device::Cpu);
    Ok(LSTM::new(layer.from_input.inputs, layer.width(), LSTMConfig::default(), builder)?)
}

pub(super) fn lstm_step(
    plain: &Plain,
    layer: Lstm,
    x: &Tensor,
    hidden: &Tensor,
    cell: &Tensor,
) -> Result<LSTMState> {
    Ok(candle_lstm(plain, layer)?.step(x, &LSTMState::new(hidden.clone(), cell.clone()))?)
}

pub(super) fn lstm(
    plain: &Plain,
    layer: Lstm,
    x: &Tensor,
    sequences: &Sequences,
) -> Result<Tensor> {
    let lstm = candle_lstm(plain, layer)?;
    let mut state = lstm.zero_state(sequences.lengths().len())?;
    let mut outputs = Vec::new();
    for Step { rows, .. } in sequences.steps() {
        // The sequences that have ended are the last ones.
        let hidden = state.h().narrow(0, 0, rows.len())?;
        let cell = state.c().narrow(0, 0, rows.len())?;
        state = lstm.step(&x.narrow(0, rows.start, rows.len())?, &LSTMState::new(hidden, cell))?;
        outputs.push(state.h().clone());
    }
    Ok(Tensor::cat(&outputs, 0)?)
}

/// The sum of the utterances' negative log-likelihoods.
pub(super) fn transducer_loss(plain: &Plain, joint: Joint, input: &JointInput) -> Result<Tensor> {
    let cells = input.cells(joint);
    let encoded_rows = index_tensor(cells.iter().map(|cell| cell.encoded_row))?;
    let predicted_rows = index_tensor(cells.iter().map(|cell| cell.predicted_row))?;
    let encoded = input.encoded.plain()?.index_select(&encoded_rows, 0)?;
    let predicted = input.predicted.plain()?.index_select(&predicted_rows, 0)?;
    let hidden = dropout(input.dropout, &relu(&(encoded + predicted)?)?)?;
    let log_probabilities = log_softmax(&linear(plain, joint.output, &hidden)?, 1)?;

    // A path leaves a cell by blank, to the next frame, or by the next label, to the next column.
    // One more entry at the end of each stands for every place outside a lattice.
    let of_classes = |classes: Vec<usize>| -> Result<Tensor> {
        let chosen = log_probabilities.gather(&index_tensor(classes)?.unsqueeze(1)?, 1)?;
        Ok(Tensor::cat(&[chosen.squeeze(1)?, impossible(plain, 1)?], 0)?)
    };
    let by_blank = of_classes(vec![joint.blank(); cells.len()])?;
    let by_label = of_classes(cells.iter().map(|cell| cell.next_label).collect())?;

    let mut log_likelihoods = Vec::new();
    for lattice in &input.lattices {
        log_likelihoods.push(log_likelihood(plain, lattice, &by_blank, &by_label)?);
    }
    Ok(Tensor::cat(&log_likelihoods, 0)?.sum_all()?.neg()?)
}

fn impossible(plain: &Plain, count: usize) -> Result<Tensor> {
    Ok(Tensor::full(IMPOSSIBLE, count, &Device::Cpu)?.to_dtype(plain.dtype)?)
}

/// The forward recursion, one anti-diagonal of the lattice at a time.
fn log_likelihood(
    plain: &Plain,
    lattice: &Lattice,
    by_blank: &Tensor,
    by_label: &Tensor,
) -> Result<Tensor> {
    let columns = lattice.columns;
    let outside = by_blank.elem_count() - 1;
    // For each column, the log-probability of reaching its cell on the current diagonal.
    let start = Tensor::zeros(1, plain.dtype, &Device::Cpu)?;
    let mut reached =
        Tensor::cat(&[start, impossible(plain, columns)?], 0)?.narrow(0, 0, columns)?;
    for diagonal in 0..lattice.frames() + columns - 1 {
        let cell_in = |column: usize| match diagonal.checked_sub(column) {
            Some(frame) if frame < lattice.frames() => {
                lattice.cells.start + frame * columns + column
            }
            _ => outside,
        };
        let cells = index_tensor((0..columns).map(cell_in))?;
        let after_blank = (&reached + by_blank.index_select(&cells, 0)?)?;
        let after_label = (&reached + by_label.index_select(&cells, 0)?)?;
        let in_next_column =
            Tensor::cat(&[impossible(plain, 1)?, after_label], 0)?.narrow(0, 0, columns)?;
        reached = log_add_exp(&after_blank, &in_next_column)?;
    }
    Ok(reached.narrow(0, columns - 1, 1)?)
}

fn log_add_exp(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    let larger = a.maximum(b)?.detach();
    let sum = ((a - &larger)?.exp()? + (b - &larger)?.exp()?)?;
    Ok((sum.log()? + larger)?)
}
