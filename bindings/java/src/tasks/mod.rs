//! `pteron_models::Model`, for `NativeTask.java`.

mod exports;
mod inputs;

use std::collections::BTreeMap;
use std::sync::Mutex;

use pteron_models::{Canceller, Job, Model};

use crate::module::{Table, lock};

static MODELS: Table<(Mutex<Model>, Canceller)> = Mutex::new(BTreeMap::new());
/// Each with the key of its model, which it does not keep alive.
static JOBS: Table<(Mutex<Job>, i64)> = Mutex::new(BTreeMap::new());

/// Closing a model stops its work.
pub fn close(key: i64) {
    let (model, job) = (lock(&MODELS).remove(&key), lock(&JOBS).remove(&key));
    model.iter().for_each(|model| model.1.cancel());
    drop((model, job));
}
