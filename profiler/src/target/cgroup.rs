//! Control groups, and the containers that are named after them.

use std::fs;
use std::path::{Path, PathBuf};

use super::Pid;

/// The length of a container's id, as Docker, containerd, CRI-O and Podman make them.
const ID_DIGITS: usize = 64;
/// As much of it as they show.
const SHORT_ID_DIGITS: usize = 12;

/// Why a cgroup cannot be recorded.
#[derive(Debug, thiserror::Error)]
pub enum CgroupError {
    /// There is no version 2 hierarchy.
    #[error("cgroup v2 is not mounted; mount it with `mount -t cgroup2 none DIR`")]
    NotMounted,
    /// The path leads to none.
    #[error(
        "no cgroup v2 at {0}; `cat /proc/PID/cgroup` shows a process's on the line that starts with 0::"
    )]
    Missing(PathBuf),
    /// No cgroup's name holds the id.
    #[error("no cgroup is named after container {0}; give its id, not its name, or use --cgroup")]
    NoContainer(String),
    /// Several have it.
    #[error("several containers match {0}: {1}; give more of the id")]
    Ambiguous(String, String),
}

/// The folder of a cgroup, given as a folder or as `/proc/PID/cgroup` shows it.
pub fn find_cgroup(path: &Path) -> Result<PathBuf, CgroupError> {
    let is_cgroup = |path: &PathBuf| {
        rustix::fs::statfs(path).is_ok_and(|system| system.f_type == libc::CGROUP2_SUPER_MAGIC)
            && path.is_dir()
    };
    let below_mount = mount_point()?.join(path.strip_prefix("/").unwrap_or(path));
    [path.to_owned(), below_mount]
        .into_iter()
        .find(is_cgroup)
        .ok_or_else(|| CgroupError::Missing(path.to_owned()))
}

/// The folder of the cgroup of the container whose id starts so.
pub fn find_container(id: &str) -> Result<PathBuf, CgroupError> {
    let prefix = id.to_ascii_lowercase();
    let mut found: Vec<PathBuf> = Vec::new();
    for folder in subtree(&mount_point()?) {
        let name = folder.file_name().unwrap_or_default().to_string_lossy();
        // Podman and CRI-O keep their monitor in a sibling with the same id.
        let matches = container_id(&name).is_some_and(|id| id.starts_with(&prefix))
            && !name.contains("conmon");
        if matches && !found.iter().any(|outer| folder.starts_with(outer)) {
            found.push(folder);
        }
    }
    match &found[..] {
        [] => Err(CgroupError::NoContainer(id.to_owned())),
        [one] => Ok(one.clone()),
        _ => Err(CgroupError::Ambiguous(
            id.to_owned(),
            found
                .iter()
                .map(|path| path.to_string_lossy())
                .collect::<Vec<_>>()
                .join(", "),
        )),
    }
}

/// The short id of the container that a process runs in.
pub fn container_of(process: Pid) -> Option<String> {
    let groups = fs::read(process.file("cgroup")).ok()?;
    Some(container_id(&String::from_utf8_lossy(&groups))?[..SHORT_ID_DIGITS].to_owned())
}

/// The processes in a cgroup and below it.
pub fn cgroup_members(folder: &Path) -> Vec<Pid> {
    let lists = subtree(folder)
        .into_iter()
        .filter_map(|folder| fs::read_to_string(folder.join("cgroup.procs")).ok());
    let pids = lists.flat_map(|list| {
        list.lines()
            .filter_map(|pid| pid.parse().ok())
            .collect::<Vec<_>>()
    });
    // A process outside our pid namespace is listed as 0.
    pids.filter(|&pid| pid != 0).map(Pid).collect()
}

/// The CPU time that a cgroup has used.
pub fn cgroup_cpu_time_ns(folder: &Path) -> Option<u64> {
    let statistics = fs::read_to_string(folder.join("cpu.stat")).ok()?;
    let micros: u64 = statistics
        .lines()
        .find_map(|line| line.strip_prefix("usage_usec "))?
        .parse()
        .ok()?;
    Some(micros * 1000)
}

fn container_id(text: &str) -> Option<&str> {
    text.rsplit(|c: char| !c.is_ascii_hexdigit())
        .find(|word| word.len() == ID_DIGITS)
}

fn mount_point() -> Result<PathBuf, CgroupError> {
    let mounts = procfs::mounts().unwrap_or_default();
    let mount = mounts
        .into_iter()
        .find(|mount| mount.fs_vfstype == "cgroup2");
    mount
        .map(|mount| mount.fs_file.into())
        .ok_or(CgroupError::NotMounted)
}

/// A folder and all below it, parents first.
fn subtree(root: &Path) -> Vec<PathBuf> {
    let mut folders = vec![root.to_owned()];
    let mut at = 0;
    while let Some(folder) = folders.get(at) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
        at += 1;
    }
    folders
}
