//! Parallel passes over a channels-last volume, with some coefficients for each channel.
//!
//! The coefficients are repeated to a *period* of many voxels, so that the loops run along memory
//! and are vectorised however few the channels are.

use rayon::prelude::*;

use crate::vector::rows_per_task;
use crate::vectorized;

const MIN_PERIOD: usize = 128;

/// `N` coefficients for each channel.
pub(crate) struct Coefficients<const N: usize> {
    channels: usize,
    period: usize,
    repeated: [Vec<f32>; N],
}

impl<const N: usize> Coefficients<N> {
    pub fn new(channels: usize, per_channel: [&[f32]; N]) -> Self {
        let voxels = MIN_PERIOD.div_ceil(channels);
        let repeated = per_channel.map(|values| values.repeat(voxels));
        Self { channels, period: voxels * channels, repeated }
    }

    fn task_len(&self) -> usize {
        rows_per_task(self.period) * self.period
    }

    /// The first `len` of each. Slices of a known length spare the loops their bounds checks.
    #[inline(always)]
    fn first(&self, len: usize) -> [&[f32]; N] {
        let mut slices = [&[][..]; N];
        for (slice, values) in slices.iter_mut().zip(&self.repeated) {
            *slice = &values[..len];
        }
        slices
    }

    /// Replaces each element of `target` by a function of it, of `other`'s and of its coefficients.
    pub fn map(
        &self,
        target: &mut [f32],
        other: &[f32],
        function: impl Fn(f32, f32, [f32; N]) -> f32 + Sync,
    ) {
        let tasks = target.par_chunks_mut(self.task_len()).zip(other.par_chunks(self.task_len()));
        tasks.for_each(|(target, other)| {
            vectorized(
                #[inline(always)]
                || {
                    for (target, other) in
                        target.chunks_mut(self.period).zip(other.chunks(self.period))
                    {
                        self.map_period(target, other, &function);
                    }
                },
            );
        });
    }

    #[inline(always)]
    fn map_period(
        &self,
        target: &mut [f32],
        other: &[f32],
        function: impl Fn(f32, f32, [f32; N]) -> f32,
    ) {
        let len = target.len();
        let other = &other[..len];
        let coefficients = self.first(len);
        for i in 0..len {
            target[i] = function(target[i], other[i], std::array::from_fn(|n| coefficients[n][i]));
        }
    }

    /// For each channel, the sum of a function of its elements and its coefficients.
    pub fn sum(&self, x: &[f32], term: impl Fn(f32, [f32; N]) -> f32 + Sync) -> Vec<f64> {
        let [sums, _] = self.two_sums(x, x, |x, _, coefficients| [term(x, coefficients), 0.0]);
        sums
    }

    /// As [`sum`](Self::sum), for two functions of the elements of two volumes.
    pub fn two_sums(
        &self,
        a: &[f32],
        b: &[f32],
        terms: impl Fn(f32, f32, [f32; N]) -> [f32; 2] + Sync,
    ) -> [Vec<f64>; 2] {
        let run_task = |(a, b): (&[f32], &[f32])| {
            let mut firsts = vec![0.0; self.period];
            let mut seconds = vec![0.0; self.period];
            vectorized(
                #[inline(always)]
                || {
                    for (a, b) in a.chunks(self.period).zip(b.chunks(self.period)) {
                        self.add_period(a, b, &mut firsts, &mut seconds, &terms);
                    }
                },
            );
            (firsts, seconds)
        };
        let tasks = a.par_chunks(self.task_len()).zip(b.par_chunks(self.task_len()));
        let (firsts, seconds): (Vec<_>, Vec<_>) = tasks.map(run_task).unzip();
        [self.total(&firsts), self.total(&seconds)]
    }

    #[inline(always)]
    fn add_period(
        &self,
        a: &[f32],
        b: &[f32],
        firsts: &mut [f32],
        seconds: &mut [f32],
        terms: impl Fn(f32, f32, [f32; N]) -> [f32; 2],
    ) {
        let len = a.len();
        let b = &b[..len];
        let firsts = &mut firsts[..len];
        let seconds = &mut seconds[..len];
        let coefficients = self.first(len);
        for i in 0..len {
            let [first, second] = terms(a[i], b[i], std::array::from_fn(|n| coefficients[n][i]));
            firsts[i] += first;
            seconds[i] += second;
        }
    }

    /// Adds up the tasks' sums, which are a period long, in a fixed order and in f64.
    fn total(&self, task_sums: &[Vec<f32>]) -> Vec<f64> {
        let mut totals = vec![0.0; self.channels];
        for voxel in task_sums.iter().flat_map(|sums| sums.chunks_exact(self.channels)) {
            for (total, &sum) in totals.iter_mut().zip(voxel) {
                *total += f64::from(sum);
            }
        }
        totals
    }
}
