//! A model's parameters, in either form.

pub(crate) mod flat;
mod layout;
pub(crate) mod plain;
pub(crate) mod sharded;

use std::borrow::Cow;
use std::path::Path;
use std::sync::Arc;

use candle_core::{DType, Device, Error, Result, Shape, Tensor, bail};
use safetensors::tensor::{Dtype, View};

use self::flat::Flat;
use self::layout::Spec;
pub use self::layout::{Init, Layout, Param};
use self::plain::Plain;
use crate::{Ranks, Seed};

/// Which form of the ops runs, and where.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Backend {
    /// On the CPU, in f32.
    Fused,
    Plain {
        device: Device,
        dtype: DType,
    },
}

impl Backend {
    pub fn plain_cpu(dtype: DType) -> Self {
        Self::Plain { device: Device::Cpu, dtype }
    }

    pub fn device(&self) -> &Device {
        match self {
            Self::Fused => &Device::Cpu,
            Self::Plain { device, .. } => device,
        }
    }
}

pub(crate) enum Store {
    Fused(Arc<Flat>),
    Plain(Plain),
}

pub struct Params {
    pub(crate) layout: Layout,
    pub(crate) store: Store,
    backend: Backend,
}

impl Params {
    pub fn new(layout: Layout, backend: &Backend, seed: Seed) -> Result<Self> {
        let store = match backend {
            Backend::Fused => Store::Fused(Arc::new(Flat::new(&layout, seed)?)),
            Backend::Plain { .. } if layout.ranks.count() > 1 => {
                bail!("several ranks need the fused kernels")
            }
            Backend::Plain { device, dtype } => {
                Store::Plain(Plain::new(&layout, seed, device, *dtype)?)
            }
        };
        Ok(Self { layout, store, backend: backend.clone() })
    }

    /// Those that train these parameters together. The optimisers sum their gradients.
    pub fn ranks(&self) -> &Ranks {
        &self.layout.ranks
    }

    /// An input, on the model's device and in its precision.
    pub fn input(&self, values: Vec<f32>, shape: impl Into<Shape>) -> Result<Tensor> {
        let tensor = Tensor::from_vec(values, shape, self.backend.device())?;
        match self.backend {
            Backend::Fused => Ok(tensor),
            Backend::Plain { dtype, .. } => tensor.to_dtype(dtype),
        }
    }

    /// Adds the gradients of `loss` to those not yet applied, and returns its value.
    /// It is an error if a parameter gets none: several of candle's ops drop gradients silently.
    pub fn backward(&mut self, loss: &Tensor) -> Result<f64> {
        let finished = match &mut self.store {
            Store::Plain(plain) => plain.backward(loss)?,
            Store::Fused(flat) => {
                loss.backward()?;
                std::mem::replace(
                    &mut flat.gradients().finished,
                    vec![false; self.layout.specs.len()],
                )
            }
        };
        match self.layout.specs.iter().zip(finished).find(|(_, finished)| !finished) {
            Some((spec, _)) => bail!("the parameter `{}` got no gradient", spec.name),
            None => loss.detach().to_dtype(DType::F64)?.to_scalar(),
        }
    }

    pub(crate) fn require_dense(&self) -> Result<()> {
        if self.layout.specs.iter().any(|spec| spec.param.sparse) {
            bail!("only plain SGD can update sparse tables");
        }
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.layout.specs.iter().map(|spec| spec.name.as_str())
    }

    fn spec(&self, name: &str) -> Result<&Spec> {
        let found = self.layout.specs.iter().find(|spec| spec.name == name);
        found.ok_or_else(|| Error::msg(format!("there is no parameter `{name}`")))
    }

