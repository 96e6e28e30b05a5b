//! Softmax, layer norm and GELU on one row, each beside its backward pass.
//! Call them inside [`vectorized`](crate::vectorized): they are written for the compiler to vectorise.

/// Independent partial results of a reduction; floats may not be reordered, so it has to be spelt out.
const LANES: usize = 16;

/// The sum of `term` over the pairs of elements.
#[inline(always)]
pub fn sum_of(a: &[f32], b: &[f32], term: impl Fn(f32, f32) -> f32) -> f32 {
    let (a_blocks, a_rest) = a.as_chunks::<LANES>();
    let (b_blocks, b_rest) = b[..a.len()].as_chunks::<LANES>();
    let mut sums = [0.0; LANES];
    for (a, b) in a_blocks.iter().zip(b_blocks) {
        for lane in 0..LANES {
            sums[lane] += term(a[lane], b[lane]);
        }
    }
    let mut total = 0.0;
    for (&a, &b) in a_rest.iter().zip(b_rest) {
        total += term(a, b);
    }
    // Without the barrier, the shuffles of this last step leak into the loop above.
    let sums = std::hint::black_box(sums);
    let quarter = |lane: usize| (sums[lane] + sums[lane + 8]) + (sums[lane + 4] + sums[lane + 12]);
    total + (quarter(0) + quarter(2)) + (quarter(1) + quarter(3))
}

/// The largest value that is not NaN.
#[inline(always)]
pub fn maximum(values: &[f32]) -> f32 {
    let larger = |a: f32, b: f32| if b > a { b } else { a };
    let (blocks, rest) = values.as_chunks::<LANES>();
    let mut largest = [f32::NEG_INFINITY; LANES];
    for block in blocks {
        for lane in 0..LANES {
            largest[lane] = larger(largest[lane], block[lane]);
        }
    }
    // Without the barrier, the shuffles of the last steps leak into the loop above.
    let largest = std::hint::black_box(largest);
    let half = |lane: usize| larger(largest[lane], largest[lane + 8]);
    let quarter = |lane: usize| larger(half(lane), half(lane + 4));
    let of_blocks = larger(larger(quarter(0), quarter(2)), larger(quarter(1), quarter(3)));
    rest.iter().copied().fold(of_blocks, larger)
}

/// The logistic function, 1 / (1 + e^-x).
#[inline(always)]
pub fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + exp(-x))
}

/// e^x to within a few units in the last place, for x clamped to ±50, which keeps results clear of denormals.
#[inline(always)]
pub fn exp(x: f32) -> f32 {
    /// Adding it leaves a float's nearest integer in the low bits.
    const ROUNDER: f32 = 12_582_912.0;
    /// ln 2 in two parts, the first so short that its product with the power is exact.
    const LN_2_HIGH: f32 = 355.0 / 512.0;
    const LN_2_LOW: f32 = -2.121_944_4e-4;
    /// The Taylor series of e^r, from the term of r⁵ down.
    const SERIES: [f32; 6] = [1.0 / 120.0, 1.0 / 24.0, 1.0 / 6.0, 0.5, 1.0, 1.0];
    // x = power · ln 2 + r, with a whole power and a small r.
    let x = x.clamp(-50.0, 50.0);
    let rounded = x * std::f32::consts::LOG2_E + ROUNDER;
    let power = rounded - ROUNDER;
    let r = x - power * LN_2_HIGH - power * LN_2_LOW;
    let mut series = 1.0 / 720.0;
    for coefficient in SERIES {
        series = coefficient + r * series;
    }
    let two_to_the_power = f32::from_bits(rounded.to_bits().wrapping_add(127) << 23);
    series * two_to_the_power
}

/// The natural logarithm of a positive number that is not denormal, to a few units in the last place.
#[inline(always)]
pub fn ln(x: f32) -> f32 {
    const MANTISSA_BITS: u32 = 23;
    // x = m · 2^power, with m between √½ and √2.
    let shifted = x.to_bits().wrapping_sub(std::f32::consts::FRAC_1_SQRT_2.to_bits());
    let power = shifted as i32 >> MANTISSA_BITS;
    let m = f32::from_bits(x.to_bits().wrapping_sub((power as u32) << MANTISSA_BITS));
    // ln m = 2 artanh s
    let s = (m - 1.0) / (m + 1.0);
    let q = s * s;
    let series = 2.0 * s * (1.0 + q * (1.0 / 3.0 + q * (1.0 / 5.0 + q * (1.0 / 7.0 + q / 9.0))));
    let logarithm = power as f32 * std::f32::consts::LN_2 + series;
    if x.is_finite() { logarithm } else { x }
}

