//! A model's parameters, in any form.

pub(crate) mod flat;
mod layout;
pub(crate) mod plain;
pub(crate) mod sharded;

use std::borrow::Cow;
use std::path::Path;

use candle_core::{DType, Device, Shape, Tensor};
use safetensors::tensor::{Dtype, View};
use trainmark_kernels::Buffer;

use self::flat::Flat;
use self::layout::Spec;
pub use self::layout::{Init, Layout, Param};
use self::plain::Plain;
use crate::cuda::{self, Resident};
use crate::error::bail;
use crate::loss::Terms;
use crate::{Activation, Backend, Error, Loss, Objective, Ranks, Result, Seed, fused, tape};

pub(crate) enum Store {
    Fused(Flat),
    Plain(Plain),
    Cuda(Resident),
}

pub struct Params {
    pub(crate) layout: Layout,
    pub(crate) store: Store,
    backend: Backend,
}

impl Params {
    pub fn new(layout: Layout, backend: &Backend, seed: Seed) -> Result<Self> {
        let store = match backend {
            Backend::Fused => Store::Fused(Flat::new(&layout, seed)),
            Backend::Plain(_) if layout.ranks.count() > 1 => {
                bail!("several ranks need the fused kernels")
            }
            Backend::Plain(dtype) => Store::Plain(Plain::new(&layout, seed, *dtype)?),
            Backend::Cuda(gpu) => Store::Cuda(Resident::new(&layout, seed, gpu)?),
        };
        Ok(Self { layout, store, backend: backend.clone() })
    }

    /// Those that train these parameters together. The optimisers sum their gradients.
    pub fn ranks(&self) -> &Ranks {
        &self.layout.ranks
    }

    /// An input, on the model's device and in its precision.
    pub fn input(&self, values: Vec<f32>, shape: impl Into<Shape>) -> Result<Activation> {
        let shape = shape.into();
        if values.len() != shape.elem_count() {
            bail!("{} values do not fill {shape:?}", values.len());
        }
        Ok(match &self.backend {
            Backend::Fused => fused::Value::constant(Buffer::copy_of(&values), shape).into(),
            Backend::Plain(dtype) => {
                Tensor::from_vec(values, shape, &Device::Cpu)?.to_dtype(*dtype)?.into()
            }
            Backend::Cuda(gpu) => {
                cuda::Value::constant(gpu.upload(&values)?.to_real()?, shape).into()
            }
        })
    }

    /// Adds the objective's gradients to those not yet applied.
    /// It is an error if a parameter gets none: several of candle's ops drop gradients silently.
    pub fn backward(&mut self, objective: Objective) -> Result<Loss> {
        let unreported = vec![false; self.layout.specs.len()];
        let (loss, finished) = match (&mut self.store, objective.0) {
            (Store::Plain(plain), Terms::Plain(scalar)) => {
                (Loss::known(scalar.to_dtype(DType::F64)?.to_scalar()?), plain.backward(&scalar)?)
            }
            (Store::Fused(flat), Terms::Fused(terms)) => (
                tape::backward(flat, terms)?,
                std::mem::replace(&mut flat.gradients().finished, unreported),
            ),
            (Store::Cuda(on), Terms::Gpu(terms)) => (
                tape::backward(on, terms)?,
                std::mem::replace(&mut on.pending().finished, unreported),
            ),
            _ => bail!("the objective comes from other parameters"),
        };
        match self.layout.specs.iter().zip(finished).find(|(_, finished)| !finished) {
            Some((spec, _)) => bail!("the parameter `{}` got no gradient", spec.name),
            None => Ok(loss),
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
        found.ok_or_else(|| Error::Message(format!("there is no parameter `{name}`")))
    }

    /// A copy of a parameter.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        let Spec { param, shape, .. } = self.spec(name)?;
        Ok(match &self.store {
            Store::Plain(plain) => plain.tensor(*param).detach().copy(),
            Store::Fused(flat) => {
                Tensor::from_slice(flat.values().of(*param), &**shape, &Device::Cpu)
            }
            Store::Cuda(on) => Tensor::from_vec(on.values(*param).read()?, &**shape, &Device::Cpu),
        }?)
    }

    pub fn set(&mut self, name: &str, values: &[f32]) -> Result<()> {
        let Spec { param, shape, .. } = self.spec(name)?;
        if values.len() != param.range().len() {
            bail!("`{name}` has the shape {shape:?}, which {} values do not fill", values.len());
        }
        match &self.store {
            Store::Plain(plain) => {
                plain.variables[param.index].set(self.input(values.to_vec(), &**shape)?.plain()?)?
            }
            Store::Fused(flat) => flat.values_mut().of_mut(*param).copy_from_slice(values),
            Store::Cuda(on) => on.set(*param, values)?,
        }
        Ok(())
    }

    /// One step of an exponential moving average of `source`, which has the same layout.
    pub fn update_ema(&mut self, source: &Self, kept: f64) -> Result<()> {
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
            (Store::Cuda(own), Store::Cuda(source)) => own.approach(source, 1.0 - kept)?,
            _ => bail!("an average and its source must be in the same form"),
        }
        Ok(())
    }

    /// A dense copy of the gradient that the next update would apply.
    pub fn gradient(&self, name: &str) -> Result<Tensor> {
        let Spec { param, shape, .. } = self.spec(name)?;
        let gradients = match &self.store {
            Store::Plain(plain) => {
                return Ok(plain.gradients[param.index]
                    .clone()
                    .map_or(plain.tensor(*param).zeros_like(), Ok)?);
            }
            Store::Cuda(on) => {
                return Ok(Tensor::from_vec(on.read_gradient(*param)?, &**shape, &Device::Cpu)?);
            }
            Store::Fused(flat) => flat.gradients(),
        };
        if !param.sparse {
            return Ok(Tensor::from_slice(
                &gradients.dense[param.range()],
                &**shape,
                &Device::Cpu,
            )?);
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
        Ok(Tensor::from_vec(dense, &**shape, &Device::Cpu)?)
    }

    /// Writes the parameters as f32 safetensors. Every rank calls it, and the first writes.
    /// The fused form copies only sharded tables.
    pub fn save(&self, path: &Path) -> Result<()> {
        let values = if let Store::Fused(flat) = &self.store { Some(flat.values()) } else { None };
        let mut tensors = Vec::new();
        for spec in &self.layout.specs {
            let mut values = match (&values, &self.store) {
                (Some(values), _) => Cow::Borrowed(values.of(spec.param)),
                (_, Store::Cuda(on)) => Cow::Owned(on.values(spec.param).read()?),
                _ => Cow::Owned(
                    self.get(&spec.name)?.to_dtype(DType::F32)?.flatten_all()?.to_vec1()?,
                ),
            };
            if self.layout.is_sharded(spec) {
                values = Cow::Owned(sharded::assemble(self.ranks(), &values, spec)?);
            }
            tensors.push((&spec.name, Saved { shape: &spec.shape, values }));
        }
        if !self.ranks().is_first() {
            return Ok(());
        }
        safetensors::serialize_to_file(tensors, None, path)
            .map_err(|error| Error::Message(error.to_string()))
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
