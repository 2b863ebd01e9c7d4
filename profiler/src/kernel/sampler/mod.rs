//! The perf events that interrupt each CPU to take samples.

mod coverage;
mod error;
mod open;
mod rate;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

pub use coverage::Coverage;
pub use error::SamplerError;
use open::Sampler;
pub use open::{has_pmu, lacks_event};

use super::sys::perf;
use crate::event::{self, Rate, Spec};
use crate::profile::{self, Unit};

/// The CPUs that are online now.
pub fn online_cpus() -> io::Result<Vec<u32>> {
    let list = std::fs::read_to_string("/sys/devices/system/cpu/online")?;
    event::parse_cpu_list(&list).ok_or_else(|| io::Error::other(format!("bad CPU list {list:?}")))
}

/// The events of a run, each open for every task on every CPU that has it.
pub struct Samplers {
    samplers: Vec<Sampler>,
    notices: Vec<String>,
}

impl Samplers {
    /// Opens the events, disabled. `default_rate` serves those with no rate of their own.
    pub fn open(specs: &[Spec], default_rate: Rate) -> Result<Self, SamplerError> {
        let cpus = online_cpus().map_err(SamplerError::Cpus)?;
        let mut notices = Vec::new();
        let samplers = specs
            .iter()
            .map(|spec| Sampler::open(spec, spec.rate.unwrap_or(default_rate), &cpus, &mut notices))
            .collect::<Result<_, _>>()?;
        Ok(Self { samplers, notices })
    }

    /// Every descriptor, with the position of its event.
    pub fn fds(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        self.samplers
            .iter()
            .enumerate()
            .flat_map(|(index, sampler)| {
                sampler
                    .counters
                    .iter()
                    .map(move |counter| (index, counter.fd.as_fd()))
            })
    }

    /// What was opened, as a profile records it.
    pub fn events(&self) -> Vec<profile::Event> {
        self.samplers
            .iter()
            .map(|sampler| sampler.event.clone())
            .collect()
    }

    /// Where what was opened differs from what was asked for, a line each.
    pub fn notices(&self) -> &[String] {
        &self.notices
    }

    /// Whether the kernel took any event as a precise one.
    pub fn is_precise(&self) -> bool {
        self.samplers.iter().any(|sampler| sampler.is_precise)
    }

    /// Starts sampling.
    pub fn enable(&self) -> io::Result<()> {
        self.fds().try_for_each(|(_, fd)| perf::enable(fd))
    }

    /// Stops sampling.
    pub fn disable(&self) -> io::Result<()> {
        self.fds().try_for_each(|(_, fd)| perf::disable(fd))
    }

    /// Samples every event `factor` times less often than now. See [`Self::clock_period_ns`].
    pub fn slow_down(&mut self, factor: f64) -> io::Result<()> {
        for sampler in &mut self.samplers {
            sampler.rate = rate::slower(sampler.rate, factor);
            let (Rate::Frequency(value) | Rate::Period(value)) = sampler.rate;
            for counter in &sampler.counters {
                perf::set_rate(&counter.fd, value)?;
            }
        }
        Ok(())
    }

    /// What a sample of this event weighs now, if it is a clock. After [`Self::slow_down`] the
    /// kernel goes on giving a clock's first period as `sample_period`, so that cannot serve.
    pub fn clock_period_ns(&self, event: usize) -> Option<u64> {
        let sampler = &self.samplers[event];
        match (sampler.event.unit, sampler.rate) {
            (Unit::CpuNanoseconds | Unit::ModeNanoseconds, Rate::Period(period_ns)) => {
                Some(period_ns)
            }
            _ => None,
        }
    }

    /// For each event, how much of the run so far it covers.
    pub fn coverage(&self) -> io::Result<Vec<Coverage>> {
        let online = online_cpus()?;
        self.samplers
            .iter()
            .map(|sampler| Coverage::of(sampler, &online))
            .collect()
    }
}
