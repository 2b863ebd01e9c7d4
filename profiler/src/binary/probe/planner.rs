//! Puts together the sites of a function from those of its copies.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};

use super::body::{Body, Reach};
use super::copies::{Copy, Handover, Role, handovers};
use super::count::{Counter, Sum};
use super::ifunc::Choices;
use super::instruction::{Flow, Instruction};
use super::references::{References, escaping};
use super::{Cost, Frame, Options, Plan, Request, Site, Unprobeable, callers};
use crate::binary::demangle::Piece;
use crate::binary::layout::{Layout, piece_of};
use crate::binary::plt::{PltCallee, PltStub, plt_stubs};
use crate::binary::{Arch, Elf, ElfAddress};

pub const INLINED: &str = "it is inlined into some of its callers";

/// What is known of a file while its probes are planned.
pub struct Planner<'a> {
    pub elf: &'a Elf<'a>,
    pub layout: &'a Layout<'a>,
    pub arch: Arch,
    pub options: Options,
    pub has_landing_pads: bool,
    pub references: References,
    /// Empty unless something is timed.
    pub stubs: Vec<PltStub<'a>>,
    /// The starts of those that lead to a function of this same file, by its entry.
    pub stubs_to: HashMap<u64, Vec<u64>>,
    pub callers: RefCell<callers::Kept>,
    /// The entries of all the functions that are to be counted but not timed.
    counted: HashSet<u64>,
    escaping: OnceCell<HashSet<u64>>,
    /// By the address of the resolver.
    pub ifuncs: OnceCell<BTreeMap<u64, Choices>>,
}

