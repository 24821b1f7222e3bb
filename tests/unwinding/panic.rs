// A panic passes a call that drops a value, and is caught.
struct Guard;

impl Drop for Guard {
    #[inline(always)]
    fn drop(&mut self) {
        step_dropped();
    }
}

#[no_mangle]
#[inline(never)]
fn step_dropped() {
    println!("dropped");
}

#[no_mangle]
#[inline(never)]
fn step_panics() {
    std::panic::resume_unwind(Box::new(1));
}

#[no_mangle]
#[inline(never)]
fn step_holds() {
    let _guard = Guard;
    step_panics();
}

fn main() {
    assert!(std::panic::catch_unwind(step_holds).is_err());
}
