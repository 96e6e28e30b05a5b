//! The few MPI calls that training needs, from whichever library the launcher belongs to.
//!
//! MPI has two binary interfaces. Open MPI's handles are the addresses of its globals; those of MPICH,
//! and of Intel's and Cray's libraries, are fixed integers. Both end the job if a call fails.

mod heartbeat;
mod launch;
mod search;

use std::ffi::{c_int, c_void};
use std::ptr::{null, null_mut, without_provenance};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytemuck::Pod;
use libloading::os::unix::Library;

use self::heartbeat::Heartbeat;
pub use self::launch::{ALONE_VARIABLE, Launch, launched_processes};

const THREAD_SERIALIZED: c_int = 2;
const THREAD_MULTIPLE: c_int = 3;

type Source = *const c_void;
type Target = *mut c_void;
type Counts = *const c_int;
/// Room for an `MPI_Status`, which has 24 bytes in Open MPI and 20 in MPICH.
type Status = [u64; 8];

/// `H` is the type of a handle.
#[derive(Clone, Copy)]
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
    start_send: unsafe extern "C" fn(Source, c_int, H, c_int, c_int, H, *mut H) -> c_int,
    test: unsafe extern "C" fn(*mut H, *mut c_int, *mut Status) -> c_int,
    probe: unsafe extern "C" fn(c_int, c_int, H, *mut c_int, *mut Status) -> c_int,
    receive: unsafe extern "C" fn(Target, c_int, H, c_int, c_int, H, *mut Status) -> c_int,
    finalize: unsafe extern "C" fn() -> c_int,
}

/// What MPI says once it has started.
struct Started {
    index: c_int,
    count: c_int,
    thread_level: c_int,
}

#[derive(Clone, Copy)]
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
    allows_threads: bool,
    heartbeat: Option<Heartbeat>,
    pub index: usize,
    pub count: usize,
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

impl<H: Copy> Api<H> {
    /// Starts MPI, and also returns this process's rank and the number of all.
    ///
    /// # Safety
    /// The library must be an MPI with these handles, and not yet started.
    unsafe fn start(
        library: &Library,
        [world, byte, float, add]: [H; 4],
        in_place: usize,
    ) -> Result<(Self, Started), String> {
        type Init = unsafe extern "C" fn(*mut c_int, *mut c_void, c_int, *mut c_int) -> c_int;
        type Query<H> = unsafe extern "C" fn(H, *mut c_int) -> c_int;
        let mut level = 0;
        let mut index = 0;
        let mut count = 0;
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
                start_send: symbol(library, "MPI_Isend")?,
                test: symbol(library, "MPI_Test")?,
                probe: symbol(library, "MPI_Iprobe")?,
                receive: symbol(library, "MPI_Recv")?,
                finalize: symbol(library, "MPI_Finalize")?,
            };
            let started = symbol::<Init>(library, "MPI_Init_thread")?(
                null_mut(),
                null_mut(),
                THREAD_MULTIPLE,
                &raw mut level,
            ) == 0
                && level >= THREAD_SERIALIZED
                && symbol::<Query<H>>(library, "MPI_Comm_rank")?(world, &raw mut index) == 0
                && symbol::<Query<H>>(library, "MPI_Comm_size")?(world, &raw mut count) == 0;
            if started {
                Ok((api, Started { index, count, thread_level: level }))
            } else {
                Err("MPI did not start with support for threads".to_owned())
            }
        }
    }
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
        let library = &*Box::leak(Box::new(search::load()?));
        // SAFETY: each flavour is told by a symbol that only it has, and gets the handles of its mpi.h.
        // `JOINED` shows that MPI has not been started.
        let (flavour, started) = unsafe {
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
        Ok(Self {
            flavour,
            allows_threads: started.thread_level >= THREAD_MULTIPLE,
            heartbeat: None,
            index: started.index as usize,
            count: started.count as usize,
        })
    }

    /// The process whose heartbeat this one hears.
    pub fn previous(&self) -> usize {
        (self.index + self.count - 1) % self.count
    }

    /// From now on sends a sign of life to the next process at this interval, and calls `on_beat`
    /// for each that comes from the previous one. All processes must call it, once.
    ///
    /// It returns false, and does nothing, unless the MPI of every process allows a thread for it.
    pub fn start_heartbeat(
        &mut self,
        interval: Duration,
        on_beat: impl Fn() + Send + 'static,
    ) -> bool {
        let mut refusals = [f32::from(!self.allows_threads)];
        self.sum(&mut refusals);
        if refusals[0] == 0.0 && self.heartbeat.is_none() {
            self.heartbeat = Some(Heartbeat::start(self, interval, on_beat));
        }
        self.heartbeat.is_some()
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

    /// Ends MPI, once the previous process has come to do so too.
    pub fn leave(mut self) {
        if let Some(heartbeat) = self.heartbeat.take() {
            heartbeat.stop();
        }
        // SAFETY: it consumes the only `World`, and the heartbeat has ended, so no call can follow.
        with_api!(self, |api| unsafe { (api.finalize)() });
    }
}
