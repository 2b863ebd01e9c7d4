//! What it costs to report on a million distinct stacks, beside Go's pprof.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Result, ensure};

use super::Bench;
use super::measure::Usage;
use super::table::{Table, Unit};
use crate::host;

pub const PACKAGES: &[&str] = &["chromium", "golang-go"];

const STACKS: usize = 1_000_000;
const FUNCTIONS: u64 = 10_000;
const CALL_SITES: u64 = 8;
const PAGE_GOAL_S: f64 = 2.0;

const CASES: [(&str, &str); 12] = [
    ("flat", "--view=flat"),
    ("tree", "--view=tree"),
    ("graph", "--view=graph"),
    ("modules", "--view=modules"),
    ("threads", "--view=threads"),
    ("annotate", "--annotate=*::run_1"),
    ("json", "--output=json:-"),
    ("folded", "--output=folded:-"),
    ("svg", "--output=svg:-"),
    ("html", "--output=html:-"),
    ("gmon", "--output=gmon:-"),
    ("pprof", "--output=pprof:-"),
];

pub fn run(bench: &Bench) -> Result<()> {
    let file = bench.scratch().join("large.pb.gz");
    fs::write(file.with_extension(""), large_profile())?;
    host::run(Command::new("gzip").arg("-1").arg(file.with_extension("")))?;
    let report = |option: &str| {
        let mut command = bench.ebprof();
        command.arg("report").arg(&file).arg(option);
        command
    };
    let measure = |command: &mut Command| {
        bench.medians(|| Usage::of(command).map(|used| [used.wall_s, used.peak_bytes]))
    };
    let title = "A report on a million distinct stacks, beside go tool pprof -top";
    let table = Table::begin(title, "pprof");
    let [time, memory] = measure(
        Command::new("go")
            .args(["tool", "pprof", "-top"])
            .arg(&file),
    )?;
    for (case, option) in CASES.into_iter().filter(|(case, _)| bench.wants(case)) {
        let [our_time, our_memory] = measure(&mut report(option))?;
        table.row(
            case,
            "wall time",
            Unit::Seconds,
            [our_time, time],
            Some(1.0),
        );
        table.row(
            case,
            "peak memory",
            Unit::Bytes,
            [our_memory, memory],
            Some(0.5),
        );
    }
    if bench.wants("diff") {
        let ours = measure(bench.ebprof().arg("diff").args([&file, &file]))?;
        let mut pprof = Command::new("go");
        let peers = measure(
            pprof
                .args(["tool", "pprof", "-top", "-diff_base"])
                .args([&file, &file]),
        )?;
        let table = Table::begin(
            "Two such profiles, beside go tool pprof -top -diff_base",
            "pprof",
        );
        table.row(
            "diff",
            "wall time",
            Unit::Seconds,
            [ours[0], peers[0]],
            Some(1.0),
        );
        table.row(
            "diff",
            "peak memory",
            Unit::Bytes,
            [ours[1], peers[1]],
            Some(0.5),
        );
    }
    if bench.wants("html") {
        let page = bench.scratch().join("large.html");
        fs::write(&page, host::output(&mut report("--output=html:-"))?)?;
        let [seconds] = bench.medians(|| Ok([seconds_to_open(&page)?]))?;
        let table = Table::begin("Its page in headless Chromium", "allowed");
        table.row(
            "html",
            "load and layout",
            Unit::Seconds,
            [seconds, PAGE_GOAL_S],
            Some(1.0),
        );
    }
    Ok(())
}

