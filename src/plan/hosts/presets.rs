//! Words that stand for the public hosts of a package ecosystem.

/// Each preset has the hosts that the ecosystem's tools download packages from when nothing is configured.
const PRESETS: [(&str, &[&str]); 10] = [
    ("cargo", &["index.crates.io", "static.crates.io"]),
    ("conda", &["conda.anaconda.org", "repo.anaconda.com"]),
    ("github", &["github.com", "codeload.github.com", "*.githubusercontent.com"]),
    // The module proxy sends large downloads on to the last of these.
    ("go", &["proxy.golang.org", "sum.golang.org", "storage.googleapis.com"]),
    ("gradle", &["plugins.gradle.org", "plugins-artifacts.gradle.org", "services.gradle.org"]),
    ("maven", &["repo.maven.apache.org", "repo1.maven.org"]),
    ("npm", &["registry.npmjs.org", "registry.yarnpkg.com", "repo.yarnpkg.com"]),
    ("nuget", &["api.nuget.org", "globalcdn.nuget.org"]),
    ("pypi", &["pypi.org", "files.pythonhosted.org"]),
    ("rubygems", &["rubygems.org", "index.rubygems.org"]),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    PRESETS.iter().map(|(name, _)| *name)
}

pub fn hosts_of(preset: &str) -> Option<&'static [&'static str]> {
    PRESETS.iter().find(|(name, _)| name.eq_ignore_ascii_case(preset.trim())).map(|(_, hosts)| *hosts)
}

/// Names the preset that has a host.
pub fn preset_with(host: &str) -> Option<&'static str> {
    PRESETS.iter().find(|(_, hosts)| hosts.contains(&host)).map(|(name, _)| *name)
}
