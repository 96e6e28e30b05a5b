//! The kernels, and how they are started.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::driver::Slot;
use crate::{Array, Element, Error, Gpu, Result};

pub(crate) const SOURCE: &str = concat!(
    include_str!("../kernels/common.cu"),
    include_str!("../kernels/rows.cu"),
    include_str!("../kernels/dense.cu"),
    include_str!("../kernels/norm.cu"),
    include_str!("../kernels/elementwise.cu"),
    include_str!("../kernels/attention.cu"),
    include_str!("../kernels/losses.cu"),
    include_str!("../kernels/lstm.cu"),
    include_str!("../kernels/transducer.cu"),
    include_str!("../kernels/volumes.cu"),
    include_str!("../kernels/interaction.cu"),
    include_str!("../kernels/optimisers.cu"),
);

pub(crate) const BLOCK_THREADS: usize = 256;
/// Enough to fill a large GPU several times. The threads stride over what is left.
const MAX_BLOCKS: usize = 8192;
/// Fewer, since each may end with an atomic sum.
const MAX_STRIPE_THREADS: usize = 1 << 17;

/// The types of each kernel's parameters, as its source declares them.
pub(crate) static SIGNATURES: LazyLock<HashMap<&str, Vec<String>>> = LazyLock::new(|| {
    let type_of = |parameter: &str| {
        let name = |letter: char| letter.is_alphanumeric() || letter == '_';
        parameter.trim().trim_start_matches("const ").trim_end_matches(name).replace(' ', "")
    };
    let signature = |text: &'static str| {
        let (name, rest) = text.split_once(")(")?;
        Some((name, rest.split_once(')')?.0.split(',').map(type_of).collect()))
    };
    SOURCE.split("\nKERNEL(").skip(1).filter_map(signature).collect()
});

/// What a kernel's threads are dealt. The loops in `common.cu` match these.
#[derive(Clone, Copy, Debug)]
pub enum Threads {
    Each(usize),
    /// A thread for every eight elements.
    Packs(usize),
    Warps(usize),
    Blocks(usize),
    /// A thread keeps to eight columns of a matrix.
    Stripes {
        rows: usize,
        width: usize,
    },
}

impl Threads {
    fn blocks(self) -> usize {
        let striding = |threads: usize| threads.div_ceil(BLOCK_THREADS).min(MAX_BLOCKS);
        match self {
            Self::Each(items) => striding(items),
            Self::Packs(len) => striding(len.div_ceil(8)),
            Self::Warps(items) => striding(32 * items),
            Self::Blocks(items) => items,
            Self::Stripes { rows, width } => {
                let across = width.div_ceil(8);
                let down = rows.div_ceil(4).min(MAX_STRIPE_THREADS.div_ceil(across.max(1)));
                (across * down).div_ceil(BLOCK_THREADS)
            }
        }
    }
}

/// Dropout: an element is dropped if the keyed hash of its index is below the threshold.
#[derive(Clone, Copy, Debug)]
pub struct Mask {
    pub key: u64,
    pub threshold: u32,
    pub scale: f32,
}

pub trait Argument: sealed::Argument {}
impl<T: sealed::Argument> Argument for T {}

mod sealed {
    pub trait Argument {
        /// Its type in a kernel, and its bytes. Hosts of CUDA are little-endian.
        fn encode(&self) -> (&'static str, [u64; 2]);
    }
}

impl sealed::Argument for usize {
    fn encode(&self) -> (&'static str, Slot) {
        ("size", [*self as u64, 0])
    }
}

impl sealed::Argument for u32 {
    fn encode(&self) -> (&'static str, Slot) {
        ("u32", [(*self).into(), 0])
    }
}

/// Kernels compute in f32.
impl sealed::Argument for f64 {
    fn encode(&self) -> (&'static str, Slot) {
        ("float", [(*self as f32).to_bits().into(), 0])
    }
}

impl sealed::Argument for Mask {
    fn encode(&self) -> (&'static str, Slot) {
        ("Mask", [self.key, u64::from(self.scale.to_bits()) << 32 | u64::from(self.threshold)])
    }
}

impl<T: Element> sealed::Argument for Array<T> {
    fn encode(&self) -> (&'static str, Slot) {
        (T::POINTER, [self.address(), 0])
    }
}

impl<T: Element> sealed::Argument for Option<Array<T>> {
    fn encode(&self) -> (&'static str, Slot) {
        (T::POINTER, [self.as_ref().map_or(0, Array::address), 0])
    }
}

impl Gpu {
    /// Arguments are checked against the kernel's declaration. That the arrays are as long as the
    /// kernel takes them to be is up to the caller.
    ///
    /// The kernels belong to `trainmark-nn`, and their names and parameters change with it.
    pub fn launch(
        &self,
        kernel: &str,
        threads: Threads,
        arguments: &[&dyn Argument],
    ) -> Result<()> {
        let (types, mut slots): (Vec<_>, Vec<_>) =
            arguments.iter().map(|argument| argument.encode()).unzip();
        if SIGNATURES.get(kernel).is_none_or(|declared| *declared != types) {
            return Err(Error::Failed(format!(
                "there is no kernel {kernel}({})",
                types.join(", ")
            )));
        }
        match i32::try_from(threads.blocks()) {
            Ok(0) => Ok(()),
            Ok(blocks) => self.driver()?.launch(kernel, blocks as u32, &mut slots),
            Err(_) => Err(Error::Failed(format!("{threads:?} is too much for one launch"))),
        }
    }
}

#[test]
fn declarations_are_read_from_the_source() {
    assert_eq!(SIGNATURES["dropout"], ["real*", "real*", "size", "Mask"]);
    assert_eq!(
        SIGNATURES["activate_backward"],
        ["real*", "float*", "real*", "size", "size", "u32"]
    );
}

#[test]
fn every_column_has_a_stripe() {
    for (rows, width) in [(1, 1), (1, 2049), (1 << 21, 32), (3, 1 << 24)] {
        assert!(8 * Threads::Stripes { rows, width }.blocks() * BLOCK_THREADS >= width);
    }
}
