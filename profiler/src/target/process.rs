//! What `/proc` tells of a running process.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt as _;
use std::os::unix::fs::MetadataExt as _;
use std::path::PathBuf;
use std::{fs, io};

use procfs::FromRead as _;
use procfs::process::StatFlags;

use super::MappedCode;

/// A process, by its pid in our namespace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Pid(pub u32);

/// Why a process cannot be attached to.
#[derive(Debug, thiserror::Error)]
pub enum ProcessError {
    /// There is none.
    #[error("no process has pid {0}")]
    Missing(u32),
    /// The number is a thread's.
    #[error("{0} is a thread of process {1}: use --pid {1}")]
    Thread(u32, u32),
    /// It has not been reaped.
    #[error("process {0} has already exited")]
    Exited(u32),
    /// Its mappings cannot be read.
    #[error("no permission to read process {0}: run ebprof with sudo, or give it CAP_SYS_PTRACE")]
    Permission(u32),
}

impl Pid {
    /// Checks that this is a live process that we may read.
    pub fn check(self) -> Result<(), ProcessError> {
        let number = |text: String| text.parse::<u32>().ok();
        match self.status("Tgid").and_then(number) {
            None => Err(ProcessError::Missing(self.0)),
            Some(leader) if leader != self.0 => Err(ProcessError::Thread(self.0, leader)),
            Some(_) if self.threads().all(Self::is_exiting) => Err(ProcessError::Exited(self.0)),
            // CAP_PERFMON is enough for the mappings on some kernels, but not for the files.
            Some(_) => match fs::read_link(self.live_thread().unwrap_or(self).file("root")) {
                Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
                    Err(ProcessError::Permission(self.0))
                }
                _ => Ok(()),
            },
        }
    }

    /// Whether this thread has begun to exit, and so may have lost its memory already.
    fn is_exiting(self) -> bool {
        let stat = procfs::process::Stat::from_file(self.file("stat"));
        !stat.is_ok_and(|stat| stat.flags & StatFlags::PF_EXITING.bits() == 0)
    }

    /// A file in its folder in `/proc`. A thread has such a folder too, although it is not listed.
    pub fn file(self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.0).into()
    }

    /// One line of its `status`. The name in there can be any bytes.
    pub fn status(self, key: &str) -> Option<String> {
        let status = fs::read(self.file("status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        let value = status
            .lines()
            .find_map(|line| line.strip_prefix(key)?.strip_prefix(':'))?;
        Some(value.trim().to_owned())
    }

    /// Its name, as `ps` shows it.
    pub fn name(self) -> String {
        let name = fs::read(self.file("comm")).unwrap_or_default();
        String::from_utf8_lossy(name.trim_suffix(b"\n")).into_owned()
    }

    /// The names that people know it by: that one, which the kernel cuts to 15 bytes, and the file
    /// names of its program and of its first argument.
    pub fn names(self) -> Vec<String> {
        let arguments = fs::read(self.file("cmdline")).unwrap_or_default();
        let first = arguments
            .split(|&byte| byte == 0)
            .next()
            .map(|word| PathBuf::from(OsStr::from_bytes(word)));
        let paths = fs::read_link(self.file("exe")).into_iter().chain(first);
        let file_names =
            paths.filter_map(|path| Some(path.file_name()?.to_string_lossy().into_owned()));
        file_names.chain([self.name()]).collect()
    }

    /// The pid that it knows itself by.
    pub fn in_own_namespace(self) -> u32 {
        let innermost = |pids: String| pids.split_whitespace().next_back()?.parse().ok();
        self.status("NSpid").and_then(innermost).unwrap_or(self.0)
    }

    /// The ids of its threads.
    pub fn threads(self) -> impl Iterator<Item = Self> {
        numbered(self.file("task"))
    }

    /// The main thread, or another if that one has exited and so has no memory to show.
    pub fn live_thread(self) -> Option<Self> {
        let is_live = |thread: &Self| {
            thread
                .status("State")
                .is_some_and(|state| !state.starts_with(['Z', 'X']))
        };
        Some(self)
            .filter(is_live)
            .or_else(|| self.threads().find(is_live))
    }

    /// The inode of its main program.
    pub fn executable_inode(self) -> Option<u64> {
        Some(fs::metadata(self.live_thread()?.file("exe")).ok()?.ino())
    }

    /// Its executable mappings.
    pub fn code(self) -> io::Result<Vec<MappedCode>> {
        let maps = fs::read(self.live_thread().unwrap_or(self).file("maps"))?;
        Ok(maps
            .split(|&byte| byte == b'\n')
            .filter_map(parse_mapping)
            .collect())
    }

    /// The CPU time of all its threads, past and present.
    pub fn cpu_time_ns(self) -> Option<u64> {
        let clock =
            nix::time::clock_getcpuclockid(nix::unistd::Pid::from_raw(self.0 as i32)).ok()?;
        Some(std::time::Duration::from(clock.now().ok()?).as_nanos() as u64)
    }

    /// Its parent.
    pub fn parent(self) -> Option<Self> {
        self.status("PPid")?.parse().ok().map(Self)
    }

    /// Every process.
    pub fn all() -> impl Iterator<Item = Self> {
        numbered("/proc".into())
    }

    /// The children of these processes, their children and so on, but never ebprof itself.
    pub fn descendants(roots: &[Self]) -> Vec<Self> {
        let mut children: HashMap<Self, Vec<Self>> = HashMap::new();
        for process in Self::all().filter(|process| process.0 != std::process::id()) {
            if let Some(parent) = process.parent() {
                children.entry(parent).or_default().push(process);
            }
        }
        let mut found = roots.to_vec();
        let mut at = 0;
        while let Some(parent) = found.get(at) {
            found.extend(children.remove(parent).unwrap_or_default());
            at += 1;
        }
        found.retain(|process| !roots.contains(process));
        found
    }

    /// Sends it a signal, if it is still there.
    pub fn signal(self, signal: rustix::process::Signal) {
        if let Some(pid) = rustix::process::Pid::from_raw(self.0 as i32) {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}

fn numbered(folder: PathBuf) -> impl Iterator<Item = Pid> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok().map(Pid))
}

/// A line of `maps`, if it is executable. Its path can be any bytes, which procfs's reader refuses.
fn parse_mapping(line: &[u8]) -> Option<MappedCode> {
    let mut fields = line.splitn(6, |&byte| byte == b' ');
    let mut text = || str::from_utf8(fields.next()?).ok();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let (start, end) = text()?.split_once('-')?;
    text()?.contains('x').then_some(())?;
    let offset = hex(text()?)?;
    let (major, minor) = text()?.split_once(':')?;
    Some(MappedCode {
        start: hex(start)?,
        end: hex(end)?,
        offset,
        device: (hex(major)? as u32, hex(minor)? as u32),
        inode: text()?.parse().ok()?,
        path: OsStr::from_bytes(fields.next().unwrap_or_default().trim_ascii_start()).into(),
    })
}
