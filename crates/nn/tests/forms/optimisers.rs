//! What the optimisers do, beyond agreeing between the forms.

use candle_core::Var;
use candle_nn::Optimizer;
use trainmark_nn::ops::*;
use trainmark_nn::*;

use crate::support::*;

/// Adds the gradient of `mean(weights · slopes)`.
fn backward_with_slopes(params: &mut Params, weights: Param, slopes: &[f32]) -> Result<()> {
    let weights = parameter(params, weights)?;
    let slopes = params.input(slopes.to_vec(), slopes.len())?;
    let products = custom(params, "product", [&weights, &slopes], |[a, b]| a * b)?;
    params.backward(mean(params, &products)?)?;
    Ok(())
}

#[test]
fn adamw_follows_that_of_candle_nn() -> Result<()> {
    let mut layout = Layout::default();
    let weights = layout.add("weights", &[4], Init::Uniform(0.1));
    for backend in both_backends() {
        let mut params = params_of(&layout, &backend);
        let mut ours = AdamW::new(&params, AdamWSettings::default())?;
        let variable = Var::new(numbers(params.get("weights")), &Device::Cpu)?;
        let mut theirs = candle_nn::AdamW::new_lr(vec![variable.clone()], 0.1)?;
        for slopes in [[1.0, -2.0, 0.5, 4.0], [-3.0, -1.0, 0.25, 1.0], [2.0, 8.0, -1.0, 0.5]] {
            backward_with_slopes(&mut params, weights, &slopes)?;
            ours.update(&mut params, 1.0, 0.1)?;
            let slopes = Tensor::new(&slopes.map(f64::from), &Device::Cpu)?;
            theirs.backward_step(&(variable.as_tensor() * slopes)?.mean_all()?)?;
        }
        assert_close("the weights", &variable.to_vec1()?, &numbers(params.get("weights")));
    }
    Ok(())
}

/// Subtracts the square of the gradient.
struct Squaring(Accumulator);

impl Optimiser for Squaring {
    fn accumulator(&mut self) -> &mut Accumulator {
        &mut self.0
    }

    fn apply(&mut self, gradient: Gradient, rate: f64) -> Result<()> {
        gradient.apply_each(|_, weights, gradient| weights - gradient.sqr()? * rate)
    }
}

#[test]
fn an_optimiser_of_ones_own_gets_accumulation_and_clipping() -> Result<()> {
    let mut layout = Layout::default();
    let weights = layout.add("weights", &[2], Init::Constant(1.0));
    layout.frozen(|layout| layout.add("frozen", &[1], Init::Constant(5.0)));
    for backend in both_backends() {
        let mut params = params_of(&layout, &backend);
        let mut optimiser = Squaring(Accumulator::clipping(Clipping::TheirMean, 1.0));
        // The batch's gradient is (3, 4), which is clipped to (0.6, 0.8). A second batch must find
        // nothing left of the first.
        for expected in [[0.64, 0.36], [0.28, -0.28]] {
            backward_with_slopes(&mut params, weights, &[12.0, 0.0])?;
            optimiser.accumulate(&mut params, 0.5)?;
            backward_with_slopes(&mut params, weights, &[0.0, 16.0])?;
            optimiser.update(&mut params, 0.5, 1.0)?;
            assert_close("the weights", &expected, &numbers(params.get("weights")));
        }
        assert_eq!(numbers(params.get("frozen")), [5.0]);
    }
    Ok(())
}

#[test]
fn weight_decay_leaves_frozen_parameters_alone() -> Result<()> {
    let mut layout = Layout::default();
    let weights = layout.add("weights", &[1], Init::Constant(1.0));
    layout.frozen(|layout| layout.add("frozen", &[1], Init::Constant(5.0)));
    for backend in both_backends() {
        for update in [adamw, nesterov] {
            let mut params = params_of(&layout, &backend);
            backward_with_slopes(&mut params, weights, &[1.0])?;
            update(&mut params);
            assert!(numbers(params.get("weights"))[0] < 1.0);
            assert_eq!(numbers(params.get("frozen")), [5.0]);
        }
    }
    Ok(())
}

#[test]
fn an_average_follows_its_source() -> Result<()> {
    let mut layout = Layout::default();
    layout.add("x", &[1], Init::Constant(8.0));
    for backend in both_backends() {
        let mut average = params_of(&layout, &backend);
        let mut source = params_of(&layout, &backend);
        source.set("x", &[4.0])?;
        average.update_ema(&source, 0.75)?;
        assert_eq!(numbers(average.get("x")), [7.0]);
    }
    Ok(())
}
