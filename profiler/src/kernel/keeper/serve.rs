//! The keeper's own process.

use std::io::{self, BufRead as _, BufReader};
use std::os::fd::{AsFd as _, AsRawFd as _};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use ebprof_ebpf::state::{CONTROL_WORDS, Control};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::signalfd::{SfdFlags, SignalFd};

use super::holdings::Holdings;
use super::{Request, Status, receive_file, send};
use crate::kernel::sys::SharedWords;
use crate::kernel::uprobes::{self, Uprobe};
use crate::kernel::{Priority, now_ns, raise_file_limit};
use crate::target::Pid;

/// How soon it sees that ebprof has been stopped, or that a writer is waiting.
const WATCH: Duration = Duration::from_millis(20);
/// An ebprof that has asked nothing for this long is stuck, as on a download or a full pipe.
const PATIENCE: Duration = Duration::from_millis(500);

#[derive(Default)]
struct Server {
    holdings: Holdings,
    status: Status,
    /// Whether the probes come out as soon as ebprof is stopped.
    is_watching: bool,
}

/// Is the keeper, with the socket as standard input, the program as standard output, and the socket
/// for files as standard error.
pub fn keep_probes() -> io::Result<()> {
    SigSet::all().thread_block()?;
    raise_file_limit();
    // A hot function costs its process for as long as this waits to take it off.
    Priority::current().go_ahead();
    let mut server = Server::default();
    let served = server.serve();
    server.holdings.close_all();
    while server.holdings.is_closing() {
        std::thread::sleep(Duration::from_millis(1));
    }
    served
}

impl Server {
    fn serve(&mut self) -> io::Result<()> {
        let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
        socket.set_read_timeout(Some(WATCH))?;
        let mut socket = BufReader::new(socket);
        let controls = SharedWords::map(receive_file()?.as_fd(), CONTROL_WORDS as usize)?;
        let writers = SignalFd::with_flags(&Signal::SIGIO.into(), SfdFlags::SFD_NONBLOCK)?;
        let ebprof = Pid(std::os::unix::process::parent_id());
        let is_stopped = || (ebprof.status("State")).is_some_and(|state| state.starts_with('T'));
        let (mut line, mut heard_at) = (String::new(), Instant::now());
        loop {
            if writers.read_signal()?.is_some() {
                (self.status.overwritten).extend(self.holdings.yield_to_writers());
            }
            match socket.read_line(&mut line) {
                Ok(0) => return Ok(()),
                Ok(_) => {
                    self.answer(serde_json::from_str(&std::mem::take(&mut line))?, &socket)?;
                    heard_at = Instant::now();
                }
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    let is_over_budget = controls.get(Control::OverBudget as usize) != 0;
                    if is_over_budget && heard_at.elapsed() > PATIENCE
                        || self.is_watching && is_stopped()
                    {
                        self.status.dropped_at_ns.get_or_insert_with(now_ns);
                        self.holdings.close_all();
                    }
                }
                Err(error) => return Err(error),
            }
        }
    }

    fn answer(&mut self, request: Request, socket: &BufReader<UnixStream>) -> io::Result<()> {
        match request {
            Request::Attach {
                id,
                thread,
                multi,
                probes,
            } => {
                let attached = self.attach(id, thread, multi, &probes);
                let errno = |error: io::Error| error.raw_os_error().unwrap_or(libc::EIO);
                send(socket, &attached.map_err(errno))?;
            }
            Request::Close(id) => self.holdings.close(&[id]),
            Request::Watch => self.is_watching = true,
            Request::Status => {
                self.status.is_closing = self.holdings.is_closing();
                send(socket, &std::mem::take(&mut self.status))?;
            }
        }
        Ok(())
    }

    fn attach(
        &mut self,
        id: u64,
        thread: u32,
        multi: bool,
        probes: &[Uprobe],
    ) -> io::Result<Vec<Uprobe>> {
        let file = receive_file()?;
        let path = format!("/proc/self/fd/{}", file.as_raw_fd());
        let Some(lease) = self.holdings.lease(&path)? else {
            self.status.overwritten.push(id);
            return Ok(Vec::new());
        };
        let (links, refused) = uprobes::attach(io::stdout().as_fd(), multi, &path, thread, probes)?;
        self.holdings.add(id, links, lease);
        Ok(refused)
    }
}
