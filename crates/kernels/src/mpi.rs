//! The few MPI calls that training needs, from whichever library the launcher belongs to.
//!
//! MPI has two binary interfaces. Open MPI's handles are the addresses of its globals; those of MPICH,
//! and of Intel's and Cray's libraries, are fixed integers. Both end the job if a call fails.

use std::env;
use std::ffi::{c_int, c_void};
use std::path::PathBuf;
use std::ptr::{null, null_mut, without_provenance};
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::Pod;
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

const LIBRARY_VARIABLE: &str = "TRAINMARK_MPI_LIBRARY";
const OPEN_MPI_FILES: &[&str] = &["libmpi.so.40", "libmpi.40.dylib"];
const MPICH_FILES: &[&str] = &["libmpi.so.12", "libmpich.so.12", "libmpi.12.dylib"];
/// Where Open MPI's launcher, MPICH's and `srun` state the number of processes.
const SIZE_VARIABLES: [&str; 3] = ["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"];
const THREAD_SERIALIZED: c_int = 2;

type Source = *const c_void;
type Target = *mut c_void;
type Counts = *const c_int;

/// How many processes a launcher says that it started.
pub fn launched_processes() -> usize {
    SIZE_VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse().ok()).unwrap_or(1)
}

/// `H` is the type of a handle.
struct Api<H> {
    world: H,
    byte: H,
    float: H,
    add: H,
    in_place: usize,
    all_reduce: unsafe extern "C" fn(Source, Target, c_int, H, H, H) -> c_int,
    reduce_scatter: unsafe extern "C" fn(Source, Target, c_int, H, H, H) -> c_int,
    all_gather: unsafe extern "C" fn(Source, c_int, H, Target, Counts, Counts, H, H) -> c_int,
    all_to_all:
        unsafe extern "C" fn(Source, Counts, Counts, H, Target, Counts, Counts, H, H) -> c_int,
    finalize: unsafe extern "C" fn() -> c_int,
}

enum Flavour {
    OpenMpi(Api<*mut c_void>),
    Mpich(Api<c_int>),
}

macro_rules! with_api {
    ($world:expr, |$api:ident| $call:expr) => {{
        let status = match &$world.flavour {
            Flavour::OpenMpi($api) => $call,
            Flavour::Mpich($api) => $call,
        };
        assert_eq!(status, 0, "an MPI call failed");
    }};
}

/// `MPI_COMM_WORLD`. Every process must make the same calls in the same order.
pub struct World {
    flavour: Flavour,
    pub index: usize,
    pub count: usize,
}

// SAFETY: the handles are constants, MPI was started to allow calls from any one thread at a time,
// and every call takes `&mut self` of the only `World` that there is.
unsafe impl Send for World {}

/// # Safety
/// `T` must be the symbol's type: a function pointer, or a pointer to a global.
unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T, String> {
    // SAFETY: the caller's promise. The library is never unloaded, so the copy stays valid.
    unsafe { library.get::<T>(name) }
        .map(|found| *found)
        .map_err(|_| format!("the MPI library lacks {name}"))
}

impl<H: Copy> Api<H> {
    /// Starts MPI, and also returns this process's rank and the number of all.
    ///
    /// # Safety
    /// The library must be an MPI with these handles, and not yet started.
    unsafe fn start(
        library: &Library,
        [world, byte, float, add]: [H; 4],
        in_place: usize,
    ) -> Result<(Self, [c_int; 2]), String> {
        type Init = unsafe extern "C" fn(*mut c_int, *mut c_void, c_int, *mut c_int) -> c_int;
        type Query<H> = unsafe extern "C" fn(H, *mut c_int) -> c_int;
        let (mut level, mut index, mut count) = (0, 0, 0);
        // SAFETY: the types are the standard's signatures, with `H` for handles. MPI allows null for
        // the program's arguments, and the other pointers are to live integers.
        unsafe {
            let api = Self {
                world,
                byte,
                float,
                add,
                in_place,
                all_reduce: symbol(library, "MPI_Allreduce")?,
                reduce_scatter: symbol(library, "MPI_Reduce_scatter_block")?,
                all_gather: symbol(library, "MPI_Allgatherv")?,
                all_to_all: symbol(library, "MPI_Alltoallv")?,
                finalize: symbol(library, "MPI_Finalize")?,
            };
            let started = symbol::<Init>(library, "MPI_Init_thread")?(
                null_mut(),
                null_mut(),
                THREAD_SERIALIZED,
                &raw mut level,
            ) == 0
                && level >= THREAD_SERIALIZED
                && symbol::<Query<H>>(library, "MPI_Comm_rank")?(world, &raw mut index) == 0
                && symbol::<Query<H>>(library, "MPI_Comm_size")?(world, &raw mut count) == 0;
            if started {
                Ok((api, [index, count]))
            } else {
                Err("MPI did not start with support for threads".to_owned())
            }
        }
    }
}

