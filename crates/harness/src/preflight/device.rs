//! Which device trains, and whether it can.

use trainmark_nn::{Backend, DType, Gpu, GpuError, Precision, Ranks};

use super::cluster::{Placement, from_another_rank};
use super::{Kernels, Request};
use crate::{Refusal, Workload};

/// For the libraries' workspaces, the transducer's blocks and the gaps between arrays.
const GPU_SCRATCH_BYTES: f64 = 2e9;

fn refusal(error: GpuError) -> Refusal {
    match error {
        GpuError::Unavailable { cause, remedy } => Refusal::new(cause, remedy),
        error => Refusal::new(error.to_string(), "check the GPU with nvidia-smi"),
    }
}

pub(super) fn open(request: &Request, placement: &Placement) -> Result<Backend, Refusal> {
    let name = request.device.as_deref().unwrap_or("cpu");
    let index = name.strip_prefix("cuda:").and_then(|index| index.parse::<usize>().ok());
    let refuse = |cause: &str, remedy: &str| Err(Refusal::new(cause, remedy));
    match (name, request.kernels) {
        ("cpu", _) if request.precision != Precision::F32 => {
            refuse("the CPU computes in f32", "give --device cuda, or leave out --precision")
        }
        ("cpu", Kernels::Fused) => Ok(Backend::Fused),
        ("cpu", Kernels::Plain) if request.ranks.count() == 1 => Ok(Backend::Plain(DType::F32)),
        _ if !["cpu", "cuda"].contains(&name) && index.is_none() => {
            refuse(&format!("there is no device `{name}`"), "use cpu, cuda or cuda:N")
        }
        (_, Kernels::Plain) => {
            refuse("the plain kernels run in one process, on the CPU", "use --kernels fused")
        }
        (_, Kernels::Fused) => {
            // A launcher may show each rank only its own GPU.
            let choose =
                |count| index.unwrap_or(if count == 1 { 0 } else { placement.index_on_node });
            Gpu::open(choose, request.precision).map(Backend::Cuda).map_err(refusal)
        }
    }
}

/// As the log and the briefing give it.
pub(super) fn describe(backend: &Backend) -> Result<String, Refusal> {
    Ok(match backend.gpu() {
        Some(gpu) => format!("CUDA {} ({})", gpu.precision(), gpu.name().map_err(refusal)?),
        None if backend.is_plain() => "plain".to_owned(),
        None => format!("fused {}", trainmark_nn::instruction_set()),
    })
}

pub(super) fn check(gpu: &Gpu, workload: &Workload) -> Result<(), Refusal> {
    if workload.has_convolutions {
        gpu.load_convolutions().map_err(refusal)?;
    }
    let (needed, free) =
        (workload.memory_bytes + GPU_SCRATCH_BYTES, gpu.free_bytes().map_err(refusal)? as f64);
    if needed <= free {
        return Ok(());
    }
    let cause = format!(
        "the run needs about {:.1} GB on the GPU, but only {:.1} GB is free",
        needed / 1e9,
        free / 1e9
    );
    Err(Refusal::new(cause, "use a smaller model or micro-batch, --precision bf16, or more GPUs"))
}

/// All ranks must have agreed that they use GPUs.
pub(super) fn connect(gpu: &Gpu, ranks: &Ranks) -> Result<(), Refusal> {
    if ranks.count() == 1 {
        return Ok(());
    }
    let proposals =
        ranks.all_gather(&[gpu.propose_meeting().map_err(refusal)?]).map_err(from_another_rank)?;
    gpu.connect(proposals[0][0], ranks.index(), ranks.count())
        .map_err(|error| Refusal::new(error.to_string(), "give each rank a GPU of its own"))
}
