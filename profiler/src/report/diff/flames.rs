//! The comparison stack by stack.

use std::cmp::Ordering;
use std::io::{self, Write};

use super::Diff;
use crate::profile::{Change, Layout, Measure, Metric, Node, Paths};
use crate::report::folded::StackText;
use crate::report::svg::{self, Flames};

impl Diff<'_> {
    /// The paths before and after. Processes are left out, since a new build may have a new name.
    pub(super) fn paths(&self) -> [Paths; 2] {
        let layout = Layout {
            processes: false,
            by_name: true,
        };
        [0, 1].map(|at| {
            let measure = self.sides[at].event.map_or(Measure::Calls, Measure::Event);
            Paths::new(self.sides[at].summary, measure, layout)
        })
    }

    /// Stacks have no calls to divide by, so for a comparison of those they show their time.
    fn stack_metric(&self) -> Metric {
        match self.metric {
            Metric::PerCall if !self.sides.iter().all(|side| side.tells_time()) => Metric::Share,
            metric => metric,
        }
    }

    /// What a weight of the earlier run is, in those of the later.
    pub(super) fn converted(&self, weight: u64) -> u64 {
        let metric = self.stack_metric();
        match [0, 1].map(|at| self.sides[at].estimate(1, metric).value) {
            [before, after] if before > 0.0 && after > 0.0 => {
                (weight as f64 * before / after).round() as u64
            }
            _ => weight,
        }
    }

    /// Whether a node's total changed by more than noise.
    pub(super) fn node_changed(&self, node: &Node, before: u64) -> bool {
        if self.sides[1].event.is_none() {
            // Counts have no noise.
            return node.total != before;
        }
        let metric = self.stack_metric();
        let [was, is] =
            [(0, before), (1, node.total)].map(|(at, w)| self.sides[at].estimate(w, metric));
        let share = node.total as f64 / self.sides[1].weight().max(1) as f64;
        Change::new(was, is, share).is_significant()
    }
}

/// Each stack with its value before and after, as flame graph tools read a comparison.
pub fn write_folded(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let paths = diff.paths();
    let mut texts = paths.each_ref().map(StackText::new);
    let mut rests = paths.each_ref().map(|paths| paths.iter().peekable());
    loop {
        let next = [0, 1].map(|at| {
            let (path, steps) = (rests[at].peek()?.0, &paths[at].steps);
            Some(path.iter().map(move |&step| steps[step as usize].text()))
        });
        let order = match next {
            [Some(before), Some(after)] => before.cmp(after),
            [Some(_), None] => Ordering::Less,
            [None, Some(_)] => Ordering::Greater,
            [None, None] => return Ok(()),
        };
        let taken = [
            rests[0].next_if(|_| order.is_le()),
            rests[1].next_if(|_| order.is_ge()),
        ];
        let [before, after] = taken.map(|entry| entry.map_or(0, |entry| entry.1));
        let at = usize::from(order.is_ge());
        let stack = texts[at].of(taken[at].map_or(&[], |entry| entry.0));
        writeln!(out, "{stack} {} {after}", diff.converted(before))?;
    }
}

/// The later run's flame graph, red where a frame's own part grew and blue where it shrank.
pub fn write_svg(diff: &Diff<'_>, out: &mut dyn Write) -> io::Result<()> {
    let [before, after] = diff.paths();
    let tree = after.tree(svg::PRUNING);
    let (scale, unit) = diff.reports[1].flame_unit();
    let totals = before.totals_at(&after, &tree).into_iter();
    let [was, is] = diff.reports.map(|report| &report.profile.title);
    let flames = Flames {
        paths: &after,
        tree: &tree,
        scale,
        unit,
        title: format!("{is} against {was}: red grew, blue shrank"),
        before: Some(totals.map(|weight| diff.converted(weight)).collect()),
    };
    flames.write(out)
}
