//! Decides which probes are in which process at each moment of the run.

mod attach;
mod files;
mod hottest;
mod links;
mod report;
mod resolve;
mod shed;
mod slot;

use std::collections::{BTreeMap, BTreeSet};

use ebprof_ebpf::probe::MAX_FUNCTIONS;
use ebprof_ebpf::state::Control;
use files::Loaded;
use hottest::Weights;
use links::{EVERY_PROCESS, Links};
use resolve::{Resolver, Wanted};
use slot::Mark;

use super::processes::Processes;
use super::samples::Samples;
use super::{Error, Plan, Role, Target};
use crate::binary::probe::Options;
use crate::kernel::{self, Programs};
use crate::target::{DebugFiles, Pid};

/// Attaching and detaching can stall `fork` across the machine, so for processes that run on
/// meanwhile, changes are gathered for this long.
const CHANGE_GAP_NS: u64 = 1_000_000_000;
/// How often the keepers are asked how they are doing.
const CHECK_GAP_NS: u64 = 50_000_000;
/// What timing and the taking of callers add to a hit, in the programs.
const TIMING_COST_NS: u64 = 100;
const CALLER_COST_NS: u64 = 200;
/// An error so soon after the start fails the run, which has nothing to lose yet.
const START_NS: u64 = 1_000_000_000;

pub struct Probes {
    resolver: Resolver,
    links: Links,
    /// What each process should have.
    wanted: BTreeMap<Pid, Wanted>,
    /// The processes whose links are out of date.
    stale: BTreeSet<Pid>,
    /// Every module so far, to explain a miss with.
    seen: Loaded,
    /// Whether processes wait for their probes.
    is_held: bool,
    is_scoped: bool,
    /// When recording began.
    started_ns: Option<u64>,
    /// Only the slots below this have had their turn to be attached.
    admitted: u32,
    /// How many have their turn at once. With no budget, all do.
    batch: u32,
    has_ended: bool,
    has_lost_region: bool,
    /// Why probing had to end before the run did.
    failure: Option<String>,
    /// The modules whose files have been opened for writing, and so are probed no more.
    overwritten: BTreeSet<u16>,
    /// How many of the hottest functions are still to be chosen, and how many were asked for.
    count_hot: (usize, usize),
    /// The processes with children that are not recorded, but have their breakpoints.
    strays: BTreeSet<Pid>,
    leaderless: BTreeSet<Pid>,
    is_window_open: bool,
    /// Whether functions were shed before the start, and so have yet to be counted at all.
    owes_window: bool,
    /// Whether the budget has changed which functions are probed.
    is_urgent: bool,
    /// What the target has lost to changes of links, beyond what its hits were charged.
    pub unseen_cost_ns: u64,
    changed_at_ns: u64,
    shed_at_ns: u64,
    ledger: shed::Ledger,
    checked_at_ns: u64,
}

impl Probes {
    pub fn new(plan: &Plan, programs: &Programs) -> Result<Self, Error> {
        let is_held = matches!(plan.target, Target::Command(_));
        let mut links = Links::new(programs, !is_held)?;
        let [cheap, dear] = links.measure_costs_ns(programs)?;
        let timing = if plan.has(Role::Time) {
            TIMING_COST_NS
        } else {
            0
        };
        let callers = if plan.caller_depth > 0 {
            CALLER_COST_NS
        } else {
            0
        };
        programs
            .maps
            .controls
            .set(Control::CheapProbeCostNs, cheap + timing + callers);
        programs
            .maps
            .controls
            .set(Control::DearProbeCostNs, dear + timing + callers);
        let options = Options {
            probe_calls: !kernel::has_shadow_stacks(),
        };
        Ok(Self {
            resolver: Resolver::new(
                plan.probes.clone(),
                DebugFiles::new(&plan.debug_dirs),
                options,
            ),
            links,
            wanted: BTreeMap::new(),
            stale: BTreeSet::new(),
            seen: Loaded::default(),
            is_held,
            is_scoped: matches!(plan.target, Target::Running { .. } | Target::Command(_)),
            started_ns: None,
            admitted: 0,
            batch: plan.budget_percent.map_or(MAX_FUNCTIONS, |_| 0),
            has_ended: false,
            has_lost_region: false,
            failure: None,
            overwritten: BTreeSet::new(),
            count_hot: (plan.count_hot, plan.count_hot),
            strays: BTreeSet::new(),
            leaderless: BTreeSet::new(),
            is_window_open: false,
            owes_window: false,
            is_urgent: false,
            unseen_cost_ns: 0,
            changed_at_ns: 0,
            shed_at_ns: 0,
            ledger: shed::Ledger::default(),
            checked_at_ns: 0,
        })
    }

