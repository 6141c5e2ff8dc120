//! Merges trees, with the outcome that `git merge` gives.
//!
//! Git itself does every merge in which both sides touch one path. The others, which are most, need no process.

use std::collections::{BTreeSet, HashMap};
use std::fs;
use std::path::{Component, Path};

use anyhow::{Context, Result};
use git2::{
    FileFavor, FileMode, MergeFileInput, MergeFileOptions, MergeOptions, ObjectType, Oid, Repository, Signature,
};
use parking_lot::Mutex;

use super::store::{AUTHOR_EMAIL, AUTHOR_NAME};
use super::tree_files::files_in;
use super::{Store, id, oid, remove_tree};
use crate::event::{CommitId, TreeId};

/// The first release of git that can merge without a checkout.
const HAS_MERGE_TREE: (u32, u32) = (2, 38);

/// The three trees of a merge. The difference from `base` to `theirs` is applied on `ours`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct MergeSides {
    base: Oid,
    ours: Oid,
    theirs: Oid,
}

/// How a merge ended.
#[derive(Clone)]
pub enum MergeOutcome {
    Clean(TreeId),
    /// These paths conflict.
    Conflict(Vec<String>),
}

/// The merges that a run has made. Each join applies its ancestors' changes again, so most merges recur.
#[derive(Default)]
pub(super) struct KnownMerges(Mutex<HashMap<MergeSides, MergeOutcome>>);

impl KnownMerges {
    fn get(&self, sides: MergeSides) -> Option<MergeOutcome> {
        self.0.lock().get(&sides).cloned()
    }

    fn insert(&self, sides: MergeSides, outcome: MergeOutcome) {
        self.0.lock().insert(sides, outcome);
    }
}

impl Store {
    /// Applies the difference from `base` to `theirs` on `ours`, or names the paths that conflict.
    pub fn merge(&self, base: &TreeId, ours: &TreeId, theirs: &TreeId) -> Result<MergeOutcome> {
        if base == ours {
            return Ok(MergeOutcome::Clean(theirs.clone()));
        }
        let sides = MergeSides { base: oid(base)?, ours: oid(ours)?, theirs: oid(theirs)? };
        if let Some(outcome) = self.merges.get(sides) {
            return Ok(outcome);
        }
        let outcome = self.merge_anew(sides)?;
        self.merges.insert(sides, outcome.clone());
        Ok(outcome)
    }

    fn merge_anew(&self, sides: MergeSides) -> Result<MergeOutcome> {
        let disjoint =
            self.with_repository(|repository| merge_disjoint(repository, Some(sides.base), sides.ours, sides.theirs))?;
        if let Some(tree) = disjoint {
            return Ok(MergeOutcome::Clean(id(tree)));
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
    fn merge_with_git(&self, sides: MergeSides, directory: &Path) -> Result<MergeOutcome> {
        let commits = self.with_repository(|repository| {
            write_attributes(repository, sides.ours, directory)?;
            commit_sides(repository, sides)
        })?;
        let SideCommits { ours, theirs } = commits;
        let git = self.git_in(directory, &directory.with_extension("index"))?;
        let answer = git.ask(&["merge-tree", "--write-tree", "--name-only", "-z", ours.as_str(), theirs.as_str()])?;

        let output = String::from_utf8_lossy(&answer.stdout);
        let mut fields = output.split('\0');
        let tree = fields.next().filter(|tree| !tree.is_empty()).context("git merge-tree named no tree")?;
        if answer.is_yes {
            return Ok(MergeOutcome::Clean(TreeId::from(tree.to_owned())));
        }
        let mut paths: BTreeSet<&str> = fields.by_ref().take_while(|path| !path.is_empty()).collect();
        if paths.is_empty() {
            paths = paths_in_conflict_messages(fields);
        }
        // A file that is in the way of a directory is listed with its side's commit after its name.
        let own_name = |path: &str| path.replace(&format!("~{ours}"), "").replace(&format!("~{theirs}"), "");
        let paths: BTreeSet<String> = paths.into_iter().map(own_name).collect();
        Ok(MergeOutcome::Conflict(paths.into_iter().collect()))
    }
}

/// Merges where git is too old to. libgit2 follows no renamed directory and reads no `.gitattributes`.
fn merge_with_libgit2(repository: &Repository, sides: MergeSides) -> Result<MergeOutcome> {
    let base = repository.find_tree(sides.base)?;
    let ours = repository.find_tree(sides.ours)?;
    let theirs = repository.find_tree(sides.theirs)?;
    let mut index = repository.merge_trees(&base, &ours, &theirs, Some(MergeOptions::new().find_renames(true)))?;
    let mut conflicts = BTreeSet::new();
    for conflict in index.conflicts()?.flatten() {
        if let Some(entry) = conflict.our.or(conflict.their).or(conflict.ancestor) {
            conflicts.insert(String::from_utf8_lossy(&entry.path).into_owned());
        }
    }
    conflicts.extend(files_in_the_way(repository, sides.base, sides.ours, sides.theirs)?);
    conflicts.extend(files_in_the_way(repository, sides.base, sides.theirs, sides.ours)?);
    if !conflicts.is_empty() {
        return Ok(MergeOutcome::Conflict(conflicts.into_iter().collect()));
    }
    Ok(MergeOutcome::Clean(id(index.write_tree_to(repository)?)))
}

/// Finds the files of one side where the other side has made or changed a directory. libgit2 can miss such a
/// conflict, and would then drop one of the two.
fn files_in_the_way(repository: &Repository, base: Oid, side: Oid, other: Oid) -> Result<Vec<String>> {
    let base = repository.find_tree(base)?;
    let other = repository.find_tree(other)?;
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

/// What a tree holds under one name.
#[derive(Clone, Copy, PartialEq)]
struct TreeEntry {
    object: Oid,
    mode: i32,
}

impl TreeEntry {
    fn is_directory(self) -> bool {
        self.mode == i32::from(FileMode::Tree)
    }
}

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
    let in_ours = entries(repository, ours)?;
    let in_theirs = entries(repository, theirs)?;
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
            // Both sides touched this name, which is no overlap only inside a directory that both have kept.
            let (Some(ours), Some(theirs)) = (ours, theirs) else { return Ok(None) };
            if !(ours.is_directory() && theirs.is_directory() && base.is_none_or(TreeEntry::is_directory)) {
                return Ok(None);
            }
            let base = base.map(|base| base.object);
            let Some(tree) = merge_disjoint(repository, base, ours.object, theirs.object)? else { return Ok(None) };
            if repository.find_tree(tree)?.is_empty() { None } else { Some(TreeEntry { object: tree, ..ours }) }
        };
        match entry {
            None => merged.remove(name.as_slice())?,
            Some(TreeEntry { object, mode }) => {
                // libgit2 refuses a few names that git takes.
                if merged.insert(name.as_slice(), object, mode).is_err() {
                    return Ok(None);
                }
            }
        }
    }
    Ok(Some(merged.write()?))
}

