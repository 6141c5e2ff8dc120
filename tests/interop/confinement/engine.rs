//! A real podman or Docker of the test's own, with an image that the test builds.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::support::{Output, Project};
use crate::tool;

pub const IMAGE: &str = "localhost/ci:1";
/// Makes a root of busybox in `$1`, adds the programs in the other arguments with their libraries, and packs it.
const BUILD: &str = r#"set -e
root=$1 busybox=$2; shift 2
mkdir -p "$root/bin" "$root/etc" "$root/tmp" "$root/opt/bin"
cp "$busybox" "$root/bin"
for name in $("$busybox" --list); do [ -e "$root/bin/$name" ] || ln -s busybox "$root/bin/$name"; done
echo "of the image" > "$root/etc/origin"
for program; do
  cp -L "$(command -v "$program")" "$root/opt/bin"
  ldd "$(command -v "$program")" | grep -o '/[^ ]*' | xargs cp -L --parents -t "$root"
done
tar -C "$root" -cf "$root.tar" ."#;

pub struct Engine {
    client: PathBuf,
    keeper: Child,
    _directory: tempfile::TempDir,
}

impl Engine {
    /// Starts the engine of this name, puts it on the project's PATH, and gives it [`IMAGE`] with these programs.
    pub fn start(name: &str, project: &mut Project, programs: &[&str]) -> Self {
        let directory = tempfile::tempdir().unwrap();
        let (state, root) = (directory.path().join("e"), directory.path().join("root"));
        let mut keeper = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop/engine"));
        let mut keeper = keeper.arg(name).arg(&state).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let first_line = BufReader::new(keeper.stdout.take().unwrap()).lines().next();
        let engine = Self { client: state.join("bin").join(name), keeper, _directory: directory };
        assert_eq!(first_line.expect("the engine did not start").unwrap(), "ready");

        let mut build = project.command("sh");
        Output::of(build.args(["-c", BUILD, "sh"]).arg(&root).arg(tool("busybox/bin/busybox")).args(programs)).exits(0);
        let archive = root.with_extension("tar").display().to_string();
        let settings =
            ["ENV PATH=/opt/bin:/bin", "ENV SHOP=open", "ENV CARGO_HOME=/opt/cargo", "ENTRYPOINT [\"false\"]"];
        let changes = settings.map(|setting| ["--change", setting]).concat();
        engine.ask(&[&["import"], changes.as_slice(), &[&archive, IMAGE]].concat());
        project.set_env("PATH", format!("{}/bin:{}", state.display(), project.env["PATH"]));
        engine
    }

    #[track_caller]
    pub fn ask(&self, arguments: &[&str]) -> String {
        Output::of(Command::new(&self.client).args(arguments).current_dir("/")).exits(0).stdout.trim().to_owned()
    }

    /// Lists the containers, whether they run or not.
    pub fn containers(&self) -> String {
        self.ask(&["ps", "--all", "--quiet"])
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        // This closes the keeper's stdin, upon which it clears everything away.
        let _ = self.keeper.wait();
    }
}
