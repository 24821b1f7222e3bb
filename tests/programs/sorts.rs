// Formats, sorts and panics, in the same way in each run.
use std::{collections::BTreeMap, panic};

fn main() {
    panic::set_hook(Box::new(|_| {}));
    let rows: BTreeMap<_, _> = (0..100).map(|i| (format!("{:x}", i * 7919 % 101), i as f64 / 7.0)).collect();
    let mut lines: Vec<_> = rows.iter().map(|row| format!("{:#?}", row)).collect();
    lines.sort_by(|one, other| one.len().cmp(&other.len()));
    let parses = |key: &String| panic::catch_unwind(|| key.to_uppercase().parse::<u8>().unwrap()).is_ok();
    println!("{} {}", lines[0], rows.keys().filter(|key| parses(key)).count());
}
