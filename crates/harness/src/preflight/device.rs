//! Which device trains, and whether it can.

use trainmark_nn::{Backend, DType, Gpu, GpuError, Precision, disagreeing_fast_paths};

use super::cluster::Placement;
use crate::context::Context;
use crate::refusal::{Refusal, from_another_rank};
use crate::request::{Kernels, Request};
use crate::workload::Workload;

/// Room for the libraries' workspaces, the transducer's blocks and the gaps between arrays.
const GPU_SCRATCH_BYTES: f64 = 2e9;

const EMULATE_BF16_VARIABLE: &str = "TRAINMARK_EMULATE_BF16";

const ONE_VISIBLE_GPU: &str = "each rank sees only one GPU, so NCCL may fail or do without NVLink; \
    show every rank all GPUs of its node, as with Slurm's --gpus-per-node or --gpu-bind=none";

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

pub(super) fn open(
    request: &Request,
    placement: &Placement,
    warnings: &mut Vec<String>,
) -> Result<Backend, Refusal> {
    let name = request.device.as_deref().unwrap_or("cpu");
    let Some(device) = Device::parse(name) else {
        let cause = format!("there is no device `{name}`");
        return Err(Refusal::bad_setting(cause, "use cpu, cuda or cuda:N"));
    };
    trainmark_nn::check_instruction_choice().map_err(|error| {
        Refusal::bad_setting(error.to_string(), "unset it, or set it to one of those")
            .with_source(error)
    })?;
    match (device, request.kernels) {
        (Device::Cpu, Kernels::Fused) => fused_in(request.precision, warnings),
        (_, Kernels::Plain) if request.precision != Precision::F32 => {
            Err(Refusal::bad_setting("the plain kernels compute in f32", "leave out --precision"))
        }
        (Device::Cpu, Kernels::Plain) if request.ranks.count() == 1 => {
            Ok(Backend::Plain(DType::F32))
        }
        (_, Kernels::Plain) => {
            let cause = "the plain kernels run in one process, on the CPU";
            Err(Refusal::bad_setting(cause, "use --kernels fused"))
        }
        (Device::Cuda { index }, Kernels::Fused) => {
            let choose = |visible_gpus| {
                if visible_gpus > 1 {
                    return index.unwrap_or(placement.local_rank);
                }
                // A launcher may show each rank only its own GPU.
                if placement.ranks_on_node > 1 {
                    warnings.push(ONE_VISIBLE_GPU.to_owned());
                }
                index.unwrap_or(0)
            };
            let gpu = Gpu::open(choose, request.precision).map_err(gpu_refusal)?;
            Ok(Backend::Cuda(without_wrong_fast_paths(gpu, warnings)?))
        }
    }
}

fn fused_in(precision: Precision, warnings: &mut Vec<String>) -> Result<Backend, Refusal> {
    match precision {
        Precision::F32 => Ok(Backend::Fused),
        Precision::Tf32 => {
            let remedy = "give --device cuda, or use --precision f32 or bf16";
            Err(Refusal::bad_setting("only a GPU computes in tf32", remedy))
        }
        Precision::Bf16 => {
            check_bf16(warnings)?;
            Ok(Backend::FusedBf16)
        }
    }
}

/// Emulated bf16 is slower than f32, so its time would mislead. It runs only when asked for.
fn check_bf16(warnings: &mut Vec<String>) -> Result<(), Refusal> {
    if !trainmark_nn::has_bf16_instructions() {
        if std::env::var_os(EMULATE_BF16_VARIABLE).is_none_or(|value| value != "1") {
            let cause = format!(
                "bf16 on a CPU needs AVX-512 BF16, which this one lacks (its vectors are {})",
                trainmark_nn::instruction_set()
            );
            let remedy = format!(
                "leave out --precision, or set {EMULATE_BF16_VARIABLE}=1 to get bf16's numbers slowly"
            );
            return Err(Refusal::unavailable(cause, remedy));
        }
        warnings.push("bf16 is emulated, so the times say nothing of its speed".to_owned());
    }
    if !trainmark_nn::bf16_instructions_are_right() {
        let cause = "this CPU's bf16 multiply-adds gave wrong numbers in a trial";
        return Err(Refusal::unavailable(cause, "leave out --precision"));
    }
    Ok(())
}

fn without_wrong_fast_paths(mut gpu: Gpu, warnings: &mut Vec<String>) -> Result<Gpu, Refusal> {
    let wrong_paths = disagreeing_fast_paths(&gpu).map_err(|error| {
        let cause = format!("the GPU failed a trial of its fast kernels: {error}");
        let remedy =
            "check the GPU with nvidia-smi, or set TRAINMARK_GPU_PLAIN=attention,interaction";
        Refusal::unavailable(cause, remedy).with_source(error)
    })?;
    for path in wrong_paths {
        gpu = gpu.without(path);
        warnings.push(format!(
            "the fast {} kernels give wrong numbers on this GPU, so slower ones are used",
            path.name()
        ));
    }
    Ok(gpu)
}

/// The form of the ops and the hardware, as the log and the briefing give them.
pub(super) fn describe(backend: &Backend) -> Result<String, Refusal> {
    if let Some(gpu) = backend.gpu() {
        return Ok(format!("CUDA {} ({})", gpu.precision(), gpu.name().map_err(gpu_refusal)?));
    }
    let vectors = trainmark_nn::instruction_set();
    Ok(if backend.is_plain() {
        "plain".to_owned()
    } else if backend.precision() == Precision::F32 {
        format!("fused {vectors}")
    } else if trainmark_nn::has_bf16_instructions() {
        format!("fused {vectors} in bf16")
    } else {
        format!("fused {vectors} in emulated bf16")
    })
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
    let Some(patience) = ranks.patience() else { return Ok(()) };
    // A rank without NCCL fails here, before the others wait for it there.
    gpu.load_collectives().map_err(gpu_refusal)?;
    let mut own_id = Vec::new();
    if ranks.is_first() {
        own_id.push(gpu.nccl_unique_id().map_err(gpu_refusal)?);
    }
    let ids = ranks.all_gather(&own_id).map_err(from_another_rank)?;
    gpu.connect_with(ids[0][0], ranks.index(), ranks.count(), patience).map_err(|error| {
        let remedy = "start one rank for each GPU, and let every rank see all GPUs of its node";
        Refusal::unavailable(error.to_string(), remedy).with_source(error)
    })
}
