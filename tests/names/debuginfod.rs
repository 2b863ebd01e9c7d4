//! Debug files from a debuginfod server on loopback.

use std::io::{BufRead as _, BufReader, Write as _};
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use super::deployed::BUILD_STRIPPED;
use super::{Folder, assert_sorts, is_installed};
use crate::require;
use crate::support::{Outcome, Recorded, Recording, ebprof, wait_until};

/// Sets the variables of a debuginfod client.
fn client(mut command: Command, folder: &Folder, url: &str) -> Command {
    command
        .env("DEBUGINFOD_URLS", url)
        .env("DEBUGINFOD_CACHE_PATH", folder.join("cache"));
    command
        .env("DEBUGINFOD_TIMEOUT", "2")
        .env("NO_PROXY", "127.0.0.1")
        .env("no_proxy", "127.0.0.1");
    command
}

fn record(ebprof: Command, folder: &Folder, url: &str) -> Recorded {
    Recording::spawn_from(
        client(ebprof, folder, url),
        &[&"--", &folder.join("sorter"), &"200"],
    )
    .finish()
}

#[test]
fn a_debug_file_is_fetched_once_into_the_standard_cache_and_only_when_asked_for() {
    require!(root);
    require!(
        is_installed("debuginfod") && is_installed("ip"),
        "debuginfod and iproute2"
    );
    let folder = Folder::new();
    let id = folder.run(&format!(
        "{BUILD_STRIPPED}; mkdir served; cp sorter.debug served; printf $ID"
    ));
    // The server listens on every interface, so it gets a network that has only loopback.
    let mut server = folder.start(
        "exec unshare --net sh -ec 'ip link set lo up; echo ready; exec debuginfod -d :memory: -F served > log 2>&1'",
    );
    let (url, pid) = ("http://127.0.0.1:8002/", server.pid());
    let beside_server = |program: &std::ffi::OsStr| {
        let mut nsenter = Command::new("nsenter");
        nsenter.args(["--net", "--target", &pid]).arg(program);
        nsenter
    };
    let find = |command| Outcome::of(client(command, &folder, url).args(["debuginfo", &id]));
    wait_until("debuginfod has found the file", || {
        let found = find(beside_server("debuginfod-find".as_ref()));
        folder.run("rm -rf cache");
        found.status == Some(0)
    });

    let recorded = record(beside_server(ebprof().get_program()), &folder, "");
    assert!(recorded.json.find("compare").is_none() && !folder.join("cache").exists());
    assert_sorts(&record(beside_server(ebprof().get_program()), &folder, url));

    // With the server gone, ebprof and elfutils' own client both find the file in the cache.
    let offline = |program: &std::ffi::OsStr| {
        let mut unshare = Command::new("unshare");
        unshare.arg("--net").arg(program);
        unshare
    };
    server.kill();
    assert_sorts(&record(offline(ebprof().get_program()), &folder, url));
    folder.run(&format!(
        "cmp sorter.debug {}",
        find(offline("debuginfod-find".as_ref())).stdout
    ));
}

#[test]
fn a_silent_server_costs_one_timeout_and_gives_a_warning() {
    require!(root);
    let folder = Folder::new();
    folder.run(BUILD_STRIPPED);
    let silent = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let json = record(
        ebprof(),
        &folder,
        &format!("http://{}", silent.local_addr().unwrap()),
    )
    .json;
    assert!(
        json.warns("Could not fetch the debug file") && json.warns("timeout"),
        "{json:?}"
    );
    assert!(json.samples() > 100);
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().take_while(Result::is_ok).count(), 1);
}

#[test]
fn a_page_in_place_of_a_debug_file_is_not_kept() {
    require!(root);
    let folder = Folder::new();
    folder.run(BUILD_STRIPPED);
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    let serving = std::thread::spawn(move || {
        let mut client = server.accept().unwrap().0;
        let mut request = BufReader::new(&client).lines().map(Result::unwrap);
        assert!(request.any(|line| line.is_empty()));
        let page = "HTTP/1.1 200 OK\r\nContent-Length: 6\r\n\r\nLog in";
        client.write_all(page.as_bytes()).unwrap();
    });
    let json = record(ebprof(), &folder, &url).json;
    serving.join().unwrap();
    assert!(json.warns("no ELF file"), "{json:?}");
    assert_eq!(folder.run("find cache -type f"), "");
}
