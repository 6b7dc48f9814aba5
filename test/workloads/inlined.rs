// Spends 60, 30 and 10% of about SECONDS in three functions that are inlined, with the iterators that they use.
use std::time::Instant;

#[inline(always)]
fn churn(seed: u64, rounds: u64) -> u64 {
    (0..rounds).map(|i| i ^ 0x55).fold(seed, |sum, i| (sum ^ (sum >> 7)).wrapping_mul(31).wrapping_add(i))
}

#[inline(always)]
fn sixty(seed: u64) -> u64 {
    churn(seed, 6_000_000)
}

#[inline(always)]
fn thirty(seed: u64) -> u64 {
    churn(seed, 3_000_000)
}

#[inline(always)]
fn ten(seed: u64) -> u64 {
    churn(seed, 1_000_000)
}

fn main() {
    let seconds: f64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let (mut sum, start) = (1, Instant::now());
    while start.elapsed().as_secs_f64() < seconds {
        sum = sixty(sum);
        sum = thirty(sum);
        sum = ten(sum);
    }
    println!("{}", sum);
}
