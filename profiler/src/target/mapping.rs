//! An executable mapping, and the way to the file behind it.

use std::fs::File;
use std::io::{self, Write as _};
use std::os::unix::fs::{FileExt as _, MetadataExt as _};
use std::path::{Path, PathBuf};

use rustix::fs::{MemfdFlags, Mode, OFlags};

use super::root::reopen_regular;
use super::{Pid, Root};

/// An executable mapping, as perf or `/proc` describes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappedCode {
    /// Its first address.
    pub start: u64,
    /// The address after its last.
    pub end: u64,
    /// Where it starts in its file.
    pub offset: u64,
    /// The major and minor number of the file's device.
    pub device: (u32, u32),
    /// The file's inode, or 0.
    pub inode: u64,
    /// The file's path, or a name such as `[vdso]`.
    pub path: PathBuf,
}

impl MappedCode {
    /// Whether this is the code that the kernel maps into every process.
    pub fn is_vdso(&self) -> bool {
        self.inode == 0 && self.path == Path::new("[vdso]")
    }

    /// Whether the process made this code itself. Shared memory has an inode, but is no file of code.
    pub fn is_anonymous(&self) -> bool {
        let is_shared_memory = ["/dev/zero", "/SYSV", "/anon_hugepage"]
            .iter()
            .any(|name| self.name().starts_with(name));
        self.inode == 0 && !self.is_vdso() || is_shared_memory
    }

    /// Whether `stat` gives this inode number for its file. Stacked file systems give `stat` another
    /// device, and may put theirs into the high bits.
    pub fn has_inode(&self, inode: u64) -> bool {
        inode as u32 == self.inode as u32
    }

    /// The path without the kernel's mark of a deleted file.
    pub fn name(&self) -> String {
        let path = self.path.to_string_lossy();
        path.trim_suffix(" (deleted)").to_owned()
    }

    /// Opens the very file that was mapped, even if it has been deleted or replaced.
    pub fn open(&self, process: Pid, root: &Root) -> io::Result<File> {
        let through_proc = |link: &str| {
            let link = process.live_thread().unwrap_or(process).file(link);
            reopen_regular(
                &rustix::fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?.into(),
            )
        };
        let is_it = |file: File| match self.has_inode(file.metadata()?.ino()) {
            true => Ok(file),
            false => Err(io::Error::other("it has been replaced")),
        };
        (through_proc(&format!("map_files/{:x}-{:x}", self.start, self.end)).and_then(is_it))
            .or_else(|_| through_proc("exe").and_then(is_it))
            .or_else(|_| root.open(&self.path).and_then(is_it))
    }
}

/// A copy of our own vDSO, which is that of every 64-bit process.
pub fn vdso() -> io::Result<File> {
    let us = Pid(std::process::id());
    let code = us
        .code()?
        .into_iter()
        .find(MappedCode::is_vdso)
        .ok_or(io::ErrorKind::NotFound)?;
    let mut bytes = vec![0; (code.end - code.start) as usize];
    File::open(us.file("mem"))?.read_exact_at(&mut bytes, code.start)?;
    let mut copy = File::from(rustix::fs::memfd_create("vdso", MemfdFlags::CLOEXEC)?);
    copy.write_all(&bytes)?;
    Ok(copy)
}
