//! Keeps the kernel's links in step with the probes that are wanted.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::ops::Range;
use std::os::fd::{AsFd as _, OwnedFd};

use ebprof_ebpf::probe::{Cookie, MAX_FUNCTIONS};
use ebprof_ebpf::state::Control;

use super::resolve::Probe;
use crate::kernel::{self, Error, Keeper, Programs};
use crate::record::modules::Modules;
use crate::target::Pid;

/// A hot function slows its running process until its link has been made and replaced, which takes
/// tens of microseconds for each probe in that. So few functions share a link,
const LEAST_BATCH: u32 = 16;
/// unless that would make more links than this, each of which takes a thread to close.
const MOST_BATCHES: u32 = 256;

pub const ALL_SLOTS: Range<u32> = 0..MAX_FUNCTIONS;

/// The probes of a file that go in and out together.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Group {
    /// Those of the batch of functions that starts at this slot.
    Steady(u32),
    /// Those that are in only for windows.
    Shed,
    /// Those of one function, where each probe needs a link of its own anyway.
    Function(u32),
}

impl Group {
    fn is_among(self, slots: &Range<u32>) -> bool {
        match self {
            Self::Steady(slot) | Self::Function(slot) => slots.contains(&slot),
            Self::Shed => *slots == ALL_SLOTS,
        }
    }
}

struct Link {
    id: u64,
    probes: Vec<Probe>,
    /// The thread that single links hang on. They vanish with it.
    anchor: Option<Pid>,
}

/// What a change of links has done to the counts.
#[derive(Default)]
pub struct Outcome {
    /// The probes that were not there before.
    pub added: Vec<Probe>,
    pub refused: Vec<Probe>,
}

/// What the keepers have done unasked.
#[derive(Default)]
pub struct Losses {
    /// When they took all probes out.
    pub all_at_ns: Option<u64>,
    /// The modules whose probes they took out to let a writer in.
    pub overwritten: BTreeSet<u16>,
}

/// The process that stands for all, where probes cannot be scoped.
pub const EVERY_PROCESS: Pid = Pid(0);

pub struct Links {
    /// The keepers of single links and of `uprobe_multi` links.
    keepers: [Option<Keeper>; 2],
    has_multi: bool,
    is_watched: bool,
    links: BTreeMap<(Pid, u16, Group), Link>,
    /// How many functions share a link in the processes that were running at the start.
    batches: BTreeMap<Pid, u32>,
    last_id: u64,
    generation: u64,
    is_closing: bool,
    /// The processes and modules that links are still being closed in.
    closing: BTreeSet<(Pid, u16)>,
}

impl Links {
    /// With `is_watched`, all probes come out while ebprof is stopped.
    pub fn new(programs: &Programs, is_watched: bool) -> Result<Self, Error> {
        let program = programs.load_probe(true)?;
        let has_multi = kernel::has_multi_links(program.as_fd());
        let mut links = Self {
            keepers: [None, None],
            has_multi,
            is_watched,
            links: BTreeMap::new(),
            batches: BTreeMap::new(),
            last_id: 0,
            generation: 0,
            is_closing: false,
            closing: BTreeSet::new(),
        };
        if has_multi {
            links.keepers[1] = Some(links.start_keeper(programs, program, true)?);
        }
        Ok(links)
    }

    pub fn measure_costs_ns(&mut self, programs: &Programs) -> Result<[u64; 2], Error> {
        kernel::probe_costs_ns(self.keeper(programs, self.has_multi)?).map_err(Error::attaching)
    }

    /// Settles how many of so many functions share a link in these processes, and gives that.
    pub fn divide(&mut self, pids: impl ExactSizeIterator<Item = Pid>, functions: u32) -> u32 {
        let batches = (MOST_BATCHES / pids.len().max(1) as u32).max(1);
        let batch = functions.div_ceil(batches).max(LEAST_BATCH);
        self.batches.extend(pids.map(|pid| (pid, batch)));
        batch
    }

