//! Everything that ebprof does with bytes that it cannot trust. None of it may panic or hang.
//!
//! `cargo fuzz` drives these functions, and so does a seeded pass in the tests. Each returns whether
//! it made anything of the bytes.

use std::fs::File;
use std::io::{self, Write as _};
use std::sync::Arc;

use ebprof::binary::cfi::{Cfi, Chunk};
use ebprof::binary::functions::Catalog;
use ebprof::binary::{Elf, probe};
use ebprof::profile::{Location, Module, ModuleId, Profile};
use ebprof::report::{self, Format, Report, Settings, Terminal};
use ebprof::symbolize::Symbolizer;
use ebprof::target::{DebugFiles, ModuleSource, Root};
use ebprof_ebpf::unwind::table::CHUNK_BYTES;

/// An ELF file, to rows for the unwinder.
pub fn unwind_rows(bytes: &[u8]) -> bool {
    let Ok(elf) = Elf::parse(bytes) else {
        return false;
    };
    let (cfi, chunks) = (Cfi::new(&elf), (bytes.len() as u64).div_ceil(CHUNK_BYTES));
    let rows = (0..chunks)
        .step_by(chunks.div_ceil(8) as usize)
        .map(|number| Chunk::of(&cfi, &elf, number).rows);
    rows.max() > Some(2)
}

/// An ELF file, to its functions and the probes that count and time them.
pub fn probe_sites(bytes: &[u8]) -> bool {
    let Ok(elf) = Elf::parse(bytes) else {
        return false;
    };
    let catalog = Catalog::new("program", &elf, None);
    let functions = catalog.find(&"*".parse().unwrap());
    let requests = functions
        .iter()
        .rev()
        .take(32)
        .zip([true, false].into_iter().cycle())
        .map(|(function, timed)| probe::Request { function, timed });
    let plans = probe::plan(
        &catalog,
        &Vec::from_iter(requests),
        probe::Options { probe_calls: true },
    );
    plans.iter().any(Result::is_ok)
}

/// An ELF file, to names and lines for addresses all over its code.
pub fn names(bytes: &[u8]) -> bool {
    let mut addresses = vec![0, u64::MAX];
    for segment in Elf::parse(bytes)
        .iter()
        .flat_map(Elf::segments)
        .filter(|segment| segment.executable)
        .take(4)
    {
        let within = (0..segment.size).step_by(segment.size as usize / 200 + 1);
        addresses.extend(within.map(|within| segment.address.0 + within));
    }
    let mut file =
        File::from(rustix::fs::memfd_create("fuzz", rustix::fs::MemfdFlags::CLOEXEC).unwrap());
    file.write_all(bytes).unwrap();
    name(&addresses, |root| ModuleSource::File {
        file: Arc::new(file),
        root,
    })
}

/// A perf map, to names.
pub fn perf_map(bytes: &[u8]) -> bool {
    let pid_in_namespace = std::process::id();
    let path = format!("/tmp/perf-{pid_in_namespace}.map");
    let _ = std::fs::remove_file(&path);
    File::create_new(&path).unwrap().write_all(bytes).unwrap();
    let addresses = [0, 0x10, 0x100, 0x1000, u64::MAX];
    let named = name(&addresses, |root| ModuleSource::Anonymous {
        root,
        pid_in_namespace,
    });
    std::fs::remove_file(path).unwrap();
    named
}

/// A pprof or folded file, to every kind of report.
pub fn saved_profile(mut bytes: &[u8]) -> bool {
    let Ok(profile) = report::read(&mut bytes) else {
        return false;
    };
    let settings = Settings::default();
    let Ok(report) = Report::new(&profile, &settings) else {
        return false;
    };
    for format in [
        Format::Text,
        Format::Json,
        Format::Folded,
        Format::Pprof,
        Format::Html,
        Format::Svg,
    ] {
        let _ = report.write(format, Terminal::default(), &mut io::sink());
    }
    true
}

fn name(addresses: &[u64], source: impl FnOnce(Arc<Root>) -> ModuleSource) -> bool {
    let location = |&address| Location {
        module: Some(ModuleId(0)),
        address,
        ..Location::default()
    };
    let mut profile = Profile {
        modules: vec![Module {
            path: "/nowhere/program".into(),
            ..Module::default()
        }],
        locations: addresses.iter().map(location).collect(),
        ..Profile::default()
    };
    let source = source(Arc::new(Root::host().unwrap()));
    Symbolizer::new(DebugFiles::default()).name(&mut profile, &[source]);
    // The symbolizer turns a panic into this warning.
    assert!(
        !profile
            .warnings
            .iter()
            .any(|warning| warning.ends_with("it is damaged."))
    );
    assert!(
        profile
            .locations
            .iter()
            .all(|location| !location.frames.is_empty())
    );
    profile
        .functions
        .iter()
        .any(|function| !function.name.starts_with("program+0x"))
}
