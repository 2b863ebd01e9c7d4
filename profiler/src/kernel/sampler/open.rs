//! Opens one event on every CPU that has it.

use std::io;
use std::os::fd::OwnedFd;

use perf_event_open_sys::bindings::{self, perf_event_attr};

use super::error::{self, SamplerError};
use super::rate;
use crate::event::{self, Encoding, Precision, Rate, Spec};
use crate::kernel::sys::perf;
use crate::profile;

const HW_EVENT_MASK: u64 = bindings::PERF_HW_EVENT_MASK as u64;

/// One event, open on its CPUs.
pub struct Sampler {
    pub event: profile::Event,
    pub rate: Rate,
    pub is_precise: bool,
    pub counters: Vec<Counter>,
}

/// One event on one CPU.
pub struct Counter {
    pub cpu: u32,
    pub fd: OwnedFd,
    /// The BPF program keeps samples out of this, which leaves only the records of throttling.
    pub log: Option<perf::RecordLog>,
}

impl Sampler {
    pub fn open(
        spec: &Spec,
        rate: Rate,
        online: &[u32],
        notices: &mut Vec<String>,
    ) -> Result<Self, SamplerError> {
        let (error, encoding) = match Self::open_exactly(spec, rate, online, notices) {
            Ok(sampler) => return Ok(sampler),
            Err(refusal) => refusal,
        };
        let has_pmu = has_pmu();
        match spec.fallback() {
            Some(clock) if !has_pmu && error::is_missing(&error) => {
                notices.push(format!(
                    "this machine has no PMU, so {} is sampled in place of {}",
                    clock.name, spec.requested
                ));
                Self::open(&clock, rate, online, notices)
            }
            _ => Err(SamplerError::Refused {
                event: spec.requested.clone(),
                cause: error::cause(&error, encoding, has_pmu),
            }),
        }
    }

    fn open_exactly<'a>(
        spec: &'a Spec,
        rate: Rate,
        online: &[u32],
        notices: &mut Vec<String>,
    ) -> Result<Self, (io::Error, &'a Encoding)> {
        let is_clock = spec.encodings.iter().any(Encoding::is_clock);
        let (rate, lowered_hz) = rate::clamp(rate, is_clock, rate::max_frequency());
        let mut counters = Vec::new();
        let mut programmed = Vec::new();
        let mut missing = None;
        let mut is_precise = false;
        for encoding in &spec.encodings {
            let mut attr = attributes(encoding, rate);
            let open = |cpu| {
                let fd = open_counter(encoding, &mut attr, -1, cpu)?;
                let log = perf::RecordLog::map(&fd).ok();
                Ok(Counter { cpu, fd, log })
            };
            match cpus_of(encoding, online)
                .map(open)
                .collect::<io::Result<Vec<_>>>()
            {
                // All cores of this kind are offline.
                Ok(opened) if opened.is_empty() => {
                    missing = Some((io::Error::from_raw_os_error(libc::ENODEV), encoding))
                }
                Ok(opened) => {
                    counters.extend(opened);
                    is_precise |= attr.precise_ip() > 0;
                    programmed.push(encoding.describe(&attr));
                }
                // The other kind of core may have it. `Coverage` tells which CPUs went without.
                Err(error) if error::is_missing(&error) => missing = Some((error, encoding)),
                Err(error) => return Err((error, encoding)),
            }
        }
        if let Some(refusal) = missing.filter(|_| counters.is_empty()) {
            return Err(refusal);
        }
        notices.extend(lowered_hz.map(|hz| {
            format!(
                "{} is sampled at {hz} Hz, the most that the kernel allows",
                spec.name
            )
        }));
        let event = profile::Event {
            requested: spec.requested.clone(),
            name: spec.name.clone(),
            unit: spec.unit,
            programmed,
            ..profile::Event::default()
        };
        Ok(Self {
            event,
            rate,
            is_precise,
            counters,
        })
    }
}

fn cpus_of(encoding: &Encoding, online: &[u32]) -> impl Iterator<Item = u32> {
    let has_it = |cpu: &u32| encoding.cpus.as_ref().is_none_or(|own| own.contains(cpu));
    online.iter().copied().filter(has_it)
}

fn attributes(encoding: &Encoding, rate: Rate) -> perf_event_attr {
    // `sample_type` stays empty. A BPF program sees the period without PERF_SAMPLE_PERIOD, which
    // makes a software event ignore its period.
    let mut attr = encoding.attributes(Some(rate));
    attr.read_format = perf::READ_TIMES;
    attr.set_disabled(1);
    // The kernel's own walk of a user stack can panic it while uprobes are in use.
    attr.set_exclude_callchain_user(1);
    // Only the clocks heed this, and Arm's PMUs refuse it.
    attr.set_exclude_idle(encoding.is_clock().into());
    // Otherwise Intel's PEBS delivers samples in batches, long after their stacks are gone.
    attr.wakeup_events = 1;
    attr
}

/// Opens a counter, and leaves in `attr` what the kernel accepted.
fn open_counter(
    encoding: &Encoding,
    attr: &mut perf_event_attr,
    pid: i32,
    cpu: u32,
) -> io::Result<OwnedFd> {
    loop {
        let error = match perf::perf_event_open(attr, pid, cpu as i32) {
            Ok(counter) => return Ok(counter),
            Err(error) => error,
        };
        let unsupported = error.raw_os_error() == Some(libc::EOPNOTSUPP);
        if encoding.modifiers.precision == Precision::Best && attr.precise_ip() > 0 {
            attr.set_precise_ip(attr.precise_ip() - 1);
        } else if encoding.is_generic_hardware()
            && attr.config > HW_EVENT_MASK
            && error::is_missing(&error)
        {
            // Before Linux 6.6, Arm's driver takes no PMU in the config. The CPU picks one as well.
            attr.config &= HW_EVENT_MASK;
        } else if unsupported && attr.exclude_guest() == 0 && attr.exclude_host() == 0 {
            // Apple's PMUs cannot count in guests, and want to be told not to.
            attr.set_exclude_guest(1);
        } else {
            return Err(error);
        }
    }
}

/// Whether the kernel says that this machine cannot sample the event. Asking needs no privileges.
pub fn lacks_event(encoding: &Encoding) -> bool {
    let mut attr = attributes(encoding, Rate::Frequency(1));
    attr.set_exclude_kernel(1);
    let cpu = cpus_of(encoding, &super::online_cpus().unwrap_or_default()).next();
    let opened = cpu.map(|cpu| open_counter(encoding, &mut attr, 0, cpu));
    // x86 answers EINVAL for an operation that a cache does not have.
    let is_lack =
        |error: io::Error| error::is_missing(&error) || error.raw_os_error() == Some(libc::EINVAL);
    opened.is_none_or(|opened| opened.is_err_and(is_lack))
}

/// Whether any hardware event can be sampled, as told by the one that every PMU has.
pub fn has_pmu() -> bool {
    let cycles = event::parse(&["cycles".to_owned()]).unwrap_or_default();
    !cycles
        .iter()
        .flat_map(|spec| &spec.encodings)
        .all(lacks_event)
}
