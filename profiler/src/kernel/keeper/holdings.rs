//! The links that a keeper holds. A probe is an offset in an inode, so in a file that is written
//! over it would land in the middle of an instruction. A lease makes the writer wait until it is out.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt as _;
use std::sync::{Arc, Weak};

use crate::kernel::sys::lease;

/// Closing a link mostly waits for the kernel, so many are closed at once.
const MAX_CLOSING_THREADS: usize = 256;

/// A device and an inode.
type Identity = (u64, u64);

/// The lease on a file, unless its owner or its file system allows none.
pub type Lease = Option<Arc<File>>;

#[derive(Default)]
pub struct Holdings {
    open: HashMap<u64, (Vec<OwnedFd>, Lease)>,
    leases: HashMap<Identity, Weak<File>>,
    /// The files that writers have been let in to.
    yielded: HashSet<Identity>,
    /// Each thread that is closing links holds a clone.
    closers: Arc<()>,
}

impl Holdings {
    /// The lease for new links in the file at this path, or nothing if that is being written over.
    pub fn lease(&mut self, path: &str) -> io::Result<Option<Lease>> {
        let file = File::open(path)?;
        let identity = identity(&file)?;
        self.leases.retain(|_, lease| lease.strong_count() > 0);
        if let Some(held) = self.leases.get(&identity).and_then(Weak::upgrade) {
            return Ok((!lease::is_contested(&held)).then_some(Some(held)));
        }
        if lease::take(&file).is_err() {
            return Ok((!self.yielded.contains(&identity)).then_some(None));
        }
        self.yielded.remove(&identity);
        let held = Arc::new(file);
        self.leases.insert(identity, Arc::downgrade(&held));
        Ok(Some(Some(held)))
    }

    pub fn add(&mut self, id: u64, links: Vec<OwnedFd>, lease: Lease) {
        self.open.insert(id, (links, lease));
    }

    /// Closes the links in the files that writers are waiting for, and gives their ids.
    pub fn yield_to_writers(&mut self) -> Vec<u64> {
        let mut ids = Vec::new();
        for (&id, (_, lease)) in &self.open {
            if let Some(file) = lease.as_deref().filter(|file| lease::is_contested(file)) {
                self.yielded.extend(identity(file));
                ids.push(id);
            }
        }
        self.close(&ids);
        ids
    }

    pub fn close_all(&mut self) {
        self.close(&self.open.keys().copied().collect::<Vec<_>>());
    }

    pub fn close(&mut self, ids: &[u64]) {
        let mut links = Vec::new();
        for (some, lease) in ids.iter().filter_map(|id| self.open.remove(id)) {
            // A pair is dropped in order, so a lease outlasts its links.
            links.extend(some.into_iter().map(|link| (link, lease.clone())));
        }
        let each = links.len().div_ceil(MAX_CLOSING_THREADS);
        while !links.is_empty() {
            let work = (
                links.split_off(links.len().saturating_sub(each)),
                self.closers.clone(),
            );
            // With no thread to be had, the work is dropped, and so done, here.
            let _ = std::thread::Builder::new()
                .stack_size(64 << 10)
                .spawn(move || drop(work));
        }
    }

    pub fn is_closing(&self) -> bool {
        Arc::strong_count(&self.closers) > 1
    }
}

fn identity(file: &File) -> io::Result<Identity> {
    let metadata = file.metadata()?;
    Ok((metadata.dev(), metadata.ino()))
}
