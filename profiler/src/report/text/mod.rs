//! The text report.

mod annotate;
mod calls;
pub mod flat;
pub mod graph;
mod groups;
mod page;
pub mod table;
mod tree;
mod waits;

use std::io::{self, Write};

pub use page::{Page, Style, Terminal};

use self::table::Heading;
use super::{Report, View};
use crate::profile::EventId;

pub fn write(report: &Report<'_>, terminal: Terminal, out: &mut dyn Write) -> io::Result<()> {
    let mut page = Page::new(terminal);
    page.facts(&report.headline());
    if let Some(note) = report.filter_note() {
        page.note(&note);
    }
    let annotated = annotate::functions(report);
    match report.settings.view {
        View::Flat if !annotated.is_empty() => {}
        View::Flat => {
            flat::write(report, &mut page);
            for event in report
                .profile
                .event_ids()
                .filter(|&id| report.is_waiting(id))
            {
                waits::write(report, event, &mut page);
            }
        }
        View::Tree => tree::write(report, &mut page),
        View::Graph => graph::write(report, &mut page),
        View::Modules => groups::write_modules(report, &mut page),
        View::Threads => groups::write_threads(report, &mut page),
    }
    page.footnotes();
    annotate::write(report, &annotated, &mut page);
    for (at, line) in report.profile.programmed().enumerate() {
        if at == 0 {
            page.gap();
        }
        page.wrapped(Style::Faint, line.split(' '), " ");
    }
    out.write_all(page.finish().as_bytes())
}

impl Report<'_> {
    /// The heading of a column of one event.
    fn heading(&self, title: &str, event: EventId) -> Heading {
        Heading {
            group: self.group(Some(event)).to_owned(),
            ..title.into()
        }
    }
}
