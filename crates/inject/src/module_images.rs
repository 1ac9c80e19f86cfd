//! Which image each module came from, so that kernels of one name are told apart.
//!
//! CUPTI reports an image without its module's handle. But it does so during the call that yields the handle.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Mutex;

use crate::ffi::driver::Module;
use crate::lock;

static IMAGES: Mutex<BTreeMap<Module, u32>> = Mutex::new(BTreeMap::new());

thread_local! {
    static LOADED_IN_THIS_CALL: Cell<Option<u32>> = const { Cell::new(None) };
}

pub fn begin_call() {
    LOADED_IN_THIS_CALL.set(None);
}

pub fn image_loaded(number: u32) {
    LOADED_IN_THIS_CALL.set(Some(number));
}

/// The image of a module that this thread's current call has yielded.
pub fn image_of(module: Module) -> Option<u32> {
    let mut images = lock(&IMAGES);
    images.extend(LOADED_IN_THIS_CALL.take().map(|number| (module, number)));
    images.get(&module).copied()
}
