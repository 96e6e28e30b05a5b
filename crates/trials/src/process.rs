//! Runs a command so that none of its processes outlives the attempt, or the supervisor.

use std::fs::{self, File};
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::sleep;
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::MARK_VARIABLE;
use crate::exit::Exit;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Between SIGTERM and SIGKILL, so that `mpirun` and `srun` can stop their remote ranks.
const GRACE: Duration = Duration::from_secs(5);

/// Leads the process group. Its input ends when the supervisor does, even by SIGKILL.
const WATCHDOG: &str = r#"trap '' HUP INT TERM
read -r _
kill -TERM 0
sleep 2
for file in $(grep -lszx "$0" /proc/[0-9]*/environ); do
    file=${file%/*}
    kill -KILL "${file##*/}"
done
kill -KILL 0"#;

pub(crate) struct Supervision<'a> {
    pub mark: &'a str,
    pub time_limit_seconds: Option<f64>,
    /// The process is silent while this file does not grow.
    pub silence_limit_seconds: Option<(f64, &'a File)>,
    pub interrupt: &'a AtomicBool,
}

struct Group<'a> {
    watchdog: Child,
    mark: &'a str,
}

impl Group<'_> {
    fn signal(&self, signal: Signal) {
        // It fails only if nobody is left to signal.
        let _ = kill_process_group(Pid::from_child(&self.watchdog), signal);
    }
}

impl Drop for Group<'_> {
    fn drop(&mut self) {
        self.signal(Signal::KILL);
        kill_marked(self.mark);
        let _ = self.watchdog.wait();
    }
}

impl Supervision<'_> {
    pub fn run(&self, mut command: Command) -> io::Result<Exit> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, &format!("{MARK_VARIABLE}={}", self.mark)])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let (group, kills_before) = (Group { watchdog, mark: self.mark }, memory_kills());
        command.env(MARK_VARIABLE, self.mark).stdin(Stdio::null());
        let mut child = command.process_group(group.watchdog.id() as i32).spawn()?;
        let (started, mut heard, mut length) = (Instant::now(), Instant::now(), 0);
        let exceeds = |since: Instant, limit: f64| since.elapsed().as_secs_f64() > limit;
        let cause = loop {
            let status = child.try_wait()?;
            // A scheduler signals both of us at once; the child's death is then not its fault.
            if self.interrupt.load(Ordering::Relaxed)
                && status.is_none_or(|status| !status.success())
            {
                break Exit::Interrupted;
            }
            if let Some(status) = status {
                // A `tee` that the script left behind may still be writing the log's end.
                wait_until(GRACE / 5, || marked(self.mark).is_empty());
                return Ok(Exit::of(status, memory_kills() > kills_before));
            }
            if self.time_limit_seconds.is_some_and(|limit| exceeds(started, limit)) {
                break Exit::TimeLimit;
            }
            if let Some((limit, log)) = self.silence_limit_seconds {
                let now = log.metadata()?.len();
                if std::mem::replace(&mut length, now) != now {
                    heard = Instant::now();
                } else if exceeds(heard, limit) {
                    break Exit::SilenceLimit;
                }
            }
            sleep(POLL_INTERVAL);
        };
        group.signal(Signal::TERM);
        wait_until(GRACE, || !matches!(child.try_wait(), Ok(None)) && marked(self.mark).is_empty());
        drop(group);
        child.kill().and_then(|()| child.wait()).map(|_| cause)
    }
}

fn wait_until(patience: Duration, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() && start.elapsed() < patience {
        sleep(POLL_INTERVAL);
    }
}

/// The attempt's living processes, those that left its group included. None are found without /proc.
fn marked(mark: &str) -> Vec<Pid> {
    let variable = format!("{MARK_VARIABLE}={mark}");
    let has_mark = |entry: fs::DirEntry| {
        let pid = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?)?;
        let environment = fs::read(entry.path().join("environ")).ok()?;
        environment
            .split(|&byte| byte == 0)
            .any(|found| found == variable.as_bytes())
            .then_some(pid)
    };
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(has_mark).collect()
}

/// Ends what an earlier supervisor left of an attempt, whose process group is no longer known.
pub(crate) fn kill_leftovers(mark: &str) {
    kill_marked(mark);
    // A process shows no environment while it is in the middle of `exec`.
    sleep(POLL_INTERVAL);
    kill_marked(mark);
}

fn kill_marked(mark: &str) {
    wait_until(GRACE, || {
        let living = marked(mark);
        living.iter().for_each(|&pid| _ = kill_process(pid, Signal::KILL));
        living.is_empty()
    });
}

/// How many processes the kernel has killed for memory, under a cgroup's limit too.
fn memory_kills() -> Option<u64> {
    let counters = fs::read_to_string("/proc/vmstat").ok()?;
    counters.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
