//! From symbols to the names that reports print.

use std::borrow::Cow;

use cpp_demangle::DemangleOptions;

use crate::profile::without_arguments;

/// What a symbol is to the function that it is named after.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Piece {
    /// The function itself.
    Whole,
    /// A specialized copy, which some callers call in its place.
    Clone,
    /// Its body, split from a head that callers may have inlined.
    Part,
    /// Its rarely run blocks. They are jumped to, never called.
    Cold,
}

/// How widely a symbol is visible.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    /// To every file.
    Global,
    /// To every file, unless another defines it.
    Weak,
    /// To its own source file, or to its own module.
    Local,
}

/// The name that reports print for a symbol of C, C++, Rust or assembly: demangled, with C++'s
/// arguments, and without Rust's hash, the symbol's version or a clone's suffix.
pub fn function_name(symbol: &str) -> Cow<'_, str> {
    let (base, _) = split_symbol(symbol);
    if !is_mangled(base) {
        return base.into();
    }
    rust_name(base)
        .or_else(|| cpp_name(base))
        .map_or(base.into(), Cow::Owned)
}

/// The name that reports print for Go code. It has no clones: `main.cold` is a function of its own.
pub fn go_function_name(symbol: &str) -> &str {
    let stripped = symbol.strip_suffix(".abi0");
    stripped
        .or(symbol.strip_suffix(".abiinternal"))
        .unwrap_or(symbol)
}

/// The symbol less its version and its clone suffixes, still mangled, and what those said.
pub fn split_symbol(symbol: &str) -> (&str, Piece) {
    // Few symbols have either, and this runs several times for each.
    if memchr::memchr2(b'@', b'.', symbol.as_bytes()).is_none() {
        return (symbol, Piece::Whole);
    }
    let mut base = match symbol.split_once('@') {
        Some((name, version)) if !name.is_empty() && version != "plt" => name,
        _ => symbol,
    };
    let mut piece = Piece::Whole;
    loop {
        let unnumbered = match base.rsplit_once('.') {
            Some((rest, number)) if number.bytes().all(|byte| byte.is_ascii_digit()) => rest,
            _ => base,
        };
        let numbered = unnumbered.len() < base.len();
        let Some((rest, suffix)) = unnumbered.rsplit_once('.') else {
            return (base, piece);
        };
        piece = piece.max(match (suffix, numbered) {
            _ if rest.is_empty() => return (base, piece),
            ("cold", _) | ("__part", true) => Piece::Cold,
            ("part", true) => Piece::Part,
            ("isra" | "constprop" | "clone" | "specialized", true) => Piece::Clone,
            ("argprom" | "argelim", _) => Piece::Clone,
            ("llvm" | "lto_priv" | "__uniq", true) | ("localalias", _) => Piece::Whole,
            _ => return (base, piece),
        });
        base = rest;
    }
}

/// Orders the symbols of one address: the least gives the code its name. That is the one which a
/// programmer would write, so `write` before `__write`, and `strchr` before the weak `index`.
pub fn alias_rank(symbol: &str, binding: Binding) -> impl Ord + use<'_> {
    let (base, piece) = split_symbol(symbol);
    let underscores = base.len() - base.trim_start_matches('_').len();
    let reserved = if is_mangled(base) { 0 } else { underscores };
    (piece, reserved, binding, base.len(), symbol)
}

/// Whether a symbol is in one of the schemes of C++ and Rust.
pub fn is_mangled(symbol: &str) -> bool {
    symbol.starts_with("_Z") || symbol.starts_with("_R")
}

/// Whether a symbol is Rust's.
pub fn is_rust(symbol: &str) -> bool {
    let (base, _) = split_symbol(symbol);
    base.starts_with("_R") || without_hash(base) != base
}

