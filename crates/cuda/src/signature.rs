//! The kernels' source, and what each kernel declares of its parameters.

use std::collections::HashMap;
use std::sync::LazyLock;

use crate::launch::Encoded;

pub(crate) const SOURCE: &str = concat!(
    include_str!("../kernels/instructions.cu"),
    include_str!("../kernels/common.cu"),
    include_str!("../kernels/fragments.cu"),
    include_str!("../kernels/rows.cu"),
    include_str!("../kernels/dense.cu"),
    include_str!("../kernels/norm.cu"),
    include_str!("../kernels/elementwise.cu"),
    include_str!("../kernels/attention.cu"),
    include_str!("../kernels/flash.cu"),
    include_str!("../kernels/losses.cu"),
    include_str!("../kernels/lstm.cu"),
    include_str!("../kernels/transducer.cu"),
    include_str!("../kernels/volumes.cu"),
    include_str!("../kernels/convolution.cu"),
    include_str!("../kernels/windows.cu"),
    include_str!("../kernels/interaction.cu"),
    include_str!("../kernels/optimisers.cu"),
);

/// The signature of each kernel, by its name.
pub(crate) static SIGNATURES: LazyLock<HashMap<&str, Signature>> = LazyLock::new(|| {
    let mut signatures = HashMap::new();
    for (opening, needs_bf16) in [("\nKERNEL(", false), ("\nBF16_KERNEL(", true)] {
        for text in SOURCE.split(opening).skip(1) {
            let (name, rest) = text.split_once(")(").expect("a kernel has parameters");
            let (list, _) = rest.split_once(") {").expect("a kernel has a body");
            signatures.insert(name, Signature::parse(list, needs_bf16));
        }
    }
    signatures
});

pub(crate) struct Signature {
    /// Whether the kernel exists only in bf16.
    pub needs_bf16: bool,
    parameters: Vec<Parameter>,
}

struct Parameter {
    name: &'static str,
    /// Such as `size` or `real*`.
    type_name: String,
    /// `None` for a number, and for an array that is read at places which another gives.
    length: Option<Length>,
    may_be_null: bool,
}

/// The elements that a kernel uses of an array: a sum of terms.
struct Length {
    terms: Vec<Vec<Step>>,
}

/// A term starts at 1, and takes its steps from left to right.
enum Step {
    Times(Factor),
    Over(Factor),
}

enum Factor {
    Constant(u64),
    /// The value of the parameter in this place.
    Parameter(usize),
}

/// A parameter as the source has it, such as `const real *x HOLDS(rows * width)`.
struct Declaration {
    type_name: String,
    name: &'static str,
    annotation: &'static str,
}

impl Declaration {
    fn parse(text: &'static str) -> Self {
        let text = text.trim().trim_start_matches("const ");
        let (base_type, rest) = text.split_once(' ').expect("a parameter has a type and a name");
        let (name, annotation) = rest.split_once(' ').unwrap_or((rest, ""));
        match name.strip_prefix('*') {
            Some(name) => Self { type_name: format!("{base_type}*"), name, annotation },
            None => Self { type_name: base_type.to_owned(), name, annotation },
        }
    }
}

impl Length {
    fn parse(text: &str, names: &[&str]) -> Self {
        let factor = |word: &str| match names.iter().position(|name| *name == word) {
            Some(place) => Factor::Parameter(place),
            None => Factor::Constant(word.parse().expect("a factor is a parameter or a number")),
        };
        let mut terms = Vec::new();
        for term in text.split('+') {
            let mut steps = Vec::new();
            let mut operator = "*";
            for word in term.split_whitespace() {
                match (operator, word) {
                    (_, "*" | "/") => operator = word,
                    ("*", _) => steps.push(Step::Times(factor(word))),
                    _ => steps.push(Step::Over(factor(word))),
                }
            }
            terms.push(steps);
        }
        Self { terms }
    }

