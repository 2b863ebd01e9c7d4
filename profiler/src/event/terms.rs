//! perf's terms, as in `cpu/event=0xdc,umask=0x1f,period=45000/`.

use super::syntax::{number, positive};
use super::sysfs::{CONFIG_WORDS, Field, Pmu};
use super::{Encoding, Rate};

/// The bits of x86's event select register that the kernel sets by itself: user, kernel,
/// interrupt and enable. libpfm4's tools print raw codes with them.
const X86_CONTROL_BITS: u64 = 0x53_0000;

/// The terms that say how to sample, apart from those that select the event.
#[derive(Default)]
pub struct Terms<'a> {
    pub rate: Option<Rate>,
    pub name: Option<&'a str>,
    pub selecting: Vec<&'a str>,
}

impl<'a> Terms<'a> {
    pub fn sort(terms: &[&'a str]) -> Result<Self, String> {
        let mut sorted = Self::default();
        for &term in terms {
            let (key, value) = key_and_value(term);
            let rate = match (key.to_lowercase().as_str(), value) {
                ("period", Some(value)) => Rate::Period(positive(value)?),
                ("freq", Some(value)) => Rate::Frequency(positive(value)?),
                ("name", Some(value)) if !value.is_empty() => {
                    sorted.name = Some(value.trim_matches('\''));
                    continue;
                }
                _ => {
                    sorted.selecting.push(term);
                    continue;
                }
            };
            if sorted.rate.replace(rate).is_some() {
                return Err("it has more than one period or frequency".into());
            }
        }
        Ok(sorted)
    }
}

fn key_and_value(term: &str) -> (&str, Option<&str>) {
    match term.split_once('=') {
        Some((key, value)) => (key.trim(), Some(value.trim())),
        None => (term, None),
    }
}

/// The digits of a raw code such as `r1fdc`.
pub fn raw_digits(name: &str) -> Option<&str> {
    let digits = name.strip_prefix(['r', 'R'])?;
    let digits = digits.trim_prefix("0x");
    (!digits.is_empty() && digits.bytes().all(|digit| digit.is_ascii_hexdigit())).then_some(digits)
}

/// Encodes the terms that select an event. The fields of a named event can be overridden.
pub fn encode(pmu: &Pmu, terms: &[&str]) -> Result<Encoding, String> {
    let mut encoding = pmu.encoding();
    let (named, own): (Vec<&str>, _) = terms.iter().partition(|term| pmu.event(term).is_some());
    if named.len() > 1 {
        return Err(format!("it names both {} and {}", named[0], named[1]));
    }
    let named = named.iter().filter_map(|name| pmu.event(name));
    // The kernel leaves a field open, as `?`, for the user to fill in.
    for term in named.flat_map(|(_, terms)| terms.split(',')) {
        match term.strip_suffix("=?") {
            None => set(pmu, term, &mut encoding).map(drop)?,
            Some(key) if own.iter().any(|term| key_and_value(term).0 == key) => {}
            Some(key) => return Err(format!("it needs a value for {key}")),
        }
    }
    let mut seen = Vec::new();
    for term in own {
        let field = set(pmu, term, &mut encoding)?;
        if seen.contains(&(field.word, field.bits)) {
            return Err(format!("{term} sets bits that an earlier term has set"));
        }
        seen.push((field.word, field.bits));
    }
    Ok(encoding)
}

fn set(pmu: &Pmu, term: &str, encoding: &mut Encoding) -> Result<Field, String> {
    let (key, text) = key_and_value(term);
    let whole = |word| Field {
        word,
        bits: u64::MAX,
    };
    let word = CONFIG_WORDS
        .iter()
        .position(|name| name.eq_ignore_ascii_case(key));
    let (field, value) = match (pmu.field(key).or(word.map(whole)), raw_digits(term)) {
        (Some(field), _) => (field, text.map_or(Ok(1), number)?),
        (None, Some(digits)) => (whole(0), number(&format!("0x{digits}"))?),
        (None, None) => {
            let fields: Vec<_> = pmu.fields.iter().map(|(name, _)| name.as_str()).collect();
            let fields = [&fields[..], &["config", "period", "freq", "name"]]
                .concat()
                .join(", ");
            return Err(format!(
                "{} has no event or term '{key}'; its terms are {fields}",
                pmu.name
            ));
        }
    };
    let width = field.bits.count_ones();
    let bits = field
        .spread(value)
        .ok_or_else(|| format!("{term} does not fit in {width} bits"))?;
    encoding.config[field.word] = encoding.config[field.word] & !field.bits | bits;
    Ok(field)
}

/// Refuses bits that the PMU has no field for, since the kernel would silently drop them.
pub fn check_fits(pmu: &Pmu, encoding: &Encoding) -> Result<(), String> {
    let fields = pmu.fields.iter().filter(|(_, field)| field.word == 0);
    let known = fields.fold(0, |known, (_, field)| known | field.bits);
    let is_x86 = pmu.field("umask").is_some() && pmu.field("inv").is_some();
    let stray = encoding.config[0] & !known & !if is_x86 { X86_CONTROL_BITS } else { 0 };
    if known != 0 && stray != 0 {
        return Err(format!(
            "it does not fit: {} has no use for the bits {stray:#x}",
            pmu.name
        ));
    }
    Ok(())
}
