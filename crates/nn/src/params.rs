//! A model's parameters, in any form.

use std::collections::HashSet;
use std::path::Path;

use candle_core::{DType, Device, Shape, Tensor};

use crate::cpu::Cpu;
use crate::cuda::Cuda;
use crate::error::ensure_shape;
use crate::form::{BackwardResult, Form};
use crate::layout::{Spec, Storage};
use crate::loss::Terms;
use crate::plain::Plain;
use crate::profile::{Op, take_backward_flops, timed};
use crate::{Activation, Backend, Error, Layout, Loss, Objective, Ranks, Result, Seed, tape};

/// The values and gradients of a model's parameters. Every op runs in their form.
pub struct Params {
    pub(crate) layout: Layout,
    pub(crate) form: Box<dyn Form>,
}

impl Params {
    /// Allocates and initialises the parameters. The same seed gives the same values in every form.
    pub fn new(layout: Layout, backend: &Backend, seed: Seed) -> Result<Self> {
        let mut names = HashSet::new();
        for spec in &layout.specs {
            if !names.insert(&spec.name) {
                return Err(Error::DuplicateParameter(spec.name.clone()));
            }
        }
        let form: Box<dyn Form> = match backend {
            Backend::Plain(dtype) => Box::new(Plain::new(&layout, seed, *dtype)?),
            Backend::Fused | Backend::FusedBf16 => {
                Box::new(Cpu::new(&layout, seed, backend.arithmetic()))
            }
            Backend::Cuda(gpu) => Box::new(Cuda::new(&layout, seed, gpu)?),
        };
        Ok(Self { layout, form })
    }

    /// The ranks that train these parameters together. The optimisers sum their gradients.
    pub fn ranks(&self) -> &Ranks {
        &self.layout.ranks
    }

    /// Makes an input for the model, on its device and in its precision.
    pub fn input(&self, values: Vec<f32>, shape: impl Into<Shape>) -> Result<Activation> {
        let shape = shape.into();
        let count = values.len();
        ensure_shape!(count == shape.elem_count(), "input", "{count} values do not fill {shape:?}");
        timed(Op::forward("input"), || self.form.input(values, shape))
    }

    /// Adds the objective's gradients to those not yet applied, and returns its value.
    ///
    /// It is an error if a parameter that is not frozen gets none, because several of candle's ops
    /// drop gradients silently.
    pub fn backward(&mut self, objective: Objective) -> Result<Loss> {
        // On a tape each op counts its own backward pass, and only the bookkeeping is left to this.
        let flops = take_backward_flops();
        let op = match objective.0 {
            Terms::Plain(_) => Op::backward("candle").with_flops(flops),
            Terms::Cpu(_) | Terms::Cuda(_) => Op::backward("tape"),
        };
        let BackwardResult { loss, reached } = timed(op, || self.form.backward(self, objective))?;
        for spec in self.layout.trained() {
            if !reached.contains(spec.param) {
                return Err(Error::NoGradient(spec.name.clone()));
            }
        }
        Ok(loss)
    }

    /// As [`backward`](Self::backward), for the last objective before an update. Several GPUs then
    /// sum each gradient as soon as it is final, while the pass goes on.
    ///
    /// Every objective of the batch must already be weighed by its share, so that the optimiser
    /// has accumulated nothing and its `update` is given a share of 1.
    pub fn last_backward(&mut self, objective: Objective) -> Result<Loss> {
        self.form.expect_last_backward()?;
        self.backward(objective)
    }

    /// Adds up the gradients of a batch's micro-batches, the last by
    /// [`last_backward`](Self::last_backward), and returns the sum of their losses.
    ///
    /// `objective_of` must weigh each micro-batch by its share of the global batch.
    pub fn backward_each<M>(
        &mut self,
        micro_batches: impl IntoIterator<Item = M>,
        mut objective_of: impl FnMut(&Self, M) -> Result<Objective>,
    ) -> Result<Loss> {
        let mut loss = Loss::default();
        let mut micro_batches = micro_batches.into_iter().peekable();
        while let Some(micro_batch) = micro_batches.next() {
            let objective = objective_of(self, micro_batch)?;
            loss += match micro_batches.peek() {
                Some(_) => self.backward(objective)?,
                None => self.last_backward(objective)?,
            };
        }
        Ok(loss)
    }

