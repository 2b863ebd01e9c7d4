//! Fetches debug files from the servers in `DEBUGINFOD_URLS`, into the cache that GDB and perf use.
//!
//! The variables and the cache's layout are those of `debuginfod-client-config(7)`.

use std::env;
use std::fs::{self, File};
use std::io::{self, Read as _};
use std::os::unix::fs::{FileExt as _, MetadataExt as _};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use ureq::tls::{RootCerts, TlsConfig};

use super::{MAX_FILE_BYTES, User};
use crate::profile::hex;

/// How long a server may be silent, unless `DEBUGINFOD_TIMEOUT` says.
const TIMEOUT_S: u64 = 10;
/// For how long an empty file in the cache means that no server has the real one.
const MISS_LIFETIME: Duration = Duration::from_secs(600);

/// The servers, and the cache of what they gave.
#[derive(Clone, Debug)]
pub struct Debuginfod {
    /// A server that cannot be reached is taken out, so that it costs one timeout in a run.
    urls: Arc<Mutex<Vec<String>>>,
    /// How many there were at first.
    servers: usize,
    cache: PathBuf,
}

impl Debuginfod {
    /// Nothing, unless `DEBUGINFOD_URLS` names a server.
    pub fn from_environment() -> Option<Self> {
        let urls = env::var("DEBUGINFOD_URLS").ok()?;
        let urls: Vec<_> = (urls.split_whitespace())
            .filter(|word| !word.starts_with("ima:"))
            .map(|url| {
                let scheme = if url.contains("://") { "" } else { "http://" };
                format!("{scheme}{}", url.trim_end_matches('/'))
            })
            .collect();
        let path = |name| {
            env::var_os(name)
                .filter(|path| !path.is_empty())
                .map(PathBuf::from)
        };
        let home = env::home_dir().unwrap_or_default();
        let cache = path("DEBUGINFOD_CACHE_PATH")
            .or(Some(home.join(".debuginfod_client_cache")).filter(|older| older.is_dir()))
            .unwrap_or(
                path("XDG_CACHE_HOME")
                    .unwrap_or(home.join(".cache"))
                    .join("debuginfod_client"),
            );
        let cache = std::path::absolute(cache).ok()?;
        (!urls.is_empty()).then(|| Self {
            servers: urls.len(),
            urls: Arc::new(Mutex::new(urls)),
            cache,
        })
    }

    /// Where the cache has the debug file with this build id, after fetching it if need be.
    pub fn fetch(
        &self,
        build_id: &[u8],
        label: &str,
        warnings: &mut Vec<String>,
    ) -> Option<PathBuf> {
        let id = hex(build_id);
        let path = self.cache.join(&id).join("debuginfo");
        if let Ok(cached) = fs::metadata(&path) {
            if cached.len() > 0 {
                return Some(path);
            }
            if (cached.modified().ok()?.elapsed()).is_ok_and(|age| age < MISS_LIFETIME) {
                return None;
            }
        }
        // Under sudo the cache may be the caller's, and must not be written with root's rights.
        let folder = path.ancestors().find_map(|dir| fs::metadata(dir).ok())?;
        let owner = User {
            account: None,
            uid: folder.uid(),
            gid: folder.gid(),
            groups: Vec::new(),
        };
        let mut fill = || self.fill(&id, &path, label, warnings);
        let filled = if rustix::process::geteuid().is_root() && !owner.is_us() {
            owner.act(fill).flatten()
        } else {
            fill()
        };
        match filled {
            Ok(found) => found.then_some(path),
            Err(error) => {
                let cache = self.cache.display();
                warnings.push(format!(
                    "Could not write to debuginfod's cache {cache}: {error}. DEBUGINFOD_CACHE_PATH names another."
                ));
                None
            }
        }
    }

    fn fill(
        &self,
        id: &str,
        path: &Path,
        label: &str,
        warnings: &mut Vec<String>,
    ) -> io::Result<bool> {
        let mut urls = self.urls.lock().unwrap_or_else(PoisonError::into_inner);
        if urls.is_empty() {
            return Ok(false);
        }
        let folder = self.cache.join(id);
        fs::create_dir_all(&folder)?;
        let mut all_answered = urls.len() == self.servers;
        for url in urls.clone() {
            let mut partial = tempfile::NamedTempFile::new_in(&folder)?;
            match download(
                &format!("{url}/buildid/{id}/debuginfo"),
                label,
                partial.as_file_mut(),
            ) {
                Ok(()) => return partial.persist(path).map(|_| true).map_err(Into::into),
                Err(ureq::Error::StatusCode(404)) => {}
                Err(error) => {
                    all_answered = false;
                    // Warnings are saved in profiles, and a URL can hold a password.
                    let server = url.rsplit(['@']).next().unwrap_or_default();
                    warnings.push(format!(
                        "Could not fetch the debug file for {label} from {server}: {error}."
                    ));
                    if !matches!(
                        error,
                        ureq::Error::BodyExceedsLimit(_) | ureq::Error::StatusCode(_)
                    ) {
                        urls.retain(|other| *other != url);
                    }
                }
            }
        }
        if all_answered {
            tempfile::NamedTempFile::new_in(&folder)?.persist(path)?;
        }
        Ok(false)
    }
}

fn download(url: &str, label: &str, file: &mut File) -> Result<(), ureq::Error> {
    let setting = |name| env::var(name).ok()?.trim().parse::<u64>().ok();
    let seconds = |seconds: Option<u64>| {
        seconds
            .filter(|&s| s > 0)
            .map(|s| Duration::from_secs(s.min(1 << 30)))
    };
    let silence = seconds(setting("DEBUGINFOD_TIMEOUT").or(Some(TIMEOUT_S)));
    let limit = setting("DEBUGINFOD_MAXSIZE").filter(|&bytes| bytes > 0);
    let limit = limit.unwrap_or(MAX_FILE_BYTES).min(MAX_FILE_BYTES);
    #[expect(deprecated, reason = "the other provider takes minutes to build")]
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(rustls::crypto::ring::default_provider().into());
    let config = ureq::Agent::config_builder()
        .user_agent(concat!("ebprof/", env!("CARGO_PKG_VERSION")))
        .tls_config(tls.build())
        .timeout_resolve(silence)
        .timeout_connect(silence)
        .timeout_per_read(silence)
        .timeout_global(seconds(setting("DEBUGINFOD_MAXTIME")));
    let body = config.build().new_agent().get(url).call()?.into_body();

    let progress = if log::log_enabled!(log::Level::Info) {
        ProgressBar::no_length()
    } else {
        ProgressBar::hidden()
    };
    let template = "fetching the debug file for {msg}: {bytes} of {total_bytes}";
    let progress = progress
        .with_style(ProgressStyle::with_template(template).map_err(io::Error::other)?)
        .with_message(crate::profile::printable(label).into_owned())
        .with_finish(ProgressFinish::AndClear);
    if let Some(length) = body.content_length() {
        if length > limit {
            return Err(ureq::Error::BodyExceedsLimit(limit));
        }
        progress.set_length(length);
    }
    if io::copy(
        &mut progress.wrap_read(body.into_reader().take(limit + 1)),
        file,
    )? > limit
    {
        return Err(ureq::Error::BodyExceedsLimit(limit));
    }
    // A proxy's login page would stay in the cache for good.
    let mut magic = [0; 4];
    if file.read_exact_at(&mut magic, 0).is_err() || magic != object::elf::ELFMAG {
        return Err(io::Error::other("its answer is no ELF file").into());
    }
    Ok(())
}
