//! The database's disk fills up.

use std::{fs, path::Path, process::Command};

use super::fixture::DatabaseServer;
use crate::support::*;

const DISK_BYTES: usize = 32 << 20;

/// A tmpfs of `DISK_BYTES`, which is unmounted on drop.
struct TmpfsMount<'a> {
    path: &'a Path,
}

impl<'a> TmpfsMount<'a> {
    fn new(path: &'a Path) -> Self {
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={DISK_BYTES}"), "tmpfs"]).arg(path);
        assert!(mount.status().unwrap().success(), "{mount:?} failed");
        Self { path }
    }
}

impl Drop for TmpfsMount<'_> {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(self.path).status();
    }
}

#[tokio::test]
#[ignore = "needs permission to mount a tmpfs"]
async fn full_disk_fails_readiness_but_allows_refreshes() {
    let (server, directory) = (DatabaseServer::start(""), create_shared_temp_dir());
    let disk = TmpfsMount::new(directory.path());
    server.cluster.binaries.restrict_to_postgres_user(disk.path).unwrap();
    server.execute(&format!("CREATE TABLESPACE small LOCATION '{}'", disk.path.display())).await;
    server.execute("CREATE DATABASE locks TABLESPACE small").await;
    let instance = Instance::start(&server.cluster.url("postgres", "locks")).await;
    let client = instance.admin();
    client.acquire(0, "").await.expect_ok();
    client.get("/readyz").await.expect_ok();

    let filler_path = disk.path.join("filler");
    fs::write(&filler_path, vec![1; DISK_BYTES]).unwrap_err();
    client.get("/readyz").await.expect_error(503, "DATABASE_UNAVAILABLE");
    client.post_bulk("", 1..2000).await.expect_error(503, "DATABASE_UNAVAILABLE");
    wait_until("a refresh succeeds", async || client.refresh(0, "").await.status == 200).await;
    client.get("/readyz").await.expect_error(503, "DATABASE_UNAVAILABLE");
    assert!(instance.read_log().contains("disk is full"), "{}", instance.read_log());

    fs::remove_file(filler_path).unwrap();
    client.get("/readyz").await.expect_ok();
    client.post_bulk("", 1..2000).await.expect_ok();
}