impl<'a> Planner<'a> {
    pub fn new(layout: &'a Layout<'a>, requests: &[Request<'_>], options: Options) -> Option<Self> {
        let (elf, arch) = (layout.elf, layout.elf.arch()?);
        let any_timed = requests.iter().any(|request| request.timed);
        let mut planner = Self {
            elf,
            layout,
            arch,
            options,
            has_landing_pads: elf.section(".gcc_except_table").is_some(),
            references: References::default(),
            stubs: if any_timed {
                plt_stubs(elf)
            } else {
                Vec::new()
            },
            stubs_to: HashMap::new(),
            callers: RefCell::default(),
            counted: HashSet::new(),
            escaping: OnceCell::new(),
            ifuncs: OnceCell::new(),
        };
        let mut watched = Vec::new();
        for request in requests {
            for Copy { entry, .. } in planner.copies(request.function) {
                watched.extend(layout.extent_at(entry).map(|(range, _)| range));
                planner.counted.extend((!request.timed).then_some(entry));
            }
        }
        if !watched.is_empty() {
            for stub in &planner.stubs {
                for entry in planner.behind(stub) {
                    planner
                        .stubs_to
                        .entry(entry)
                        .or_default()
                        .push(stub.range.start.0);
                    watched.push(stub.range.start.0..stub.range.end.0);
                }
            }
            planner.references = References::scan(layout, arch, watched);
        }
        Some(planner)
    }

    /// The plans of the requests that it was made for.
    pub fn plan_all(&self, requests: &[Request<'_>]) -> Vec<Result<Plan, Unprobeable>> {
        let mut callees = Vec::new();
        let plan = |(number, &request)| {
            let (plan, addresses) = self.plan(request)?;
            callees.extend(addresses.into_iter().map(|address| (number, address)));
            Ok(plan)
        };
        let mut plans: Vec<Result<Plan, _>> = requests.iter().enumerate().map(plan).collect();
        for (number, site) in callers::return_sites(self, &callees) {
            plans[number]
                .iter_mut()
                .for_each(|plan| plan.sites.push(site));
        }
        plans.iter_mut().flatten().for_each(Plan::merge_sites);
        plans
    }

    /// A plan, and the addresses whose calls it has yet to get return sites for.
    fn plan(&self, request: Request<'_>) -> Result<(Plan, Vec<u64>), Unprobeable> {
        let copies = self.copies(request.function);
        let first = copies.first().ok_or(Unprobeable::UnknownImplementation)?;
        let mut plan = Plan {
            is_go: first.is_go,
            aliases: request.function.aliases.clone(),
            ..Plan::default()
        };
        self.describe_ifunc(request.function, &copies, &mut plan);
        let bodies = copies
            .iter()
            .map(|copy| Body::decode(self, copy.entry, Reach::Own));
        let bodies: Vec<_> = bodies.collect::<Option<_>>().ok_or(Unprobeable::NotCode)?;
        let counters: Vec<_> = (bodies.iter().zip(&copies))
            .map(|(body, copy)| Counter::new(self, body, copy.is_go))
            .collect();
        let handovers = handovers(&copies, &bodies);

        let mut entered = Vec::new();
        for (position, copy) in copies.iter().enumerate() {
            let arriving: Vec<_> = handovers.iter().filter(|one| one.to == position).collect();
            if copy.role == Role::Part
                && !arriving.is_empty()
                && self.references.to(copy.entry).len() == arriving.len()
            {
                continue;
            }
            if copy.role == Role::Part {
                plan.note(INLINED);
            }
            let corrections = arriving
                .iter()
                .map(|one| self.correction(&counters[one.from], one, copy.entry));
            let corrections: Option<Vec<_>> = corrections.collect();
            let counting = match request.timed {
                true => counters[position].count(),
                false => counters[position].count_cheaply(),
            };
            let Some((counting, corrections)) = counting.zip(corrections) else {
                plan.note("one of its copies has no safe place for a probe");
                continue;
            };
            if counting.misses_unfinished {
                plan.note("a call is counted only when it returns");
            }
            let own = self.counting_sites(&bodies[position], counting.sum);
            let is_dear = own.iter().any(|site| site.cost == Cost::Stepped);
            let in_callers = (is_dear && !request.timed && !counters[position].loops_to_start())
                .then(|| self.leaf_sites(copy, &counters[position]))
                .flatten();
            plan.sites.extend(in_callers.unwrap_or(own));
            plan.sites.extend(corrections.concat());
            entered.push(position);
        }
        if entered.is_empty() {
            return Err(Unprobeable::NoSafeSite);
        }
        let callees = (request.timed)
            .then(|| self.add_timing(&mut plan, &copies, &counters, &entered, &handovers));
        Ok((plan, callees.unwrap_or_default()))
    }

    /// A site with no role yet.
    pub fn site(&self, body: &Body, index: usize, frame: Option<Frame>) -> Option<Site> {
        let address = ElfAddress(body.at(index).address);
        Some(Site {
            address,
            offset: self.elf.offset_of(address)?,
            cost: body.cost(index)?,
            frame,
            weight: 0,
            enters: None,
            exits: false,
            exit_condition: None,
        })
    }

    /// Whether a symbol lets calls in at this address.
    pub fn is_second_entry(&self, address: u64) -> bool {
        let mut symbols = self.layout.symbols_at(address).iter();
        symbols.any(|symbol| piece_of(symbol).1 != Piece::Cold)
    }

    /// The functions of this same file that a stub leads to, unless another module steps in.
    pub fn behind(&self, stub: &PltStub<'_>) -> Vec<u64> {
        match stub.callee {
            PltCallee::Local(address) => vec![address.0],
            PltCallee::Symbol(name) => self.layout.exported(name),
        }
    }

    fn counting_sites(&self, body: &Body, sum: Sum) -> Vec<Site> {
        let sites = sum.into_iter().filter_map(|(index, weight)| {
            let site = self.site(body, index, body.frame(index))?;
            Some(Site { weight, ..site })
        });
        sites.collect()
    }

    /// Sites that take back the count which a handover is about to cause.
    fn correction(&self, counter: &Counter<'_>, handover: &Handover, to: u64) -> Option<Vec<Site>> {
        let (body, index) = (counter.body, handover.instruction);
        let mut sites = if handover.by_call {
            let joins = |&before: &usize| {
                body.nodes[before + 1].sources[..] == [before] && !counter.is_open(before + 1)
            };
            let mut run = [index]
                .into_iter()
                .chain(body.run_before(index).take_while(joins));
            vec![Site {
                weight: 1,
                ..run.find_map(|index| self.site(body, index, None))?
            }]
        } else {
            self.counting_sites(body, counter.edge(index, to)?)
        };
        sites.iter_mut().for_each(|site| site.weight = -site.weight);
        Some(sites)
    }

    /// A function with no cheap instruction of its own can be counted where it is called.
    fn leaf_sites(&self, copy: &Copy, counter: &Counter<'_>) -> Option<Vec<Site>> {
        let calls = self.references.to(copy.entry).len();
        // Go's method tables hold distances, which no scan tells from other numbers.
        let possible = self.arch == Arch::X86_64 && self.layout.go.is_none();
        (possible && (1..=callers::MAX_LEAF_CALLS).contains(&calls)).then_some(())?;
        let escaping = self
            .escaping
            .get_or_init(|| escaping(self.elf, &self.counted));
        let is_straight = |(_, one): (_, &Instruction)| one.runs_on() || one.flow == Flow::Return;
        let returns = counter.body.live().all(is_straight);
        (!escaping.contains(&copy.entry)).then(|| callers::call_sites(self, copy.entry, returns))?
    }
}

impl Plan {
    pub(super) fn note(&mut self, reason: &str) {
        if !self.inexact.iter().any(|known| known == reason) {
            self.inexact.push(reason.into());
        }
    }

    /// Gives one site all the roles of its instruction, where they see the same frame.
    fn merge_sites(&mut self) {
        let frame = |site: &Site| site.frame.map(|frame| (frame.base as u8, frame.cfa_offset));
        self.sites
            .sort_by_key(|site| (site.offset, site.exits, frame(site)));
        self.sites.dedup_by(|later, earlier| {
            let same = (later.offset, later.frame) == (earlier.offset, earlier.frame)
                && !(later.exits
                    && earlier.exits
                    && later.exit_condition != earlier.exit_condition);
            if same {
                earlier.weight = earlier.weight.saturating_add(later.weight);
                earlier.enters = earlier.enters.or(later.enters);
                earlier.exits |= later.exits;
                earlier.exit_condition = earlier.exit_condition.or(later.exit_condition);
            }
            same
        });
        self.sites
            .retain(|site| site.weight != 0 || site.enters.is_some() || site.exits);
    }
}
