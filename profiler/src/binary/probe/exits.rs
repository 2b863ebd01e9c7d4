//! Finds instructions of which one runs just before each return.

use std::cell::LazyCell;
use std::collections::HashSet;

use ebprof_ebpf::probe::{Condition, Cookie};

use super::body::{Body, Neighbours};
use super::indirect::Destination;
use super::instruction::{Flow, Kind, StackEffect};
use super::{Cost, Frame, Planner, Register, x86_64};
use crate::binary::Arch;

/// How many instructions may run between an exit and the return. They are not timed.
const MAX_TAIL: usize = 32;
/// How many instructions are looked at, for one return or for one exit.
const MAX_STEPS: usize = 256;
/// How many branches may stand in for one return. A call pays for each that it passes.
const MAX_CONDITIONAL: usize = 3;

/// An instruction at which a call ends.
#[derive(Clone, Copy)]
pub struct Exit {
    pub index: usize,
    pub frame: Frame,
    /// For a branch that has more work on its other side.
    pub condition: Option<Condition>,
}

/// The exits of a body, and whether every return has them.
pub fn exits(planner: &Planner<'_>, body: &Body) -> (Vec<Exit>, bool) {
    let tables = body
        .indirect
        .iter()
        .filter(|(_, to)| *to != Destination::TailCall);
    let tables: Vec<_> = tables
        .map(|&(jump, _)| (jump, body.table(planner.elf, jump)))
        .collect();
    // A table that cannot be read may lead anywhere, and so past an exit. AArch64's return is
    // cheap as it is.
    let may_move =
        planner.arch == Arch::X86_64 && tables.iter().all(|(_, cases)| !cases.is_empty());
    let cases: HashSet<_> = tables
        .iter()
        .flat_map(|(_, cases)| cases)
        .copied()
        .collect();
    let looping = LazyCell::new(|| loops(body, &tables));
    let is_looping = |index: usize| looping[index];
    let (mut exits, mut complete) = (Vec::new(), true);
    for (index, _) in body.live().filter(|(_, one)| one.flow == Flow::Return) {
        let mut search = Search {
            body,
            is_looping: &is_looping,
            cases: &cases,
            steps: if may_move { MAX_STEPS } else { 1 },
        };
        match search.cover(index) {
            Some(cover) => exits.extend(cover),
            None => complete = false,
        }
    }
    (exits, complete)
}

/// A walk back from one return.
struct Search<'a> {
    body: &'a Body,
    is_looping: &'a dyn Fn(usize) -> bool,
    /// Where jump tables lead.
    cases: &'a HashSet<usize>,
    steps: usize,
}

impl Search<'_> {
    /// Exits that every path to this instruction passes: earlier ones if any of those is cheap.
    fn cover(&mut self, index: usize) -> Option<Vec<Exit>> {
        let body = self.body;
        self.steps = self.steps.checked_sub(1)?;
        let frame = frame_before_return(body, index, MAX_TAIL, &mut { MAX_STEPS })?;
        let exit = Exit {
            index,
            frame,
            condition: None,
        };
        let own = body.cost(index).map(|_| vec![exit]);
        let is_cheap = |exit: &Exit| body.cost(exit.index) == Some(Cost::Emulated);
        if is_cheap(&exit) || index == body.entry || self.cases.contains(&index) || self.steps == 0
        {
            return own;
        }
        let sources = body.nodes[index].sources.iter();
        let covers = sources.map(|&source| {
            self.cover(source)
                .or_else(|| Some(vec![self.branch_to(exit, source)?]))
        });
        let earlier = covers
            .collect::<Option<Vec<_>>>()
            .map(|covers| covers.concat());
        let is_cheaper = |exits: &Vec<Exit>| {
            let conditional = exits.iter().filter(|exit| exit.condition.is_some());
            exits.iter().any(is_cheap) && conditional.count() <= MAX_CONDITIONAL
        };
        earlier.filter(is_cheaper).or(own)
    }

    /// An exit on a branch, for the times that it goes to `later`. In a loop it would be hit too often.
    fn branch_to(&self, later: Exit, index: usize) -> Option<Exit> {
        let branch = self.body.at(index);
        let Kind::Tests(taken) = branch.kind else {
            return None;
        };
        let jumps = branch.target() == Some(self.body.at(later.index).address);
        let condition = Some(if jumps { taken } else { taken.negated() });
        let is_cheap = self.body.cost(index) == Some(Cost::Emulated) && !(self.is_looping)(index);
        is_cheap.then_some(Exit {
            index,
            condition,
            ..later
        })
    }
}

