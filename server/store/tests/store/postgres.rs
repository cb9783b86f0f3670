//! What is particular to PostgreSQL.

use std::{
    io::{Read, Write},
    net::{TcpListener, TcpStream},
    ops::Deref,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::SeqCst},
    },
    thread,
};

use belfry_store::{Batch, Store, StoreError, postgres::PostgresStore};
use belfry_test_postgres::Postgres;
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};

use crate::{ALL, put};

/// A store, with the servers that it needs.
pub struct Served(
    PostgresStore,
    #[expect(dead_code, reason = "they stop when dropped")] Vec<Postgres>,
);

impl Served {
    pub fn directly() -> Self {
        let server = Postgres::start();
        Self(open(&server.url()).unwrap(), vec![server])
    }

    pub fn through_pgbouncer() -> Self {
        let server = Postgres::start();
        let pooler = server.pooler();
        Self(open(&pooler.url()).unwrap(), vec![pooler, server])
    }
}

impl Deref for Served {
    type Target = dyn Store;

    fn deref(&self) -> &dyn Store {
        &self.0
    }
}

fn open(url: &str) -> Result<PostgresStore, StoreError> {
    PostgresStore::open(&url.parse().unwrap())
}

#[track_caller]
fn assert_mistake(url: &str, part: &str) {
    let error = open(url).err().expect("a refusal");
    let is_mistake = matches!(error, StoreError::Database { is_mistake: true, .. });
    assert!(is_mistake && error.to_string().contains(part), "{error:?}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn nodes_that_start_together_make_one_schema_and_a_newer_one_is_refused() {
    let server = Postgres::start();
    let pooler = server.pooler();
    for url in [server.url(), format!("{}?schema=pooled", pooler.url())] {
        let acquire = || open(&url).unwrap().acquire("n").unwrap();
        thread::scope(|scope| (0..6).for_each(|_| drop(scope.spawn(acquire))));
    }
    server.sql("UPDATE belfry.deployment SET format = 99");
    assert_mistake(&server.url(), "format 99");
    assert_eq!(server.sql("SELECT format FROM belfry.deployment"), "99");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_user_needs_only_a_schema_and_what_it_lacks_is_named() {
    let server = Postgres::start();
    server.sql("CREATE USER app PASSWORD 'p@ss'; CREATE SCHEMA given AUTHORIZATION app");
    server.write("data/pg_hba.conf", "host all app all scram-sha-256\nhost all all all trust");
    server.set("work_mem", "5MB");
    let url = |rest: &str| format!("postgres://app:p%40ss@{}/{rest}", server.address);
    open(&url("postgres?schema=given")).unwrap().acquire("n").unwrap();
    assert_mistake(&url("postgres"), "permission denied");
    assert_mistake(&url("missing"), "does not exist");
    assert_mistake(&url("postgres").replace("ss@", "@"), "password authentication failed");
    server.sql("ALTER USER app SET default_transaction_isolation = 'serializable'");
    assert_mistake(&url("postgres?schema=given"), "read committed");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn each_sslmode_checks_what_it_says() {
    let (server, folder) = (Postgres::start(), tempfile::tempdir().unwrap());
    let file = |name: &str, text: String| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).display().to_string()
    };
    let [ours, other] = ["ours", "other"].map(|name| {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
    });
    let (ca, other_ca) = (file("ca", ours.pem()), file("other", other.pem()));
    let (key, params) = (KeyPair::generate().unwrap(), CertificateParams::new(["db".into()]));
    let certificate = params.unwrap().signed_by(&key, &ours).unwrap().pem();
    let url = |options: &str| format!("{}?{options}", server.url());
    assert!(open(&url("sslmode=require")).is_err());

    server.write("data/server.crt", &certificate);
    server.write("data/server.key", &key.serialize_pem());
    server.write("data/root.crt", &ours.pem());
    let rules = "hostssl all app all trust clientcert=verify-ca\nhostssl all postgres all trust";
    server.sql("CREATE USER app SUPERUSER");
    server.set("ssl_ca_file", "root.crt");
    server.set("ssl", "on");
    server.write("data/pg_hba.conf", rules);
    server.set("work_mem", "5MB");

    let (host, port) = (server.address.ip(), server.address.port());
    let by_name =
        |options| format!("postgres://postgres@db:{port}/postgres?hostaddr={host}&{options}");
    let identity =
        format!("sslcert={}&sslkey={}", file("crt", certificate), file("key", key.serialize_pem()));
    let as_app = |options| url(options).replace("postgres@", "app@");
    for good in [
        url(""),
        url("sslmode=require"),
        url(&format!("sslmode=verify-ca&sslrootcert={ca}")),
        by_name(format!("sslmode=verify-full&sslrootcert={ca}")),
        as_app(&identity),
    ] {
        open(&good).unwrap();
    }
    assert_mistake(&url("sslmode=disable"), "no encryption");
    assert_mistake(&url(&format!("sslmode=require&sslrootcert={other_ca}")), "UnknownIssuer");
    assert_mistake(&url(&format!("sslmode=verify-full&sslrootcert={ca}")), "not valid for name");
    assert_mistake(&by_name("sslmode=verify-full".into()), "UnknownIssuer");
    assert_mistake(&url("sslrootcert=missing.pem"), "missing.pem");
    assert_mistake(&as_app(""), "certificate");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn commits_wait_for_the_standby_whatever_the_default_and_a_cancelled_wait_is_a_failure() {
    let server = Postgres::start();
    server.set("synchronous_commit", "off");
    let store = open(&server.url()).unwrap();
    let epoch = store.acquire("n").unwrap();
    server.set("synchronous_standby_names", "absent");
    // An empty commit is how an owner learns that it still is one.
    for batch in [put(b"key", b"value"), Batch::default()] {
        thread::scope(|scope| {
            let commit = scope.spawn(|| store.commit("n", epoch, batch));
            let waiting = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
            server.await_sql(&format!("SELECT pg_cancel_backend(pid) {waiting}"), "t");
            assert!(matches!(commit.join().unwrap(), Err(StoreError::Database { .. })));
        });
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn it_finds_the_primary_and_no_epoch_outlives_its_server() {
    let mut primary = Postgres::start();
    let standby = primary.standby();
    let url = format!("postgres://postgres@{},{}/postgres", standby.address, primary.address);
    let store = open(&url).unwrap();
    let epoch = store.acquire("n").unwrap();
    store.commit("n", epoch, put(b"kept", b"")).unwrap();
    standby.await_sql("SELECT count(*) FROM belfry.entries", "1");
    primary.stop();
    standby.promote();

    store.disconnect();
    assert!(store.get("n", b"kept").is_err() && store.scan("n", ALL, 1).is_err());
    assert!(matches!(store.commit("n", epoch, put(b"late", b"")), Err(StoreError::Deposed)));
    assert!(store.acquire("n").unwrap() > epoch);
    assert_eq!(store.keys("n", ALL, 9).unwrap(), [b"kept"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_writer_that_stops_in_mid_message_does_not_block_a_takeover() {
    const SYNC: &[u8] = b"S\0\0\0\x04";
    let server = Postgres::start();
    let (proxy, holds_back) =
        (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(AtomicBool::new(false)));
    let url = format!("postgres://postgres@{}/postgres", proxy.local_addr().unwrap());
    let (target, is_holding) = (server.address, holds_back.clone());
    thread::spawn(move || {
        let (mut near, mut far) = (proxy.accept().unwrap().0, TcpStream::connect(target).unwrap());
        let (mut from, mut to) = (far.try_clone().unwrap(), near.try_clone().unwrap());
        thread::spawn(move || {
            std::io::copy(&mut from, &mut to).map(|_| to.shutdown(std::net::Shutdown::Both))
        });
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = near.read(&mut buffer) {
            let held = buffer[..length].strip_suffix(SYNC).filter(|_| is_holding.load(SeqCst));
            far.write_all(held.unwrap_or(&buffer[..length])).unwrap();
        }
    });

    let (frozen, next) = (open(&url).unwrap(), open(&server.url()).unwrap());
    let epoch = frozen.acquire("n").unwrap();
    holds_back.store(true, SeqCst);
    thread::scope(|scope| {
        let commit = scope.spawn(|| frozen.commit("n", epoch, put(b"key", b"")));
        server
            .await_sql("SELECT count(*) FROM pg_stat_activity WHERE backend_xid IS NOT NULL", "1");
        assert!(next.acquire("n").is_err());
        next.acquire("n").unwrap();
        assert!(commit.join().unwrap().is_err());
    });
    assert_eq!(next.get("n", b"key").unwrap(), None);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_snapshot_stands_still_and_connections_are_bounded() {
    let server = Postgres::start();
    let store = open(&format!("{}?connection_limit=3", server.url())).unwrap();
    let epoch = store.acquire("n").unwrap();
    let commit = |key| store.commit("n", epoch, put(&[key], b"")).unwrap();
    thread::scope(|scope| (0..40).for_each(|key| drop(scope.spawn(move || commit(key)))));
    let ours = "SELECT count(*) <= 2 FROM pg_stat_activity WHERE application_name = 'belfry'";
    assert_eq!(server.sql(ours), "t");

    let mut snapshot = store.snapshot().unwrap();
    assert_eq!(snapshot.scan("n", ALL, usize::MAX).unwrap().len(), 40);
    commit(40);
    assert_eq!(snapshot.scan("n", ALL, usize::MAX).unwrap().len(), 40);
}
