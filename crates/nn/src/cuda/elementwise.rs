//! Ops that work element by element.

use trainmark_cuda::Threads::{Each, Packs};
use trainmark_cuda::{Array, Gpu, Real};

use super::weights::{Cuda, Value};
use crate::Result;
use crate::layout::Spec;
use crate::ops::{Dropout, Rotary};

fn copy_of(source: &Array<Real>) -> Result<Array<Real>> {
    let copy = source.gpu().uninit(source.len())?;
    copy.copy_from(source)?;
    Ok(copy)
}

pub(super) fn parameter(cuda: &Cuda, spec: &Spec) -> Result<Value> {
    let param = spec.param;
    let copy = Value::constant(copy_of(&cuda.working(param))?, &*spec.shape);
    Ok(copy.recorded(&[], &[param], move |pass, dy| {
        if let Some(gradient) = pass.form.gradient_of(param) {
            add_to_f32(&gradient, dy)?;
        }
        Ok(())
    }))
}

/// Adds a gradient to a sum that is kept in f32.
pub(super) fn add_to_f32(sum: &Array<f32>, term: Array<Real>) -> Result<()> {
    let len = sum.len();
    let no_norm: Option<Array<f64>> = None;
    Ok(sum.gpu().launch(
        "accumulate",
        Packs(len),
        &[sum, &term.to_f32()?, &len, &1.0, &no_norm, &1.0, &0.0],
    )?)
}

pub(super) fn add(a: &Value, b: &Value) -> Result<Value> {
    let gpu = a.array.gpu();
    let len = a.array.len();
    let sum = gpu.uninit::<Real>(len)?;
    gpu.launch("add", Packs(len), &[&sum, &a.array, &b.array, &len])?;
    Ok(Value::constant(sum, &a.shape).recorded(&[a, b], &[], |pass, dy| {
        if pass.wants(1) {
            pass.add(1, copy_of(&dy)?)?;
        }
        pass.add(0, dy)
    }))
}

pub(super) fn gate(gate: &Value, x: &Value) -> Result<Value> {
    let logits = gate.array.clone();
    let gated = x.array.clone();
    let len = gated.len();
    let y = gated.gpu().uninit::<Real>(len)?;
    gated.gpu().launch("silu_gate", Packs(len), &[&y, &logits, &gated, &len])?;
    Ok(Value::constant(y, &x.shape).recorded(&[gate, x], &[], move |pass, dy| {
        let gpu = &pass.form.gpu;
        let d_gate = gpu.uninit::<Real>(len)?;
        gpu.launch("silu_gate_backward", Packs(len), &[&d_gate, &dy, &logits, &gated, &len])?;
        pass.add(0, d_gate)?;
        pass.add(1, dy)
    }))
}

/// The cosines and sines of a [`Rotary`], on the GPU.
#[derive(Clone)]
pub(crate) struct RotaryTables {
    cosines: Array<f32>,
    sines: Array<f32>,
}

impl RotaryTables {
    fn of(rotary: &Rotary, gpu: &Gpu) -> Result<Self> {
        if let Some(tables) = rotary.on_gpu.get() {
            return Ok(tables.clone());
        }
        let upload = |table: &[f64]| {
            let narrowed: Vec<_> = table.iter().map(|&value| value as f32).collect();
            gpu.upload(&narrowed)
        };
        let tables = Self { cosines: upload(&rotary.cosines)?, sines: upload(&rotary.sines)? };
        Ok(rotary.on_gpu.get_or_init(|| tables).clone())
    }
}

pub(super) fn rotary(rotary: &Rotary, x: &Value) -> Result<Value> {
    let gpu = x.array.gpu();
    let RotaryTables { cosines, sines } = RotaryTables::of(rotary, gpu)?;
    let rows = x.rows();
    let pairs = rotary.pairs;
    let heads = x.width() / (2 * pairs);
    let rotate = move |target: &Array<Real>, source: &Array<Real>, direction: f64| {
        source.gpu().launch(
            "rotary",
            Each(rows * heads * pairs),
            &[target, source, &cosines, &sines, &rows, &heads, &pairs, &direction],
        )
    };
    let y = gpu.uninit(x.array.len())?;
    rotate(&y, &x.array, 1.0)?;
    Ok(Value::constant(y, &x.shape).recorded(&[x], &[], move |pass, dy| {
        rotate(&dy, &dy, -1.0)?;
        pass.add(0, dy)
    }))
}

pub(super) fn dropout(dropout: Dropout, x: &Value) -> Result<Value> {
    if dropout.is_off() {
        return Ok(x.clone());
    }
    let y = Value::constant(dropped(dropout, &x.array)?, &x.shape);
    Ok(y.recorded(&[x], &[], move |pass, dy| {
        apply_dropout(dropout, &dy, &dy)?;
        pass.add(0, dy)
    }))
}

/// A copy with the mask applied.
pub(super) fn dropped(dropout: Dropout, source: &Array<Real>) -> Result<Array<Real>> {
    let target = source.gpu().uninit(source.len())?;
    apply_dropout(dropout, &target, source)?;
    Ok(target)
}

fn apply_dropout(dropout: Dropout, target: &Array<Real>, source: &Array<Real>) -> Result<()> {
    let len = source.len();
    Ok(source.gpu().launch("dropout", Packs(len), &[target, source, &len, &dropout.gpu_mask()])?)
}
