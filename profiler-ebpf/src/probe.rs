//! What the programs know of a probe, and what they keep for a probed function.

use bytemuck::{Pod, Zeroable};

use crate::unwind::{Architecture, Rule};

/// The most functions that one run can probe.
pub const MAX_FUNCTIONS: u32 = 1 << 16;

/// What a probe does and where its frame is, packed into the cookie that it is attached with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Cookie(pub u64);

impl Cookie {
    /// Starts the clock.
    pub const ENTER: u64 = 1 << 16;
    /// With `ENTER`: it is in a loop, so a clock that is running runs on.
    pub const REPEATS: u64 = 1 << 17;
    /// Stops the clock.
    pub const LEAVE: u64 = 1 << 18;
    /// Starts recording the process.
    pub const START: u64 = 1 << 19;
    /// Stops recording the process.
    pub const STOP: u64 = 1 << 20;
    /// Starts recording the thread.
    pub const OPEN: u64 = 1 << 21;
    /// Stops recording the thread.
    pub const CLOSE: u64 = 1 << 22;
    /// The kernel takes a second trap to step over the instruction.
    pub const DEAR: u64 = 1 << 23;
    /// Another probe on the same instruction pays for the trap.
    pub const SHARED: u64 = 1 << 24;
    /// The CFA is based on the frame pointer, not on the stack pointer.
    pub const FROM_FP: u64 = 1 << 25;
    /// The function is Go code, whose stack can move.
    pub const GO: u64 = 1 << 26;
    /// The probe is on a call of the function, so the innermost frame is already the caller.
    pub const AT_CALLER: u64 = 1 << 27;

    /// The flags that make a hit do something.
    pub const ACTIONS: u64 =
        Self::ENTER | Self::LEAVE | Self::START | Self::STOP | Self::OPEN | Self::CLOSE;

    const WEIGHT: Field = Field { shift: 28, bits: 4 };
    const GENERATION: Field = Field {
        shift: 32,
        bits: 12,
    };
    /// The [`Condition`] that a call ends under, below a bit that says that there is one.
    const CONDITION: Field = Field { shift: 44, bits: 5 };
    const CFA_WORDS: Field = Field {
        shift: 49,
        bits: 15,
    };

    /// A probe of the function in this slot, with a set of the constants of this type, if the
    /// numbers fit.
    pub fn new(slot: u16, flags: u64, weight: i8, cfa_offset: i32) -> Option<Self> {
        let numbers =
            Self::WEIGHT.pack(weight.into()) | Self::CFA_WORDS.pack((cfa_offset / 8).into());
        let cookie = Self(u64::from(slot) | flags | numbers);
        (cookie.weight() == weight.into() && Self::holds_offset(cfa_offset)).then_some(cookie)
    }

    /// Whether a probe can be this many bytes from its CFA.
    pub fn holds_offset(cfa_offset: i32) -> bool {
        8 * Self::CFA_WORDS.get(Self::CFA_WORDS.pack((cfa_offset / 8).into())) == cfa_offset.into()
    }

    /// The same probe, with a `LEAVE` and a `CLOSE` that apply only under this condition.
    pub fn ending_if(self, condition: Option<Condition>) -> Self {
        let number = condition.map_or(0, |condition| 0x10 | condition.0);
        Self(self.0 | Self::CONDITION.pack(number.into()))
    }

    /// The probe as it applies at this hit: with no `LEAVE` or `CLOSE` if its branch goes on.
    #[inline(always)]
    pub fn at_hit(self, eflags: impl FnOnce() -> u64) -> Self {
        let number = Self::CONDITION.get(self.0) as u8;
        if number == 0 || Condition(number & 0xf).holds(eflags()) {
            return self;
        }
        Self(self.0 & !(Self::LEAVE | Self::CLOSE))
    }

    /// What a hit adds to the count.
    #[inline(always)]
    pub fn weight(self) -> i64 {
        Self::WEIGHT.get(self.0)
    }

    /// The rule that finds the CFA and the return address.
    #[inline(always)]
    pub fn rule<A: Architecture>(self) -> Rule {
        let base = if self.has(Self::FROM_FP) {
            A::FP
        } else {
            A::SP
        };
        Rule::offset(
            base,
            8 * Self::CFA_WORDS.get(self.0) as i32,
            A::AT_ENTRY.return_address,
        )
    }

    /// The same probe in a link of this generation.
    pub fn in_generation(self, generation: u64) -> Self {
        Self(self.0 | Self::GENERATION.pack(generation as i64))
    }

