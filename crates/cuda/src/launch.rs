//! How kernels are started.

use crate::driver::Grid;
use crate::signature::SIGNATURES;
use crate::{Array, Element, Error, Gpu, Result};

pub(crate) use self::sealed::Encoded;

pub(crate) const BLOCK_THREADS: usize = 256;
const WARP_THREADS: usize = 32;
/// The neighbours in a row that a thread moves at once.
const PACK_ELEMENTS: usize = 8;
/// Enough to fill a large GPU several times. The threads stride over what is left.
const MAX_BLOCKS: usize = 8192;
/// Fewer, since each may end with an atomic sum for every column.
const MAX_STRIPE_BLOCKS: usize = 512;
/// The rows that a stripe takes at least, if there are so many.
const MIN_STRIPE_ROWS: usize = 4;

/// What a kernel's threads are dealt. The loops in `common.cu` match these.
#[derive(Clone, Copy, Debug)]
pub enum Threads {
    /// A thread for each item.
    Each(usize),
    /// A thread for every eight elements.
    Packs(usize),
    /// A warp of 32 threads for each item.
    Warps(usize),
    /// A block of 256 threads for each item.
    Blocks(usize),
    /// A thread keeps to eight columns of a matrix.
    Stripes {
        /// The rows of the matrix.
        rows: usize,
        /// Its columns.
        width: usize,
    },
}

impl Threads {
    fn blocks(self) -> usize {
        let striding = |threads: usize| threads.div_ceil(BLOCK_THREADS).min(MAX_BLOCKS);
        match self {
            Self::Each(items) => striding(items),
            Self::Packs(len) => striding(len.div_ceil(PACK_ELEMENTS)),
            Self::Warps(items) => striding(WARP_THREADS * items),
            Self::Blocks(items) => items,
            Self::Stripes { width: 0, .. } => 0,
            // As `Stripes` in `common.cu`, which needs equally many blocks for each band.
            Self::Stripes { rows, width } => {
                let packs = width.div_ceil(PACK_ELEMENTS);
                let bands = packs.div_ceil(WARP_THREADS);
                let rows_at_a_time = BLOCK_THREADS / packs.div_ceil(bands);
                let useful_blocks = rows.div_ceil(MIN_STRIPE_ROWS * rows_at_a_time);
                bands * useful_blocks.min(MAX_STRIPE_BLOCKS.div_ceil(bands))
            }
        }
    }
}

/// Dropout: an element is dropped if the keyed hash of its index is below the threshold.
#[derive(Clone, Copy, Debug)]
pub struct Mask {
    /// The key of the hash.
    pub key: u64,
    /// The probability of dropping, times 2³².
    pub threshold: u32,
    /// What the elements that are kept are multiplied by.
    pub scale: f32,
}

/// What a kernel can be given: a `usize`, a `u32`, an `f64`, a [`Mask`], or an [`Array`] or none.
pub trait Argument: sealed::Argument {}
impl<T: sealed::Argument> Argument for T {}

mod sealed {
    pub struct Encoded {
        /// Its type in a kernel.
        pub type_name: &'static str,
        /// Its bytes. Hosts of CUDA are little-endian.
        pub slot: [u64; 2],
        /// The elements of an array, and otherwise 0.
        pub len: usize,
    }

    pub trait Argument {
        fn encode(&self) -> Encoded;
    }
}

impl sealed::Argument for usize {
    fn encode(&self) -> Encoded {
        Encoded { type_name: "size", slot: [*self as u64, 0], len: 0 }
    }
}

impl sealed::Argument for u32 {
    fn encode(&self) -> Encoded {
        Encoded { type_name: "u32", slot: [(*self).into(), 0], len: 0 }
    }
}

/// Kernels compute in f32.
impl sealed::Argument for f64 {
    fn encode(&self) -> Encoded {
        Encoded { type_name: "float", slot: [(*self as f32).to_bits().into(), 0], len: 0 }
    }
}

impl sealed::Argument for Mask {
    fn encode(&self) -> Encoded {
        let threshold_and_scale = u64::from(self.scale.to_bits()) << 32 | u64::from(self.threshold);
        Encoded { type_name: "Mask", slot: [self.key, threshold_and_scale], len: 0 }
    }
}

impl<T: Element> sealed::Argument for Array<T> {
    fn encode(&self) -> Encoded {
        Encoded { type_name: T::POINTER, slot: [self.address(), 0], len: self.len() }
    }
}

impl<T: Element> sealed::Argument for Option<Array<T>> {
    fn encode(&self) -> Encoded {
        match self {
            Some(array) => array.encode(),
            None => Encoded { type_name: T::POINTER, slot: [0, 0], len: 0 },
        }
    }
}

impl Gpu {
    /// Queues a kernel. The arguments must have the types that it declares, and each array must be
    /// as long as it declares. Indices inside an array are the caller's to check.
    ///
    /// The kernels belong to `trainmark-nn`, and their names and parameters change with it.
    pub fn launch(
        &self,
        kernel: &str,
        threads: Threads,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        self.launch_for_each(1, kernel, threads, arguments)
    }

    /// As [`launch`](Self::launch), with all the threads once for each of so many samples.
    pub fn launch_for_each(
        &self,
        samples: usize,
        kernel: &str,
        threads: Threads,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let arguments: Vec<_> = arguments.iter().map(|argument| argument.encode()).collect();
        let declared = SIGNATURES.get(kernel);
        let Some(signature) = declared.filter(|known| known.takes_types_of(&arguments)) else {
            let types: Vec<_> = arguments.iter().map(|argument| argument.type_name).collect();
            return Err(Error::Failed(format!(
                "there is no kernel {kernel}({})",
                types.join(", ")
            )));
        };
        let blocks = threads.blocks();
        if blocks == 0 || samples == 0 {
            return Ok(());
        }
        if let Some(fault) = signature.find_short_array(&arguments) {
            return Err(Error::Failed(format!("cannot start {kernel}: {fault}")));
        }
        // These are CUDA's limits for the two axes of a grid.
        if blocks > i32::MAX as usize || samples > usize::from(u16::MAX) {
            let cause = format!("{samples} times {threads:?} is too much for one launch");
            return Err(Error::Failed(cause));
        }
        let grid = Grid { blocks: blocks as u32, repeats: samples as u32 };
        let mut slots: Vec<_> = arguments.iter().map(|argument| argument.slot).collect();
        self.driver()?.launch(kernel, grid, &mut slots)
    }
}

#[test]
fn every_band_of_columns_has_equally_many_blocks() {
    for (rows, width) in [(1, 1), (1, 2049), (1 << 21, 32), (3, 1 << 24), (999, 30_522)] {
        let blocks = Threads::Stripes { rows, width }.blocks();
        assert!(blocks > 0 && blocks.is_multiple_of(width.div_ceil(256)));
    }
}
