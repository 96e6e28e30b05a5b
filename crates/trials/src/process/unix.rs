//! Supervision by a process group, a watchdog, and a mark in the environment.

use std::fs;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::Ordering;
use std::thread::sleep;
use std::time::{Duration, Instant};

use procfs_core::{FromRead, VmStat};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use trainmark_ledger::Exit;

use super::{Silence, Supervision};
use crate::MARK_VARIABLE;
use crate::exit::exit_of;

const POLL_INTERVAL: Duration = Duration::from_millis(20);
/// Between SIGTERM and SIGKILL, so that `mpirun` and `srun` can stop their remote ranks.
const GRACE: Duration = Duration::from_secs(5);
/// How long a `tee` that the trainer left behind may take to write the log's end.
const STRAGGLER_PATIENCE: Duration = Duration::from_secs(1);

/// A shell script that leads the process group. It waits on its input, which closes when the
/// supervisor dies, even by SIGKILL. Then it kills the group, and every process that has `$0` in its
/// environment.
const WATCHDOG: &str = r#"trap '' HUP INT TERM
read -r _
kill -TERM 0
sleep 2
for file in $(grep -lszx "$0" /proc/[0-9]*/environ); do
    file=${file%/*}
    kill -KILL "${file##*/}"
done
kill -KILL 0"#;

/// An attempt's process group. Dropping it kills what is left of the attempt.
struct Group<'a> {
    watchdog: Child,
    mark: &'a str,
}

impl<'a> Group<'a> {
    fn start(mark: &'a str) -> io::Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG, &format!("{MARK_VARIABLE}={mark}")])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        Ok(Self { watchdog, mark })
    }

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

/// Why the supervisor stopped waiting for a process.
enum Waited {
    Exited(ExitStatus),
    MustStop(Exit),
}

impl Supervision<'_> {
    pub fn run(&self, mut command: Command) -> io::Result<Exit> {
        let group = Group::start(self.mark)?;
        let kills_before = memory_kills();
        command.env(MARK_VARIABLE, self.mark).stdin(Stdio::null());
        let mut child = command.process_group(group.watchdog.id() as i32).spawn()?;
        let all_have_ended = || marked(self.mark).is_empty();
        match self.wait_for(&mut child)? {
            Waited::Exited(status) => {
                wait_until(STRAGGLER_PATIENCE, all_have_ended);
                Ok(exit_of(status, memory_kills() > kills_before))
            }
            Waited::MustStop(cause) => {
                group.signal(Signal::TERM);
                wait_until(GRACE, || {
                    let is_running = matches!(child.try_wait(), Ok(None));
                    !is_running && all_have_ended()
                });
                drop(group);
                child.kill()?;
                child.wait()?;
                Ok(cause)
            }
        }
    }

    fn wait_for(&self, child: &mut Child) -> io::Result<Waited> {
        let exceeds = |since: Instant, limit: f64| since.elapsed().as_secs_f64() > limit;
        let started = Instant::now();
        let mut last_heard = started;
        let mut log_bytes = 0;
        loop {
            let status = child.try_wait()?;
            // A scheduler signals both of us at once; the child's death is then not its fault.
            let has_succeeded = status.is_some_and(|status| status.success());
            if self.interrupt.load(Ordering::Relaxed) && !has_succeeded {
                return Ok(Waited::MustStop(Exit::Interrupted));
            }
            if let Some(status) = status {
                return Ok(Waited::Exited(status));
            }
            if self.time_limit_seconds.is_some_and(|limit| exceeds(started, limit)) {
                return Ok(Waited::MustStop(Exit::TimeLimit));
            }
            if let Some(Silence { limit_seconds, log }) = self.silence {
                let bytes = log.metadata()?.len();
                if bytes != log_bytes {
                    log_bytes = bytes;
                    last_heard = Instant::now();
                } else if exceeds(last_heard, limit_seconds) {
                    return Ok(Waited::MustStop(Exit::SilenceLimit));
                }
            }
            sleep(POLL_INTERVAL);
        }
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
        for &pid in &living {
            // It fails only if the process has just ended by itself.
            let _ = kill_process(pid, Signal::KILL);
        }
        living.is_empty()
    });
}

/// How many processes the kernel has killed for memory, under a cgroup's limit too.
fn memory_kills() -> Option<i64> {
    VmStat::from_file("/proc/vmstat").ok()?.0.get("oom_kill").copied()
}
