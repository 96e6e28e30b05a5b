//! The transforms of Winograd's F(4, 3), along one axis and on squares, for a vector of channels.
//!
//! With the filter g and the input d, four outputs are Aᵀ(G g ⊙ Bᵀ d). The matrices evaluate and
//! interpolate polynomials at six points: 0, ±P, ±Q and ∞.

use pulp::Simd;

use crate::simd::{load, store};

/// These two points round less than the usual 1 and 2.
const P: f32 = 0.625;
const Q: f32 = 1.5;
const P2: f32 = P * P;
const Q2: f32 = Q * Q;
/// What G multiplies by at 0, at ±P and at ±Q.
const SCALE_AT_ZERO: f32 = 1.0 / (P2 * Q2);
const SCALE_AT_P: f32 = 0.5 / (P2 * (P2 - Q2));
const SCALE_AT_Q: f32 = 0.5 / (Q2 * (Q2 - P2));

/// A square of voxels, taps or points, with one vector of channels for each.
pub(super) type Square<S, const SIDE: usize> = [[<S as Simd>::f32s; SIDE]; SIDE];

#[inline(always)]
pub(super) fn zeros<S: Simd, const SIDE: usize>(simd: S) -> Square<S, SIDE> {
    [[simd.splat_f32s(0.0); SIDE]; SIDE]
}

/// Reads a vector for each point. They lie `stride` apart.
#[inline(always)]
pub(super) fn load_points<S: Simd>(simd: S, source: &[f32], stride: usize) -> Square<S, 6> {
    let mut points = zeros(simd);
    for (point, value) in points.as_flattened_mut().iter_mut().enumerate() {
        *value = load::<S>(&source[point * stride..]);
    }
    points
}

/// Writes the vector of each point, `stride` apart.
#[inline(always)]
pub(super) fn store_points<S: Simd>(target: &mut [f32], stride: usize, points: Square<S, 6>) {
    for (point, &value) in points.as_flattened().iter().enumerate() {
        store::<S>(&mut target[point * stride..], value);
    }
}

/// The product with a matrix of `TO` rows and `FROM` columns.
pub(super) trait Transform<const FROM: usize, const TO: usize> {
    fn line<S: Simd>(simd: S, values: [S::f32s; FROM]) -> [S::f32s; TO];

