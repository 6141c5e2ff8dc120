//! A run as GitHub-flavoured Markdown.
