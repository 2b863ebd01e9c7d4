//! The event loop: waits for records, signals and deadlines.

use std::os::fd::{AsFd as _, OwnedFd};
use std::time::{Duration, Instant};

use tokio::io::unix::AsyncFd;
use tokio::runtime::Runtime;
use tokio::signal::unix::{Signal, SignalKind, signal};

use super::{Error, Recorder};
use crate::kernel;
use crate::profile::Profile;
use crate::target::ModuleSource;

/// How long a launched command gets to end after it has been told to.
const WIND_DOWN: Duration = Duration::from_secs(1);

/// After this long, a start that is held up is explained.
const PATIENCE: Duration = Duration::from_secs(1);

/// Why a recording ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Its time was up.
    Duration,
    /// ebprof got SIGINT, SIGTERM or SIGHUP.
    Interrupted,
    /// The last of its processes has exited.
    TargetExited,
    /// The probes that bound its regions cost more than the budget.
    OverBudget,
}

/// A recording that has started.
pub struct Run {
    /// What it records with.
    pub recorder: Recorder,
    waker: Waker,
    runtime: Runtime,
}

struct Waker {
    ring: AsyncFd<OwnedFd>,
    interrupt: Signal,
    terminate: Signal,
    hang_up: Signal,
    child: Signal,
}

impl Waker {
    fn new(recorder: &Recorder) -> std::io::Result<Self> {
        Ok(Self {
            ring: kernel::sys::watch_readable(recorder.ring.as_fd())?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
            hang_up: signal(SignalKind::hangup())?,
            child: signal(SignalKind::child())?,
        })
    }

    /// Sleeps for at most this long, and tells whether the user wants to stop.
    async fn sleep(&mut self, most: Duration) -> bool {
        tokio::select! {
            _ = self.interrupt.recv() => return true,
            _ = self.terminate.recv() => return true,
            _ = self.hang_up.recv() => return true,
            _ = self.child.recv() => {}
            Ok(mut ready) = self.ring.readable() => ready.clear_ready(),
            () = tokio::time::sleep(most) => {}
        }
        false
    }
}

impl Run {
    /// Attaches the probes, starts recording, and launches the command if there is one. `tell` gets
    /// the reason if that takes long.
    pub fn start(mut recorder: Recorder, tell: impl FnOnce(&str)) -> Result<Self, Error> {
        let failed = || kernel::Error::to("start the event loop");
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(failed())?;
        let mut waker = runtime
            .block_on(async { Waker::new(&recorder) })
            .map_err(failed())?;
        // Until the recorder runs, stacks pile up as copies and probes go on over their budget.
        recorder.state.priority.go_ahead();
        recorder
            .state
            .budget
            .start(&recorder.state.programs.maps, None);
        let (began, mut tell) = (Instant::now(), Some(tell));
        while let Some(pause) = recorder.attach()? {
            if runtime.block_on(waker.sleep(pause)) {
                return Err(Error::Interrupted);
            }
            if let Some(tell) = tell.take_if(|_| began.elapsed() > PATIENCE) {
                tell(
                    "many of these functions are hot, so their probes go in slowly; a larger --budget starts sooner",
                );
            }
        }
        recorder.start()?;
        Ok(Self {
            recorder,
            waker,
            runtime,
        })
    }

    /// Records until this time, or until something ends the recording.
    pub fn record_until(&mut self, deadline: Instant) -> Result<Option<Ending>, Error> {
        loop {
            let pause = self.recorder.poll()?;
            let (ending, left) = (
                self.recorder.ending(),
                deadline.saturating_duration_since(Instant::now()),
            );
            if ending.is_some() || left.is_zero() {
                return Ok(ending);
            }
            if self.runtime.block_on(self.waker.sleep(pause.min(left))) {
                return Ok(Some(Ending::Interrupted));
            }
        }
    }

    /// The profile since the last one, without its names, and where those are to be found.
    pub fn cut(&mut self) -> (Profile, Vec<ModuleSource>) {
        self.recorder.cut(false)
    }

    /// Stops recording, and gives the last profile. A launched command whose time is up is
    /// terminated. It, or one that had Ctrl-C from the terminal, gets a moment to end.
    pub fn finish(&mut self, ending: Ending) -> (Profile, Vec<ModuleSource>) {
        let profile = self.recorder.cut(true);
        self.recorder.state.priority.keep_pace();
        if ending == Ending::Duration {
            self.recorder
                .survivors()
                .iter()
                .for_each(|pid| pid.signal(rustix::process::Signal::TERM));
        }
        if !self.recorder.survivors().is_empty() {
            let _ = self.record_until(Instant::now() + WIND_DOWN);
        }
        profile
    }
}
