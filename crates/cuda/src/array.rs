//! Memory on the GPU.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use crate::driver::Address;
use crate::{Gpu, Precision, Result, Threads, require};

/// The elements of activations: bf16 or f32, by the GPU's precision.
#[derive(Clone, Copy, Debug)]
pub enum Real {}

/// What an [`Array`] can hold.
pub trait Element: Copy + sealed::Element {}

pub(crate) mod sealed {
    use crate::Precision;

    pub trait Element: Sized {
        /// As kernels declare it.
        const POINTER: &str;

        fn bytes(_: Precision) -> usize {
            size_of::<Self>()
        }
    }
}

macro_rules! elements {
    ($($rust:ty => $pointer:literal),*) => {$(
        impl Element for $rust {}
        impl sealed::Element for $rust {
            const POINTER: &str = $pointer;
        }
    )*};
}
elements!(u8 => "u8*", u32 => "u32*", u64 => "size*", f32 => "float*", f64 => "double*");

impl Element for Real {}
impl sealed::Element for Real {
    const POINTER: &str = "real*";

    fn bytes(precision: Precision) -> usize {
        precision.activation_bytes()
    }
}

struct Allocation {
    gpu: Gpu,
    /// 0 if it is empty.
    address: Address,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.address != 0 {
            // A GPU that fails here fails the next call too.
            let _ = self.gpu.driver().and_then(|driver| driver.free(self.address));
        }
    }
}

/// A view of memory, which clones and slices share. It is freed after the work queued on it.
#[derive(Clone)]
pub struct Array<T> {
    allocation: Arc<Allocation>,
    start: usize,
    len: usize,
    element: PhantomData<T>,
}

impl Gpu {
    /// Takes charge of an allocation.
    pub(crate) fn array_at<T>(&self, address: Address, len: usize) -> Array<T> {
        let allocation = Arc::new(Allocation { gpu: self.clone(), address });
        Array { allocation, start: 0, len, element: PhantomData }
    }

    /// An array whose contents are whatever the last user left.
    pub fn uninit<T: Element>(&self, len: usize) -> Result<Array<T>> {
        let bytes = len.saturating_mul(T::bytes(self.precision()));
        let address = if len == 0 { 0 } else { self.driver()?.allocate(bytes)? };
        Ok(self.array_at(address, len))
    }

    /// An array of zeros.
    pub fn zeros<T: Element>(&self, len: usize) -> Result<Array<T>> {
        let array = self.uninit::<T>(len)?;
        array.fill_with_zeros()?;
        Ok(array)
    }
}

impl<T: Element> Array<T> {
    /// The GPU that holds it.
    pub fn gpu(&self) -> &Gpu {
        &self.allocation.gpu
    }

    /// The number of its elements.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn element_bytes(&self) -> usize {
        T::bytes(self.gpu().precision())
    }

    pub(crate) fn bytes(&self) -> usize {
        self.len * self.element_bytes()
    }

    pub(crate) fn address(&self) -> Address {
        self.allocation.address + (self.start * self.element_bytes()) as u64
    }

    pub(crate) fn addresses(&self) -> Range<Address> {
        self.address()..self.address() + self.bytes() as u64
    }

    /// A view of some of its elements.
    ///
    /// # Panics
    /// If the range does not lie within the array.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: self.start + range.start, len: range.len(), ..self.clone() }
    }

    /// A view of some rows, if it is taken as a matrix of this width.
    #[must_use]
    pub fn rows(&self, rows: &Range<usize>, width: usize) -> Self {
        self.slice(rows.start * width..rows.end * width)
    }

    /// Queues the clearing of this view's memory.
    pub fn fill_with_zeros(&self) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        self.gpu().driver()?.zero(self.address(), self.bytes())
    }

    /// Queues a copy from an array of the same length.
    pub fn copy_from(&self, source: &Self) -> Result<()> {
        require(self.bytes() == source.bytes(), "a copy")?;
        // An empty array may have no address.
        if self.bytes() == 0 {
            return Ok(());
        }
        self.gpu().driver()?.copy(self.address(), source.address(), self.bytes())
    }

    fn viewed_as<U>(&self) -> Array<U> {
        let Self { allocation, start, len, .. } = self.clone();
        Array { allocation, start, len, element: PhantomData }
    }

    fn is_in_bf16(&self) -> bool {
        self.gpu().precision() == Precision::Bf16
    }
}

impl Array<f32> {
    /// The values in the precision of activations. It is the same memory, unless that is bf16.
    pub fn to_real(&self) -> Result<Array<Real>> {
        if !self.is_in_bf16() {
            return Ok(self.viewed_as());
        }
        let rounded = self.gpu().uninit(self.len)?;
        rounded.refresh(self)?;
        Ok(rounded)
    }
}

impl Array<Real> {
    /// Brings the result of [`to_real`](Array::to_real) up to date.
    pub fn refresh(&self, source: &Array<f32>) -> Result<()> {
        require(self.len == source.len, "a conversion")?;
        if !self.is_in_bf16() {
            return Ok(());
        }
        self.gpu().launch("narrow", Threads::Packs(self.len), &[self, source, &self.len])
    }

    /// The values in f32. It is the same memory, unless the precision is bf16.
    pub fn to_f32(&self) -> Result<Array<f32>> {
        if !self.is_in_bf16() {
            return Ok(self.viewed_as());
        }
        let wide = self.gpu().uninit(self.len)?;
        self.gpu().launch("widen", Threads::Packs(self.len), &[&wide, self, &self.len])?;
        Ok(wide)
    }

    /// Takes it as a matrix of one width, and cuts its rows to another or pads them with zeros.
    /// It is the same memory if the widths are equal.
    pub fn with_width(&self, old_width: usize, width: usize) -> Result<Self> {
        if width == old_width {
            return Ok(self.clone());
        }
        let rows = self.len / old_width;
        let resized = self.gpu().uninit(rows * width)?;
        resized.resize_from(width, self, old_width)?;
        Ok(resized)
    }
}

impl<T: Element> Array<T> {
    /// Copies what two matrices of activations or of floats have in common, and clears the rest.
    pub(crate) fn resize_from(&self, width: usize, old: &Self, old_width: usize) -> Result<()> {
        let kernel = if T::POINTER == "real*" { "resize_reals" } else { "resize_floats" };
        let rows = self.len / width;
        let old_rows = old.len / old_width;
        let threads = Threads::Stripes { rows, width };
        self.gpu().launch(kernel, threads, &[self, old, &rows, &width, &old_rows, &old_width])
    }
}
