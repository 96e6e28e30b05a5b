//! bfloat16: rounding, packing two values into a word, and the multiply-add on such words.
//!
//! The multiply-add is AVX-512's `VDPBF16PS`, or an emulation of it on any other CPU. Both follow
//! Intel's description of that instruction: in each lane the product of the high halves is added
//! first, then that of the low halves, and each sum is rounded to f32. The instruction also
//! flushes sums below 2⁻¹²⁶ to zero, which the emulation does not.

use pulp::{Simd, WithSimd};

use crate::arithmetic::{MultiplyAdd, TileKernel};
use crate::simd::{self, Vectors};

const HIGH_HALF: u32 = 0xffff_0000;
const SIGN: u32 = 0x8000_0000;
/// The bit that makes a NaN quiet. It lies in the high half, so the NaN survives truncation.
const QUIET: u32 = 0x0040_0000;

/// The bits of the nearest bf16, in the high half. Ties go to even, and denormals to zero.
#[inline(always)]
fn rounded_bits(value: f32) -> u32 {
    let bits = value.to_bits();
    let is_odd = (bits >> 16) & 1;
    let nearest = bits.wrapping_add(0x7fff + is_odd);
    let flushed = if value.abs() < f32::MIN_POSITIVE { bits & SIGN } else { nearest };
    HIGH_HALF & if value.is_nan() { bits | QUIET } else { flushed }
}

/// The nearest bf16, as an f32.
#[cfg(test)]
pub(crate) fn round(value: f32) -> f32 {
    f32::from_bits(rounded_bits(value))
}

/// The word that holds two values, with the first in its low half. It is not a number itself.
#[inline(always)]
pub(crate) fn word(first: f32, second: f32) -> f32 {
    f32::from_bits(rounded_bits(first) >> 16 | rounded_bits(second))
}

/// Packs each two neighbours of `values` into one word. An odd last value is paired with zero.
#[inline(always)]
pub(crate) fn pack_neighbours(words: &mut [f32], values: &[f32]) {
    let (pairs, rest) = values.as_chunks::<2>();
    for (target, &[first, second]) in words.iter_mut().zip(pairs) {
        *target = word(first, second);
    }
    if let [last] = rest {
        words[pairs.len()] = word(*last, 0.0);
    }
}

/// Packs two rows element by element. A missing second row counts as zeros.
#[inline(always)]
pub(crate) fn pack_rows(words: &mut [f32], firsts: &[f32], seconds: Option<&[f32]>) {
    if let Some(seconds) = seconds {
        for ((target, &first), &second) in words.iter_mut().zip(firsts).zip(seconds) {
            *target = word(first, second);
        }
    } else {
        for (target, &first) in words.iter_mut().zip(firsts) {
            *target = word(first, 0.0);
        }
    }
}

/// Whether bf16 products run on AVX-512 BF16 rather than on its emulation.
pub fn has_bf16_instructions() -> bool {
    #[cfg(target_arch = "x86_64")]
    return native::Dpbf16::detect().is_some();
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether bf16 multiply-adds give the emulation's numbers on this CPU, bit for bit.
///
/// Without [`has_bf16_instructions`] it compares two widths of the emulation.
pub fn bf16_instructions_are_right() -> bool {
    const LEN: usize = 64;
    let values: Vec<f32> = (0..5 * LEN).map(|index| (index as f32).sin()).collect();
    let (words, start) = values.split_at(4 * LEN);
    let mut packed = [0.0; 2 * LEN];
    pack_neighbours(&mut packed, words);
    let (a, b) = packed.split_at(LEN);

    let mut expected = start.to_vec();
    ElementwiseTrial { a, b, sums: &mut expected }.run(Emulated(pulp::Scalar));
    let mut found = start.to_vec();
    dispatch(ElementwiseTrial { a, b, sums: &mut found });
    found == expected
}

/// One multiply-add on each word.
struct ElementwiseTrial<'a> {
    a: &'a [f32],
    b: &'a [f32],
    sums: &'a mut [f32],
}

impl TileKernel for ElementwiseTrial<'_> {
    #[inline(always)]
    fn run<M: MultiplyAdd>(self, unit: M) {
        for start in (0..self.sums.len()).step_by(M::LANES) {
            let a = simd::load::<M::Simd>(&self.a[start..]);
            let b = simd::load::<M::Simd>(&self.b[start..]);
            let sum = simd::load::<M::Simd>(&self.sums[start..]);
            simd::store::<M::Simd>(&mut self.sums[start..], unit.multiply_add(a, b, sum));
        }
    }
}

/// Runs a kernel on the widest vectors, with the instruction if this CPU has it.
#[inline(always)]
pub(crate) fn dispatch(kernel: impl TileKernel) {
    #[cfg(target_arch = "x86_64")]
    if let Some(unit) = native::Dpbf16::detect() {
        return unit.dispatch(kernel);
    }
    Vectors::widest().dispatch(InEmulation(kernel));
}

