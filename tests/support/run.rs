//! Runs the ebprof binary.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt;
use std::io::{BufRead as _, BufReader, Read as _};
use std::ops::Deref;
use std::process::{Child, ChildStderr, Command, Stdio};

use rustix::process::{Pid, Signal};
use tempfile::TempDir;

use super::Json;

/// A command for the binary under test, which `EBPROF` can name.
pub fn ebprof() -> Command {
    let path = std::env::var_os("EBPROF").unwrap_or_else(|| env!("CARGO_BIN_EXE_ebprof").into());
    let mut command = Command::new(path);
    command.stdin(Stdio::null());
    command
}

/// How a command ended.
#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        let output = command.output();
        output
            .unwrap_or_else(|error| panic!("{command:?}: {error}"))
            .into()
    }

    /// Checks for this status, and for one line of error that holds these words.
    #[track_caller]
    pub fn assert_fails(&self, status: i32, words: &str) {
        assert_eq!(self.status, Some(status), "{self:#?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:#?}");
        assert!(self.stderr.contains(words), "{self:#?}");
        assert_eq!(self.stdout, "");
    }
}

impl From<std::process::Output> for Outcome {
    fn from(output: std::process::Output) -> Self {
        Self {
            status: output.status.code(),
            stdout: String::from_utf8_lossy_owned(output.stdout),
            stderr: String::from_utf8_lossy_owned(output.stderr),
        }
    }
}

/// Runs ebprof to its end with these arguments, and checks that it succeeded.
#[track_caller]
pub fn record(arguments: &[&dyn AsRef<OsStr>]) -> Recorded {
    let recorded = Recording::spawn(arguments).finish();
    assert_eq!(recorded.outcome.status, Some(0), "{:#?}", recorded.outcome);
    recorded
}

/// An ebprof that is running, and that will write JSON and folded stacks.
pub struct Recording {
    child: Option<Child>,
    stderr: BufReader<ChildStderr>,
    said: String,
    folder: TempDir,
}

impl Recording {
    pub fn spawn(arguments: &[&dyn AsRef<OsStr>]) -> Self {
        Self::spawn_from(ebprof(), arguments)
    }

    /// The same through a command that is, or ends in, ebprof.
    pub fn spawn_from(mut command: Command, arguments: &[&dyn AsRef<OsStr>]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for file in ["out.json", "out.folded"] {
            command.arg("-o").arg(folder.path().join(file));
        }
        command.args(arguments.iter().map(|argument| argument.as_ref()));
        let mut child = command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Self {
            child: Some(child),
            stderr,
            said: String::new(),
            folder,
        }
    }

    /// Attaches with no time limit, and waits until recording has begun.
    #[track_caller]
    pub fn start(arguments: &[&dyn AsRef<OsStr>]) -> Self {
        let unlimited: [&dyn AsRef<OsStr>; 2] = [&"-d", &"0"];
        let mut recording = Self::spawn(&[&unlimited, arguments].concat());
        recording.wait_for("ebprof: recording");
        recording
    }

    /// Waits until ebprof says this on standard error.
    #[track_caller]
    pub fn wait_for(&mut self, words: &str) {
        while !self.said.contains(words) {
            let read = self.stderr.read_line(&mut self.said).unwrap();
            assert!(
                read > 0,
                "ebprof ended without saying {words:?}: {}",
                self.said
            );
        }
    }

    pub fn id(&self) -> u32 {
        self.child.as_ref().unwrap().id()
    }

    pub fn signal(&self, signal: Signal) {
        rustix::process::kill_process(Pid::from_raw(self.id() as i32).unwrap(), signal).unwrap();
    }

    /// Presses Ctrl-C, and checks that ebprof succeeded.
    #[track_caller]
    pub fn stop(self) -> Recorded {
        self.signal(Signal::INT);
        let recorded = self.finish();
        assert_eq!(recorded.outcome.status, Some(0), "{:#?}", recorded.outcome);
        recorded
    }

    /// Waits until ebprof ends by itself, with any status, having written its reports.
    #[track_caller]
    pub fn finish(mut self) -> Recorded {
        let child = self.child.take().unwrap();
        let output = std::thread::spawn(|| child.wait_with_output().unwrap());
        self.stderr.read_to_string(&mut self.said).unwrap();
        let outcome = Outcome {
            stderr: self.said.clone(),
            ..output.join().unwrap().into()
        };
        let [json, folded] = ["out.json", "out.folded"]
            .map(|file| std::fs::read_to_string(self.folder.path().join(file)));
        let (Ok(json), Ok(folded)) = (json, folded) else {
            panic!("no report: {outcome:#?}");
        };
        let stacks = folded.lines().map(|line| {
            let (frames, value) = line.rsplit_once(' ').unwrap();
            (
                frames.split(';').map(str::to_owned).collect(),
                value.parse().unwrap(),
            )
        });
        Recorded {
            outcome,
            json: Json::parse(&json),
            stacks: Stacks(stacks.collect()),
        }
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            let _ = child.kill();
            let _ = child.wait();
        }
    }
}

/// What a run of ebprof gave.
#[derive(Debug)]
pub struct Recorded {
    pub outcome: Outcome,
    pub json: Json,
    pub stacks: Stacks,
}

/// The folded stacks: the process and then the frames, outermost first, with their value.
pub struct Stacks(Vec<(Vec<String>, u64)>);

impl Deref for Stacks {
    type Target = [(Vec<String>, u64)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The heaviest, without the kernel's frames, so that a failure can be read.
impl fmt::Debug for Stacks {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let mut sums = HashMap::<_, u64>::new();
        for (frames, value) in &self.0 {
            let user = frames.iter().take_while(|frame| !frame.ends_with("_[k]"));
            *sums.entry(frames[..user.count()].join(";")).or_default() += value;
        }
        let mut sums = Vec::from_iter(sums);
        sums.sort_by_key(|&(_, value)| Reverse(value));
        (sums.iter().take(30))
            .try_for_each(|(frames, value)| write!(out, "\n{value} {frames:.300}"))
    }
}

impl Recorded {
    /// The share of the folded stacks' value that is in stacks with these frames in this order.
    pub fn share_through(&self, path: &[&str]) -> f64 {
        let passes = |frames: &[String]| {
            let mut frames = frames.iter();
            path.iter()
                .all(|wanted| frames.any(|frame| frame == wanted))
        };
        let through = self.stacks.iter().filter(|(frames, _)| passes(frames));
        let all: u64 = self.stacks.iter().map(|(_, value)| value).sum();
        through.map(|(_, value)| value).sum::<u64>() as f64 / all as f64
    }
}
