// Calls a function on the lines before and after a hot loop, until it is killed.
#[inline(never)]
fn total(rounds: u32) -> u32 {
    let mut sum = std::process::id(); // once
    for index in 0..rounds {
        sum = (sum % 65521) * 31 + index;
    }
    sum + std::process::id() // once
}

fn main() {
    println!("ready");
    while total(300000) > 0 {}
}
