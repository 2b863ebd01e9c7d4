//! `ebprof doctor`: what works on this machine, and the fix for what does not.

mod machine;
mod process;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use serde::Serialize;

use super::output::{buffered, check_debug_dirs};
use super::sudo;
use crate::kernel::Obstacle;
use crate::profile::printable;
use crate::report::write_json;
use crate::target::{DebugFiles, Pid};

#[derive(clap::Args)]
pub struct Options {
    /// Also check the symbols and the unwind data of this process's modules
    #[arg(short, long)]
    pid: Option<u32>,
    /// More places for debug files; repeatable
    #[arg(long = "debug-dir", value_name = "DIR")]
    debug_dirs: Vec<PathBuf>,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Ok,
    /// Recording works, and gives less than it could.
    Limited,
    Failed,
}

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    module: Option<String>,
    status: Status,
    detail: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    fix: Option<String>,
}

impl Finding {
    fn ok(check: &'static str, detail: impl Into<String>) -> Self {
        Self {
            check,
            module: None,
            status: Status::Ok,
            detail: detail.into(),
            fix: None,
        }
    }

    fn limited(check: &'static str, Obstacle { problem, fix }: Obstacle) -> Self {
        Self {
            status: Status::Limited,
            fix: Some(fix),
            ..Self::ok(check, problem)
        }
    }

    fn failed(check: &'static str, obstacle: Obstacle) -> Self {
        Self {
            status: Status::Failed,
            ..Self::limited(check, obstacle)
        }
    }
}

#[derive(Serialize)]
struct Examination {
    can_record: bool,
    findings: Vec<Finding>,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    check_debug_dirs(&options.debug_dirs)?;
    let process = options.pid.map(Pid);
    process.map(sudo::reach).transpose()?;
    let mut examination = machine::examine();
    if let Some(process) = process {
        let debug_files = DebugFiles::new(&options.debug_dirs);
        (examination.findings).extend(process::examine(process, &debug_files)?);
    }
    buffered(io::stdout(), |out| match options.json {
        true => write_json(&examination, out),
        false => write_text(&examination.findings, out),
    })?;
    Ok(ExitCode::SUCCESS)
}

fn write_text(findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
    let mut module = None;
    for finding in findings {
        if let Some(path) = (finding.module.as_ref()).filter(|&path| module != Some(path)) {
            writeln!(out, "\n{}", printable(path))?;
            module = Some(path);
        }
        let status = match finding.status {
            Status::Ok => "ok",
            Status::Limited => "limited",
            Status::Failed => "FAILED",
        };
        let (check, detail) = (finding.check, printable(&finding.detail));
        writeln!(out, "{status:<8} {check:<11} {detail}")?;
        if let Some(fix) = &finding.fix {
            writeln!(out, "{:20} fix: {}", "", printable(fix))?;
        }
    }
    Ok(())
}
