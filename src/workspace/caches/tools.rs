//! What is known about each tool's cache: where it lies, and which part of it must not last.

use std::fs;
use std::path::Path;

use anyhow::Result;

/// The directories of a home that last with no setting.
///
/// Each is as narrow as it can be, since tools keep their settings, credentials and environments close by.
pub const USUAL_DIRECTORIES: [&str; 20] = [
    ".cache/pip",
    ".cache/uv",
    ".cache/pypoetry/artifacts",
    ".cache/pypoetry/cache",
    ".npm/_cacache",
    COREPACK,
    ".cache/pnpm",
    PNPM_STORE,
    ".cache/yarn",
    ".yarn/berry/cache",
    ".cargo/registry",
    ".cargo/git/db",
    RUST_TOOLCHAINS,
    GO_BUILDS,
    "go/pkg/mod",
    MAVEN_REPOSITORY,
    ".m2/wrapper/dists",
    ".gradle/caches/modules-2",
    ".gradle/wrapper/dists",
    NUGET_PACKAGES,
];
const COREPACK: &str = ".cache/node/corepack";
const RUST_TOOLCHAINS: &str = ".rustup/toolchains";
const PNPM_STORE: &str = ".local/share/pnpm/store";
const GO_BUILDS: &str = ".cache/go-build";
const MAVEN_REPOSITORY: &str = ".m2/repository";
const NUGET_PACKAGES: &str = ".nuget/packages";
/// Go ignores the test results that it stored before the time in this file.
const GO_TEST_EXPIRY: &str = ".cache/go-build/testexpire.txt";

/// These paths of a home never last, even where the policy names a directory above them.
const CREDENTIALS: [&str; 27] = [
    ".aws",
    ".cache/huggingface/stored_tokens",
    ".cache/huggingface/token",
    ".cargo/config",
    ".cargo/config.toml",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".config/gcloud",
    ".config/gh",
    ".config/pip",
    ".config/pnpm",
    ".config/pypoetry",
    ".config/uv",
    ".docker/config.json",
    ".gem/credentials",
    ".git-credentials",
    ".gradle/gradle.properties",
    ".local/share/uv/credentials",
    ".m2/settings-security.xml",
    ".m2/settings.xml",
    ".netrc",
    ".npmrc",
    ".nuget/NuGet",
    ".pypirc",
    ".ssh",
    ".yarnrc",
    ".yarnrc.yml",
];

/// Tells whether a path of `home` is left out of what lasts, with all that is under it.
///
/// Besides credentials, that is whatever a tool would later take by its name alone, although one tree produced it.
pub fn must_not_last(home: &Path, path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    if path.starts_with(MAVEN_REPOSITORY) {
        let was_installed = home.join(path).join("maven-metadata-local.xml").exists();
        // A `.lastUpdated` file remembers a download that failed.
        return was_installed || name.ends_with("-SNAPSHOT") || name.ends_with(".lastUpdated");
    }
    if path.starts_with(NUGET_PACKAGES) {
        let origin = home.join(path).join(".nupkg.metadata");
        return origin.is_file() && !fs::read_to_string(origin).is_ok_and(|text| text.contains("\"http"));
    }
    // Each home gets its own links to the versions that the user has installed.
    if path.starts_with(COREPACK) {
        return home.join(path).read_link().is_ok_and(|target| target.is_absolute());
    }
    if path.parent() == Some(Path::new(RUST_TOOLCHAINS)) {
        // A name such as `stable`, or even `1.81`, means another release in time.
        let is_one_release = name.matches('.').count() == 2 || name.contains("-20");
        return home.join(path).is_symlink() || !is_one_release;
    }
    if let Ok(in_store) = path.strip_prefix(PNPM_STORE) {
        // Under its version, the store lists the worktrees that have used it.
        return in_store.iter().nth(1).is_some_and(|folder| folder == "projects");
    }
    // Cargo unpacks the sources again, and a build script may have written among them.
    path == Path::new(".cargo/registry/src")
        || path == Path::new(GO_TEST_EXPIRY)
        || CREDENTIALS.iter().any(|credentials| path.starts_with(credentials))
}

/// Makes Go run every test again, as `go clean -testcache` does. It does not know all that a test depends on.
pub fn expire_test_results(saved: &Path) -> Result<()> {
    if saved.join(GO_BUILDS).is_dir() {
        fs::write(saved.join(GO_TEST_EXPIRY), format!("{}\n", jiff::Timestamp::now().as_nanosecond()))?;
    }
    Ok(())
}

/// Tells pnpm, if the project uses it, to keep its store in the home.
///
/// Left to itself, pnpm moves the store to wherever it can make hard links into the project. In each new home it would
/// also ask the registry whether there is a newer pnpm.
pub fn configure_pnpm(home: &Path, project: &Path, worktree: &Path) -> Result<()> {
    let mut directories = project.ancestors().take_while(|directory| directory.starts_with(worktree));
    if !directories
        .any(|directory| ["pnpm-lock.yaml", "pnpm-workspace.yaml"].iter().any(|it| directory.join(it).exists()))
    {
        return Ok(());
    }
    let settings = home.join(".config/pnpm");
    fs::create_dir_all(&settings)?;
    // pnpm reads the first file up to version 10, and the second from then on.
    fs::write(settings.join("rc"), format!("store-dir=~/{PNPM_STORE}\nupdate-notifier=false\n"))?;
    Ok(fs::write(settings.join("config.yaml"), format!("storeDir: ~/{PNPM_STORE}\nupdateNotifier: false\n"))?)
}
