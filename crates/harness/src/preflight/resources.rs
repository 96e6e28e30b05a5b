//! The threads and the memory of a run.

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::cluster::Placement;
use super::device;
use crate::context::Context;
use crate::memory;
use crate::refusal::Refusal;
use crate::request::Request;
use crate::workload::Workload;

const MAX_THREADS: usize = 1024;
/// candle walks its graph by recursion, so the plain form needs a deep stack.
const STACK_BYTES: usize = 16 << 20;

pub(super) fn thread_pool(
    requested: Option<usize>,
    placement: &Placement,
) -> Result<ThreadPool, Refusal> {
    let remedy = format!("give --threads from 1 to {MAX_THREADS}");
    let threads = match requested {
        Some(threads @ 1..=MAX_THREADS) => threads,
        Some(threads) => {
            return Err(Refusal::bad_setting(format!("cannot run on {threads} threads"), remedy));
        }
        None => {
            let cores = std::thread::available_parallelism().map_or(1, usize::from);
            (cores / placement.ranks_on_cores).max(1)
        }
    };
    ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_BYTES).build().map_err(|error| {
        Refusal::unavailable(format!("cannot start threads: {error}"), remedy).with_source(error)
    })
}

/// Refuses a run that would not fit its GPU or its machine.
pub(super) fn check_memory(
    request: &Request,
    context: &Context,
    workload: &Workload,
    placement: &Placement,
) -> Result<(), Refusal> {
    let mut host_bytes = bytes_for_saving(request, context, workload);
    match context.backend.gpu() {
        Some(gpu) => {
            device::check_gpu(gpu, workload)?;
            host_bytes += workload.host_bytes;
        }
        None => host_bytes += workload.memory_bytes,
    }
    let ranks_on_node = placement.ranks_on_node;
    let limit = memory::limit(ranks_on_node as u64);
    if host_bytes <= limit.bytes as f64 {
        return Ok(());
    }
    let needed_gb = host_bytes / 1e9;
    let mut cause = format!("the run needs about {needed_gb:.1} GB of memory, but only {limit}");
    if ranks_on_node > 1 {
        cause += &format!(" for each of the {ranks_on_node} ranks on this node");
    }
    Err(Refusal::unavailable(cause, "use a smaller model or batch, or a machine with more memory"))
}

/// To save weights that are sharded or on a GPU, the first rank copies them into its own memory.
fn bytes_for_saving(request: &Request, context: &Context, workload: &Workload) -> f64 {
    let is_saving = request.save.is_some() && context.ranks.is_first();
    let needs_copy = context.ranks.count() > 1 || context.backend.gpu().is_some();
    if is_saving && needs_copy { size_of::<f32>() as f64 * workload.parameters as f64 } else { 0.0 }
}