    /// Transforms each row of a square, and then each column.
    #[inline(always)]
    fn square<S: Simd>(simd: S, values: Square<S, FROM>) -> Square<S, TO> {
        let mut columns = [[simd.splat_f32s(0.0); FROM]; TO];
        for (i, row) in values.into_iter().enumerate() {
            for (j, value) in Self::line(simd, row).into_iter().enumerate() {
                columns[j][i] = value;
            }
        }
        let mut result = zeros(simd);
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
fn mul_add<S: Simd>(simd: S, factor: f32, x: S::f32s, y: S::f32s) -> S::f32s {
    simd.mul_add_e_f32s(simd.splat_f32s(factor), x, y)
}

/// factor · x
#[inline(always)]
fn mul<S: Simd>(simd: S, factor: f32, x: S::f32s) -> S::f32s {
    simd.mul_f32s(simd.splat_f32s(factor), x)
}

/// even ± point · odd, which is a polynomial's value at a point and at its negative.
#[inline(always)]
fn plus_and_minus<S: Simd>(simd: S, point: f32, even: S::f32s, odd: S::f32s) -> [S::f32s; 2] {
    [mul_add(simd, point, odd, even), mul_add(simd, -point, odd, even)]
}

/// The sum and the difference of the values at a point and at its negative.
#[inline(always)]
fn even_and_odd<S: Simd>(simd: S, at_plus: S::f32s, at_minus: S::f32s) -> [S::f32s; 2] {
    [simd.add_f32s(at_plus, at_minus), simd.sub_f32s(at_plus, at_minus)]
}

/// Bᵀ, from inputs to points.
pub(super) struct Input;

impl Transform<6, 6> for Input {
    #[inline(always)]
    fn line<S: Simd>(simd: S, d: [S::f32s; 6]) -> [S::f32s; 6] {
        let m0 = mul_add(simd, P2 * Q2, d[0], mul_add(simd, -P2 - Q2, d[2], d[4]));
        let even_p = mul_add(simd, -Q2, d[2], d[4]);
        let odd_p = mul_add(simd, -Q2, d[1], d[3]);
        let [m1, m2] = plus_and_minus(simd, P, even_p, odd_p);
        let even_q = mul_add(simd, -P2, d[2], d[4]);
        let odd_q = mul_add(simd, -P2, d[1], d[3]);
        let [m3, m4] = plus_and_minus(simd, Q, even_q, odd_q);
        let m5 = mul_add(simd, P2 * Q2, d[1], mul_add(simd, -P2 - Q2, d[3], d[5]));
        [m0, m1, m2, m3, m4, m5]
    }
}

/// Aᵀ, from points to outputs.
pub(super) struct Output;

impl Transform<6, 4> for Output {
    #[inline(always)]
    fn line<S: Simd>(simd: S, m: [S::f32s; 6]) -> [S::f32s; 4] {
        let [even_p, odd_p] = even_and_odd(simd, m[1], m[2]);
        let [even_q, odd_q] = even_and_odd(simd, m[3], m[4]);
        [
            simd.add_f32s(simd.add_f32s(m[0], even_p), even_q),
            mul_add(simd, P, odd_p, mul(simd, Q, odd_q)),
            mul_add(simd, P2, even_p, mul(simd, Q2, even_q)),
            mul_add(simd, P2 * P, odd_p, mul_add(simd, Q2 * Q, odd_q, m[5])),
        ]
    }
}

/// A, from the gradient of the outputs to that of the points.
pub(super) struct OutputGradient;

impl Transform<4, 6> for OutputGradient {
    #[inline(always)]
    fn line<S: Simd>(simd: S, y: [S::f32s; 4]) -> [S::f32s; 6] {
        let even_p = mul_add(simd, P2, y[2], y[0]);
        let odd_p = mul_add(simd, P2, y[3], y[1]);
        let [m1, m2] = plus_and_minus(simd, P, even_p, odd_p);
        let even_q = mul_add(simd, Q2, y[2], y[0]);
        let odd_q = mul_add(simd, Q2, y[3], y[1]);
        let [m3, m4] = plus_and_minus(simd, Q, even_q, odd_q);
        [y[0], m1, m2, m3, m4, y[3]]
    }
}

/// G, from taps to points.
pub(super) struct Filter;

impl Transform<3, 6> for Filter {
    #[inline(always)]
    fn line<S: Simd>(simd: S, g: [S::f32s; 3]) -> [S::f32s; 6] {
        let even_p = mul(simd, SCALE_AT_P, mul_add(simd, P2, g[2], g[0]));
        let [m1, m2] = plus_and_minus(simd, SCALE_AT_P * P, even_p, g[1]);
        let even_q = mul(simd, SCALE_AT_Q, mul_add(simd, Q2, g[2], g[0]));
        let [m3, m4] = plus_and_minus(simd, SCALE_AT_Q * Q, even_q, g[1]);
        [mul(simd, SCALE_AT_ZERO, g[0]), m1, m2, m3, m4, g[2]]
    }
}

/// Gᵀ, from the gradient of the points to that of the taps.
pub(super) struct FilterGradient;

impl Transform<6, 3> for FilterGradient {
    #[inline(always)]
    fn line<S: Simd>(simd: S, m: [S::f32s; 6]) -> [S::f32s; 3] {
        let [even_p, odd_p] = even_and_odd(simd, m[1], m[2]);
        let [even_q, odd_q] = even_and_odd(simd, m[3], m[4]);
        let evens = mul_add(simd, SCALE_AT_P, even_p, mul(simd, SCALE_AT_Q, even_q));
        [
            mul_add(simd, SCALE_AT_ZERO, m[0], evens),
            mul_add(simd, SCALE_AT_P * P, odd_p, mul(simd, SCALE_AT_Q * Q, odd_q)),
            mul_add(simd, SCALE_AT_P * P2, even_p, mul_add(simd, SCALE_AT_Q * Q2, even_q, m[5])),
        ]
    }
}
