// names NUMBER: generic functions that are inlined into one another.
mod shop {
    pub struct Basket<T>(pub Vec<T>);

    impl<T: Copy + Into<u64>> Basket<T> {
        #[inline(always)]
        fn price(item: T) -> u64 {
            item.into().wrapping_mul(2654435761) >> 7
        }

        #[inline(never)]
        pub fn total(&self) -> u64 {
            self.0.iter().map(|item| Self::price(*item)).fold(0, |sum, price| sum ^ price)
        }
    }
}

fn main() {
    let count: u32 = std::env::args().nth(1).unwrap().parse().unwrap();
    println!("{}", shop::Basket((0..count).collect()).total());
}
