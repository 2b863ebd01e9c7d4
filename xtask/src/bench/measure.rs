//! What a command costs: wall time, CPU time and peak memory, the kernel's share included.

use std::collections::HashMap;
use std::fs;
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result, ensure};
use procfs::process::{MMapPath, Process};
use rustix::process::{Pid, Signal};
use wait4::Wait4 as _;

const POLL: Duration = Duration::from_millis(25);
const PATIENCE: Duration = Duration::from_secs(120);

/// When a command gets Ctrl-C: this long after it has said these words on standard error.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub time: Duration,
    pub from: &'a str,
}

/// The cost of one command, or of several in turn.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub wall_s: f64,
    /// User and system time, with that of the children that it waited for.
    pub cpu_s: f64,
    /// Resident memory, plus the BPF objects and perf buffers that the kernel holds for it.
    pub peak_bytes: f64,
}

impl Usage {
    /// Runs a command, which must succeed, and discards what it prints.
    pub fn of(command: &mut Command) -> Result<Self> {
        Self::until(command.stdin(Stdio::null()).stdout(Stdio::null()), None)
    }

    /// The same for a command that needs Ctrl-C. It is given its own standard input and output.
    pub fn until(command: &mut Command, limit: Option<Limit<'_>>) -> Result<Self> {
        let errors = tempfile::NamedTempFile::new()?;
        let said = || fs::read(&errors).map(String::from_utf8_lossy_owned);
        // Neither side may be slowed by a download.
        command
            .env_remove("DEBUGINFOD_URLS")
            .stderr(errors.reopen()?);
        let start = Instant::now();
        let child = command
            .spawn()
            .with_context(|| format!("cannot run {command:?}"))?;
        let process = Process::new(child.id() as i32)?;
        let (running, ended) = mpsc::channel();
        let watcher = std::thread::spawn(move || watch(&process, &ended));
        if let Some(limit) = limit {
            while !said()?.contains(limit.from) {
                ensure!(
                    start.elapsed() < PATIENCE,
                    "{command:?} never began: {}",
                    said()?
                );
                std::thread::sleep(Duration::from_millis(5));
            }
            std::thread::sleep(limit.time);
            rustix::process::kill_process(Pid::from_child(&child), Signal::INT)?;
        }
        let used = { child }.wait4()?;
        let wall_s = start.elapsed().as_secs_f64();
        drop(running);
        let (peak, last_in_kernel) = watcher.join().ok().context("the memory watcher failed")?;

        ensure!(
            used.status.success(),
            "{command:?} failed ({}): {}",
            used.status,
            said()?
        );
        Ok(Self {
            wall_s,
            cpu_s: (used.rusage.utime + used.rusage.stime).as_secs_f64(),
            peak_bytes: peak.max(used.rusage.maxrss as i64 + last_in_kernel.max(0)) as f64,
        })
    }

    /// The same, less the time for which it was told to record.
    pub fn beyond(self, recorded: Duration) -> Self {
        Self {
            wall_s: self.wall_s - recorded.as_secs_f64(),
            ..self
        }
    }

    /// The cost of this and then that.
    pub fn then(self, next: Self) -> Self {
        Self {
            wall_s: self.wall_s + next.wall_s,
            cpu_s: self.cpu_s + next.cpu_s,
            peak_bytes: self.peak_bytes.max(next.peak_bytes),
        }
    }
}

/// The most memory seen, and the kernel's share at the last look. That share is taken to last until
/// the next look, so a peak between two looks is overstated and never missed.
fn watch(process: &Process, ended: &Receiver<()>) -> (i64, i64) {
    let (mut peak, mut in_kernel) = (0, 0);
    while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
        let resident = process.status().ok().and_then(|status| status.vmhwm);
        if let Some((resident_kib, now)) = resident.zip(kernel_bytes(process)) {
            peak = peak.max(1024 * resident_kib as i64 + now.max(in_kernel));
            in_kernel = now;
        }
    }
    (peak, in_kernel)
}

/// The memory of a process's BPF objects and perf buffers, less what shows as resident too. A ring
/// buffer is mapped twice, so this can be negative.
pub fn kernel_bytes(process: &Process) -> Option<i64> {
    let mut objects = HashMap::new();
    for entry in fs::read_dir(format!("/proc/{}/fdinfo", process.pid))
        .ok()?
        .flatten()
    {
        let info = fs::read_to_string(entry.path()).unwrap_or_default();
        let field = |name| {
            info.lines()
                .find_map(|line| line.strip_prefix(name)?.trim().parse::<i64>().ok())
        };
        if let Some(bytes) = field("memlock:") {
            objects.insert((field("map_id:"), field("prog_id:")), bytes);
        }
    }
    let mut bytes = objects.values().sum();
    for mapping in process.smaps().ok()? {
        let MMapPath::Path(path) = &mapping.pathname else {
            continue;
        };
        let resident = *mapping.extension.map.get("Rss")? as i64;
        match path.to_str() {
            Some("anon_inode:bpf-map") => bytes -= resident,
            Some("anon_inode:[perf_event]") => {
                bytes += (mapping.address.1 - mapping.address.0) as i64 - resident
            }
            _ => {}
        }
    }
    Some(bytes)
}
