//! What makes ebprof safe to run against a live service.

mod budget;
mod diagnosis;
mod interruptions;
mod privileges;
mod targets;

use std::fs::File;
use std::os::unix::fs::FileExt as _;
use std::path::PathBuf;
use std::process::Command;

use procfs::process::{MMPermissions, MMapPath};
use tempfile::TempDir;

use crate::support::{Process, Recording, copy, is_installed, program};

/// A running copy of a program in `tests/programs` that no other test's probes can meet.
struct Target {
    process: Process,
    path: PathBuf,
    _folder: TempDir,
}

impl Target {
    fn start(source: &str, arguments: &[&str]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(source.trim_end_matches(".c"));
        copy(&program(source), &path);
        Self {
            process: Process::ready(Command::new(&path).args(arguments)),
            path,
            _folder: folder,
        }
    }

    /// Attaches with no time limit, and waits until recording has begun.
    #[track_caller]
    fn attach(&self, options: &str) -> Recording {
        let line = format!("--pid {} {options}", self.process.id());
        let words: Vec<_> = line.split_whitespace().collect();
        Recording::start(&words.iter().map(|word| word as _).collect::<Vec<_>>())
    }

    fn ask(&mut self, line: &str) -> String {
        self.process.send_line(line);
        self.process.read_line()
    }

    fn code(&self) -> Code {
        let process = procfs::process::Process::new(self.process.id() as i32).unwrap();
        let mut mappings = process.maps().unwrap().into_iter();
        let mapping = mappings.find(|mapping| {
            mapping.perms.contains(MMPermissions::EXECUTE)
                && mapping.pathname == MMapPath::Path(self.path.clone())
        });
        let ((start, end), offset) = mapping.map(|found| (found.address, found.offset)).unwrap();
        let mut on_disk = std::fs::read(&self.path)
            .unwrap()
            .split_off(offset as usize);
        on_disk.truncate((end - start) as usize);
        Code {
            memory: process.mem().unwrap(),
            start,
            on_disk,
        }
    }
}

/// The code of a running program, beside that in its file.
struct Code {
    memory: File,
    start: u64,
    on_disk: Vec<u8>,
}

impl Code {
    fn changed_bytes(&self) -> usize {
        let mut now = vec![0; self.on_disk.len()];
        self.memory.read_exact_at(&mut now, self.start).unwrap();
        if now == self.on_disk {
            return 0;
        }
        let pairs = now.iter().zip(&self.on_disk);
        pairs.filter(|(now, before)| now != before).count()
    }
}