    /// Sums the gradients over the ranks as an update would, and throws them away. It ends a
    /// warm-up, and every rank must call it.
    pub fn discard_gradients(&mut self) -> Result<()> {
        self.form.reduce_gradients()?;
        self.form.clear_gradients()
    }

    /// The value of an objective, with no backward pass, as in an evaluation.
    pub fn loss(&self, objective: Objective) -> Result<Loss> {
        match objective.0 {
            Terms::Plain(scalar) => Ok(scalar.to_dtype(DType::F64)?.to_scalar::<f64>()?.into()),
            Terms::Cpu(terms) => tape::loss(self, terms),
            Terms::Cuda(terms) => tape::loss(self, terms),
        }
    }

    /// Refuses a layout in which each rank updates only its own shard.
    pub(crate) fn require_whole(&self) -> Result<()> {
        if self.layout.has_shards {
            return Err(Error::Unsupported("only AdamW and LAMB can update a sharded layout"));
        }
        Ok(())
    }

    /// Refuses parameters with sparse tables, whose gradients cannot be summed, clipped or smoothed.
    pub(crate) fn require_dense(&self) -> Result<()> {
        if self.layout.trained().any(|spec| spec.param.storage == Storage::Sparse) {
            let cause = "only plain SGD can update sparse tables, without accumulation or clipping";
            return Err(Error::Unsupported(cause));
        }
        Ok(())
    }

    /// The names of all parameters, in the order of their declaration.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.layout.specs.iter().map(|spec| spec.name.as_str())
    }

    /// A copy of a parameter, on the host.
    pub fn get(&self, name: &str) -> Result<Tensor> {
        self.form.read(find_whole(&self.layout, name)?)
    }

    /// Replaces the values of a parameter, as when loading a checkpoint.
    pub fn set(&mut self, name: &str, values: &[f32]) -> Result<()> {
        let spec = find_whole(&self.layout, name)?;
        ensure_shape!(
            values.len() == spec.param.range().len(),
            "set",
            "`{name}` has the shape {:?}, which {} values do not fill",
            spec.shape,
            values.len()
        );
        self.form.write(spec, &Tensor::new(values, &Device::Cpu)?)
    }

    /// A dense copy of the gradient that has been neither accumulated nor applied, on the host.
    ///
    /// That of a frozen parameter is zero.
    pub fn gradient(&self, name: &str) -> Result<Tensor> {
        let spec = find_whole(&self.layout, name)?;
        if spec.param.is_frozen {
            return Ok(self.form.read(spec)?.zeros_like()?);
        }
        self.form.read_gradient(spec)
    }

    /// Makes one step of an exponential moving average: each trained weight becomes `kept` times
    /// itself plus `1 − kept` times that of `source`, which must have the same layout.
    pub fn update_ema(&mut self, source: &Self, kept: f64) -> Result<()> {
        self.require_whole()?;
        let own_params = self.layout.specs.iter().map(|spec| spec.param);
        if !own_params.eq(source.layout.specs.iter().map(|spec| spec.param)) {
            return Err(Error::OtherParams);
        }
        timed(Op::optimiser("update_ema"), || self.form.update_ema(source.form.as_ref(), kept))
    }

    /// Writes the parameters as f32 safetensors. Every rank must call it, and the first writes.
    pub fn save(&self, path: &Path) -> Result<()> {
        self.form.save(&self.layout, path)
    }
}

/// Finds a parameter of which this rank has every element.
fn find_whole<'a>(layout: &'a Layout, name: &str) -> Result<&'a Spec> {
    let Some(spec) = layout.specs.iter().find(|spec| spec.name == name) else {
        return Err(Error::UnknownParameter(name.to_owned()));
    };
    if layout.is_split(spec) {
        return Err(Error::Unsupported("a table that is split among ranks can only be saved"));
    }
    Ok(spec)
}