    /// Makes these the probes of a process, by module, but changes only some whole batches of slots.
    /// `is_shed` tells those that are in windows.
    pub fn set(
        &mut self,
        programs: &Programs,
        modules: &Modules,
        pid: Pid,
        slots: &Range<u32>,
        wanted: impl Iterator<Item = (u16, Probe)>,
        is_shed: impl Fn(Cookie) -> bool,
    ) -> Result<Outcome, Error> {
        let wanted: Vec<_> = wanted.collect();
        // A link for a whole process goes by the memory of its main thread, and once that has
        // exited, attaching succeeds and does nothing.
        let thread = if pid == EVERY_PROCESS || wanted.is_empty() {
            pid
        } else {
            pid.live_thread().unwrap_or(pid)
        };
        let has_multi_links = self.of(pid).any(|(_, link)| link.anchor.is_none());
        let batch = self.batches.get(&pid).copied().unwrap_or(MAX_FUNCTIONS);
        let shares_links = self.has_multi && (thread == pid || has_multi_links);
        let group_of = |cookie: Cookie| match shares_links {
            true if is_shed(cookie) => Group::Shed,
            true => Group::Steady(cookie.slot() / batch * batch),
            false => Group::Function(cookie.slot()),
        };
        let mut groups: BTreeMap<_, Vec<Probe>> = BTreeMap::new();
        for sharers in wanted.chunk_by(|one, other| (one.0, one.1.0) == (other.0, other.1.0)) {
            // The probe that goes in first pays for the trap.
            let payer = (0..sharers.len()).min_by_key(|&at| group_of(sharers[at].1.1));
            for (at, &(module, (offset, cookie))) in sharers.iter().enumerate() {
                let shared = if Some(at) == payer { 0 } else { Cookie::SHARED };
                if slots.contains(&cookie.slot()) {
                    let group = groups.entry((pid, module, group_of(cookie)));
                    group.or_default().push((offset, Cookie(cookie.0 | shared)));
                }
            }
        }

        let mut outcome = Outcome::default();
        let unwanted: Vec<_> = self
            .of(pid)
            .map(|(&key, _)| key)
            .filter(|key| key.2.is_among(slots) && !groups.contains_key(key))
            .collect();
        unwanted.into_iter().for_each(|key| self.remove(key));
        for (key, probes) in groups {
            let old = self.links.get(&key).map_or(&[][..], |link| &link.probes);
            let Some(file) = modules.get(key.1).file().filter(|_| old != probes) else {
                continue;
            };
            let order = |&(offset, cookie): &Probe| (offset, cookie.identity());
            outcome.added.extend(
                probes
                    .iter()
                    .filter(|probe| old.binary_search_by_key(&order(probe), order).is_err()),
            );
            if !old.is_empty() || self.closing.contains(&(pid, key.1)) {
                programs.maps.controls.set(Control::Overlapping, 1);
                self.generation += 1;
            }
            let anchor = (!self.has_multi || thread != pid).then_some(thread);
            if anchor.is_some_and(|thread| thread != pid) {
                programs.maps.controls.set(Control::WatchThreads, 1);
            }
            let id = self.attach(
                programs,
                file,
                thread,
                anchor.is_none(),
                &probes,
                &mut outcome.refused,
            )?;
            self.remove(key);
            self.links.insert(key, Link { id, probes, anchor });
        }
        Ok(outcome)
    }

    /// Takes the breakpoints out of the children that a process has forked. When a probe goes, the
    /// kernel removes its breakpoint from every process that no other probe there is for.
    pub fn sweep(
        &mut self,
        programs: &Programs,
        modules: &Modules,
        parent: Pid,
    ) -> Result<(), Error> {
        let links: Vec<_> = self
            .of(parent)
            .map(|(key, link)| (key.1, link.probes.clone()))
            .collect();
        for (module, probes) in links {
            let inert: Vec<_> = probes
                .iter()
                .map(|&(offset, _)| (offset, Cookie(Cookie::SHARED)))
                .collect();
            if let Some(file) = modules.get(module).file() {
                let id = self.attach(
                    programs,
                    file,
                    Pid(std::process::id()),
                    self.has_multi,
                    &inert,
                    &mut Vec::new(),
                )?;
                self.close(id);
            }
        }
        Ok(())
    }

