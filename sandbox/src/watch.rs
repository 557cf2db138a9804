//! Holds a sandbox to its limits, from outside.
//!
//! A cgroup needs privileges, and a limit on address space breaks programs that reserve far more than they
//! use. So what a sandbox uses is measured many times a second, and it is killed once that is too much.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::{OnceLock, mpsc};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::{
    Pid, PidfdFlags, Signal, getpriority_process, kill_process_group, pidfd_open, pidfd_send_signal,
    setpriority_process,
};
use tokio_util::sync::CancellationToken;

use crate::folder::walk;
use crate::{Backend, Ending, Limits};

const TICK: Duration = Duration::from_millis(25);
const DISK_TICK: Duration = Duration::from_millis(200);
/// How long killed processes may take to go.
const DYING: Duration = Duration::from_secs(30);

pub struct Usage {
    pub memory: u64,
    pub processes: u64,
}

pub struct Process {
    id: u32,
    pub threads: u64,
}

impl Process {
    pub fn path(&self, file: &str) -> String {
        format!("/proc/{}/{file}", self.id)
    }

    /// Adds up these fields of one of its files. A process that has gone has none.
    pub fn sum(&self, file: &str, fields: &[&str]) -> u64 {
        let bytes = fs::read(self.path(file)).unwrap_or_default();
        let value = |line: &str| {
            let mut words = line.split_whitespace();
            fields.contains(&words.next()?).then(|| words.next()?.parse::<u64>().ok())?
        };
        String::from_utf8_lossy(&bytes).lines().filter_map(value).sum()
    }
}

pub struct Watch {
    pub backend: Backend,
    pub limits: Limits,
    /// The folders that the command can write to.
    pub writable: Vec<PathBuf>,
    pub stop: CancellationToken,
}

impl Watch {
    /// Runs the sandbox until nothing in it is left, and gives its output. It blocks.
    pub fn run(&self, mut command: Command) -> io::Result<(Ending, Vec<u8>)> {
        let (reader, writer) = io::pipe()?;
        let mut child = command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        drop(command);
        let (breach, (running, ended)) = (&OnceLock::new(), mpsc::channel::<()>());
        thread::scope(|scope| {
            let output = scope.spawn(move || {
                let mut output = Vec::new();
                (&reader).take(self.limits.output).read_to_end(&mut output)?;
                if (&reader).read(&mut [0])? > 0 {
                    breach.get_or_init(|| Ending::Output);
                }
                io::Result::Ok(output)
            });
            scope.spawn(move || {
                let mut pause = DISK_TICK;
                while ended.recv_timeout(pause) == Err(mpsc::RecvTimeoutError::Timeout) {
                    let started = Instant::now();
                    if disk_use(&self.writable) > self.limits.disk {
                        breach.get_or_init(|| Ending::Disk);
                    }
                    pause = DISK_TICK.max(started.elapsed() * 5);
                }
            });
            let ending = with_priority(|| self.follow(&mut child, breach));
            drop(running);
            let output = output.join().map_err(|_| io::Error::other("its output could not be read"))??;
            Ok((breach.get().copied().unwrap_or(ending?), output))
        })
    }

    fn follow(&self, child: &mut Child, breach: &OnceLock<Ending>) -> io::Result<Ending> {
        let started = Instant::now();
        loop {
            if let Some(status) = child.try_wait()? {
                return Ok(Ending::Exited(status.code().unwrap_or(128 + status.signal().unwrap_or(0))));
            }
            let ending = match breach.get() {
                Some(ending) => *ending,
                None if self.stop.is_cancelled() => Ending::Stopped,
                None if started.elapsed() > self.limits.time => Ending::Time,
                None if let Some(excess) = self.excess(child) => excess,
                None => {
                    thread::sleep(TICK);
                    continue;
                }
            };
            return kill(child).map(|()| ending);
        }
    }

    fn excess(&self, child: &Child) -> Option<Ending> {
        // Far too many need no closer look, for which they would leave no time.
        let flood = self.limits.processes as usize + 16;
        let processes = descendants(child.id(), flood);
        match (processes.len() < flood).then(|| self.backend.usage(&processes, self.limits.memory)) {
            Some(usage) if usage.memory > self.limits.memory => Some(Ending::Memory),
            Some(usage) if usage.processes <= self.limits.processes => None,
            _ => Some(Ending::Processes),
        }
    }
}

/// The kernel does not limit root's processes, so root's watch must get its turn however many there are.
/// For other users this changes nothing.
fn with_priority<T>(watch: impl FnOnce() -> T) -> T {
    let usual = getpriority_process(None).ok().filter(|_| setpriority_process(None, -20).is_ok());
    let outcome = watch();
    if let Some(usual) = usual {
        // Lowering a priority is always allowed.
        let _ = setpriority_process(None, usual);
    }
    outcome
}

/// The first processes beneath the child are those of its namespaces, which take all others with them.
fn kill(child: &mut Child) -> io::Result<()> {
    let first = descendants(child.id(), 4);
    let handles =
        first.iter().filter_map(|it| pidfd_open(Pid::from_raw(it.id as i32)?, PidfdFlags::empty()).ok());
    for handle in handles.collect::<Vec<_>>() {
        // It may have ended by itself.
        let _ = pidfd_send_signal(handle, Signal::KILL);
    }
    // One that was started a moment ago is still in the child's group.
    kill_process_group(Pid::from_child(child), Signal::KILL)?;
    child.wait()?;
    let lives =
        |it: &Process| fs::read(it.path("stat")).is_ok_and(|stat| !stat.windows(4).any(|it| it == b") Z "));
    let killed = Instant::now();
    while first.iter().any(lives) && killed.elapsed() < DYING {
        thread::sleep(TICK);
    }
    Ok(())
}

/// Nearest first, and no more than `most`.
fn descendants(ancestor: u32, most: usize) -> Vec<Process> {
    let (mut family, mut next) = (vec![Process { id: ancestor, threads: 0 }], 0);
    while next < family.len() && family.len() <= most {
        for thread in fs::read_dir(family[next].path("task")).into_iter().flatten().flatten() {
            family[next].threads += 1;
            let children = fs::read_to_string(thread.path().join("children")).unwrap_or_default();
            family.extend(
                children.split_whitespace().flat_map(str::parse).map(|id| Process { id, threads: 0 }),
            );
        }
        next += 1;
    }
    family.into_iter().skip(1).take(most).collect()
}

/// Every file counts for at least a block, so that their number is bounded too.
pub fn disk_use(folders: &[PathBuf]) -> u64 {
    let mut bytes = 0;
    for folder in folders {
        // Files come and go while it looks.
        let _ = walk(folder, &mut |_, metadata| {
            bytes += (metadata.blocks() * 512 / if metadata.is_dir() { 1 } else { metadata.nlink().max(1) })
                .max(4096);
            Ok(true)
        });
    }
    bytes
}
