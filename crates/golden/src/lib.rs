//! Compares a model with golden vectors: numbers that a reference implementation computed in f64.
//!
//! The files hold no weights. Each parameter and input follows from its name by [`formula`], and
//! each result is kept as a digest: its norm, and its product with a vector from the same formula.

use std::sync::LazyLock;

pub use serde_json::Value as Json;
use trainmark_nn::{Backend, DType, Gpu, Loss, Params, Precision, Seed, Tensor};

const F64_TOLERANCE: f64 = 1e-9;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Form {
    PlainF64,
    Fused,
    CudaF32,
}

impl Form {
    /// Both forms on the CPU, or the one on a GPU if `TRAINMARK_TEST_CUDA` is set.
    pub fn tested() -> Vec<Self> {
        match std::env::var_os("TRAINMARK_TEST_CUDA") {
            Some(_) => vec![Self::CudaF32],
            None => vec![Self::PlainF64, Self::Fused],
        }
    }

    pub fn backend(self) -> Backend {
        static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::open(|_| 0, Precision::F32).unwrap());
        match self {
            Self::PlainF64 => Backend::Plain(DType::F64),
            Self::Fused => Backend::Fused,
            Self::CudaF32 => Backend::Cuda(GPU.clone()),
        }
    }
}

/// Numbers in [-1, 1): SplitMix64's first output for the name's FNV-1a hash plus the index.
pub fn units(name: &str) -> impl Iterator<Item = f64> + use<> {
    let hash = name.bytes().fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    });
    (0..).map(move |index| {
        Seed::new(hash.wrapping_add(index)).at(0).below(1 << 24) as f64 / f64::from(1 << 23) - 1.0
    })
}

pub fn items(list: &Json) -> &[Json] {
    list.as_array().expect("a list")
}

pub fn number(json: &Json) -> f64 {
    json.as_f64().expect("a number")
}

fn name_of(spec: &Json) -> &str {
    spec["name"].as_str().expect("a name")
}

/// Nested lists of integers, flattened.
pub fn integers(json: &Json) -> Vec<u32> {
    match json.as_array() {
        Some(list) => list.iter().flat_map(integers).collect(),
        None => vec![number(json) as u32],
    }
}

/// The elements of a tensor that is given as `{name, shape, scale, offset, overrides}`.
pub fn formula(spec: &Json) -> Vec<f32> {
    let scale = number(&spec["scale"]);
    let offset = number(&spec["offset"]);
    let len: u32 = integers(&spec["shape"]).iter().product();
    let mut values: Vec<_> = units(name_of(spec))
        .take(len as usize)
        .map(|unit| (unit * scale + offset) as f32)
        .collect();
    for pair in spec["overrides"].as_array().into_iter().flatten() {
        values[number(&pair[0]) as usize] = number(&pair[1]) as f32;
    }
    values
}

/// Sets every parameter, and insists that the model has no others.
pub fn load(params: &mut Params, specs: &Json) {
    assert_eq!(params.names().count(), items(specs).len(), "the number of parameters");
    for spec in items(specs) {
        params.set(name_of(spec), &formula(spec)).unwrap();
    }
}

pub fn elements(tensor: &Tensor) -> Vec<f64> {
    tensor.to_dtype(DType::F64).and_then(|tensor| tensor.flatten_all()?.to_vec1()).unwrap()
}

/// A part of a file that has `expected` and `float32_tolerance`.
pub struct Case<'a> {
    json: &'a Json,
    form: Form,
    /// The parameters whose gradient is zero but for rounding.
    zero_gradients: &'a [Json],
}

impl<'a> Case<'a> {
    pub fn new(json: &'a Json, form: Form) -> Self {
        Self { json, form, zero_gradients: &[] }
    }

    #[must_use]
    pub fn with_zero_gradients(self, names: &'a Json) -> Self {
        Self { zero_gradients: items(names), ..self }
    }

    fn assert_within(&self, kind: &str, what: &str, error: f64) {
        let tolerance = if self.form != Form::PlainF64 {
            number(&self.json["float32_tolerance"][kind])
        } else {
            F64_TOLERANCE
        };
        assert!(error.abs() <= tolerance, "{:?}: {kind}, {what}: off by {error:e}", self.form);
    }

    pub fn assert_close(&self, kind: &str, found: f64, expected: &Json) {
        self.assert_within(kind, "value", found / number(expected) - 1.0);
    }

    pub fn assert_loss(&self, kind: &str, found: Loss, expected: &Json) {
        self.assert_close(kind, found.value().unwrap(), expected);
    }

    fn assert_digest(&self, kind: &str, key: &str, values: &[f64]) {
        let expected = &self.json["expected"][kind][key];
        let norm = values.iter().map(|value| value * value).sum::<f64>().sqrt();
        if self.zero_gradients.iter().any(|name| name == key) {
            return self.assert_within(&format!("zero_{kind}"), key, norm);
        }
        let product: f64 = values
            .iter()
            .zip(units(&format!("probe:{key}")))
            .map(|(value, unit)| value * unit)
            .sum();
        let scale = number(&expected["l2"]);
        self.assert_within(kind, key, (norm - scale) / scale);
        self.assert_within(kind, key, (product - number(&expected["dot"])) / scale);
    }

    pub fn assert_output(&self, key: &str, tensor: &Tensor) {
        let values = elements(tensor);
        let expected = &self.json["expected"]["outputs"][key];
        self.assert_digest("outputs", key, &values);
        let typical = number(&expected["l2"]) / (values.len() as f64).sqrt();
        for (index, value) in
            integers(&expected["index"]).into_iter().zip(items(&expected["value"]))
        {
            self.assert_within("outputs", key, (values[index as usize] - number(value)) / typical);
        }
    }

    pub fn assert_gradients(&self, params: &Params) {
        for name in params.names() {
            self.assert_digest("gradients", name, &elements(&params.gradient(name).unwrap()));
        }
    }

    /// How far each parameter has moved from the formula's value.
    pub fn assert_deltas(&self, params: &Params, specs: &Json) {
        for spec in items(specs) {
            let now = elements(&params.get(name_of(spec)).unwrap());
            let deltas: Vec<_> =
                now.iter().zip(formula(spec)).map(|(now, start)| now - f64::from(start)).collect();
            self.assert_digest("deltas", name_of(spec), &deltas);
        }
    }
}
