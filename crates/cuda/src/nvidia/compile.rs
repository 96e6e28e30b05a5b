//! Compiles the kernels for the GPU at hand.

use std::collections::HashMap;
use std::ffi::{CString, c_char};

use cudarc::driver::result::module;
use cudarc::driver::sys::CUfunction;
use cudarc::nvrtc::result::{self as nvrtc, NvrtcError};
use cudarc::nvrtc::sys;

use super::{require_library, unavailable};
use crate::launch::{SIGNATURES, SOURCE};
use crate::{Error, Precision, Result};

impl From<NvrtcError> for Error {
    fn from(error: NvrtcError) -> Self {
        Self::Failed(format!("NVRTC: {:?}", error.0))
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("the kernels' source has no NUL")
}

/// Machine code, and not PTX, which a driver refuses from a compiler newer than itself.
fn compile(capability: i32, precision: Precision) -> Result<Vec<c_char>> {
    require_library("NVRTC (libnvrtc.so.13)", sys::is_culib_present)?;
    let options = [
        format!("--gpu-architecture=sm_{capability}"),
        format!("--define-macro=BF16={}", u8::from(precision == Precision::Bf16)),
    ];
    let source = c_string(SOURCE);
    let program = nvrtc::create_program(&source, Some(c"kernels.cu"))?;
    // SAFETY: the program and its source live until it is destroyed, and the image has the size that NVRTC asks for.
    unsafe {
        let image = || {
            if nvrtc::compile_program(program, &options).is_err() {
                let log = nvrtc::get_program_log(program)?;
                let log = String::from_utf8_lossy(bytemuck::cast_slice(&log));
                let cause = format!(
                    "NVRTC cannot compile for sm_{capability}: {}",
                    log.trim_end_matches(['\0', '\n'])
                );
                return unavailable(
                    cause,
                    "use a release of CUDA that supports this GPU, with libnvrtc-builtins beside libnvrtc",
                );
            }
            let mut bytes = 0;
            sys::nvrtcGetCUBINSize(program, &mut bytes).result()?;
            let mut image = vec![0; bytes];
            sys::nvrtcGetCUBIN(program, image.as_mut_ptr()).result()?;
            Ok(image)
        };
        let image = image();
        nvrtc::destroy_program(program)?;
        image
    }
}

pub(super) fn load_kernels(
    capability: i32,
    precision: Precision,
) -> Result<HashMap<&'static str, CUfunction>> {
    let image = compile(capability, precision)?;
    // SAFETY: the image is a whole cubin, which the driver copies.
    let module = unsafe { module::load_data(image.as_ptr().cast()) }?;
    let suffix = if precision == Precision::Bf16 { "bf16" } else { "f32" };
    let load = |&name: &&'static str| {
        // SAFETY: the module is never unloaded.
        Ok((name, unsafe { module::get_function(module, c_string(&format!("{name}_{suffix}"))) }?))
    };
    SIGNATURES.keys().map(load).collect()
}

#[test]
#[ignore = "needs NVRTC"]
fn the_kernels_compile_for_old_and_new_gpus() {
    for (capability, precision) in
        [(75, Precision::F32), (80, Precision::Bf16), (120, Precision::Bf16)]
    {
        assert_eq!(
            bytemuck::cast_slice::<_, u8>(&compile(capability, precision).unwrap()[..4]),
            b"\x7fELF"
        );
    }
    assert!(
        compile(12, Precision::F32).unwrap_err().to_string().contains("cannot compile for sm_12")
    );
}
