//! Loads the embedded BPF object. aya's own loader cannot load a program for `uprobe_multi`.

use std::collections::HashMap;
use std::os::fd::{AsFd as _, AsRawFd as _, OwnedFd};

use aya::maps::{MapData, MapError};
use aya_obj::generated::bpf_prog_type;
use aya_obj::{EbpfSectionKind, ProgramSection};
use ebprof_ebpf::config::Config;

use super::Error;
use super::sys::bpf::{self, RawMap};

#[cfg(target_arch = "x86_64")]
static BYTES: &[u8] = aya::include_bytes_aligned!("../../bpf/x86_64.o");
#[cfg(target_arch = "aarch64")]
static BYTES: &[u8] = aya::include_bytes_aligned!("../../bpf/aarch64.o");

const VERIFIER_LOG_BYTES: usize = 64 << 20;

/// The programs, linked to their maps and ready to load.
pub struct Object {
    object: aya_obj::Object,
    btf: OwnedFd,
    /// The programs' code has their descriptors in it.
    maps: HashMap<String, MapData>,
    task_iterator_id: u32,
}

impl Object {
    /// Creates the maps, with the number of entries that `sizes` has for any of them.
    pub fn new(mut config: Config, sizes: &[(&str, u32)]) -> Result<Self, Error> {
        let task_iterator_id;
        (config.offsets, task_iterator_id) = super::btf::read_kernel()?;
        let mut object = aya_obj::Object::parse(BYTES).map_err(Error::object)?;
        // With the level at 0, the verifier drops the code that logs.
        let log_level = [if log::log_enabled!(log::Level::Warn) {
            u8::MAX
        } else {
            0
        }];
        let globals = [
            ("CONFIG", (bytemuck::bytes_of(&config), true)),
            (aya_log::LEVEL, (&log_level[..], true)),
        ];
        object
            .patch_map_data(globals.into())
            .map_err(Error::object)?;

        // Linux 6.1 knows every kind of type that the programs have.
        let btf = object
            .fixup_and_sanitize_btf(|| Some(|_| true))
            .map_err(Error::object)?;
        let btf = btf
            .ok_or_else(|| Error::object("it has no BTF"))?
            .to_bytes();
        let btf = bpf::load_btf(&btf).map_err(|cause| match cause.kind() {
            std::io::ErrorKind::PermissionDenied => Error::denied("load BPF programs"),
            _ => Error::lack(format!("the kernel refused the programs' types: {cause}")),
        })?;

        let mut definitions = std::mem::take(&mut object.maps);
        let mut maps = HashMap::new();
        for (name, definition) in &mut definitions {
            if let Some(&(_, entries)) = sizes.iter().find(|(sized, _)| sized == name) {
                definition.set_max_entries(entries);
            }
            maps.insert(
                name.clone(),
                create(name, definition).map_err(Error::to("create a BPF map"))?,
            );
        }
        let code = object
            .functions
            .keys()
            .map(|&(section, _)| section)
            .collect();
        let created = definitions
            .iter()
            .map(|(name, definition)| (&**name, maps[name].fd().as_fd().as_raw_fd(), definition));
        object
            .relocate_maps(created, &code)
            .map_err(Error::object)?;
        object.relocate_calls(&code).map_err(Error::object)?;
        Ok(Self {
            object,
            btf,
            maps,
            task_iterator_id,
        })
    }

    /// The map of this name.
    pub fn map(&self, name: &str) -> Result<RawMap, Error> {
        let map = self.maps.get(name).ok_or_else(|| Error::object(name))?;
        RawMap::of(map).map_err(Error::to("open a BPF map"))
    }

    /// The names of the programs.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.object.programs.keys().map(String::as_str)
    }

    /// Puts one program through the verifier.
    pub fn load(&self, name: &str, attach_type: u32) -> Result<OwnedFd, Error> {
        let found = self
            .object
            .programs
            .get(name)
            .ok_or_else(|| Error::object(name))?;
        let program = bpf::Program {
            function: &self.object.functions[&found.function_key()],
            license: &found.license,
            btf: self.btf.as_fd(),
            kind: match found.section {
                ProgramSection::PerfEvent => bpf_prog_type::BPF_PROG_TYPE_PERF_EVENT,
                ProgramSection::UProbe { .. } => bpf_prog_type::BPF_PROG_TYPE_KPROBE,
                ProgramSection::Iter { .. } => bpf_prog_type::BPF_PROG_TYPE_TRACING,
                _ => bpf_prog_type::BPF_PROG_TYPE_RAW_TRACEPOINT,
            },
            attach_type,
            attach_id: if attach_type == bpf::ITERATOR {
                self.task_iterator_id
            } else {
                0
            },
        };
        let mut log = vec![
            0;
            if log::log_enabled!(log::Level::Debug) {
                VERIFIER_LOG_BYTES
            } else {
                0
            }
        ];
        let loaded = bpf::load_program(&program, &mut log);
        let log = std::ffi::CStr::from_bytes_until_nul(&log).unwrap_or_default();
        log.to_string_lossy()
            .lines()
            .for_each(|line| log::debug!("{name}: {line}"));
        loaded.map_err(|cause| match cause.raw_os_error() {
            Some(libc::EPERM) => Error::denied("load BPF programs"),
            _ => Error::lack(format!(
                "the kernel refused the BPF program {name}: {cause}"
            )),
        })
    }
}

fn create(name: &str, definition: &aya_obj::Map) -> std::io::Result<MapData> {
    let map = MapData::create(definition.clone(), name, None).map_err(|error| match error {
        MapError::CreateError { io_error, .. } => io_error,
        other => std::io::Error::other(other),
    })?;
    if !definition.data().is_empty() {
        RawMap::of(&map)?.set(&0u32, definition.data(), true)?;
    }
    if definition.section_kind() == EbpfSectionKind::Rodata {
        bpf::freeze(map.fd().as_fd())?;
    }
    Ok(map)
}
