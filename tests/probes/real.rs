//! Counts in real programs, against what Redis and callgrind count themselves.

use std::collections::HashMap;
use std::process::Command;

use super::listing::listed;
use super::{attach, launch, output_of, private_copy, source, system_library};
use crate::require;
use crate::support::{Process, wait_until};

#[test]
fn counts_equal_the_command_statistics_of_redis() {
    require!(root);
    let (folder, server) = private_copy("/usr/bin/redis-server".as_ref(), "redis-server");
    let socket = folder.path().join("socket");
    let mut command = Command::new(server);
    command.args([
        "--port",
        "0",
        "--save",
        "",
        "--logfile",
        "log",
        "--unixsocket",
    ]);
    let server = Process::start(command.arg(&socket).current_dir(folder.path()));
    wait_until("Redis listens", || socket.exists());
    let client = |program, arguments: &[&str]| {
        output_of(Command::new(program).arg("-s").arg(&socket).args(arguments))
    };

    let recording = attach(&server, &["--count", "*Command"]);
    let tests = "set,get,incr,lpush,rpop,sadd,hset,spop,zadd,mset,ping_mbulk";
    client(
        "redis-benchmark",
        &["-n", "2000", "-P", "8", "-c", "5", "-r", "100", "-t", tests],
    );
    let json = recording.stop().json;

    let statistics = client("redis-cli", &["info", "commandstats"]);
    let commands = statistics.lines().filter_map(|line| {
        let (name, rest) = line.strip_prefix("cmdstat_")?.split_once(":calls=")?;
        Some((name, rest.split(',').next()?.parse::<u64>().ok()?))
    });
    let commands: Vec<_> = commands.filter(|(name, _)| !name.contains('|')).collect();
    assert!(commands.len() >= 11, "{statistics}");
    for (name, calls) in commands {
        assert_eq!(json.exact_calls(&format!("{name}Command")), calls, "{name}");
    }
}

/// The calls and tail calls of each function in a profile that callgrind wrote with names in full.
fn calls_by_callgrind(profile: &str) -> HashMap<&str, u64> {
    let (mut calls, mut callee) = (HashMap::new(), "");
    for line in profile.lines() {
        if let Some(name) = line.strip_prefix("cfn=") {
            callee = name;
        } else if let Some(count) = line
            .strip_prefix("calls=")
            .and_then(|rest| rest.split(' ').next())
        {
            *calls.entry(callee).or_default() += count.parse::<u64>().unwrap();
        }
    }
    calls
}

#[test]
fn counts_equal_callgrinds_for_every_exported_function_of_sqlite() {
    require!(root);
    let sqlite = system_library("libsqlite3.so");
    require!(sqlite.exists(), "libsqlite3-dev and valgrind");
    let (folder, library) = private_copy(&sqlite, "libsqlite3.so.0");
    let (program, profile) = (
        folder.path().join("queries"),
        folder.path().join("callgrind.out"),
    );
    let mut build = Command::new("cc");
    build
        .arg(source("queries.c"))
        .arg(&library)
        .arg("-Wl,-rpath,$ORIGIN,-z,now");
    output_of(build.arg("-o").arg(&program));
    let mut callgrind = Command::new("valgrind");
    callgrind.args([
        "--tool=callgrind",
        "--compress-strings=no",
        "--separate-recs=1",
    ]);
    callgrind.arg(format!("--callgrind-out-file={}", profile.display()));
    let usual = output_of(callgrind.arg(&program));
    let profile = std::fs::read_to_string(profile).unwrap();
    let truth = calls_by_callgrind(&profile);

    let recorded = launch(
        &["--count", &format!("{}:*", library.display())],
        &program,
        &[],
    );
    assert_eq!(recorded.outcome.stdout, usual);
    let (mut called, mut differences) = (0, Vec::new());
    for function in listed(&[&library]) {
        let name = function["name"].as_str().unwrap();
        let aliases = function["aliases"].as_array().into_iter().flatten();
        let names = aliases.flat_map(|alias| alias.as_str()).chain([name]);
        let expected: u64 = names.flat_map(|name| truth.get(name)).sum();
        let counted = recorded.json.function(name)["calls"].as_u64().unwrap();
        called += usize::from(expected > 0);
        if counted != expected {
            differences.push(format!("{name}: {counted}, but {expected} by callgrind"));
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
    let exported = output_of(Command::new("nm").arg("-D").arg(&library));
    let exported = exported.lines().filter_map(|line| line.split_once(" T "));
    let json = recorded.json.0.to_string();
    for (_, name) in exported {
        assert!(
            json.contains(&format!("{name:?}")),
            "{name} was not counted"
        );
    }
    assert!(called > 200, "only {called} functions were called");
}