/// The library beside `mpirun` comes before the system's, which may be of another installation.
fn candidates() -> Vec<PathBuf> {
    if let Some(named) = env::var_os(LIBRARY_VARIABLE) {
        return vec![named.into()];
    }
    let files = match SIZE_VARIABLES.iter().position(|name| env::var_os(name).is_some()) {
        Some(0) => OPEN_MPI_FILES.to_vec(),
        Some(1) if env::var_os("SLURM_STEP_ID").is_none() => MPICH_FILES.to_vec(),
        _ => [OPEN_MPI_FILES, MPICH_FILES].concat(),
    };
    let parent =
        std::fs::read_link(format!("/proc/{}/exe", std::os::unix::process::parent_id())).ok();
    let on_path = env::split_paths(&env::var_os("PATH").unwrap_or_default())
        .find(|folder| folder.join("mpirun").exists());
    let programs = [parent.and_then(|program| Some(program.parent()?.to_owned())), on_path];
    let folders =
        programs.into_iter().flatten().map(|folder| folder.join("../lib")).chain([PathBuf::new()]);
    folders.flat_map(|folder| files.iter().map(move |file| folder.join(file))).collect()
}

/// The sizes of consecutive parts in bytes, and where each starts.
fn in_bytes<T>(lengths: &[usize]) -> Result<[Vec<c_int>; 2], String> {
    let total = lengths
        .iter()
        .try_fold(0_usize, |total, length| total.checked_add(length.checked_mul(size_of::<T>())?));
    total
        .filter(|&total| total <= c_int::MAX as usize)
        .ok_or("a message between ranks exceeds 2 GiB")?;
    let sizes = Vec::from_iter(lengths.iter().map(|length| (length * size_of::<T>()) as c_int));
    let starts =
        sizes.iter().scan(0, |next, size| Some(std::mem::replace(next, *next + size))).collect();
    Ok([sizes, starts])
}

/// An empty slice of bytes has the address 1, which to Open MPI means `MPI_IN_PLACE`.
fn source<T>(values: &[T]) -> Source {
    if values.is_empty() { null() } else { values.as_ptr().cast() }
}

fn target<T>(values: &mut [T]) -> Target {
    if values.is_empty() { null_mut() } else { values.as_mut_ptr().cast() }
}

