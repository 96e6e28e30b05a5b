//! DLRM's pairwise dot products for one sample, in the order (1,0), (2,0), (2,1), (3,0), …

use pulp::{Simd, WithSimd};

use crate::simd::{Vectors, load, store};

/// How many pairs so many vectors make.
pub fn pair_count(vectors: usize) -> usize {
    vectors * (vectors - 1) / 2
}

/// Sets the product of each pair of `vectors`, which are `[count, width]`.
pub fn dot_pairs(products: &mut [f32], vectors: &[f32], width: usize) {
    assert_eq!(products.len(), pair_count(vectors.len() / width));
    Vectors::widest().dispatch(DotPairs { products, vectors, width });
}

/// Sets `gradients`, shaped like `vectors`, from the gradients of the products.
pub fn dot_pairs_backward(
    gradients: &mut [f32],
    product_gradients: &[f32],
    vectors: &[f32],
    width: usize,
) {
    assert_eq!(product_gradients.len(), pair_count(vectors.len() / width));
    Vectors::widest().dispatch(DotPairsBackward { gradients, product_gradients, vectors, width });
}

struct DotPairs<'a> {
    products: &'a mut [f32],
    vectors: &'a [f32],
    width: usize,
}

impl WithSimd for DotPairs<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { products, vectors, width } = self;
        for (i, vector) in vectors.chunks_exact(width).enumerate().skip(1) {
            let row = &mut products[pair_count(i)..][..i];
            let (fours, rest) = row.as_chunks_mut::<4>();
            for (j, four) in fours.iter_mut().enumerate() {
                *four = dots(simd, vector, &vectors[4 * j * width..]);
            }
            for (j, product) in (4 * fours.len()..).zip(rest) {
                [*product] = dots(simd, vector, &vectors[j * width..]);
            }
        }
    }
}

/// The products of `vector` with the first `N` of `others`. Several at once hide the FMA's latency.
#[inline(always)]
fn dots<S: Simd, const N: usize>(simd: S, vector: &[f32], others: &[f32]) -> [f32; N] {
    // Each is cut into a head of whole SIMD vectors and a tail of single elements.
    let (head, tail) = S::as_simd_f32s(vector);
    let mut cut_others = [(head, tail); N];
    for (cut, other) in cut_others.iter_mut().zip(others.chunks_exact(vector.len())) {
        *cut = S::as_simd_f32s(other);
    }
    let mut sums = [simd.splat_f32s(0.0); N];
    for (index, &part) in head.iter().enumerate() {
        for (sum, (other_head, _)) in sums.iter_mut().zip(&cut_others) {
            *sum = simd.mul_add_e_f32s(part, other_head[index], *sum);
        }
    }
    let mut products = [0.0; N];
    for ((product, sum), (_, other_tail)) in products.iter_mut().zip(sums).zip(cut_others) {
        *product = simd.reduce_sum_f32s(sum);
        for (a, b) in tail.iter().zip(other_tail) {
            *product += a * b;
        }
    }
    products
}

struct DotPairsBackward<'a> {
    gradients: &'a mut [f32],
    product_gradients: &'a [f32],
    vectors: &'a [f32],
    width: usize,
}

impl DotPairsBackward<'_> {
    /// The gradient of the product of two vectors, which is the weight of each in the other's.
    #[inline(always)]
    fn weight(&self, i: usize, j: usize) -> f32 {
        if i == j { 0.0 } else { self.product_gradients[pair_count(i.max(j)) + i.min(j)] }
    }

    /// Sets gradient `i` from column `start` on, in as many runs of `N` SIMD vectors as fit.
    /// Returns the first column that is left.
    #[inline(always)]
    fn set_columns<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        i: usize,
        mut start: usize,
    ) -> usize {
        let span = N * S::F32_LANES;
        while start + span <= self.width {
            let mut sums = [simd.splat_f32s(0.0); N];
            for (j, vector) in self.vectors.chunks_exact(self.width).enumerate() {
                let weight = simd.splat_f32s(self.weight(i, j));
                let part = &vector[start..start + span];
                for (n, sum) in sums.iter_mut().enumerate() {
                    *sum = simd.mul_add_e_f32s(weight, load::<S>(&part[n * S::F32_LANES..]), *sum);
                }
            }
            for (n, sum) in sums.into_iter().enumerate() {
                store::<S>(&mut self.gradients[i * self.width + start + n * S::F32_LANES..], sum);
            }
            start += span;
        }
        start
    }
}

impl WithSimd for DotPairsBackward<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(mut self, simd: S) {
        for i in 0..self.vectors.len() / self.width {
            let done = self.set_columns::<S, 8>(simd, i, 0);
            let done = self.set_columns::<S, 2>(simd, i, done);
            let done = self.set_columns::<S, 1>(simd, i, done);
            self.set_columns::<_, 1>(pulp::Scalar, i, done);
        }
    }
}
