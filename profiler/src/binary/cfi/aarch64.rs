//! What 64-bit Arm instructions do to the frame. The encodings are from the Arm ARM, section C4.

use ebprof_ebpf::unwind::{Aarch64, Architecture as _, Rule};

use super::infer::Effect;

const NOP: u32 = 0xd503_201f;
const RET: u32 = 0xd65f_03c0;
/// `br x17`, which ends a PLT stub.
const BR_X17: u32 = 0xd61f_0220;
/// `stp x16, x30, [sp, #-16]!`, four instructions before the jump at the head of a PLT.
const PLT_HEAD_PUSH: [u8; 4] = 0xa9bf_7bf0_u32.to_le_bytes();
/// What it leaves on the stack for the loader.
const PLT_HEAD_BYTES: i32 = 16;
/// `ldp x17, x30, [sp], #16; br x16`, with which glibc's lazy binder takes that off and leaves.
const BINDER_END: [u8; 8] = 0xd61f_0200_a8c1_7bf1_u64.to_le_bytes();
/// `mov x8, #__NR_clone; svc #0`, and the same for `clone3`.
const CLONES: [u64; 2] = [0xd400_0001_d280_1b88, 0xd400_0001_d280_3668];
/// A wrapper of that call has no frame, and few instructions.
const MAX_WRAPPER_BYTES: usize = 128;
/// `mov x8, #__NR_rt_sigreturn; svc #0`
const SIGRETURN: &[u8] = &[0x68, 0x11, 0x80, 0xd2, 0x01, 0x00, 0x00, 0xd4];

/// Each instruction's address and effect.
pub fn effects(code: &[u8], address: u64) -> Vec<(u64, Effect)> {
    let (words, _) = code.as_chunks();
    let effects = words.iter().enumerate().map(|(at, &word)| {
        let pc = address.wrapping_add(4 * at as u64);
        // A sample in the system call has its program counter just past the trampoline.
        let in_trampoline =
            (at.saturating_sub(2)..=at).any(|start| code[4 * start..].starts_with(SIGRETURN));
        let word = u32::from_le_bytes(word);
        let effect = if in_trampoline {
            Effect::Known(Rule::SIGNAL)
        } else if word == BR_X17 && at >= 4 && words[at - 4] == PLT_HEAD_PUSH {
            Effect::Known(Rule {
                offset: PLT_HEAD_BYTES,
                ..Aarch64::AT_ENTRY
            })
        } else if code[..4 * (at + 1)].ends_with(&BINDER_END) {
            Effect::Known(Aarch64::AT_ENTRY)
        } else {
            effect(word, pc)
        };
        (pc, effect)
    });
    effects.collect()
}

/// Whether this is a function whose entry in glibc is wrong. That of `clone` does not hold for the
/// new thread, and that of the lazy binder leaves out what the PLT has pushed.
pub fn is_misdescribed(code: &[u8]) -> bool {
    let mut pairs = code.windows(8).step_by(4);
    let starts_thread = |pair: &[u8]| CLONES.iter().any(|clone| pair == clone.to_le_bytes());
    code.ends_with(&BINDER_END) || code.len() <= MAX_WRAPPER_BYTES && pairs.any(starts_thread)
}

