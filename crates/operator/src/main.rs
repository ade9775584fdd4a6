//! The `slicekeeper` command.

fn main() {}
