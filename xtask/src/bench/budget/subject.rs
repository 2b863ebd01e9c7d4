//! Busy processes that can be asked how they are doing.

use std::io::{BufRead as _, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context as _, Result, ensure};
use procfs::process::Process;
use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use crate::bench::workload::Workload;
use crate::host;

pub struct Subject {
    pub workload: Workload,
    questions: Box<dyn Write>,
    answers: BufReader<Box<dyn Read>>,
    ask: fn(&mut Self, bool) -> Result<Progress>,
    /// The function that a question can have it call once.
    pub rare: &'static str,
}

pub struct Progress {
    /// All that it has done, in a unit of its own.
    pub work: f64,
    /// The longest that a piece of work has taken since the last question.
    pub stall_s: f64,
}

impl Subject {
    /// The program is built in `folder`, so that no other process maps it.
    pub fn flat_out(folder: &Path) -> Result<Self> {
        let program = host::compile("flat_out", &[], folder)?;
        let ((input, questions), (answers, output)) = (std::io::pipe()?, std::io::pipe()?);
        let mut command = Command::new(program);
        let mut subject = Self {
            workload: Workload::default()
                .with_streams(command.arg("1").stdin(input).stdout(output))?,
            questions: Box::new(questions),
            answers: BufReader::new(Box::new(answers)),
            ask: |subject, calls_rare| {
                writeln!(subject.questions, "{}", u8::from(calls_rare))?;
                let answer = subject.answer()?;
                let figures: Vec<f64> = answer.split(' ').flat_map(str::parse).collect();
                ensure!(figures.len() == 5, "flat_out said {answer:?}");
                Ok(Progress {
                    work: figures[0],
                    stall_s: figures[3],
                })
            },
            rare: "rare",
        };
        subject.answer()?;
        Ok(subject)
    }

    /// A copy of the server in `folder`, and its client. A stall is the time that it takes to answer.
    pub fn redis(folder: &Path) -> Result<Self> {
        host::run(Command::new("cp").arg("/usr/bin/redis-server").arg(folder))?;
        let socket = folder.join("socket");
        let mut server = Command::new(folder.join("redis-server"));
        server.args(["--port", "0", "--save", "", "--unixsocket"]);
        let workload = Workload::default()
            .with(server.arg(&socket).current_dir(folder))?
            .warm()?;
        let mut load = Command::new("redis-benchmark");
        load.args("-n 2000000000 -P 32 -r 10000 -t set -s".split(' '));
        let workload = workload
            .with(load.arg(&socket).stderr(Stdio::null()))?
            .warm()?;
        let stream = UnixStream::connect(socket)?;
        Ok(Self {
            workload,
            questions: Box::new(stream.try_clone()?),
            answers: BufReader::new(Box::new(stream)),
            ask: |subject, calls_rare| {
                let asked = Instant::now();
                let last = if calls_rare { "ECHO" } else { "PING" };
                let question = format!("INFO stats\r\n{last} end\r\n");
                subject.questions.write_all(question.as_bytes())?;
                let mut work = None;
                loop {
                    let line = subject.answer()?;
                    if line == "end" {
                        return Ok(Progress {
                            work: work.context("Redis gave no statistics")?,
                            stall_s: asked.elapsed().as_secs_f64(),
                        });
                    }
                    let total = line.strip_prefix("total_commands_processed:");
                    work = work.or(total.and_then(|total| total.parse().ok()));
                }
            },
            rare: "echoCommand",
        })
    }

    pub fn progress(&mut self, calls_rare: bool) -> Result<Progress> {
        (self.ask)(self, calls_rare)
    }

    /// The CPU time that the target has used.
    pub fn cpu_s(&self) -> Result<f64> {
        let tasks = Process::new(self.workload.pid().parse()?)?.tasks()?;
        let each = tasks.map(|task| Ok(task?.schedstat()?.sum_exec_runtime as f64 / 1e9));
        each.sum()
    }

    /// Holds the target to the first CPU, and any client to the second.
    pub fn pin(&self) -> Result<()> {
        let allowed = sched_getaffinity(None)?;
        let mut cpus = (0..CpuSet::MAX_CPU).filter(|&cpu| allowed.is_set(cpu));
        for pid in self.workload.pids() {
            let mut only = CpuSet::new();
            only.set(cpus.next().context("this benchmark needs two CPUs")?);
            for task in Process::new(pid as i32)?.tasks()? {
                sched_setaffinity(Pid::from_raw(task?.tid), &only)?;
            }
        }
        Ok(())
    }

    fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(
            self.answers.read_line(&mut line)? > 0,
            "the target has ended"
        );
        Ok(line.trim_end().to_owned())
    }
}
