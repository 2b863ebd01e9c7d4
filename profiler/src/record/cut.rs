//! Ends one interval of the recording, and makes a profile of it.

use std::time::{Duration, SystemTime};

use ebprof_ebpf::state::{Control, MAX_EVENTS};
use hashbrown::HashMap;

use super::assemble::Assembly;
use super::probes::Probes;
use super::{Recorder, Role, State, Target};
use crate::kernel::{Sizes, now_ns};
use crate::profile::Profile;
use crate::target::{self, ModuleSource, Pid};

/// Longer than any program that cannot be preempted runs.
const GRACE: Duration = Duration::from_millis(1);
/// How long an idle target's descendants are watched, to tell whether they are busy.
const WATCH: Duration = Duration::from_millis(50);

/// Where the running totals stood when the interval began.
#[derive(Default)]
pub struct Interval {
    start_ns: u64,
    since_epoch_ns: u64,
    cpu_time_ns: u64,
    lost: [u64; MAX_EVENTS as usize],
}

impl Recorder {
    /// The profile since the last one. With `is_last`, recording stops and the probes come out.
    pub(super) fn cut(&mut self, is_last: bool) -> (Profile, Vec<ModuleSource>) {
        let end_ns = now_ns();
        if is_last {
            self.state.programs.maps.controls.set(Control::Recording, 0);
            let _ = self.state.samplers.disable();
            self.state
                .probes
                .iter_mut()
                .for_each(|probes| probes.detach());
            std::thread::sleep(GRACE);
        }
        let cpu_time_ns = self.state.cpu_time_ns();
        self.drain();
        let mut events = self.events();
        let state = &mut self.state;
        state.samples.retire(&state.programs.maps);
        let waits: HashMap<_, _> = state.programs.maps.waits.iter().collect();
        for wait in waits.values() {
            state
                .samples
                .add_to(wait.key, wait.between(state.interval.start_ns, end_ns));
        }
        let earlier = state.begin_interval(end_ns, cpu_time_ns);
        if !is_last {
            std::thread::sleep(GRACE);
        }
        state.collect_tallies();
        state.processes.modules.check();

        for (at, event) in events.iter_mut().enumerate() {
            event.lost = state.interval.lost[at] - earlier.lost[at];
        }
        let has_regions = [Role::Start, Role::Stop, Role::During]
            .into_iter()
            .any(|role| state.plan.has(role));
        let duration_ns = end_ns - earlier.start_ns;
        let coverage = state.samplers.coverage().unwrap_or_default();
        let mut profile = Profile {
            title: state.title.clone(),
            start_ns: earlier.since_epoch_ns,
            duration_ns,
            cpu_time_ns: (!has_regions).then(|| cpu_time_ns.saturating_sub(earlier.cpu_time_ns)),
            events,
            overhead: Some(state.budget.overhead(
                &state.programs.maps,
                state.probes.as_ref(),
                end_ns,
            )),
            warnings: state.warnings(),
            ..Profile::default()
        };
        profile
            .warnings
            .extend(coverage.iter().flat_map(|event| event.warnings.clone()));

        let weights = state
            .probes
            .as_ref()
            .map(|probes| probes.weights(&state.programs.maps, &state.processes, &state.samples));
        let mut assembly = Assembly::new(profile, &state.processes.modules, &state.programs);
        let scales: Vec<_> = coverage.iter().map(|event| event.scale).collect();
        assembly.add_sums(state.samples.take(), &scales, state.probes.is_some());
        if let Some((probes, weights)) = state.probes.as_mut().zip(weights) {
            probes.report(
                &mut assembly,
                &state.programs.maps,
                &state.processes,
                &weights,
                end_ns,
                is_last,
            );
        }
        let (mut profile, sources) = assembly.finish();
        let sampled = state.samples.sums.frames.iter().map(|frame| frame.module());
        let probed = state.probes.iter().flat_map(Probes::modules);
        let closed = state.processes.close_unused(sampled.chain(probed));
        (state.probes.iter_mut()).for_each(|probes| probes.forget(closed));
        if profile.samples.is_empty() && !profile.events.is_empty() {
            let why = state.why_no_samples(&profile, has_regions, is_last);
            profile
                .warnings
                .push(format!("{}: {why}", crate::profile::NO_SAMPLES));
        }
        (profile, sources)
    }
}

