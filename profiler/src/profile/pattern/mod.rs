//! The way users name functions: `[MODULE:]GLOB`, or `MODULE+0xADDRESS`.

mod glob;
mod name;
#[cfg(test)]
mod tests;

use std::fmt;
use std::str::FromStr;

use super::file_name;
pub use glob::matches as glob_matches;
pub use name::{qualified_name, without_arguments, without_place};

/// Selects functions by name or by address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern {
    text: String,
    module: Option<String>,
    glob: String,
    address: Option<u64>,
}

/// Text that is no pattern.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum PatternError {
    /// There is no text.
    #[error("the pattern is empty; give a function's name, or a wildcard such as 'Calc*'")]
    Empty,
    /// Nothing stands before the separator.
    #[error("'{0}' names no module; write MODULE:FUNCTION or MODULE+0xADDRESS")]
    NoModule(String),
    /// Nothing follows the separator.
    #[error("'{0}' names no function; for all of the module's, write '{0}*'")]
    NoFunction(String),
    /// What follows `+0x` is no number.
    #[error("'{0}' does not end in a 64-bit hexadecimal address")]
    BadAddress(String),
}

/// How closely a pattern fits a function. Where any function fits in full, those that fit only by
/// wildcard are not meant: the `*` of `f(char*)` is then part of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fit {
    /// With `*` and `?` read as wildcards.
    Wildcard,
    /// Character for character, but for spaces, arguments and hashes.
    Full,
}

impl Pattern {
    /// What stands before the `:` or the `+0x`.
    pub fn module(&self) -> Option<&str> {
        self.module.as_deref()
    }

    /// What names the function: all that follows the module's `:`.
    pub fn name(&self) -> &str {
        &self.glob
    }

    /// The link-time address, if the pattern is `MODULE+0xADDRESS`.
    pub fn address(&self) -> Option<u64> {
        self.address
    }

    /// Whether the function's name holds a `*` or a `?`.
    pub fn has_wildcard(&self) -> bool {
        self.glob.contains(['*', '?'])
    }

    /// Whether a `*` in it may be part of a name, as in `f(char*)` and `operator*`.
    pub fn may_be_literal(&self) -> bool {
        self.glob.contains(['(', '<', '[']) || self.glob.contains("operator")
    }

    /// Whether this file is a module that the pattern names. With no module, every file is.
    pub fn matches_module(&self, path: &str) -> bool {
        self.module().is_none_or(|spec| module_matches(spec, path))
    }

    /// Whether the pattern fits this name, whatever module it is in.
    pub fn matches_name(&self, name: &str) -> bool {
        self.fit(name, true).is_some()
    }

    /// How the pattern fits a name. Outside its module only the whole text can fit, as the literal
    /// name of a function that has a `:` in it.
    pub fn fit(&self, name: &str, in_module: bool) -> Option<Fit> {
        if self.text == name {
            return Some(Fit::Full);
        }
        if !in_module {
            return None;
        }
        if let Some(address) = self.address {
            let (_, digits) = split_address(name)?;
            return (u64::from_str_radix(digits, 16) == Ok(address)).then_some(Fit::Full);
        }
        let wild = self.has_wildcard();
        let fits = name::spellings(name).map(|spelling| {
            if glob::same_but_for_spaces(&self.glob, &spelling) {
                Some(Fit::Full)
            } else {
                (wild && glob::matches(&self.glob, &spelling)).then_some(Fit::Wildcard)
            }
        });
        fits.max().flatten()
    }
}

impl FromStr for Pattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        let text = text.trim();
        let (module, glob) = match separator(text) {
            Some(at) => (Some(text[..at].trim()), text[at + 1..].trim()),
            None => (None, text),
        };
        let (module, address) = match split_address(glob) {
            Some((file, digits)) => {
                let address = u64::from_str_radix(digits, 16)
                    .map_err(|_| PatternError::BadAddress(text.into()))?;
                (module.or(Some(file.trim())), Some(address))
            }
            None => (module, None),
        };
        match (module, glob) {
            (None, "") => Err(PatternError::Empty),
            (Some(""), _) => Err(PatternError::NoModule(text.into())),
            (_, "") => Err(PatternError::NoFunction(text.into())),
            _ => Ok(Self {
                text: text.into(),
                module: module.map(String::from),
                glob: name::without_rust_hash(glob).into(),
                address,
            }),
        }
    }
}

impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

/// Whether `spec` names the file at `path`: as its path or the end of it, its file name, its name
/// less some version numbers (`libz.so.1`) or extensions (`libz`), or a glob for one of these.
pub fn module_matches(spec: &str, path: &str) -> bool {
    let spec = spec.trim_prefix("./");
    let tails = path.match_indices('/').map(|(at, _)| &path[at + 1..]);
    if spec.contains('/') {
        return tails.chain([path]).any(|tail| glob::matches(spec, tail));
    }
    stems(file_name(path)).any(|name| glob::matches(spec, name))
}

/// The ever longer names that a file goes by, up to its own.
fn stems(file: &str) -> impl Iterator<Item = &str> {
    // Of the dashes, only one before a version ends a stem: `libc-2.31.so`, not `libc-client.so`.
    let ends_stem = |&(at, mark): &(usize, &str)| {
        mark == "." || file[at + 1..].starts_with(|c: char| c.is_ascii_digit())
    };
    let ends = file.match_indices(['.', '-']).filter(ends_stem);
    ends.map(|(at, _)| &file[..at]).chain([file])
}

/// A library's file name less its version and extension, as `libc` for `libc-2.31.so`.
pub fn without_version(file: &str) -> &str {
    let is_version = |rest: &str| rest.chars().all(|c| c.is_ascii_digit() || ".-".contains(c));
    let Some((name, _)) = file.split_once(".so") else {
        return file;
    };
    stems(name)
        .find(|stem| is_version(&name[stem.len()..]))
        .unwrap_or(name)
}

/// The position of the first lone `:` outside brackets.
fn separator(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    let mut depth = 0_usize;
    (0..bytes.len()).find(|&at| {
        match bytes[at] {
            b'(' | b'[' | b'{' | b'<' => depth += 1,
            b')' | b']' | b'}' | b'>' => depth = depth.saturating_sub(1),
            _ => {}
        }
        let lone = bytes.get(at + 1) != Some(&b':') && !bytes[..at].ends_with(b":");
        bytes[at] == b':' && lone && depth == 0
    })
}

/// The two sides of `MODULE+0xDIGITS`.
fn split_address(text: &str) -> Option<(&str, &str)> {
    let (module, digits) = text.rsplit_once("+0x").or(text.rsplit_once("+0X"))?;
    let is_word = digits.bytes().all(|byte| byte.is_ascii_alphanumeric());
    is_word.then_some((module, digits))
}
