//! Merges trees, with the outcome that `git merge` gives.
//!
//! Git itself does every merge in which both sides touch one path. The others, which are most, need no process.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Component, Path};

use anyhow::{Context, Result};
use git2::{FileMode, MergeOptions, ObjectType, Oid, Repository, Signature};
use parking_lot::{Mutex, MutexGuard};

use super::store::{AUTHOR, files_in};
use super::{Store, id, oid, remove_tree};
use crate::event::TreeId;

/// The first release of git that can merge without a checkout.
const HAS_MERGE_TREE: (u32, u32) = (2, 38);

/// The three trees of a merge.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Sides {
    base: Oid,
    ours: Oid,
    theirs: Oid,
}

#[derive(Clone)]
enum Outcome {
    Clean(Oid),
    /// The paths that conflict.
    Conflict(Vec<String>),
}

/// The merges that a run has made. Each join applies its ancestors' changes again, so most merges recur.
#[derive(Default)]
pub(super) struct Merges(Mutex<HashMap<Sides, Outcome>>);

impl Merges {
    fn lock(&self) -> MutexGuard<'_, HashMap<Sides, Outcome>> {
        self.0.lock()
    }
}

impl Store {
    /// Applies the difference from `base` to `theirs` on `ours`, or names the paths that conflict.
    pub fn merge(&self, base: &TreeId, ours: &TreeId, theirs: &TreeId) -> Result<Result<TreeId, Vec<String>>> {
        if base == ours {
            return Ok(Ok(theirs.clone()));
        }
        let sides = Sides { base: oid(base)?, ours: oid(ours)?, theirs: oid(theirs)? };
        let known = self.merges.lock().get(&sides).cloned();
        let outcome = match known {
            Some(outcome) => outcome,
            None => {
                let outcome = self.merge_anew(sides)?;
                self.merges.lock().insert(sides, outcome.clone());
                outcome
            }
        };
        Ok(match outcome {
            Outcome::Clean(tree) => Ok(id(tree)),
            Outcome::Conflict(paths) => Err(paths),
        })
    }

    /// The files that moved between two trees, as a merge would detect them: each old path with its new path.
    pub fn renames(&self, from: &TreeId, to: &TreeId) -> Result<Vec<(String, String)>> {
        // A merge compares up to 7,000 files, and never pairs empty ones.
        let detection = ["--find-renames", "-l7000", "--no-rename-empty"];
        let listing = ["diff-tree", "-r", "-z", "--name-status", "--diff-filter=R"];
        let fields = self.git()?.paths(&[&listing[..], &detection, &[from.as_str(), to.as_str()]].concat())?;
        let (records, _) = fields.as_chunks();
        Ok(records.iter().map(|[_status, old, new]| (old.clone(), new.clone())).collect())
    }

    fn merge_anew(&self, sides: Sides) -> Result<Outcome> {
        let disjoint =
            self.with_repository(|repository| merge_disjoint(repository, Some(sides.base), sides.ours, sides.theirs))?;
        if let Some(tree) = disjoint {
            return Ok(Outcome::Clean(tree));
        }
        if !self.git()?.is_at_least(HAS_MERGE_TREE)? {
            return self.with_repository(|repository| merge_with_libgit2(repository, sides));
        }
        let directory = self.new_directory()?;
        let outcome = self.merge_with_git(sides, &directory);
        remove_tree(&directory);
        outcome
    }

    /// Runs `git merge-tree` in an empty directory, which stands in for a checkout of our side.
    fn merge_with_git(&self, sides: Sides, directory: &Path) -> Result<Outcome> {
        let commits = self.with_repository(|repository| {
            write_attributes(repository, sides.ours, directory)?;
            commit_sides(repository, sides)
        })?;
        let [ours, theirs] = commits.map(|commit| commit.to_string());
        let git = self.git_in(directory, &directory.with_extension("index"))?;
        let answer = git.ask(&["merge-tree", "--write-tree", "--name-only", "-z", &ours, &theirs])?;

        let output = String::from_utf8_lossy(&answer.stdout);
        let mut fields = output.split('\0');
        let tree = fields.next().filter(|tree| !tree.is_empty()).context("git merge-tree named no tree")?;
        if answer.is_yes {
            return Ok(Outcome::Clean(Oid::from_str(tree)?));
        }
        let mut paths: BTreeSet<&str> = fields.by_ref().take_while(|path| !path.is_empty()).collect();
        if paths.is_empty() {
            paths = paths_in_conflict_messages(fields);
        }
        // A file that is in the way of a directory is listed with its side's commit after its name.
        let own_name = |path: &str| path.replace(&format!("~{ours}"), "").replace(&format!("~{theirs}"), "");
        let paths: BTreeSet<String> = paths.into_iter().map(own_name).collect();
        Ok(Outcome::Conflict(paths.into_iter().collect()))
    }
}

/// Merges where git is too old to. libgit2 follows no renamed directory and reads no `.gitattributes`.
fn merge_with_libgit2(repository: &Repository, sides: Sides) -> Result<Outcome> {
    let [base, ours, theirs] = [sides.base, sides.ours, sides.theirs].map(|tree| repository.find_tree(tree));
    let mut index = repository.merge_trees(&base?, &ours?, &theirs?, Some(MergeOptions::new().find_renames(true)))?;
    let name = |path: &[u8]| String::from_utf8_lossy(path).into_owned();
    let mut conflicts = BTreeSet::new();
    for conflict in index.conflicts()?.flatten() {
        conflicts.extend(conflict.our.or(conflict.their).or(conflict.ancestor).map(|entry| name(&entry.path)));
    }
    conflicts.extend(files_in_the_way(repository, sides.base, sides.ours, sides.theirs)?);
    conflicts.extend(files_in_the_way(repository, sides.base, sides.theirs, sides.ours)?);
    if !conflicts.is_empty() {
        return Ok(Outcome::Conflict(conflicts.into_iter().collect()));
    }
    Ok(Outcome::Clean(index.write_tree_to(repository)?))
}

