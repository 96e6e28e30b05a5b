//! Keeps the pool's threads from falling asleep between the short passes of a small model.
//!
//! An idle rayon thread sleeps after some microseconds, and waking it takes longer than such a pass.

use std::cell::Cell;
use std::time::{Duration, Instant};

use rayon::Yield;

/// After so long without work, a thread lets others have its core between attempts.
const POLITE_AFTER: Duration = Duration::from_micros(20);
/// After so long without work, it goes back to rayon, which puts it to sleep.
const GIVE_UP_AFTER: Duration = Duration::from_millis(1);

thread_local!(static IS_POLLING: Cell<bool> = const { Cell::new(false) });

/// Has the other threads of the current pool poll for work until they find none for a millisecond.
/// It returns at once. Call it at the start of a chain of passes.
pub fn wake_threads() {
    let caller = rayon::current_thread_index();
    if caller.is_none() || rayon::current_num_threads() == 1 {
        return;
    }
    rayon::spawn_broadcast(move |thread| {
        // A thread that polls finds the next call's job too.
        if Some(thread.index()) != caller && !IS_POLLING.replace(true) {
            poll_for_work();
            IS_POLLING.set(false);
        }
    });
    // The caller's own copy of the job would otherwise wait in its queue.
    rayon::yield_local();
}

fn poll_for_work() {
    let mut last_work = Instant::now();
    loop {
        if rayon::yield_now() == Some(Yield::Executed) {
            last_work = Instant::now();
            continue;
        }
        let idle = last_work.elapsed();
        if idle > GIVE_UP_AFTER {
            return;
        } else if idle > POLITE_AFTER {
            std::thread::yield_now();
        } else {
            std::hint::spin_loop();
        }
    }
}

#[test]
fn work_goes_on_while_threads_poll_and_they_stop_by_themselves() {
    use rayon::prelude::*;

    let pool = rayon::ThreadPoolBuilder::new().num_threads(3).build().unwrap();
    for _ in 0..100 {
        let sum = pool.install(|| {
            wake_threads();
            (0..1000).into_par_iter().sum::<u32>()
        });
        assert_eq!(sum, 499_500);
    }
    // Asking is work too, so it must be rarer than the time after which they give up.
    let have_stopped = || {
        std::thread::sleep(20 * GIVE_UP_AFTER);
        pool.broadcast(|_| IS_POLLING.get()) == [false; 3]
    };
    assert!((0..500).any(|_| have_stopped()));
}
