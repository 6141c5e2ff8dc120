//! A pool of things that are costly to make, such as worktrees, and can be used again.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};
use scopeguard::ScopeGuard;

/// An item on loan from a [`Pool`]. It goes back when the lease is dropped, also on an error or a panic.
pub type Lease<'a, T> = ScopeGuard<T, Box<dyn FnOnce(T) + Send + 'a>>;

/// When a caller of [`Pool::take`] has to wait.
#[derive(Clone, Copy)]
pub struct PoolLimits {
    /// The most items that may be on loan at a time.
    pub in_use: usize,
    /// The most items that may be under construction at a time. Whoever waits takes the first spare that turns up.
    pub being_made: usize,
}

impl PoolLimits {
    pub const NONE: Self = Self { in_use: usize::MAX, being_made: usize::MAX };
}

pub struct Pool<T> {
    shelf: Arc<Shelf<T>>,
    limits: PoolLimits,
}

/// The part of a pool that its leases share.
struct Shelf<T> {
    stock: Mutex<Stock<T>>,
    changed: Condvar,
}

struct Stock<T> {
    spare: Vec<T>,
    in_use: usize,
    being_made: usize,
    /// How long it took to make the newest item.
    making_took: Duration,
    last_return: Option<Instant>,
}

impl<T> Stock<T> {
    /// While items come back faster than one can be made, it pays to wait for the next. This gives the end of that wait.
    fn spare_expected_by(&self) -> Option<Instant> {
        let expected_by = self.last_return? + self.making_took;
        (self.in_use > 0 && Instant::now() < expected_by).then_some(expected_by)
    }
}

impl<T> Shelf<T> {
    fn update(&self, change: impl FnOnce(&mut Stock<T>)) {
        change(&mut self.stock.lock());
        self.changed.notify_all();
    }
}

impl<T: Send> Pool<T> {
    pub fn new(limits: PoolLimits) -> Self {
        let stock =
            Stock { spare: Vec::new(), in_use: 0, being_made: 0, making_took: Duration::ZERO, last_return: None };
        Self { shelf: Arc::new(Shelf { stock: Mutex::new(stock), changed: Condvar::new() }), limits }
    }

    /// Lends a spare item, or else one from `make`.
    ///
    /// `renew` gets a spare ready for its next user. If it returns false, that spare is dropped and `make` is called.
    pub fn take<'a, E>(
        &self,
        renew: impl FnOnce(&mut T) -> bool,
        make: impl FnOnce() -> Result<T, E>,
    ) -> Result<Lease<'a, T>, E>
    where
        T: 'a,
    {
        let mut spare = self.reserve();
        let reservation = scopeguard::guard((), |()| self.shelf.update(|stock| stock.in_use -= 1));
        let making = usize::from(spare.is_none());
        scopeguard::defer!(self.shelf.update(|stock| stock.being_made -= making));

        let item = match spare.take_if(renew) {
            Some(item) => item,
            None => {
                let began = Instant::now();
                let item = make()?;
                self.shelf.stock.lock().making_took = began.elapsed();
                item
            }
        };
        ScopeGuard::into_inner(reservation);
        let shelf = Arc::clone(&self.shelf);
        let give_back = move |item| {
            shelf.update(|stock| {
                stock.spare.push(item);
                stock.in_use -= 1;
                stock.last_return = Some(Instant::now());
            });
        };
        Ok(scopeguard::guard(item, Box::new(give_back)))
    }

    /// Takes the spare items out of the pool.
    pub fn take_spares(&self) -> Vec<T> {
        std::mem::take(&mut self.shelf.stock.lock().spare)
    }

    /// Waits until the limits allow one more loan, counts it, and returns a spare if there is one.
    fn reserve(&self) -> Option<T> {
        let mut stock = self.shelf.stock.lock();
        loop {
            let must_make = stock.spare.is_empty();
            if stock.in_use >= self.limits.in_use || (must_make && stock.being_made >= self.limits.being_made) {
                self.shelf.changed.wait(&mut stock);
            } else if must_make && let Some(deadline) = stock.spare_expected_by() {
                self.shelf.changed.wait_until(&mut stock, deadline);
            } else {
                break;
            }
        }
        let spare = stock.spare.pop();
        stock.in_use += 1;
        stock.being_made += usize::from(spare.is_none());
        spare
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    #[test]
    fn an_item_is_used_again_unless_it_cannot_be_renewed() {
        let pool = Pool::new(PoolLimits::NONE);
        let take = |renewable, fresh| *pool.take(|_| renewable, || Ok::<_, ()>(fresh)).unwrap();
        assert_eq!([take(true, 1), take(true, 2), take(false, 3), take(true, 4)], [1, 1, 3, 3]);
    }

    #[test]
    fn a_failure_to_make_an_item_frees_its_place() {
        let pool = Pool::new(PoolLimits { in_use: 1, being_made: 1 });
        assert!(pool.take(|_| true, || Err("no room")).is_err());
        assert_eq!(*pool.take(|_| true, || Ok::<_, &str>(7)).unwrap(), 7);
    }

    #[test]
    fn a_spare_is_waited_for_while_items_come_back_faster_than_they_are_made() {
        let pool = Pool::new(PoolLimits::NONE);
        let take = |fresh| pool.take(|_| true, || Ok::<_, ()>(fresh)).unwrap();
        drop(take(1));
        pool.shelf.stock.lock().making_took = Duration::from_secs(3600);
        let lease = take(2);
        std::thread::scope(|threads| {
            let waiting = threads.spawn(|| *take(3));
            std::thread::sleep(Duration::from_millis(20));
            drop(lease);
            assert_eq!(waiting.join().unwrap(), 1);
        });

        pool.shelf.stock.lock().making_took = Duration::from_millis(20);
        assert_eq!([take(4), take(5)].map(|lease| *lease), [1, 5]);
    }

    #[test]
    fn no_more_items_are_made_than_may_be_in_use() {
        let pool = Pool::new(PoolLimits { in_use: 2, ..PoolLimits::NONE });
        let made = AtomicUsize::new(0);
        std::thread::scope(|threads| {
            for _ in 0..16 {
                threads.spawn(|| {
                    let _lease = pool.take(|_| true, || Ok::<_, ()>(made.fetch_add(1, SeqCst))).unwrap();
                    std::thread::sleep(std::time::Duration::from_millis(2));
                });
            }
        });
        assert!(made.into_inner() <= 2);
    }
}
