//! Looks an event up: among the generic events, as a raw code, in sysfs, then in libpfm4.

use std::path::Path;

use perf_event_open_sys::bindings::{PERF_PMU_TYPE_SHIFT, PERF_TYPE_RAW};

use super::syntax::{self, Request, invalid};
use super::sysfs::Pmu;
use super::terms::{self, Terms};
use super::vendor::Model;
use super::{Encoding, Error, Modifiers, Spec, generic};
use crate::profile::Unit;

/// The events of one CPU.
pub struct Catalog {
    pub(super) pmus: Vec<Pmu>,
    /// Set if the CPU is not this machine's.
    pub(super) model: Option<Model>,
}

/// An event that was found.
pub struct Found<'a> {
    /// With its masks, as its catalogue spells them.
    pub name: String,
    pub encodings: Vec<Encoding>,
    /// The words of the request that were no masks.
    pub modifiers: Vec<&'a str>,
}

impl Catalog {
    /// The events of this machine. libpfm4 is not loaded until a name needs it.
    pub fn of_this_machine() -> Self {
        Self::of_sysfs(Path::new("/sys/bus/event_source/devices"))
    }

    pub(super) fn of_sysfs(devices: &Path) -> Self {
        let pmus = Pmu::read_all(devices);
        Self { pmus, model: None }
    }

    /// The events of a CPU model, by libpfm4's or OProfile's name for it. The process must not have
    /// started a thread or used another catalogue.
    pub fn of_model(name: &str) -> Result<Self, Error> {
        let model = Model::named(name)?;
        let x86 = cfg!(target_arch = "x86_64").then(|| Pmu::x86(model.is_amd()));
        Ok(Self {
            pmus: Vec::from_iter(x86),
            model: Some(model),
        })
    }

    /// Encodes the values of `-e`, each a list with commas. `none` gives no events.
    pub fn parse(&self, lists: &[String]) -> Result<Vec<Spec>, Error> {
        let mut specs: Vec<Spec> = Vec::new();
        for text in syntax::split(lists)? {
            let spec = self.encode(text)?;
            match specs.iter().find(|earlier| earlier.name == spec.name) {
                None => specs.push(spec),
                Some(earlier)
                    if (&earlier.encodings, earlier.rate) == (&spec.encodings, spec.rate) => {}
                Some(earlier) => {
                    let reason = format!("it would have the same name as {}", earlier.requested);
                    return Err(invalid(text, reason));
                }
            }
        }
        Ok(specs)
    }

    fn encode(&self, text: &str) -> Result<Spec, Error> {
        let invalid = |reason| invalid(text, reason);
        let request = Request::parse(text).map_err(invalid)?;
        let terms = Terms::sort(request.terms.as_deref().unwrap_or_default()).map_err(invalid)?;
        let found = self.find(&request, &terms.selecting).map_err(invalid)?;
        let mut found = found.ok_or_else(|| self.unknown(request.name))?;

        let mut modifiers = Modifiers::parse(&found.modifiers).map_err(invalid)?;
        modifiers.exclude_kernel |= request.exclude_kernel;
        modifiers.exclude_user |= request.exclude_user;
        if modifiers.exclude_kernel && modifiers.exclude_user {
            return Err(invalid(
                "it would count in neither user nor kernel mode".to_owned(),
            ));
        }
        for encoding in &mut found.encodings {
            encoding.modifiers = modifiers;
        }
        Ok(Spec {
            requested: text.to_owned(),
            name: terms
                .name
                .map_or_else(|| format!("{}{modifiers}", found.name), str::to_owned),
            unit: self.unit(&found.encodings),
            rate: request.rate.or(terms.rate),
            encodings: found.encodings,
        })
    }

