//! Fuzzes names for addresses.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ebprof_fuzz::names(bytes);
});