fn effect(word: u32, pc: u64) -> Effect {
    let signed = |low: u32, bits: u32| (word << (32 - low - bits)) as i32 >> (32 - bits);
    let register = |low: u32| (word >> low & 31) as u8;
    let target = |low, bits| pc.wrapping_add_signed(i64::from(signed(low, bits)) * 4);
    let (to, from) = (register(0), register(5));
    let access = |is_load: bool, by: i32, slots| match is_load {
        true => Effect::Move {
            by,
            loads: slots,
            stores: [None; 2],
        },
        false => Effect::Move {
            by,
            loads: [None; 2],
            stores: slots,
        },
    };
    let is_load = word >> 22 & 1 == 1;
    match word {
        NOP | 0 => Effect::Padding,
        RET | BR_X17 => Effect::Known(Aarch64::AT_ENTRY),
        _ if word & 0xfc00_0000 == 0x1400_0000 => Effect::Jump(target(0, 26)),
        _ if word & 0xfc00_0000 == 0x9400_0000 || word & 0xffff_fc1f == 0xd63f_0000 => Effect::Call,
        _ if word & 0xff00_0000 == 0x5400_0000 || word & 0x7e00_0000 == 0x3400_0000 => {
            Effect::Branch(target(5, 19))
        }
        _ if word & 0x7e00_0000 == 0x3600_0000 => Effect::Branch(target(5, 14)),
        _ if word & 0xfe00_0000 == 0xd600_0000 || word & 0xffe0_001f == 0xd420_0000 => {
            Effect::Opaque
        }
        // ldp and stp of 64-bit registers: post-indexed, with an offset, or pre-indexed.
        _ if word & 0xfe00_0000 == 0xa800_0000 && from == Aarch64::SP => {
            let bytes = signed(15, 7) * 8;
            let (by, at) = match word >> 23 & 3 {
                1 => (bytes, 0),
                3 => (bytes, bytes),
                _ => (0, bytes),
            };
            access(is_load, by, [Some((to, at)), Some((register(10), at + 8))])
        }
        // The same of vector registers, post-indexed or pre-indexed. Only sp's move matters.
        _ if word & 0x3e80_0000 == 0x2c80_0000 && from == Aarch64::SP => {
            access(is_load, signed(15, 7) * (4 << (word >> 30)), [None; 2])
        }
        // ldr and str of one, post-indexed or pre-indexed.
        _ if word & 0x3f20_0400 == 0x3c00_0400 && from == Aarch64::SP => {
            access(is_load, signed(12, 9), [None; 2])
        }
        // ldr and str of a 64-bit register, post-indexed or pre-indexed.
        _ if word & 0xffa0_0400 == 0xf800_0400 && from == Aarch64::SP => {
            let bytes = signed(12, 9);
            access(
                is_load,
                bytes,
                [
                    Some((to, if word >> 11 & 1 == 1 { bytes } else { 0 })),
                    None,
                ],
            )
        }
        // The same with an offset.
        _ if word & 0xff80_0000 == 0xf900_0000 && from == Aarch64::SP => access(
            is_load,
            0,
            [Some((to, (word >> 10 & 0xfff) as i32 * 8)), None],
        ),
        // add and sub of a constant.
        _ if word & 0xbf80_0000 == 0x9100_0000 => {
            let size = ((word >> 10 & 0xfff) << (12 * (word >> 22 & 1))) as i32;
            let by = if word >> 30 & 1 == 1 { -size } else { size };
            match (to, from) {
                (Aarch64::SP, Aarch64::SP) => access(false, by, [None; 2]),
                (Aarch64::SP, Aarch64::FP) => Effect::SpFromFp {
                    offset: by,
                    pops_fp: false,
                },
                (Aarch64::FP, Aarch64::SP) => Effect::FpFromSp(by),
                (Aarch64::SP, _) => Effect::ClobbersSp,
                _ => Effect::Nothing,
            }
        }
        // add and sub of a register, and `and` with a constant, into sp.
        _ if (word & 0xbfe0_0000 == 0x8b20_0000 || word & 0xff80_0000 == 0x9200_0000)
            && to == Aarch64::SP =>
        {
            Effect::ClobbersSp
        }
        _ => Effect::Nothing,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The words are from GNU as.
    #[test]
    fn vector_registers_that_are_pushed_and_popped_move_the_stack_pointer() {
        for (word, bytes) in [
            (0x6dbe_27e8, -32), // stp d8, d9, [sp, #-32]!
            (0x6cc2_27e8, 32),  // ldp d8, d9, [sp], #32
            (0xadbe_07e0, -64), // stp q0, q1, [sp, #-64]!
            (0xfc1f_0fe8, -16), // str d8, [sp, #-16]!
            (0x3cc1_07e0, 16),  // ldr q0, [sp], #16
        ] {
            let moved = effect(word, 0);
            assert!(
                matches!(moved, Effect::Move { by, .. } if by == bytes),
                "{word:#x}"
            );
        }
        // stp d8, d9, [sp, #16]
        assert!(matches!(effect(0x6d01_27e8, 0), Effect::Nothing));
    }
}
