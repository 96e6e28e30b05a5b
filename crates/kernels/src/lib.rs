//! CPU kernels on plain buffers. Vector instructions are chosen at run time, and work is split
//! over the current rayon pool in a way that leaves results independent of scheduling.
//!
//! Start with [`Product`], the matrix product, where most of a model's time goes. [`conv`] has the
//! convolutions and [`PackedWeights`] the products of an LSTM's steps. All three compute in f32 or
//! bf16, as [`Arithmetic`] says. The other modules are passes over rows and elements, in f32.
//!
//! Shapes that do not fit are the caller's bug, and panic.

#![allow(unsafe_code)]
#![deny(missing_docs)]

mod arithmetic;
mod bf16;
mod buffer;
mod channels;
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
mod memory;
mod peak;
pub mod rows;
mod shared;
mod simd;
mod threads;
pub mod vector;
mod winograd;

pub use arithmetic::Arithmetic;
pub use bf16::{bf16_instructions_are_right, has_bf16_instructions};
pub use buffer::Buffer;
#[allow(deprecated)]
pub use compat::mpi;
pub use contraction::PackedWeights;
pub use dropout::Mask;
pub use matmul::{Matrix, MatrixMut, Product};
pub use memory::{
    keep_freed_memory, keep_freed_memory_for_each_thread, large_zeros, release_freed_memory,
};
pub use simd::{UnknownInstructionSet, check_instruction_choice, instruction_set, vectorized};
pub use threads::wake_threads;
