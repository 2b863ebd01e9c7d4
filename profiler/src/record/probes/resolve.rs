//! From patterns and the modules of a process to probes, each for the slot of a function.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use ebprof_ebpf::probe::{Cookie, MAX_FUNCTIONS};
use hashbrown::HashMap;

use super::files::Loaded;
use super::slot::Slot;
use crate::binary::ElfAddress;
use crate::binary::functions::{self, Function, Miss};
use crate::binary::probe::{self, Cost, Enter, Register, Request, Site};
use crate::profile::Pattern;
use crate::record::modules::Modules;
use crate::record::{Error, Role};
use crate::target::DebugFiles;

/// A file offset with its cookie.
pub type Probe = (u64, Cookie);
/// The probes for a set of modules, by module.
pub type Wanted = Rc<BTreeMap<u16, Vec<Probe>>>;

pub struct Resolver {
    pub slots: Vec<Slot>,
    pub patterns: Vec<(Role, Pattern)>,
    /// For each pattern, whether it has ever matched.
    pub matched: Vec<bool>,
    pub notices: Vec<String>,
    /// The functions that matched but cannot be probed, each with the reason.
    pub unprobeable: BTreeSet<String>,
    slot_numbers: HashMap<(u16, ElfAddress), u16>,
    /// Whether a module holds anything of interest. Most hold nothing, and are read only this once.
    relevant: HashMap<u16, bool>,
    wanted: HashMap<Loaded, Wanted>,
    /// The functions in other modules that timed ones end in, each with the slots that do.
    tail_calls: BTreeMap<String, BTreeSet<u16>>,
    debug_files: DebugFiles,
    options: probe::Options,
}

impl Resolver {
    pub fn new(
        patterns: Vec<(Role, Pattern)>,
        debug_files: DebugFiles,
        options: probe::Options,
    ) -> Self {
        Self {
            slots: Vec::new(),
            matched: vec![false; patterns.len()],
            patterns,
            notices: Vec::new(),
            unprobeable: BTreeSet::new(),
            slot_numbers: HashMap::new(),
            relevant: HashMap::new(),
            wanted: HashMap::new(),
            tail_calls: BTreeMap::new(),
            debug_files,
            options,
        }
    }

    pub fn add_pattern(&mut self, role: Role, pattern: Pattern) {
        self.patterns.push((role, pattern));
        self.matched.push(false);
        self.relevant.clear();
        self.wanted.clear();
    }

    /// The modules that hold, or have held, something to probe.
    pub fn modules(&self) -> impl Iterator<Item = u16> {
        let relevant = self
            .relevant
            .iter()
            .filter(|(_, is_relevant)| **is_relevant);
        (relevant.map(|(&module, _)| module)).chain(self.slots.iter().map(|slot| slot.module))
    }

    /// Forgets that a module holds nothing to probe.
    pub fn forget(&mut self, module: u16) {
        self.relevant.remove(&module);
    }

    /// The probes for a process that has these modules.
    pub fn resolve(&mut self, modules: &Modules, loaded: &Loaded) -> Result<Wanted, Error> {
        loop {
            let unread: Vec<_> = loaded
                .modules
                .iter()
                .copied()
                .filter(|module| !self.relevant.contains_key(module))
                .collect();
            for module in unread {
                let only = Loaded {
                    executable: loaded.executable,
                    modules: [module].into(),
                };
                let is_relevant = only.read(modules, &self.debug_files, |_, files| {
                    let follow = |link: &str| only.follow_link(modules, link);
                    let callees = self
                        .tail_calls
                        .keys()
                        .filter_map(|symbol| symbol.parse().ok());
                    let mut patterns = self
                        .patterns
                        .iter()
                        .map(|(_, pattern)| pattern.clone())
                        .chain(callees);
                    patterns
                        .any(|pattern| files.iter().any(|file| file.has_match(&pattern, &follow)))
                });
                self.relevant.insert(module, is_relevant);
            }
            let relevant = loaded
                .modules
                .iter()
                .copied()
                .filter(|module| self.relevant[module]);
            // Programs that differ only in what holds no probes share a plan.
            let relevant = Loaded {
                executable: loaded
                    .executable
                    .filter(|module| self.relevant.get(module) == Some(&true)),
                modules: relevant.collect(),
            };
            if let Some(wanted) = self.wanted.get(&relevant) {
                return Ok(wanted.clone());
            }
            let (known, debug_files) = (self.tail_calls.clone(), self.debug_files.clone());
            let wanted = relevant.read(modules, &debug_files, |numbers, files| {
                self.plan(numbers, files, |link| relevant.follow_link(modules, link))
            })?;
            if self.tail_calls == known {
                self.wanted.insert(relevant, Rc::new(wanted));
            } else {
                self.relevant.retain(|_, is_relevant| *is_relevant);
                self.wanted.clear();
            }
        }
    }