    /// Forgets the links that have stopped working now that this thread has exited. Those of a
    /// whole process go on, unless `is_replaced` says that an exec has given it a new main thread.
    pub fn lose(&mut self, pid: Pid, thread: Pid, is_replaced: bool) {
        let is_lost = |link: &Link| link.anchor.map_or(is_replaced, |anchor| anchor == thread);
        let lost: Vec<_> = self
            .of(pid)
            .filter(|(_, link)| is_lost(link))
            .map(|(&key, _)| key)
            .collect();
        lost.into_iter().for_each(|key| self.remove(key));
    }

    /// Asks the keepers how they are doing.
    pub fn check(&mut self, programs: &Programs) -> Result<Losses, Error> {
        let statuses: Result<Vec<_>, _> = self
            .keepers
            .iter_mut()
            .flatten()
            .map(Keeper::status)
            .collect();
        let statuses = statuses.map_err(Error::to("reach the process that keeps the probes"))?;
        self.is_closing = statuses.iter().any(|status| status.is_closing);
        if !self.is_closing {
            programs.maps.controls.set(Control::Overlapping, 0);
            self.closing.clear();
        }
        let is_overwritten =
            |link: &Link| (statuses.iter()).any(|status| status.overwritten.contains(&link.id));
        let overwritten = self.links.iter().filter(|(_, link)| is_overwritten(link));
        let losses = Losses {
            all_at_ns: (statuses.iter().filter_map(|status| status.dropped_at_ns)).min(),
            overwritten: overwritten.map(|(key, _)| key.1).collect(),
        };
        let is_lost = |key: &(Pid, u16, Group)| {
            losses.all_at_ns.is_some() || losses.overwritten.contains(&key.1)
        };
        let lost: Vec<_> = self.links.keys().copied().filter(is_lost).collect();
        lost.into_iter().for_each(|key| self.remove(key));
        Ok(losses)
    }

    /// Whether links that are no longer wanted may still be in the kernel.
    pub fn is_closing(&self) -> bool {
        self.is_closing
    }

    pub fn dismiss(&mut self) {
        self.keepers.iter().flatten().for_each(Keeper::dismiss);
    }

    fn of(&self, pid: Pid) -> impl Iterator<Item = (&(Pid, u16, Group), &Link)> {
        self.links
            .range((pid, 0, Group::Steady(0))..)
            .take_while(move |(key, _)| key.0 == pid)
    }

    fn attach(
        &mut self,
        programs: &Programs,
        file: &File,
        thread: Pid,
        multi: bool,
        probes: &[Probe],
        refused: &mut Vec<Probe>,
    ) -> Result<u64, Error> {
        let pack = |&(offset, cookie): &Probe| (offset, cookie.in_generation(self.generation).0);
        let packed = probes.iter().map(pack).collect();
        self.last_id += 1;
        let id = self.last_id;
        match self
            .keeper(programs, multi)?
            .attach(id, file, thread.0, packed)
        {
            Ok(failed) => refused.extend(
                failed
                    .into_iter()
                    .map(|(offset, cookie)| (offset, Cookie(cookie))),
            ),
            Err(error) if error.raw_os_error() == Some(libc::ESRCH) => {}
            Err(error) => return Err(Error::attaching(error)),
        }
        Ok(id)
    }

    fn remove(&mut self, key: (Pid, u16, Group)) {
        if let Some(link) = self.links.remove(&key) {
            self.close(link.id);
            self.closing.insert((key.0, key.1));
        }
    }

    fn close(&mut self, id: u64) {
        self.keepers
            .iter()
            .flatten()
            .for_each(|keeper| keeper.close(id));
        self.is_closing = true;
    }

    fn keeper(&mut self, programs: &Programs, multi: bool) -> Result<&mut Keeper, Error> {
        let keeper = match self.keepers[usize::from(multi)].take() {
            Some(keeper) => keeper,
            None => self.start_keeper(programs, programs.load_probe(multi)?, multi)?,
        };
        Ok(self.keepers[usize::from(multi)].insert(keeper))
    }

    fn start_keeper(
        &self,
        programs: &Programs,
        program: OwnedFd,
        multi: bool,
    ) -> Result<Keeper, Error> {
        let keeper =
            Keeper::start(program, programs.control_map()?.fd(), multi).and_then(|keeper| {
                self.is_watched.then(|| keeper.watch()).transpose()?;
                Ok(keeper)
            });
        keeper.map_err(|error| Error::Call("start the process that keeps the probes", error))
    }
}
