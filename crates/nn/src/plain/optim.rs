//! The optimisers' rules, as the textbooks write them.

use candle_core::{DType, Tensor};

use super::weights::Plain;
use crate::form::State;
use crate::optim::{AdamStep, NesterovStep, Scaling};
use crate::{Param, Result};

fn norm(tensor: &Tensor) -> Result<f64> {
    Ok(tensor.to_dtype(DType::F64)?.sqr()?.sum_all()?.to_scalar::<f64>()?.sqrt())
}

pub(super) fn gradient_norm(plain: &Plain) -> Result<f64> {
    let mut sum_of_squares = 0.0;
    for gradient in plain.gradients().iter().flatten() {
        sum_of_squares += norm(gradient)?.powi(2);
    }
    Ok(sum_of_squares.sqrt())
}

/// Removes a parameter's gradient, and multiplies it by the factor.
fn take_gradient(plain: &Plain, param: Param, factor: f64) -> Result<Tensor> {
    let gradient = plain.gradients()[param.index].take();
    Ok((plain.or_zeros(gradient, param)? * factor)?)
}

pub(super) fn accumulate(plain: &Plain, sum: &mut State, scaling: Scaling) -> Result<()> {
    let factor = scaling.total_factor(|| gradient_norm(plain))?;
    let sums = plain.tensors_of(sum)?;
    for &param in &plain.trained {
        let earlier = plain.or_zeros(sums[param.index].take(), param)?;
        sums[param.index] = Some((earlier + take_gradient(plain, param, factor)?)?);
    }
    Ok(())
}

pub(super) fn sgd_update(plain: &Plain, scaling: Scaling, rate: f64) -> Result<()> {
    let factor = scaling.total_factor(|| gradient_norm(plain))?;
    for &param in &plain.trained {
        let variable = plain.variable(param);
        let change = take_gradient(plain, param, factor * rate)?;
        variable.set(&(variable.as_detached_tensor() - change)?)?;
    }
    Ok(())
}

pub(super) fn nesterov_update(plain: &Plain, scaling: Scaling, step: NesterovStep) -> Result<()> {
    let factor = scaling.total_factor(|| gradient_norm(plain))?;
    let velocities = plain.tensors_of(step.velocity)?;
    for &param in &plain.trained {
        let weights = plain.variable(param).as_detached_tensor();
        let gradient = (take_gradient(plain, param, factor)? + (&weights * step.weight_decay)?)?;
        let velocity = plain.or_zeros(velocities[param.index].take(), param)?;
        let velocity = ((velocity * step.momentum)? + &gradient)?;
        let direction = (gradient + (&velocity * step.momentum)?)?;
        plain.variable(param).set(&(weights - (direction * step.rate)?)?)?;
        velocities[param.index] = Some(velocity);
    }
    Ok(())
}

pub(super) fn adam_update(plain: &Plain, scaling: Scaling, step: AdamStep) -> Result<()> {
    let factor = scaling.total_factor(|| gradient_norm(plain))?;
    let first_moments = plain.tensors_of(step.first_moment)?;
    let second_moments = plain.tensors_of(step.second_moment)?;
    let [beta_1, beta_2] = step.betas;
    let [correction_1, correction_2] = step.corrections;
    for rule in step.rules {
        let param = rule.param;
        let weights = plain.variable(param).as_detached_tensor();
        let gradient = take_gradient(plain, param, factor)?;

        let first = plain.or_zeros(first_moments[param.index].take(), param)?;
        let first = ((first * beta_1)? + (&gradient * (1.0 - beta_1))?)?;
        let second = plain.or_zeros(second_moments[param.index].take(), param)?;
        let second = ((second * beta_2)? + (gradient.sqr()? * (1.0 - beta_2))?)?;

        let denominator = ((&second / correction_2)?.sqrt()? + step.epsilon)?;
        let mut direction = ((&first / correction_1)? / denominator)?;
        if rule.is_decayed {
            direction = (direction + (&weights * step.weight_decay)?)?;
        }
        let step_size = rule.step_size(step.rate, norm(&weights)?, norm(&direction)?);
        plain.variable(param).set(&(weights - (direction * step_size)?)?)?;
        first_moments[param.index] = Some(first);
        second_moments[param.index] = Some(second);
    }
    Ok(())
}

pub(super) fn update_ema(average: &Plain, source: &Plain, kept: f64) -> Result<()> {
    for &param in &average.trained {
        let own = (average.variable(param).as_detached_tensor() * kept)?;
        let taken = (source.variable(param).as_detached_tensor() * (1.0 - kept))?;
        average.variable(param).set(&(own + taken)?)?;
    }
    Ok(())
}
