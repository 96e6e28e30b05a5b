//! One GPU, and its link to those of other ranks.

use std::fmt::{self, Debug, Display, Formatter};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::driver::Driver;
use crate::{Array, Error, Real, Result, require};

/// Weights, their gradients and the optimiser's state are f32 in all of them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Precision {
    #[default]
    F32,
    /// Products and convolutions round their inputs to 11 bits.
    Tf32,
    /// Activations, their gradients and a working copy of the weights are bf16.
    Bf16,
}

impl Precision {
    pub const ALL: [Self; 3] = [Self::F32, Self::Tf32, Self::Bf16];

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|precision| precision.to_string() == name)
    }

    pub fn activation_bytes(self) -> usize {
        if self == Self::Bf16 { 2 } else { 4 }
    }
}

impl Display for Precision {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        out.write_str(["f32", "tf32", "bf16"][*self as usize])
    }
}

/// The address at which NCCL joins the ranks. One rank makes it, and sends it to the others.
pub type NcclUniqueId = [u8; 128];

#[derive(Clone)]
pub struct Gpu {
    driver: Arc<Mutex<Box<dyn Driver>>>,
    precision: Precision,
}

impl Debug for Gpu {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "a GPU in {}", self.precision)
    }
}

impl Gpu {
    /// `choose` is given the number of GPUs, and picks one.
    #[cfg(feature = "cuda")]
    pub fn open(choose: impl FnOnce(usize) -> usize, precision: Precision) -> Result<Self> {
        let driver = Box::new(crate::nvidia::Nvidia::open(choose, precision)?);
        Ok(Self { driver: Arc::new(Mutex::new(driver)), precision })
    }

    #[cfg(not(feature = "cuda"))]
    pub fn open(_: impl FnOnce(usize) -> usize, _: Precision) -> Result<Self> {
        Err(Error::Unavailable {
            cause: "this build has no CUDA support".to_owned(),
            remedy: "build with the feature `cuda`, or use --device cpu",
        })
    }

    /// No array may be dropped while this is held.
    pub(crate) fn driver(&self) -> Result<MutexGuard<'_, Box<dyn Driver>>> {
        let driver = self.driver.lock().unwrap_or_else(PoisonError::into_inner);
        driver.bind().map(|()| driver)
    }

    pub fn precision(&self) -> Precision {
        self.precision
    }

    pub fn name(&self) -> Result<String> {
        self.driver()?.name()
    }

    pub fn free_bytes(&self) -> Result<u64> {
        self.driver()?.free_bytes()
    }

    /// The most that was reserved for arrays.
    pub fn peak_bytes(&self) -> Result<u64> {
        self.driver()?.peak_bytes()
    }

    /// Hands the memory of dropped arrays back to the driver, and starts the peak anew.
    pub fn release_freed_memory(&self) -> Result<()> {
        self.driver()?.release_freed_memory()
    }

    pub fn synchronise(&self) -> Result<()> {
        self.driver()?.synchronise()
    }

    /// Loads NCCL. Every rank calls it, so that one without the library fails before the others wait for it.
    pub fn nccl_unique_id(&self) -> Result<NcclUniqueId> {
        self.driver()?.nccl_unique_id()
    }

    /// Returns once all ranks have called it with the same point.
    pub fn connect(&self, point: NcclUniqueId, rank: usize, ranks: usize) -> Result<()> {
        self.driver()?.connect(point, rank, ranks)
    }

    pub fn sum_over_ranks(&self, values: &Array<f32>) -> Result<()> {
        self.driver()?.sum_over_ranks(values.address(), values.len())
    }

    /// As [`sum_over_ranks`](Self::sum_over_ranks), for totals such as squared norms.
    pub fn sum_doubles_over_ranks(&self, values: &Array<f64>) -> Result<()> {
        self.driver()?.sum_doubles_over_ranks(values.address(), values.len())
    }

    /// Sums an array of one equal shard for each rank. Only this rank's own shard gets the sums.
    pub fn reduce_scatter(&self, values: &Array<f32>) -> Result<()> {
        self.driver()?.reduce_scatter(values.address(), values.len())
    }

    /// Fills an array of one equal shard for each rank with every rank's own shard.
    pub fn all_gather(&self, values: &Array<Real>) -> Result<()> {
        self.driver()?.all_gather(values.address(), values.len() * values.element_bytes())
    }

    /// Each rank is sent its consecutive part of one array, and fills its part of the other.
    pub fn exchange(&self, sent_and_received: [(&Array<f32>, &[usize]); 2]) -> Result<()> {
        let [sent, received] = sent_and_received.map(|(array, lengths)| {
            require(lengths.iter().sum::<usize>() == array.len(), "an exchange")?;
            let mut end = array.address();
            let part = |&len: &usize| {
                let start = end;
                end += (len * size_of::<f32>()) as u64;
                start..end
            };
            Ok::<_, Error>(Vec::from_iter(lengths.iter().map(part)))
        });
        self.driver()?.exchange(&sent?, &received?)
    }
}
