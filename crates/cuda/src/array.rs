//! Memory on the GPU.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::Pod;

use crate::driver::{Address, Ticket};
use crate::{Gpu, Precision, Result, Threads, require};

/// Of one copy between host and GPU, which bounds the pinned memory that it takes.
const PIECE_BYTES: usize = 64 << 20;

/// The elements of activations: bf16 or f32, by the GPU's precision.
#[derive(Clone, Copy, Debug)]
pub enum Real {}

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
    fn array<T>(&self, address: Address, len: usize) -> Array<T> {
        let allocation = Arc::new(Allocation { gpu: self.clone(), address });
        Array { allocation, start: 0, len, element: PhantomData }
    }

    /// The contents are whatever the last user left.
    pub fn uninit<T: Element>(&self, len: usize) -> Result<Array<T>> {
        let bytes = len.saturating_mul(T::bytes(self.precision()));
        let address = if len == 0 { 0 } else { self.driver()?.allocate(bytes)? };
        Ok(self.array(address, len))
    }

    pub fn zeros<T: Element>(&self, len: usize) -> Result<Array<T>> {
        let array = self.uninit::<T>(len)?;
        array.fill_with_zeros()?;
        Ok(array)
    }

    /// The copy runs alongside the work that is already queued.
    pub fn upload<T: Element + Pod>(&self, values: &[T]) -> Result<Array<T>> {
        let bytes = bytemuck::cast_slice(values);
        let address = if values.is_empty() { 0 } else { self.driver()?.upload(bytes)? };
        Ok(self.array(address, values.len()))
    }
}

impl<T: Element> Array<T> {
    pub fn gpu(&self) -> &Gpu {
        &self.allocation.gpu
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub(crate) fn element_bytes(&self) -> usize {
        T::bytes(self.gpu().precision())
    }

    fn bytes(&self) -> usize {
        self.len * self.element_bytes()
    }

    pub(crate) fn address(&self) -> Address {
        self.allocation.address + (self.start * self.element_bytes()) as u64
    }

    /// # Panics
    /// If the range does not lie within the array.
    #[must_use]
    pub fn slice(&self, range: Range<usize>) -> Self {
        assert!(range.start <= range.end && range.end <= self.len);
        Self { start: self.start + range.start, len: range.len(), ..self.clone() }
    }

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

    pub fn copy_from(&self, source: &Self) -> Result<()> {
        require(self.bytes() == source.bytes(), "a copy")?;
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

impl<T: Element + Pod> Array<T> {
    pub fn write(&self, values: &[T]) -> Result<()> {
        require(self.len == values.len(), "a copy")?;
        let pieces = bytemuck::cast_slice::<T, u8>(values).chunks(PIECE_BYTES);
        (self.address()..)
            .step_by(PIECE_BYTES)
            .zip(pieces)
            .try_for_each(|(target, piece)| self.gpu().driver()?.write(target, piece))
    }

    /// The array as it will be once the work queued so far is done. It must not be empty.
    pub fn read_later(&self) -> Result<Readback<T>> {
        let ticket = self.gpu().driver()?.start_reading(self.address(), self.bytes())?;
        Ok(Readback {
            gpu: self.gpu().clone(),
            ticket: Some(ticket),
            len: self.len,
            element: PhantomData,
        })
    }

    pub fn read(&self) -> Result<Vec<T>> {
        let (mut values, step) = (Vec::with_capacity(self.len), PIECE_BYTES / size_of::<T>());
        for start in (0..self.len).step_by(step) {
            values.extend(self.slice(start..self.len.min(start + step)).read_later()?.wait()?);
        }
        Ok(values)
    }
}

impl Array<f32> {
    /// The same memory, unless the precision is bf16.
    pub fn to_real(&self) -> Result<Array<Real>> {
        if !self.is_in_bf16() {
            return Ok(self.viewed_as());
        }
        let rounded = self.gpu().uninit(self.len)?;
        rounded.refresh(self).map(|()| rounded)
    }
}

impl Array<Real> {
    /// Brings the result of [`to_real`](Array::to_real) up to date.
    pub fn refresh(&self, source: &Array<f32>) -> Result<()> {
        require(self.len == source.len, "a conversion")?;
        let len = if self.is_in_bf16() { self.len } else { 0 };
        self.gpu().launch("narrow", Threads::Packs(len), &[self, source, &len])
    }

    /// The same memory, unless the precision is bf16.
    pub fn to_f32(&self) -> Result<Array<f32>> {
        if !self.is_in_bf16() {
            return Ok(self.viewed_as());
        }
        let wide = self.gpu().uninit(self.len)?;
        self.gpu().launch("widen", Threads::Packs(self.len), &[&wide, self, &self.len])?;
        Ok(wide)
    }
}

/// Values on their way to the host.
pub struct Readback<T> {
    gpu: Gpu,
    ticket: Option<Ticket>,
    len: usize,
    element: PhantomData<T>,
}

impl<T: Pod> Readback<T> {
    /// Does not wait for work that was queued after it.
    pub fn wait(mut self) -> Result<Vec<T>> {
        let mut values = vec![T::zeroed(); self.len];
        self.finish(bytemuck::cast_slice_mut(&mut values))?;
        Ok(values)
    }
}

impl<T> Readback<T> {
    fn finish(&mut self, target: &mut [u8]) -> Result<()> {
        self.ticket
            .take()
            .map_or(Ok(()), |ticket| self.gpu.driver()?.finish_reading(ticket, target))
    }
}

impl<T> Drop for Readback<T> {
    fn drop(&mut self) {
        let _ = self.finish(&mut []);
    }
}
