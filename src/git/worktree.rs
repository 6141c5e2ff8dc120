//! A directory where children work, with a home and a temporary directory beside it.
//!
//! Children get a small repository of their own in it, to use as they like. We never read that one: what changed is
//! found from outside, with an index that they cannot reach.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::removal::{remove_tree, unlock};
use super::store::lay_out;
use super::{Git, Store};
use crate::event::ObjectId;
use crate::process::Place;

/// What tools drop into a project without being asked. It never counts as a change.
const LITTER: &str = "__pycache__/\n.aider*\n";
const MOST_FILES_IGNORED_BY_NAME: usize = 500;

pub struct Worktree<'a> {
    store: &'a Store,
    base: PathBuf,
    pub root: PathBuf,
    /// The tree that was last checked out.
    pub tree: ObjectId,
    /// Ignore rules of our own, for what `setup` made.
    excludes: String,
}

pub struct Snapshot {
    pub tree: ObjectId,
    /// Submodules whose files were edited. Such an edit cannot land.
    pub edited_submodules: Vec<String>,
    /// A sentence for each thing in the worktree that the tree does not hold, though its author may expect it to.
    pub warnings: Vec<String>,
}

impl<'a> Worktree<'a> {
    pub fn create(store: &'a Store, tree: &ObjectId) -> Result<Self> {
        let base = store.new_directory()?;
        // Some tools name a project after its directory.
        let name = store.checkout.root.file_name().unwrap_or("project".as_ref());
        let mut worktree =
            Self { store, root: base.join("work").join(name), base, tree: tree.clone(), excludes: String::new() };
        worktree.reset(tree)?;
        Ok(worktree)
    }

    /// Makes it as good as new: nothing of its last user is left, ignored or not.
    pub fn reset(&mut self, tree: &ObjectId) -> Result<()> {
        for directory in ["home", "tmp"].map(|name| self.base.join(name)) {
            remove_tree(&directory);
            fs::create_dir(&directory)?;
        }
        self.excludes.clear();
        self.check_out(tree, "-ffdxq")
    }

    /// Moves to another tree and keeps ignored files, so that caches stay warm. Unchanged files keep their times.
    pub fn switch(&mut self, tree: &ObjectId) -> Result<()> {
        self.check_out(tree, "-ffdq")
    }

    /// Undoes edits to tracked files, and leaves the others.
    pub fn restore(&self) -> Result<()> {
        self.git(0, "")?.run(&["read-tree", "--reset", "-u", &self.tree.0]).map(drop)
    }

    fn check_out(&mut self, tree: &ObjectId, clean: &str) -> Result<()> {
        let is_new = !self.root.exists();
        fs::create_dir_all(&self.root)?;
        self.write_excludes()?;
        let own = std::iter::once(("", tree));
        for (part, (path, tree)) in
            own.chain(self.store.submodules.iter().map(|(path, tree)| (path.as_str(), tree))).enumerate()
        {
            let git = self.git(part, path)?;
            git.run(&["read-tree", "--reset", "-u", &tree.0])?;
            if !is_new {
                unlock(&self.root.join(path), || git.run(&["clean", clean]).map(drop))?;
            }
        }
        self.tree = tree.clone();

        let git_dir = self.root.join(".git");
        remove_tree(&git_dir);
        lay_out(&git_dir, &self.store.object_dirs, &self.store.head_for(tree)?, &self.store.checkout, false)?;
        fs::copy(self.base.join("0.index"), git_dir.join("index"))?;
        // Git compares this time with its entries' to see which of them it cannot trust.
        fs::File::open(git_dir.join("index"))?.set_modified(self.base.join("0.index").metadata()?.modified()?)?;
        fs::create_dir(git_dir.join("info"))?;
        fs::copy(self.base.join("excludes"), git_dir.join("info/exclude"))?;
        Ok(())
    }

    /// Git on the worktree itself (part 0) or on one of its submodules.
    fn git(&self, part: usize, path: &str) -> Result<Git> {
        let directory = self.root.join(path);
        if part > 0 {
            // Git would look into a repository there, and obey its configuration.
            anyhow::ensure!(
                directory.canonicalize().is_ok_and(|real| real == directory),
                "the submodule {path} was moved or removed"
            );
            remove_tree(&directory.join(".git"));
        }
        let git = self.store.git_in(&directory, &self.base.join(format!("{part}.index")))?;
        Ok(git.config("core.excludesFile", self.base.join("excludes").display()))
    }

    pub fn place(&self) -> Place {
        let (home, temp) = (self.base.join("home"), self.base.join("tmp"));
        let mut place = Place {
            directory: self.root.join(&self.store.checkout.directory).components().collect(),
            readable: self.store.object_dirs.clone(),
            writable: vec![self.root.clone(), home.clone(), temp.clone()],
            home,
            temp,
            ..Place::default()
        };
        // The JVM reads neither HOME nor TMPDIR.
        place.set(
            "JAVA_TOOL_OPTIONS",
            format!("-Duser.home={} -Djava.io.tmpdir={}", place.home.display(), place.temp.display()),
        );
        place
    }

