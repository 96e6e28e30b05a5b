//! One of NVIDIA's shared libraries, and the functions that are taken from it.

use std::ffi::{CStr, OsStr, c_void};
use std::mem::{ManuallyDrop, MaybeUninit};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::{Error, Result};

const REMEDY: &str = "install it, or add its folder to LD_LIBRARY_PATH";

/// It is never unloaded, since NVIDIA's libraries start threads.
pub(super) struct Library {
    name: PathBuf,
    handle: ManuallyDrop<libloading::Library>,
}

impl Library {
    /// A name without a folder is looked for as the system does, in `LD_LIBRARY_PATH` first.
    pub fn open(title: &str, name: impl AsRef<Path>) -> Result<Self> {
        let name = name.as_ref().to_owned();
        // SAFETY: this runs the initialisers of NVIDIA's library, which ask nothing of the process.
        match unsafe { libloading::Library::new(&name) } {
            Ok(handle) => Ok(Self { name, handle: ManuallyDrop::new(handle) }),
            Err(error) => {
                let reason = std::error::Error::source(&error).unwrap_or(&error);
                let cause = format!("{title} ({}) cannot be loaded: {reason}", name.display());
                Err(Error::Unavailable { cause, remedy: REMEDY })
            }
        }
    }

    /// # Safety
    /// `F` must be the function's type in NVIDIA's header.
    pub unsafe fn function<F: Copy>(&self, name: &str) -> Result<F> {
        // SAFETY: the caller vouches for the type, and the library is never unloaded.
        match unsafe { self.handle.get::<F>(name) } {
            Ok(function) => Ok(*function),
            Err(_) => Err(Error::Unavailable {
                cause: format!("{} lacks the function {name}", self.name.display()),
                remedy: "install a newer release of it",
            }),
        }
    }
}

/// The file from which a function was loaded.
pub(super) fn file_of(function: *const c_void) -> PathBuf {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: dladdr only compares the address, and fills `found` unless it returns 0. The name is
    // a C string that lives as long as the library, which is never unloaded.
    unsafe {
        if libc::dladdr(function, found.as_mut_ptr()) == 0 {
            return PathBuf::new();
        }
        OsStr::from_bytes(CStr::from_ptr(found.assume_init().dli_fname).to_bytes()).into()
    }
}

/// Declares a table of functions as NVIDIA's header has them, and `load`, which finds them all at
/// once. A status is a plain integer, since a newer library may return one that we do not know.
macro_rules! functions {
    ($table:ident { $(fn $name:ident($($parameter:ty),* $(,)?) -> $returned:ty;)* }) => {
        #[allow(non_snake_case)]
        pub(super) struct $table {
            $(pub $name: unsafe extern "C" fn($($parameter),*) -> $returned,)*
        }

        impl $table {
            fn load(library: &$crate::nvidia::library::Library) -> $crate::Result<Self> {
                // SAFETY: each type is that of the header. The emulator is compiled against those
                // headers, and the tests call every function of it.
                unsafe { Ok(Self { $($name: library.function(stringify!($name))?,)* }) }
            }
        }
    };
}
pub(super) use functions;