/// Finds the files of one side where the other side has made or changed a directory. libgit2 can miss such a
/// conflict, and would then drop one of the two.
fn files_in_the_way(repository: &Repository, base: Oid, side: Oid, other: Oid) -> Result<Vec<String>> {
    let (base, other) = (repository.find_tree(base)?, repository.find_tree(other)?);
    let mut found = Vec::new();
    for file in files_in(repository, side)? {
        let in_base = base.get_path(&file.path).ok().map(|entry| entry.id());
        let Ok(in_other) = other.get_path(&file.path) else { continue };
        if in_other.kind() == Some(ObjectType::Tree) && in_base != Some(in_other.id()) && in_base != Some(file.blob) {
            found.push(file.path.display().to_string());
        }
    }
    Ok(found)
}

/// A tree's entry: its object and its mode.
type Entry = (Oid, i32);

/// Merges two trees if no path was touched by both, and gives `None` otherwise. `base` is `None` for a new directory.
///
/// Renames cannot alter such a merge. A renamed file matters only if the other side touched its old or its new path,
/// and a renamed directory only if the other side touched it while this side removed it. Both count as an overlap,
/// and so does the same edit on both sides, since a file that both removed may have moved to two places.
fn merge_disjoint(repository: &Repository, base: Option<Oid>, ours: Oid, theirs: Oid) -> Result<Option<Oid>> {
    let in_base = match base {
        Some(base) => entries(repository, base)?,
        None => HashMap::new(),
    };
    let (in_ours, in_theirs) = (entries(repository, ours)?, entries(repository, theirs)?);
    let directory_mode = i32::from(FileMode::Tree);
    let mut merged = repository.treebuilder(Some(&repository.find_tree(ours)?))?;

    let removed_by_them = in_base.keys().filter(|name| !in_theirs.contains_key(*name));
    for name in in_theirs.keys().chain(removed_by_them) {
        let [base, ours, theirs] = [&in_base, &in_ours, &in_theirs].map(|side| side.get(name).copied());
        if theirs == base {
            continue;
        }
        let entry = if ours == base {
            theirs
        } else {
            let are_directories = [base, ours, theirs].iter().flatten().all(|(_, mode)| *mode == directory_mode);
            let (true, Some((ours, _)), Some((theirs, _))) = (are_directories, ours, theirs) else { return Ok(None) };
            let Some(tree) = merge_disjoint(repository, base.map(|(tree, _)| tree), ours, theirs)? else {
                return Ok(None);
            };
            (!repository.find_tree(tree)?.is_empty()).then_some((tree, directory_mode))
        };
        match entry {
            None => merged.remove(name.as_slice())?,
            Some((object, mode)) => {
                // libgit2 refuses a few names that git takes.
                if merged.insert(name.as_slice(), object, mode).is_err() {
                    return Ok(None);
                }
            }
        }
    }
    Ok(Some(merged.write()?))
}

fn entries(repository: &Repository, tree: Oid) -> Result<HashMap<Vec<u8>, Entry>> {
    let tree = repository.find_tree(tree)?;
    Ok(tree.iter().map(|entry| (entry.name_bytes().to_vec(), (entry.id(), entry.filemode()))).collect())
}

/// Commits for our side and theirs, whose one ancestor holds the base. Before 2.40, git cannot be told a merge base.
fn commit_sides(repository: &Repository, sides: Sides) -> Result<[Oid; 2]> {
    let author = Signature::new(AUTHOR.0, AUTHOR.1, &git2::Time::new(0, 0))?;
    let base = repository.commit(None, &author, &author, "base", &repository.find_tree(sides.base)?, &[])?;
    let base = repository.find_commit(base)?;
    let commit =
        |message, tree| repository.commit(None, &author, &author, message, &repository.find_tree(tree)?, &[&base]);
    Ok([commit("ours", sides.ours)?, commit("theirs", sides.theirs)?])
}

/// Writes out a tree's `.gitattributes` files, since git reads settings such as `merge=union` from the checkout.
fn write_attributes(repository: &Repository, tree: Oid, directory: &Path) -> Result<()> {
    for file in files_in(repository, tree)? {
        let stays_inside = || file.path.components().all(|part| matches!(part, Component::Normal(_)));
        if file.path.ends_with(".gitattributes") && !file.is_link && stays_inside() {
            let path = directory.join(&file.path);
            fs::create_dir_all(path.parent().unwrap_or(directory))?;
            fs::write(path, repository.find_blob(file.blob)?.content())?;
        }
    }
    Ok(())
}

/// The paths that git's messages blame, for a conflict between renamed directories that leaves no file unmerged.
///
/// Each message is a count, that many paths, a kind and a sentence.
fn paths_in_conflict_messages<'a>(mut fields: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let mut blamed = BTreeSet::new();
    while let Some(count) = fields.next().and_then(|count| count.parse().ok()) {
        let paths: Vec<&str> = fields.by_ref().take(count).collect();
        let (kind, _sentence) = (fields.next(), fields.next());
        if kind.is_some_and(|kind| kind.starts_with("CONFLICT")) {
            blamed.extend(paths);
        }
    }
    blamed
}
