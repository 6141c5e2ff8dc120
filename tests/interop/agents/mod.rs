//! Agent programs, the proxy and the sandbox.
