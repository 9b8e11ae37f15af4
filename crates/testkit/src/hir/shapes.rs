//! Functions on which some way of constructing or checking SSA form is quadratic.

use super::script::{Script, Step};

/// A family of functions. Each has a number of phis in proportion to its size, and ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A chain of conditionals. Each sets its own variable, which lives from start to end.
    Conditionals,
    /// The same, inside a loop.
    ConditionalsInLoop,
    /// A chain of tests that each set a variable and can leave for one shared exit.
    EarlyExits,
    /// Nested conditionals. Each sets its own variable, which is read after its join.
    NestedConditionals,
    /// Nested loops, each with its own counter, all read in the innermost.
    NestedLoops,
    /// One switch. Each case has its own variable, and adds to a shared one.
    Switch,
    /// One switch whose cases fall through, each reading the variable of the one before.
    FallThrough,
    /// A chain of loops with two entries, each with its own variable.
    Irreducible,
    /// One loop that moves each variable into the next.
    Rotation,
}

/// The parameter, and the variable that everything is added to.
const INPUT: u32 = 0;
const SUM: u32 = 1;

impl Shape {
    /// Every shape.
    pub const ALL: [Self; 9] = [
        Self::Conditionals,
        Self::ConditionalsInLoop,
        Self::EarlyExits,
        Self::NestedConditionals,
        Self::NestedLoops,
        Self::Switch,
        Self::FallThrough,
        Self::Irreducible,
        Self::Rotation,
    ];

    /// The function with `size` conditionals, loops or cases, and as many variables.
    pub fn script(self, size: u32) -> Script {
        let mut script = Script { variables: 2, ..Script::default() };
        script.steps.extend([Step::Set(INPUT), Step::Constant(0), Step::Set(SUM)]);
        let variables: Vec<_> = (0..size).map(|_| script.variable()).collect();
        variables.iter().for_each(|&variable| script.assign(variable, variable.into()));
        match self {
            Self::Conditionals => script.conditionals(&variables),
            Self::ConditionalsInLoop => script.twice(|script| script.conditionals(&variables)),
            Self::EarlyExits => script.early_exits(&variables),
            Self::NestedConditionals => script.nested_conditionals(&variables),
            Self::NestedLoops => script.nested_loops(&variables),
            Self::Switch | Self::FallThrough => {
                script.switch(&variables, self == Self::FallThrough)
            }
            Self::Irreducible => script.irreducible(&variables),
            Self::Rotation => script.twice(|script| {
                script.accumulate(&variables[..1]);
                for pair in variables.windows(2) {
                    script.steps.extend([Step::Get(pair[1]), Step::Set(pair[0])]);
                }
                script.increase(variables[variables.len() - 1], 1);
            }),
        }
        script.steps.extend([Step::Get(SUM), Step::Return]);
        script
    }
}

impl Script {
    fn assign(&mut self, variable: u32, value: i64) {
        self.steps.extend([Step::Constant(value), Step::Set(variable)]);
    }

    fn increase(&mut self, variable: u32, by: i64) {
        self.steps.extend([
            Step::Get(variable),
            Step::Constant(by),
            Step::Add,
            Step::Set(variable),
        ]);
    }

    fn accumulate(&mut self, variables: &[u32]) {
        for &variable in variables {
            self.steps.extend([Step::Get(SUM), Step::Get(variable), Step::Add, Step::Set(SUM)]);
        }
    }

    fn go_on_in(&mut self, block: u32) {
        self.steps.extend([Step::Jump(block), Step::Enter(block)]);
    }

    /// Goes on in a new block if `variable` is not 0, and otherwise to `otherwise`.
    fn only_if(&mut self, variable: u32, otherwise: u32) {
        let next = self.block();
        self.steps.extend([
            Step::Get(variable),
            Step::Branch([next, otherwise]),
            Step::Enter(next),
        ]);
    }

    /// Counts `counter` down, and goes back to `head` until it is 0.
    fn repeat(&mut self, counter: u32, head: u32) {
        let next = self.block();
        self.increase(counter, -1);
        self.steps.extend([Step::Get(counter), Step::Branch([head, next]), Step::Enter(next)]);
    }

    fn twice(&mut self, body: impl FnOnce(&mut Self)) {
        let (counter, head) = (self.variable(), self.block());
        self.assign(counter, 2);
        self.go_on_in(head);
        body(self);
        self.repeat(counter, head);
    }

    fn conditionals(&mut self, variables: &[u32]) {
        for &variable in variables {
            let join = self.block();
            self.only_if(INPUT, join);
            self.increase(variable, 1);
            self.go_on_in(join);
        }
        self.accumulate(variables);
    }

    fn early_exits(&mut self, variables: &[u32]) {
        let exit = self.block();
        for &variable in variables {
            self.increase(variable, 1);
            self.accumulate(&[variable]);
            self.only_if(INPUT, exit);
        }
        self.go_on_in(exit);
    }

    fn nested_conditionals(&mut self, variables: &[u32]) {
        let joins: Vec<_> = variables.iter().map(|_| self.block()).collect();
        for (&variable, &join) in variables.iter().zip(&joins) {
            self.only_if(INPUT, join);
            self.increase(variable, 1);
        }
        for (&variable, &join) in variables.iter().zip(&joins).rev() {
            self.go_on_in(join);
            self.accumulate(&[variable]);
        }
    }

    fn nested_loops(&mut self, variables: &[u32]) {
        let loops: Vec<_> = variables.iter().map(|_| [self.block(), self.block()]).collect();
        for (&variable, &[head, exit]) in variables.iter().zip(&loops) {
            self.assign(variable, 1);
            self.go_on_in(head);
            self.only_if(variable, exit);
        }
        self.accumulate(variables);
        for (&variable, &[head, exit]) in variables.iter().zip(&loops).rev() {
            self.increase(variable, -1);
            self.steps.extend([Step::Jump(head), Step::Enter(exit)]);
        }
    }

    fn switch(&mut self, variables: &[u32], falls_through: bool) {
        let targets: Box<[u32]> = (0..=variables.len()).map(|_| self.block()).collect();
        let exit = targets[variables.len()];
        self.steps.extend([Step::Get(INPUT), Step::Switch(targets.clone())]);
        for (index, &variable) in variables.iter().enumerate() {
            self.steps.push(Step::Enter(targets[index]));
            self.increase(variable, 1);
            self.accumulate(&[variables[index.saturating_sub(1)], variable]);
            self.steps.push(Step::Jump(if falls_through { targets[index + 1] } else { exit }));
        }
        self.steps.push(Step::Enter(exit));
    }

    fn irreducible(&mut self, variables: &[u32]) {
        for &variable in variables {
            let (counter, first, second) = (self.variable(), self.block(), self.block());
            self.assign(counter, 2);
            self.steps.extend([
                Step::Get(INPUT),
                Step::Branch([first, second]),
                Step::Enter(first),
            ]);
            self.increase(variable, 1);
            self.go_on_in(second);
            self.repeat(counter, first);
        }
        self.accumulate(variables);
    }
}
