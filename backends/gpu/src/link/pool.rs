//! Lets intermediate values share buffers. A dispatch cannot both read and write one, so they share by time alone.

use crate::lower::{Schedule, Store, Work};

/// The size of each buffer that a part needs, and for each of its scratch stores and inputs that is used, which it is in.
pub(super) fn plan(schedule: &Schedule, is_shared: bool) -> (Vec<usize>, Vec<Option<usize>>) {
    let end = schedule.stages.len() + 1;
    // The first and the last time of each store. The upload is at 0.
    let mut spans: Vec<Option<[usize; 2]>> = vec![None; schedule.stores.len()];
    let mut note = |store: usize, time: usize| {
        let first = if matches!(schedule.stores[store], Store::Input(..)) { 0 } else { time };
        spans[store].get_or_insert([first, time])[1] = time;
    };
    for (index, stage) in schedule.stages.iter().enumerate() {
        if let Work::Task(task) = &stage.work {
            task.kernels
                .iter()
                .flat_map(|kernel| &kernel.bindings)
                .for_each(|own| note(own.store.0, index + 1));
        }
    }
    schedule.outputs.iter().for_each(|output| note(output.store.0, end));

    let needs =
        schedule.stores.iter().zip(spans).enumerate().filter_map(|(index, (store, span))| match *store {
            Store::Scratch(bytes) | Store::Input(_, bytes) => Some((span?, bytes, index)),
            _ => None,
        });
    let mut needs = Vec::from_iter(needs);
    needs.sort_unstable();
    let (mut sizes, mut homes) = (Vec::<usize>::new(), vec![None; schedule.stores.len()]);
    let (mut busy, mut free) = (std::collections::BTreeSet::new(), std::collections::BTreeSet::new());
    for ([first, last], bytes, store) in needs {
        while let Some(&(_, buffer)) = busy.first().filter(|(until, _)| is_shared && *until < first) {
            busy.pop_first();
            free.insert((sizes[buffer], buffer));
        }
        // The smallest that is large enough, or else the largest, which grows.
        let best = free.range((bytes, 0)..).next().or(free.last()).copied();
        let buffer = best.filter(|best| free.remove(best)).map_or(sizes.len(), |(_, buffer)| buffer);
        sizes.resize(sizes.len().max(buffer + 1), 0);
        (sizes[buffer], homes[store]) = (sizes[buffer].max(bytes), Some(buffer));
        busy.insert((last, buffer));
    }
    (sizes, homes)
}
