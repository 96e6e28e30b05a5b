//! Puts a result that was computed on plain buffers on the tape, with its backward pass.

use std::sync::Arc;

use candle_core::Shape;
use rayon::prelude::*;
use trainmark_kernels::Buffer;
use trainmark_kernels::vector::{TASK_ELEMENTS, add_scaled, rows_per_task};

use crate::params::flat::{Flat, Gradients, Values};
use crate::tape::{self, Form, Term};
use crate::{Activation, Loss, Objective, Result};

pub(crate) type Value = tape::Value<Flat>;

impl Form for Flat {
    type Array = Arc<Buffer>;
    type Gradient = Buffer;

    fn add(sum: &mut Buffer, term: Buffer) -> Result<()> {
        let tasks = sum.par_chunks_mut(TASK_ELEMENTS).zip(term.par_chunks(TASK_ELEMENTS));
        tasks.for_each(|(sum, term)| add_scaled(sum, 1.0, term));
        Ok(())
    }
}

/// The parameters, as a backward pass has them.
pub(crate) struct Backward<'a> {
    pub values: &'a Values,
    pub gradients: &'a mut Gradients,
}

/// `backward` owns what the forward pass saved, and turns the output's gradient into those of the inputs.
pub(crate) fn attach(
    inputs: &[&Value],
    (output, shape): (impl Into<Arc<Buffer>>, impl Into<Shape>),
    backward: impl FnOnce(Backward, Buffer) -> Vec<Buffer> + Send + 'static,
) -> Activation {
    let run = |on: &Flat, dy| {
        Ok(backward(Backward { values: &on.values(), gradients: &mut on.gradients() }, dy))
    };
    Value::derived(output.into(), shape, inputs, run).into()
}

/// For a loss whose gradients were made along with it. `finish` is told its weight, for those of its parameters.
pub(crate) fn attach_loss(
    inputs: &[&Value],
    (total, weight): (f64, f64),
    mut gradients: Vec<Buffer>,
    finish: impl FnOnce(&mut Gradients, f32) + Send + 'static,
) -> Objective {
    let scale = move |on: &Flat, weight: f64| {
        finish(&mut on.gradients(), weight as f32);
        for gradient in &mut gradients {
            gradient
                .par_chunks_mut(TASK_ELEMENTS)
                .for_each(|part| part.iter_mut().for_each(|value| *value *= weight as f32));
        }
        Ok(gradients)
    };
    Term::new(weight, Loss::known(total), inputs, scale).into()
}

/// No row stands for zeros.
pub(crate) fn gather_rows(x: &[f32], width: usize, rows: &[Option<usize>]) -> Buffer {
    let mut y = Buffer::stale(rows.len() * width);
    y.par_chunks_exact_mut(width).zip(rows).with_min_len(rows_per_task(width)).for_each(
        |(y, row)| match row {
            Some(row) => y.copy_from_slice(&x[row * width..][..width]),
            None => y.fill(0.0),
        },
    );
    y
}

pub(crate) fn add_to_rows(sums: &mut [f32], width: usize, rows: &[Option<usize>], dy: &[f32]) {
    for (dy, row) in dy.chunks_exact(width).zip(rows).filter_map(|(dy, &row)| Some((dy, row?))) {
        add_scaled(&mut sums[row * width..], 1.0, dy);
    }
}

impl Value {
    pub fn take_rows(&self, rows: Vec<Option<usize>>) -> Activation {
        let (len, (_, width)) = (self.array.len(), self.rows_and_width());
        attach(
            &[self],
            (gather_rows(&self.array, width, &rows), (rows.len(), width)),
            move |_, dy| {
                let mut dx = Buffer::zeros(len);
                add_to_rows(&mut dx, width, &rows, &dy);
                vec![dx]
            },
        )
    }

    pub fn followed_by(&self, other: &Self) -> Buffer {
        Buffer::copy_of(&[&self.array[..], &other.array].concat())
    }

    pub fn argmax(&self) -> Vec<u32> {
        let width = self.rows_and_width().1;
        let first_largest = |row: &[f32]| {
            let largest = trainmark_kernels::rows::maximum(row);
            row.iter().position(|&value| value == largest).unwrap_or(0) as u32
        };
        self.array
            .par_chunks_exact(width)
            .with_min_len(rows_per_task(width))
            .map(first_largest)
            .collect()
    }
}