    /// Why a pattern matches nothing among these modules.
    pub fn miss(&self, modules: &Modules, loaded: &Loaded, pattern: &Pattern) -> Option<Miss> {
        loaded.read(modules, &self.debug_files, |_, files| {
            functions::select(pattern, files, |link| loaded.follow_link(modules, link)).err()
        })
    }

    /// The function around each of these file offsets.
    pub fn functions_at(
        &self,
        modules: &Modules,
        module: u16,
        offsets: &[u64],
    ) -> Vec<Option<Function>> {
        let only = Loaded {
            executable: None,
            modules: [module].into(),
        };
        only.read(modules, &self.debug_files, |_, files| {
            let offsets = offsets.iter().copied().map(crate::binary::FileOffset);
            (files.first()).map_or(Vec::new(), |file| file.catalog.functions_around(offsets))
        })
    }

    fn plan(
        &mut self,
        numbers: &[u16],
        files: &[functions::Module<'_, '_>],
        follow: impl Fn(&str) -> Option<String>,
    ) -> Result<BTreeMap<u16, Vec<Probe>>, Error> {
        let mut chosen: Vec<BTreeMap<ElfAddress, Choice>> =
            files.iter().map(|_| BTreeMap::new()).collect();
        let mut choose = |file: usize, function: Function, add: &dyn Fn(&mut Choice)| {
            let is_named = function.named;
            let choice = chosen[file]
                .entry(function.entry)
                .or_insert_with(|| Choice {
                    function,
                    roles: BTreeSet::new(),
                    ends: BTreeSet::new(),
                });
            choice.function.named |= is_named;
            add(choice);
        };
        for ((role, pattern), matched) in self.patterns.iter().zip(&mut self.matched) {
            if !files.iter().any(|file| file.has_match(pattern, &follow)) {
                continue;
            }
            let selection = functions::select(pattern, files, &follow)?;
            if !std::mem::replace(matched, true) {
                self.notices.extend(describe(pattern, &selection, files));
            }
            for (file, functions) in selection.matched {
                functions.into_iter().for_each(|function| {
                    choose(file, function, &|choice| choice.roles.extend([role]))
                });
            }
        }
        for (symbol, slots) in &self.tail_calls {
            for (at, file) in files.iter().enumerate() {
                let callees = symbol
                    .parse()
                    .map(|pattern| file.catalog.find(&pattern))
                    .unwrap_or_default();
                callees.into_iter().for_each(|callee| {
                    choose(
                        at,
                        Function {
                            named: false,
                            ..callee
                        },
                        &|choice| choice.ends.extend(slots),
                    )
                });
            }
        }
        if chosen.iter().map(BTreeMap::len).sum::<usize>() >= MAX_FUNCTIONS as usize {
            return Err(Error::TooManyFunctions);
        }

        let mut wanted = BTreeMap::new();
        for ((&module, file), choices) in numbers
            .iter()
            .zip(files)
            .zip(&chosen)
            .filter(|(_, choices)| !choices.is_empty())
        {
            let requests: Vec<_> = choices.values().map(Choice::request).collect();
            let mut probes = Vec::new();
            for (choice, plan) in
                choices
                    .values()
                    .zip(probe::plan(file.catalog, &requests, self.options))
            {
                let reason = match plan {
                    Ok(plan) if plan.is_go && choice.roles.contains(&Role::During) => {
                        "--during follows a thread, and a goroutine changes threads".to_owned()
                    }
                    Ok(plan) => {
                        self.add_probes(module, choice, &plan, &mut probes)?;
                        continue;
                    }
                    Err(reason) => reason.to_string(),
                };
                self.unprobeable.extend(
                    (!choice.roles.is_empty())
                        .then(|| format!("{} cannot be probed: {reason}", choice.function.name)),
                );
            }
            probes.sort_unstable_by_key(|&(offset, cookie): &Probe| (offset, cookie.0));
            probes.dedup();
            wanted.insert(module, probes);
        }
        Ok(wanted)
    }

