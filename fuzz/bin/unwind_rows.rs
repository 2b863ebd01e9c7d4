//! Fuzzes unwind rows.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    ebprof_fuzz::unwind_rows(bytes);
});