fn entries(repository: &Repository, tree: Oid) -> Result<HashMap<Vec<u8>, TreeEntry>> {
    let mut entries = HashMap::new();
    for entry in &repository.find_tree(tree)? {
        entries.insert(entry.name_bytes().to_vec(), TreeEntry { object: entry.id(), mode: entry.filemode() });
    }
    Ok(entries)
}

/// A commit for each side of a merge. Their one ancestor holds the base.
struct SideCommits {
    ours: CommitId,
    theirs: CommitId,
}

/// Makes commits from which git finds the merge base itself, since before 2.40 it cannot be told one.
fn commit_sides(repository: &Repository, sides: MergeSides) -> Result<SideCommits> {
    let author = Signature::new(AUTHOR_NAME, AUTHOR_EMAIL, &git2::Time::new(0, 0))?;
    let base = repository.commit(None, &author, &author, "base", &repository.find_tree(sides.base)?, &[])?;
    let base = repository.find_commit(base)?;
    let commit =
        |message, tree| repository.commit(None, &author, &author, message, &repository.find_tree(tree)?, &[&base]);
    Ok(SideCommits { ours: id(commit("ours", sides.ours)?), theirs: id(commit("theirs", sides.theirs)?) })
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

/// Lists the paths that git's messages blame, for a conflict between renamed directories that leaves no file unmerged.
///
/// Each message is a count, that many paths, a kind and a sentence.
fn paths_in_conflict_messages<'a>(mut fields: impl Iterator<Item = &'a str>) -> BTreeSet<&'a str> {
    let mut blamed = BTreeSet::new();
    while let Some(count) = fields.next().and_then(|count| count.parse().ok()) {
        let paths: Vec<&str> = fields.by_ref().take(count).collect();
        let kind = fields.next();
        let _sentence = fields.next();
        if kind.is_some_and(|kind| kind.starts_with("CONFLICT")) {
            blamed.extend(paths);
        }
    }
    blamed
}

/// Applies the difference from `base` to `theirs` on `ours`. Where both changed the same lines, `theirs` wins.
pub fn merge_texts(base: &[u8], ours: &[u8], theirs: &[u8]) -> Result<Vec<u8>> {
    if [base, ours, theirs].iter().any(|text| text.contains(&0)) {
        return Ok(theirs.to_vec());
    }
    let [base, ours, theirs] = [base, ours, theirs].map(|text| {
        let mut input = MergeFileInput::new();
        input.content(text);
        input
    });
    let merged = git2::merge_file(&base, &ours, &theirs, Some(MergeFileOptions::new().favor(FileFavor::Theirs)))?;
    Ok(merged.content().to_vec())
}
