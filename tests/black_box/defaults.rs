//! What a server refuses to do, and keeps to itself, without being asked.

use std::{
    fs::{self, Permissions},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
};

use belfry_client::proto::token::Role;

use crate::harness::*;

fn serve(folder: &Folder, options: &str, token: Option<&str>) -> Process {
    let mut command = folder.command(BELFRY);
    command.arg("serve").args(options.split(' '));
    Process::start(command.envs(token.map(|token| ("BELFRY_TOKEN", token))))
}

#[tokio::test]
async fn beyond_loopback_it_needs_a_token_and_tls_and_is_refused_before_anything_is_stored() {
    let folder = Folder::new();
    for listen in
        ["--listen 0.0.0.0:0", "--listen [::]:0", "--listen 127.0.0.1:0 --http-listen 0.0.0.0:0"]
    {
        for (more, token, expected) in [
            ("", None, "without TLS"),
            ("", Some(ADMIN), "without TLS"),
            (" --behind-tls-proxy", None, "without a token"),
            (" --tls-cert c --tls-key k", None, "without a token"),
        ] {
            let refused = serve(&folder, &format!("{listen}{more}"), token).finish().await;
            assert_has(&refused.failure(1), expected);
        }
    }
    let proxied = serve(&folder, "--listen 127.0.0.1:0 --behind-tls-proxy", None).finish().await;
    assert_has(&proxied.failure(1), "without a token");
    assert!(!folder.path("belfry-data").exists());

    fs::create_dir(folder.path("belfry-data")).unwrap();
    let refused = serve(&folder, "--listen 0.0.0.0:0 --behind-tls-proxy", None).finish().await;
    assert_has(&refused.failure(1), "without a token");
}

#[tokio::test]
async fn a_weak_admin_token_is_refused_and_not_shown() {
    let folder = Folder::new();
    for token in ["", " ", "default_token", "several words that are long enough"] {
        let refusal = serve(&folder, "--listen 127.0.0.1:0", Some(token)).finish().await.failure(2);
        assert_has(&refusal, "BELFRY_TOKEN: expected a token");
        assert!(token.trim().is_empty() || !refusal.contains(token));
    }
    folder.write("empty", "\n");
    for file in ["empty", "missing"] {
        let options = format!("--listen 127.0.0.1:0 --token-file {file}");
        assert_has(&serve(&folder, &options, Some(ADMIN)).finish().await.failure(2), file);
    }
}

#[tokio::test]
async fn on_a_public_address_no_token_and_a_wrong_one_are_denied() {
    let folder = Folder::new();
    folder.write("token", &format!("{ADMIN}\r\n"));
    let mut server =
        serve(&folder, "--listen 0.0.0.0:0 --behind-tls-proxy --token-file token", None);
    let line = server.await_line("listening on http://0.0.0.0:").await;
    let client = Client::new(format!("127.0.0.1:{}", line.rsplit(':').next().unwrap())).unwrap();
    for stranger in [client.clone(), client.clone().with_token(&ADMIN[1..]).unwrap()] {
        let refused = stranger.enqueue(NewRun::new("h")).await;
        assert!(matches!(refused, Err(Error::Unauthenticated(_))), "{refused:?}");
    }
    client.with_token(ADMIN).unwrap().enqueue(NewRun::new("h")).await.unwrap();
}

#[tokio::test]
async fn a_token_goes_in_clear_text_only_to_loopback_unless_that_is_meant() {
    let folder = Folder::new();
    let mut server = serve(&folder, "--listen 127.0.0.1:0", Some(ADMIN));
    let line = server.await_line("listening on").await;
    // This is 127.0.0.1 to the resolver, and to the client a name that could be anywhere.
    let address = format!("127.1:{}", line.rsplit(':').next().unwrap());
    let list = async |more: &[&str]| {
        let mut command = folder.command(BELFRY);
        command.env("BELFRY_TOKEN", ADMIN).args(["job", "list", "--server", &address]);
        Process::run(command.args(more)).await
    };
    assert_has(&list(&[]).await.failure(2), "in clear text");
    list(&["--allow-plaintext"]).await.success();
}

