//! The few MPI calls that training needs, from whichever library the launcher belongs to.
//!
//! [`Launch`] tells whether a launcher started this process, and [`World`] then joins the others.
//! Nothing of MPI is needed to build the crate.

#![allow(unsafe_code)]
#![deny(missing_docs)]

mod abi;
mod heartbeat;
mod launch;
mod search;

use std::ffi::c_int;
use std::ptr::{null, null_mut, without_provenance};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytemuck::Pod;

use self::abi::{Flavour, Source, Started, Target};
use self::heartbeat::Heartbeat;
pub use self::launch::{ALONE_VARIABLE, Launch, launched_processes};

/// Makes a call with the functions of whichever interface the library has.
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
    /// This process's rank, from 0.
    pub index: usize,
    /// The number of processes.
    pub count: usize,
}

/// The consecutive parts of a message, in bytes.
struct Parts {
    sizes: Vec<c_int>,
    starts: Vec<c_int>,
}

impl Parts {
    /// From each part's number of elements.
    fn of<T>(lengths: &[usize]) -> Result<Self, String> {
        const TOO_LARGE: &str = "a message between ranks exceeds 2 GiB";
        let mut parts = Self { sizes: Vec::new(), starts: Vec::new() };
        let mut end: c_int = 0;
        for length in lengths {
            let size = c_int::try_from(length.saturating_mul(size_of::<T>())).or(Err(TOO_LARGE))?;
            parts.sizes.push(size);
            parts.starts.push(end);
            end = end.checked_add(size).ok_or(TOO_LARGE)?;
        }
        Ok(parts)
    }
}

/// An empty slice of bytes has the address 1, which to Open MPI means `MPI_IN_PLACE`.
fn source<T>(values: &[T]) -> Source {
    if values.is_empty() { null() } else { values.as_ptr().cast() }
}

fn target<T>(values: &mut [T]) -> Target {
    if values.is_empty() { null_mut() } else { values.as_mut_ptr().cast() }
}

impl World {
    /// Loads MPI and starts it. That works only once in a process.
    pub fn join() -> Result<Self, String> {
        static JOINED: AtomicBool = AtomicBool::new(false);
        if JOINED.swap(true, Ordering::SeqCst) {
            return Err("MPI was started before".to_owned());
        }
        let library = &*Box::leak(Box::new(search::load()?));
        // SAFETY: the search found an MPI, the leak keeps it loaded, and `JOINED` shows that it
        // has not been started.
        let Started { flavour, index, count, allows_threads } = unsafe { abi::start(library)? };
        Ok(Self { flavour, allows_threads, heartbeat: None, index, count })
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
        let Parts { sizes, starts } = Parts::of::<T>(lengths)?;
        let mut all = vec![T::zeroed(); lengths.iter().sum()];
        // SAFETY: both arrays have an entry for each process, and describe exactly the bytes of `all`,
        // any value of which is a valid `T`. MPI fails rather than write more than a size.
        with_api!(self, |api| unsafe {
            (api.all_gather)(
                source(own),
                sizes[self.index],
                api.byte,
                target(&mut all),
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
        let outgoing = Parts::of::<T>(sent)?;
        let incoming = Parts::of::<T>(received)?;
        let mut all = vec![T::zeroed(); received.iter().sum()];
        // SAFETY: as in `gather`, and the first two arrays describe exactly the bytes of `values`.
        with_api!(self, |api| unsafe {
            (api.all_to_all)(
                source(values),
                outgoing.sizes.as_ptr(),
                outgoing.starts.as_ptr(),
                api.byte,
                target(&mut all),
                incoming.sizes.as_ptr(),
                incoming.starts.as_ptr(),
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