impl World {
    /// Works once in a process.
    pub fn join() -> Result<Self, String> {
        static JOINED: AtomicBool = AtomicBool::new(false);
        if JOINED.swap(true, Ordering::SeqCst) {
            return Err("MPI was started before".to_owned());
        }
        // SAFETY: loading runs the initialisers of an MPI library, which is what launching under MPI asks
        // for. Open MPI's plug-ins need its symbols to be global.
        let open =
            |path: &PathBuf| unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) }.ok();
        let library = candidates().iter().find_map(open);
        let library = &*Box::leak(Box::new(
            library
                .ok_or(format!("no MPI library could be loaded; {LIBRARY_VARIABLE} names one"))?,
        ));
        // SAFETY: each flavour is told by a symbol that only it has, and gets the handles of its mpi.h.
        // `JOINED` shows that MPI has not been started.
        let (flavour, [index, count]) = unsafe {
            let global = |name| symbol::<*mut c_void>(library, name);
            if let Ok(world) = global("ompi_mpi_comm_world") {
                let handles = [
                    world,
                    global("ompi_mpi_byte")?,
                    global("ompi_mpi_float")?,
                    global("ompi_mpi_op_sum")?,
                ];
                Api::start(library, handles, 1)
                    .map(|(api, place)| (Flavour::OpenMpi(api), place))?
            } else {
                global("MPIR_Dup_fn")
                    .map_err(|_| "the library is neither Open MPI nor of MPICH's family")?;
                let handles = [0x4400_0000, 0x4c00_010d, 0x4c00_040a, 0x5800_0003];
                Api::start(library, handles, usize::MAX)
                    .map(|(api, place)| (Flavour::Mpich(api), place))?
            }
        };
        Ok(Self { flavour, index: index as usize, count: count as usize })
    }

    /// Replaces the values by their sums over all processes.
    pub fn sum(&mut self, values: &mut [f32]) {
        let count = c_int::try_from(values.len()).expect("a bucket's size");
        // SAFETY: the buffer holds `count` floats, and the call is done with it when it returns.
        with_api!(self, |api| unsafe {
            (api.all_reduce)(
                without_provenance(api.in_place),
                values.as_mut_ptr().cast(),
                count,
                api.float,
                api.add,
                api.world,
            )
        });
    }

    /// Sums `terms`, which has an equal part for each process, and keeps this process's part.
    pub fn reduce_scatter(&mut self, terms: &[f32], own_sums: &mut [f32]) {
        assert_eq!(terms.len(), self.count * own_sums.len());
        let count = c_int::try_from(own_sums.len()).expect("a bucket's size");
        // SAFETY: `terms` holds `count` floats for each process, and `own_sums` holds `count`. They
        // do not overlap, and the call is done with both when it returns.
        with_api!(self, |api| unsafe {
            let sums = target(own_sums);
            (api.reduce_scatter)(source(terms), sums, count, api.float, api.add, api.world)
        });
    }

    /// Every process's part, in the order of their ranks. `lengths` has each one's.
    pub fn gather<T: Pod>(&mut self, own: &[T], lengths: &[usize]) -> Result<Vec<T>, String> {
        assert_eq!((lengths.len(), lengths[self.index]), (self.count, own.len()));
        let [sizes, starts] = in_bytes::<T>(lengths)?;
        let mut all = vec![T::zeroed(); lengths.iter().sum()];
        // SAFETY: both arrays have an entry for each process, and describe exactly the bytes of `all`,
        // any value of which is a valid `T`. MPI fails rather than write more than a size.
        with_api!(self, |api| unsafe {
            let (own, all) = (source(own), target(&mut all));
            (api.all_gather)(
                own,
                sizes[self.index],
                api.byte,
                all,
                sizes.as_ptr(),
                starts.as_ptr(),
                api.byte,
                api.world,
            )
        });
        Ok(all)
    }

    /// Sends each process its part of `values`, and returns the parts that they sent here.
    pub fn exchange<T: Pod>(
        &mut self,
        values: &[T],
        sent: &[usize],
        received: &[usize],
    ) -> Result<Vec<T>, String> {
        assert_eq!(
            (sent.len(), received.len(), sent.iter().sum()),
            (self.count, self.count, values.len())
        );
        let (out, back) = (in_bytes::<T>(sent)?, in_bytes::<T>(received)?);
        let mut all = vec![T::zeroed(); received.iter().sum()];
        // SAFETY: as in `gather`, and the first two arrays describe exactly the bytes of `values`.
        with_api!(self, |api| unsafe {
            let (values, all) = (source(values), target(&mut all));
            (api.all_to_all)(
                values,
                out[0].as_ptr(),
                out[1].as_ptr(),
                api.byte,
                all,
                back[0].as_ptr(),
                back[1].as_ptr(),
                api.byte,
                api.world,
            )
        });
        Ok(all)
    }

    pub fn leave(self) {
        // SAFETY: it consumes the only `World`, so no call can follow.
        with_api!(self, |api| unsafe { (api.finalize)() });
    }
}
