//! CPU kernels on plain buffers. Vector instructions are chosen at run time, and work is split
//! over the current rayon pool in a way that leaves results independent of scheduling.
//!
//! Shapes that do not fit are the caller's bug, and panic.

#![allow(unsafe_code)]

mod buffer;
pub mod interaction;
mod matmul;
mod simd;
pub mod vector;

pub use buffer::{Buffer, keep_freed_memory, large_zeros};
pub use matmul::{Matrix, MatrixMut, Product};
pub use simd::{instruction_set, vectorized};
