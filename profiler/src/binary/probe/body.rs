//! The flow of control through a function, and the depth of the stack along it.

use std::collections::VecDeque;
use std::ops::Range;

use ebprof_ebpf::probe::Cookie;
use smallvec::SmallVec;

use super::indirect::Destination;
use super::instruction::{Flow, Instruction, Kind, StackEffect};
use super::listing::{Contents, Listing};
use super::{Cost, Frame, Planner, Register, aarch64};
use crate::binary::Arch;
use crate::binary::layout::Owner;

/// How many stretches of code a body may take in. Jumps to any more count as leaving it.
const MAX_STRETCHES: usize = 64;
/// How many instructions may lie between a jump and the last that shrinks the stack for it.
const MAX_EPILOGUE: usize = 12;

/// How much of the code that a function jumps to belongs to its body.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reach {
    /// Its cold blocks.
    Own,
    /// Also the functions that it calls last, since they return in its place.
    TailCalls,
}

/// How far the stack pointer is below its value at the entry.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    Bytes(i32),
    /// The frame is set up, and its size varies.
    Varying,
    Unknown,
}

/// The instructions on one side of another. Few have more than two.
pub type Neighbours = SmallVec<usize, 2>;

/// An instruction in its place.
pub struct Node {
    pub instruction: Instruction,
    /// Whether it is known to be code of this body. Nothing else is ever probed.
    pub live: bool,
    /// Before it runs.
    pub depth: Depth,
    /// Whether the link register has kept its value since the entry.
    link_intact: bool,
    /// The live instructions that lead directly to it.
    pub sources: Neighbours,
}

/// A function's code. Instructions are named by their positions in `nodes`.
pub struct Body {
    pub nodes: Vec<Node>,
    pub entry: usize,
    /// The live indirect jumps.
    pub indirect: Vec<(usize, Destination)>,
    /// Whether all that its indirect jumps may lead to is live.
    pub is_whole: bool,
    arch: Arch,
    /// Addresses, the nodes that hold them, and what else they seem to hold.
    stretches: Vec<(Range<u64>, Range<usize>, Contents)>,
}

impl Body {
    /// Decodes the function that starts at `entry`.
    pub fn decode(planner: &Planner<'_>, entry: u64, reach: Reach) -> Option<Self> {
        let mut body = Self {
            nodes: Vec::new(),
            entry: 0,
            indirect: Vec::new(),
            is_whole: true,
            arch: planner.arch,
            stretches: Vec::new(),
        };
        body.take_in(planner, planner.layout.extent_at(entry)?, entry);
        body.entry = body.position(entry)?;
        body.explore(planner, reach, body.entry, Depth::Bytes(0), true);

        // Jump tables and exceptions lead to code that no direct jump does.
        let mut has_orphans = false;
        let mut stretch = 0;
        while let Some((_, nodes, contents)) = body.stretches.get(stretch).cloned() {
            let calls = body.live().any(|(_, one)| one.may_not_return());
            let depth = body.depth_at_tables();
            let trusted = match contents {
                Contents::Nothing => depth.is_some() || (calls && planner.has_landing_pads),
                Contents::Labels => depth.is_some(),
                Contents::Data => false,
            };
            for index in nodes {
                if !body.nodes[index].live && body.at(index).kind != Kind::Padding {
                    has_orphans = true;
                    body.is_whole &= trusted || depth.is_none();
                    if trusted {
                        body.explore(
                            planner,
                            reach,
                            index,
                            depth.unwrap_or(Depth::Unknown),
                            false,
                        );
                    }
                }
            }
            stretch += 1;
        }
        // A jump table accounts for the orphans, and so leaves no doubt about jumps through pointers.
        let has_table =
            (body.indirect_jumps(true).iter()).any(|(_, to)| *to == Destination::Inside);
        body.indirect = body.indirect_jumps(has_orphans && !has_table);
        body.mark_tail_calls();
        Some(body)
    }

    pub fn at(&self, index: usize) -> &Instruction {
        &self.nodes[index].instruction
    }

    /// The instructions that are known to be code of this body.
    pub fn live(&self) -> impl Iterator<Item = (usize, &Instruction)> {
        let live = self.nodes.iter().enumerate().filter(|(_, node)| node.live);
        live.map(|(index, node)| (index, &node.instruction))
    }

    pub fn contains(&self, address: u64) -> bool {
        (self.stretches.iter()).any(|(range, ..)| range.contains(&address))
    }

    /// The instruction that starts at an address.
    pub fn position(&self, address: u64) -> Option<usize> {
        self.holder(address)
            .filter(|&index| self.at(index).address == address)
    }

    /// The last instruction that starts at or before an address, in the same stretch.
    pub fn holder(&self, address: u64) -> Option<usize> {
        let (_, nodes, _) = (self.stretches.iter()).find(|(range, ..)| range.contains(&address))?;
        let after =
            self.nodes[nodes.clone()].partition_point(|node| node.instruction.address <= address);
        Some(nodes.start + after.checked_sub(1)?)
    }

    /// The instruction that follows this one in memory.
    pub fn next(&self, index: usize) -> Option<usize> {
        let end = self.at(index).end;
        match self.nodes.get(index + 1) {
            Some(node) if node.instruction.address == end => Some(index + 1),
            _ => self.position(end),
        }
    }

    /// The instructions that run straight into this one, nearest first.
    pub fn run_before(&self, index: usize) -> impl Iterator<Item = usize> {
        let joins = |&before: &usize| {
            self.at(before).runs_on() && self.at(before).end == self.at(before + 1).address
        };
        (0..index).rev().take_while(joins)
    }