#[tokio::test]
async fn a_server_that_has_had_a_token_never_falls_open() {
    let mut server = Server::locked().await;
    server.process.terminate().await;
    let options = format!("{} --listen {}", server.folder.store(), server.address);
    let bare = serve(&server.folder, &options, None).finish().await;
    assert_has(&bare.failure(1), "Set BELFRY_TOKEN");

    server.revive().await;
    let last = server.token("last", Role::Admin, &[]).await;
    server.process.terminate().await;
    server.process = serve(&server.folder, &options, None);
    server.process.await_line("listening on").await;
    server.belfry_with(ADMIN, "job list").await.failure(5);
    server.belfry_with(&last, "token revoke last").await.success();
    server.belfry_with(&last, "job list").await.failure(5);
    assert_has(&server.belfry("job list").await.failure(5), "needs a token");
}

#[tokio::test]
async fn the_first_token_is_an_admins_and_shuts_out_all_others_but_ups_own_worker() {
    let server = Server::up("jobs:\n- name: job\n  command: 'true'\n").await;
    let stranger = server.raw_worker(1).await;
    let refused = server.belfry("token create first --role worker").await.failure(1);
    assert_has(&refused, "the first must be an admin's");
    server.belfry("job run job --wait").await.success();

    let secret = server.belfry("token create first --role admin --all-namespaces").await.success();
    assert_eq!(stranger.end().await.code(), Code::Unauthenticated);
    server.belfry("job run job --wait").await.failure(5);
    server.belfry_with(&secret, "job run job --wait").await.success();
}

#[tokio::test]
async fn neither_a_command_nor_its_supervisor_gets_the_workers_credentials() {
    let jobs = "jobs:\n- name: job\n  command: env; tr '\\0' '\\n' < /proc/$PPID/environ\n\
                - name: own\n  command: echo $BELFRY_TOKEN_FILE\n  env: {BELFRY_TOKEN_FILE: its-own}\n";
    let folder = Folder::new();
    folder.write("jobs.yaml", jobs);
    let server = Server::launch_locked(folder, &["up", "jobs.yaml"]).await;
    let team = server.namespace("team").await;
    server.belfry_with(ADMIN, "apply jobs.yaml -n team").await.success();
    server.folder.write("token", ADMIN);
    let mut worker = server.command(BELFRY);
    worker.env("BELFRY_TOKEN", ADMIN).env("BELFRY_TOKEN_FILE", "token");
    let _worker = Process::start(worker.args(["worker", "jobs.yaml", "-n", "team"]));

    for (client, namespace) in [(&server.client, "default"), (&team, "team")] {
        let log = async |job| {
            let id = client.run_job(job).await.unwrap().id;
            let lines = client.run_log(id, true).map_ok(|line| line.text + "\n");
            in_time("the log", lines.try_collect::<String>()).await.unwrap()
        };
        let seen = log("job").await;
        assert_eq!(seen.lines().filter(|line| *line == "TZ=UTC").count(), 2, "{seen}");
        assert_has(&seen, &format!("BELFRY_NAMESPACE={namespace}\n"));
        assert!(!seen.contains(ADMIN) && !seen.contains("BELFRY_TOKEN"), "{seen}");
        assert_eq!(log("own").await, "its-own\n");
    }
}

/// `path` and all that is under it, if anyone but the owner has access.
fn exposed(path: &Path) -> Vec<PathBuf> {
    let within = fs::read_dir(path).into_iter().flatten();
    let own = (fs::metadata(path).unwrap().permissions().mode() & 0o077 != 0).then(|| path.into());
    own.into_iter().chain(within.flat_map(|entry| exposed(&entry.unwrap().path()))).collect()
}

