//! One GPU, and the precision that it computes in.

use std::fmt::{self, Debug, Display, Formatter};
use std::sync::Arc;

use crate::driver::Driver;
use crate::{FastPath, Result};

/// The arithmetic of a GPU. Weights, their gradients and the optimiser's state are f32 in all.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    /// Everything is f32.
    #[default]
    F32,
    /// Products and convolutions round their inputs to 11 bits.
    Tf32,
    /// Activations, their gradients and a working copy of the weights are bf16.
    Bf16,
}

impl Precision {
    /// From the most exact to the fastest.
    pub const ALL: [Self; 3] = [Self::F32, Self::Tf32, Self::Bf16];

    /// The one with this name, such as `bf16`.
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|precision| precision.to_string() == name)
    }

    /// The size of one element of an activation.
    pub fn activation_bytes(self) -> usize {
        if self == Self::Bf16 { 2 } else { 4 }
    }
}

impl Display for Precision {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(match self {
            Self::F32 => "f32",
            Self::Tf32 => "tf32",
            Self::Bf16 => "bf16",
        })
    }
}

/// A handle on one GPU. Its clones share one queue of work, and may be used from any thread.
#[derive(Clone)]
pub struct Gpu {
    pub(crate) driver: Arc<dyn Driver>,
    precision: Precision,
    fast_paths: Arc<[FastPath]>,
}

// The driver's own state is behind locks, and is whole after a panic.
impl std::panic::UnwindSafe for Gpu {}
impl std::panic::RefUnwindSafe for Gpu {}

impl Debug for Gpu {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "a GPU in {}", self.precision)
    }
}

#[cfg(feature = "cuda")]
fn open_driver(
    choose: impl FnOnce(usize) -> usize,
    precision: Precision,
) -> Result<Arc<dyn Driver>> {
    Ok(Arc::new(crate::nvidia::Nvidia::open(choose, precision)?))
}

#[cfg(not(feature = "cuda"))]
fn open_driver(_: impl FnOnce(usize) -> usize, _: Precision) -> Result<Arc<dyn Driver>> {
    let remedy = "build with the feature `cuda`, or use --device cpu";
    crate::unavailable("this build has no CUDA support", remedy)
}

impl Gpu {
    /// Loads NVIDIA's libraries and compiles the kernels. `choose` is given the number of GPUs,
    /// and picks one.
    pub fn open(choose: impl FnOnce(usize) -> usize, precision: Precision) -> Result<Self> {
        let fast_paths = FastPath::chosen()?.into();
        Ok(Self { driver: open_driver(choose, precision)?, precision, fast_paths })
    }

    /// The driver, made ready for calls from this thread.
    pub(crate) fn driver(&self) -> Result<&dyn Driver> {
        self.driver.bind()?;
        Ok(self.driver.as_ref())
    }

    /// The precision that it was opened in.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// Whether this fast path is on.
    pub fn takes(&self, path: FastPath) -> bool {
        self.fast_paths.contains(&path)
    }

    /// A handle on the same GPU with one fast path off.
    #[must_use]
    pub fn without(&self, path: FastPath) -> Self {
        let fast_paths = self.fast_paths.iter().copied().filter(|&other| other != path).collect();
        Self { fast_paths, ..self.clone() }
    }

    /// The model, as NVIDIA names it.
    pub fn name(&self) -> Result<String> {
        self.driver()?.name()
    }

    /// The name, version and file of each of NVIDIA's libraries that has been loaded so far.
    pub fn libraries(&self) -> Vec<String> {
        self.driver.libraries()
    }

    /// What has made the work slower than it should be, in a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        self.driver.warnings()
    }

    /// The memory that no process has reserved.
    pub fn free_bytes(&self) -> Result<u64> {
        self.driver()?.free_bytes()
    }

    /// The most that was reserved for arrays.
    pub fn peak_bytes(&self) -> Result<u64> {
        self.driver()?.peak_bytes()
    }

    /// All of its memory.
    pub fn total_bytes(&self) -> u64 {
        self.driver.total_bytes()
    }

    /// Hands the memory of dropped arrays back to the driver, and starts the peak anew.
    pub fn release_freed_memory(&self) -> Result<()> {
        self.driver()?.release_freed_memory()
    }

    /// Waits for all work that has been queued.
    pub fn synchronise(&self) -> Result<()> {
        self.driver()?.synchronise()
    }
}