    /// Whether going from an instruction to an address leaves the body.
    pub fn leaves(&self, index: usize, address: u64) -> bool {
        self.position(address).is_none() || self.calls_itself_last(index)
    }

    /// Whether the run that ends in this instruction takes a frame down.
    pub fn follows_epilogue(&self, index: usize) -> bool {
        let mut run = self.run_before(index).take(MAX_EPILOGUE);
        run.any(|before| {
            matches!(
                self.at(before).stack,
                StackEffect::Moves(1..) | StackEffect::FromFramePointer(_)
            )
        })
    }

    /// No loop takes in a prologue, so a jump from an epilogue to the entry is a new call.
    fn calls_itself_last(&self, index: usize) -> bool {
        self.at(index).flow == Flow::Jump(self.at(self.entry).address)
            && self.follows_epilogue(index)
    }

    /// What a probe on this instruction costs, if one may go there.
    pub fn cost(&self, index: usize) -> Option<Cost> {
        self.at(index).cost.filter(|_| self.nodes[index].live)
    }

    /// The frame just before this instruction runs, if that is known.
    pub fn frame(&self, index: usize) -> Option<Frame> {
        let node = &self.nodes[index];
        let depth = match (node.instruction.flow, node.depth) {
            (Flow::Return, _) => 0,
            (_, Depth::Bytes(depth)) => depth,
            _ => return None,
        };
        let findable = self.arch == Arch::X86_64 || depth == 0 || node.link_intact;
        let frame = self.frame_at_depth(depth);
        (findable && Cookie::holds_offset(frame.cfa_offset)).then_some(frame)
    }

    /// The frame of a call whose stack pointer is this far below its value at the entry.
    pub fn frame_at_depth(&self, depth: i32) -> Frame {
        let pushed = if self.arch == Arch::X86_64 { 8 } else { 0 };
        Frame {
            base: Register::StackPointer,
            cfa_offset: depth.saturating_add(pushed),
        }
    }

    /// Whether this instruction overwrites the return address of a call in the link register.
    pub fn spoils_link(&self, index: usize) -> bool {
        let one = self.at(index);
        self.arch == Arch::Aarch64
            && (one.may_not_return() || one.writes == Some(aarch64::LINK_REGISTER))
    }

    fn take_in(&mut self, planner: &Planner<'_>, (range, owner): (Range<u64>, Owner), root: u64) {
        let listing = Listing::decode(planner.elf, self.arch, range.clone(), root);
        let first = self.nodes.len();
        self.nodes
            .extend(listing.instructions.into_iter().map(|mut instruction| {
                if instruction.may_not_return() && !planner.options.probe_calls {
                    instruction.cost = None;
                }
                Node {
                    instruction,
                    live: false,
                    depth: Depth::Unknown,
                    link_intact: false,
                    sources: Neighbours::new(),
                }
            }));
        // What is not reached in a gap may be another function.
        let contents = if owner == Owner::Gap {
            Contents::Data
        } else {
            listing.contents
        };
        self.stretches
            .push((range, first..self.nodes.len(), contents));
    }

    /// Marks all that direct jumps lead to from `root`.
    fn explore(
        &mut self,
        planner: &Planner<'_>,
        reach: Reach,
        root: usize,
        depth: Depth,
        link: bool,
    ) {
        let mut waiting = VecDeque::from([(root, depth, link)]);
        while let Some((index, depth, link_intact)) = waiting.pop_front() {
            let node = &mut self.nodes[index];
            if std::mem::replace(&mut node.live, true) {
                continue;
            }
            (node.depth, node.link_intact) = (depth, link_intact);
            let one = node.instruction;
            let after = (
                depth_after(depth, one.stack),
                link_intact && !self.spoils_link(index),
            );
            for address in one.successors() {
                let Some(next) = self.follow(planner, reach, index, address) else {
                    continue;
                };
                self.nodes[next].sources.push(index);
                // After a call that never returns comes some other block, whose own path knows better.
                match one.may_not_return() {
                    true => waiting.push_back((next, after.0, after.1)),
                    false => waiting.push_front((next, after.0, after.1)),
                }
            }
        }
    }

    /// Where control arrives from `index` at `address`, if that is or becomes part of the body.
    fn follow(
        &mut self,
        planner: &Planner<'_>,
        reach: Reach,
        index: usize,
        address: u64,
    ) -> Option<usize> {
        let one = *self.at(index);
        if address == one.end
            && self
                .nodes
                .get(index + 1)
                .is_some_and(|next| next.instruction.address == address)
        {
            return Some(index + 1);
        }
        if self.contains(address) {
            return self
                .position(address)
                .filter(|_| !self.calls_itself_last(index));
        }
        if one.may_not_return() || self.stretches.len() >= MAX_STRETCHES {
            return None;
        }
        let (range, owner) = planner.layout.extent_at(address)?;
        let belongs = match owner {
            Owner::Cold => true,
            Owner::Function | Owner::Gap => reach == Reach::TailCalls,
            Owner::Plt => false,
        };
        belongs.then(|| self.take_in(planner, (range, owner), address))?;
        self.position(address)
    }
}

fn depth_after(depth: Depth, effect: StackEffect) -> Depth {
    match (depth, effect) {
        (Depth::Bytes(bytes), StackEffect::Moves(by)) => match bytes.checked_sub(by) {
            Some(bytes @ 0..) => Depth::Bytes(bytes),
            _ => Depth::Unknown,
        },
        (_, StackEffect::Moves(_)) => depth,
        // It begins an epilogue, which ends at the depth of the entry.
        (_, StackEffect::FromFramePointer(_)) | (Depth::Bytes(0) | Depth::Unknown, _) => {
            Depth::Unknown
        }
        (_, StackEffect::Unknown) => Depth::Varying,
    }
}
