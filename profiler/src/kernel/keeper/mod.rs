//! A small process that owns the probe links. The kernel gives up changing a target's code when the
//! process that asked is killed, which would leave breakpoints behind for good. So whatever happens
//! to ebprof, the keeper finishes what it began and then takes the probes out.

mod holdings;
mod serve;

use std::fs::File;
use std::io::{self, BufRead as _, BufReader, Write as _};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd as _, BorrowedFd, OwnedFd};
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::os::unix::process::CommandExt as _;
use std::process::{Child, Command};

use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

pub use serve::keep_probes;

use super::uprobes::Uprobe;

/// The one argument that makes the ebprof binary a keeper.
pub const KEEPER_ARGUMENT: &str = "--keep-probes";

#[derive(Serialize, Deserialize)]
enum Request {
    /// The file comes over the second socket.
    Attach {
        id: u64,
        thread: u32,
        multi: bool,
        probes: Vec<Uprobe>,
    },
    Close(u64),
    /// From now on, take all probes out as soon as ebprof is stopped.
    Watch,
    Status,
}

/// What has become of the links.
#[derive(Default, Serialize, Deserialize)]
pub struct Status {
    /// Whether some that were to be closed are still open.
    pub is_closing: bool,
    /// When the keeper closed them all because ebprof could not keep to its budget, if it has since
    /// the last status.
    pub dropped_at_ns: Option<u64>,
    /// Those that it has closed since then, or never made, because their files are being written to.
    pub overwritten: Vec<u64>,
}

/// ebprof's end of a keeper. Dropping it waits until the probes are out.
pub struct Keeper {
    socket: BufReader<UnixStream>,
    files: UnixDatagram,
    process: Child,
    multi: bool,
}

impl Keeper {
    /// Starts one for this program, which was loaded for `uprobe_multi` or not. It watches the
    /// budget in the map of controls.
    pub fn start(program: OwnedFd, controls: BorrowedFd<'_>, multi: bool) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        let (files, their_files) = UnixDatagram::pair()?;
        send_file(&files, controls)?;
        let mut command = Command::new("/proc/self/exe");
        command.arg0("ebprof").arg(KEEPER_ARGUMENT).process_group(0);
        let process = command
            .stdin(OwnedFd::from(theirs))
            .stdout(program)
            .stderr(OwnedFd::from(their_files))
            .spawn()?;
        Ok(Self {
            socket: BufReader::new(ours),
            files,
            process,
            multi,
        })
    }

    /// Attaches probes in the process of this thread, or (0) in all, under an id of the caller's
    /// choice. Gives those that the kernel refused.
    pub fn attach(
        &mut self,
        id: u64,
        file: &File,
        thread: u32,
        probes: Vec<Uprobe>,
    ) -> io::Result<Vec<Uprobe>> {
        send_file(&self.files, file.as_fd())?;
        send(
            &self.socket,
            &Request::Attach {
                id,
                thread,
                multi: self.multi,
                probes,
            },
        )?;
        receive::<Result<_, i32>>(&mut self.socket)?.map_err(io::Error::from_raw_os_error)
    }

    /// Starts to close a link.
    pub fn close(&self, id: u64) {
        let _ = send(&self.socket, &Request::Close(id));
    }

    /// Has all probes taken out whenever ebprof is stopped.
    pub fn watch(&self) -> io::Result<()> {
        send(&self.socket, &Request::Watch)
    }

    /// What has become of the links.
    pub fn status(&mut self) -> io::Result<Status> {
        send(&self.socket, &Request::Status)?;
        receive(&mut self.socket)
    }

    /// Starts to close every link.
    pub fn dismiss(&self) {
        let _ = self.socket.get_ref().shutdown(std::net::Shutdown::Both);
    }
}

impl Drop for Keeper {
    fn drop(&mut self) {
        self.dismiss();
        let _ = self.process.wait();
    }
}

/// The keeper cannot take it from `/proc`, which hides a process that has file capabilities.
fn send_file(socket: &UnixDatagram, file: BorrowedFd<'_>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let (mut control, files) = (SendAncillaryBuffer::new(&mut space), [file]);
    control.push(SendAncillaryMessage::ScmRights(&files));
    net::sendmsg(socket, &[], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

/// A file is sent before it is wanted. To wait for one would be for good if ebprof were killed,
/// since a datagram socket has no end.
fn receive_file() -> io::Result<OwnedFd> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    net::recvmsg(io::stderr(), &mut [], &mut control, RecvFlags::DONTWAIT)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    file.ok_or_else(|| rustix::io::Errno::MFILE.into())
}

fn send(socket: &BufReader<UnixStream>, message: &impl Serialize) -> io::Result<()> {
    socket
        .get_ref()
        .write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

fn receive<T: DeserializeOwned>(socket: &mut BufReader<UnixStream>) -> io::Result<T> {
    let mut line = String::new();
    socket.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
