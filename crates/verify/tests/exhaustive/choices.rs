//! Runs a generator once for every sequence of choices that it can make.

/// An odometer: each choice made so far, and how many there were to choose from.
#[derive(Default)]
pub(crate) struct Choices {
    made: Vec<(usize, usize)>,
    next: usize,
}

impl Choices {
    pub(crate) fn for_all(mut generate: impl FnMut(&mut Self)) {
        let mut choices = Self::default();
        loop {
            choices.next = 0;
            generate(&mut choices);
            while choices.made.pop_if(|(choice, count)| *choice + 1 == *count).is_some() {}
            let Some((choice, _)) = choices.made.last_mut() else { return };
            *choice += 1;
        }
    }

    /// Each number below `count`, which is not 0.
    pub(crate) fn below(&mut self, count: usize) -> usize {
        if self.next == self.made.len() {
            self.made.push((0, count));
        }
        self.next += 1;
        self.made[self.next - 1].0
    }

    pub(crate) fn flip(&mut self) -> bool {
        self.below(2) == 1
    }

    pub(crate) fn pick<T: Copy>(&mut self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| items[self.below(items.len())])
    }
}

#[test]
fn every_sequence_is_made_once() {
    let mut made = Vec::new();
    Choices::for_all(|choices| {
        made.push((0..choices.below(3)).map(|_| choices.below(2).to_string()).collect::<String>());
    });
    assert_eq!(made, ["", "0", "1", "00", "01", "10", "11"]);
}
