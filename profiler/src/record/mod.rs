//! The run: the event loop, the budget and draining. It gives a profile with raw addresses.

mod address_space;
mod assemble;
mod budget;
pub mod catalogs;
mod cells;
mod copy;
mod cut;
mod drain;
mod error;
mod launch;
mod modules;
mod plan;
mod probes;
mod processes;
mod run;
mod samples;
mod setup;

use std::time::Duration;

use aya::maps::{MapData, RingBuf};
use budget::Budget;
use copy::StackCopy;
use cut::Interval;
use ebprof_ebpf::state::{Control, MAX_EVENTS};
pub use error::Error;
use hashbrown::HashMap;
use launch::Launched;
pub use plan::{Command, Plan, Role, Target};
use probes::Probes;
use processes::Processes;
pub use run::{Ending, Run};
use samples::Samples;

use crate::kernel::{self, Priority, Programs, Samplers, now_ns};
use crate::profile::{self, Unit};
use crate::target::Pid;

/// How often the recorder looks round when nothing wakes it.
const TICK: Duration = Duration::from_millis(100);
/// The same just after something has happened that more is about to follow.
const SOON: Duration = Duration::from_millis(2);

/// A recording. Dropping it takes everything out of the kernel.
pub struct Recorder {
    ring: RingBuf<MapData>,
    state: State,
}

/// All of a [`Recorder`] that a record from the ring can change.
struct State {
    /// First, so that probes come out before anything else goes.
    probes: Option<Probes>,
    plan: Plan,
    title: String,
    programs: Programs,
    samplers: Samplers,
    processes: Processes,
    samples: Samples,
    budget: Budget,
    launched: Option<Launched>,
    /// The copies that are arriving, by their scratch space.
    copies: HashMap<u64, StackCopy>,
    interval: Interval,
    /// The forks of children that are not recorded.
    unfollowed_forks: u64,
    /// Whether more is about to follow that may not wake the recorder.
    has_more: bool,
    /// The limit on open files that a launched command gets back.
    original_limit: rustix::process::Rlimit,
    priority: Priority,
    looked_round_at_ns: u64,
    notices: Vec<String>,
    warnings: Vec<String>,
}

impl Recorder {
    /// Does all that can fail short of launching a command, and records nothing yet.
    pub fn prepare(plan: Plan) -> Result<Self, Error> {
        let check_target = || match &plan.target {
            Target::Running { pids, .. } => pids.iter().try_for_each(|pid| pid.check()),
            _ => Ok(()),
        };
        check_target()?;
        let sampled = plan.events.len();
        if sampled + usize::from(plan.off_cpu) > MAX_EVENTS as usize {
            return Err(Error::TooManyEvents);
        }
        let priority = Priority::current();
        priority.keep_pace();
        let original_limit = kernel::raise_file_limit();
        let mut processes = Processes::new()?;
        let samplers = Samplers::open(&plan.events, plan.rate)?;
        let lockup = kernel::stack_reading_hazard();
        let (mut programs, ring) = Programs::load(
            setup::config(&plan, &samplers, lockup.is_none())?,
            setup::sizes(&plan),
        )?;
        programs.sample(&samplers)?;
        if plan.off_cpu {
            programs.watch_waits()?;
        }
        let mut probes = plan
            .is_probing()
            .then(|| Probes::new(&plan, &programs))
            .transpose()?;
        let budget = Budget::new(&plan, &programs.maps);
        setup::enlist(&plan, &programs.maps, &mut processes)?;
        if let Some(probes) = &mut probes
            && let Err(error) = probes.prepare(&plan, &mut processes)
        {
            // A process that has just exited has no functions.
            check_target()?;
            return Err(error);
        }
        let state = State {
            probes,
            title: title(&plan.target),
            notices: samplers.notices().to_vec(),
            warnings: lockup.iter().map(ToString::to_string).collect(),
            plan,
            programs,
            samplers,
            processes,
            samples: Samples::default(),
            budget,
            launched: None,
            copies: HashMap::new(),
            interval: Interval::default(),
            unfollowed_forks: 0,
            has_more: false,
            looked_round_at_ns: 0,
            original_limit,
            priority,
        };
        Ok(Self { ring, state })
    }

    /// What is recorded, as in `detect (pid 1234)`.
    pub fn title(&self) -> &str {
        &self.state.title
    }

    /// The events, in the order that profiles have them.
    pub fn events(&self) -> Vec<profile::Event> {
        let name = || "off-cpu".to_owned();
        let waiting = profile::Event {
            requested: name(),
            name: name(),
            unit: Unit::WaitNanoseconds,
            ..profile::Event::default()
        };
        let mut events = self.state.samplers.events();
        events.extend(self.state.plan.off_cpu.then_some(waiting));
        events
    }

    /// What a probe was found to cost on an instruction that the kernel emulates, and on any other.
    pub fn probe_costs_ns(&self) -> [u64; 2] {
        [Control::CheapProbeCostNs, Control::DearProbeCostNs]
            .map(|cost| self.state.programs.maps.controls.get(cost))
    }

    /// What there is to tell the user since the last call.
    pub fn take_notices(&mut self) -> Vec<String> {
        let mut notices = std::mem::take(&mut self.state.notices);
        notices.extend(self.state.probes.iter_mut().flat_map(Probes::take_notices));
        notices
    }

