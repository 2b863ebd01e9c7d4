//! Finds the separate debug file of a module, where GDB would and in the folders the user gave.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Seek as _, Write as _};
use std::os::unix::ffi::OsStrExt as _;
use std::path::{Component, Path, PathBuf};
use std::sync::OnceLock;

use object::{Object as _, ObjectSection as _};

use super::Root;
use super::debuginfod::Debuginfod;
use crate::binary::{Elf, mini_debug_info};
use crate::profile::hex;

const SYSTEM_DIR: &str = "/usr/lib/debug";

/// The places where debug files may be.
#[derive(Clone, Debug, Default)]
pub struct DebugFiles {
    dirs: Vec<PathBuf>,
    /// The files that lie directly in `dirs`, by build id, so that their names do not matter.
    loose: OnceLock<HashMap<Vec<u8>, Vec<PathBuf>>>,
    servers: Option<Debuginfod>,
}

/// A file that was found to belong to a module.
#[derive(Debug)]
pub struct DebugFile {
    /// The open file.
    pub file: File,
    /// Where it was found.
    pub path: PathBuf,
}

/// What identifies a debug file.
#[derive(Clone, Copy, Debug)]
pub struct Wanted<'a> {
    /// The path of the file that needs it, as the target sees it.
    pub module: &'a Path,
    /// Its build id, or nothing.
    pub build_id: &'a [u8],
    /// Its path, from the folder of `module`.
    pub link: Option<&'a Path>,
    /// Its CRC-32, which decides when there is no build id.
    pub checksum: Option<u32>,
}

/// What a candidate turned out to be.
struct Contents {
    build_id: Vec<u8>,
    has_symbols: bool,
    has_dwarf: bool,
}

impl DebugFiles {
    /// Looks in these folders before the standard ones, and asks debuginfod last.
    pub fn new(debug_dirs: impl IntoIterator<Item = impl Into<PathBuf>>) -> Self {
        let absolute = |dir: PathBuf| fs::canonicalize(&dir).unwrap_or(dir);
        Self {
            dirs: debug_dirs
                .into_iter()
                .map(|dir| absolute(dir.into()))
                .collect(),
            loose: OnceLock::new(),
            servers: Debuginfod::from_environment(),
        }
    }

    /// The debug file of the module at `path`, unless the module has DWARF and symbols itself.
    /// MiniDebugInfo serves if there is no other. Each file that is passed over adds a warning.
    pub fn find(
        &self,
        path: &Path,
        elf: &Elf<'_>,
        root: &Root,
        warnings: &mut Vec<String>,
    ) -> Option<DebugFile> {
        let own = Contents::of(elf.object());
        if own.has_dwarf && own.has_symbols {
            return None;
        }
        let link = elf.object().gnu_debuglink().ok().flatten();
        let wanted = Wanted {
            module: path,
            build_id: &own.build_id,
            link: link.map(|(name, _)| Path::new(OsStr::from_bytes(name))),
            checksum: link.map(|(_, checksum)| checksum),
        };
        self.find_wanted(&wanted, root, warnings).or_else(|| {
            let file = embedded(elf).unwrap_or_else(|error| {
                warnings.push(format!(
                    "Skipped the MiniDebugInfo of {}: {error}.",
                    path.display()
                ));
                None
            })?;
            let path = path.to_owned();
            Some(DebugFile { file, path })
        })
    }

    /// The matching file that tells most: one with DWARF, else one with symbols.
    pub fn find_wanted(
        &self,
        wanted: &Wanted<'_>,
        root: &Root,
        warnings: &mut Vec<String>,
    ) -> Option<DebugFile> {
        let host = Root::host().ok()?;
        let (given, beside, system) = self.candidates(wanted);
        let candidates = (given.iter().map(|path| (&host, path)))
            .chain(beside.iter().chain(&system).map(|path| (root, path)))
            .chain(system.iter().map(|path| (&host, path)));
        let mut symbols_only = None;
        for (root, path) in candidates {
            match wanted.check(root, path, warnings) {
                Some((found, contents)) if contents.has_dwarf => return Some(found),
                Some((found, contents)) if contents.has_symbols => {
                    symbols_only.get_or_insert(found);
                }
                _ => {}
            }
        }
        self.fetch(wanted, &host, warnings).or(symbols_only)
    }

    fn fetch(
        &self,
        wanted: &Wanted<'_>,
        host: &Root,
        warnings: &mut Vec<String>,
    ) -> Option<DebugFile> {
        let servers = self
            .servers
            .as_ref()
            .filter(|_| (1..=64).contains(&wanted.build_id.len()))?;
        let label = wanted.module.file_name()?.to_string_lossy();
        let path = servers.fetch(wanted.build_id, &label, warnings)?;
        Some(wanted.check(host, &path, warnings)?.0)
    }

    /// The files that may be the one at `path`, for split DWARF, which has no build id: that path
    /// in the target's root, and its last part beside the module and in the user's folders.
    pub fn namesakes(&self, path: &Path, module: &Path, root: &Root) -> Vec<File> {
        let Some(name) = path.file_name() else {
            return Vec::new();
        };
        let given = (self.dirs.iter()).map(|dir| Root::host()?.open(dir.join(name)));
        let own = [root.open(path), root.open(module.with_file_name(name))];
        given.chain(own).flatten().collect()
    }

