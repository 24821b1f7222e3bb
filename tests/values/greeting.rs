// A slice takes two registers, so `times` comes in the third.
#[inline(never)]
fn greet(name: &str, times: u32, is_loud: bool, pitch: f64) -> f64 {
    (name.len() as u32 * times + is_loud as u32) as f64 * pitch
}

// It makes room for `count` with a push.
#[inline(never)]
fn relay(count: usize) -> usize {
    wide(count)
}

// The pages of its frame are probed.
#[inline(never)]
fn wide(count: usize) -> usize {
    let table = [count; 700];
    table[count]
}

struct Order {
    id: usize,
    sizes: [usize; 4],
}

#[inline(never)]
fn inspect(order: &Order) -> usize {
    order.id + order.sizes[0]
}

// It keeps the address of `order` in its frame during the first call.
#[inline(never)]
fn take(order: Order, count: usize) -> usize {
    relay(count) + inspect(&order)
}

fn main() {
    let one = std::env::args().count();
    take(Order { id: one + 3, sizes: [one; 4] }, one);
    println!("{}", greet(&"hello"[one..], one as u32 + 6, one == 1, one as f64 / 2.0));
}
