//! `kubectl slicekeeper`. A second copy of the program would double the time of an install, so this starts the first.

mod hand_over;

fn main() -> std::process::ExitCode {
    hand_over::to_slicekeeper(&[])
}
