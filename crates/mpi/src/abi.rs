//! MPI's two binary interfaces, and the start of either.
//!
//! Open MPI's handles are the addresses of its globals. Those of MPICH, and of Intel's and Cray's
//! libraries, are fixed integers. Both end the job if a call fails.

use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use libloading::os::unix::Library;

const THREAD_SERIALIZED: c_int = 2;
const THREAD_MULTIPLE: c_int = 3;

pub(crate) type Source = *const c_void;
pub(crate) type Target = *mut c_void;
type Counts = *const c_int;
/// Room for an `MPI_Status`, which has 24 bytes in Open MPI and 20 in MPICH.
pub(crate) type Status = [u64; 8];

/// The constants of one interface, from its `mpi.h`. `H` is the type of a handle.
struct Constants<H> {
    world: H,
    byte: H,
    float: H,
    add: H,
    in_place: usize,
}

/// The constants and functions of a library that has been started.
#[derive(Clone, Copy)]
pub(crate) struct Api<H> {
    pub world: H,
    pub byte: H,
    pub float: H,
    pub add: H,
    pub in_place: usize,
    pub all_reduce: unsafe extern "C" fn(Source, Target, c_int, H, H, H) -> c_int,
    pub reduce_scatter: unsafe extern "C" fn(Source, Target, c_int, H, H, H) -> c_int,
    pub all_gather: unsafe extern "C" fn(Source, c_int, H, Target, Counts, Counts, H, H) -> c_int,
    pub all_to_all:
        unsafe extern "C" fn(Source, Counts, Counts, H, Target, Counts, Counts, H, H) -> c_int,
    pub start_send: unsafe extern "C" fn(Source, c_int, H, c_int, c_int, H, *mut H) -> c_int,
    pub test: unsafe extern "C" fn(*mut H, *mut c_int, *mut Status) -> c_int,
    pub probe: unsafe extern "C" fn(c_int, c_int, H, *mut c_int, *mut Status) -> c_int,
    pub receive: unsafe extern "C" fn(Target, c_int, H, c_int, c_int, H, *mut Status) -> c_int,
    pub finalize: unsafe extern "C" fn() -> c_int,
}

#[derive(Clone, Copy)]
pub(crate) enum Flavour {
    OpenMpi(Api<*mut c_void>),
    Mpich(Api<c_int>),
}

// SAFETY: the handles are constants, and MPI was started to allow calls from any one thread at a
// time. Every call takes `&mut self` of the only `World` that there is, except for the heartbeat's,
// which is started only if MPI allows calls from several threads at once.
unsafe impl Send for Flavour {}

/// # Safety
/// `T` must be the symbol's type: a function pointer, or a pointer to a global.
unsafe fn symbol<T: Copy>(library: &Library, name: &str) -> Result<T, String> {
    // SAFETY: the caller's promise. The library is never unloaded, so the copy stays valid.
    unsafe { library.get::<T>(name) }
        .map(|found| *found)
        .map_err(|_| format!("the MPI library lacks {name}"))
}

/// What MPI says once it has started.
pub(crate) struct Started {
    pub flavour: Flavour,
    pub index: usize,
    pub count: usize,
    /// Whether several threads may call it at once.
    pub allows_threads: bool,
}

/// Finds out which interface a library has, and starts it.
///
/// # Safety
/// The library must be an MPI that has not been started, and must never be unloaded.
pub(crate) unsafe fn start(library: &Library) -> Result<Started, String> {
    // SAFETY: every symbol is taken as an address, and nothing is read through it here.
    let address_of = |name| unsafe { symbol::<*mut c_void>(library, name) };
    if let Ok(world) = address_of("ompi_mpi_comm_world") {
        let constants = Constants {
            world,
            byte: address_of("ompi_mpi_byte")?,
            float: address_of("ompi_mpi_float")?,
            add: address_of("ompi_mpi_op_sum")?,
            in_place: 1,
        };
        // SAFETY: only Open MPI has those symbols. The rest is the caller's promise.
        return unsafe { start_with(library, constants, Flavour::OpenMpi) };
    }
    if address_of("MPIR_Dup_fn").is_err() {
        return Err("the library is neither Open MPI nor of MPICH's family".to_owned());
    }
    let constants = Constants {
        world: 0x4400_0000,
        byte: 0x4c00_010d,
        float: 0x4c00_040a,
        add: 0x5800_0003,
        in_place: usize::MAX,
    };
    // SAFETY: only MPICH's family has that symbol. The rest is the caller's promise.
    unsafe { start_with(library, constants, Flavour::Mpich) }
}

/// # Safety
/// The library must be an MPI with these constants, and not yet started.
unsafe fn start_with<H: Copy>(
    library: &Library,
    constants: Constants<H>,
    flavour_of: fn(Api<H>) -> Flavour,
) -> Result<Started, String> {
    type Init = unsafe extern "C" fn(*mut c_int, *mut c_void, c_int, *mut c_int) -> c_int;
    type Query<H> = unsafe extern "C" fn(H, *mut c_int) -> c_int;
    let Constants { world, byte, float, add, in_place } = constants;
    // SAFETY: the types are the standard's signatures, with `H` for handles. MPI allows null for
    // the program's arguments, and the other pointers are to live integers.
    unsafe {
        let api = Api {
            world,
            byte,
            float,
            add,
            in_place,
            all_reduce: symbol(library, "MPI_Allreduce")?,
            reduce_scatter: symbol(library, "MPI_Reduce_scatter_block")?,
            all_gather: symbol(library, "MPI_Allgatherv")?,
            all_to_all: symbol(library, "MPI_Alltoallv")?,
            start_send: symbol(library, "MPI_Isend")?,
            test: symbol(library, "MPI_Test")?,
            probe: symbol(library, "MPI_Iprobe")?,
            receive: symbol(library, "MPI_Recv")?,
            finalize: symbol(library, "MPI_Finalize")?,
        };
        let init: Init = symbol(library, "MPI_Init_thread")?;
        let get_rank: Query<H> = symbol(library, "MPI_Comm_rank")?;
        let get_size: Query<H> = symbol(library, "MPI_Comm_size")?;

        let mut thread_level = 0;
        let mut index = 0;
        let mut count = 0;
        let has_started = init(null_mut(), null_mut(), THREAD_MULTIPLE, &raw mut thread_level) == 0
            && thread_level >= THREAD_SERIALIZED
            && get_rank(world, &raw mut index) == 0
            && get_size(world, &raw mut count) == 0;
        if !has_started {
            return Err("MPI did not start with support for threads".to_owned());
        }
        Ok(Started {
            flavour: flavour_of(api),
            index: index as usize,
            count: count as usize,
            allows_threads: thread_level >= THREAD_MULTIPLE,
        })
    }
}
