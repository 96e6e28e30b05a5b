//! Which device trains, and whether it can.

use trainmark_nn::{Backend, DType, Gpu, GpuError, Precision};

use super::cluster::Placement;
use crate::context::Context;
use crate::refusal::{Refusal, from_another_rank};
use crate::request::{Kernels, Request};
use crate::workload::Workload;

/// Room for the libraries' workspaces, the transducer's blocks and the gaps between arrays.
const GPU_SCRATCH_BYTES: f64 = 2e9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Device {
    Cpu,
    /// Without an index, each rank takes the GPU with its place on the node.
    Cuda {
        index: Option<usize>,
    },
}

impl Device {
    fn parse(name: &str) -> Option<Self> {
        match name {
            "cpu" => Some(Self::Cpu),
            "cuda" => Some(Self::Cuda { index: None }),
            _ => Some(Self::Cuda { index: Some(name.strip_prefix("cuda:")?.parse().ok()?) }),
        }
    }
}

pub(super) fn gpu_refusal(error: GpuError) -> Refusal {
    let remedy = match &error {
        GpuError::Unavailable { remedy, .. } => remedy,
        _ => "check the GPU with nvidia-smi",
    };
    Refusal::unavailable(error.to_string(), remedy).with_source(error)
}

pub(super) fn open(request: &Request, placement: &Placement) -> Result<Backend, Refusal> {
    let name = request.device.as_deref().unwrap_or("cpu");
    let Some(device) = Device::parse(name) else {
        let cause = format!("there is no device `{name}`");
        return Err(Refusal::bad_setting(cause, "use cpu, cuda or cuda:N"));
    };
    trainmark_nn::check_instruction_choice().map_err(|error| {
        Refusal::bad_setting(error.to_string(), "unset it, or set it to one of those")
            .with_source(error)
    })?;
    if device == Device::Cpu && request.precision != Precision::F32 {
        let remedy = "give --device cuda, or leave out --precision";
        return Err(Refusal::bad_setting("the CPU computes in f32", remedy));
    }
    match (device, request.kernels) {
        (Device::Cpu, Kernels::Fused) => Ok(Backend::Fused),
        (Device::Cpu, Kernels::Plain) if request.ranks.count() == 1 => {
            Ok(Backend::Plain(DType::F32))
        }
        (_, Kernels::Plain) => {
            let cause = "the plain kernels run in one process, on the CPU";
            Err(Refusal::bad_setting(cause, "use --kernels fused"))
        }
        (Device::Cuda { index }, Kernels::Fused) => {
            let choose = |visible_gpus| {
                // A launcher may show each rank only its own GPU.
                let by_rank = if visible_gpus == 1 { 0 } else { placement.local_rank };
                index.unwrap_or(by_rank)
            };
            Ok(Backend::Cuda(Gpu::open(choose, request.precision).map_err(gpu_refusal)?))
        }
    }
}

/// The form of the ops and the hardware, as the log and the briefing give them.
pub(super) fn describe(backend: &Backend) -> Result<String, Refusal> {
    if let Some(gpu) = backend.gpu() {
        Ok(format!("CUDA {} ({})", gpu.precision(), gpu.name().map_err(gpu_refusal)?))
    } else if backend.is_plain() {
        Ok("plain".to_owned())
    } else {
        Ok(format!("fused {}", trainmark_nn::instruction_set()))
    }
}

/// Refuses a GPU that lacks a library or the memory for the workload.
pub(super) fn check_gpu(gpu: &Gpu, workload: &Workload) -> Result<(), Refusal> {
    if workload.has_convolutions {
        gpu.load_convolutions().map_err(gpu_refusal)?;
    }
    let needed_gb = (workload.memory_bytes + GPU_SCRATCH_BYTES) / 1e9;
    let free_gb = gpu.free_bytes().map_err(gpu_refusal)? as f64 / 1e9;
    if needed_gb <= free_gb {
        return Ok(());
    }
    Err(Refusal::unavailable(
        format!(
            "the run needs about {needed_gb:.1} GB on the GPU, but only {free_gb:.1} GB is free"
        ),
        "use a smaller model or micro-batch, --precision bf16, or more GPUs",
    ))
}

/// Joins the ranks' GPUs through NCCL. The ranks must have agreed on their device.
pub(super) fn connect_gpus(context: &Context) -> Result<(), Refusal> {
    let ranks = &context.ranks;
    let Some(gpu) = context.backend.gpu() else { return Ok(()) };
    if ranks.count() == 1 {
        return Ok(());
    }
    // Every rank makes an id, so that one without NCCL fails here. All then use that of the first.
    let own_id = gpu.nccl_unique_id().map_err(gpu_refusal)?;
    let ids = ranks.all_gather(&[own_id]).map_err(from_another_rank)?;
    gpu.connect(ids[0][0], ranks.index(), ranks.count()).map_err(|error| {
        let remedy = "give each rank a GPU of its own";
        Refusal::unavailable(error.to_string(), remedy).with_source(error)
    })
}
