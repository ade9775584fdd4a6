//! The `slicekeeper` command.

/// Most of the heap is short strings, which this packs more tightly than the system's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    slicekeeper::main()
}