    /// A copy of a parameter.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        self.copy_of(self.spec(name)?.param)
    }

    pub(crate) fn copy_of(&self, param: Param) -> Result<Tensor> {
        let Spec { param, shape, .. } = &self.layout.specs[param.index];
        match &self.store {
            Store::Plain(plain) => plain.tensor(*param).detach().copy(),
            Store::Fused(flat) => {
                Tensor::from_slice(flat.values().of(*param), &**shape, &Device::Cpu)
            }
        }
    }

    pub fn set(&mut self, name: &str, values: &[f32]) -> Result<()> {
        let Spec { param, shape, .. } = self.spec(name)?;
        if values.len() != param.range().len() {
            bail!("`{name}` has the shape {shape:?}, which {} values do not fill", values.len());
        }
        match &self.store {
            Store::Plain(plain) => {
                plain.variables[param.index].set(&self.input(values.to_vec(), &**shape)?)?
            }
            Store::Fused(flat) => flat.values_mut().of_mut(*param).copy_from_slice(values),
        }
        Ok(())
    }

    /// One step of an exponential moving average of `source`, which has the same layout.
    pub fn follow(&mut self, source: &Self, kept: f64) -> Result<()> {
        match (&self.store, &source.store) {
            (Store::Fused(own), Store::Fused(source)) => trainmark_kernels::vector::approach(
                &mut own.values_mut().dense,
                &source.values().dense,
                (1.0 - kept) as f32,
            ),
            (Store::Plain(own), Store::Plain(source)) => {
                for (own, source) in own.variables.iter().zip(&source.variables) {
                    own.set(
                        &((own.as_detached_tensor() * kept)?
                            + (source.as_detached_tensor() * (1.0 - kept))?)?,
                    )?;
                }
            }
            _ => bail!("an average and its source must be in the same form"),
        }
        Ok(())
    }

    /// A dense copy of the gradient that the next update would apply.
    pub fn gradient(&self, name: &str) -> Result<Tensor> {
        let Spec { param, shape, .. } = self.spec(name)?;
        let gradients = match &self.store {
            Store::Plain(plain) => {
                return plain.gradients[param.index]
                    .clone()
                    .map_or(plain.tensor(*param).zeros_like(), Ok);
            }
            Store::Fused(flat) => flat.gradients(),
        };
        if !param.sparse {
            return Tensor::from_slice(&gradients.dense[param.range()], &**shape, &Device::Cpu);
        }
        let mut dense = vec![0.0; param.range().len()];
        for batch in &gradients.sparse {
            let Some(table) = batch.tables.iter().position(|table| table.index == param.index)
            else {
                continue;
            };
            for sample in 0..batch.samples() {
                let row = &mut dense[batch.row(sample, table) * batch.width..];
                trainmark_kernels::vector::add_scaled(row, 1.0, batch.gradient(sample, table));
            }
        }
        Tensor::from_vec(dense, &**shape, &Device::Cpu)
    }

    /// Writes the parameters as f32 safetensors. Every rank calls it, and the first writes.
    /// The fused form copies only sharded tables.
    pub fn save(&self, path: &Path) -> Result<()> {
        let values = if let Store::Fused(flat) = &self.store { Some(flat.values()) } else { None };
        let mut tensors = Vec::new();
        for spec in &self.layout.specs {
            let values = match &values {
                Some(values) if self.layout.is_sharded(spec) => {
                    Cow::Owned(sharded::assemble(self.ranks(), values.of(spec.param), spec)?)
                }
                Some(values) => Cow::Borrowed(values.of(spec.param)),
                None => Cow::Owned(
                    self.get(&spec.name)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?,
                ),
            };
            tensors.push((&spec.name, Saved { shape: &spec.shape, values }));
        }
        if !self.ranks().is_first() {
            return Ok(());
        }
        safetensors::serialize_to_file(tensors, None, path).map_err(Error::wrap)
    }
}

struct Saved<'a> {
    shape: &'a [usize],
    values: Cow<'a, [f32]>,
}

impl View for Saved<'_> {
    fn dtype(&self) -> Dtype {
        Dtype::F32
    }

    fn shape(&self) -> &[usize] {
        self.shape
    }

    fn data(&self) -> Cow<'_, [u8]> {
        Cow::Borrowed(bytemuck::cast_slice(&self.values))
    }

    fn data_len(&self) -> usize {
        size_of_val(&*self.values)
    }
}
