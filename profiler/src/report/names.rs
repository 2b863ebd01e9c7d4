//! Shortens long names so that they still match their function as a pattern.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// The name within `width` columns, with a `*` for each part that was left out. Template and
/// function arguments go first, the most deeply nested before the others.
pub fn shorten(name: &str, width: usize) -> String {
    const DEEPEST_KEPT: usize = 4;
    let mut short = name.to_owned();
    for depth in (0..=DEEPEST_KEPT).rev() {
        if short.width() <= width {
            return short;
        }
        short = without_nesting(name, depth).unwrap_or(short);
    }
    if short.width() <= width {
        return short;
    }
    // The end of a qualified name says most.
    let room = width.saturating_sub(1);
    let head = take(short.chars(), room / 3);
    let tail = take(short.chars().rev(), room - head.width());
    let tail: String = tail.chars().rev().collect();
    // A lone colon would be read as the end of a module's name.
    let loose = [':', '*', ' '];
    format!(
        "{}*{}",
        head.trim_end_matches(loose),
        tail.trim_start_matches(loose)
    )
}

/// As many of the characters as fit.
pub fn take(chars: impl Iterator<Item = char>, width: usize) -> String {
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used <= width
    };
    chars.take_while(fits).collect()
}

/// The name with all that is inside more than `keep` brackets left out, if its brackets pair up.
fn without_nesting(name: &str, keep: usize) -> Option<String> {
    let mut short = String::new();
    let mut depth = 0_usize;
    for (at, c) in name.char_indices() {
        let is_operator = name[..at]
            .trim_end_matches(['<', '>'])
            .ends_with("operator");
        let is_bracket = !is_operator && !name[..at].ends_with('-');
        if c == ')' || c == '>' && is_bracket {
            depth = depth.checked_sub(1)?;
        }
        // In Rust's `<Type as Trait>::method`, the outermost brackets hold the name itself.
        let in_type = name.starts_with('<') && !short.contains(">::");
        if depth <= keep.max(usize::from(in_type)) {
            short.push(c);
        } else if !short.ends_with('*') {
            short.push('*');
        }
        if c == '(' || c == '<' && is_bracket {
            depth += 1;
        }
    }
    (depth == 0).then_some(short)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::Pattern;

    const NAMES: [&str; 5] = [
        "std::vector<std::pair<int, long>, std::allocator<int> >::push_back(std::pair<int, long>&&)",
        "<alloc::vec::Vec<T, A> as core::iter::Extend<T>>::extend",
        "ns::Stream::operator<<(std::function<void (int)> const&)",
        "github.com/user/project/internal/server.(*Handler).ServeHTTP",
        "関数の名前がとても長い場合でも幅を守る",
    ];

    #[test]
    fn arguments_go_before_the_name_does() {
        assert_eq!(shorten(NAMES[0], 30), "std::vector<*>::push_back(*)");
        assert_eq!(shorten(NAMES[2], 30), "ns::Stream::operator<<(*)");
        let expected = "<alloc::vec::Vec<*> as core::iter::Extend<*>>::extend";
        assert_eq!(shorten(NAMES[1], 54), expected);
    }

    #[test]
    fn a_shortened_name_fits_and_can_be_pasted_back() {
        for name in NAMES {
            for width in 8..100 {
                let short = shorten(name, width);
                assert!(short.width() <= width, "{short} in {width}");
                let pattern: Pattern = short.parse().unwrap();
                assert!(
                    pattern.matches_module("/bin/app") && pattern.matches_name(name),
                    "{short} for {name}"
                );
            }
        }
    }
}