    /// Finds the functions in the processes that are running. Where a pattern names no module,
    /// nothing that is loaded later can be meant, so a miss is an error.
    pub fn prepare(&mut self, plan: &Plan, processes: &mut Processes) -> Result<(), Error> {
        self.resolve(processes)?;
        if !matches!(plan.target, Target::Running { .. }) {
            return Ok(());
        }
        if let Some(miss) = self
            .misses(processes, |pattern| pattern.module().is_none())
            .next()
        {
            return Err(miss.into());
        }
        match self.resolver.unprobeable.first() {
            Some(reason) if self.resolver.slots.is_empty() => {
                Err(Error::Unprobeable(reason.clone()))
            }
            _ => Ok(()),
        }
    }

    /// Starts to take all probes out, for good.
    pub fn detach(&mut self) {
        self.has_ended = true;
        self.links.dismiss();
    }

    /// Does what is due. If that fails later in the run, the probes come out and the rest goes on.
    pub fn update(
        &mut self,
        programs: &Programs,
        processes: &mut Processes,
        samples: &Samples,
        now_ns: u64,
    ) -> Result<(), Error> {
        if self.has_ended {
            processes.changed.clear();
            return Ok(());
        }
        match self.try_update(programs, processes, samples, now_ns) {
            Err(error) if self.has_run_for(START_NS, now_ns) => {
                self.detach();
                self.note_outage(now_ns, "was not probed to the end", |_| true);
                self.failure = Some(format!("the probes had to come out: {error}"));
                self.resolver.notices.extend(self.failure.clone());
                Ok(())
            }
            outcome => outcome,
        }
    }

    fn has_run_for(&self, length_ns: u64, now_ns: u64) -> bool {
        (self.started_ns).is_some_and(|started_ns| now_ns - started_ns >= length_ns)
    }

    /// Notes that the probes in some modules have been out since this time.
    fn note_outage(&mut self, time_ns: u64, reason: &'static str, hits: impl Fn(u16) -> bool) {
        for slot in (self.resolver.slots.iter_mut()).filter(|slot| hits(slot.module)) {
            slot.off_since.get_or_insert(Mark {
                time_ns,
                weight: u64::MAX,
            });
            slot.lapse(reason);
        }
    }

    fn try_update(
        &mut self,
        programs: &Programs,
        processes: &mut Processes,
        samples: &Samples,
        now_ns: u64,
    ) -> Result<(), Error> {
        let maps = &programs.maps;
        if now_ns - self.checked_at_ns >= CHECK_GAP_NS {
            self.checked_at_ns = now_ns;
            let losses = self.links.check(programs)?;
            if let Some(time_ns) = losses.all_at_ns {
                self.note_outage(time_ns, STALLED, |_| true);
                self.is_urgent = true;
            }
            for module in losses.overwritten {
                self.note_outage(now_ns, OVERWRITTEN, |other| other == module);
                self.overwritten.insert(module);
            }
        }
        if self.count_hot.0 > 0 && self.has_run_for(hottest::SAMPLING_NS, now_ns) {
            self.choose_hottest(maps, processes, samples)?;
        }
        self.resolve(processes)?;

        let is_due = self.is_held || self.is_urgent || now_ns - self.changed_at_ns >= CHANGE_GAP_NS;
        if !is_due || self.stale.is_empty() && self.strays.is_empty() && !self.is_urgent {
            return Ok(());
        }
        self.changed_at_ns = now_ns;
        if std::mem::take(&mut self.is_urgent) {
            self.switch(programs, processes, samples)?;
        }
        self.relink(programs, processes, 0..self.admitted)?;
        for parent in std::mem::take(&mut self.strays) {
            self.links.sweep(programs, &processes.modules, parent)?;
        }
        Ok(())
    }

