//! Picks, among the modules of a process, those that a pattern means.

use std::fmt;

use object::read::elf::Dyn as _;
use object::{Endianness, Object as _};

use super::search::{Sieve, near_misses};
use super::{Catalog, Function};
use crate::binary::Elf;
use crate::binary::demangle::function_name;
use crate::profile::{Fit, Pattern, module_matches};

/// How many names a message lists.
const MAX_LISTED: usize = 3;

/// A file that a process has loaded.
#[derive(Clone, Copy)]
pub struct Module<'a, 'data> {
    /// As the process sees it.
    pub path: &'a str,
    /// Whether it is the main program.
    pub is_executable: bool,
    /// Its functions.
    pub catalog: &'a Catalog<'data>,
}

/// What a pattern selects. Modules are given by their positions in the list that was searched.
#[derive(Debug, Default)]
pub struct Selection {
    /// The modules that it means, each with its functions. There is at least one.
    pub matched: Vec<(usize, Vec<Function>)>,
    /// The libraries that have matches too, but give way to the executable.
    pub passed_over: Vec<usize>,
}

/// Why a pattern selects nothing, and what to try.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Miss {
    message: String,
}

/// Applies a pattern to the modules of one process. `follow_links` gives the path that the process
/// would reach by a path, which is relative if the user wrote it so.
pub fn select(
    pattern: &Pattern,
    modules: &[Module<'_, '_>],
    follow_links: impl Fn(&str) -> Option<String>,
) -> Result<Selection, Miss> {
    let meant: Vec<_> = modules
        .iter()
        .map(|module| module.is_meant(pattern, &follow_links))
        .collect();
    let fits: Vec<_> = (modules.iter().zip(&meant))
        .map(|(module, &is_meant)| module.fit(pattern, is_meant))
        .collect();
    let best = fits.iter().flatten().max();
    let mut matched: Vec<_> = (0..modules.len())
        .filter(|&index| best.is_some() && fits[index].as_ref() == best)
        .collect();
    if matched.is_empty() {
        let meant = modules.iter().zip(meant).filter(|(_, meant)| *meant);
        let meant: Vec<_> = meant.map(|(module, _)| module).collect();
        let message = explain(pattern, &meant, modules);
        return Err(Miss { message });
    }
    let in_library = |index: &mut usize| !modules[*index].is_executable;
    let mut passed_over = Vec::new();
    if pattern.module().is_none() && !matched.iter_mut().all(in_library) {
        passed_over.extend(matched.extract_if(.., in_library));
    }
    let find = |index: usize| (index, modules[index].catalog.find_in(pattern, meant[index]));
    Ok(Selection {
        matched: matched.into_iter().map(find).collect(),
        passed_over,
    })
}

impl Module<'_, '_> {
    /// Whether [`select`] would find anything here, without the cost of explaining a miss.
    pub fn has_match(
        &self,
        pattern: &Pattern,
        follow_links: &impl Fn(&str) -> Option<String>,
    ) -> bool {
        self.fit(pattern, self.is_meant(pattern, follow_links))
            .is_some()
    }

    fn is_meant(&self, pattern: &Pattern, follow_links: &impl Fn(&str) -> Option<String>) -> bool {
        pattern
            .module()
            .is_none_or(|spec| self.is(spec, follow_links))
    }

    fn fit(&self, pattern: &Pattern, is_meant: bool) -> Option<Fit> {
        // Only Go has names with a lone colon, and its code is in the executable or a plugin.
        if !is_meant && self.catalog.elf.section(".go.buildinfo").is_none() {
            return None;
        }
        self.catalog.fit_in(pattern, is_meant)
    }

    fn is(&self, spec: &str, follow_links: &impl Fn(&str) -> Option<String>) -> bool {
        let folder = self.path.rsplit_once('/').map_or(".", |(folder, _)| folder);
        let leads_here = |link: &str| follow_links(link).is_some_and(|path| path == self.path);
        module_matches(spec, self.path)
            || soname(self.catalog.elf).is_some_and(|soname| module_matches(spec, soname))
            || leads_here(spec)
            || leads_here(&format!("{folder}/{spec}"))
    }
}

fn soname<'a>(elf: &Elf<'a>) -> Option<&'a str> {
    let (_, entries) = elf.section(".dynamic")?;
    let (_, strings) = elf.section(".dynstr")?;
    let endian = elf.object().endianness();
    let entries: &[object::elf::Dyn64<Endianness>] =
        object::pod::slice_from_all_bytes(entries).ok()?;
    let is_soname = |entry: &&object::elf::Dyn64<_>| entry.d_tag(endian) == object::elf::DT_SONAME;
    let name = strings.get(entries.iter().find(is_soname)?.d_val(endian) as usize..)?;
    std::ffi::CStr::from_bytes_until_nul(name)
        .ok()?
        .to_str()
        .ok()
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
