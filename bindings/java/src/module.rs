//! A program with the methods that were loaded from it, and the table in which Java finds it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pteron::{Method, MethodGroup, MethodMeta, Options, Program, Value, ensure};

use crate::errors::{Failure, Result};

/// Java holds a key, never a pointer, and keys are not reused: a stale one is an error and nothing worse.
static OPEN: Mutex<BTreeMap<i64, Arc<Module>>> = Mutex::new(BTreeMap::new());
static NEXT_KEY: AtomicI64 = AtomicI64::new(1);

enum Loaded {
    One(Box<Method>),
    Group(MethodGroup),
}

type Methods = BTreeMap<String, Arc<Mutex<Loaded>>>;

pub struct Module {
    pub program: Program,
    options: Options,
    /// Each method has a lock of its own, so that different ones run side by side.
    methods: Mutex<Methods>,
    metas: Mutex<BTreeMap<String, Arc<MethodMeta>>>,
}

/// A method can run again after a failure, so a panic need not poison it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Module {
    pub fn open(program: Program, options: Options) -> i64 {
        let key = NEXT_KEY.fetch_add(1, Ordering::Relaxed);
        lock(&OPEN).insert(
            key,
            Arc::new(Self { program, options, methods: Mutex::default(), metas: Mutex::default() }),
        );
        key
    }

    pub fn find(key: i64) -> Result<Arc<Self>> {
        lock(&OPEN).get(&key).cloned().ok_or(Failure::Closed)
    }

    /// Calls that are in progress finish, and the last of them frees the module.
    pub fn close(key: i64) {
        // Freeing takes a while, so it waits until the table is unlocked.
        let module = lock(&OPEN).remove(&key);
        drop(module);
    }

    pub fn meta(&self, name: &str) -> pteron::Result<Arc<MethodMeta>> {
        let mut metas = lock(&self.metas);
        if !metas.contains_key(name) {
            metas.insert(name.into(), self.program.meta(name)?.into());
        }
        Ok(Arc::clone(&metas[name]))
    }

    fn loaded(&self, name: &str) -> pteron::Result<Arc<Mutex<Loaded>>> {
        let mut methods = lock(&self.methods);
        if let Some(loaded) = methods.get(name) {
            return Ok(Arc::clone(loaded));
        }
        let loaded = Arc::new(Mutex::new(Loaded::One(self.program.method_with(name, &self.options)?.into())));
        methods.insert(name.into(), Arc::clone(&loaded));
        Ok(loaded)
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
        let group = Arc::new(Mutex::new(Loaded::Group(self.program.method_group(names, &self.options)?)));
        methods.extend(names.iter().map(|&name| (name.into(), Arc::clone(&group))));
        Ok(())
    }

    /// Runs a method, and lets `read` see the outputs before another thread can run it again.
    pub fn run<T>(
        &self,
        name: &str,
        inputs: &[Value],
        read: impl FnOnce(&[Value]) -> Result<T>,
    ) -> Result<T> {
        let loaded = self.loaded(name)?;
        match &mut *lock(&loaded) {
            Loaded::One(method) => read(method.run(inputs)?),
            Loaded::Group(group) => read(group.run(name, inputs)?),
        }
    }

    pub fn reset(&self) -> pteron::Result<()> {
        let methods = lock(&self.methods).clone();
        methods.values().try_for_each(|loaded| match &mut *lock(loaded) {
            Loaded::One(method) => method.reset(),
            Loaded::Group(group) => group.reset(),
        })
    }
}
