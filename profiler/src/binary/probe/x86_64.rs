//! Decodes x86-64, and says what Linux does with a probe there (`arch/x86/kernel/uprobes.c`).

use ebprof_ebpf::probe::Condition;
use iced_x86::{Decoder, DecoderOptions, EncodingKind, FlowControl, Mnemonic, OpKind, Register};

use super::Cost;
use super::instruction::{Flow, Instruction, Kind, Operand, StackEffect, Via};

/// The number of `rbp`.
pub const FRAME_POINTER: u8 = 5;
/// How far a jump reaches that [`scan_transfers`] does not find.
pub const SHORT_JUMP_BYTES: u64 = 130;
/// Where glibc and musl keep the stack protector's canary, from `fs`.
const CANARY_OFFSET: u64 = 0x28;

type Decoded = iced_x86::Instruction;

/// The instruction at the start of `code`.
pub fn decode(code: &[u8], address: u64) -> Option<Instruction> {
    let code = &code[..code.len().min(15)];
    let decoded = Decoder::with_ip(64, code, address, DecoderOptions::NONE).decode();
    if decoded.is_invalid() {
        return None;
    }
    let (flow, kind) = (flow(&decoded), kind(&decoded, &code[..decoded.len()]));
    let safe = flow != Flow::Stop && kind != Kind::Unbounded;
    Some(Instruction {
        address,
        end: address.checked_add(decoded.len() as u64)?,
        flow,
        cost: cost(&decoded, &code[..decoded.len()]).filter(|_| safe),
        stack: stack_effect(&decoded),
        writes: written(&decoded).map(|register| register.number() as u8),
        operand: operand(&decoded),
        kind,
    })
}

/// Reports the end and the target of all that looks like a far-reaching direct call or jump, at
/// every byte, so that no such instruction is missed whatever surrounds it.
pub fn scan_transfers(code: &[u8], address: u64, mut found: impl FnMut(u64, u64)) {
    for at in memchr::memchr3_iter(0xe8, 0xe9, 0x0f, code) {
        let (length, distance) = match code[at..] {
            [0xe8 | 0xe9, a, b, c, d, ..] => (5, [a, b, c, d]),
            [0x0f, 0x80..=0x8f, a, b, c, d, ..] => (6, [a, b, c, d]),
            _ => continue,
        };
        let end = address + at as u64 + length;
        found(
            end,
            end.wrapping_add_signed(i32::from_le_bytes(distance).into()),
        );
    }
}

/// Reports all that looks like the address made by a `lea` relative to the instruction pointer.
pub fn scan_addresses(code: &[u8], address: u64, mut found: impl FnMut(u64)) {
    for (at, window) in code.array_windows::<6>().enumerate() {
        if let [0x8d, operands, distance @ ..] = *window
            && operands & 0xc7 == 0x05
        {
            let end = address + at as u64 + 6;
            found(end.wrapping_add_signed(i32::from_le_bytes(distance).into()));
        }
    }
}

fn flow(decoded: &Decoded) -> Flow {
    let near = (decoded.op0_kind() == OpKind::NearBranch64).then(|| decoded.near_branch64());
    match (decoded.flow_control(), decoded.mnemonic(), near) {
        (_, Mnemonic::Hlt | Mnemonic::Int3, _) => Flow::Stop,
        (_, Mnemonic::Syscall | Mnemonic::Int, _) => Flow::Next,
        (FlowControl::UnconditionalBranch, _, Some(target)) => Flow::Jump(target),
        (FlowControl::Call | FlowControl::IndirectCall, Mnemonic::Call, _) => Flow::Call(near),
        (_, _, Some(target)) => Flow::Branch(target),
        (FlowControl::IndirectBranch, ..) => Flow::Indirect(via(decoded)),
        (FlowControl::Return, Mnemonic::Ret, _) => Flow::Return,
        (FlowControl::Next | FlowControl::XbeginXabortXend, ..) => Flow::Next,
        _ => Flow::Stop,
    }
}

fn via(decoded: &Decoded) -> Via {
    if decoded.op0_kind() == OpKind::Register {
        Via::Register(decoded.op0_register().number() as u8)
    } else if decoded.is_ip_rel_memory_operand() {
        Via::Global
    } else if decoded.memory_index() == Register::None {
        Via::Field
    } else {
        Via::Element
    }
}

fn kind(decoded: &Decoded, bytes: &[u8]) -> Kind {
    let repeats = decoded.has_rep_prefix() || decoded.has_repne_prefix();
    let reads_canary = decoded.segment_prefix() == Register::FS
        && decoded.memory_base() == Register::None
        && decoded.memory_displacement64() == CANARY_OFFSET;
    match decoded.mnemonic() {
        Mnemonic::Nop | Mnemonic::Int3 => Kind::Padding,
        Mnemonic::Syscall | Mnemonic::Int => Kind::Unbounded,
        Mnemonic::Sub | Mnemonic::Xor | Mnemonic::Cmp if reads_canary => Kind::CanaryCheck,
        Mnemonic::Add if decoded.op1_kind() == OpKind::Register => Kind::Sum,
        Mnemonic::Lea if decoded.memory_index() != Register::None => Kind::Sum,
        _ if let [opcode @ 0x70..=0x7f, _] | [0x0f, opcode @ 0x80..=0x8f, ..] = bytes => {
            Kind::Tests(Condition::of_opcode(*opcode))
        }
        // Stepping it traps after each round, and so hits the probe again.
        _ if repeats && decoded.is_string_instruction() => Kind::Unbounded,
        _ => Kind::Other,
    }
}

