//! The maps and the configuration. User space sets the size of each map that has 1 here.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC, BPF_NOEXIST};
use aya_ebpf::macros::map;
use aya_ebpf::maps::{Array, CgroupArray, HashMap, LruHashMap, PerCpuArray, RingBuf};
use ebprof_ebpf::config::Config;
use ebprof_ebpf::probe::{Bucket, Cookie};
use ebprof_ebpf::records::KernelName;
use ebprof_ebpf::state::{CONTROL_WORDS, Control, Process, Table, Tally, Wait};

use crate::budget::{Account, Thread};
use crate::helpers::Shared;
use crate::stack::Walk;
use crate::timing::{Call, CallKey};

#[unsafe(no_mangle)]
// SAFETY: Any bytes are a `Config`.
pub static CONFIG: Config = unsafe { core::mem::zeroed() };

/// A field of the configuration, read so that the compiler cannot take it for zero.
macro_rules! config {
    ($($field:ident).+) => {
        $crate::maps::volatile(&$crate::maps::CONFIG.$($field).+)
    };
}
pub(crate) use config;

#[inline(always)]
pub fn volatile<T: Copy>(value: &T) -> T {
    // SAFETY: It is a reference.
    unsafe { core::ptr::read_volatile(value) }
}

/// One element, so that one lookup serves a whole program.
#[map]
static CONTROL: Array<[u64; CONTROL_WORDS as usize]> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static RECORDS: RingBuf = RingBuf::with_byte_size(1, 0);
#[map]
pub static CGROUP: CgroupArray = CgroupArray::with_max_entries(1, 0);
#[map]
pub static PROCESSES: HashMap<u32, Process> = HashMap::with_max_entries(1, 0);
/// By the kernel's own thread id.
#[map]
pub static THREADS: HashMap<u32, Thread> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
pub static CPUS: PerCpuArray<Account> = PerCpuArray::with_max_entries(1, 0);
/// By layout.
#[map]
pub static TABLES: HashMap<u64, Table> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
pub static CELLS: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);
#[map]
pub static WALKS: Array<Walk> = Array::with_max_entries(1, 0);
#[map]
pub static TALLIES: HashMap<u64, Tally> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
pub static FUNCTIONS: Array<u64> = Array::with_max_entries(1, BPF_F_MMAPABLE);
/// By probe and thread, the cookie of the last run while links overlap.
#[map]
pub static LAST_HITS: LruHashMap<[u64; 2], Cookie> = LruHashMap::with_max_entries(1, 0);
/// Calls that never return drop out as the oldest.
#[map]
pub static CALLS: LruHashMap<CallKey, Call> = LruHashMap::with_max_entries(1, 0);
#[map]
pub static BUCKETS: HashMap<u32, Bucket> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
/// By thread id.
#[map]
pub static WAITS: HashMap<u32, Wait> = HashMap::with_max_entries(1, BPF_F_NO_PREALLOC);
#[map]
pub static KERNEL_NAME: Array<KernelName> = Array::with_max_entries(1, 0);

/// What a map lookup found.
#[inline(always)]
pub fn found<T>(value: Option<*mut T>) -> Option<&'static mut T> {
    // SAFETY: Map memory stays valid while a program runs. Words that others write go through `Shared`.
    value.map(|value| unsafe { &mut *value })
}

/// The value for a key, which is added if it is missing and there is room.
#[inline(always)]
pub fn entry<K, V>(
    map: &HashMap<K, V>,
    key: &K,
    new: impl FnOnce() -> V,
) -> Option<&'static mut V> {
    found(map.get_ptr_mut(key).or_else(|| {
        let _ = map.insert(key, &new(), BPF_NOEXIST.into());
        map.get_ptr_mut(key)
    }))
}

/// The words of the `CONTROL` map.
#[derive(Clone, Copy)]
pub struct Controls(*mut [u64; CONTROL_WORDS as usize]);

impl Controls {
    #[inline(always)]
    pub fn new() -> Option<Self> {
        CONTROL.get_ptr_mut(0).map(Self)
    }

    /// The same, but only while recording.
    #[inline(always)]
    pub fn recording() -> Option<Self> {
        Self::new().filter(|controls| controls.get(Control::Recording) != 0)
    }

    #[inline(always)]
    pub fn word(self, word: Control) -> Shared {
        self.nth(word, 0)
    }

    #[inline(always)]
    pub fn get(self, word: Control) -> u64 {
        self.word(word).get()
    }

    /// The word so many after this one.
    #[inline(always)]
    pub fn nth(self, word: Control, after: usize) -> Shared {
        // SAFETY: As in `found`.
        Shared::new(unsafe { &mut (*self.0)[word as usize + after] })
    }
}
