//! Explains why a pattern selects nothing.

use std::fmt;

use object::Object as _;

use super::Module;
use super::search::{Sieve, near_misses};
use crate::binary::Elf;
use crate::binary::demangle::function_name;
use crate::profile::Pattern;

/// How many names a message lists.
const MAX_LISTED: usize = 3;

/// Why a pattern selects nothing, and what to try.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Miss {
    message: String,
}

impl Miss {
    /// `meant` are those of all the modules that the pattern names.
    pub(super) fn new(
        pattern: &Pattern,
        meant: &[&Module<'_, '_>],
        all: &[Module<'_, '_>],
    ) -> Self {
        Self {
            message: explain(pattern, meant, all),
        }
    }
}

fn explain(pattern: &Pattern, meant: &[&Module<'_, '_>], all: &[Module<'_, '_>]) -> String {
    let Some(main) = meant
        .iter()
        .find(|module| module.is_executable)
        .or(meant.first())
    else {
        let spec = pattern.module().unwrap_or("*");
        let mut names: Vec<_> = all.iter().map(|module| module.catalog.file_name).collect();
        names.sort_by_key(|name| {
            let stem = name.split('.').next().unwrap_or(name);
            strsim::damerau_levenshtein(stem, spec)
        });
        let names = Alternatives(&names);
        return format!(
            "no module matches '{spec}', so no function matches '{pattern}'; did you mean {names}?"
        );
    };
    let (catalog, file) = (main.catalog, main.catalog.file_name);
    if let Some(address) = pattern.address() {
        return match catalog.start_around(address) {
            Some(start) => format!(
                "'{pattern}' is not the start of a function; did you mean {file}+{start:#x}?"
            ),
            None => format!(
                "no function is known to start at '{pattern}'; give a link-time address, as reports do"
            ),
        };
    }
    let sieve = Sieve::new(pattern.name());
    let inlined = catalog
        .inlined()
        .symbols()
        .filter(|symbol| sieve.may_pass(symbol));
    let inlined = inlined
        .map(function_name)
        .filter(|name| pattern.matches_name(name));
    if let Some(name) = inlined.min() {
        return format!(
            "no function matches '{pattern}' in {file}: {name} is inlined into all its callers, so there \
             is no call to probe; count a caller, or build it with the noinline attribute"
        );
    }

    let missed = format!("no function matches '{pattern}' in {file}");
    let near = meant.iter().flat_map(|module| {
        let near = near_misses(module.catalog.layout(), pattern).into_iter();
        near.map(|(edits, name)| (edits, !module.is_executable, name))
    });
    let mut near: Vec<_> = near.collect();
    near.sort();
    near.dedup_by(|one, other| one.2 == other.2);
    let best = near
        .iter()
        .filter(|other| (other.0, other.1) == (near[0].0, near[0].1));
    let names: Vec<_> = best.map(|(.., name)| name.as_str()).collect();
    let has_table = |elf: &Elf<'_>| elf.object().symbol_table().is_some();
    let has_symbols =
        has_table(catalog.elf) || catalog.debug.is_some() || catalog.layout().go.is_some();
    match (has_symbols, &names[..]) {
        (true, []) => format!("{missed}; 'ebprof functions' lists what can be probed"),
        (false, []) => format!(
            "{missed}, which is stripped; give --debug-dir, or an address as {file}+0xADDRESS"
        ),
        (true, _) => format!("{missed}; did you mean {}?", Alternatives(&names)),
        (false, _) => format!(
            "{missed}, which is stripped; did you mean {}?",
            Alternatives(&names)
        ),
    }
}

/// The first few names, as in `a, b or c`.
struct Alternatives<'a>(&'a [&'a str]);

impl fmt::Display for Alternatives<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0[..self.0.len().min(MAX_LISTED)] {
            [] => formatter.write_str("another process"),
            [only] => formatter.write_str(only),
            [others @ .., last] => write!(formatter, "{} or {last}", others.join(", ")),
        }
    }
}