/// The bf16 multiply-add, from two of f32. A product of two bf16 values is exact in f32, so it
/// makes no difference whether the CPU fuses it with the addition.
#[derive(Clone, Copy)]
pub(crate) struct Emulated<S>(pub S);

impl<S: Simd> Emulated<S> {
    #[inline(always)]
    fn high_halves(self, words: S::f32s) -> S::f32s {
        self.0.and_f32s(words, self.0.splat_f32s(f32::from_bits(HIGH_HALF)))
    }

    #[inline(always)]
    fn low_halves(self, words: S::f32s) -> S::f32s {
        let bits = self.0.transmute_u32s_f32s(words);
        self.0.transmute_f32s_u32s(self.0.wrapping_dyn_shl_u32s(bits, self.0.splat_u32s(16)))
    }
}

impl<S: Simd> MultiplyAdd for Emulated<S> {
    type Simd = S;
    const TERMS: usize = 2;

    #[inline(always)]
    fn simd(self) -> S {
        self.0
    }

    #[inline(always)]
    fn multiply_add(self, a: S::f32s, b: S::f32s, sum: S::f32s) -> S::f32s {
        let sum = self.0.mul_add_e_f32s(self.high_halves(a), self.high_halves(b), sum);
        self.0.mul_add_e_f32s(self.low_halves(a), self.low_halves(b), sum)
    }
}

struct InEmulation<K>(K);

impl<K: TileKernel> WithSimd for InEmulation<K> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.0.run(Emulated(simd));
    }
}

#[cfg(target_arch = "x86_64")]
mod native {
    use std::arch::x86_64::{__m512bh, _mm512_dpbf16_ps};
    use std::mem::transmute;

    use pulp::f32x16;
    use pulp::x86::V4;

    use crate::arithmetic::{MultiplyAdd, TileKernel};
    use crate::simd::Vectors;

    /// `VDPBF16PS`. A value of this type proves that the CPU has it, and all of x86-64-v4.
    #[derive(Clone, Copy)]
    pub(super) struct Dpbf16(V4);

    impl Dpbf16 {
        /// `None` also if `TRAINMARK_SIMD` asks for narrower vectors.
        #[inline]
        pub fn detect() -> Option<Self> {
            let simd = Vectors::widest().avx512()?;
            is_x86_feature_detected!("avx512bf16").then_some(Self(simd))
        }

        #[inline(always)]
        pub fn dispatch(self, kernel: impl TileKernel) {
            // SAFETY: `self` proves that the CPU has every feature that the function enables.
            unsafe { self.run_with_features(kernel) }
        }

        #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
        #[target_feature(enable = "avx512f,avx512bw,avx512cd,avx512dq,avx512vl,avx512bf16")]
        fn run_with_features(self, kernel: impl TileKernel) {
            kernel.run(self);
        }
    }

    impl MultiplyAdd for Dpbf16 {
        type Simd = V4;
        const TERMS: usize = 2;

        #[inline(always)]
        fn simd(self) -> V4 {
            self.0
        }

        #[inline(always)]
        fn multiply_add(self, a: f32x16, b: f32x16, sum: f32x16) -> f32x16 {
            // SAFETY: `self` proves that the CPU has the instruction. Both vector types are 64
            // bytes of which any value is valid.
            bytemuck::cast(unsafe {
                let a = transmute::<f32x16, __m512bh>(a);
                let b = transmute::<f32x16, __m512bh>(b);
                _mm512_dpbf16_ps(bytemuck::cast(sum), a, b)
            })
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_is_to_nearest_with_ties_to_even() {
        let step = 2f32.powi(-7);
        assert_eq!(round(1.0 + 0.49 * step), 1.0);
        assert_eq!(round(1.0 + 0.5 * step), 1.0);
        assert_eq!(round(1.0 + 0.51 * step), 1.0 + step);
        assert_eq!(round(-1.0 - 1.5 * step), -1.0 - 2.0 * step);
    }

    #[test]
    fn rounding_keeps_nan_and_infinity_and_flushes_denormals() {
        for bits in [0x7f80_0001, 0x7fff_ffff, 0xffff_ffff] {
            assert!(round(f32::from_bits(bits)).is_nan());
        }
        assert_eq!(round(f32::NEG_INFINITY), f32::NEG_INFINITY);
        assert_eq!(round(f32::MAX), f32::INFINITY);
        assert_eq!(round(-f32::MIN_POSITIVE / 2.0).to_bits(), SIGN);
        assert_eq!(round(f32::MIN_POSITIVE), f32::MIN_POSITIVE);
    }

    #[test]
    fn the_second_product_of_a_pair_is_added_first() {
        // In the other order, the 1 would be lost beside 2³⁰.
        let large = 2f32.powi(30);
        let sum = Emulated(pulp::Scalar).multiply_add(word(1.0, large), word(1.0, -1.0), large);
        assert_eq!(sum, 1.0);
    }

    #[test]
    fn this_cpu_agrees_with_the_scalar_emulation() {
        assert!(bf16_instructions_are_right());
    }
}
