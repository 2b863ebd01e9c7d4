//! Adds the sites at which a function's calls begin and end.

use std::collections::BTreeSet;

use super::body::{Body, Reach};
use super::copies::{Copy, Handover, Role};
use super::count::Counter;
use super::exits::exits;
use super::indirect::Destination;
use super::{Enter, Plan, Planner, Site};
use crate::binary::plt::{PltCallee, PltStub};

/// How many functions a chain of tail calls is followed through by way of the PLT.
const MAX_FOLLOWED: usize = 32;

impl Planner<'_> {
    /// `entered` are the positions of the copies that calls may begin in. Gives the addresses whose
    /// calls are also to end where they return to.
    pub fn add_timing(
        &self,
        plan: &mut Plan,
        copies: &[Copy],
        counters: &[Counter<'_>],
        entered: &[usize],
        handovers: &[Handover],
    ) -> Vec<u64> {
        let mut entries = Vec::new();
        for &position in entered {
            // A call that runs through two copies is timed in one. After a jump both have the same
            // frame, so the later start replaces the earlier, which is right if nothing was called.
            let timed_in_the_other = handovers.iter().any(|one| match copies[one.to].role {
                Role::Part => {
                    one.to == position && (one.by_call || !counters[one.from].always_ends())
                }
                _ => one.from == position && one.by_call,
            });
            if timed_in_the_other {
                continue;
            }
            match self.entry_site(&counters[position]) {
                Ok(site) => {
                    plan.sites.push(site);
                    entries.push(copies[position].entry);
                }
                Err(reason) => plan.untimed = Some(reason.into()),
            }
        }
        if !self.add_exits(plan, &entries) {
            return Vec::new();
        }
        let stubs = entries
            .iter()
            .flat_map(|entry| self.stubs_to.get(entry))
            .flatten();
        stubs.chain(&entries).copied().collect()
    }

    fn entry_site(&self, counter: &Counter<'_>) -> Result<Site, &'static str> {
        let enters = match counter.loops_to_start() {
            false => Enter::Once,
            true if counter.always_ends() => Enter::Repeatedly,
            true => {
                return Err(
                    "it loops back to its first instruction, so no probe sees where a call begins",
                );
            }
        };
        let index = counter.site_for(counter.start);
        let site =
            index.and_then(|index| self.site(counter.body, index, counter.body.frame(index)));
        let site = site.ok_or("its first instructions are not safe to probe")?;
        Ok(Site {
            enters: Some(enters),
            ..site
        })
    }

    /// Tells whether a jump can pass a call on to code that these exits do not cover.
    fn add_exits(&self, plan: &mut Plan, entries: &[u64]) -> bool {
        let mut jumps_away = false;
        let mut waiting = entries.to_vec();
        let mut seen: BTreeSet<_> = waiting.iter().copied().collect();
        while let Some(entry) = waiting.pop() {
            let Some(body) = Body::decode(self, entry, Reach::TailCalls) else {
                continue;
            };
            let (exits, complete) = exits(self, &body);
            plan.sites.extend(exits.into_iter().filter_map(|exit| {
                let site = self.site(&body, exit.index, Some(exit.frame))?;
                Some(Site {
                    exits: true,
                    exit_condition: exit.condition,
                    ..site
                })
            }));
            if !complete || !body.is_whole {
                plan.untimed = Some("some of its ways out are not safe to probe".into());
            }
            for stub in self.ways_away(&body) {
                let own = stub.map(|stub| self.behind(stub)).unwrap_or_default();
                if !own.is_empty() && seen.len() < entries.len() + MAX_FOLLOWED {
                    let implementations = own.into_iter().flat_map(|own| self.implementations(own));
                    waiting.extend(implementations.filter(|&entry| seen.insert(entry)));
                    continue;
                }
                jumps_away = true;
                if let Some(PltCallee::Symbol(name)) = stub.map(|stub| &stub.callee) {
                    plan.tail_callees.insert((*name).to_owned());
                }
            }
        }
        jumps_away
    }

    /// For each jump that leaves a body or may, the stub that it goes to.
    fn ways_away(&self, body: &Body) -> Vec<Option<&PltStub<'_>>> {
        let direct = body.live().filter_map(|(_, one)| {
            let target = one
                .target()
                .filter(|&target| body.position(target).is_none())?;
            let after = self
                .stubs
                .partition_point(|stub| stub.range.start.0 <= target);
            let stub = self.stubs[..after]
                .last()
                .filter(|stub| target < stub.range.end.0);
            Some(stub)
        });
        let indirect = body
            .indirect
            .iter()
            .filter(|(_, to)| *to != Destination::Inside);
        direct.chain(indirect.map(|_| None)).collect()
    }
}