/// For each instruction, whether it is in a loop: in a strongly connected component, by Kosaraju's
/// two walks.
fn loops(body: &Body, tables: &[(usize, Vec<usize>)]) -> Vec<bool> {
    let count = body.nodes.len();
    let mut sources: Vec<_> = body.nodes.iter().map(|node| node.sources.clone()).collect();
    for (jump, cases) in tables {
        cases.iter().for_each(|&case| sources[case].push(*jump));
    }
    let mut later = vec![Neighbours::new(); count];
    for (index, sources) in sources.iter().enumerate() {
        sources.iter().for_each(|&source| later[source].push(index));
    }

    let (mut seen, mut finished) = (vec![false; count], Vec::with_capacity(count));
    let mut waiting: Vec<_> = (0..count).map(|index| (index, false)).collect();
    while let Some((index, is_done)) = waiting.pop() {
        if is_done {
            finished.push(index);
        } else if !std::mem::replace(&mut seen[index], true) {
            waiting.push((index, true));
            waiting.extend(later[index].iter().map(|&later| (later, false)));
        }
    }
    let (mut placed, mut looping) = (vec![false; count], vec![false; count]);
    let mut waiting = Vec::new();
    for root in finished.into_iter().rev() {
        waiting.push(root);
        while let Some(index) = waiting.pop() {
            if std::mem::replace(&mut placed[index], true) {
                continue;
            }
            for &source in sources[index]
                .iter()
                .filter(|&&source| !placed[source] || source == index)
            {
                (looping[index], looping[source]) = (true, true);
                waiting.push(source);
            }
        }
    }
    looping
}

/// The frame at an instruction from which all paths return at once, worked out from the return.
fn frame_before_return(
    body: &Body,
    index: usize,
    length: usize,
    steps: &mut usize,
) -> Option<Frame> {
    let one = body.at(index);
    *steps = steps.checked_sub(1)?;
    let mut frame_at =
        |address| frame_before_return(body, body.position(address)?, length.checked_sub(1)?, steps);
    let after = match one.flow {
        Flow::Return => return Some(body.frame_at_depth(0)),
        Flow::Jump(target) => frame_at(target)?,
        // The other way out of a failed check ends the process.
        Flow::Branch(target) if index > 0 && body.at(index - 1).kind == Kind::CanaryCheck => {
            frame_at(one.end).or_else(|| frame_at(target))?
        }
        Flow::Branch(target) => {
            frame_at(one.end).filter(|&frame| frame_at(target) == Some(frame))?
        }
        Flow::Next if one.runs_on() => frame_at(one.end)?,
        _ => return None,
    };
    let (base, further) = match (after.base, one.stack) {
        (Register::FramePointer, _) if one.writes == Some(x86_64::FRAME_POINTER) => return None,
        (Register::FramePointer, _) => return Some(after),
        (Register::StackPointer, StackEffect::Moves(by)) => (Register::StackPointer, by),
        (Register::StackPointer, StackEffect::FromFramePointer(by)) => (Register::FramePointer, by),
        (Register::StackPointer, StackEffect::Unknown) => return None,
    };
    let cfa_offset = after.cfa_offset.checked_add(further)?;
    // Code that pushes the address which it returns to has no frame before it does.
    let is_sound = base == Register::FramePointer || cfa_offset >= 8;
    (is_sound && Cookie::holds_offset(cfa_offset)).then_some(Frame { base, cfa_offset })
}
