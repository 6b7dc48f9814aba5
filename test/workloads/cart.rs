// Spends SECONDS (or one) in a method, half of it in another thread.
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

struct Cart(u64);

impl Cart {
    #[inline(never)]
    fn total(&mut self) {
        let mut prices = BTreeMap::new();
        for i in 0..5000u64 {
            *prices.entry((i * 7919 % 1000).to_string()).or_insert(0) += i;
        }
        self.0 += prices.len() as u64;
    }
}

fn shop() -> u64 {
    let seconds = std::env::args().nth(1).map_or(1, |text| text.parse().unwrap());
    let (mut cart, start) = (Cart(0), Instant::now());
    while start.elapsed() < Duration::from_millis(500 * seconds) {
        cart.total();
    }
    cart.0
}

fn main() {
    println!("{}", std::thread::spawn(shop).join().unwrap() + shop());
}
