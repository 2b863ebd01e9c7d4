//! Checks the machine, in the end by preparing real recordings of ebprof itself.

use rustix::thread::CapabilitySet;

use super::{Examination, Finding, Status};
use crate::event::{self, Rate};
use crate::kernel::{self, Obstacle, machine};
use crate::record::{Error, Plan, Recorder, Target};
use crate::target::Pid;

/// The capabilities that only some uses need, each with what fails without it.
const OPTIONAL: [(CapabilitySet, &str, &str); 3] = [
    (
        CapabilitySet::SYS_PTRACE,
        "CAP_SYS_PTRACE",
        "other users' processes cannot be recorded",
    ),
    (
        CapabilitySet::DAC_READ_SEARCH,
        "CAP_DAC_READ_SEARCH",
        "files that only other users may read give no names",
    ),
    (
        CapabilitySet::CHECKPOINT_RESTORE,
        "CAP_CHECKPOINT_RESTORE",
        "deleted and replaced libraries give no names",
    ),
];

pub fn examine() -> Examination {
    let sampling = try_plan(|_| {});
    let can_record = sampling.is_ok();
    let check = |name, obstacle: Option<Obstacle>, detail: &str| match obstacle {
        None => Finding::ok(name, detail),
        Some(obstacle) if can_record => Finding::limited(name, obstacle),
        Some(obstacle) => Finding::failed(name, obstacle),
    };
    let lockdown = machine::lockdown_mode().unwrap_or_else(|| "none reported".to_owned());
    let mut findings = vec![
        check(
            "kernel",
            Obstacle::old_kernel(),
            &format!("Linux {}", machine::release()),
        ),
        check("btf", Obstacle::no_btf(), "the kernel describes its types"),
        check("lockdown", Obstacle::lockdown(), &lockdown),
        check(
            "privileges",
            Obstacle::privileges(),
            "BPF and perf events are allowed",
        ),
    ];
    findings.extend(lacking_capabilities().filter(|_| can_record));
    findings.extend([pmu(), stacks()]);
    match sampling {
        Ok(_) => findings.extend([
            Finding::ok("sampling", "the programs load and attach"),
            probes(),
            match try_plan(|plan| plan.off_cpu = true) {
                Ok(_) => Finding::ok("off-cpu", "the scheduler can be traced"),
                Err(obstacle) => Finding::failed("off-cpu", obstacle),
            },
        ]),
        Err(_) if findings.iter().any(|found| found.status == Status::Failed) => {}
        Err(obstacle) => findings.push(Finding::failed("sampling", obstacle)),
    }
    Examination {
        can_record,
        findings,
    }
}

/// Does all that a run does before it records, and so fails as that would.
fn try_plan(change: impl FnOnce(&mut Plan)) -> Result<Recorder, Obstacle> {
    let mut plan = Plan {
        target: Target::Running {
            pids: vec![Pid(std::process::id())],
            children: false,
        },
        events: event::parse(&["cycles".to_owned()]).unwrap_or_default(),
        rate: Rate::Frequency(1),
        off_cpu: false,
        probes: Vec::new(),
        caller_depth: 0,
        count_hot: 0,
        budget_percent: None,
        debug_dirs: Vec::new(),
    };
    change(&mut plan);
    Recorder::prepare(plan).map_err(|error| match error {
        Error::Kernel(kernel::Error::Obstacle(obstacle)) => obstacle,
        other => Obstacle::new(
            other.to_string(),
            "check the limits on memory and open files; EBPROF_LOG=debug tells more",
        ),
    })
}

fn lacking_capabilities() -> impl Iterator<Item = Finding> {
    let lacking = OPTIONAL.into_iter().filter(|&(set, ..)| !machine::has(set));
    lacking.map(|(_, name, loss)| {
        let fix = format!("run ebprof with sudo, or give it {name}");
        Finding::limited("privileges", Obstacle::new(loss, fix))
    })
}

fn pmu() -> Finding {
    let devices = std::fs::read_dir("/sys/bus/event_source/devices");
    // Where even asking is forbidden, a core's PMU is the one that lists events or CPUs of its own.
    let is_listed = devices
        .into_iter()
        .flatten()
        .flatten()
        .any(|device| device.file_name() == "cpu" || device.path().join("cpus").exists());
    if is_listed && kernel::has_pmu() {
        return Finding::ok("pmu", "hardware events can be sampled");
    }
    let obstacle = Obstacle::new(
        "no hardware events, as is usual in a virtual machine; time is sampled with cpu-clock",
        "for cache misses and the like, turn on the hypervisor's virtual PMU, or use bare metal",
    );
    Finding::limited("pmu", obstacle)
}

fn stacks() -> Finding {
    match kernel::stack_reading_hazard() {
        Some(hazard) => Finding::limited("stacks", hazard),
        None => Finding::ok(
            "stacks",
            "this kernel is not known to lock up when they are read",
        ),
    }
}

fn probes() -> Finding {
    match try_plan(|plan| plan.count_hot = 1) {
        Ok(recorder) => {
            let [cheap, dear] = recorder.probe_costs_ns().map(|ns| ns as f64 / 1e3);
            let detail = format!(
                "a hit costs {cheap:.1} µs, or {dear:.1} µs where the kernel must step over the instruction"
            );
            Finding::ok("probes", detail)
        }
        Err(obstacle) => Finding::failed("probes", obstacle),
    }
}
