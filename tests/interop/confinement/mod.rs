//! What children can reach and use under each backend. Every server, socket and process is the test's own.

mod attempts;
mod bubblewrap;
mod containers;
mod engine;
mod memory;
mod names;
pub mod users;

/// A process that a test started, and that ends with it.
struct Started(std::process::Child);

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn node(id: &str, script: &str) -> String {
    format!("id: {id}, command: {}", serde_json::Value::from(script))
}