    /// The status of a launched command's first process, once that has ended.
    pub fn command_status(&self) -> Option<u8> {
        self.state.launched.as_ref()?.status
    }

    /// The processes of a launched command that are still running.
    pub fn survivors(&self) -> Vec<Pid> {
        let mut live: Vec<_> = self
            .state
            .processes
            .live()
            .filter(|_| self.state.launched.is_some())
            .collect();
        live.sort_unstable();
        live
    }

    /// Attaches batches of probes for as long as the budget affords them. If some are left, it tells
    /// how long it can be until the next call.
    fn attach(&mut self) -> Result<Option<Duration>, Error> {
        loop {
            self.drain();
            if self.ending() == Some(Ending::TargetExited) {
                return Ok(None);
            }
            let (state, now) = (&mut self.state, now_ns());
            let (maps, Some(probes)) = (&state.programs.maps, &mut state.probes) else {
                return Ok(None);
            };
            let is_paid_for = state.budget.pace_attaching(maps, probes, now);
            probes.update(&state.programs, &mut state.processes, &state.samples, now)?;
            if !is_paid_for {
                // A hot function shows soon after it goes in, or not at all.
                return Ok(Some(probes.since_last_change(now).min(TICK)));
            }
            if !probes.attach_batch(&state.programs, &state.processes)? {
                return Ok(None);
            }
        }
    }

    /// Starts recording, and launches the command if there is one.
    fn start(&mut self) -> Result<(), Error> {
        let state = &mut self.state;
        let sleepers = state.plan.off_cpu
            && !state.plan.has(Role::During)
            && !matches!(state.plan.target, Target::Command(_));
        let sleepers = sleepers.then(|| state.programs.sleepers()).transpose()?;
        state
            .budget
            .start(&state.programs.maps, state.probes.as_ref());
        if let Some(probes) = &mut state.probes {
            probes.start(now_ns());
        }
        state
            .samplers
            .enable()
            .map_err(kernel::Error::to("start the perf events"))?;
        state.processes.start_clocks();
        state.begin_interval(now_ns(), state.cpu_time_ns());
        state.programs.maps.controls.set(Control::Recording, 1);

        if let Target::Command(command) = &state.plan.target {
            state.priority.restore();
            let launched = Launched::start(command, state.plan.is_probing(), state.original_limit);
            state.priority.go_ahead();
            state.programs.maps.processes.take(std::process::id());
            let launched = state.launched.insert(launched?);
            state.title = format!("{} (pid {})", state.title, launched.pid.0);
        }
        if let Some(sleepers) = sleepers {
            while rustix::io::read(&sleepers, &mut [0]) == Err(rustix::io::Errno::AGAIN) {
                self.drain();
            }
        }
        self.poll().map(drop)
    }

    /// Does all that is due, and tells how long it can be until the next call.
    fn poll(&mut self) -> Result<Duration, Error> {
        // A thread that has stopped has sent all its records, so the stops are taken first.
        let stops = self
            .state
            .launched
            .as_mut()
            .map(Launched::stops)
            .unwrap_or_default();
        let drained_to_ns = now_ns();
        self.drain();
        let state = &mut self.state;
        let now = now_ns();
        if now - state.looked_round_at_ns >= TICK.as_nanos() as u64 {
            state.looked_round_at_ns = now;
            state.renew_tallies();
            state.processes.find_exits(&state.programs.maps, now);
            state.programs.flush_log();
        }
        let maps = &state.programs.maps;
        state
            .budget
            .enforce(maps, &mut state.samplers, state.probes.as_mut(), now);
        let updated = match &mut state.probes {
            Some(probes) => {
                probes.open_window(maps, state.budget.affords_window(maps, probes, now), now);
                probes.update(&state.programs, &mut state.processes, &state.samples, now)
            }
            None => {
                state.processes.changed.clear();
                Ok(())
            }
        };
        state.processes.bury(maps, drained_to_ns);
        if let Some(launched) = &mut state.launched {
            stops.into_iter().for_each(|stop| launched.release(stop));
        }
        updated?;
        let is_busy = std::mem::take(&mut state.has_more) || state.budget.is_exceeded(maps);
        Ok(if is_busy { SOON } else { TICK })
    }

    /// Why recording cannot go on, if it cannot.
    fn ending(&self) -> Option<Ending> {
        let state = &self.state;
        let is_empty = state.processes.live().next().is_none();
        let has_ended = match state.plan.target {
            Target::Running { .. } => is_empty,
            Target::Command(_) => is_empty && self.command_status().is_some(),
            Target::Cgroup(_) | Target::All => false,
        };
        let lost_region = state.probes.as_ref().is_some_and(Probes::has_lost_region);
        (has_ended.then_some(Ending::TargetExited)).or(lost_region.then_some(Ending::OverBudget))
    }
}

fn title(target: &Target) -> String {
    match target {
        Target::Running { pids, children } => {
            let each: Vec<_> = pids
                .iter()
                .map(|pid| format!("{} (pid {})", pid.name(), pid.0))
                .collect();
            each.join(", ") + if *children { " and descendants" } else { "" }
        }
        Target::Command(command) => {
            let program = std::path::Path::new(&command.words[0]);
            program
                .file_name()
                .unwrap_or_default()
                .to_string_lossy()
                .into_owned()
        }
        Target::Cgroup(folder) => format!("cgroup {}", folder.display()),
        Target::All => "all processes".to_owned(),
    }
}