/// By the page's own clock, which starts once the browser has.
fn seconds_to_open(page: &Path) -> Result<f64> {
    let timed = page.with_file_name("timed.html");
    let script = "<script>document.body.offsetHeight; document.body.append('opened in ' + performance.now() + ' ms')</script>";
    fs::write(&timed, fs::read_to_string(page)? + script)?;
    let mut chromium = Command::new("chromium");
    chromium.args([
        "--headless",
        "--no-sandbox",
        "--disable-gpu",
        "--window-size=1920,1080",
    ]);
    chromium.args([
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
    ]);
    chromium.arg(format!(
        "--user-data-dir={}",
        page.with_extension("").display()
    ));
    let document = host::output(chromium.arg("--dump-dom").arg(timed).stderr(Stdio::null()))?;
    ensure!(
        document.contains("data-node="),
        "the page has no flame graph"
    );
    let mut words = document
        .rsplit("opened in ")
        .flat_map(|rest| rest.split(' '));
    Ok(words.next().unwrap_or_default().parse::<f64>()? / 1e3)
}

/// A pprof file of walks through a call graph, 10 to 40 frames deep, that favour a few hot paths.
fn large_profile() -> Vec<u8> {
    let mut file = Message::default();
    let strings = [
        "",
        "samples",
        "count",
        "cpu",
        "nanoseconds",
        "/opt/app/server",
        "server.cc",
    ];
    let names = (0..FUNCTIONS).map(|n| format!("app::part_{}::Stage::run_{n}", n % 97));
    for text in strings.map(String::from).into_iter().chain(names) {
        file.bytes(6, text.as_bytes());
    }
    file.bytes(1, &Message::of(&[(1, 1), (2, 2)]).0);
    file.bytes(1, &Message::of(&[(1, 3), (2, 4)]).0);
    file.bytes(3, &Message::of(&[(1, 1), (3, 1 << 32), (5, 5), (7, 1)]).0);
    for function in 0..FUNCTIONS {
        let (name, address) = (strings.len() as u64 + function, 0x1000 + 0x100 * function);
        // Field 1001 is ebprof's own, for the address that gmon.out needs.
        file.bytes(
            5,
            &Message::of(&[(1, function + 1), (2, name), (4, 6), (1001, address)]).0,
        );
        for site in 0..CALL_SITES {
            let id = function * CALL_SITES + site + 1;
            let mut location = Message::of(&[(1, id), (2, 1), (3, address + 16 * site)]);
            location.bytes(4, &Message::of(&[(1, function + 1), (2, id)]).0);
            file.bytes(4, &location.0);
        }
    }
    let mut random = fastrand::Rng::with_seed(1);
    let callees = Vec::from_iter((0..FUNCTIONS * CALL_SITES).map(|_| random.u64(..FUNCTIONS)));
    let mut stacks = std::collections::HashSet::new();
    while stacks.len() < STACKS {
        let (mut function, mut stack) = (0, Vec::new());
        for _ in 0..random.usize(10..=40) {
            let site = u64::from((random.u8(..) | 0x80).trailing_zeros());
            stack.push(function * CALL_SITES + site + 1);
            function = callees[(function * CALL_SITES + site) as usize];
        }
        let packed = Message::packed(stack.into_iter().rev());
        if stacks.insert(packed.clone()) {
            let (mut sample, count) = (Message::default(), random.u64(1..=5));
            sample.bytes(1, &packed);
            sample.bytes(2, &Message::packed([count, count * 1_000_000]));
            file.bytes(2, &sample.0);
        }
    }
    file.0
}

/// Just enough protobuf, so that the input owes nothing to the code that is measured.
#[derive(Default)]
struct Message(Vec<u8>);

impl Message {
    fn packed(numbers: impl IntoIterator<Item = u64>) -> Vec<u8> {
        let mut bytes = Vec::new();
        for mut number in numbers {
            while number >= 0x80 {
                bytes.push(number as u8 | 0x80);
                number >>= 7;
            }
            bytes.push(number as u8);
        }
        bytes
    }

    fn of(fields: &[(u64, u64)]) -> Self {
        Self(Self::packed(
            fields
                .iter()
                .flat_map(|&(field, number)| [field << 3, number]),
        ))
    }

    fn bytes(&mut self, field: u64, bytes: &[u8]) {
        self.0
            .extend(Self::packed([field << 3 | 2, bytes.len() as u64]));
        self.0.extend(bytes);
    }
}