    /// Paths in the user's folders, beside the module, and in the system's folder.
    fn candidates(&self, wanted: &Wanted<'_>) -> (Vec<PathBuf>, Vec<PathBuf>, Vec<PathBuf>) {
        let folder = wanted.module.parent().unwrap_or(Path::new("/"));
        let linked = wanted.link.map(|link| folder.join(link));
        let mut relative = Vec::new();
        if let [first, rest @ ..] = wanted.build_id {
            relative.push(format!(".build-id/{first:02x}/{}.debug", hex(rest)).into());
        }
        relative.extend(linked.as_deref().and_then(confined));
        let system = under(&[SYSTEM_DIR.into()], &relative);

        let name = wanted.link.and_then(Path::file_name);
        relative.extend(name.map(PathBuf::from));
        if !wanted.build_id.is_empty() {
            relative.push(Path::new(&hex(wanted.build_id)).join("debuginfo"));
            relative.extend(confined(wanted.module));
        }
        let mut given = under(&self.dirs, &relative);
        given.extend_from_slice(self.loose().get(wanted.build_id).map_or(&[], Vec::as_slice));

        let hidden = name.map(|name| folder.join(".debug").join(name));
        let mut beside: Vec<_> = linked.into_iter().chain(hidden).collect();
        beside.retain(|path| path != wanted.module);
        (given, beside, system)
    }

    fn loose(&self) -> &HashMap<Vec<u8>, Vec<PathBuf>> {
        self.loose.get_or_init(|| {
            let mut loose = HashMap::<_, Vec<_>>::new();
            let entries = self.dirs.iter().flat_map(fs::read_dir).flatten();
            for path in entries.flatten().map(|entry| entry.path()) {
                let file = Root::host().and_then(|host| host.open(&path));
                if let Ok(contents) = file.and_then(|file| Contents::read(&file))
                    && !contents.build_id.is_empty()
                {
                    loose.entry(contents.build_id).or_default().push(path);
                }
            }
            loose
        })
    }
}

impl Wanted<'_> {
    /// Opens a candidate, and warns if it is there but is not the wanted file.
    fn check(
        &self,
        root: &Root,
        path: &Path,
        warnings: &mut Vec<String>,
    ) -> Option<(DebugFile, Contents)> {
        let checked = root.open(path).and_then(|file| {
            let contents = Contents::read(&file)?;
            let matches = if self.build_id.is_empty() || contents.build_id.is_empty() {
                self.checksum.is_some() && self.checksum == Some(checksum(&file)?)
            } else {
                self.build_id == contents.build_id
            };
            if !matches {
                return Err(io::Error::other("it is from another build"));
            }
            let path = path.to_owned();
            Ok((DebugFile { file, path }, contents))
        });
        use io::ErrorKind::{InvalidFilename, NotADirectory, NotFound};
        if let Err(error) = &checked
            && !matches!(error.kind(), NotFound | NotADirectory | InvalidFilename)
        {
            let (path, module) = (path.display(), self.module.display());
            let warning = format!("Skipped the debug file {path} for {module}: {error}.");
            if !warnings.contains(&warning) {
                warnings.push(warning);
            }
        }
        checked.ok()
    }
}

impl Contents {
    fn read(file: &File) -> io::Result<Self> {
        let cache = object::ReadCache::new(file);
        let object = object::File::parse(&cache);
        Ok(Self::of(&object.map_err(|_| {
            io::Error::other("it is not a valid ELF file")
        })?))
    }

    fn of<'data, R: object::ReadRef<'data>>(object: &object::File<'data, R>) -> Self {
        let has = |name| (object.section_by_name(name)).is_some_and(|s| s.file_range().is_some());
        Self {
            build_id: object.build_id().ok().flatten().unwrap_or(&[]).to_vec(),
            has_symbols: has(".symtab"),
            // A file that dwz has made for several others to share may hold nothing but strings.
            has_dwarf: [".debug_info", ".zdebug_info", ".debug_str"]
                .into_iter()
                .any(has),
        }
    }
}

/// The module's MiniDebugInfo, as a file in memory.
fn embedded(elf: &Elf<'_>) -> io::Result<Option<File>> {
    let Some(bytes) = mini_debug_info(elf)? else {
        return Ok(None);
    };
    Elf::parse(&bytes).map_err(io::Error::other)?;
    let mut file = File::from(rustix::fs::memfd_create(
        "MiniDebugInfo",
        rustix::fs::MemfdFlags::CLOEXEC,
    )?);
    file.write_all(&bytes)?;
    Ok(Some(file))
}

fn checksum(mut file: &File) -> io::Result<u32> {
    file.rewind()?;
    let mut reader = flate2::CrcReader::new(file);
    io::copy(&mut reader, &mut io::sink())?;
    Ok(reader.crc().sum())
}

/// The path as one that stays below any folder that it is joined to. The target chooses it, and
/// these folders are read with our rights.
fn confined(path: &Path) -> Option<PathBuf> {
    let path = path.strip_prefix(SYSTEM_DIR).unwrap_or(path);
    let mut confined = PathBuf::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => confined.push(name),
            Component::ParentDir if !confined.pop() => return None,
            _ => {}
        }
    }
    Some(confined)
}

fn under(dirs: &[PathBuf], paths: &[PathBuf]) -> Vec<PathBuf> {
    dirs.iter()
        .flat_map(|dir| paths.iter().map(|path| dir.join(path)))
        .collect()
}
