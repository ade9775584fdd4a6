//! What kubectl runs when Tab is pressed after `kubectl slicekeeper`.

mod hand_over;

fn main() -> std::process::ExitCode {
    hand_over::to_slicekeeper(&["kubectl-complete", "--"])
}
