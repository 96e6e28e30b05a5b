//! The number type of a product's operands, and the multiply-add that goes with it.
//!
//! The innermost loops work on 32-bit *words*. In f32 a word is one operand. In bf16 it is two
//! operands that are neighbours in the sum, so one step of the loop adds two terms. Words are
//! stored as `f32` either way, which lets both types share their buffers and their loops.

use pulp::{Simd, WithSimd};

use crate::bf16;
use crate::simd::Vectors;

/// The type that a product rounds its operands to. Sums and results are always f32.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Arithmetic {
    /// No rounding.
    #[default]
    F32,
    /// bfloat16, rounded to nearest even. Without [`has_bf16_instructions`](crate::has_bf16_instructions)
    /// it is emulated, which gives the same numbers more slowly than f32.
    Bf16,
}

impl Arithmetic {
    /// How many operands one word holds.
    pub(crate) fn terms(self) -> usize {
        match self {
            Self::F32 => 1,
            Self::Bf16 => 2,
        }
    }

    /// The vectors to use where f32 would take `preferred`. The bf16 instruction needs the widest.
    pub(crate) fn vectors(self, preferred: Vectors) -> Vectors {
        match self {
            Self::F32 => preferred,
            Self::Bf16 => Vectors::widest(),
        }
    }

    /// Runs a kernel with this type's multiply-add. `vectors` must come from [`Self::vectors`].
    #[inline(always)]
    pub(crate) fn dispatch(self, vectors: Vectors, kernel: impl TileKernel) {
        match self {
            Self::F32 => vectors.dispatch(InF32(kernel)),
            Self::Bf16 => bf16::dispatch(kernel),
        }
    }
}

/// A vector of words or of sums.
pub(crate) type Vector<M> = <<M as MultiplyAdd>::Simd as Simd>::f32s;

/// The instruction at the heart of a product.
pub(crate) trait MultiplyAdd: Copy {
    type Simd: Simd;
    const LANES: usize = <Self::Simd as Simd>::F32_LANES;
    /// How many operands one word holds.
    const TERMS: usize;

    fn simd(self) -> Self::Simd;

    /// In each lane, adds the products of the operands in `a` and `b` to `sum`.
    fn multiply_add(self, a: Vector<Self>, b: Vector<Self>, sum: Vector<Self>) -> Vector<Self>;
}

/// Work that is compiled once for each [`MultiplyAdd`]. Mark `run` `#[inline(always)]`.
pub(crate) trait TileKernel {
    fn run<M: MultiplyAdd>(self, unit: M);
}

/// The multiply-add of f32.
#[derive(Clone, Copy)]
pub(crate) struct Fma<S>(pub S);

impl<S: Simd> MultiplyAdd for Fma<S> {
    type Simd = S;
    const TERMS: usize = 1;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn multiply_add(self, a: S::f32s, b: S::f32s, sum: S::f32s) -> S::f32s {
        self.0.mul_add_e_f32s(a, b, sum)
    }
}

struct InF32<K>(K);

impl<K: TileKernel> WithSimd for InF32<K> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.0.run(Fma(simd));
    }
}
