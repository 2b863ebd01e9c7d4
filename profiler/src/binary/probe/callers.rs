//! Sites in a function's callers: before a call of a leaf, and after a call that ends elsewhere.

use std::collections::HashMap;
use std::rc::Rc;

use super::body::{Body, Reach};
use super::count::Counter;
use super::instruction::{Flow, Kind};
use super::references::Reference;
use super::{Cost, Planner, Site};
use crate::binary::layout::Owner;

/// How many places may call a leaf that is counted there. Each probe takes time to attach.
pub const MAX_LEAF_CALLS: usize = 32;
/// How many places a function may return to that is timed there.
const MAX_RETURNS: usize = 256;
/// How many instructions of callers stay decoded, at about 100 bytes each.
const MAX_KEPT_INSTRUCTIONS: usize = 100_000;

/// The functions that were decoded for their calls, by entry, and how many instructions they have.
pub type Kept = (HashMap<u64, Option<Rc<Body>>>, usize);

/// What a reference turns out to be.
enum Source {
    Instruction(Rc<Body>, usize),
    /// Bytes inside other instructions.
    Nothing,
    Unknown,
}

/// Cheap sites for all the instructions that call a function, if there are such. The caller has to
/// know that nothing has its address, and says whether it is a leaf that always returns.
pub fn call_sites(planner: &Planner<'_>, entry: u64, returns: bool) -> Option<Vec<Site>> {
    if is_fallen_into(planner, entry) {
        return None;
    }
    let mut sites = Vec::new();
    for &reference in planner.references.to(entry) {
        let (body, index) = match source(planner, reference) {
            Source::Instruction(body, index) => (body, index),
            Source::Nothing => continue,
            Source::Unknown => return None,
        };
        let site = match body.at(index).flow {
            Flow::Jump(_) => planner.site(&body, index, Some(body.frame_at_depth(0)))?,
            Flow::Call(_) if planner.options.probe_calls => planner.site(&body, index, None)?,
            // Where the call itself must not be probed, what follows it runs just as often.
            Flow::Call(_) if returns => {
                let counter = Counter::new(planner, &body, false);
                let after = body.next(index).filter(|&after| {
                    body.nodes[after].sources[..] == [index] && !counter.is_open(after)
                })?;
                planner.site(&body, counter.site_for(after)?, None)?
            }
            _ => return None,
        };
        (site.cost == Cost::Emulated).then_some(())?;
        sites.push(Site { weight: 1, ..site });
    }
    (!sites.is_empty()).then_some(sites)
}

/// Exits at the places that direct calls of these addresses return to, each with the number that its
/// address came with. The return address is still where it was, so they are checked like any other.
pub fn return_sites(planner: &Planner<'_>, callees: &[(usize, u64)]) -> Vec<(usize, Site)> {
    let calls = callees
        .iter()
        .map(|&(number, callee)| (number, planner.references.to(callee)));
    let calls = calls.filter(|(_, references)| references.len() <= MAX_RETURNS);
    let mut calls: Vec<_> = calls
        .flat_map(|(number, references)| references.iter().map(move |&one| (number, one)))
        .collect();
    // So that each caller is decoded once.
    calls.sort_by_key(|(_, reference)| reference.source);
    let sites = calls.into_iter().filter_map(|(number, reference)| {
        let Source::Instruction(body, call) = source(planner, reference) else {
            return None;
        };
        let after = body.next(call).filter(|_| body.at(call).may_not_return())?;
        // A later instruction serves if neither the stack nor the return address changes before it.
        let later = Counter::new(planner, &body, false)
            .site_for(after)
            .filter(|&later| {
                body.nodes[later].depth == body.nodes[after].depth
                    && !(after..later).any(|between| body.spoils_link(between))
            });
        let mut frame = body.frame_at_depth(0);
        frame.cfa_offset = 0;
        let site = planner.site(&body, later.unwrap_or(after), Some(frame))?;
        Some((
            number,
            Site {
                exits: true,
                ..site
            },
        ))
    });
    sites.collect()
}

fn source(planner: &Planner<'_>, reference: Reference) -> Source {
    let holder = body_around(planner, reference.source).and_then(|body| {
        let index = body.holder(reference.source)?;
        Some((body, index))
    });
    let Some((body, index)) = holder.filter(|(body, index)| body.nodes[*index].live) else {
        return Source::Unknown;
    };
    let one = body.at(index);
    let leads_there =
        one.target() == Some(reference.target) || one.flow == Flow::Call(Some(reference.target));
    if one.end == reference.source + 1 && leads_there {
        Source::Instruction(body, index)
    } else if reference.source < one.end {
        Source::Nothing
    } else {
        Source::Unknown
    }
}

/// Whether the code before a function may run on into it, as hand-written code does.
fn is_fallen_into(planner: &Planner<'_>, entry: u64) -> bool {
    const MAX_PADDING_BYTES: u64 = 64;
    let mut before = (entry.saturating_sub(MAX_PADDING_BYTES)..entry).rev();
    let Some(body) = before.find_map(|last| body_around(planner, last)) else {
        return true;
    };
    let code = body.nodes.iter().map(|node| &node.instruction);
    let code = code.filter(|one| one.address < entry && one.kind != Kind::Padding);
    let last = code.max_by_key(|one| one.address);
    last.is_none_or(|one| matches!(one.flow, Flow::Next | Flow::Branch(_)))
}

/// The function that holds an address. Many leaves share one large caller, so these are kept.
fn body_around(planner: &Planner<'_>, address: u64) -> Option<Rc<Body>> {
    let (range, owner) = planner.layout.extent_at(address)?;
    let named = owner == Owner::Gap && !planner.layout.symbols_at(range.start).is_empty();
    if !matches!(owner, Owner::Function | Owner::Cold) && !named {
        return None;
    }
    let (bodies, instructions) = &mut *planner.callers.borrow_mut();
    if *instructions > MAX_KEPT_INSTRUCTIONS {
        (*bodies, *instructions) = Default::default();
    }
    let decode = || {
        let body = Body::decode(planner, range.start, Reach::Own)?;
        *instructions += body.nodes.len();
        Some(Rc::new(body))
    };
    bodies.entry(range.start).or_insert_with(decode).clone()
}
