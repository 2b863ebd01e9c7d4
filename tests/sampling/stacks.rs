//! Whole stacks from the places where unwinding is hard.

use crate::require;
use crate::support::{Recorded, Recording, ebprof, margin, program, program_with, record};

/// By the clock, since QEMU's counters favour the moments when the kernel is entered or left.
fn awkward(place: &str) -> Recorded {
    let program = program_with("awkward.c", &["-Wl,-z,lazy"]);
    record(&[&"-e", &"cpu-clock", &"--", &program, &place])
}

/// Checks that all stacks are whole, and that this much of the time is under these callers.
#[track_caller]
fn assert_reaches(recorded: &Recorded, path: &[&str], least: f64) {
    assert!(
        recorded.json.whole_share() >= 1.0 - margin(0.01),
        "{:#?}",
        recorded.stacks
    );
    let share = recorded.share_through(&[&["_start", "main"], path].concat());
    assert!(
        share >= least,
        "{path:?}: {share} of {:#?}",
        recorded.stacks
    );
}

#[test]
fn prologues_and_epilogues_lose_no_caller() {
    require!(root);
    let recorded = awkward("prologue");
    assert_reaches(&recorded, &["prologue"], 0.7);
    assert_eq!(
        recorded.share_through(&["saver"]),
        recorded.share_through(&["main", "prologue", "saver"])
    );
    assert_eq!(
        recorded.share_through(&["leaf"]),
        recorded.share_through(&["prologue", "saver", "leaf"])
    );
}

#[test]
fn a_plt_stub_has_its_caller() {
    require!(root);
    let recorded = awkward("stub");
    assert_reaches(&recorded, &["stub"], 0.5);
    // Some CPUs put few samples in the stub, too few to move the share of whole stacks.
    assert_eq!(
        recorded.share_through(&["rand_r@plt"]),
        recorded.share_through(&["_start", "main", "stub", "rand_r@plt"])
    );
}

#[test]
fn the_lazy_binder_has_its_caller() {
    require!(root);
    let mut command = ebprof();
    command.env("LD_BIND_NOT", "1");
    let target = program_with("awkward.c", &["-Wl,-z,lazy"]);
    let recorded = Recording::spawn_from(command, &[&"--", &target, &"stub"]).finish();
    assert_reaches(&recorded, &["stub"], 0.7);
    assert!(recorded.json.share("stub", "self") < 0.2);
}

#[test]
fn the_vdso_has_its_caller() {
    require!(root);
    let recorded = awkward("vdso");
    assert_reaches(&recorded, &["vdso"], 0.7);
    assert!(
        recorded
            .json
            .functions()
            .iter()
            .any(|function| function["module"] == "[vdso]")
    );
}

#[test]
fn kernel_frames_sit_on_top_of_the_user_stack() {
    require!(root);
    let recorded = awkward("kernel");
    assert_reaches(&recorded, &["kernel", "syscall"], 0.7);
    let entry = if cfg!(target_arch = "aarch64") {
        "el0_svc_[k]"
    } else {
        "do_syscall_64_[k]"
    };
    assert_reaches(&recorded, &["kernel", "syscall", entry], 0.02);
}

#[test]
fn a_signal_handler_is_on_top_of_what_it_interrupted() {
    require!(root);
    assert_reaches(&awkward("signalled"), &["signalled", "handler"], 0.3);
}

#[test]
fn a_signal_handler_on_its_own_stack_is_too() {
    require!(root);
    let recorded = record(&[&"--", &program("awkward.c"), &"signalled", &"own-stack"]);
    assert_reaches(&recorded, &["signalled", "handler"], 0.3);
}

#[test]
fn a_realigned_frame_has_its_caller() {
    require!(root);
    assert_reaches(&awkward("realigned"), &["realigned", "realign"], 0.7);
}

#[test]
fn a_stack_too_large_to_copy_is_walked_in_the_kernel() {
    require!(root);
    let recorded = awkward("large_frames");
    let share = recorded.share_through(&["_start", "main", "large_frames", "descend"]);
    assert!(share > 0.7, "{:#?}", recorded.stacks);
}

#[test]
fn threads_being_born_and_dying_have_whole_stacks() {
    require!(root);
    let recorded = awkward("threads");
    assert_reaches(&recorded, &["threads"], 0.05);
    assert!(recorded.share_through(&["worker"]) > 0.0);
}

#[test]
fn processes_being_born_and_dying_have_whole_stacks() {
    require!(root);
    let recorded = awkward("forks");
    // Early Arm cores cannot read a new child's stack until the child has touched it.
    if cfg!(target_arch = "aarch64") {
        let share = recorded.share_through(&["_start", "main", "forks"]);
        assert!(share > 0.4, "{:#?}", recorded.stacks);
    } else {
        assert_reaches(&recorded, &["forks"], 0.1);
    }
}

#[test]
fn code_with_only_a_debug_frame_section_has_whole_stacks() {
    require!(root);
    let target = program_with(
        "split.c",
        &[
            "-g",
            "-gz",
            "-fno-asynchronous-unwind-tables",
            "-fno-unwind-tables",
        ],
    );
    assert_reaches(
        &record(&[&"--", &target, &"0.4"]),
        &["recurse", "recurse", "deepest"],
        0.1,
    );
}

#[test]
fn code_with_no_unwind_information_is_unwound_by_its_instructions() {
    require!(root);
    let target = program_with(
        "split.c",
        &["-fno-asynchronous-unwind-tables", "-fno-unwind-tables"],
    );
    assert_reaches(
        &record(&[&"--", &target, &"0.4"]),
        &["recurse", "recurse", "deepest"],
        0.1,
    );
}

#[cfg(target_arch = "x86_64")]
#[test]
fn a_32_bit_process_gets_its_innermost_frame_and_says_so() {
    require!(root);
    let target = program_with("bare.c", &["-m32", "-static", "-nostdlib", "-fno-pie"]);
    let recorded = record(&[&"-d", &"1", &"--", &target]);
    assert!(recorded.json.share("forever", "self") > 0.9);
    assert!(recorded.json.whole_share() < 0.1);
    assert!(recorded.json.warns("32-bit code"));
}
