//! Real version managers, set up in the user's home, choose and install tools for a child in every sandbox.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::{Output, Project};
use crate::{tool, use_tools};

const WASM: &str = "wasm32-unknown-unknown";

fn write_script(project: &Project, path: &str, text: &str) {
    let script = project.write(path, format!("#!/bin/sh\n{text}\n"));
    fs::set_permissions(script, PermissionsExt::from_mode(0o755)).unwrap();
}

#[track_caller]
fn as_the_user(project: &Project, script: &str) -> String {
    Output::of(project.command("sh").args(["-ec", script])).exits(0).stdout
}

fn put_first_on_path(project: &mut Project, in_home: &str) {
    project.set_env("PATH", format!("{}/{in_home}:{}", project.env["HOME"], project.env["PATH"]));
}

/// Runs a command as a node in each sandbox, and checks what it prints and that the user's home is as it was.
#[track_caller]
fn prints_in_every_sandbox(project: &mut Project, command: &str, expected: &str) {
    let list_home = "find ~ -path ~/.local/state -prune -o -path ~/.cache -prune -o ! -type d -printf '%p %s %T@\n'";
    let before = as_the_user(project, list_home);
    project.set_env("PATH", format!("{}:{}", project.env["PATH"], tool("conda/bin").display()));
    project.set_env("PARAPH_LANDLOCK_ABI", 7);
    for backend in ["landlock", "bubblewrap"] {
        project.policy(&format!("sandbox: {{backend: {backend}}}"), &[]);
        let run = project.run(&[&format!("id: look, command: {}", Value::from(command))], &[], 0);
        assert_eq!(run.output("look"), expected, "{backend}");
    }
    assert_eq!(as_the_user(project, list_home), before);
}

/// Gives the user mise, with a plugin for `greeter`, whose versions 1 and 2 are installed and 1 is the global one.
fn with_mise() -> Project {
    let mut project = Project::new();
    use_tools(&mut project, &["managers/bin"]);
    let plugin = "../home/.local/share/mise/plugins/greeter/bin";
    write_script(&project, &format!("{plugin}/list-all"), "echo 1.0.0 2.0.0 3.0.0");
    let install = r#"mkdir -p "$ASDF_INSTALL_PATH/bin"; cd "$ASDF_INSTALL_PATH/bin"
        printf '#!/bin/sh\necho greeter %s $GREETING\n' "$ASDF_INSTALL_VERSION" > greeter; chmod +x greeter"#;
    write_script(&project, &format!("{plugin}/install"), install);
    as_the_user(
        &project,
        "mise install greeter@2.0.0; mise use --global greeter@1; mise set --global GREETING=hunter2",
    );
    put_first_on_path(&mut project, ".local/share/mise/shims");
    project
}

#[test]
fn mise_takes_the_global_version_and_falls_back_on_the_systems_program() {
    let mut project = with_mise();
    prints_in_every_sandbox(&mut project, "greeter", "greeter 1.0.0\n");

    fs::remove_file(project.root.join("home/.config/mise/config.toml")).unwrap();
    write_script(&project, "../system/bin/greeter", "echo the system");
    project.set_env("PATH", format!("{}:{}/system/bin", project.env["PATH"], project.root.display()));
    prints_in_every_sandbox(&mut project, "greeter", "the system\n");
}

#[test]
fn mise_trusts_the_worktree_and_installs_what_the_user_lacks() {
    let mut project = with_mise();
    project.commit(&[("mise.toml", "[tools]\ngreeter = '2'\n[env]\nGREETING = 'hello'\n")]);
    prints_in_every_sandbox(&mut project, "greeter", "greeter 2.0.0 hello\n");

    project.commit(&[("mise.toml", "[tools]\ngreeter = '3'\n[tasks]\ngreet = 'greeter'\n")]);
    prints_in_every_sandbox(
        &mut project,
        "mise install >&2 && greeter && mise run greet",
        &"greeter 3.0.0\n".repeat(2),
    );
}

#[test]
fn fnm_gives_the_default_version_and_switches_to_the_projects() {
    let mut project = Project::new();
    use_tools(&mut project, &["managers/bin"]);
    for version in ["v20.0.0", "v22.0.0"] {
        let node = format!("../home/.local/share/fnm/node-versions/{version}/installation/bin/node");
        write_script(&project, &node, &format!("echo {version}"));
    }
    let path = as_the_user(&project, r#"fnm default 20; eval "$(fnm env --shell bash)"; echo $PATH"#);
    project.set_env("PATH", path.trim());
    project.commit(&[(".node-version", "22\n")]);

    let command = r#"node; eval "$(fnm env --shell bash)"; node; fnm use >&2; node"#;
    prints_in_every_sandbox(&mut project, command, "v20.0.0\nv20.0.0\nv22.0.0\n");
}

#[test]
fn rbenv_takes_the_global_version_or_the_projects() {
    let mut project = Project::new();
    use_tools(&mut project, &["rbenv/usr/bin"]);
    for version in ["3.3.0", "3.4.0"] {
        write_script(&project, &format!("../home/.rbenv/versions/{version}/bin/ruby"), &format!("echo {version}"));
    }
    as_the_user(&project, "rbenv global 3.3.0; rbenv rehash");
    put_first_on_path(&mut project, ".rbenv/shims");
    project.commit(&[("newer/.ruby-version", "3.4.0\n")]);

    prints_in_every_sandbox(&mut project, "ruby; cd newer; ruby", "3.3.0\n3.4.0\n");
}

#[test]
fn a_jvm_uses_the_childs_own_directories_and_announces_no_options() {
    let mut project = Project::new();
    use_tools(&mut project, &["java/bin"]);
    let source = r#"public class Home {
    public static void main(String[] arguments) throws Exception {
        java.io.File.createTempFile("shop", "");
        System.out.println(System.getProperty("user.home").equals(System.getenv("HOME")));
    }
}
"#;
    project.commit(&[("Home.java", source)]);

    prints_in_every_sandbox(&mut project, "java Home.java 2>&1", "true\n");
}

