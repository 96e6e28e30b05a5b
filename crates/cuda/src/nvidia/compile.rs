//! Compiles the kernels for the GPU at hand, with NVRTC.

use std::collections::HashMap;
use std::ffi::{CStr, CString, c_char, c_int};
use std::ptr::null;

use super::cuda::{Cuda, Handle};
use super::library::{Library, file_of, functions};
use crate::signature::{SIGNATURES, SOURCE};
use crate::{Error, Precision, Result, unavailable};

functions!(Functions {
    fn nvrtcVersion(*mut c_int, *mut c_int) -> c_int;
    fn nvrtcCreateProgram(
        *mut Handle, *const c_char, *const c_char, c_int, *const *const c_char, *const *const c_char,
    ) -> c_int;
    fn nvrtcCompileProgram(Handle, c_int, *const *const c_char) -> c_int;
    fn nvrtcGetProgramLogSize(Handle, *mut usize) -> c_int;
    fn nvrtcGetProgramLog(Handle, *mut u8) -> c_int;
    fn nvrtcGetCUBINSize(Handle, *mut usize) -> c_int;
    fn nvrtcGetCUBIN(Handle, *mut u8) -> c_int;
    fn nvrtcDestroyProgram(*mut Handle) -> c_int;
});

fn check(status: c_int) -> Result<()> {
    if status == 0 {
        Ok(())
    } else {
        Err(Error::Failed(format!("NVRTC failed with status {status}")))
    }
}

fn c_string(text: &str) -> CString {
    CString::new(text).expect("the kernels' source has no NUL")
}

pub(super) struct Compiler {
    call: Functions,
    pub description: String,
}

/// The kernels' source, as NVRTC holds it.
struct Program<'a> {
    call: &'a Functions,
    handle: Handle,
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is live, and is not used again.
        unsafe { (self.call.nvrtcDestroyProgram)(&mut self.handle) };
    }
}

impl Program<'_> {
    /// One of its results, by the functions that give its size and its bytes.
    fn result(
        &self,
        get_size: unsafe extern "C" fn(Handle, *mut usize) -> c_int,
        get_bytes: unsafe extern "C" fn(Handle, *mut u8) -> c_int,
    ) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is live, and the pointer is to a live integer.
        check(unsafe { get_size(self.handle, &mut size) })?;
        let mut bytes = vec![0; size];
        // SAFETY: the buffer has the size that NVRTC asked for.
        check(unsafe { get_bytes(self.handle, bytes.as_mut_ptr()) })?;
        Ok(bytes)
    }
}

impl Compiler {
    pub fn load(cuda_major: c_int) -> Result<Self> {
        let call = Functions::load(&Library::open("NVRTC", format!("libnvrtc.so.{cuda_major}"))?)?;
        let mut major = 0;
        let mut minor = 0;
        // SAFETY: the pointers are to live integers.
        check(unsafe { (call.nvrtcVersion)(&mut major, &mut minor) })?;
        let file = file_of(call.nvrtcVersion as _);
        Ok(Self { description: format!("NVRTC {major}.{minor} ({})", file.display()), call })
    }

    /// Machine code, and not PTX, which a driver refuses from a compiler newer than itself.
    fn compile(&self, capability: c_int, precision: Precision) -> Result<Vec<u8>> {
        let call = &self.call;
        let source = c_string(SOURCE);
        let options = [
            c_string(&format!("--gpu-architecture=sm_{capability}")),
            c_string(&format!("--define-macro=BF16={}", u8::from(precision == Precision::Bf16))),
        ];
        let pointers = options.each_ref().map(|option| option.as_ptr());
        let name = c"kernels.cu".as_ptr();
        let mut handle = Handle::NULL;
        // SAFETY: the strings end in NUL and outlive the program, which has no headers.
        check(unsafe {
            (call.nvrtcCreateProgram)(&mut handle, source.as_ptr(), name, 0, null(), null())
        })?;
        let program = Program { call, handle };
        // SAFETY: the program is live, and there are as many options as is said.
        let status = unsafe { (call.nvrtcCompileProgram)(handle, 2, pointers.as_ptr()) };
        if status == 0 {
            return program.result(call.nvrtcGetCUBINSize, call.nvrtcGetCUBIN);
        }
        let log = program.result(call.nvrtcGetProgramLogSize, call.nvrtcGetProgramLog)?;
        let log = CStr::from_bytes_until_nul(&log).unwrap_or_default().to_string_lossy();
        unavailable(
            format!("{} cannot compile for sm_{capability}: {}", self.description, log.trim_end()),
            "use a release of CUDA that supports this GPU, with libnvrtc-builtins beside libnvrtc",
        )
    }

    /// All kernels of this precision, by their names.
    pub fn load_kernels(
        &self,
        cuda: &Cuda,
        precision: Precision,
    ) -> Result<HashMap<&'static str, Handle>> {
        let image = self.compile(cuda.capability, precision)?;
        let mut module = Handle::NULL;
        // SAFETY: the image is a whole cubin, which the driver copies.
        cuda.check(unsafe { (cuda.call.cuModuleLoadData)(&mut module, image.as_ptr()) })?;

        let is_bf16 = precision == Precision::Bf16;
        let mut kernels = HashMap::new();
        for (&name, signature) in SIGNATURES.iter() {
            if signature.needs_bf16 && !is_bf16 {
                continue;
            }
            let symbol = c_string(&format!("{name}_{}", if is_bf16 { "bf16" } else { "f32" }));
            let mut kernel = Handle::NULL;
            let find = cuda.call.cuModuleGetFunction;
            // SAFETY: the name ends in NUL, and the module is never unloaded.
            cuda.check(unsafe { find(&mut kernel, module, symbol.as_ptr()) })?;
            kernels.insert(name, kernel);
        }
        Ok(kernels)
    }
}
