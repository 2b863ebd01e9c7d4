//! Picks, among the modules of a process, those that a pattern means.

use object::read::elf::Dyn as _;
use object::{Endianness, Object as _};

use super::{Catalog, Function, Miss};
use crate::binary::Elf;
use crate::profile::{Fit, Pattern, module_matches};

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
        return Err(Miss::new(pattern, &meant, modules));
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
