//! Fuzzes the choice of probe sites.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ebprof_fuzz::probe_sites(bytes);
});
