//! An event in; checks, an artifact, a branch and a pull request out.
