//! Runs a model in two forms, and compares the results tensor by tensor.

use std::sync::LazyLock;

use rand::Rng;
use trainmark_nn::*;

pub const INIT: [Init; 2] = [Init::Normal(0.3), Init::Uniform(0.5)];

pub static TESTED: LazyLock<Backend> =
    LazyLock::new(|| match std::env::var("TRAINMARK_TEST_CUDA") {
        Ok(name) => Backend::Cuda(Gpu::open(|_| 0, Precision::named(&name).unwrap()).unwrap()),
        Err(_) if std::env::var_os("TRAINMARK_TEST_CPU_BF16").is_some() => Backend::FusedBf16,
        Err(_) => Backend::Fused,
    });

pub fn both_backends() -> [Backend; 2] {
    [Backend::Plain(DType::F64), TESTED.clone()]
}

pub fn precision() -> Precision {
    TESTED.precision()
}

pub fn params_of(layout: &Layout, backend: &Backend) -> Params {
    Params::new(layout.clone(), backend, Seed::new(1)).unwrap()
}

pub fn random(len: usize) -> Vec<f32> {
    let mut rng = Seed::new(len as u64).rng();
    (0..len).map(|_| rng.random_range(-1.0..1.0)).collect()
}

pub fn random_matrix(params: &Params, rows: usize, width: usize) -> Result<Activation> {
    params.input(random(rows * width), (rows, width))
}

pub fn numbers(tensor: Result<Tensor>) -> Vec<f64> {
    tensor.unwrap().to_dtype(DType::F64).unwrap().flatten_all().unwrap().to_vec1().unwrap()
}

/// In f32, the largest error over the largest element. With fewer bits a single element may be
/// mostly rounding, so there it is the norm of the error over the norm of the tensor.
fn error(precision: Precision, expected: &[f64], found: &[f64]) -> f64 {
    let errors = expected.iter().zip(found).map(|(a, b)| a - b);
    let size = |values: Vec<f64>| match precision {
        Precision::F32 => values.into_iter().map(f64::abs).max_by(f64::total_cmp).unwrap(),
        Precision::Tf32 | Precision::Bf16 => values.iter().map(|x| x * x).sum::<f64>().sqrt(),
    };
    size(errors.collect()) / size(expected.to_vec())
}

/// On the emulator, rounding alone puts the worst tensor 1% off in tf32 and 9% off in bf16.
fn tolerance(precision: Precision) -> f64 {
    match precision {
        Precision::F32 => 1e-4,
        Precision::Tf32 => 0.02,
        Precision::Bf16 => 0.12,
    }
}

/// A tensor of zeros is close to nothing, since it would test nothing.
fn is_close(precision: Precision, expected: &[f64], found: &[f64]) -> bool {
    expected.len() == found.len() && error(precision, expected, found) < tolerance(precision)
}

#[track_caller]
pub fn assert_close(name: &str, expected: &[f64], found: &[f64]) {
    let error = error(precision(), expected, found);
    assert!(is_close(precision(), expected, found), "{name} is off by {error}");
}

#[test]
fn a_tensor_that_is_15_percent_off_fails_in_every_precision() {
    let expected = [1e-3, -2e-3, 3e-3];
    for precision in [Precision::F32, Precision::Tf32, Precision::Bf16] {
        assert!(is_close(precision, &expected, &expected));
        assert!(!is_close(precision, &expected, &expected.map(|x| 1.15 * x)));
        assert!(!is_close(precision, &expected, &expected[..2]));
        assert!(!is_close(precision, &expected, &[1e-3, f64::NAN, 3e-3]));
        assert!(!is_close(precision, &[0.0], &[0.0]));
    }
}

/// Where rounding tips a ReLU over, its whole term of a gradient appears or vanishes. So with
/// fewer bits, the biases before each ReLU turn its channels on and off as a whole.
fn keep_rectifiers_clear_of_zero(params: &mut Params) {
    let names: Vec<_> = params.names().map(str::to_owned).collect();
    for name in names.iter().filter(|name| name.ends_with("before_relu.bias")) {
        let channels = params.get(name).unwrap().elem_count();
        params.set(name, &[4.0, 4.0, -4.0].repeat(channels)[..channels]).unwrap();
    }
}

/// The losses of two backward passes, each gradient, and each weight after an update.
fn results(
    layout: &Layout,
    backend: &Backend,
    update: fn(&mut Params),
    loss: &impl Fn(&Params) -> Result<Objective>,
) -> Vec<(String, Vec<f64>)> {
    let mut params = params_of(layout, backend);
    if precision() != Precision::F32 {
        keep_rectifiers_clear_of_zero(&mut params);
    }
    let mut losses = Vec::new();
    for _ in 0..2 {
        losses.push(params.backward(loss(&params).unwrap()).unwrap().value().unwrap());
    }
    let mut results = vec![("the loss".to_owned(), losses)];
    let trained = params.names().filter(|name| !name.starts_with("frozen"));
    let trained: Vec<_> = trained.map(str::to_owned).collect();
    for name in &trained {
        results.push((format!("the gradient of {name}"), numbers(params.gradient(name))));
    }
    update(&mut params);
    for name in trained {
        let weights = numbers(params.get(&name));
        results.push((name, weights));
    }
    results
}

/// The names of frozen parameters must start with `frozen`.
pub fn assert_forms_agree(
    layout: &Layout,
    update: fn(&mut Params),
    loss: impl Fn(&Params) -> Result<Objective>,
) {
    let [plain, tested] = both_backends().map(|backend| results(layout, &backend, update, &loss));
    let mut faults = Vec::new();
    for ((name, expected), (_, found)) in plain.iter().zip(&tested) {
        if !is_close(precision(), expected, found) {
            faults.push(format!("{name} is off by {}", error(precision(), expected, found)));
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

pub fn sgd(params: &mut Params) {
    Sgd::default().update(params, 1.0, 0.5).unwrap();
}

pub fn nesterov(params: &mut Params) {
    let mut optimiser = Nesterov::new(params, 0.9, 0.1).unwrap();
    for _ in 0..2 {
        optimiser.update(params, 1.0, 0.3).unwrap();
    }
}

pub fn adamw(params: &mut Params) {
    let settings = AdamWSettings {
        betas: [0.8, 0.9],
        epsilon: 1e-2,
        weight_decay: 0.1,
        clip_norm: Some(0.5),
        is_exempt: |name| name.ends_with("bias"),
    };
    let mut optimiser = AdamW::new(params, settings).unwrap();
    optimiser.accumulate(params, 0.75).unwrap();
    optimiser.update(params, 0.25, 0.1).unwrap();
    optimiser.update(params, 1.0, 0.1).unwrap();
}

pub fn lamb(params: &mut Params, clipping: Clipping) {
    let settings = LambSettings {
        betas: [0.8, 0.9],
        epsilon: 1e-2,
        weight_decay: 0.1,
        clip_norm: 0.5,
        clipping,
        is_exempt: |name| name.ends_with("bias"),
    };
    let mut optimiser = Lamb::new(params, settings).unwrap();
    optimiser.accumulate(params, 0.75).unwrap();
    optimiser.update(params, 0.25, 0.3).unwrap();
    optimiser.update(params, 1.0, 0.3).unwrap();
}
