//! Splits the time of training by op and phase.
//!
//! Every op runs inside [`timed`]. While no [`Profiler`] is active on the thread, that costs one
//! look at a thread-local.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::time::{Duration, Instant};

use trainmark_cuda::Gpu;

/// A backward pass has two products for each of the forward pass: one for the input's gradient and
/// one for the weights'.
const BACKWARD_PRODUCTS: f64 = 2.0;

/// The part of an update in which an op runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The forward pass, and its repetition for a recomputed layer.
    Forward,
    /// The backward pass.
    Backward,
    /// Summing and clipping gradients, and changing the weights.
    Optimiser,
    /// A collective, with the wait for the other ranks.
    Communication,
}

/// All calls of one op in one phase.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OpTotal {
    /// The op's name, such as `linear`.
    pub op: &'static str,
    /// The phase.
    pub phase: Phase,
    /// Their time, without that of other ops which they called.
    pub time: Duration,
    /// How many there were.
    pub calls: u64,
    /// The multiplications and additions of their matrix products and convolutions, counted the
    /// direct way and without padding. It is 0 for an op that has none.
    pub flops: f64,
}

/// Counts and times the ops that this thread runs, until it is dropped.
///
/// ```
/// use trainmark_nn::ops::Linear;
/// use trainmark_nn::{Backend, Init, Layout, Params, Profiler, Seed};
///
/// # fn main() -> trainmark_nn::Result<()> {
/// let mut layout = Layout::default();
/// let layer = Linear::without_bias(&mut layout, "layer", [3, 5], Init::Normal(1.0));
/// let params = Params::new(layout, &Backend::Fused, Seed::new(1))?;
/// let x = params.input(vec![0.0; 6], (2, 3))?;
///
/// let mut profiler = Profiler::start(None);
/// layer.forward(&params, &x)?;
/// let totals = profiler.take();
/// assert_eq!((totals[0].op, totals[0].flops), ("linear", 2.0 * 2.0 * 3.0 * 5.0));
/// # Ok(())
/// # }
/// ```
pub struct Profiler {
    /// What it records is in a thread-local, so it must stay on its thread.
    on_this_thread: PhantomData<*const ()>,
}

impl Profiler {
    /// Starts to record, in place of any earlier profiler of this thread.
    ///
    /// A GPU's ops only queue their work. Given the GPU, the profiler waits for it before and after
    /// each op, which makes the times true and the update a little slower.
    pub fn start(gpu: Option<Gpu>) -> Self {
        RECORDING.set(Some(Recording {
            gpu,
            totals: Vec::new(),
            running: Vec::new(),
            last_tick: Instant::now(),
            unclaimed_flops: 0.0,
        }));
        Self { on_this_thread: PhantomData }
    }

    /// What has run since the start or the last call, in the order of first use.
    pub fn take(&mut self) -> Vec<OpTotal> {
        with_recording(|recording| std::mem::take(&mut recording.totals)).unwrap_or_default()
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        RECORDING.set(None);
    }
}

/// One call of an op, as a profile counts it.
#[derive(Clone, Copy)]
pub(crate) struct Op {
    name: &'static str,
    phase: Phase,
    flops: f64,
    /// 0 for the further parts of a call that has been counted already.
    calls: u64,
}

impl Op {
    pub fn forward(name: &'static str) -> Self {
        Self { name, phase: Phase::Forward, flops: 0.0, calls: 1 }
    }

    pub fn backward(name: &'static str) -> Self {
        Self { phase: Phase::Backward, ..Self::forward(name) }
    }

    pub fn optimiser(name: &'static str) -> Self {
        Self { phase: Phase::Optimiser, ..Self::forward(name) }
    }

    pub fn communication(name: &'static str) -> Self {
        Self { phase: Phase::Communication, ..Self::forward(name) }
    }

    pub fn with_flops(self, flops: f64) -> Self {
        Self { flops, ..self }
    }
}

/// Runs an op, and adds it to this thread's profile if there is one.
pub(crate) fn timed<T>(op: Op, work: impl FnOnce() -> T) -> T {
    if with_recording(|recording| recording.enter(op)).is_none() {
        return work();
    }
    let result = work();
    with_recording(Recording::leave);
    result
}

/// What the backward pass of the running op will count as.
///
/// An op may put several steps on the tape. Only the first gets its FLOPs and its call.
pub(crate) fn claim_backward_op() -> Op {
    let claimed = with_recording(|recording| {
        let forward = recording.running.last_mut()?;
        let flops = std::mem::take(&mut forward.flops);
        let calls = std::mem::take(&mut forward.calls);
        Some(Op { calls, ..Op::backward(forward.name).with_flops(BACKWARD_PRODUCTS * flops) })
    });
    claimed.flatten().unwrap_or(Op::backward("other"))
}

/// Counts the arithmetic of the running op's backward pass now, for an op that does it at once.
pub(crate) fn count_backward_flops_now() {
    with_recording(|recording| {
        let forward = recording.running.last_mut()?;
        let flops = std::mem::take(&mut forward.flops);
        let forward = *forward;
        recording.total_of(forward).flops += BACKWARD_PRODUCTS * flops;
        Some(())
    });
}

/// The FLOPs of the backward passes of all ops since the last call. The plain form runs them as one.
pub(crate) fn take_backward_flops() -> f64 {
    let forward = with_recording(|recording| std::mem::take(&mut recording.unclaimed_flops));
    BACKWARD_PRODUCTS * forward.unwrap_or(0.0)
}

thread_local! {
    static RECORDING: RefCell<Option<Recording>> = const { RefCell::new(None) };
}

fn with_recording<T>(change: impl FnOnce(&mut Recording) -> T) -> Option<T> {
    RECORDING.with_borrow_mut(|recording| recording.as_mut().map(change))
}

struct Recording {
    gpu: Option<Gpu>,
    totals: Vec<OpTotal>,
    /// The ops that have begun and not ended. The time goes to the last.
    running: Vec<Op>,
    last_tick: Instant,
    /// The FLOPs of the forward ops that no backward pass has followed yet.
    unclaimed_flops: f64,
}

impl Recording {
    fn enter(&mut self, op: Op) {
        self.tick();
        let total = self.total_of(op);
        total.calls += op.calls;
        total.flops += op.flops;
        if op.phase == Phase::Forward {
            self.unclaimed_flops += op.flops;
        }
        self.running.push(op);
    }

    fn leave(&mut self) {
        self.tick();
        self.running.pop();
    }

    /// Gives the time since the last tick to the op that has been running.
    fn tick(&mut self) {
        if let Some(gpu) = &self.gpu {
            // A GPU's fault lasts, so the op itself or the end of the update reports it.
            let _ = gpu.synchronise();
        }
        let now = Instant::now();
        let time = now - std::mem::replace(&mut self.last_tick, now);
        if let Some(&op) = self.running.last() {
            self.total_of(op).time += time;
        }
    }

    fn total_of(&mut self, op: Op) -> &mut OpTotal {
        let Op { name, phase, .. } = op;
        let known = self.totals.iter().position(|total| total.phase == phase && total.op == name);
        let index = known.unwrap_or_else(|| {
            let time = Duration::ZERO;
            self.totals.push(OpTotal { op: name, phase, time, calls: 0, flops: 0.0 });
            self.totals.len() - 1
        });
        &mut self.totals[index]
    }
}
