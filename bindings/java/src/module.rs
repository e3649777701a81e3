//! A program with the methods that were loaded from it, and the table in which Java finds it.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pteron::train::{Optimizer, Trainer};
use pteron::{Canceller, Method, MethodGroup, MethodMeta, Options, Program, Snapshot, Value, ensure, error};
use pteron_tools::etdump::EtDump;

use crate::errors::{Failure, Result};

/// Java holds a key, never a pointer, and keys are not reused: a stale one is an error and nothing worse.
pub type Table<T> = Mutex<BTreeMap<i64, Arc<T>>>;

static OPEN: Table<Module> = Mutex::new(BTreeMap::new());
static OPTIMIZERS: Table<Mutex<Optimizer>> = Mutex::new(BTreeMap::new());
static SNAPSHOTS: Table<Snapshots> = Mutex::new(BTreeMap::new());
static NEXT_KEY: AtomicI64 = AtomicI64::new(1);

enum Loaded {
    One(Box<Method>),
    Group(MethodGroup),
}

impl Loaded {
    fn method(&mut self, member: usize) -> &mut Method {
        match self {
            Self::One(method) => method,
            Self::Group(group) => group.activate(member),
        }
    }

    fn all(&self) -> &[Method] {
        match self {
            Self::One(method) => std::slice::from_ref(method),
            Self::Group(group) => group.methods(),
        }
    }

    fn reset(&mut self) -> pteron::Result<()> {
        match self {
            Self::One(method) => method.reset(),
            Self::Group(group) => group.reset(),
        }
    }
}

#[derive(Clone)]
struct Member {
    loaded: Arc<Mutex<Loaded>>,
    /// Its position in its group, or 0.
    position: usize,
    canceller: Canceller,
    is_running: Arc<AtomicBool>,
}

type Methods = BTreeMap<String, Member>;
/// By the name of a method, or of the first of a group.
type Snapshots = BTreeMap<String, Vec<Snapshot>>;

pub fn find<T>(table: &Table<T>, key: i64) -> Result<Arc<T>> {
    lock(table).get(&key).cloned().ok_or(Failure::Closed)
}

pub fn keep<T>(table: &Table<T>, item: T) -> i64 {
    let key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
    lock(table).insert(key, Arc::new(item));
    key
}

pub fn keep_optimizer(optimizer: Optimizer) -> Result<i64> {
    optimizer.check()?;
    Ok(keep(&OPTIMIZERS, optimizer.into()))
}

pub fn with_optimizer<T>(key: i64, body: impl FnOnce(&mut Optimizer) -> pteron::Result<T>) -> Result<T> {
    let optimizer = find(&OPTIMIZERS, key)?;
    Ok(body(&mut lock(&optimizer))?)
}

pub struct Module {
    pub program: Program,
    pub options: Options,
    /// Each method has a lock of its own, so that different ones run side by side.
    methods: Mutex<Methods>,
    metas: Mutex<BTreeMap<String, Arc<MethodMeta>>>,
    trainers: Mutex<BTreeMap<String, Trainer>>,
    /// While runs are recorded, they all take turns.
    dump: Option<Mutex<EtDump>>,
}

