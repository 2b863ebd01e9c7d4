//! Works out from a plan how the programs are configured, and tells them which processes to record.

use std::fs::File;
use std::os::fd::AsRawFd as _;

use ebprof_ebpf::config::{Config, Scope};
use ebprof_ebpf::state::{Control, Process};
use ebprof_ebpf::unwind::MAX_DEPTH;

use super::processes::Processes;
use super::{Error, Plan, Role, Target};
use crate::kernel::{self, Maps, Samplers, Sizes};
use crate::target::{self, Pid};

/// The probes that can be preempted in the middle of a stack at once, beyond one for each CPU.
const SPARE_WALKS: u32 = 128;

pub fn config(plan: &Plan, samplers: &Samplers, may_read_stacks: bool) -> Result<Config, Error> {
    let cpus = aya::util::nr_cpus()
        .map_err(|(_, error)| kernel::Error::Call("count the CPUs", error))?
        .get();
    let ring_bytes = (cpus << 18).next_power_of_two().clamp(2 << 20, 32 << 20);
    Ok(Config {
        scope: match plan.target {
            Target::Running { .. } | Target::Command(_) => Scope::LISTED,
            Target::Cgroup(_) => Scope::CGROUP,
            Target::All => Scope::ALL,
        },
        cpus,
        walks: 2 * cpus
            + if plan.caller_depth > 0 {
                cpus + SPARE_WALKS
            } else {
                1
            },
        // Calls and context switches come much faster than samples. And a command starts with no
        // rows, so all its stacks are copies until a slow machine has read its files.
        ring_bytes: if plan.caller_depth > 1
            || plan.off_cpu
            || matches!(plan.target, Target::Command(_))
        {
            ring_bytes.max(8 << 20)
        } else {
            ring_bytes
        },
        depth: if may_read_stacks { MAX_DEPTH as u32 } else { 1 },
        precise: samplers.is_precise().into(),
        caller_depth: plan.caller_depth.min(MAX_DEPTH as u32 - 1),
        timing: plan.has(Role::Time).into(),
        probing: plan.is_probing().into(),
        starts_on_call: plan.has(Role::Start).into(),
        during_call: plan.has(Role::During).into(),
        off_cpu: if plan.off_cpu {
            plan.events.len() as u32 + 1
        } else {
            0
        },
        ..Config::default()
    })
}

pub fn sizes(plan: &Plan) -> Sizes {
    match &plan.target {
        Target::Running {
            pids,
            children: false,
        } => Sizes {
            processes: pids.len() as u32 + 1,
            cells: 1 << 19,
        },
        Target::Running { .. } | Target::Command(_) => Sizes {
            processes: 1 << 14,
            cells: 1 << 19,
        },
        Target::Cgroup(_) | Target::All => Sizes {
            processes: 1 << 15,
            cells: 1 << 21,
        },
    }
}

/// Makes the kernel and `processes` follow those of the target that are running already. For a
/// command that is ebprof itself, whose child is recorded from its exec on.
pub fn enlist(plan: &Plan, maps: &Maps, processes: &mut Processes) -> Result<(), Error> {
    let list = |pid: Pid, flags| {
        let layout = maps.controls.advance(Control::LastLayout);
        let state = Process {
            pid: pid.0,
            layout,
            flags,
            paused: plan.has(Role::Start).into(),
            ..Process::default()
        };
        // A child that was born a moment ago is there already.
        match maps.processes.add(pid.0, state) {
            Err(error) if error.kind() != std::io::ErrorKind::AlreadyExists => {
                maps.controls.advance(Control::LostProcesses);
            }
            _ => {}
        }
    };
    let mut follow = |pids: &[Pid], flags| {
        let new: Vec<_> = pids
            .iter()
            .copied()
            .filter(|&pid| processes.get(pid).is_none())
            .collect();
        for &pid in &new {
            list(pid, Process::RECORDED | flags);
            processes.adopt(maps, pid);
        }
        new.len()
    };
    match &plan.target {
        Target::Running {
            pids,
            children: false,
        } => drop(follow(pids, 0)),
        Target::Running {
            pids,
            children: true,
        } => {
            follow(pids, Process::WITH_CHILDREN);
            // One that was not yet listed may have forked meanwhile.
            for _ in 0..3 {
                if follow(&Pid::descendants(pids), Process::WITH_CHILDREN) == 0 {
                    break;
                }
            }
        }
        Target::Command(_) => {
            list(
                Pid(std::process::id()),
                Process::WITH_CHILDREN | if plan.is_probing() { Process::HELD } else { 0 },
            );
        }
        Target::Cgroup(folder) => {
            let select =
                File::open(folder).and_then(|cgroup| maps.cgroup.set(0, cgroup.as_raw_fd()));
            select.map_err(kernel::Error::to("select the cgroup"))?;
            follow(&target::cgroup_members(folder), Process::WITH_CHILDREN);
        }
        Target::All => drop(follow(
            &Pid::all().collect::<Vec<_>>(),
            Process::WITH_CHILDREN,
        )),
    }
    Ok(())
}
