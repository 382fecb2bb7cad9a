//! As contend.c, with the locks of Rust's standard library, and beside threads that wait for no lock.
use std::sync::{mpsc, Condvar, Mutex, RwLock};
use std::thread;
use std::time::Duration;

static ACCOUNTS: Mutex<u64> = Mutex::new(0);
static CATALOG: RwLock<u64> = RwLock::new(0);
static IDLE: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

fn start(name: &str, work: impl FnOnce() + Send + 'static) -> thread::JoinHandle<()> {
    thread::Builder::new().name(name.into()).spawn(work).unwrap()
}

fn sleeping_posters() -> usize {
    let threads = std::fs::read_dir("/proc/self/task").unwrap();
    let states = threads.filter_map(|entry| std::fs::read_to_string(entry.ok()?.path().join("stat")).ok());
    states.filter(|state| state.contains("(poster) S")).count()
}

/// Holds the guard for 100 ms from when three threads are asleep in each of the functions.
#[inline(never)]
fn audit<Guard>(guard: Guard, waits: &[fn()]) {
    let posters: Vec<_> = waits.repeat(3).into_iter().map(|wait| start("poster", wait)).collect();
    while sleeping_posters() < posters.len() {
        thread::sleep(Duration::from_millis(1));
    }
    thread::sleep(Duration::from_millis(100));
    drop(guard);
    posters.into_iter().for_each(|poster| poster.join().unwrap());
}

fn main() {
    let (sender, receiver) = mpsc::channel::<()>();
    // Closing a channel contends for a mutex inside it.
    std::mem::forget(sender);
    start("idler", move || receiver.recv().unwrap_or(()));
    // A condition that has been notified twice expects the value of a contended mutex.
    IDLE.1.notify_all();
    IDLE.1.notify_all();
    start("idler", || drop(IDLE.1.wait(IDLE.0.lock().unwrap())));
    let auditor = start("auditor", || {
        audit(ACCOUNTS.lock(), &[|| drop(ACCOUNTS.lock())]);
        audit(CATALOG.write(), &[|| drop(CATALOG.read()), || drop(CATALOG.write())]);
    });
    auditor.join().unwrap();
}
