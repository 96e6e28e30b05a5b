//! Linear layers, norms, dropout and tables.

use std::f64::consts::PI;

use candle_core::{Device, Module, Tensor};
use candle_nn::{Embedding, LayerNorm, RmsNorm};

use super::weights::Plain;
use crate::Result;
use crate::ops::{DotInteraction, Dropout, Epilogue, Linear, Norm, TableRows};

/// Indices, as candle takes them.
pub(super) fn index_tensor(indices: impl IntoIterator<Item = usize>) -> Result<Tensor> {
    Ok(Tensor::from_iter(indices.into_iter().map(|index| index as u32), &Device::Cpu)?)
}

pub(super) fn linear(plain: &Plain, layer: Linear, x: &Tensor) -> Result<Tensor> {
    let bias = layer.bias.map(|bias| plain.tensor(bias));
    Ok(candle_nn::Linear::new(plain.tensor(layer.weight), bias).forward(x)?)
}

pub(super) fn apply_epilogue(y: Tensor, epilogue: Epilogue) -> Result<Tensor> {
    match epilogue {
        Epilogue::None => Ok(y),
        Epilogue::Relu => relu(&y),
        Epilogue::Gelu => gelu(&y),
        Epilogue::Tanh => Ok(y.tanh()?),
        Epilogue::Residual { skip, dropout: on_branch } => {
            Ok((skip.plain()? + dropout(on_branch, &y)?)?)
        }
    }
}

/// candle's own ReLU has a slope of 1 at zero, where PyTorch's and TensorFlow's have 0.
pub(super) fn relu(x: &Tensor) -> Result<Tensor> {
    let is_positive = x.detach().gt(0.0)?.to_dtype(x.dtype())?;
    Ok((x * is_positive)?)
}

/// The backward pass of candle's own GELU has constants of only six digits.
fn gelu(x: &Tensor) -> Result<Tensor> {
    let cubic = ((x.sqr()? * x)? * 0.044715)?;
    let inner = ((x + cubic)? * (2.0 / PI).sqrt())?;
    Ok(((x * 0.5)? * (inner.tanh()? + 1.0)?)?)
}

/// With a bias, candle-nn's `LayerNorm` takes a fast path that passes no gradient. So does
/// `RmsNorm::forward`.
pub(super) fn norm(plain: &Plain, layer: Norm, x: &Tensor) -> Result<Tensor> {
    let gain = plain.tensor(layer.gain);
    let Some(offset) = layer.offset else {
        return Ok(RmsNorm::new(gain, layer.epsilon).forward_diff(x)?);
    };
    let scaled = LayerNorm::new_no_bias(gain, layer.epsilon).forward(x)?;
    Ok(scaled.broadcast_add(&plain.tensor(offset))?)
}

/// candle-nn's dropout cannot be seeded on the CPU.
pub(super) fn dropout(dropout: Dropout, x: &Tensor) -> Result<Tensor> {
    if dropout.is_off() {
        return Ok(x.clone());
    }
    let mask = dropout.mask();
    let factors = (0..x.elem_count()).map(|index| mask.factor(index as u32));
    let factors = Tensor::from_iter(factors, x.device())?.reshape(x.shape())?;
    Ok((x * factors.to_dtype(x.dtype())?)?)
}

pub(crate) fn take_rows(matrix: &Tensor, rows: &[Option<usize>]) -> Result<Tensor> {
    let (count, width) = matrix.dims2()?;
    // A further row of zeros serves every `None`.
    let table = if rows.contains(&None) { matrix.pad_with_zeros(0, 0, 1)? } else { matrix.clone() };
    let indices = index_tensor(rows.iter().map(|row| row.unwrap_or(count)))?;
    Ok(Embedding::new(table.contiguous()?, width).forward(&indices)?)
}

pub(super) fn gather(plain: &Plain, tables: &[TableRows]) -> Result<Tensor> {
    let rows_of = |table: &TableRows| take_rows(&plain.tensor(table.lookup.table), &table.rows);
    let mut sum = rows_of(&tables[0])?;
    for table in &tables[1..] {
        sum = (sum + rows_of(table)?)?;
    }
    Ok(sum)
}

pub(super) fn dot_interaction(
    plain: &Plain,
    layer: &DotInteraction,
    dense: &Tensor,
    rows: &[u32],
) -> Result<Tensor> {
    let mut vectors = vec![dense.clone()];
    for (index, &table) in layer.tables.iter().enumerate() {
        let own_rows = rows.iter().skip(index).step_by(layer.tables.len()).copied();
        let own_rows = Tensor::from_iter(own_rows, dense.device())?;
        vectors.push(Embedding::new(plain.tensor(table), layer.width).forward(&own_rows)?);
    }
    // [sample, vector, width], and then [sample, vector × vector]
    let vectors = Tensor::stack(&vectors, 1)?.contiguous()?;
    let products = vectors.matmul(&vectors.t()?)?.flatten_from(1)?;

    let count = layer.vectors();
    let below_diagonal =
        (0..count).flat_map(|row| (0..row).map(move |column| row * count + column));
    let pairs = products.index_select(&index_tensor(below_diagonal)?, 1)?;
    Ok(Tensor::cat(&[dense, &pairs], 1)?)
}