/// Maps a row in place, one vector at a time. A plain loop would take four, and so leave all of a
/// short row to scalar code.
#[inline(always)]
fn for_each_element(row: &mut [f32], function: impl Fn(f32) -> f32) {
    let (blocks, rest) = row.as_chunks_mut::<LANES>();
    for block in blocks {
        for value in block {
            *value = function(*value);
        }
    }
    for value in rest {
        *value = function(*value);
    }
}

/// Replaces a row by the softmax of `scale` times it, and returns how to compute the logarithm
/// of the denominator, which few callers need.
#[inline(always)]
pub fn softmax(row: &mut [f32], scale: f32) -> impl Fn() -> f32 + use<> {
    let largest = maximum(row);
    for_each_element(
        row,
        #[inline(always)]
        |value| exp((value - largest) * scale),
    );
    let sum = sum_of(row, row, |value, _| value);
    let inverse = sum.recip();
    for_each_element(row, |value| value * inverse);
    move || largest * scale + sum.ln()
}

/// As [`softmax`] over the first `visible` elements, with zeros in the rest.
#[inline(always)]
pub fn masked_softmax(row: &mut [f32], visible: usize, scale: f32) {
    // Whole vectors are much faster than a ragged end, and what fills them adds nothing to the sum.
    let padded = visible.next_multiple_of(LANES).min(row.len());
    row[visible..padded].fill(f32::NEG_INFINITY);
    let _ = softmax(&mut row[..padded], scale);
    row[visible..].fill(0.0);
}

/// Turns the gradient of the probabilities into that of the scores.
#[inline(always)]
pub fn softmax_backward(gradient: &mut [f32], probabilities: &[f32], scale: f32) {
    let mean = sum_of(gradient, probabilities, |gradient, probability| gradient * probability);
    for (gradient, probability) in gradient.iter_mut().zip(probabilities) {
        *gradient = scale * probability * (*gradient - mean);
    }
}

/// The mean of a row.
#[inline(always)]
pub fn mean(row: &[f32]) -> f32 {
    sum_of(row, row, |value, _| value) / row.len() as f32
}

/// 1 / √(variance + epsilon), with the variance taken around `centre`.
#[inline(always)]
pub fn inverse_deviation(row: &[f32], centre: f32, epsilon: f32) -> f32 {
    let squares = sum_of(row, row, |value, _| (value - centre) * (value - centre));
    let variance = squares / row.len() as f32;
    (variance + epsilon).sqrt().recip()
}

/// Brings a row to mean 0 and variance 1, and returns what it was multiplied by.
#[inline(always)]
pub fn normalise(row: &mut [f32], epsilon: f32) -> f32 {
    let mean = mean(row);
    let scale = inverse_deviation(row, mean, epsilon);
    for value in row {
        *value = (*value - mean) * scale;
    }
    scale
}

/// Turns the gradient of a normalised row into that of the row it came from.
#[inline(always)]
pub fn normalise_backward(gradient: &mut [f32], normalised: &[f32], scale: f32) {
    let count = gradient.len() as f32;
    let mean = sum_of(gradient, gradient, |gradient, _| gradient) / count;
    let projection = sum_of(gradient, normalised, |gradient, value| gradient * value) / count;
    for (gradient, value) in gradient.iter_mut().zip(normalised) {
        *gradient = scale * (*gradient - mean - value * projection);
    }
}

/// Replaces values by their GELU, in the tanh form, and sets `slopes` to its derivative there.
#[inline(always)]
pub fn gelu(values: &mut [f32], slopes: &mut [f32]) {
    /// 2 √(2/π), as ½(1 + tanh u) is the sigmoid of 2u.
    const GAIN: f32 = 1.595_769;
    const CUBIC: f32 = 0.044_715;
    for (value, slope) in values.iter_mut().zip(slopes) {
        let x = *value;
        let gate = 1.0 / (1.0 + exp(-GAIN * x * (1.0 + CUBIC * x * x)));
        *value = x * gate;
        *slope = gate + x * gate * (1.0 - gate) * GAIN * (1.0 + 3.0 * CUBIC * x * x);
    }
}

#[test]
fn exp_is_accurate_and_lets_nan_through() {
    for x in (-5000..=5000).map(|step| step as f32 / 100.0) {
        assert!((f64::from(exp(x)) / f64::from(x).exp() - 1.0).abs() < 4e-7, "{x}");
    }
    assert!(exp(f32::NAN).is_nan());
}

#[test]
fn ln_is_accurate_and_lets_nan_and_infinity_through() {
    for x in (-5000..=5000).map(|step| (step as f32 / 100.0).exp()) {
        let expected = f64::from(x).ln();
        assert!((f64::from(ln(x)) - expected).abs() <= 3e-7 * expected.abs(), "{x}");
    }
    assert!(ln(f32::NAN).is_nan());
    assert_eq!(ln(f32::INFINITY), f32::INFINITY);
}
