//! Where each test runner and checker keeps the settings with which a change could switch it off.

/// The entries of `protect` for each tool. A key, written after `#`, leaves the rest of its file free to change.
const SETTINGS: [(&str, &[&str]); 20] = [
    (
        "pytest",
        &[
            "**/conftest.py",
            "**/sitecustomize.py",
            "**/{pytest,.pytest}.{ini,toml}",
            "**/tox.ini",
            "**/setup.cfg",
            "**/pyproject.toml#tool.pytest",
            // pytest loads a plugin that the project itself declares.
            "**/pyproject.toml#project.entry-points.pytest11",
            "**/pyproject.toml#tool.poetry.plugins.pytest11",
            "**/pyproject.toml#tool.setuptools.dynamic.entry-points",
            "**/*.{dist,egg}-info/entry_points.txt",
        ],
    ),
    ("tox", &["tox.ini", "tox.toml", "pyproject.toml#tool.tox"]),
    ("ruff", &["**/{ruff,.ruff}.toml", "**/pyproject.toml#tool.ruff"]),
    ("flake8", &[".flake8", "setup.cfg", "tox.ini", "pyproject.toml#tool.flake8"]),
    ("mypy", &["{mypy,.mypy}.ini", "setup.cfg", "pyproject.toml#tool.mypy"]),
    ("pyright", &["pyrightconfig.json", "pyproject.toml#tool.pyright"]),
    ("pylint", &["{pylintrc,.pylintrc}", "pyproject.toml#tool.pylint"]),
    ("jest", &["**/jest.config.*", "**/package.json#jest", "**/package.json#jest-junit"]),
    ("vitest", &["**/vitest.{config,workspace}.*", "**/vite.config.*"]),
    ("mocha", &["**/.mocharc.*", "**/test/mocha.opts", "**/package.json#mocha"]),
    ("ava", &["**/ava.config.*", "**/package.json#ava"]),
    ("c8", &[".c8rc*", ".nycrc*", "package.json#c8"]),
    ("nyc", &[".nycrc*", "nyc.config.*", "package.json#nyc"]),
    ("eslint", &["**/eslint.config.*", "**/.eslintrc*", "**/.eslintignore", "**/package.json#eslintConfig"]),
    ("xo", &["xo.config.*", ".xo-config*", "package.json#xo"]),
    ("biome", &["**/biome.{json,jsonc}"]),
    ("tsc", &["**/tsconfig*.json"]),
    ("clippy", &["**/{clippy,.clippy}.toml", "**/Cargo.toml#lints", "Cargo.toml#workspace.lints"]),
    ("golangci-lint", &[".golangci.*"]),
    ("ctest", &["**/CTestCustom.*"]),
];

pub fn of_tools_in(script: &str) -> Vec<&'static str> {
    let words: Vec<&str> = script.split(|character: char| !character.is_alphanumeric() && character != '-').collect();
    let named = SETTINGS.iter().filter(|(tool, _)| words.contains(tool));
    named.flat_map(|(_, entries)| entries.iter().copied()).collect()
}
