//! `ebprof functions`: what can be probed, and what a call would cost.

mod listing;

use std::collections::HashSet;
use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context as _, Result, bail};

use super::output::{buffered, check_debug_dirs};
use super::{UsageError, notice};
use crate::binary::functions::{Module, select};
use crate::binary::probe;
use crate::kernel;
use crate::profile::{Pattern, file_name};
use crate::record::catalogs::{Source, with_catalogs};
use crate::report::write_json;
use crate::target::{DebugFiles, Pid, Root};

#[derive(clap::Args)]
#[command(override_usage = "ebprof functions [OPTIONS] (--pid PID | FILE) [PATTERN]")]
pub struct Options {
    /// Look in this process's executable and libraries, in place of a FILE
    #[arg(short, long)]
    pid: Option<u32>,
    /// A program or a library
    file: Option<OsString>,
    /// [MODULE:]GLOB or MODULE+0xADDRESS, as for --count [default: *]
    pattern: Option<String>,
    /// More places for debug files; repeatable
    #[arg(long = "debug-dir", value_name = "DIR")]
    debug_dirs: Vec<PathBuf>,
    /// Print a JSON array, with the instructions that would be probed
    #[arg(long)]
    json: bool,
}

pub fn run(options: Options) -> Result<ExitCode> {
    check_debug_dirs(&options.debug_dirs)?;
    let debug_files = DebugFiles::new(options.debug_dirs);
    let (sources, pattern) = match (options.pid, &options.file, options.pattern) {
        (None, Some(file), pattern) => (vec![open(file.as_ref(), &debug_files)?], pattern),
        (Some(pid), pattern, None) => {
            super::sudo::reach(Pid(pid))?;
            let pattern = pattern.as_ref().map(|text| text.to_string_lossy().into());
            (loaded(Pid(pid), &debug_files)?, pattern)
        }
        _ => bail!(UsageError(
            "give either --pid PID or a FILE, and then at most one pattern".into()
        )),
    };
    let pattern: Pattern = (pattern.as_deref().unwrap_or("*").parse())
        .map_err(|error| UsageError(format!("{error}")))?;
    (sources.iter().flat_map(|source| &source.warnings)).for_each(notice);
    with_catalogs(&sources, |modules| list(modules, &pattern, options.json))
}

fn list(modules: &[Module<'_, '_>], pattern: &Pattern, as_json: bool) -> Result<ExitCode> {
    let selection = select(pattern, modules, |path| {
        Some(std::fs::canonicalize(path).ok()?.to_str()?.into())
    })?;
    let planning = probe::Options {
        probe_calls: !kernel::has_shadow_stacks(),
    };
    let matched = selection.matched.iter();
    let rows: Vec<_> = matched
        .flat_map(|(index, functions)| listing::rows(&modules[*index], functions, planning))
        .collect();
    buffered(io::stdout(), |out| match as_json {
        true => write_json(&rows, out),
        false => listing::write_text(&rows, out),
    })?;
    if !selection.passed_over.is_empty() {
        let name = |index: &usize| file_name(modules[*index].path);
        let names: Vec<_> = selection.passed_over.iter().map(name).collect();
        let (first, all) = (names[0], names.join(", "));
        notice(format_args!(
            "passed over the matches in {all}; for those, write '{first}:{pattern}'"
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn open(path: &Path, debug_files: &DebugFiles) -> Result<Source> {
    let open = || {
        let (path, root) = (std::fs::canonicalize(path)?, Root::host()?);
        let file = root.open(&path)?;
        Source::open(&path.to_string_lossy(), true, &file, &root, debug_files)
    };
    open().with_context(|| format!("cannot read {}", path.display()))
}

/// The files that a process runs code from, as they were when it mapped them.
fn loaded(pid: Pid, debug_files: &DebugFiles) -> Result<Vec<Source>> {
    pid.check()?;
    let root = Root::of_process(pid.0).with_context(|| format!("cannot read process {}", pid.0))?;
    let (executable, mut seen) = (pid.executable_inode(), HashSet::new());
    let mut sources = Vec::new();
    for code in pid
        .code()?
        .iter()
        .filter(|code| code.inode != 0 && seen.insert((code.device, code.inode)))
    {
        let is_executable = executable.is_some_and(|inode| code.has_inode(inode));
        let open = |file| Source::open(&code.name(), is_executable, &file, &root, debug_files);
        match code.open(pid, &root).and_then(open) {
            Ok(source) => sources.push(source),
            // A JIT compiler's file.
            Err(error) if error.kind() == io::ErrorKind::InvalidData => {}
            Err(error) => notice(format_args!("skipped {}: {error}", code.name())),
        }
    }
    Ok(sources)
}
