//! CPU kernels on plain buffers. Vector instructions are chosen at run time, and work is split
//! over the current rayon pool in a way that leaves results independent of scheduling.
//!
//! Shapes that do not fit are the caller's bug, and panic.

#![allow(unsafe_code)]

mod buffer;
mod compat;
mod contraction;
pub mod conv;
mod dropout;
pub mod instance_norm;
pub mod interaction;
pub mod lamb;
pub mod lattice;
pub mod lstm;
mod matmul;
pub mod mpi;
mod peak;
pub mod rows;
mod simd;
pub mod vector;
mod winograd;

pub use buffer::{
    Buffer, keep_freed_memory, keep_freed_memory_for_each_thread, large_zeros, release_freed_memory,
};
pub use contraction::PackedWeights;
pub use dropout::Mask;
pub use matmul::{Matrix, MatrixMut, Product};
pub use peak::burst_flops_per_second;
pub use simd::{UnknownInstructionSet, check_instruction_choice, instruction_set, vectorized};
