//! Ops on two activations of one shape.

use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Activation, Params, Result};

/// `a + b`
///
/// After a linear layer, [`Epilogue::Residual`](super::Epilogue::Residual) is faster.
pub fn add(params: &Params, a: &Activation, b: &Activation) -> Result<Activation> {
    ensure_shape!(a.shape() == b.shape(), "add", "{:?} and {:?} differ", a.shape(), b.shape());
    timed(Op::forward("add"), || params.form.add(a, b))
}

/// `silu(gate) · x`, the middle of a SwiGLU layer.
pub fn gate(params: &Params, gate: &Activation, x: &Activation) -> Result<Activation> {
    let fits = gate.shape() == x.shape();
    ensure_shape!(fits, "gate", "{:?} and {:?} differ", gate.shape(), x.shape());
    timed(Op::forward("gate"), || params.form.gate(gate, x))
}
