//! Tables of figures that end in a name and its module, fitted to the terminal.

use unicode_width::UnicodeWidthStr;

use super::page::{Page, Style};
use crate::profile::{FunctionId, Profile, printable};
use crate::report::names::{self, shorten};

/// A column of figures.
#[derive(Default)]
pub struct Heading {
    pub title: String,
    /// A title above this column and its neighbours of the same group.
    pub group: String,
    /// Where room is short, the columns with the highest number go first. Those with 0 stay.
    pub spare: u8,
}

impl From<&str> for Heading {
    fn from(title: &str) -> Self {
        Self {
            title: title.to_owned(),
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub struct Row {
    pub figures: Vec<String>,
    /// Lines or spaces before the name.
    pub indent: String,
    pub name: String,
    pub module: String,
    pub style: Style,
    /// The name is other text, which is cut at its end.
    pub is_prose: bool,
}

impl Row {
    pub fn new(figures: Vec<String>, name: &str) -> Self {
        Self {
            figures,
            name: printable(name).into_owned(),
            ..Self::default()
        }
    }

    pub fn of_function(figures: Vec<String>, profile: &Profile, id: Option<FunctionId>) -> Self {
        Self {
            module: printable(id.map_or("", |id| profile.module_name(id))).into_owned(),
            ..Self::new(figures, profile.name_or_unknown(id))
        }
    }
}

pub struct Table {
    headings: Vec<Heading>,
    /// The first row holds the titles.
    rows: Vec<Row>,
}

const GAP: usize = 2;
/// Columns are dropped to give names this much.
const NAME_WANTS: usize = 20;
const NAME_NEEDS: usize = 12;
const MODULE_MOST: usize = 20;
/// The module goes before the columns of this `spare` or less.
const MODULE_SPARE: u8 = 4;
/// With no terminal to fit, longer names push their module to the right.
const NAME_ALIGNED: usize = 60;

impl Table {
    pub fn new(headings: impl IntoIterator<Item = impl Into<Heading>>, name: &str) -> Self {
        let headings: Vec<Heading> = headings.into_iter().map(Into::into).collect();
        let titles = headings.iter().map(|heading| heading.title.clone());
        let mut titles = Row::new(titles.collect(), name);
        titles.style = Style::Strong;
        Self {
            headings,
            rows: vec![titles],
        }
    }

    pub fn push(&mut self, row: Row) {
        if !row.module.is_empty() {
            "module".clone_into(&mut self.rows[0].module);
        }
        self.rows.push(row);
    }

    pub fn write(&self, page: &mut Page) {
        let widest = |width: &dyn Fn(&Row) -> usize| self.rows.iter().map(width).max().unwrap_or(0);
        let mut columns: Vec<_> = (0..self.headings.len())
            .map(|at| {
                (
                    at,
                    widest(&|row| row.figures.get(at).map_or(0, |f| f.width())),
                )
            })
            .collect();
        let mut name = widest(&|row| row.indent.width() + row.name.width());
        let mut module = widest(&|row| row.module.width());
        if let Some(width) = page.width() {
            module = module.min(MODULE_MOST);
            let room = |columns: &[(usize, usize)], module: usize| {
                let widths = columns.iter().map(|column| column.1).chain([module]);
                width.saturating_sub(widths.filter(|&w| w > 0).map(|w| w + GAP).sum())
            };
            while room(&columns, module) < name.min(NAME_WANTS) {
                let spare = |&(at, _): &(usize, usize)| (self.headings[at].spare, at);
                match columns.iter().map(spare).max() {
                    Some((..=MODULE_SPARE, _)) | None if module > 0 => module = 0,
                    Some((1.., dropped)) => columns.retain(|column| column.0 != dropped),
                    _ => break,
                }
            }
            name = name.min(room(&columns, module).max(NAME_NEEDS));
        } else {
            name = name.min(NAME_ALIGNED);
        }

        self.write_groups(page, &columns);
        for row in &self.rows {
            let mut line = String::new();
            for &(at, width) in &columns {
                let figure = row.figures.get(at).map_or("", String::as_str);
                line += &format!("{}{figure}{:GAP$}", padding(figure, width), "");
            }
            let (label, file) = match page.width() {
                Some(_) => (fitted_label(row, name), shorten(&row.module, module)),
                None => (format!("{}{}", row.indent, row.name), row.module.clone()),
            };
            line += &label;
            if module > 0 {
                line += &format!("{}{:GAP$}{file}", padding(&label, name), "");
            }
            page.line(row.style, &line);
        }
    }

    fn write_groups(&self, page: &mut Page, columns: &[(usize, usize)]) {
        let group = |column: &(usize, usize)| &self.headings[column.0].group;
        let mut line = String::new();
        for members in columns.chunk_by(|a, b| group(a) == group(b)) {
            let width = members.iter().map(|column| column.1 + GAP).sum::<usize>() - GAP;
            let title = shorten(&printable(group(&members[0])), width);
            let rule = if title.is_empty() { " " } else { "─" };
            let title = if title.is_empty() || title.width() == width {
                title
            } else {
                title + " "
            };
            line += &format!(
                "{title}{}{:GAP$}",
                rule.repeat(width.saturating_sub(title.width())),
                ""
            );
        }
        if !line.trim().is_empty() {
            page.line(Style::Faint, &line);
        }
    }
}

/// The indent and the name. In a deep tree the indent gives way, from the left.
fn fitted_label(row: &Row, width: usize) -> String {
    if row.is_prose {
        return names::take(row.name.chars(), width);
    }
    let keep = width - row.name.width().min(width / 2);
    let excess = row.indent.chars().count().saturating_sub(keep);
    let indent: String = row.indent.chars().skip(excess).collect();
    let name = shorten(&row.name, width - indent.width());
    indent + &name
}

fn padding(text: &str, width: usize) -> String {
    " ".repeat(width.saturating_sub(text.width()))
}
