//! Debian's own stripped programs, with no frame pointers, beside perf on the same seconds.

use std::collections::HashMap;
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::process::Command;

use super::{Folder, is_installed, sample_for, wait_for_cpu};
use crate::require;
use crate::support::{Json, Process, Recording, wait_until};

/// The samples in each function's own code, as a share of all.
type Shares = HashMap<String, f64>;

#[track_caller]
fn agrees_with_perf(target: &Process, module: &str) {
    wait_for_cpu(&target.pid(), 10);
    let folder = Folder::new();
    // It records until its command's input ends.
    let mut perf = folder.start(&format!(
        "exec perf record -q --no-buildid-cache -e cpu-clock -F 1999 -p {} -o perf.data -- sh -c 'echo ready; read line'",
        target.id()
    ));
    let recording = Recording::start(&[
        &"-e",
        &"cpu-clock",
        &"-F",
        &"1499",
        &"--budget",
        &"off",
        &"--pid",
        &target.pid(),
    ]);
    wait_for_cpu(&target.pid(), 200);
    perf.send_line("");
    let json = recording.stop().json;
    perf.wait();
    assert!(json.samples() > 1500, "{}", json.samples());
    assert!(
        json.whole_share() >= 0.99,
        "{} of {}",
        json.whole_share(),
        json.samples()
    );

    let (ours, perfs) = (
        our_shares(&json, module),
        perf_shares(&folder, target, module),
    );
    for (hottest, other) in [(&ours, &perfs), (&perfs, &ours)] {
        let mut hottest: Vec<_> = hottest.iter().collect();
        hottest.sort_by(|a, b| b.1.total_cmp(a.1));
        for &(name, &share) in &hottest[..5] {
            let other = other.get(name).copied().unwrap_or(0.0);
            // Five standard deviations of the difference between two samplings.
            let noise = 5.0 * ((share + other) / json.samples() as f64).sqrt();
            assert!(
                (share - other).abs() <= noise,
                "{name}: {:?} here, {:?} by perf",
                ours.get(name),
                perfs.get(name)
            );
        }
        assert!(*hottest[0].1 > 0.01, "{hottest:?}");
    }
}

/// Of the functions of one module.
fn our_shares(json: &Json, module: &str) -> Shares {
    let functions = json
        .functions()
        .iter()
        .filter(|function| function["module"].as_str().unwrap().contains(module));
    let share = |function: &serde_json::Value| {
        (
            function["name"].as_str().unwrap().to_owned(),
            function["self"][0].as_f64().unwrap() / json.samples() as f64,
        )
    };
    functions
        .map(share)
        .filter(|(name, _)| is_comparable(name))
        .collect()
}

/// perf lists code with no symbol address by address, so readelf's unwind entries gather that.
fn perf_shares(folder: &Folder, target: &Process, module: &str) -> Shares {
    let hex = |digits| u64::from_str_radix(digits, 16).unwrap();
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", target.id())).unwrap();
    let mapping = maps.lines().find(|line| line.contains(module)).unwrap();
    let path = &mapping[mapping.find('/').unwrap()..];
    let linked_at = folder.run(&format!(
        "readelf -lW {path} | grep -m1 LOAD | tr -s ' ' | cut -d' ' -f4"
    ));
    let bias = hex(mapping.split('-').next().unwrap()) - hex(&linked_at.trim()[2..]);
    let entries = folder.run(&format!(
        "readelf -wNf {path} | sed -n 's/.* FDE .* pc=//p'"
    ));
    let entries = entries.lines().map(|range| range.split_once("..").unwrap());
    let entries: Vec<_> = entries.map(|(start, end)| hex(start)..hex(end)).collect();

    let listed = folder.run("perf script -i perf.data -F ip,sym,dso");
    let (all, mut shares) = (listed.lines().count() as f64, Shares::new());
    for line in listed
        .lines()
        .filter(|line| line.ends_with(&format!("({path})")))
    {
        let fields: Vec<_> = line.split_whitespace().collect();
        let address = hex(fields[0]) - bias;
        let name = match entries.iter().find(|entry| entry.contains(&address)) {
            Some(entry) if fields[1] == "[unknown]" => {
                format!("{}+{:#x}", path.rsplit('/').next().unwrap(), entry.start)
            }
            _ => fields[1].to_owned(),
        };
        *shares.entry(name).or_default() += 1.0 / all;
    }
    shares.retain(|name, _| is_comparable(name));
    shares
}

/// perf misnames the stubs of some linkers.
fn is_comparable(name: &str) -> bool {
    name != "_init" && !name.ends_with("@plt")
}

#[test]
fn python_agrees_with_perf() {
    require!(root);
    require!(
        is_installed("perf") && is_installed("/usr/bin/python3"),
        "perf and python3"
    );
    let script = "import json, re\nwhile True: sorted(re.findall(r'\\d+', json.dumps([{'n': n * n} for n in range(2000)])))";
    agrees_with_perf(
        &Process::start(Command::new("/usr/bin/python3").args(["-c", script])),
        "bin/python3",
    );
}

#[test]
fn redis_under_load_agrees_with_perf() {
    require!(root);
    require!(
        is_installed("perf") && is_installed("redis-server"),
        "perf and Redis"
    );
    let address = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))
        .unwrap()
        .local_addr()
        .unwrap();
    let (port, folder) = (address.port(), Folder::new());
    let server = Process::start(&mut folder.shell(&format!(
        "exec redis-server --bind 127.0.0.1 --port {port} --save '' > log"
    )));
    wait_until("Redis listens", || TcpStream::connect(address).is_ok());
    let _load = Process::start(&mut folder.shell(&format!(
        "exec redis-benchmark -h 127.0.0.1 -p {port} -l -P 64 -r 10000 -t set,get,zadd > load"
    )));
    agrees_with_perf(&server, "bin/redis");
}

#[test]
fn sqlite_agrees_with_perf() {
    require!(root);
    require!(
        is_installed("perf") && is_installed("sqlite3"),
        "perf and sqlite3"
    );
    let query = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT max(printf('%d', i * i)) FROM n";
    agrees_with_perf(
        &Process::start(Command::new("sqlite3").args([":memory:", query])),
        "libsqlite3",
    );
}

/// Rust's own builds of the compiler are rearranged by BOLT, which scatters their unwind entries.
#[test]
fn the_rust_compiler_has_whole_stacks() {
    require!(root);
    require!(is_installed("rustc"), "rustc");
    let folder = Folder::new();
    let item = |n| format!("#[derive(Clone, Debug, PartialEq)] pub struct S{n}(u8, String);\n");
    std::fs::write(
        folder.join("a.rs"),
        String::from_iter((0..20_000).map(item)),
    )
    .unwrap();
    let target = folder.start(
        "rustc=$(rustc --print sysroot)/bin/rustc; echo ready; exec $rustc --crate-type=lib a.rs",
    );
    wait_for_cpu(&target.pid(), 20);
    // On a busy machine, the copies of its first large stacks fill the ring, and a few are cut.
    let json = sample_for(&target.pid(), &[], 150).json;
    assert!(json.whole_share() > 0.98, "{}", json.0["events"]);
}
