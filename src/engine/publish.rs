//! Signs another job's evidence, without running any of the repository's code.