    /// Tracked files that differ from the tree.
    pub fn modified(&self) -> Result<Vec<String>> {
        Ok(self.flagged()?.into_iter().filter(|(_, is_untouched)| !is_untouched).map(|(path, _)| path).collect())
    }

    /// Files that git calls modified, each with whether it is in fact untouched. Git says so of a file that was
    /// committed with other line endings than `.gitattributes` now asks for.
    fn flagged(&self) -> Result<Vec<(String, bool)>> {
        let describe = |entry: &String| {
            let (fields, path) = entry.split_once('\t')?;
            let file = self.root.join(path).symlink_metadata().ok().filter(fs::Metadata::is_file);
            let as_entry = file.and_then(|file| {
                let mode = if file.permissions().mode() & 0o100 == 0 { "100644" } else { "100755" };
                Some(format!("{mode} {} 0", git2::Oid::hash_file(git2::ObjectType::Blob, self.root.join(path)).ok()?))
            });
            Some((path.to_owned(), as_entry.as_deref() == Some(fields)))
        };
        Ok(self.git(0, "")?.paths(&["ls-files", "-z", "--modified", "--stage"])?.iter().filter_map(describe).collect())
    }

    /// From now on, the untracked files that are here count as ignored, whatever becomes of `.gitignore`.
    pub fn ignore_untracked(&mut self) -> Result<()> {
        let git = self.git(0, "")?;
        let others =
            |flags: &[&str]| git.paths(&[&["ls-files", "-z", "--others", "--exclude-standard"], flags].concat());
        let mut paths = others(&[])?;
        // Git tries every pattern on every path. So many files are installed packages, and their directories will do.
        if paths.len() > MOST_FILES_IGNORED_BY_NAME {
            paths = others(&["--directory", "--no-empty-directory"])?;
        }
        let (directories, files): (Vec<_>, Vec<_>) =
            others(&["--ignored", "--directory"])?.into_iter().partition(|path| path.ends_with('/'));
        let is_ignored_whole = |directory: &&String| {
            !files.iter().chain(&directories).any(|path| path != *directory && path.starts_with(*directory))
        };
        paths.extend(
            directories.iter().filter(is_ignored_whole).chain(&files).take(MOST_FILES_IGNORED_BY_NAME).cloned(),
        );
        let escape = |letter: char| ["\\*?[ ".contains(letter).then_some('\\'), Some(letter)];
        self.ignore(paths.iter().map(|path| path.chars().flat_map(escape).flatten().collect()))
    }

    /// Takes patterns as in `.gitignore`, from the repository's root.
    pub fn ignore(&mut self, patterns: impl Iterator<Item = String>) -> Result<()> {
        self.excludes.extend(patterns.map(|pattern| format!("/{}\n", pattern.replace('\n', "?"))));
        self.write_excludes()?;
        // The children's own `git status` should agree. Setup may have removed their repository, which does no harm.
        let theirs = self.root.join(".git/info/exclude");
        if theirs.canonicalize().is_ok_and(|real| real == theirs) {
            fs::copy(self.base.join("excludes"), theirs)?;
        }
        Ok(())
    }

    fn write_excludes(&self) -> Result<()> {
        Ok(fs::write(self.base.join("excludes"), format!("{LITTER}{}", self.excludes))?)
    }

    /// The files as they are now, less the ignored ones.
    pub fn snapshot(&self) -> Result<Snapshot> {
        let mut edited_submodules = Vec::new();
        for (part, (path, tree)) in self.store.submodules.iter().enumerate().rev() {
            if !self.write_tree(part + 1, path).is_ok_and(|now| now == *tree) {
                edited_submodules.push(path.clone());
            }
        }
        let tree = self.write_tree(0, "").context("cannot read the worktree")?;
        Ok(Snapshot { tree, edited_submodules, warnings: Vec::new() })
    }

    fn write_tree(&self, part: usize, path: &str) -> Result<ObjectId> {
        let git = self.git(part, path)?;
        // Git lists a nested repository as a directory, and would record it as an empty link. We want its files.
        let list_nested = || {
            anyhow::Ok(
                git.paths(&["ls-files", "-z", "--others", "--exclude-standard"])?
                    .into_iter()
                    .filter(|path| path.ends_with('/'))
                    .collect::<Vec<_>>(),
            )
        };
        for _depth in 0..16 {
            let nested = list_nested()?;
            if nested.is_empty() {
                break;
            }
            nested.iter().for_each(|directory| remove_tree(&self.root.join(path).join(directory).join(".git")));
        }
        let flagged = if part == 0 && self.store.has_attributes { self.flagged()? } else { Vec::new() };
        let untouched = flagged
            .iter()
            .filter(|(_, is_untouched)| *is_untouched)
            .map(|(path, _)| format!(":(exclude,literal){path}\0"));
        let add = ["add", "--all", "--pathspec-from-file=-", "--pathspec-file-nul"];
        git.clone().stdin(untouched.collect::<String>().as_bytes()).run(&add)?;
        Ok(ObjectId(git.text(&["write-tree"])?))
    }
}
