//! What a profile counts. Its times are only tested to be there.

use trainmark_nn::ops::*;
use trainmark_nn::*;

use crate::support::{INIT, TESTED, params_of, random_matrix};

/// The profile of one update of two linear layers round a causal attention, of which the first is recomputed.
fn profile_of_update(backend: &Backend) -> Result<Vec<OpTotal>> {
    let mut layout = Layout::default();
    let first = Linear::new(&mut layout, "first", [3, 8], INIT);
    let last = Linear::new(&mut layout, "last", [8, 2], INIT);
    let mut params = params_of(&layout, backend);
    let x = random_matrix(&params, 5, 3)?;

    let mut profiler = Profiler::start(backend.gpu().cloned());
    let x = recompute(&params, move |params| first.forward(params, &x))?;
    let attention = Attention::new(2).causal();
    let x = attention.forward(&params, [&x, &x, &x], &Packing::new([5]), Dropout::OFF)?;
    let objective = cross_entropy(&params, &last.forward(&params, &x)?, &[0, 1, 0, 1, 0], 5.0)?;
    params.backward(objective)?;
    Sgd::default().update(&mut params, 1.0, 0.1)?;
    Ok(profiler.take())
}

const FIRST_FLOPS: f64 = 2.0 * 5.0 * 3.0 * 8.0;
const LAST_FLOPS: f64 = 2.0 * 5.0 * 8.0 * 2.0;
/// Each head has 15 scores, and a score takes two products of its 4 elements.
const ATTENTION_FLOPS: f64 = 2.0 * 15.0 * 2.0 * (2.0 * 4.0);

#[test]
fn each_op_is_counted_in_each_phase_and_none_shows_no_time() {
    let totals = profile_of_update(&TESTED).unwrap();
    let counted = |op, phase| {
        let total = totals.iter().find(|total| (total.op, total.phase) == (op, phase)).unwrap();
        (total.calls, total.flops)
    };
    assert_eq!(counted("linear", Phase::Forward), (3, 2.0 * FIRST_FLOPS + LAST_FLOPS));
    assert_eq!(counted("linear", Phase::Backward), (2, 2.0 * (FIRST_FLOPS + LAST_FLOPS)));
    assert_eq!(counted("attention", Phase::Forward), (1, ATTENTION_FLOPS));
    assert_eq!(counted("attention", Phase::Backward), (1, 2.0 * ATTENTION_FLOPS));
    assert_eq!(counted("cross_entropy", Phase::Backward), (1, 0.0));
    assert_eq!(counted("sgd", Phase::Optimiser), (1, 0.0));
    assert!(totals.iter().all(|total| !total.time.is_zero()), "{totals:?}");
}

#[test]
fn the_plain_form_counts_its_backward_pass_as_one() {
    let totals = profile_of_update(&Backend::Plain(DType::F32)).unwrap();
    let backward: Vec<_> = totals.iter().filter(|total| total.phase == Phase::Backward).collect();
    assert_eq!(backward.len(), 1);
    assert_eq!(backward[0].flops, 2.0 * (FIRST_FLOPS + ATTENTION_FLOPS + LAST_FLOPS));
}

#[test]
fn a_convolution_is_counted_the_direct_way_and_once_in_its_backward_pass() -> Result<()> {
    let mut layout = Layout::default();
    let mut unit = |conv_name, norm_name, inputs, stride| {
        let spec = ConvUnitSpec { conv_name, norm_name, inputs, outputs: 8, stride, epsilon: 1e-5 };
        ConvUnit::new(&mut layout, spec)
    };
    let block = ConvBlock::of(unit("a", "b", 1, 2), unit("c", "d", 8, 1));
    let mut params = params_of(&layout, &TESTED);
    let x = random_matrix(&params, 4 * 4 * 6, 1)?.reshape((1, 4, 4, 6, 1))?;

    let mut profiler = Profiler::start(None);
    let objective = mean(&params, &block.forward(&params, &x)?)?;
    params.backward(objective)?;
    let of_block = profiler.take().into_iter().filter(|total| total.op == "conv_block");
    let forward = 2.0 * (2.0 * 2.0 * 3.0) * 27.0 * (8.0 + 8.0 * 8.0);
    let counted: Vec<_> = of_block.map(|total| (total.calls, total.flops)).collect();
    assert_eq!(counted, [(1, forward), (1, 2.0 * forward)]);
    Ok(())
}

#[test]
fn the_transducers_gradients_are_counted_where_they_are_computed() -> Result<()> {
    let mut layout = Layout::default();
    let joint = Joint::new(Linear::new(&mut layout, "output", [8, 5], INIT));
    let mut params = params_of(&layout, &TESTED);
    let encoded = random_matrix(&params, 4, 8)?;
    let predicted = random_matrix(&params, 3, 8)?;
    let frames = Sequences::new([4]);
    let steps = Sequences::new([3]);

    let mut profiler = Profiler::start(None);
    let labels = [vec![0, 1]];
    let objective =
        joint.loss(&params, (&encoded, &frames), (&predicted, &steps), &labels, Dropout::OFF)?;
    params.backward(objective)?;
    let of_loss = profiler.take().into_iter().filter(|total| total.op == "transducer_loss");
    let flops: Vec<_> = of_loss.map(|total| total.flops).collect();
    let forward = 2.0 * (4.0 * 3.0) * 8.0 * 5.0;
    match TESTED.gpu() {
        Some(_) => assert_eq!(flops, [forward, 2.0 * forward]),
        None => assert_eq!(flops, [3.0 * forward, 0.0]),
    }
    Ok(())
}
