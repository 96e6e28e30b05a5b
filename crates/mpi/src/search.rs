//! Finds the MPI library that belongs to the launcher.

use std::env;
use std::error::Error;
use std::path::PathBuf;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

const LIBRARY_VARIABLE: &str = "TRAINMARK_MPI_LIBRARY";
const OPEN_MPI_FILES: &[&str] = &["libmpi.so.40", "libmpi.40.dylib"];
/// MPICH's and Intel's, Debian's, and Cray's for each of its compilers.
const MPICH_FILES: &[&str] = &[
    "libmpi.so.12",
    "libmpich.so.12",
    "libmpi_cray.so.12",
    "libmpi_gnu.so.12",
    "libmpi_intel.so.12",
    "libmpi_nvidia.so.12",
    "libmpi.12.dylib",
];
/// The last resort, as for a release that is newer than these lists.
const OTHER_FILES: &[&str] = &["libmpi.so", "libmpi_abi.so.1"];

fn is_set(variable: &str) -> bool {
    env::var_os(variable).is_some()
}

/// The names of the libraries that can talk to the launcher, the likeliest first.
fn file_names() -> Vec<&'static str> {
    if is_set("OMPI_COMM_WORLD_SIZE") {
        [OPEN_MPI_FILES, OTHER_FILES].concat()
    } else if is_set("PMI_SIZE") && !is_set("SLURM_STEP_ID") {
        [MPICH_FILES, OTHER_FILES].concat()
    } else if is_set("PMI_SIZE") || is_set("PALS_RANKID") {
        [MPICH_FILES, OPEN_MPI_FILES, OTHER_FILES].concat()
    } else {
        [OPEN_MPI_FILES, MPICH_FILES, OTHER_FILES].concat()
    }
}

/// A library beside the launcher or `mpirun` comes before the system's, which may be of another
/// installation.
fn candidates() -> Vec<PathBuf> {
    if let Some(named) = env::var_os(LIBRARY_VARIABLE) {
        return vec![named.into()];
    }
    let mut program_folders = Vec::new();
    if let Ok(parent) =
        std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id()))
    {
        program_folders.extend(parent.parent().map(PathBuf::from));
    }
    let path = env::var_os("PATH").unwrap_or_default();
    program_folders.extend(env::split_paths(&path).find(|folder| folder.join("mpirun").exists()));

    let names = file_names();
    let mut candidates = Vec::new();
    for folder in &program_folders {
        for name in &names {
            let files = ["../lib", "../lib64"].map(|libraries| folder.join(libraries).join(name));
            candidates.extend(files.into_iter().filter(|file| file.exists()));
        }
    }
    candidates.extend(names.iter().map(PathBuf::from));
    candidates
}

/// The first candidate that loads. Otherwise the error gives the system's reason for each.
pub(crate) fn load() -> Result<Library, String> {
    let mut message = format!("no MPI library could be loaded; {LIBRARY_VARIABLE} names one");
    for path in candidates() {
        // SAFETY: loading runs the initialisers of an MPI library, which is what launching under MPI
        // asks for. Open MPI's plug-ins need its symbols to be global.
        match unsafe { Library::open(Some(&path), RTLD_NOW | RTLD_GLOBAL) } {
            Ok(library) => return Ok(library),
            Err(error) => message += &format!("; {}", error.source().unwrap_or(&error)),
        }
    }
    Err(message)
}
