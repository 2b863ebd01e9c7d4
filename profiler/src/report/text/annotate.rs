//! `--annotate`: functions line by line.

use hashbrown::HashSet;

use super::Page;
use super::page::Style;
use super::table::{Row, Table};
use crate::profile::FunctionId;
use crate::report::Report;

/// A line with this share of its function stands out.
const HOT: f64 = 0.1;

/// The functions to show. A profile with no samples has none.
pub fn functions(report: &Report<'_>) -> Vec<FunctionId> {
    let patterns = &report.settings.annotate;
    let wanted: HashSet<_> = patterns
        .iter()
        .flat_map(|one| report.profile.matching(one))
        .collect();
    if wanted.is_empty() || report.event().is_none() {
        return Vec::new();
    }
    let mut functions = report.ranked();
    functions.retain(|id| wanted.contains(id));
    functions.truncate(report.settings.rows().max(patterns.len()));
    functions
}

pub fn write(report: &Report<'_>, functions: &[FunctionId], page: &mut Page) {
    let Some(event) = report.event().filter(|_| !functions.is_empty()) else {
        return;
    };
    let summary = report.summary.event(event);
    for (&id, listing) in functions
        .iter()
        .zip(report.listings(functions, event, usize::MAX))
    {
        let function = report.profile.function(id);
        page.heading(&function.name);
        match &function.file {
            _ if listing.lines.is_empty() => {
                page.note("It has no samples with a line or an address.");
                continue;
            }
            Some(file) if listing.has_source => page.note(file),
            Some(file) => page.note(&format!("{file} is missing or may not be shown.")),
            None => page.note("There are no source lines: build with -g, or give --debug-dir."),
        }
        let title = if listing.has_source { "source" } else { "" };
        let mut table = Table::new(["self%", "total%", "total", "line"], title);
        for line in listing.lines {
            if line.after_gap {
                table.push(Row::new(["", "", "", "…"].map(String::from).into(), ""));
            }
            let (own, total) = (line.weight.own, line.weight.total);
            let percent = |weight| (weight > 0).then(|| format!("{:.1}", summary.percent(weight)));
            let time = (total > 0).then(|| report.weight(event, total));
            let figures = [percent(own), percent(total), time, Some(line.label)];
            let is_hot = total as f64 >= HOT * summary.total(id).weight as f64;
            table.push(Row {
                style: if is_hot { Style::Strong } else { Style::Plain },
                is_prose: true,
                ..Row::new(figures.map(Option::unwrap_or_default).into(), &line.source)
            });
        }
        table.write(page);
    }
}
