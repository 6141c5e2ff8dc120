//! Shares work out among threads.

use std::thread;

/// Calls `work` on at most `most_threads` slices of the items at the same time, and gives the results in order.
pub fn in_slices<T: Sync, R: Send>(items: &[T], most_threads: usize, work: impl Fn(&[T]) -> R + Sync) -> Vec<R> {
    let slices = items.chunks(items.len().div_ceil(most_threads.max(1)).max(1));
    if slices.len() <= 1 {
        return slices.map(work).collect();
    }
    thread::scope(|threads| {
        let started: Vec<_> =
            slices.map(|slice| (slice, thread::Builder::new().spawn_scoped(threads, || work(slice)))).collect();
        let finish = |(slice, thread): (_, std::io::Result<thread::ScopedJoinHandle<R>>)| match thread {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(_) => work(slice),
        };
        started.into_iter().map(finish).collect()
    })
}
