//! What follows from the model, whatever it was read from.

pub mod occupancy;