    fn add_probes(
        &mut self,
        module: u16,
        choice: &Choice,
        plan: &probe::Plan,
        probes: &mut Vec<Probe>,
    ) -> Result<(), Error> {
        for (&slot, site) in choice.ends.iter().flat_map(|slot| {
            plan.sites
                .iter()
                .filter(|site| site.exits)
                .map(move |site| (slot, site))
        }) {
            let only_exit = Site {
                weight: 0,
                enters: None,
                ..*site
            };
            probes.extend(
                cookie(
                    slot,
                    &self.slots[usize::from(slot)].roles,
                    &only_exit,
                    plan.is_go,
                )
                .map(|cookie| (site.offset.0, cookie)),
            );
        }
        if choice.roles.is_empty() {
            return Ok(());
        }
        // The last slot is for calibration.
        let next = u16::try_from(self.slots.len() + 1).map_err(|_| Error::TooManyFunctions)? - 1;
        let number = *self
            .slot_numbers
            .entry((module, choice.function.entry))
            .or_insert(next);
        if number == next {
            self.slots
                .push(Slot::new(module, choice.function.clone(), plan));
        }
        let slot = &mut self.slots[usize::from(number)];
        slot.roles.extend(&choice.roles);
        for site in &plan.sites {
            match cookie(number, &choice.roles, site, plan.is_go) {
                Some(cookie) if cookie.weight() == 0 && !cookie.has(Cookie::ACTIONS) => {}
                Some(cookie) => probes.push((site.offset.0, cookie)),
                None => slot.doubt("has a frame too large to probe"),
            }
        }
        if choice.roles.contains(&Role::Time) || choice.roles.contains(&Role::During) {
            for symbol in &plan.tail_callees {
                self.tail_calls
                    .entry(symbol.clone())
                    .or_default()
                    .insert(number);
            }
        }
        Ok(())
    }
}

/// A function to probe.
struct Choice {
    function: Function,
    roles: BTreeSet<Role>,
    /// The slots whose calls end when its own do, since they jump to it.
    ends: BTreeSet<u16>,
}

impl Choice {
    fn request(&self) -> Request<'_> {
        let timed = self.roles.contains(&Role::Time)
            || self.roles.contains(&Role::During)
            || !self.ends.is_empty();
        Request {
            function: &self.function,
            timed,
        }
    }
}

fn cookie(slot: u16, roles: &BTreeSet<Role>, site: &Site, is_go: bool) -> Option<Cookie> {
    let has = |role| roles.contains(&role);
    let flags = [
        (has(Role::Time) && site.enters.is_some(), Cookie::ENTER),
        (site.enters == Some(Enter::Repeatedly), Cookie::REPEATS),
        (has(Role::Time) && site.exits, Cookie::LEAVE),
        (has(Role::Start) && site.weight > 0, Cookie::START),
        (has(Role::Stop) && site.weight > 0, Cookie::STOP),
        (has(Role::During) && site.enters.is_some(), Cookie::OPEN),
        (has(Role::During) && site.exits, Cookie::CLOSE),
        (site.cost == Cost::Stepped, Cookie::DEAR),
        (
            site.frame
                .is_some_and(|frame| frame.base == Register::FramePointer),
            Cookie::FROM_FP,
        ),
        (site.frame.is_none(), Cookie::AT_CALLER),
        (is_go, Cookie::GO),
    ];
    let flags = flags
        .iter()
        .filter(|(applies, _)| *applies)
        .map(|(_, flag)| flag)
        .sum();
    let weight = if has(Role::Count) || has(Role::Time) {
        site.weight
    } else {
        0
    };
    Cookie::new(
        slot,
        flags,
        weight,
        site.frame.map_or(0, |frame| frame.cfa_offset),
    )
    .map(|cookie| cookie.ending_if(site.exit_condition))
}

/// Says where a pattern matched, unless that is plain.
fn describe(
    pattern: &Pattern,
    selection: &functions::Selection,
    files: &[functions::Module<'_, '_>],
) -> Option<String> {
    let name = |&at: &usize| crate::profile::file_name(files[at].path);
    let is_plain = matches!(&selection.matched[..], [(at, one)] if one.len() == 1 && (files[*at].is_executable || pattern.module().is_some()));
    let matched: Vec<_> = selection
        .matched
        .iter()
        .map(|(at, functions)| format!("{} in {}", functions.len(), name(at)))
        .collect();
    let text = format!("'{pattern}' matches {}", matched.join(", "));
    let others: Vec<_> = selection.passed_over.iter().map(name).collect();
    match others.first() {
        None => (!is_plain).then_some(text),
        Some(first) => Some(format!(
            "{text}; passed over {} (name one as in '{first}:{pattern}')",
            others.join(", ")
        )),
    }
}