    /// What is the same for this probe in every link.
    #[inline(always)]
    pub fn identity(self) -> u64 {
        self.0 & !(Self::SHARED | Self::GENERATION.pack(-1))
    }

    /// Whether its link was made after the other's. Generations wrap round.
    #[inline(always)]
    pub fn is_newer_than(self, other: Self) -> bool {
        let ahead = Self::GENERATION.get(self.0) - Self::GENERATION.get(other.0);
        Self::GENERATION.get(Self::GENERATION.pack(ahead)) > 0
    }

    /// The slot of its function.
    #[inline(always)]
    pub fn slot(self) -> u32 {
        (self.0 & 0xffff) as u32
    }

    /// Whether it has any of these flags.
    #[inline(always)]
    pub fn has(self, flags: u64) -> bool {
        self.0 & flags != 0
    }
}

/// What an x86-64 branch asks of the flags, as the low four bits of its opcode say.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Condition(u8);

impl Condition {
    /// The condition under which the `jcc` with this last opcode byte is taken.
    pub fn of_opcode(opcode: u8) -> Self {
        Self(opcode & 0xf)
    }

    /// Its opposite.
    pub fn negated(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// Whether these flags meet it. There is no branch, since each would double the verifier's work.
    #[inline(always)]
    fn holds(self, eflags: u64) -> bool {
        let [carry, parity, zero, sign, overflow] = [0, 2, 6, 7, 11].map(|bit| eflags >> bit & 1);
        let less = sign ^ overflow;
        let met = overflow
            | carry << 1
            | zero << 2
            | (carry | zero) << 3
            | sign << 4
            | parity << 5
            | less << 6
            | (less | zero) << 7;
        (met >> (self.0 >> 1) ^ u64::from(self.0)) & 1 != 0
    }
}

/// A signed number within a cookie.
struct Field {
    shift: u32,
    bits: u32,
}

impl Field {
    #[inline(always)]
    fn pack(&self, value: i64) -> u64 {
        (value as u64 & ((1 << self.bits) - 1)) << self.shift
    }

    #[inline(always)]
    fn get(&self, word: u64) -> i64 {
        (word << (64 - self.shift - self.bits)) as i64 >> (64 - self.bits)
    }
}

/// The words of the `FUNCTIONS` map that each slot has.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Counter {
    /// Calls.
    Calls,
    /// What its probes have cost, in nanoseconds, in all processes that hit them.
    CostNs,
    /// Timed calls that began.
    Entered,
    /// Calls that began before this time are not timed, since their exits may have been missed.
    TimedFromNs,
    /// When one of its probes was last hit.
    HitAtNs,
}

impl Counter {
    /// How many each slot has.
    pub const WORDS: u32 = 5;

    /// Its position in the map.
    #[inline(always)]
    pub fn of(self, slot: u32) -> u32 {
        slot * Self::WORDS + self as u32
    }
}

/// The calls of one function whose latencies fall into one bucket.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct Bucket {
    /// How many.
    pub count: u64,
    /// Their total, which makes the mean exact and gives the bucket its value.
    pub sum_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The longest.
    pub max_ns: u64,
}

impl Bucket {
    /// The key of the bucket for this latency of the function in this slot. Each power of two has
    /// 32 buckets, so a bucket is at most 3% wide.
    #[inline(always)]
    pub fn key(slot: u32, latency_ns: u64) -> u32 {
        let (mut value, mut shift) = (latency_ns, 0);
        for step in [32, 16, 8, 4, 2, 1] {
            // No branch, since each would double the verifier's work.
            let too_large = (value >> step >> 5).wrapping_neg() >> 63;
            value >>= too_large * step;
            shift += too_large * step;
        }
        slot << 16 | (shift * 32 + value) as u32
    }

    /// The slot of the function that this key belongs to.
    pub fn slot(key: u32) -> u32 {
        key >> 16
    }
}

#[cfg(test)]
mod tests {
    use super::Bucket;

    #[test]
    fn buckets_ascend_and_are_at_most_a_32nd_wide() {
        let mut latency = 1u64;
        while let Some(wider) = latency.checked_add(latency / 32 + 1) {
            assert!(Bucket::key(7, latency) < Bucket::key(7, wider), "{latency}");
            assert_eq!(Bucket::slot(Bucket::key(7, wider)), 7);
            latency = wider;
        }
        assert_eq!(Bucket::key(0, 1 << 20), Bucket::key(0, (1 << 20) + 32_767));
    }
}