/// A symbol less the hash of Rust's older scheme, which differs between a function's instances.
pub fn without_hash(symbol: &str) -> &str {
    let at = symbol.len().saturating_sub("17h0123456789abcdefE".len());
    match symbol.split_at_checked(at) {
        Some((path, hash)) if path.starts_with("_ZN") && hash.starts_with("17h") => path,
        _ => symbol,
    }
}

/// Whether another source file may have another function with this same symbol. In C++ only one that
/// is `static` or in an unnamed namespace may, which its symbol shows.
pub fn may_have_namesakes(symbol: &str) -> bool {
    let is_static = |(at, _)| {
        let (before, after) = symbol.split_at(at);
        after[1..].starts_with(|c: char| c.is_ascii_digit()) && !before.ends_with('I')
    };
    let is_internal = symbol.contains("_GLOBAL__N") || symbol.match_indices('L').any(is_static);
    !is_mangled(symbol) || (is_internal && !is_rust(symbol))
}

fn rust_name(symbol: &str) -> Option<String> {
    // A C++ name with no arguments would pass for Rust's older scheme, and reads the same in both.
    let demangled = rustc_demangle::try_demangle(symbol).ok()?;
    Some(format!("{demangled:#}"))
}

fn cpp_name(symbol: &str) -> Option<String> {
    let parsed = cpp_demangle::Symbol::new(symbol.as_bytes()).ok()?;
    let mut name = Bounded(String::new());
    let options = DemangleOptions::new().no_return_type();
    parsed.structured_demangle(&mut name, &options).ok()?;
    let mut name = name.0;
    // The destructor that also frees calls the plain one, so under one name a call would count twice.
    if symbol.ends_with("D0Ev") && without_arguments(&name).contains("::~") {
        name.push_str(" [deleting]");
    }
    Some(name)
}

/// Text that refuses to grow huge: back-references let a short symbol spell gigabytes.
struct Bounded(String);

impl std::fmt::Write for Bounded {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        if self.0.len() > 1 << 16 {
            return Err(std::fmt::Error);
        }
        self.0.write_str(text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn symbols_become_the_names_of_their_functions() {
        for (symbol, name) in [
            ("memcpy@@GLIBC_2.14", "memcpy"),
            ("memcpy@plt", "memcpy@plt"),
            ("f.constprop.0.isra.0", "f"),
            ("f.part.3.cold", "f"),
            ("main._omp_fn.0", "main._omp_fn.0"),
            ("main.part", "main.part"),
            ("_ZN2ns1fEiPc.isra.0", "ns::f(int, char*)"),
            ("_Z3maxIiET_S0_S0_", "max<int>(int, int)"),
            ("_ZN1AD2Ev", "A::~A()"),
            ("_ZN1AD0Ev", "A::~A() [deleting]"),
            ("_ZN3app3run17h0123456789abcdefE.llvm.42", "app::run"),
            ("_RNvCs15kBYyAo9fc_7mycrate7example", "mycrate::example"),
            ("_Znonsense", "_Znonsense"),
        ] {
            assert_eq!(function_name(symbol), name);
        }
        assert_eq!(go_function_name("main.cold"), "main.cold");
        assert_eq!(go_function_name("runtime.memmove.abi0"), "runtime.memmove");
    }

    #[test]
    fn suffixes_say_what_piece_a_symbol_is() {
        assert_eq!(split_symbol("f.llvm.12").1, Piece::Whole);
        assert_eq!(split_symbol("f.isra.0").1, Piece::Clone);
        assert_eq!(split_symbol("f.part.0.isra.0").1, Piece::Part);
        assert_eq!(split_symbol("f.part.0.cold").1, Piece::Cold);
    }

    #[test]
    fn the_alias_that_a_programmer_would_write_wins() {
        use Binding::{Global, Weak};
        assert!(alias_rank("write", Weak) < alias_rank("__write", Global));
        assert!(alias_rank("strchr", Global) < alias_rank("index", Weak));
        assert!(alias_rank("open", Weak) < alias_rank("open64", Weak));
    }
}