/// A method can run again after a failure, so a panic need not poison it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Module {
    pub fn open(program: Program, options: Options, records: bool) -> i64 {
        let (methods, metas, trainers) = Default::default();
        keep(&OPEN, Self { program, options, methods, metas, trainers, dump: records.then(Mutex::default) })
    }

    pub fn find(key: i64) -> Result<Arc<Self>> {
        find(&OPEN, key)
    }

    /// Calls that are in progress finish, and the last of them frees the module, the optimizer or the snapshot.
    pub fn close(key: i64) {
        // Freeing takes a while, so it waits until the table is unlocked.
        let module = lock(&OPEN).remove(&key);
        let (optimizer, snapshots) = (lock(&OPTIMIZERS).remove(&key), lock(&SNAPSHOTS).remove(&key));
        drop((module, optimizer, snapshots));
        #[cfg(feature = "tasks")]
        crate::tasks::close(key);
    }

    pub fn meta(&self, name: &str) -> pteron::Result<Arc<MethodMeta>> {
        let mut metas = lock(&self.metas);
        if !metas.contains_key(name) {
            metas.insert(name.into(), self.program.meta(name)?.into());
        }
        Ok(Arc::clone(&metas[name]))
    }

    fn loaded(&self, name: &str) -> pteron::Result<Member> {
        let mut methods = lock(&self.methods);
        if !methods.contains_key(name) {
            add(&mut methods, &[name], Loaded::One(self.program.method_with(name, &self.options)?.into()));
        }
        Ok(methods[name].clone())
    }

    pub fn load(&self, name: &str) -> pteron::Result<()> {
        self.loaded(name).map(drop)
    }

    pub fn load_group(&self, names: &[&str]) -> pteron::Result<()> {
        let mut methods = lock(&self.methods);
        for name in names {
            ensure!(
                !methods.contains_key(*name),
                InvalidInput,
                "`{name}` is loaded already; load its group first"
            );
        }
        add(&mut methods, names, Loaded::Group(self.program.method_group(names, &self.options)?));
        Ok(())
    }

    /// Runs a method, and lets `read` see the outputs before another thread can run it again.
    pub fn run<T>(
        &self,
        name: &str,
        inputs: &[Value],
        read: impl FnOnce(&[Value]) -> Result<T>,
    ) -> Result<T> {
        let member = self.loaded(name)?;
        let mut loaded = lock(&member.loaded);
        member.is_running.store(true, Ordering::Relaxed);
        let outputs = match &self.dump {
            Some(dump) => lock(dump).run(loaded.method(member.position), inputs),
            None => loaded.method(member.position).run(inputs),
        };
        member.is_running.store(false, Ordering::Relaxed);
        read(outputs?)
    }

    pub fn cancel(&self) {
        let methods = lock(&self.methods);
        methods
            .values()
            .filter(|member| member.is_running.load(Ordering::Relaxed))
            .for_each(|member| member.canceller.cancel());
    }

    /// Each method that stands alone, and the first of each group.
    fn leaders(&self) -> impl Iterator<Item = (String, Arc<Mutex<Loaded>>)> {
        let methods = lock(&self.methods).clone();
        methods
            .into_iter()
            .filter(|(_, member)| member.position == 0)
            .map(|(name, member)| (name, member.loaded))
    }

    pub fn reset(&self) -> pteron::Result<()> {
        self.leaders().try_for_each(|(_, loaded)| lock(&loaded).reset())
    }

    pub fn snapshot(&self) -> pteron::Result<i64> {
        let snapshots = self.leaders().map(|(name, loaded)| match &mut *lock(&loaded) {
            Loaded::One(method) => Ok((name, vec![method.snapshot()?])),
            Loaded::Group(group) => Ok((name, group.snapshot()?)),
        });
        Ok(keep(&SNAPSHOTS, snapshots.collect::<pteron::Result<_>>()?))
    }

    /// A method that was not loaded at the snapshot had its first state then.
    pub fn restore(&self, key: i64) -> Result<()> {
        let snapshots = find(&SNAPSHOTS, key)?;
        snapshots.keys().try_for_each(|name| self.load(name))?;
        Ok(self.leaders().try_for_each(|(name, loaded)| {
            match (&mut *lock(&loaded), snapshots.get(&name).map(Vec::as_slice)) {
                (loaded, None) => loaded.reset(),
                (Loaded::One(method), Some([snapshot])) => method.restore(snapshot),
                (Loaded::Group(group), Some(snapshots)) => group.restore(snapshots),
                _ => Err(error!(InvalidInput, "the snapshot has `{name}` in a group; load that first")),
            }
        })?)
    }

    /// Whether runs are recorded.
    pub fn save_dump(&self, path: &str) -> pteron::Result<bool> {
        let Some(bytes) = self.dump.as_ref().map(|dump| lock(dump).to_bytes()) else { return Ok(false) };
        pteron::replace::save(path.as_ref(), |out| out.write_all(&bytes)).map(|()| true)
    }

    pub fn with_trainer<T>(&self, name: &str, body: impl FnOnce(&mut Trainer) -> Result<T>) -> Result<T> {
        match lock(&self.trainers).entry(name.into()) {
            Entry::Occupied(known) => body(known.into_mut()),
            Entry::Vacant(room) => body(room.insert(Trainer::new(&self.program, name, &self.options)?)),
        }
    }
}

fn add(methods: &mut Methods, names: &[&str], loaded: Loaded) {
    let cancellers = Vec::from_iter(loaded.all().iter().map(Method::canceller));
    let loaded = Arc::new(Mutex::new(loaded));
    for (position, (&name, canceller)) in names.iter().zip(cancellers).enumerate() {
        methods.insert(
            name.into(),
            Member { loaded: Arc::clone(&loaded), position, canceller, is_running: Arc::default() },
        );
    }
}
