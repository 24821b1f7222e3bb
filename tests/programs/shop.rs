// Names as rustc mangles them, and a panic that unwinds through traced frames.
mod cart {
    #[inline(never)]
    pub fn total<T: Into<u32>>(price: T) -> u32 {
        let price = price.into();
        assert!(price > 0, "nothing is free");
        price * 2
    }
}

fn main() {
    let failed = std::panic::catch_unwind(|| cart::total(0u8)).is_err();
    println!("{} {}", failed, cart::total(2u8));
}
