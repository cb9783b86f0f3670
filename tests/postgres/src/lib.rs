//! A PostgreSQL server or a PgBouncer of a test's own, from the programs on `PATH`. Each has a
//! loopback address to itself, so that nothing takes its port while it is down.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, TcpListener},
    os::unix::{
        fs::{PermissionsExt, chown},
        process::CommandExt,
    },
    path::PathBuf,
    process::{Child, Command, Output},
    sync::atomic::{AtomicU32, Ordering},
    thread,
    time::{Duration, Instant},
};

use rustix::process::{Pid, Signal, geteuid, kill_process};
use tempfile::TempDir;

/// The variable with the URL of a server that tests share, if they are to use one in place of sled.
pub const SHARED_URL: &str = "BELFRY_TEST_POSTGRES";
/// PostgreSQL refuses to run as root.
const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(60);

/// Stopped, and its data removed, when dropped.
pub struct Postgres {
    /// Where it listens.
    pub address: SocketAddr,
    process: Option<Child>,
    stop_signal: Signal,
    folder: TempDir,
}

impl Postgres {
    /// An empty one, whose superuser `postgres` needs no password.
    pub fn start() -> Self {
        let mut server = Self::unstarted();
        let options = ["--username=postgres", "--auth=trust", "--locale=C", "--encoding=UTF8"];
        succeed(server.command("initdb").args(options).args(["--no-sync", "data"]));
        server.revive();
        server
    }

    fn unstarted() -> Self {
        static SERVERS: AtomicU32 = AtomicU32::new(0);
        let (run, server) =
            (1 + std::process::id() % 16_000, SERVERS.fetch_add(1, Ordering::Relaxed));
        let host = Ipv4Addr::from(127 << 24 | run << 10 | (1022 - server % 512));
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap();
        let server = Self {
            address,
            process: None,
            stop_signal: Signal::QUIT,
            folder: tempfile::tempdir().unwrap(),
        };
        server.give_away("");
        server
    }

    /// A copy that follows this one, under the name `standby`.
    pub fn standby(&self) -> Self {
        let mut copy = Self::unstarted();
        let source = format!("--dbname={}?application_name=standby", self.url());
        let options = ["--pgdata=data", "--write-recovery-conf", "--checkpoint=fast", "--no-sync"];
        succeed(copy.command("pg_basebackup").arg(source).args(options));
        copy.revive();
        self.await_sql("SELECT state FROM pg_stat_replication", "streaming");
        copy
    }

    /// A PgBouncer in front of this one, which passes two connections among all transactions.
    pub fn pooler(&self) -> Self {
        let mut pooler = Self::unstarted();
        pooler.stop_signal = Signal::KILL;
        let (from, to) = (pooler.address, self.address);
        pooler.write("users", "\"postgres\" \"\"\n");
        let settings = format!(
            "[databases]\n* = host={} port={}\n[pgbouncer]\nlisten_addr = {}\nlisten_port = {}\n\
             unix_socket_dir =\nauth_type = trust\nauth_file = users\npool_mode = transaction\n\
             default_pool_size = 2\nserver_round_robin = 1\n",
            to.ip(),
            to.port(),
            from.ip(),
            from.port()
        );
        pooler.write("pgbouncer.ini", &settings);
        pooler.launch(|pooler| {
            let mut command = pooler.command("pgbouncer");
            command.arg("pgbouncer.ini");
            command
        });
        pooler
    }

    /// For its superuser and the database `postgres`.
    pub fn url(&self) -> String {
        format!("postgres://postgres@{}/postgres", self.address)
    }

    /// Starts it again, after [`stop`](Self::stop).
    pub fn revive(&mut self) {
        self.launch(|server| {
            let mut command = server.command("postgres");
            command.args(["-D", "data", "-k", "", "-h", &server.address.ip().to_string()]);
            command.args(["-p", &server.address.port().to_string()]);
            command
        });
    }

    fn launch(&mut self, command: impl FnOnce(&Self) -> Command) {
        let log = File::options().create(true).append(true).open(self.path("log")).unwrap();
        self.process = Some(command(self).stderr(log).spawn().unwrap());
        self.await_sql("SELECT 1", "1");
    }

    /// Like a crash, which also frees its shared memory.
    pub fn stop(&mut self) {
        if let Some(mut process) = self.process.take() {
            kill_process(Pid::from_child(&process), self.stop_signal).unwrap();
            process.wait().unwrap();
        }
    }

    /// Makes a standby the primary.
    pub fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t");
    }

    /// Changes a setting, and waits for new sessions to have it.
    pub fn set(&self, name: &str, value: &str) {
        self.sql(&format!("ALTER SYSTEM SET {name} = '{value}'"));
        self.sql("SELECT pg_reload_conf()");
        self.await_sql(&format!("SHOW {name}"), value);
    }

    /// Writes a file that only it can read. Its data is under `data`.
    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o600)).unwrap();
        self.give_away(name);
        self.path(name)
    }

    /// What `psql` prints for a script, which must succeed.
    pub fn sql(&self, script: &str) -> String {
        String::from_utf8(succeed(&mut self.psql(script)).stdout).unwrap().trim().into()
    }

    /// Waits for a query to have this answer.
    pub fn await_sql(&self, query: &str, answer: &str) {
        let began = Instant::now();
        while self.psql(query).output().unwrap().stdout.trim_ascii() != answer.as_bytes() {
            assert!(began.elapsed() < PATIENCE, "`{query}` never gave {answer}");
            thread::sleep(Duration::from_millis(50));
        }
    }

    /// The command that runs a script.
    pub fn psql(&self, script: &str) -> Command {
        let mut command = self.command("psql");
        command.args(["--no-psqlrc", "--no-password", "--quiet", "--tuples-only", "--no-align"]);
        command.arg("--set=ON_ERROR_STOP=1");
        command.arg(self.url()).args(["--command", script]);
        command
    }

    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .current_dir(&self.folder);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn give_away(&self, name: &str) {
        if geteuid().is_root() {
            chown(self.path(name), Some(NOBODY), Some(NOBODY)).unwrap();
        }
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.stop();
        if thread::panicking() {
            let log = fs::read_to_string(self.path("log")).unwrap_or_default();
            let last: Vec<_> = log.lines().rev().take(30).collect();
            println!("--- the log at {}, last line first\n{}", self.address, last.join("\n"));
        }
    }
}

fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    output
}
