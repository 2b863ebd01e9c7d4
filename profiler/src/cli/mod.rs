//! The command line: raw options are resolved into a plan, with one file for each subcommand.

mod diff;
mod doctor;
mod events;
mod functions;
mod generate;
mod input;
mod logging;
mod output;
mod record;
mod report;
mod sudo;
mod top;

use std::fmt::Display;
use std::io::Write as _;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::kernel::{KEEPER_ARGUMENT, keep_probes};
use crate::profile::printable;
use crate::record::Error;

/// Tells where a program spends its time, how often functions are called and how long they take.
#[derive(Parser)]
#[command(name = "ebprof", version, args_conflicts_with_subcommands = true)]
struct Cli {
    #[command(subcommand)]
    subcommand: Option<Command>,
    #[command(flatten)]
    record: record::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Profile a process or a command (the default)
    Record(Box<record::Options>),
    /// Show, convert or merge saved profiles
    Report(report::Options),
    /// Tell what got slower or faster between two profiles, and what is only noise
    Diff(diff::Options),
    /// Watch time and call rates live
    Top(Box<top::Options>),
    /// List the functions that can be probed, and what a call would cost
    Functions(functions::Options),
    /// List events and their unit masks, or show the exact bits of one
    Events(events::Options),
    /// Tell what works on this machine, and the fix for what does not
    Doctor(doctor::Options),
    /// Write the man pages and shell completions into a folder
    Generate(generate::Options),
}

/// A command line that makes no sense. It ends the run with status 2.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UsageError(String);

/// Tells the user one line on standard error, which may well be closed.
fn notice(message: impl Display) {
    let line = message.to_string();
    let _ = writeln!(std::io::stderr(), "ebprof: {}", printable(&line));
}

/// Runs the command line of this process.
pub fn main() -> ExitCode {
    let part = match std::env::args_os().nth(1) {
        Some(argument) if argument == KEEPER_ARGUMENT => Some(keep_probes()),
        Some(argument) if argument == sudo::HOLDER_ARGUMENT => Some(sudo::hold_environment()),
        _ => None,
    };
    if let Some(result) = part {
        return ExitCode::from(u8::from(result.is_err()));
    }
    logging::start();
    let cli = Cli::parse();
    let result = match cli.subcommand {
        None => record::run(cli.record),
        Some(Command::Report(options)) => report::run(&options),
        Some(Command::Top(options)) => top::run(*options),
        Some(Command::Diff(options)) => diff::run(&options),
        Some(Command::Record(options)) => record::run(*options),
        Some(Command::Functions(options)) => functions::run(options),
        Some(Command::Doctor(options)) => doctor::run(&options),
        Some(Command::Generate(options)) => generate::run(&options),
        Some(Command::Events(options)) => events::run(options),
    };
    result.unwrap_or_else(|error| {
        notice(format_args!("{error:#}"));
        ExitCode::from(match error.downcast_ref() {
            Some(Error::Launch { cause, .. }) if cause.kind() == std::io::ErrorKind::NotFound => {
                127
            }
            Some(Error::Launch { .. }) => 126,
            _ if error.is::<UsageError>() => 2,
            _ => 1,
        })
    })
}