    /// The modules that it must be able to read until the end.
    pub fn modules(&self) -> impl Iterator<Item = u16> {
        self.resolver.modules()
    }

    /// Forgets other modules, whose numbers may go to new ones.
    pub fn forget(&mut self, modules: &[u16]) {
        for module in modules {
            self.resolver.forget(*module);
            self.seen.modules.remove(module);
            self.seen.executable.take_if(|own| own == module);
        }
    }

    pub fn has_lost_region(&self) -> bool {
        self.has_lost_region
    }

    pub fn take_notices(&mut self) -> Vec<String> {
        std::mem::take(&mut self.resolver.notices)
    }

    pub fn note_stray(&mut self, parent: Pid) {
        self.strays.insert(parent);
    }

    pub fn note_thread_exit(&mut self, pid: Pid, thread: Pid) {
        self.leaderless.extend((thread == pid).then_some(pid));
        self.links.lose(pid, thread, false);
        self.stale.insert(pid);
    }

    pub fn note_exec(&mut self, pid: Pid) {
        if self.leaderless.remove(&pid) {
            self.links.lose(pid, pid, true);
            self.stale.insert(pid);
        }
    }

    /// Works out the probes of the processes whose modules have changed.
    fn resolve(&mut self, processes: &mut Processes) -> Result<(), Error> {
        let mut changed: Vec<_> = processes.changed.drain().collect();
        changed.sort_unstable();
        for pid in changed {
            let Some(process) = processes.get(pid) else {
                continue;
            };
            let numbers = process.code.regions().map(|region| region.first.module());
            // The vDSO is a copy, and probes in it would catch nothing.
            let modules =
                numbers.filter(|&number| processes.modules.get(number).path.starts_with('/'));
            let loaded = Loaded {
                executable: process.executable,
                modules: modules.collect(),
            };
            self.seen.modules.extend(&loaded.modules);
            self.seen.executable = self.seen.executable.or(loaded.executable);
            let wanted = self.resolver.resolve(&processes.modules, &loaded)?;
            if !self.is_scoped {
                self.widen(&wanted);
            } else if process.exited_at_ns.is_some() {
                if !self.is_held && (self.stale.contains(&pid) || !self.wanted.contains_key(&pid)) {
                    self.for_slots_of(wanted.values().flatten(), |slot| slot.lapse(LATE));
                }
                self.leaderless.remove(&pid);
                self.stale.extend(self.wanted.remove(&pid).map(|_| pid));
            } else if self.wanted.insert(pid, wanted.clone()) != Some(wanted) {
                self.stale.insert(pid);
            }
        }
        Ok(())
    }

    /// Adds to the probes that are in every process.
    fn widen(&mut self, more: &Wanted) {
        let all = self.wanted.entry(EVERY_PROCESS).or_default();
        for (module, probes) in more.iter() {
            let mut joined = [&probes[..], all.get(module).map_or(&[][..], Vec::as_slice)].concat();
            joined.sort_unstable_by_key(|&(offset, cookie)| (offset, cookie.0));
            joined.dedup();
            if all.get(module) != Some(&joined) {
                std::rc::Rc::make_mut(all).insert(*module, joined);
                self.stale.insert(EVERY_PROCESS);
            }
        }
    }

    /// Why those of the patterns that `filter` picks have matched nothing.
    fn misses<'a>(
        &'a self,
        processes: &'a Processes,
        filter: fn(&crate::profile::Pattern) -> bool,
    ) -> impl Iterator<Item = crate::binary::functions::Miss> {
        let patterns = self.resolver.patterns.iter().zip(&self.resolver.matched);
        let missed = patterns.filter(move |&((_, pattern), &matched)| !matched && filter(pattern));
        missed.filter_map(|((_, pattern), _)| {
            self.resolver.miss(&processes.modules, &self.seen, pattern)
        })
    }
}

const STALLED: &str = "was not probed while ebprof was stopped or held up";
const OVERWRITTEN: &str = "was not probed once its file had been opened for writing";
const LATE: &str = "may have been called in a new process or library before its probes were in";