#[tokio::test]
async fn the_data_is_its_owners_alone_whatever_the_umask_and_the_folder() {
    let folder = Folder::new();
    let job = "{name: job, command: umask >> log; sleep 600, triggers: [{every: 1h}]}";
    folder.write("jobs.yaml", &format!("jobs: [{job}]"));
    for name in ["existing", "shared"] {
        fs::create_dir(folder.path(name)).unwrap();
        fs::set_permissions(folder.path(name), Permissions::from_mode(0o777)).unwrap();
    }
    folder.write("shared/notes", "someone else's");
    let before = exposed(&folder.path("shared"));

    let cases = [("new", Vec::new()), ("existing", Vec::new()), ("shared", before)];
    for (count, (name, expected)) in (1..).zip(cases) {
        let script = format!(
            "umask 0; exec \"$0\" up jobs.yaml --listen 127.0.0.1:0 --grace 0s --data-dir {name}"
        );
        let mut up = Process::start(folder.command("sh").args(["-c", &script, BELFRY]));
        assert_eq!(folder.await_lines("log", count).await[count - 1], "0000");
        assert_eq!(exposed(&folder.path(name)), expected);
        up.terminate().await;
    }
}

#[tokio::test]
async fn the_manuals_commands_set_up_a_team() {
    let manual = fs::read_to_string(repository_file("docs/access.md")).unwrap();
    let script = manual.split("```sh").nth(2).unwrap().split("```").next().unwrap();
    let server = Server::locked().await;
    server.folder.write("jobs.yaml", "jobs: [{name: job, command: 'true'}]");
    let script =
        script.replace("belfry worker", "exec belfry worker").replace("belfry ", "\"$0\" ");
    let mut shell = server.command("sh");
    let mut worker =
        Process::start(shell.env("BELFRY_TOKEN", ADMIN).args(["-ec", &script, BELFRY]));
    worker.await_line("Working for").await;
    server.belfry("job run job --wait -n billing --token-file deploy.token").await.success();
}

#[tokio::test]
async fn a_command_of_the_workers_own_user_cannot_read_the_token_from_the_worker() {
    let server = Server::locked().await;
    let command = "worker=$(cut -d ' ' -f 4 /proc/$PPID/stat); cat /proc/$worker/environ";
    server.folder.write("jobs.yaml", &format!("jobs:\n- name: job\n  command: {command}\n"));
    server.belfry_with(ADMIN, "apply jobs.yaml").await.success();
    // Root may read anything, so the worker is then someone else, with a program that it can reach.
    let program = server.folder.path("belfry");
    fs::hard_link(BELFRY, &program).or_else(|_| fs::copy(BELFRY, &program).map(drop)).unwrap();
    fs::set_permissions(server.folder.path(""), Permissions::from_mode(0o777)).unwrap();
    let mut worker = server.command("sh");
    // Another test's child may have the copy open for a moment.
    worker.args(["-c", "until ./belfry -V; do sleep 0.1; done; exec ./belfry worker jobs.yaml"]);
    if rustix::process::geteuid().is_root() {
        worker.uid(65534).gid(65534);
    }
    let _worker = Process::start(worker.env("BELFRY_TOKEN", ADMIN));
    let id = server.run_job("job").await;
    assert_has(&server.await_state(&id, State::Failed).await.error, "Permission denied");
}

#[tokio::test]
async fn a_rust_program_takes_its_token_and_namespace_from_the_environment() {
    let server = Server::locked().await;
    let team = server.namespace("team").await;
    server.folder.write("token", &server.token("app", Role::Admin, &["team"]).await);
    let mut program = server.command(example("token_refresher"));
    program.args(["1", "3"]).env("BELFRY_NAMESPACE", "team");
    assert_ne!(Process::run(&mut program).await.code, Some(0));
    program.env("BELFRY_TOKEN", format!("{ADMIN}-outdated")).env("BELFRY_TOKEN_FILE", "token");
    let _program = Process::start(&mut program);
    until("its job", async || team.get_job("token").await.is_ok()).await;
}
