//! Visits each number below a count once, in a scattered order that starts with 0. It needs no memory for them.

pub struct Walk {
    count: u64,
    multiplier: u64,
    step: u64,
}

impl Walk {
    pub fn new(count: u64, random_bits: u64) -> Self {
        Self { count, multiplier: random_bits | 1, step: 0 }
    }

    /// An odd multiplier permutes the numbers below a power of two, and so does folding their high bits in.
    fn scatter(&self, number: u64) -> u64 {
        let size = self.count.next_power_of_two();
        let product = number.wrapping_mul(self.multiplier) & (size - 1);
        product ^ (product >> (size.ilog2() / 2 + 1))
    }
}

impl Iterator for Walk {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        while self.step < self.count.next_power_of_two() {
            let number = self.scatter(self.scatter(self.step));
            self.step += 1;
            if number < self.count {
                return Some(number);
            }
        }
        None
    }
}
