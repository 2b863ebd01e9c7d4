//! Searches a file's symbols by name, demangling as few as it can.

use std::borrow::Cow;
use std::ops::ControlFlow;

use crate::binary::demangle::{Piece, function_name, go_function_name, is_mangled, split_symbol};
use crate::binary::layout::{Layout, piece_of};
use crate::binary::symbols::{CodeKind, Symbol};
use crate::profile::{Fit, Pattern, without_arguments, without_place};

/// The words that demangling writes although the symbol does not hold them.
const UNWRITTEN_WORDS: &str = "std allocator basic_string basic_istream basic_ostream \
    basic_iostream char_traits operator new delete anonymous namespace const volatile restrict void \
    bool wchar_t unsigned short __int128 long __float128 double char8_t char16_t char32_t nullptr_t \
    decltype auto noexcept throw sizeof alignof this true false lambda unnamed type default arg \
    parm abi virtual override thunk offset covariant TLS init wrapper function for transaction \
    clone deleting complex imaginary vector half decimal co_await _Float16 closure shim vtable \
    reify as dyn fn mut unsafe extern str isize usize i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64";

/// A symbol, with the name that reports print for it.
pub type Named<'a> = (&'a Symbol<'a>, Cow<'a, str>);

pub fn name_of<'a>(symbol: &Symbol<'a>) -> Cow<'a, str> {
    match symbol.kind {
        CodeKind::Go => go_function_name(symbol.name).into(),
        _ => function_name(symbol.name),
    }
}

/// Whether the pattern ends in the source file or address that tells namesakes apart.
pub fn names_a_place(pattern: &Pattern) -> bool {
    let place = &pattern.name()[without_place(pattern.name()).len()..];
    place.contains('.') || place.starts_with(" (0x")
}

/// Gives `visit` each symbol that fits a pattern, and how well, until it breaks off.
fn each_fit<'a, T>(
    layout: &'a Layout<'a>,
    pattern: &Pattern,
    in_module: bool,
    mut visit: impl FnMut(Named<'a>, Fit) -> ControlFlow<T>,
) -> ControlFlow<T> {
    let unplaced = names_a_place(pattern).then(|| without_place(pattern.name()).parse().ok());
    let unplaced: Option<Pattern> = unplaced.flatten().filter(|_| in_module);
    let pattern = unplaced.as_ref().unwrap_or(pattern);
    let sieve = Sieve::new(pattern.name());
    let wanted_base = split_symbol(pattern.name()).0;
    for symbol in entries(layout, |symbol| sieve.may_pass(symbol)) {
        let (name, base) = (name_of(symbol), piece_of(symbol).0);
        let mut fit = pattern.fit(&name, in_module);
        if in_module && symbol.kind != CodeKind::Go && base == wanted_base {
            fit = Some(Fit::Full);
        } else if base != name {
            fit = fit.max(pattern.fit(base, in_module));
        }
        if let Some(fit) = fit {
            visit((symbol, name), fit)?;
        }
    }
    ControlFlow::Continue(())
}

/// The symbols that fit a pattern, and how well. If any fits in full, only those that do.
pub fn matching<'a>(
    layout: &'a Layout<'a>,
    pattern: &Pattern,
    in_module: bool,
) -> (Vec<Named<'a>>, Option<Fit>) {
    let (mut found, mut best) = (Vec::new(), None);
    let _ = each_fit::<()>(layout, pattern, in_module, |named, fit| {
        if Some(fit) > best {
            best = Some(fit);
            found.clear();
        }
        found.extend((Some(fit) == best).then_some(named));
        ControlFlow::Continue(())
    });
    (found, best)
}

/// How well the first symbol that fits a pattern does.
pub fn first_fit<'a>(layout: &'a Layout<'a>, pattern: &Pattern, in_module: bool) -> Option<Fit> {
    each_fit(layout, pattern, in_module, |_, fit| ControlFlow::Break(fit)).break_value()
}

/// The symbols that have exactly this name.
pub fn namesakes<'a>(layout: &'a Layout<'a>, name: &str) -> Vec<Named<'a>> {
    let sieve = Sieve::new(name);
    let likely = entries(layout, |symbol| sieve.may_pass(symbol));
    let named = likely.map(|symbol| (symbol, name_of(symbol)));
    named.filter(|(_, own)| own == name).collect()
}

/// The names that the pattern may be a slip for, each with the number of edits between the two.
pub fn near_misses(layout: &Layout<'_>, pattern: &Pattern) -> Vec<(usize, String)> {
    let typed = without_arguments(pattern.name()).trim_matches(['*', '?']);
    let typed_last = last_word(typed).to_lowercase();
    let typed = typed.to_lowercase();
    let folded = pattern.name().to_lowercase().parse::<Pattern>().ok();
    let limit = (typed_last.len() / 3).clamp(1, 3);
    // A slip leaves one half of the word as it was.
    let (head, tail) = typed_last.split_at(typed_last.floor_char_boundary(typed_last.len() / 2));
    let likely = entries(layout, |symbol| {
        let lower = symbol.to_lowercase();
        !is_mangled(symbol) || lower.contains(head) || lower.contains(tail)
    });
    let distance = |name: &str, typed: &str| {
        let close = name.len().abs_diff(typed.len()) <= limit;
        close.then(|| strsim::damerau_levenshtein(name, typed))
    };
    let scored = likely.filter_map(|symbol| {
        let name = name_of(symbol);
        let bare = without_arguments(&name);
        let lower = bare.to_lowercase();
        let but_for_case = folded
            .as_ref()
            .is_some_and(|folded| folded.matches_name(&lower));
        let edits = [
            but_for_case.then_some(0),
            distance(&lower, &typed),
            distance(last_word(&lower), &typed_last),
        ];
        let edits = edits.into_iter().flatten().min()?;
        (edits <= limit).then(|| (edits, bare.to_owned()))
    });
    scored.collect()
}

/// Tells, without demangling it, that a symbol cannot fit a pattern.
pub struct Sieve<'a> {
    word: &'a str,
}

impl<'a> Sieve<'a> {
    /// Picks the longest word of the pattern that a symbol which fits must hold as it is.
    pub fn new(name: &'a str) -> Self {
        let unversioned = split_symbol(name).0;
        let words = unversioned.split(|c: char| !c.is_ascii_alphanumeric() && c != '_');
        let written = words.filter(|word| {
            !UNWRITTEN_WORDS.contains(word) && !word.starts_with(|c: char| c.is_ascii_digit())
        });
        let word = written.max_by_key(|word| word.len());
        Self {
            word: word.filter(|_| name.is_ascii()).unwrap_or(""),
        }
    }

    pub fn may_pass(&self, symbol: &str) -> bool {
        symbol.contains(self.word)
    }
}

/// The symbols that calls can enter by, of those that `is_likely` picks.
fn entries<'a>(
    layout: &'a Layout<'a>,
    is_likely: impl Fn(&str) -> bool,
) -> impl Iterator<Item = &'a Symbol<'a>> {
    let symbols = layout.symbols.iter();
    symbols.filter(move |symbol| is_likely(symbol.name) && piece_of(symbol).1 != Piece::Cold)
}

/// The name less its namespace, class or package.
fn last_word(name: &str) -> &str {
    name.rsplit([':', '.']).next().unwrap_or(name)
}
