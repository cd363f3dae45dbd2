//! Finds PostgreSQL's programs, and runs them as a user other than root.

use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::Context;
use nix::unistd::{Uid, User};

const MIN_MAJOR_VERSION: u32 = 14;
/// Where packages install the server's programs, which are often not on the PATH.
const PACKAGE_DIR_PATTERNS: [&str; 4] = [
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    "/opt/homebrew/opt/postgresql*/bin",
    "/usr/local/opt/postgresql*/bin",
];

pub struct Binaries {
    bin_dir: PathBuf,
    /// The user that runs the programs if this process is root, since PostgreSQL refuses to run as
    /// root.
    unprivileged_user: Option<User>,
}

impl Binaries {
    /// Searches only `bin_dir` if that is set. `required_version` is the major version that created
    /// an existing cluster, which no other version can open.
    pub fn find(bin_dir: Option<&Path>, required_version: Option<u32>) -> anyhow::Result<Self> {
        let candidates = bin_dir.map_or_else(list_default_bin_dirs, |dir| vec![dir.into()]);
        let is_compatible = |version: u32| {
            required_version.map_or(version >= MIN_MAJOR_VERSION, |required| version == required)
        };
        let matching_dir =
            candidates.into_iter().find(|dir| get_major_version(dir).is_some_and(is_compatible));
        let matching_dir = matching_dir.with_context(|| {
            let version = required_version
                .map_or(format!("{MIN_MAJOR_VERSION} or later"), |version| version.to_string());
            format!(
                "cannot find PostgreSQL {version}. Set DATABASE_URL or --postgres-bin, or install it:\n  \
                 Debian, Ubuntu:  sudo apt-get install postgresql\n  \
                 Fedora:          sudo dnf install postgresql-server\n  \
                 macOS:           brew install postgresql@17"
            )
        })?;
        // If `postgres` is a symbolic link, the other programs are in its target's directory.
        let mut bin_dir = matching_dir.join("postgres").canonicalize()?;
        bin_dir.pop();
        Ok(Self { bin_dir, unprivileged_user: find_unprivileged_user()? })
    }

    /// The command has its own process group, so that Ctrl-C reaches only holdfast, which then
    /// stops it. Its environment is cleared, so that it receives none of holdfast's secrets.
    pub fn build_command(&self, program: &str) -> Command {
        let mut command = Command::new(self.bin_dir.join(program));
        let search_paths =
            std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH");
        command.env_clear().envs(search_paths).env("LC_ALL", "C");
        command.current_dir("/").stdin(Stdio::null()).process_group(0);
        if let Some(user) = &self.unprivileged_user {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    /// Makes the user that runs the programs the owner of `dir`, and denies access to other users.
    pub fn restrict_to_postgres_user(&self, dir: &Path) -> std::io::Result<()> {
        fs::set_permissions(dir, Permissions::from_mode(0o700))?;
        let Some(user) = &self.unprivileged_user else { return Ok(()) };
        chown(dir, Some(user.uid.as_raw()), Some(user.gid.as_raw()))
    }
}

/// Returns the directories of the PATH, followed by the packages' directories, newest first.
fn list_default_bin_dirs() -> Vec<PathBuf> {
    let matches = PACKAGE_DIR_PATTERNS.iter().flat_map(|pattern| glob::glob(pattern)).flatten();
    let package_dirs = Vec::from_iter(matches.flatten());
    let path_variable = std::env::var_os("PATH").unwrap_or_default();
    std::env::split_paths(&path_variable).chain(package_dirs.into_iter().rev()).collect()
}

fn get_major_version(bin_dir: &Path) -> Option<u32> {
    let output = Command::new(bin_dir.join("postgres")).arg("--version").output().ok()?;
    let text = String::from_utf8(output.stdout).ok()?;
    text.split(|character: char| !character.is_ascii_digit()).find_map(|digits| digits.parse().ok())
}

/// Returns `None` if this process is not root.
fn find_unprivileged_user() -> anyhow::Result<Option<User>> {
    if !Uid::effective().is_root() {
        return Ok(None);
    }
    let user = ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?);
    user.map(Some)
        .context("PostgreSQL cannot run as root, and there is no user `postgres` or `nobody`")
}
