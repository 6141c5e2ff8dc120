//! A fake GitHub with state.