    /// `None` after an overflow or a division by zero.
    fn value(&self, arguments: &[Encoded]) -> Option<u64> {
        let value_of = |factor: &Factor| match *factor {
            Factor::Constant(value) => value,
            Factor::Parameter(place) => arguments[place].slot[0],
        };
        let mut sum = 0_u64;
        for steps in &self.terms {
            let mut term = 1_u64;
            for step in steps {
                term = match step {
                    Step::Times(factor) => term.checked_mul(value_of(factor))?,
                    Step::Over(factor) => term.checked_div(value_of(factor))?,
                };
            }
            sum = sum.checked_add(term)?;
        }
        Some(sum)
    }
}

impl Signature {
    fn parse(list: &'static str, needs_bf16: bool) -> Self {
        let declarations: Vec<_> = list.split(',').map(Declaration::parse).collect();
        let names: Vec<_> = declarations.iter().map(|declaration| declaration.name).collect();
        let mut parameters = Vec::new();
        for Declaration { type_name, name, annotation } in declarations {
            assert!(!type_name.ends_with('*') || !annotation.is_empty(), "`{name}` has no length");
            let bracketed = annotation.split_once('(').map(|(_, rest)| rest.trim_end_matches(')'));
            let length = bracketed.map(|text| Length::parse(text, &names));
            let may_be_null = annotation.starts_with("MAY_HOLD");
            parameters.push(Parameter { name, type_name, length, may_be_null });
        }
        Self { needs_bf16, parameters }
    }

    /// Whether the arguments are as many as the parameters, and of their types.
    pub fn takes_types_of(&self, arguments: &[Encoded]) -> bool {
        let declared = self.parameters.iter().map(|parameter| parameter.type_name.as_str());
        declared.eq(arguments.iter().map(|argument| argument.type_name))
    }

    /// Says what is wrong with the first array that is too short. The types must be right.
    pub fn find_short_array(&self, arguments: &[Encoded]) -> Option<String> {
        for (parameter, argument) in self.parameters.iter().zip(arguments) {
            let Some(length) = &parameter.length else { continue };
            if parameter.may_be_null && argument.slot[0] == 0 {
                continue;
            }
            let name = parameter.name;
            let Some(needed) = length.value(arguments) else {
                return Some(format!("its sizes give `{name}` no length"));
            };
            if (argument.len as u64) < needed {
                return Some(format!("`{name}` has {} elements, and needs {needed}", argument.len));
            }
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn array(len: usize) -> Encoded {
        Encoded { type_name: "real*", slot: [if len == 0 { 0 } else { 4096 }, 0], len }
    }

    fn size(value: u64) -> Encoded {
        Encoded { type_name: "size", slot: [value, 0], len: 0 }
    }

    #[test]
    fn every_array_of_every_kernel_states_its_length() {
        assert!(SIGNATURES["flash_forward_64"].needs_bf16 && !SIGNATURES["add"].needs_bf16);
        assert!(SIGNATURES["add"].takes_types_of(&[array(1), array(1), array(1), size(1)]));
        assert!(!SIGNATURES["add"].takes_types_of(&[array(1), array(1), size(1), size(1)]));
        assert!(!SIGNATURES["add"].takes_types_of(&[array(1), array(1), array(1)]));
    }

    #[test]
    fn an_array_that_is_one_element_short_is_named() {
        let list = "real *y HOLDS(2 * rows / group + 1), const real *x MAY_HOLD(rows),
            size rows, size group";
        let signature = Signature::parse(list, false);
        let fault = |y, x, rows, group| {
            signature.find_short_array(&[array(y), array(x), size(rows), size(group)])
        };
        assert_eq!(fault(5, 6, 6, 3), None);
        assert_eq!(fault(5, 0, 6, 3), None);
        assert_eq!(fault(4, 6, 6, 3).unwrap(), "`y` has 4 elements, and needs 5");
        assert_eq!(fault(0, 6, 6, 3).unwrap(), "`y` has 0 elements, and needs 5");
        assert_eq!(fault(5, 5, 6, 3).unwrap(), "`x` has 5 elements, and needs 6");
        assert_eq!(fault(5, 6, 6, 0).unwrap(), "its sizes give `y` no length");
        assert_eq!(fault(5, 6, u64::MAX, 1).unwrap(), "its sizes give `y` no length");
    }
}
