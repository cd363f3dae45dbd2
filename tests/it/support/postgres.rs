//! Temporary PostgreSQL servers and databases, run from the binaries that the service would use.

use std::{
    fs::Permissions,
    net::TcpListener,
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::{
        LazyLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use holdfast::embedded::Binaries;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tempfile::TempDir;

/// Creates a temporary directory that PostgreSQL's user can enter when the tests run as root.
pub fn create_shared_temp_dir() -> TempDir {
    let mut builder = tempfile::Builder::new();
    builder.prefix("holdfast-test-").permissions(Permissions::from_mode(0o755));
    builder.tempdir_in("/tmp").unwrap()
}

pub fn find_free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// A server on loopback. Its superuser is `postgres`, and no role needs a password.
pub struct Cluster {
    pub port: u16,
    pub binaries: Binaries,
    directory: PathBuf,
    /// A shell that stops the server and deletes its files when its stdin closes, so that this also
    /// happens if the test process is killed.
    cleanup_process: Child,
}

impl Cluster {
    /// Runs `initdb` but does not start the server, so that a test can first change its files.
    pub fn create() -> Self {
        let cluster = Self::new_uninitialized();
        let options = ["--no-sync", "--auth=trust", "--encoding=UTF8", "--username=postgres"];
        cluster.run_program("initdb", &options);
        cluster
    }

    /// Allocates a directory and a port, and leaves the data directory uninitialized.
    pub fn new_uninitialized() -> Self {
        let configured_directory = std::env::var_os("HOLDFAST_POSTGRES_BIN").map(PathBuf::from);
        let binaries = Binaries::find(configured_directory.as_deref(), None).unwrap();
        let directory = create_shared_temp_dir().keep();
        binaries.restrict_to_postgres_user(&directory).unwrap();
        let script = r#"cat; for file in "$0"/data/*.pid; do kill -QUIT "$(head -1 "$file")"; done; sleep 0.3; rm -rf "$0""#;
        let mut cleanup_process = Command::new("sh");
        cleanup_process.args(["-c", script]).arg(&directory).process_group(0);
        cleanup_process.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Self {
            port: find_free_port(),
            binaries,
            directory,
            cleanup_process: cleanup_process.spawn().unwrap(),
        }
    }

    pub fn data_directory(&self) -> PathBuf {
        self.directory.join("data")
    }

    /// Runs one of PostgreSQL's programs on this cluster's data.
    pub fn run_program(&self, program: &str, args: &[&str]) {
        let mut command = self.binaries.build_command(program);
        let output = command.arg("-D").arg(self.data_directory()).args(args).output().unwrap();
        let log = std::fs::read_to_string(self.log_file()).unwrap_or_default();
        assert!(output.status.success(), "{program} failed: {output:?}\n{log}");
    }

    /// Starts the server. `settings` are its options, such as `-c fsync=off`.
    pub fn start(&self, settings: &str) {
        let options = format!("-h 127.0.0.1 -p {} -k '' {settings}", self.port);
        let log = self.log_file();
        self.run_program(
            "pg_ctl",
            &["start", "--wait", "-l", log.to_str().unwrap(), "-o", &options],
        );
    }

    pub fn url(&self, role: &str, database: &str) -> String {
        format!("postgres://{role}@127.0.0.1:{}/{database}", self.port)
    }

    fn log_file(&self) -> PathBuf {
        self.directory.join("postgres.log")
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.cleanup_process.wait().unwrap();
    }
}

/// The server of every test that does not stop or reconfigure its server.
static SHARED_CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    let cluster = Cluster::create();
    cluster.start("-c fsync=off -c max_connections=1000");
    cluster
});

static POOLER_PORT: LazyLock<Option<u16>> = LazyLock::new(|| {
    std::env::var_os("HOLDFAST_TEST_POOLED").map(|_| super::start_pooler(&SHARED_CLUSTER))
});

/// An empty database on the shared server, owned by an ordinary role of the same name.
pub struct TestDatabase {
    pub name: String,
}

impl TestDatabase {
    pub async fn new() -> Self {
        static DATABASE_COUNT: AtomicUsize = AtomicUsize::new(0);
        let name = format!("test_{}", DATABASE_COUNT.fetch_add(1, Relaxed));
        let mut superuser =
            PgConnection::connect(&SHARED_CLUSTER.url("postgres", "postgres")).await.unwrap();
        for sql in
            [format!("CREATE ROLE {name} LOGIN"), format!("CREATE DATABASE {name} OWNER {name}")]
        {
            sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut superuser).await.unwrap();
        }
        Self { name }
    }

    /// Returns the URL for an instance. It goes through PgBouncer if `HOLDFAST_TEST_POOLED` is set.
    pub fn url(&self) -> String {
        format!(
            "postgres://{0}@127.0.0.1:{1}/{0}",
            self.name,
            POOLER_PORT.unwrap_or(SHARED_CLUSTER.port)
        )
    }

    /// Connects directly to the server, as the database's owner.
    pub async fn connect(&self) -> PgConnection {
        self.connect_as(&self.name).await
    }

    pub async fn connect_as(&self, role: &str) -> PgConnection {
        PgConnection::connect(&SHARED_CLUSTER.url(role, &self.name)).await.unwrap()
    }

    /// Runs statements as the superuser.
    pub async fn execute(&self, sql: &str) {
        let mut superuser = self.connect_as("postgres").await;
        sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut superuser).await.unwrap();
    }

    /// Runs a query that returns one `bigint`, as the superuser.
    pub async fn query_i64(&self, sql: &str) -> i64 {
        let mut superuser = self.connect_as("postgres").await;
        sqlx::query_scalar(AssertSqlSafe(sql)).fetch_one(&mut superuser).await.unwrap()
    }
}
