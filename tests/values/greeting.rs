// A slice takes two registers, so `times` comes in the third.
#[inline(never)]
fn greet(name: &str, times: u32, is_loud: bool, pitch: f64) -> f64 {
    (name.len() as u32 * times + is_loud as u32) as f64 * pitch
}

fn main() {
    let one = std::env::args().count();
    println!("{}", greet(&"hello"[one..], one as u32 + 6, one == 1, one as f64 / 2.0));
}