impl State {
    /// Starts an interval, and gives the one before.
    pub(super) fn begin_interval(&mut self, start_ns: u64, cpu_time_ns: u64) -> Interval {
        let controls = &self.programs.maps.controls;
        controls.set(Control::IntervalStartNs, start_ns);
        let since_epoch = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let next = Interval {
            start_ns,
            since_epoch_ns: (since_epoch.as_nanos() as u64).saturating_sub(now_ns() - start_ns),
            cpu_time_ns,
            lost: std::array::from_fn(|event| controls.get_nth(Control::LostSamples, event)),
        };
        std::mem::replace(&mut self.interval, next)
    }

    /// Keeps the kernel's tallies from filling up with stacks that no longer occur.
    pub(super) fn renew_tallies(&mut self) {
        if self.samples.is_retiring() {
            self.collect_tallies();
        } else if self.samples.is_crowded() {
            self.samples.retire(&self.programs.maps);
        }
    }

    fn collect_tallies(&mut self) {
        let maps = &self.programs.maps;
        self.samples
            .collect(maps, &maps.waits.iter().map(|(_, wait)| wait.key).collect());
    }

    /// A running total of the target's CPU time.
    pub(super) fn cpu_time_ns(&self) -> u64 {
        match &self.plan.target {
            Target::Running { .. } | Target::Command(_) => {
                self.processes.cpu_time_ns(&self.programs.maps)
            }
            Target::Cgroup(folder) => target::cgroup_cpu_time_ns(folder).unwrap_or(0),
            Target::All => machine_cpu_time_ns().unwrap_or(0),
        }
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = self.warnings.clone();
        warnings.extend(self.budget.warnings());
        if self.programs.maps.controls.get(Control::LostProcesses) > 0 {
            let limit = super::setup::sizes(&self.plan).processes;
            warnings.push(format!(
                "some processes are missing, as more than {limit} ran at once"
            ));
        }
        if self.programs.maps.controls.get(Control::LostThreads) > 0 {
            let limit = Sizes::THREADS;
            warnings.push(format!(
                "more than {limit} threads ran at once; the budget and --during missed the rest"
            ));
        }
        if self.processes.lost_notices {
            warnings.push("code was mapped faster than it could be followed, so some short processes may lack stacks".to_owned());
        }
        warnings
    }

    fn why_no_samples(&self, profile: &Profile, has_regions: bool, is_last: bool) -> String {
        let used = Duration::from_nanos(profile.cpu_time_ns.unwrap_or(0));
        if has_regions {
            return "none fell in the region that was to be recorded".to_owned();
        }
        if let Target::Running {
            pids,
            children: false,
        } = &self.plan.target
            && (self.unfollowed_forks > 0 || is_last && are_busy(&Pid::descendants(pids)))
        {
            let used = if used < GRACE {
                "no".to_owned()
            } else {
                format!("{used:.0?} of")
            };
            return format!("it used {used} CPU, but its children were busy; add --children");
        }
        if used < GRACE && self.launched.is_none() {
            return "it used no CPU; --off-cpu shows where it waits".to_owned();
        }
        format!("it used {used:.1?} of CPU; sample more often with -F or -c, or record for longer")
    }
}

fn are_busy(processes: &[Pid]) -> bool {
    let used = || {
        processes
            .iter()
            .filter_map(|pid| pid.cpu_time_ns())
            .sum::<u64>()
    };
    let before = used();
    !processes.is_empty() && {
        std::thread::sleep(WATCH);
        used() != before
    }
}

fn machine_cpu_time_ns() -> Option<u64> {
    let total = <procfs::KernelStats as procfs::CurrentSI>::current()
        .ok()?
        .total;
    let interrupts = total.irq_ms().unwrap_or(0) + total.softirq_ms().unwrap_or(0);
    Some((total.user_ms() + total.nice_ms() + total.system_ms() + interrupts) * 1_000_000)
}