/// Serves the files of a directory on loopback, and returns the address.
fn serve(directory: PathBuf) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    listener.set_nonblocking(true).unwrap();
    let send_file = async move |uri: http::Uri| {
        fs::read(directory.join(uri.path().trim_start_matches('/'))).map_err(|_| http::StatusCode::NOT_FOUND)
    };
    std::thread::spawn(|| {
        tokio::runtime::Runtime::new().unwrap().block_on(async {
            let listener = tokio::net::TcpListener::from_std(listener).unwrap();
            axum::serve(listener, axum::Router::new().fallback(send_file)).await.unwrap();
        })
    });
    address
}

fn sha256(file: &Path) -> String {
    hex::encode(Sha256::digest(fs::read(file).unwrap()))
}

/// Publishes a Rust release in rustup's format, in which each program only prints its name and its version.
fn publish_rust(project: &Project, server: &str, version: &str) {
    let host = format!("{}-unknown-linux-gnu", std::env::consts::ARCH);
    let parts = [
        ("rustc", &*host, "components", "bin/rustc"),
        ("cargo", &host, "components", "bin/cargo"),
        ("rustfmt", &host, "extensions", "bin/rustfmt"),
        ("rust-std", WASM, "extensions", "lib/wasm"),
    ];
    let target = |name: &str, target: &str, archive: &str, hash: &str| {
        format!(
            "[pkg.{name}]\nversion = '{version}'\n[pkg.{name}.target.{target}]\navailable = true\nurl = '{server}/{archive}'\nhash = '{hash}'\n"
        )
    };
    let mut manifest = "manifest-version = '2'\ndate = '2025-01-01'\n".to_owned();
    manifest += &target("rust", &host, "unused.tar.gz", "0");
    for (name, platform, kind, file) in parts {
        let (package, component) = (format!("{name}-{version}"), format!("{name}-{platform}"));
        project.write(&format!("../site/{package}/rust-installer-version"), "3\n");
        project.write(&format!("../site/{package}/components"), format!("{component}\n"));
        project.write(&format!("../site/{package}/{component}/manifest.in"), format!("file:{file}\n"));
        write_script(project, &format!("../site/{package}/{component}/{file}"), &format!("echo {name} {version}"));
        as_the_user(project, &format!("cd ../site; tar czf {package}.tar.gz {package}"));
        let archive = format!("{package}.tar.gz");
        manifest += &target(name, platform, &archive, &sha256(&project.root.join("site").join(&archive)));
        manifest += &format!("[[pkg.rust.target.{host}.{kind}]]\npkg = '{name}'\ntarget = '{platform}'\n");
    }
    let channel = format!("../site/dist/channel-rust-{version}.toml");
    let digest = sha256(&project.write(&channel, manifest));
    project.write(&format!("{channel}.sha256"), digest);
}

#[test]
fn rustup_installs_a_pinned_toolchain_for_the_child_alone() {
    let mut project = Project::new();
    use_tools(&mut project, &["rustup/bin"]);
    let server = serve(project.root.join("site"));
    for version in ["1.80.0", "1.81.0"] {
        publish_rust(&project, &server, version);
    }
    project.set_env("RUSTUP_DIST_SERVER", &server);
    // rustup asks this server whether it is out of date itself.
    project.set_env("RUSTUP_UPDATE_ROOT", &server);
    as_the_user(&project, "rustup toolchain install 1.80.0 --no-self-update");
    project.commit(&[("rust-toolchain.toml", "[toolchain]\nchannel = '1.81.0'\n")]);
    prints_in_every_sandbox(&mut project, "cargo && cargo +1.80.0", "cargo 1.81.0\ncargo 1.80.0\n");
    prints_in_every_sandbox(&mut project, "rustup toolchain install >&2 && cargo", "cargo 1.81.0\n");

    // The user has this version, and lacks only a part of it.
    project.commit(&[("rust-toolchain.toml", "[toolchain]\nchannel = '1.80.0'\ncomponents = ['rustfmt']\n")]);
    prints_in_every_sandbox(&mut project, "rustfmt", "rustfmt 1.80.0\n");
    project.commit(&[("rust-toolchain.toml", &format!("[toolchain]\ntargets = ['{WASM}']\n"))]);
    prints_in_every_sandbox(
        &mut project,
        "cargo && sh ~/.rustup/toolchains/*/lib/wasm",
        "cargo 1.80.0\nrust-std 1.80.0\n",
    );

    // What the user has is not fetched again, and neither is what a gate fetched in an earlier run.
    project.commit(&[("rust-toolchain.toml", "[toolchain]\nchannel = '1.81.0'\n")]);
    project.policy("gates: {tests: {command: cargo | grep 1.81}}", &[]);
    project.paraph(&["run", "--trust"]).exits(0);
    fs::remove_dir_all(project.root.join("site")).unwrap();
    project.paraph(&["run", "--trust"]).exits(0);
    project.commit(&[("rust-toolchain.toml", "[toolchain]\nchannel = '1.80.0'\ncomponents = ['cargo']\n")]);
    prints_in_every_sandbox(&mut project, "cargo && ! (echo > $(rustup which cargo))", "cargo 1.80.0\n");
}
