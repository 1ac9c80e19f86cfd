//! What the two targets that read cubins share.

use custack::readers::cubin;

pub fn read(bytes: &[u8]) {
    let Ok(module) = cubin::read(bytes, None) else { return };
    for (id, function) in module.iter().take(4) {
        module.locate(id, function.calls.first().map_or(function.address, |call| call.address));
    }
}
