//! What x86-64 instructions do to the frame.

use ebprof_ebpf::unwind::{Architecture as _, Rule, X86_64};
use iced_x86::{
    Code, Decoder, DecoderOptions, FlowControl, Instruction, Mnemonic, OpKind, Register,
};

use super::infer::Effect;

/// `mov $__NR_rt_sigreturn, %rax; syscall`
const SIGRETURN: &[u8] = b"\x48\xc7\xc0\x0f\0\0\0\x0f\x05";

/// Each instruction's address and effect.
pub fn effects(code: &[u8], address: u64) -> Vec<(u64, Effect)> {
    let mut effects = Vec::new();
    let mut previous = Instruction::new();
    for instruction in Decoder::with_ip(64, code, address, DecoderOptions::NONE) {
        let here = &code[instruction.ip().wrapping_sub(address) as usize..];
        let effect = if here.starts_with(SIGRETURN) {
            Effect::Known(Rule::SIGNAL)
        } else {
            effect(&instruction, &previous)
        };
        effects.push((instruction.ip(), effect));
        previous = instruction;
    }
    effects
}

fn effect(instruction: &Instruction, previous: &Instruction) -> Effect {
    let direct = instruction.near_branch_target();
    match instruction.flow_control() {
        _ if matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3) => Effect::Padding,
        _ if instruction.code() == Code::Syscall => Effect::Nothing,
        _ if instruction.code() == Code::Hlt => Effect::Opaque,
        FlowControl::Next => frame_effect(instruction),
        FlowControl::Return => Effect::Known(X86_64::AT_ENTRY),
        FlowControl::UnconditionalBranch => Effect::Jump(direct),
        FlowControl::ConditionalBranch => Effect::Branch(direct),
        FlowControl::Call | FlowControl::IndirectCall => Effect::Call,
        FlowControl::IndirectBranch if instruction.is_ip_rel_memory_operand() => {
            // The head of a PLT goes to the loader with two words pushed. Its stubs are tail calls.
            let is_head = previous.code() == Code::Push_rm64 && previous.is_ip_rel_memory_operand();
            Effect::Known(if is_head {
                Rule::pushed(X86_64::SP, 24)
            } else {
                X86_64::AT_ENTRY
            })
        }
        _ => Effect::Opaque,
    }
}

fn frame_effect(instruction: &Instruction) -> Effect {
    let register = |operand| match instruction.op_kind(operand) {
        OpKind::Register => instruction.op_register(operand).full_register(),
        _ => Register::None,
    };
    let slot = |operand, offset| match register(operand) {
        Register::RBP => [Some((X86_64::FP, offset)), None],
        Register::RBX => [Some((X86_64::SPARE, offset)), None],
        _ => [None; 2],
    };
    let moves = |by| Effect::Move {
        by,
        loads: [None; 2],
        stores: [None; 2],
    };
    let constant = instruction
        .try_immediate(1)
        .ok()
        .filter(|_| instruction.op_count() == 2)
        .map(|value| value as i32);
    let memory = (instruction.memory_index() == Register::None).then(|| instruction.memory_base());
    let displacement = instruction.memory_displacement64() as i32;
    match (
        instruction.mnemonic(),
        register(0),
        register(1),
        constant,
        memory,
    ) {
        (Mnemonic::Leave, ..) => Effect::SpFromFp {
            offset: 0,
            pops_fp: true,
        },
        (Mnemonic::Push, ..) => Effect::Move {
            by: -8,
            loads: [None; 2],
            stores: slot(0, -8),
        },
        (Mnemonic::Pop, ..) => Effect::Move {
            by: 8,
            loads: slot(0, 0),
            stores: [None; 2],
        },
        (Mnemonic::Add, Register::RSP, _, Some(bytes), _) => moves(bytes),
        (Mnemonic::Sub, Register::RSP, _, Some(bytes), _) => moves(bytes.wrapping_neg()),
        (Mnemonic::Lea, Register::RSP, _, _, Some(Register::RSP)) => moves(displacement),
        (Mnemonic::Lea, Register::RSP, _, _, Some(Register::RBP)) => Effect::SpFromFp {
            offset: displacement,
            pops_fp: false,
        },
        (Mnemonic::Mov, Register::RSP, Register::RBP, ..) => Effect::SpFromFp {
            offset: 0,
            pops_fp: false,
        },
        (Mnemonic::Mov, Register::RBP, Register::RSP, ..) => Effect::FpFromSp(0),
        (Mnemonic::Mov, Register::RBP | Register::RBX, _, _, Some(Register::RSP)) => Effect::Move {
            by: 0,
            loads: slot(0, displacement),
            stores: [None; 2],
        },
        (Mnemonic::Mov, _, Register::RBP | Register::RBX, _, Some(Register::RSP)) => Effect::Move {
            by: 0,
            loads: [None; 2],
            stores: slot(1, displacement),
        },
        (Mnemonic::Cmp | Mnemonic::Test, ..) => Effect::Nothing,
        (_, Register::RSP, ..) => Effect::ClobbersSp,
        _ => match instruction.stack_pointer_increment() {
            0 => Effect::Nothing,
            by => moves(by),
        },
    }
}
