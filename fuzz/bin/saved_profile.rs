//! Fuzzes the reading of profiles.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ebprof_fuzz::saved_profile(bytes);
});