    fn find<'a>(&self, request: &Request<'a>, terms: &[&str]) -> Result<Option<Found<'a>>, String> {
        let found = if request.model.is_some() {
            None
        } else if terms.is_empty() {
            self.find_in_kernel(request.name)?
        } else {
            Some(self.find_by_terms(request.name, terms)?)
        };
        let has_masks = request.mask.is_some_and(|mask| mask != 0)
            || !request.words.iter().all(|word| Modifiers::are(word));
        let modifiers = request.words.clone();
        match found.map(|(name, encodings)| Found {
            name,
            encodings,
            modifiers,
        }) {
            Some(found) if !has_masks || !terms.is_empty() => Ok(Some(found)),
            // Only libpfm4 knows masks, and it may well know this name too.
            found => match (self.find_in_vendor_tables(request)?, found, request.mask) {
                (None, Some(found), Some(1..)) => Err(format!("{} has no unit masks", found.name)),
                (vendors, found, _) => Ok(vendors.or(found)),
            },
        }
    }

    fn find_in_kernel(&self, name: &str) -> Result<Option<(String, Vec<Encoding>)>, String> {
        if let Some(mut event) = generic::find(name) {
            return Ok(Some((
                event.names.swap_remove(0),
                self.on_each_core(event.encoding),
            )));
        }
        let named: Vec<_> = self
            .cores()
            .filter(|pmu| pmu.event(name).is_some())
            .collect();
        if let Some((name, _)) = named.first().and_then(|pmu| pmu.event(name)) {
            return Ok(Some((name.clone(), encode_on(&named, &[name])?)));
        }
        let Some(digits) = terms::raw_digits(name) else {
            return Ok(None);
        };
        let mut encodings = encode_on(&Vec::from_iter(self.cores()), &[name])?;
        if encodings.is_empty() {
            encodings.push(Encoding::new(
                PERF_TYPE_RAW,
                syntax::number(&format!("0x{digits}"))?,
            ));
        }
        Ok(Some((name.to_lowercase(), encodings)))
    }

    fn find_by_terms(&self, name: &str, terms: &[&str]) -> Result<(String, Vec<Encoding>), String> {
        let absent = Pmu::x86(false);
        let mut pmus = Vec::from_iter(
            self.pmus
                .iter()
                .find(|pmu| pmu.name.eq_ignore_ascii_case(name)),
        );
        if pmus.is_empty() && name.eq_ignore_ascii_case("cpu") {
            pmus.extend(self.cores());
            pmus.extend((pmus.is_empty() && cfg!(target_arch = "x86_64")).then_some(&absent));
        }
        if pmus.is_empty() {
            let known: Vec<_> = self.pmus.iter().map(|pmu| pmu.name.as_str()).collect();
            return Err(format!(
                "no PMU that can take samples is named {name}; there are {}",
                known.join(", ")
            ));
        }
        let encodings = match (&pmus[..], terms) {
            // As in `cpu_core/cycles/`, which ties a generic event to one kind of core.
            ([pmu], [term]) if pmu.is_core() && pmu.event(term).is_none() => generic::find(term)
                .filter(|event| !event.encoding.is_software())
                .map(|event| vec![self.on_core(pmu, &event.encoding)]),
            _ => None,
        };
        let encodings = encodings.map_or_else(|| encode_on(&pmus, terms), Ok)?;
        Ok((
            format!("{name}/{}/", terms.join(",")).to_lowercase(),
            encodings,
        ))
    }

    fn find_in_vendor_tables<'a>(
        &self,
        request: &Request<'a>,
    ) -> Result<Option<Found<'a>>, String> {
        let mut models = match self.models() {
            Err(error) if request.model.is_some() => return Err(error.to_string()),
            models => models.unwrap_or_default(),
        };
        if let Some(wanted) = request.model {
            models.retain(|model| model.name().eq_ignore_ascii_case(wanted));
            if models.is_empty() {
                return Err(format!("libpfm4 does not know this CPU as {wanted}"));
            }
        }
        let mut all: Option<Found> = None;
        for model in models {
            let Some(mut found) = model.encode(request)? else {
                continue;
            };
            let encoding = self.tie_to_core(found.encodings.remove(0))?;
            let all = all.get_or_insert(found);
            if all
                .encodings
                .iter()
                .all(|earlier| earlier.kind != encoding.kind)
            {
                all.encodings.push(encoding);
            }
        }
        Ok(all)
    }

    /// A vendor's code means something else on another kind of core, so it must not run there.
    fn tie_to_core(&self, encoding: Encoding) -> Result<Encoding, String> {
        let cores: Vec<_> = self.cores().collect();
        match (
            cores.iter().find(|pmu| pmu.kind == encoding.kind),
            &cores[..],
        ) {
            (Some(pmu), _) | (None, [pmu]) => Ok(Encoding {
                config: encoding.config,
                ..pmu.encoding()
            }),
            (None, []) => Ok(encoding),
            (None, [first, ..]) => Err(format!(
                "libpfm4 does not tell which kind of core has it; name its PMU, as in {}/r{:x}/",
                first.name, encoding.config[0]
            )),
        }
    }

    /// libpfm4's tables for this CPU.
    pub(super) fn models(&self) -> Result<Vec<Model>, Error> {
        self.model
            .clone()
            .map_or_else(Model::present, |model| Ok(vec![model]))
    }

    pub(super) fn cores(&self) -> impl Iterator<Item = &Pmu> {
        self.pmus.iter().filter(|pmu| pmu.is_core())
    }

    fn is_hybrid(&self) -> bool {
        self.cores().count() > 1
    }

    pub(super) fn on_each_core(&self, generic: Encoding) -> Vec<Encoding> {
        if generic.is_software() || !self.is_hybrid() {
            return vec![generic];
        }
        self.cores()
            .map(|pmu| self.on_core(pmu, &generic))
            .collect()
    }

    /// On a hybrid CPU, the upper half of a generic event's config picks the PMU.
    fn on_core(&self, pmu: &Pmu, generic: &Encoding) -> Encoding {
        let pmu_kind = if self.is_hybrid() {
            pmu.kind.into()
        } else {
            0u64
        };
        Encoding {
            kind: generic.kind,
            config: [generic.config[0] | pmu_kind << PERF_PMU_TYPE_SHIFT, 0, 0, 0],
            ..pmu.encoding()
        }
    }

    /// Cycles stand for CPU time only if they are all counted: in both modes, on every core.
    fn unit(&self, encodings: &[Encoding]) -> Unit {
        let is_cycles = |encoding: &Encoding| {
            let pmu = self.cores().find(|pmu| pmu.kind == encoding.kind);
            let cycles = |name| terms::encode(pmu?, &[name]).ok();
            let cycles = cycles("cpu-cycles").or_else(|| cycles("cpu_cycles"));
            encoding.is_generic_cycles() || cycles.is_some_and(|own| own.config == encoding.config)
        };
        let everywhere = match encodings {
            [only] if only.cpus.is_none() => true,
            _ => encodings.len() == self.cores().count(),
        };
        if let Some(clock) = encodings.iter().find(|encoding| encoding.is_clock()) {
            clock.clock_unit()
        } else if everywhere
            && encodings
                .iter()
                .all(|one| is_cycles(one) && one.modifiers.counts_both_modes())
        {
            Unit::Cycles
        } else {
            Unit::Count
        }
    }

    fn unknown(&self, name: &str) -> Error {
        let sections = self.sections();
        let entries = sections.iter().flat_map(|section| &section.entries);
        let known = entries.flat_map(|entry| [&entry.name].into_iter().chain(&entry.aliases));
        let hint = match super::nearest(name, known.map(String::as_str)) {
            Some(nearest) => format!("did you mean {nearest}?"),
            None => self.gap().unwrap_or_else(|| "see ebprof events".to_owned()),
        };
        Error::Unknown {
            name: name.to_owned(),
            hint,
        }
    }

    /// Why this CPU's vendor events are missing, if they are.
    pub fn gap(&self) -> Option<String> {
        if self.model.is_none() && self.cores().next().is_none() {
            return Some("this machine has no PMU, so only software events work".to_owned());
        }
        match self.models() {
            Ok(models) if models.is_empty() => Some(
                "libpfm4 has no vendor names for this CPU, but raw codes such as r1fdc work"
                    .to_owned(),
            ),
            Ok(_) => None,
            Err(error) => Some(error.to_string()),
        }
    }
}

fn encode_on(pmus: &[&Pmu], terms: &[&str]) -> Result<Vec<Encoding>, String> {
    let encode = |pmu: &&Pmu| {
        let encoding = terms::encode(pmu, terms)?;
        terms::check_fits(pmu, &encoding).map(|()| encoding)
    };
    pmus.iter().map(encode).collect()
}
