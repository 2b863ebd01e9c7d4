//! Patterns against names as compilers write them.

use std::assert_matches;

use super::*;

fn pattern(text: &str) -> Pattern {
    text.parse().unwrap()
}

#[test]
fn the_separator_is_the_first_lone_colon_outside_brackets() {
    for (text, module, name) in [
        ("malloc", None, "malloc"),
        (" libc : malloc\r\n", Some("libc"), "malloc"),
        ("ns::f", None, "ns::f"),
        ("f[abi:cxx11]", None, "f[abi:cxx11]"),
        (
            "libstdc++:std::f[abi:x]",
            Some("libstdc++"),
            "std::f[abi:x]",
        ),
        ("*:malloc", Some("*"), "malloc"),
        ("app:type:.eq.T", Some("app"), "type:.eq.T"),
    ] {
        let parsed = pattern(text);
        assert_eq!((parsed.module(), parsed.name()), (module, name), "{text}");
    }
}

#[test]
fn an_address_names_its_module() {
    let parsed = pattern("libstdc++.so.6+0x00A1b0");
    assert_eq!(parsed.module(), Some("libstdc++.so.6"));
    assert_eq!(parsed.address(), Some(0xa1b0));
    assert!(parsed.matches_module("/lib/libstdc++.so.6.0.33"));
    assert!(parsed.matches_name("libstdc++.so.6.0.33+0xa1b0"));
    assert!(!parsed.matches_module("/lib/libm.so.6"));
}

#[test]
fn half_a_pattern_is_refused() {
    let error = |text: &str| text.parse::<Pattern>().unwrap_err();
    assert_eq!(error(" "), PatternError::Empty);
    assert_matches!(error(":f"), PatternError::NoModule(_));
    assert_matches!(error("+0x10"), PatternError::NoModule(_));
    assert_matches!(error("libc:"), PatternError::NoFunction(_));
    assert_matches!(error("app+0x"), PatternError::BadAddress(_));
    assert_matches!(error("app+0xg1"), PatternError::BadAddress(_));
}

#[test]
fn a_name_matches_with_or_without_its_trimmings() {
    let full = Some(Fit::Full);
    for (text, name, fit) in [
        ("ns::f", "ns::f(int, char*) const", full),
        ("ns::f(int,char *) const", "ns::f(int, char*) const", full),
        ("f(char*)", "f(char**)", Some(Fit::Wildcard)),
        ("f", "f[abi:cxx11](int)", full),
        ("v::push", "v<int, a<int> >::push(int&&)", full),
        ("A::operator()", "A::operator()(int)", full),
        ("A::operator<", "A::operator<(A const&)", full),
        ("A::~A", "A::~A() [deleting]", full),
        ("helper", "helper (a.c)", full),
        ("helper (a.c)", "helper (b.c)", None),
        ("app::run::h0123456789abcdef", "app::run", full),
        ("app::max", "app::max::<u8>", full),
        ("app::Pool::get", "<app::Pool<u8>>::get", full),
        ("app::Pool::drop", "<app::Pool<T> as ops::Drop>::drop", full),
        ("main.(*T).Run", "main.(*T).Run", full),
        ("main.", "main.(*T).Run", None),
        ("main.Max", "main.Max[go.shape.int]", full),
        ("Calc?um*", "CalcSum", Some(Fit::Wildcard)),
        ("caf?", "café", Some(Fit::Wildcard)),
        ("*ab*abc", "xabababc", Some(Fit::Wildcard)),
        ("[a-z]", "f", None),
        ("calcsum", "CalcSum", None),
        ("f", "ns::f()", None),
    ] {
        assert_eq!(pattern(text).fit(name, true), fit, "{text} on {name}");
    }
}

#[test]
fn the_literal_name_is_tried_first() {
    let in_another_module = |text, name| pattern(text).fit(name, false);
    assert_eq!(
        in_another_module("type:.eq.main.T", "type:.eq.main.T"),
        Some(Fit::Full)
    );
    assert_eq!(in_another_module("libc:malloc", "malloc"), None);
}

#[test]
fn a_module_matches_by_path_name_stem_or_glob() {
    let path = "/usr/lib/libGL.so.1.7.0";
    for spec in [path, "lib/libGL*", "libGL.so.1", "libGL", "*", "lib?L"] {
        assert!(module_matches(spec, path), "{spec}");
    }
    for spec in ["libG", "GL", "/lib/libGL.so.1.7.0", "usr", "libGL.so.17"] {
        assert!(!module_matches(spec, path), "{spec}");
    }
    assert!(module_matches("libc", "/lib/libc-2.31.so"));
    assert!(!module_matches("libc", "/lib/libc-client.so"));
    assert!(module_matches("./detect", "/opt/detect"));
}
