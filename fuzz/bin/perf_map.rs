//! Fuzzes perf maps.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ebprof_fuzz::perf_map(bytes);
});
