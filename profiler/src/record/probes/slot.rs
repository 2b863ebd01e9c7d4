//! A probed function, and for how much of the run its probes have been in.

use std::collections::BTreeSet;

use crate::binary::functions::Function;
use crate::binary::probe::Plan;
use crate::record::Role;

pub struct Slot {
    pub module: u16,
    pub function: Function,
    pub roles: BTreeSet<Role>,
    pub aliases: Vec<String>,
    /// Why calls may be missed in any interval, each to follow the function's name.
    inexact: Vec<String>,
    /// Why they may have been in this one.
    lapses: BTreeSet<&'static str>,
    pub untimed: Option<String>,
    /// Whether it is too dear for the budget, and so is probed only in windows.
    pub is_shed: bool,
    /// The time in this interval that its probes were off, without the present spell.
    pub off: Mark,
    /// When the present spell without probes began.
    pub off_since: Option<Mark>,
    /// Its calls and its timed calls in earlier intervals.
    pub reported: (u64, u64),
}

/// A point in the run, or a length of it.
#[derive(Clone, Copy, Default)]
pub struct Mark {
    pub time_ns: u64,
    /// The weight of the samples in the function's own code.
    pub weight: u64,
}

impl Slot {
    pub fn new(module: u16, function: Function, plan: &Plan) -> Self {
        let mut aliases = [&function.aliases[..], &plan.aliases].concat();
        aliases.sort();
        aliases.dedup();
        Self {
            module,
            function,
            roles: BTreeSet::new(),
            aliases,
            inexact: plan.inexact.clone(),
            lapses: BTreeSet::new(),
            untimed: plan.untimed.clone(),
            is_shed: false,
            off: Mark::default(),
            off_since: None,
            reported: (0, 0),
        }
    }

    pub fn bounds_region(&self) -> bool {
        self.roles
            .iter()
            .any(|role| matches!(role, Role::Start | Role::Stop | Role::During))
    }

    /// Notes why calls may be missed from now on.
    pub fn doubt(&mut self, reason: &str) {
        if !self.inexact.iter().any(|known| known == reason) {
            self.inexact.push(reason.to_owned());
        }
    }

    /// Notes why calls may have been missed until its probes are next in.
    pub fn lapse(&mut self, reason: &'static str) {
        self.lapses.insert(reason);
    }

    /// All the reasons that apply to the interval that is ending.
    pub fn take_doubts(&mut self) -> Vec<String> {
        let mut doubts = self.inexact.clone();
        doubts.extend(self.lapses.iter().map(|&reason| reason.to_owned()));
        if self.off_since.is_none() {
            self.lapses.clear();
        }
        doubts
    }

    /// Forgets what happened before recording began.
    pub fn start(&mut self, time_ns: u64) {
        let is_on = self.off_since.take().is_none() && !self.is_shed;
        self.off = Mark::default();
        self.switch(is_on, Mark { time_ns, weight: 0 });
        if is_on {
            self.lapses.clear();
        }
    }

    pub fn switch(&mut self, is_on: bool, now: Mark) {
        if let Some(since) = self.off_since.take() {
            self.off.time_ns += now.time_ns.saturating_sub(since.time_ns);
            self.off.weight += now.weight.saturating_sub(since.weight);
        }
        self.off_since = (!is_on).then_some(now);
    }
}
