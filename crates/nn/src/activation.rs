//! What passes from op to op.

use candle_core::{DType, Device, Shape, Tensor, WithDType};

use crate::error::ensure_shape;
use crate::profile::{Op, timed};
use crate::{Error, Result, cpu, cuda, plain};

/// A tensor in the form of the parameters that it came from. It remembers the ops that made it, so
/// that gradients can flow back. Clones share their elements.
#[derive(Clone)]
pub struct Activation(Elements);

#[derive(Clone)]
enum Elements {
    Plain(Tensor),
    Cpu(cpu::Value),
    Cuda(cuda::Value),
}

/// An activation in the plain form.
impl From<Tensor> for Activation {
    fn from(tensor: Tensor) -> Self {
        Self(Elements::Plain(tensor))
    }
}

impl From<cpu::Value> for Activation {
    fn from(value: cpu::Value) -> Self {
        Self(Elements::Cpu(value))
    }
}

impl From<cuda::Value> for Activation {
    fn from(value: cuda::Value) -> Self {
        Self(Elements::Cuda(value))
    }
}

impl Activation {
    pub(crate) fn plain(&self) -> Result<&Tensor> {
        let Elements::Plain(tensor) = &self.0 else { return Err(Error::OtherParams) };
        Ok(tensor)
    }

    pub(crate) fn cpu(&self) -> Result<&cpu::Value> {
        let Elements::Cpu(value) = &self.0 else { return Err(Error::OtherParams) };
        Ok(value)
    }

    pub(crate) fn cuda(&self) -> Result<&cuda::Value> {
        let Elements::Cuda(value) = &self.0 else { return Err(Error::OtherParams) };
        Ok(value)
    }

    /// The lengths of its axes.
    pub fn shape(&self) -> &Shape {
        match &self.0 {
            Elements::Plain(tensor) => tensor.shape(),
            Elements::Cpu(value) => &value.shape,
            Elements::Cuda(value) => &value.shape,
        }
    }

    /// The rows and columns of a matrix. `op` is blamed if this is none.
    pub(crate) fn matrix_sides(&self, op: &'static str) -> Result<(usize, usize)> {
        match *self.shape().dims() {
            [rows, columns] if columns > 0 => Ok((rows, columns)),
            _ => Err(Error::Shape { op, cause: format!("{:?} is not a matrix", self.shape()) }),
        }
    }

    /// The same elements in another shape.
    pub fn reshape(&self, shape: impl Into<Shape>) -> Result<Self> {
        let shape = shape.into();
        let fits = shape.elem_count() == self.shape().elem_count();
        ensure_shape!(fits, "reshape", "{:?} cannot become {shape:?}", self.shape());
        Ok(match &self.0 {
            Elements::Plain(tensor) => tensor.reshape(shape)?.into(),
            Elements::Cpu(value) => value.reshaped(shape).into(),
            Elements::Cuda(value) => value.reshaped(shape).into(),
        })
    }

    /// The same elements, through which no gradient flows.
    ///
    /// In evaluation this frees what earlier ops saved for a backward pass.
    #[must_use]
    pub fn detach(&self) -> Self {
        match &self.0 {
            Elements::Plain(tensor) => tensor.detach().into(),
            Elements::Cpu(value) => value.detached().into(),
            Elements::Cuda(value) => value.detached().into(),
        }
    }

    /// The given rows of a matrix, in the given order. `None` gives a row of zeros.
    pub fn take_rows(&self, rows: &[Option<usize>]) -> Result<Self> {
        let (count, _) = self.matrix_sides("take_rows")?;
        for &row in rows.iter().flatten() {
            ensure_shape!(row < count, "take_rows", "{:?} has no row {row}", self.shape());
        }
        timed(Op::forward("take_rows"), || {
            Ok(match &self.0 {
                Elements::Plain(tensor) => plain::take_rows(tensor, rows)?.into(),
                Elements::Cpu(value) => cpu::take_rows(value, rows.to_vec()).into(),
                Elements::Cuda(value) => cuda::take_rows(value, rows)?.into(),
            })
        })
    }

    /// The rows of this matrix and then those of the other. The result is detached.
    pub fn concat_rows(&self, other: &Self) -> Result<Self> {
        let (_, width) = self.matrix_sides("concat_rows")?;
        let (_, other_width) = other.matrix_sides("concat_rows")?;
        ensure_shape!(
            width == other_width,
            "concat_rows",
            "{:?} and {:?} differ in width",
            self.shape(),
            other.shape()
        );
        Ok(match &self.0 {
            Elements::Plain(tensor) => Tensor::cat(&[tensor, other.plain()?], 0)?.detach().into(),
            Elements::Cpu(value) => cpu::concat_rows(value, other.cpu()?).into(),
            Elements::Cuda(value) => cuda::concat_rows(value, other.cuda()?)?.into(),
        })
    }

    /// The column of the first largest element in each row. It waits for a GPU.
    pub fn argmax(&self) -> Result<Vec<u32>> {
        match &self.0 {
            Elements::Plain(tensor) => Ok(tensor.argmax(1)?.to_vec1()?),
            Elements::Cpu(value) => Ok(cpu::argmax(value)),
            Elements::Cuda(value) => cuda::argmax(value),
        }
    }

    /// Whether no element is NaN or infinite. It waits for a GPU.
    pub fn is_finite(&self) -> Result<bool> {
        let sum: f64 = match &self.0 {
            Elements::Plain(tensor) => tensor.sum_all()?.to_dtype(DType::F64)?.to_scalar()?,
            Elements::Cpu(value) => trainmark_kernels::lamb::squared_norm(&value.array),
            Elements::Cuda(value) => cuda::squared_norm(&value.array.to_f32()?)?.read()?[0],
        };
        Ok(sum.is_finite())
    }

    /// A detached copy on the host. It waits for a GPU.
    pub fn to_tensor(&self) -> Result<Tensor> {
        Ok(match &self.0 {
            Elements::Plain(tensor) => tensor.detach(),
            Elements::Cpu(value) => Tensor::from_slice(&value.array, &value.shape, &Device::Cpu)?,
            Elements::Cuda(value) => {
                Tensor::from_vec(value.array.to_f32()?.read()?, &value.shape, &Device::Cpu)?
            }
        })
    }

    /// The elements, in order. It waits for a GPU.
    pub fn to_vec<T: WithDType>(&self) -> Result<Vec<T>> {
        match &self.0 {
            Elements::Cpu(value) => {
                Ok(value.array.iter().map(|&element| T::from_f64(element.into())).collect())
            }
            Elements::Plain(_) | Elements::Cuda(_) => {
                Ok(self.to_tensor()?.flatten_all()?.to_dtype(T::DTYPE)?.to_vec1()?)
            }
        }
    }
}
