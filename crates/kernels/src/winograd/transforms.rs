//! The transforms of Winograd's F(4, 3), along one axis and on squares, for a vector of channels.
//!
//! With the filter g and the input d, four outputs are Aᵀ(G g ⊙ Bᵀ d). The points are 0, ±A, ±B and ∞.

use pulp::Simd;

/// These round less than the usual 1 and 2.
const A: f32 = 0.625;
const B: f32 = 1.5;
const A2: f32 = A * A;
const B2: f32 = B * B;
/// What G divides by at 0, ±A and ±B.
const SCALES: [f32; 3] = [1.0 / (A2 * B2), 0.5 / (A2 * (A2 - B2)), 0.5 / (B2 * (B2 - A2))];

pub(super) trait Transform<const FROM: usize, const TO: usize> {
    fn line<S: Simd>(simd: S, values: [S::f32s; FROM]) -> [S::f32s; TO];

    #[inline(always)]
    fn square<S: Simd>(simd: S, values: [[S::f32s; FROM]; FROM]) -> [[S::f32s; TO]; TO] {
        let zero = simd.splat_f32s(0.0);
        let (mut columns, mut result) = ([[zero; FROM]; TO], [[zero; TO]; TO]);
        for (i, row) in values.into_iter().enumerate() {
            for (j, value) in Self::line(simd, row).into_iter().enumerate() {
                columns[j][i] = value;
            }
        }
        for (j, column) in columns.into_iter().enumerate() {
            for (i, value) in Self::line(simd, column).into_iter().enumerate() {
                result[i][j] = value;
            }
        }
        result
    }
}

/// factor · x + y
#[inline(always)]
fn fused<S: Simd>(simd: S, factor: f32, x: S::f32s, y: S::f32s) -> S::f32s {
    simd.mul_add_e_f32s(simd.splat_f32s(factor), x, y)
}

#[inline(always)]
fn scaled<S: Simd>(simd: S, factor: f32, x: S::f32s) -> S::f32s {
    simd.mul_f32s(simd.splat_f32s(factor), x)
}

/// A polynomial at ±point, from its even part and its odd part over the point.
#[inline(always)]
fn at_both<S: Simd>(simd: S, point: f32, even: S::f32s, odd: S::f32s) -> [S::f32s; 2] {
    [fused(simd, point, odd, even), fused(simd, -point, odd, even)]
}

/// Bᵀ
pub(super) struct Input;
impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<S: Simd>(simd: S, d: [S::f32s; 6]) -> [S::f32s; 6] {
        let [m1, m2] = at_both(simd, A, fused(simd, -B2, d[2], d[4]), fused(simd, -B2, d[1], d[3]));
        let [m3, m4] = at_both(simd, B, fused(simd, -A2, d[2], d[4]), fused(simd, -A2, d[1], d[3]));
        let m0 = fused(simd, A2 * B2, d[0], fused(simd, -A2 - B2, d[2], d[4]));
        [m0, m1, m2, m3, m4, fused(simd, A2 * B2, d[1], fused(simd, -A2 - B2, d[3], d[5]))]
    }
}

/// Aᵀ
pub(super) struct Output;
impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<S: Simd>(simd: S, m: [S::f32s; 6]) -> [S::f32s; 4] {
        let (even_a, odd_a) = (simd.add_f32s(m[1], m[2]), simd.sub_f32s(m[1], m[2]));
        let (even_b, odd_b) = (simd.add_f32s(m[3], m[4]), simd.sub_f32s(m[3], m[4]));
        [
            simd.add_f32s(simd.add_f32s(m[0], even_a), even_b),
            fused(simd, A, odd_a, scaled(simd, B, odd_b)),
            fused(simd, A2, even_a, scaled(simd, B2, even_b)),
            fused(simd, A2 * A, odd_a, fused(simd, B2 * B, odd_b, m[5])),
        ]
    }
}

/// A
pub(super) struct OutputGradient;
impl Transform<4, 6> for OutputGradient {
    #[inline(always)]
    fn line<S: Simd>(simd: S, y: [S::f32s; 4]) -> [S::f32s; 6] {
        let [m1, m2] = at_both(simd, A, fused(simd, A2, y[2], y[0]), fused(simd, A2, y[3], y[1]));
        let [m3, m4] = at_both(simd, B, fused(simd, B2, y[2], y[0]), fused(simd, B2, y[3], y[1]));
        [y[0], m1, m2, m3, m4, y[3]]
    }
}

/// G
pub(super) struct Filter;
impl Transform<3, 6> for Filter {
    #[inline(always)]
    fn line<S: Simd>(simd: S, g: [S::f32s; 3]) -> [S::f32s; 6] {
        let [zero, a, b] = SCALES;
        let [m1, m2] = at_both(simd, a * A, scaled(simd, a, fused(simd, A2, g[2], g[0])), g[1]);
        let [m3, m4] = at_both(simd, b * B, scaled(simd, b, fused(simd, B2, g[2], g[0])), g[1]);
        [scaled(simd, zero, g[0]), m1, m2, m3, m4, g[2]]
    }
}

/// Gᵀ
pub(super) struct FilterGradient;
impl Transform<6, 3> for FilterGradient {
    #[inline(always)]
    fn line<S: Simd>(simd: S, m: [S::f32s; 6]) -> [S::f32s; 3] {
        let [zero, a, b] = SCALES;
        let (even_a, odd_a) = (simd.add_f32s(m[1], m[2]), simd.sub_f32s(m[1], m[2]));
        let (even_b, odd_b) = (simd.add_f32s(m[3], m[4]), simd.sub_f32s(m[3], m[4]));
        [
            fused(simd, zero, m[0], fused(simd, a, even_a, scaled(simd, b, even_b))),
            fused(simd, a * A, odd_a, scaled(simd, b * B, odd_b)),
            fused(simd, a * A2, even_a, fused(simd, b * B2, even_b, m[5])),
        ]
    }
}
