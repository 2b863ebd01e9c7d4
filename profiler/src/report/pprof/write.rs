//! Saves a profile. Its ids are those of the file, less one.

use std::io::{self, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use hashbrown::HashMap;
use prost::Message;

use super::{FORMAT_VERSION, MODULE_KINDS, label, number_of, proto, run};
use crate::profile::{Location, Module, ModuleId, ModuleKind, Profile, StackId, Thread, Unit};

/// Writes all of the profile.
pub fn write(profile: &Profile, out: &mut dyn Write) -> io::Result<()> {
    /// With more samples than this, speed matters more than size.
    const MANY_SAMPLES: usize = 100_000;
    let mut strings = Strings::default();
    strings.id("");
    let threads = profile.threads.iter();
    let threads: Vec<_> = threads.map(|thread| labels(thread, &mut strings)).collect();
    let incomplete = strings.label(label::INCOMPLETE, "true");
    let mut tables = tables(profile, &mut strings);
    tables.run = Some(run::encode(profile, &threads));
    tables.string_table = strings.table;

    let level = if profile.samples.len() > MANY_SAMPLES {
        2
    } else {
        6
    };
    let mut out = Samples {
        out: GzEncoder::new(out, Compression::new(level)),
        buffer: tables.encode_to_vec(),
        sample: proto::Sample::default(),
        columns: tables.sample_type.len(),
    };
    for sample in &profile.samples {
        out.sample
            .location_id
            .extend(location_ids(profile, sample.stack));
        out.sample.label.extend(&threads[sample.thread.index()]);
        out.sample
            .label
            .extend((!sample.whole).then_some(incomplete));
        out.push(2 * sample.event.index(), &[sample.count, sample.weight])?;
    }
    write_calls(profile, &mut out)?;
    out.out.write_all(&out.buffer)?;
    out.out.try_finish()
}

/// Gives other tools the calls as samples: one for each caller, and one for the rest and the latency.
fn write_calls(profile: &Profile, out: &mut Samples<'_>) -> io::Result<()> {
    let column = 2 * profile.events.len();
    for (entry, calls) in (profile.locations.len() as u64 + 1..).zip(&profile.calls) {
        let mut left = calls.count;
        for from in &calls.callers {
            out.sample.location_id.push(entry);
            out.sample
                .location_id
                .extend(location_ids(profile, from.stack));
            out.push(column, &[from.count])?;
            left = left.saturating_sub(from.count);
        }
        out.sample.location_id.push(entry);
        let latency = calls.latency.as_ref().map(|latency| latency.sum_ns);
        out.push(column, &Vec::from_iter([left].into_iter().chain(latency)))?;
    }
    Ok(())
}

pub fn location_ids(profile: &Profile, stack: StackId) -> impl Iterator<Item = u64> {
    profile
        .stacks
        .get(stack)
        .iter()
        .map(|id| u64::from(id.0) + 1)
}

/// Appends samples to the encoded tables, one at a time.
struct Samples<'a> {
    out: GzEncoder<&'a mut dyn Write>,
    buffer: Vec<u8>,
    sample: proto::Sample,
    columns: usize,
}

impl Samples<'_> {
    fn push(&mut self, column: usize, values: &[u64]) -> io::Result<()> {
        /// The key of `Profile.sample`: field 2, with a length.
        const KEY: u8 = 2 << 3 | 2;
        self.sample.value.resize(column, 0);
        self.sample
            .value
            .extend(values.iter().map(|value| value.cast_signed()));
        self.sample.value.resize(self.columns, 0);
        self.buffer.push(KEY);
        self.sample.encode_length_delimited(&mut self.buffer)?;
        self.sample.clear();
        if self.buffer.len() >= 1 << 16 {
            self.out.write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }
}

#[derive(Default)]
struct Strings {
    table: Vec<Vec<u8>>,
    ids: HashMap<String, u64>,
}

impl Strings {
    fn id(&mut self, text: &str) -> u64 {
        *self.ids.entry_ref(text).or_insert_with(|| {
            self.table.push(text.into());
            self.table.len() as u64 - 1
        })
    }

    fn label(&mut self, key: &str, text: &str) -> proto::Label {
        proto::Label {
            key: self.id(key),
            text: self.id(text),
            number: 0,
        }
    }

    fn column(&mut self, kind: &str, unit: &str) -> proto::ValueType {
        proto::ValueType {
            kind: self.id(kind),
            unit: self.id(unit),
        }
    }
}

fn labels(thread: &Thread, strings: &mut Strings) -> Vec<proto::Label> {
    let mut number = |key, id: u32| proto::Label {
        number: id.into(),
        ..strings.label(key, "")
    };
    let mut labels = vec![
        number(label::PID, thread.pid),
        number(label::TID, thread.tid),
    ];
    labels.push(strings.label(label::PROCESS, &thread.process));
    labels.push(strings.label(label::THREAD, &thread.name));
    labels.extend((thread.container.iter()).map(|name| strings.label(label::CONTAINER, name)));
    labels.retain(|label| label.text != 0 || label.number != 0);
    labels
}

