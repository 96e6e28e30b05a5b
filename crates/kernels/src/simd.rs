//! Chooses the vector instructions.

use std::ffi::OsString;
use std::fmt::{self, Display, Formatter};
use std::sync::LazyLock;

use pulp::{Arch, Simd, WithSimd};

/// Forces narrower vectors, so that one machine can test them all.
const CHOICE_VARIABLE: &str = "TRAINMARK_SIMD";

/// The floats in a cache line.
pub(crate) const LINE_FLOATS: usize = 16;

/// The chosen instruction set, or else the widest. Preflight reports a choice that cannot be had.
static ARCH: LazyLock<Arch> = LazyLock::new(|| chosen().unwrap_or_else(|_| Arch::new()));

/// `TRAINMARK_SIMD` names no instruction set that this CPU has.
#[derive(Debug)]
pub struct UnknownInstructionSet(OsString);

impl Display for UnknownInstructionSet {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = available().into_iter().map(|(name, _)| name).collect();
        write!(out, "{CHOICE_VARIABLE} is {:?}, but this CPU has {}", self.0, names.join(", "))
    }
}

impl std::error::Error for UnknownInstructionSet {}

/// Fails if `TRAINMARK_SIMD` is set to something that would be ignored.
pub fn check_instruction_choice() -> Result<(), UnknownInstructionSet> {
    chosen()?;
    Ok(())
}

fn chosen() -> Result<Arch, UnknownInstructionSet> {
    let choice = std::env::var_os(CHOICE_VARIABLE).unwrap_or_default();
    if choice.is_empty() {
        return Ok(Arch::new());
    }
    match available().into_iter().find(|(name, _)| choice == *name) {
        Some((_, arch)) => Ok(arch),
        None => Err(UnknownInstructionSet(choice)),
    }
}

/// The instruction sets of this CPU, by their names in `TRAINMARK_SIMD`.
fn available() -> Vec<(&'static str, Arch)> {
    let candidates = [
        ("portable", Some(Arch::Scalar)),
        #[cfg(target_arch = "x86_64")]
        ("avx2", pulp::x86::V3::try_new().map(Arch::V3)),
        #[cfg(target_arch = "x86_64")]
        ("avx512", pulp::x86::V4::try_new().map(Arch::V4)),
    ];
    candidates.into_iter().filter_map(|(name, arch)| Some((name, arch?))).collect()
}

/// Compiles `body` for every instruction set and runs the best. Mark the closure, and whatever
/// it calls, `#[inline(always)]`: code that is not inlined is compiled for the baseline only.
#[inline(always)]
pub fn vectorized<R>(body: impl FnOnce() -> R) -> R {
    ARCH.dispatch(body)
}

/// An instruction set to run a kernel with.
#[derive(Clone, Copy)]
pub(crate) struct Vectors(Arch);

impl Vectors {
    pub fn widest() -> Self {
        Self(*ARCH)
    }

    /// For vectors that run along channels: narrower ones where the widest would be half empty.
    pub fn for_channels(channels: &[usize]) -> Self {
        let leaves_half_empty = |&count: &usize| count < 64 && (1..=8).contains(&(count % 16));
        if channels.iter().any(leaves_half_empty) {
            Self::at_most_256_bits()
        } else {
            Self::widest()
        }
    }

    /// For a product: narrower ones where its columns would fill only one of the widest.
    pub fn for_columns(columns: usize) -> Self {
        if columns <= 16 { Self::at_most_256_bits() } else { Self::widest() }
    }

    fn at_most_256_bits() -> Self {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = Self::widest().avx512() {
            return Self(Arch::V3(*avx512));
        }
        Self::widest()
    }

    #[cfg(target_arch = "x86_64")]
    pub fn avx512(self) -> Option<pulp::x86::V4> {
        if let Arch::V4(avx512) = self.0 { Some(avx512) } else { None }
    }

    #[inline(always)]
    pub fn dispatch<K: WithSimd>(self, kernel: K) -> K::Output {
        self.0.dispatch(kernel)
    }

    pub fn lanes(self) -> usize {
        struct Lanes;
        impl WithSimd for Lanes {
            type Output = usize;
            fn with_simd<S: Simd>(self, _: S) -> usize {
                S::F32_LANES
            }
        }
        self.dispatch(Lanes)
    }
}

/// The name of the vector instructions in use, such as `AVX2`.
pub fn instruction_set() -> &'static str {
    match Vectors::widest().lanes() {
        16 => "AVX-512",
        8 => "AVX2",
        4 => "NEON",
        _ => "portable",
    }
}

/// The vector at the start of `values`.
#[inline(always)]
pub(crate) fn load<S: Simd>(values: &[f32]) -> S::f32s {
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&values[..S::F32_LANES]))
}

/// Writes a vector to the start of `values`.
#[inline(always)]
pub(crate) fn store<S: Simd>(values: &mut [f32], vector: S::f32s) {
    values[..S::F32_LANES].copy_from_slice(bytemuck::cast_slice(&[vector]));
}

/// Whether a kernel's result replaces what is in its place, or is added to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Write {
    Store,
    Add,
}

impl Write {
    /// How to write one part of a sum. Every part but the first is added.
    #[inline(always)]
    pub fn for_part(self, index: usize) -> Self {
        if index == 0 { self } else { Self::Add }
    }

    /// Writes as many whole vectors of a register tile's row as the target holds.
    #[inline(always)]
    pub fn vectors<S: Simd, const N: usize>(self, simd: S, target: &mut [f32], sums: [S::f32s; N]) {
        for (target, sum) in target.chunks_exact_mut(S::F32_LANES).zip(sums) {
            match self {
                Self::Store => store::<S>(target, sum),
                Self::Add => store::<S>(target, simd.add_f32s(load::<S>(target), sum)),
            }
        }
    }

    /// Writes as many of the sums as the target holds.
    #[inline(always)]
    pub fn elements(self, target: &mut [f32], sums: &[f32]) {
        for (target, &sum) in target.iter_mut().zip(sums) {
            *target = if self == Self::Add { *target + sum } else { sum };
        }
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub(crate) fn prefetch(address: *const f32) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults and changes no memory, and every x86-64 processor has SSE.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T0 }>(address.cast());
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}
