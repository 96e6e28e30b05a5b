//! Puts a result that was computed on plain buffers into candle's graph, with its backward pass.

use std::sync::{Arc, Mutex, PoisonError};

use candle_core::{CpuStorage, CustomOp3, Layout, Result, Shape, Storage, Tensor, bail};

use crate::params::flat::{Flat, Gradients, Values};

/// Lends the elements of an f32 tensor on the CPU.
pub(crate) fn with_values<R>(tensor: &Tensor, read: impl FnOnce(&[f32]) -> R) -> Result<R> {
    let tensor = tensor.contiguous()?;
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(CpuStorage::F32(values)) = &*storage else {
        bail!("fused ops take f32 tensors on the CPU")
    };
    Ok(read(&values[layout.start_offset()..][..tensor.elem_count()]))
}

/// What a backward pass has to work with.
pub(crate) struct Backward<'a> {
    pub input: &'a [f32],
    pub output: &'a [f32],
    pub output_gradient: &'a [f32],
    /// False where the input is data. The pass may then return an empty vector.
    pub wants_input_gradient: bool,
    pub values: &'a Values,
    pub gradients: &'a mut Gradients,
}

type BackwardPass = Box<dyn FnOnce(Backward) -> [Vec<f32>; 2] + Send>;

/// `backward` owns what the forward pass saved, and returns the input's gradient.
pub(crate) fn attach<T: From<Tensor>>(
    flat: &Arc<Flat>,
    input: &Tensor,
    output: (Vec<f32>, impl Into<Shape>),
    backward: impl FnOnce(Backward) -> Vec<f32> + Send + 'static,
) -> crate::Result<T> {
    attach_pair(flat, [input, &flat.anchor.as_detached_tensor()], output, |pass| {
        [backward(pass), Vec::new()]
    })
}

/// For an op with two inputs. Its backward pass is lent the first.
pub(crate) fn attach_pair<T: From<Tensor>>(
    flat: &Arc<Flat>,
    [first, second]: [&Tensor; 2],
    (output, shape): (Vec<f32>, impl Into<Shape>),
    backward: impl FnOnce(Backward) -> [Vec<f32>; 2] + Send + 'static,
) -> crate::Result<T> {
    let node = Node {
        flat: Arc::clone(flat),
        output: Mutex::new(Some((output, shape.into()))),
        backward: Mutex::new(Some(Box::new(backward))),
    };
    Ok(first.apply_op3(second, &flat.anchor, node)?.into())
}

struct Node {
    flat: Arc<Flat>,
    output: Mutex<Option<(Vec<f32>, Shape)>>,
    backward: Mutex<Option<BackwardPass>>,
}

fn take<T>(slot: &Mutex<Option<T>>) -> Result<T> {
    match slot.lock().unwrap_or_else(PoisonError::into_inner).take() {
        Some(value) => Ok(value),
        None => bail!("a fused op runs once in each direction"),
    }
}

impl CustomOp3 for Node {
    fn name(&self) -> &'static str {
        "fused"
    }

    fn cpu_fwd(
        &self,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
        _: &CpuStorage,
        _: &Layout,
    ) -> Result<(CpuStorage, Shape)> {
        take(&self.output).map(|(output, shape)| (CpuStorage::F32(output), shape))
    }

    fn bwd(
        &self,
        input: &Tensor,
        second: &Tensor,
        _: &Tensor,
        output: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>, Option<Tensor>)> {
        let (backward, wants_input_gradient) = (take(&self.backward)?, input.track_op());
        let (values, gradients) = (&*self.flat.values(), &mut *self.flat.gradients());
        let run = |input: &[f32], output: &[f32], output_gradient: &[f32]| {
            backward(Backward {
                input,
                output,
                output_gradient,
                wants_input_gradient,
                values,
                gradients,
            })
        };
        let [of_input, of_second] = with_values(input, |x| {
            with_values(output, |y| with_values(gradient, |dy| run(x, y, dy)))
        })???;
        let wanted = |input: &Tensor, gradient| {
            input
                .track_op()
                .then(|| Tensor::from_vec(gradient, input.shape(), input.device()))
                .transpose()
        };
        Ok((wanted(input, of_input)?, wanted(second, of_second)?, None))
    }
}