fn cost(decoded: &Decoded, bytes: &[u8]) -> Option<Cost> {
    let is_prefix = |byte: &&u8| matches!(byte, 0x26 | 0x2e | 0x36 | 0x3e | 0x40..=0x4f | 0x64..=0x67 | 0xf0 | 0xf2 | 0xf3);
    let (prefixes, opcode) = bytes.split_at(bytes.iter().take_while(is_prefix).count());
    // The kernel refuses `lock` and the segment prefixes that do nothing, `notrack` among them. It
    // reads the opcode of a VEX or EVEX instruction as an ordinary one, and may skip it as a jump.
    let refused = |byte| matches!(byte, &(0x26 | 0x2e | 0x36 | 0x3e | 0xf0));
    if prefixes.iter().any(refused)
        || decoded.encoding() != EncodingKind::Legacy
        || decoded.is_privileged()
    {
        return None;
    }
    match opcode {
        [0x90] if prefixes.is_empty() => Some(Cost::Emulated),
        // The kernel takes `xchg r8, rax` for a `nop`, and may rewrite a long `nop` into a call.
        [0x90] => None,
        _ if matches!(decoded.mnemonic(), Mnemonic::Nop | Mnemonic::Reservednop) => None,
        [0x70..=0x7f | 0xe8 | 0xe9 | 0xeb, ..] | [0x0f, 0x80..=0x8f, ..] => {
            (!prefixes.contains(&0x66)).then_some(Cost::Emulated)
        }
        [0x50..=0x57] if matches!(prefixes, [] | [0x41]) => Some(Cost::Emulated),
        // These see or set the trap flag that steps them, or load a segment.
        [0x8e | 0x9c | 0x9d, ..] | [0x0f, 0x00 | 0x01 | 0xae, ..] => None,
        _ if decoded.op0_kind() == OpKind::NearBranch64 => None,
        _ if decoded.flow_control() == FlowControl::XbeginXabortXend => None,
        _ => Some(Cost::Stepped),
    }
}

fn written(decoded: &Decoded) -> Option<Register> {
    let register = match decoded.mnemonic() {
        Mnemonic::Leave | Mnemonic::Enter => Register::RBP,
        Mnemonic::Push | Mnemonic::Cmp | Mnemonic::Test | Mnemonic::Bt => return None,
        Mnemonic::Call | Mnemonic::Jmp => return None,
        // Both operands are set; these two are the ones that matter.
        Mnemonic::Xchg | Mnemonic::Xadd | Mnemonic::Mulx
            if matches!(
                decoded.op1_register().full_register(),
                Register::RSP | Register::RBP
            ) =>
        {
            decoded.op1_register()
        }
        _ => decoded.op0_register(),
    };
    register.is_gpr().then(|| register.full_register())
}

fn stack_effect(decoded: &Decoded) -> StackEffect {
    match decoded.mnemonic() {
        Mnemonic::Call | Mnemonic::Ret => return StackEffect::Moves(0),
        Mnemonic::Leave => return StackEffect::FromFramePointer(8),
        _ if written(decoded) != Some(Register::RSP) => {
            return StackEffect::Moves(decoded.stack_pointer_increment());
        }
        _ => {}
    }
    let immediate = decoded.try_immediate(1).ok().map(|value| value as i32);
    let (base, offset) = match (decoded.mnemonic(), immediate) {
        (Mnemonic::Add, Some(value)) => (Register::RSP, value),
        (Mnemonic::Sub, Some(value)) => (Register::RSP, value.saturating_neg()),
        (Mnemonic::Mov, None) => (decoded.op1_register(), 0),
        (Mnemonic::Lea, _) if decoded.memory_index() == Register::None => (
            decoded.memory_base(),
            decoded.memory_displacement32() as i32,
        ),
        _ => return StackEffect::Unknown,
    };
    match base {
        Register::RSP => StackEffect::Moves(offset),
        Register::RBP => StackEffect::FromFramePointer(offset),
        _ => StackEffect::Unknown,
    }
}

fn operand(decoded: &Decoded) -> Operand {
    let indexed = decoded.memory_base() == Register::None && decoded.memory_index().is_gpr();
    if decoded.is_ip_rel_memory_operand() || indexed {
        let address = decoded.memory_displacement64();
        return match decoded.mnemonic() {
            Mnemonic::Lea if indexed => Operand::None,
            Mnemonic::Lea => Operand::Address(address),
            Mnemonic::Nop => Operand::None,
            _ => Operand::Memory(address),
        };
    }
    match decoded.mnemonic() {
        Mnemonic::Mov => decoded
            .try_immediate(1)
            .map_or(Operand::None, Operand::Number),
        _ => Operand::None,
    }
}
