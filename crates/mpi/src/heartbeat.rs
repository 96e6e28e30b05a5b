//! Signs of life, which each process sends to the next from a thread of its own.
//!
//! MPI itself waits for ever for a process that has been stopped or cut off. The beats go on while
//! a process computes or waits, so silence means one of those two.

use std::ffi::c_int;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::World;
use crate::abi::{Api, Flavour, Status};

/// No other message goes from one process to just one other.
const TAG: c_int = 1;
static BEAT: u8 = 0;
/// The last message. MPI may end only when every message has been received.
static GOODBYE: u8 = 1;
const GOODBYE_INTERVAL: Duration = Duration::from_millis(1);

pub(crate) struct Heartbeat {
    stop: Sender<()>,
    thread: JoinHandle<()>,
}

// Its one use, `stop`, consumes it, so a panic cannot leave it half changed.
impl UnwindSafe for Heartbeat {}
impl RefUnwindSafe for Heartbeat {}

impl Heartbeat {
    /// MPI must allow calls from several threads at once.
    pub fn start(world: &World, interval: Duration, on_beat: impl Fn() + Send + 'static) -> Self {
        let flavour = world.flavour;
        let next = ((world.index + 1) % world.count) as c_int;
        let previous = world.previous() as c_int;
        let (stop, stopped) = mpsc::channel();
        let thread = thread::spawn(move || match flavour {
            Flavour::OpenMpi(api) => {
                Ring::new(api, next, previous).run(interval, &stopped, on_beat)
            }
            Flavour::Mpich(api) => Ring::new(api, next, previous).run(interval, &stopped, on_beat),
        });
        Self { stop, thread }
    }

    pub fn stop(self) {
        drop(self.stop);
        self.thread.join().expect("an MPI call failed");
    }
}

/// This process's place between its two neighbours. None of its calls waits for them.
struct Ring<H> {
    api: Api<H>,
    next: c_int,
    previous: c_int,
    /// The request of a message that has not yet left.
    sending: Option<H>,
    has_heard_goodbye: bool,
}

impl<H: Copy> Ring<H> {
    fn new(api: Api<H>, next: c_int, previous: c_int) -> Self {
        Self { api, next, previous, sending: None, has_heard_goodbye: false }
    }

    fn run(mut self, interval: Duration, stopped: &Receiver<()>, on_beat: impl Fn()) {
        loop {
            self.try_to_send(&BEAT);
            self.listen(&on_beat);
            if stopped.recv_timeout(interval) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
        let mut has_said_goodbye = false;
        while !(has_said_goodbye && self.has_heard_goodbye && self.is_free_to_send()) {
            has_said_goodbye = has_said_goodbye || self.try_to_send(&GOODBYE);
            self.listen(&on_beat);
            thread::sleep(GOODBYE_INTERVAL);
        }
    }

    fn is_free_to_send(&mut self) -> bool {
        let Some(request) = &mut self.sending else { return true };
        let mut has_left = 0;
        // SAFETY: the request is active, and the other pointers are to live values that are large enough.
        let status = unsafe { (self.api.test)(request, &mut has_left, &mut Status::default()) };
        assert_eq!(status, 0, "an MPI call failed");
        if has_left != 0 {
            self.sending = None;
        }
        self.sending.is_none()
    }

    /// Returns false if the message before has not yet left.
    fn try_to_send(&mut self, message: &'static u8) -> bool {
        if !self.is_free_to_send() {
            return false;
        }
        let Api { start_send, byte, world, .. } = self.api;
        // MPI overwrites this, and a request has the type of any other handle.
        let request = self.sending.insert(world);
        let message = std::ptr::from_ref(message).cast();
        // SAFETY: the message is one byte that lives for ever, and the request is a live handle.
        let status = unsafe { start_send(message, 1, byte, self.next, TAG, world, request) };
        assert_eq!(status, 0, "an MPI call failed");
        true
    }

    fn listen(&mut self, on_beat: impl Fn()) {
        let Api { probe, receive, byte, world, .. } = self.api;
        let mut details = Status::default();
        loop {
            let mut has_come = 0;
            // SAFETY: the pointers are to live values that are large enough.
            let status = unsafe { probe(self.previous, TAG, world, &mut has_come, &mut details) };
            assert_eq!(status, 0, "an MPI call failed");
            if has_come == 0 {
                return;
            }
            let mut message = 0_u8;
            let target = (&raw mut message).cast();
            // SAFETY: as above. The message has one byte, and no other thread receives its tag.
            let status =
                unsafe { receive(target, 1, byte, self.previous, TAG, world, &mut details) };
            assert_eq!(status, 0, "an MPI call failed");
            self.has_heard_goodbye |= message == GOODBYE;
            on_beat();
        }
    }
}
