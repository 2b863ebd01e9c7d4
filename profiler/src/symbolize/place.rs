//! What is known of one address, before it gets its ids in a profile.

use std::sync::Arc;

use hashbrown::{HashMap, HashSet};

/// Places by address.
pub type Places = HashMap<u64, Place>;

/// An instruction.
#[derive(Clone, Debug)]
pub struct Place {
    pub holder: Arc<Holder>,
    /// The inlined functions, innermost first, then the holder. Empty if there is no line table.
    pub frames: Vec<SourceFrame>,
}

impl Place {
    pub fn within(holder: Arc<Holder>) -> Self {
        Self {
            holder,
            frames: Vec::new(),
        }
    }
}

/// The function whose code holds an instruction.
#[derive(Clone, Debug, Default)]
pub struct Holder {
    /// As reports print it.
    pub name: String,
    /// As the symbol table has it.
    pub symbol: Option<String>,
    /// Where it starts, and then where its clones and parts do.
    pub starts: Vec<u64>,
    /// Whether the name is only an address.
    pub is_gap: bool,
}

/// A place in the source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// The function, mangled if the compiler says so. Empty if it is not known.
    pub symbol: Arc<str>,
    pub file: Option<Arc<str>>,
    pub line: u32,
    /// Whether the function is Go code, whose names are never mangled and have no suffixes.
    pub is_go: bool,
}

/// Keeps each text once.
#[derive(Default)]
pub struct Texts(HashSet<Arc<str>>);

impl Texts {
    pub fn frame(&mut self, symbol: &str, file: Option<&str>, line: u32) -> SourceFrame {
        let mut share = |text: &str| self.0.get_or_insert_with(text, |text| text.into()).clone();
        SourceFrame {
            symbol: share(symbol),
            file: file.map(share),
            line,
            is_go: false,
        }
    }
}
