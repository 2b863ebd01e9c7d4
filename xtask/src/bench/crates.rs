//! The peers that come from crates.io.

use std::path::PathBuf;

use anyhow::Result;

use crate::{cargo, host, packages};

pub struct Crate {
    package: &'static str,
    program: &'static str,
}

pub const SAMPLY: Crate = Crate {
    package: "samply@0.13.1",
    program: "samply",
};

pub const PROFILE_BEE: Crate = Crate {
    package: "profile-bee@0.3.13",
    program: "probee",
};

impl Crate {
    /// In the build folder, so that it is the same for the user who installs it and for root.
    fn root(&self) -> PathBuf {
        host::workspace().join("target/peers").join(self.package)
    }

    pub fn path(&self) -> PathBuf {
        self.root().join("bin").join(self.program)
    }

    pub fn install(&self) -> Result<()> {
        if self.path().exists() {
            return Ok(());
        }
        packages::confirm(&format!("{} with cargo, in target/peers", self.package))?;
        host::run(&mut cargo::install(self.package, &self.root()))
    }
}