fn tables(profile: &Profile, strings: &mut Strings) -> proto::Profile {
    let sample_type = columns(profile, strings);
    let main = sample_type.get(usize::from(!profile.events.is_empty()));
    let first = profile.samples.iter().filter(|sample| sample.event.0 == 0);
    let (count, weight) = first.fold((0, 0), |sum, one| (sum.0 + one.count, sum.1 + one.weight));
    let function = (1..)
        .zip(&profile.functions)
        .map(|(id, function)| proto::Function {
            id,
            name: strings.id(&function.name),
            system_name: strings.id(function.mangled.as_ref().unwrap_or(&function.name)),
            filename: strings.id(function.file.as_deref().unwrap_or_default()),
            mapping_id: mapping_id(function.module),
            address: function.address,
        });
    let function = function.collect();
    let mapping = (1..)
        .zip(&profile.modules)
        .map(|(id, module)| mapping(id, module, strings));
    let mut mapping: Vec<_> = mapping.collect();
    let location = locations(profile, &mapping);
    // Readers take the first mapping for the main program.
    mapping.sort_by_key(|one| MODULE_KINDS[one.kind as usize] != ModuleKind::Executable);
    let comments = [profile.title.clone()]
        .into_iter()
        .chain(profile.programmed());
    proto::Profile {
        mapping,
        location,
        function,
        time_nanos: profile.start_ns,
        duration_nanos: profile.duration_ns,
        period_type: main.cloned(),
        period: weight.checked_div(count).unwrap_or(1),
        // pprof prints comments as they are.
        comment: (comments.chain(profile.warnings.iter().cloned()))
            .map(|text| strings.id(&crate::profile::printable(&text)))
            .collect(),
        default_sample_type: main.map_or(0, |column| column.kind),
        sample_type,
        format_version: FORMAT_VERSION,
        ..proto::Profile::default()
    }
}

fn columns(profile: &Profile, strings: &mut Strings) -> Vec<proto::ValueType> {
    let mut columns = Vec::new();
    for event in &profile.events {
        let samples = match columns.is_empty() && event.name != "samples" {
            true => "samples".to_owned(),
            false => format!("{}_samples", event.name),
        };
        let unit = match event.unit {
            Unit::Count | Unit::Cycles => "count",
            Unit::CpuNanoseconds | Unit::WaitNanoseconds | Unit::ModeNanoseconds => "nanoseconds",
        };
        columns.extend([
            strings.column(&samples, "count"),
            strings.column(&event.name, unit),
        ]);
    }
    if !profile.calls.is_empty() || columns.is_empty() {
        columns.push(strings.column("calls", "count"));
    }
    if profile.calls.iter().any(|calls| calls.latency.is_some()) {
        columns.push(strings.column("latency", "nanoseconds"));
    }
    columns
}

fn mapping_id(module: Option<ModuleId>) -> u64 {
    module.map_or(0, |id| u64::from(id.0) + 1)
}

/// A file's code is at many addresses in many processes. Here each file has a range of its own,
/// and code with no file has all of them.
fn mapping(id: u64, module: &Module, strings: &mut Strings) -> proto::Mapping {
    let (memory_start, memory_limit) = match module.kind {
        ModuleKind::Executable | ModuleKind::Library => (id << 40, (id << 40) + (1 << 39)),
        _ => (0, u64::MAX),
    };
    let build_id = crate::profile::hex(&module.build_id);
    proto::Mapping {
        id,
        memory_start,
        memory_limit,
        file_offset: 0,
        filename: strings.id(&module.path),
        build_id: strings.id(&build_id),
        has_functions: true,
        has_filenames: true,
        has_line_numbers: true,
        has_inline_frames: true,
        kind: number_of(&MODULE_KINDS, &module.kind),
        owner: module.owner,
        entry: module.entry,
    }
}

fn locations(profile: &Profile, mappings: &[proto::Mapping]) -> Vec<proto::Location> {
    let line = |function: u32, line: u32| proto::Line {
        function_id: u64::from(function) + 1,
        line: line.into(),
    };
    let sampled = |location: &Location| {
        let start = location
            .module
            .map_or(0, |id| mappings[id.index()].memory_start);
        let offset = if start == 0 {
            location.address
        } else {
            location.file_offset
        };
        proto::Location {
            mapping_id: mapping_id(location.module),
            address: start.wrapping_add(offset),
            line: Vec::from_iter(location.frames.iter().map(|f| line(f.function.0, f.line))),
            to_link_address: location.address.wrapping_sub(offset).cast_signed(),
            to_file_offset: location.file_offset.wrapping_sub(offset).cast_signed(),
            ..proto::Location::default()
        }
    };
    let entries = profile.calls.iter().map(|calls| proto::Location {
        mapping_id: mapping_id(profile.function(calls.function).module),
        line: vec![line(calls.function.0, 0)],
        is_entry: true,
        ..proto::Location::default()
    });
    (1..)
        .zip(profile.locations.iter().map(sampled).chain(entries))
        .map(|(id, location)| proto::Location { id, ..location })
        .collect()
}
