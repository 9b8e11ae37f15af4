//! From text to bytecode. Nothing here is about Phinch.

/// Deeper expressions are refused, since reading and translating them recurses.
const DEEPEST: usize = 200;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Operator {
    Add,
    Subtract,
    Multiply,
    Less,
}

pub(crate) const OPERATORS: [(&str, Operator); 4] = [
    ("+", Operator::Add),
    ("-", Operator::Subtract),
    ("*", Operator::Multiply),
    ("<", Operator::Less),
];

/// An instruction finds its operands from its own slot upwards, and leaves its result there.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Op {
    Integer(i32),
    Nil,
    /// Copies from, or to, another slot.
    Get(usize),
    Set(usize),
    Arithmetic(Operator),
    Pair,
    /// Reads a pair's word at this offset.
    Field(i32),
    Call(usize),
    /// Every jump goes to a label.
    Label,
    Jump(usize),
    JumpIfNil(usize),
    Return,
}

#[derive(Default)]
pub(crate) struct Function {
    pub(crate) name: String,
    pub(crate) arity: usize,
    /// How many slots a frame has: arguments, then variables and temporaries as they nest.
    pub(crate) slots: usize,
    /// Each instruction, and its slot.
    pub(crate) code: Vec<(Op, usize)>,
}

enum Tree<'a> {
    Word(&'a str),
    List(Vec<Tree<'a>>),
}
use Tree::{List, Word};

fn read(text: &str) -> Result<Vec<Tree<'_>>, String> {
    let (mut list, mut outer) = (Vec::new(), Vec::new());
    for word in text.split_whitespace() {
        match word {
            "(" if outer.len() == DEEPEST => return Err("lists nest too deeply".into()),
            "(" => outer.push(std::mem::take(&mut list)),
            ")" => {
                let inner = std::mem::replace(&mut list, outer.pop().ok_or("a `)` has no `(`")?);
                list.push(List(inner));
            }
            _ => list.push(Word(word)),
        }
    }
    if outer.is_empty() { Ok(list) } else { Err("a `(` has no `)`".into()) }
}

/// The name and parameters of a `(def (name parameter…) body…)`, and its body.
fn definition<'t, 'a>(tree: &'t Tree<'a>) -> Option<(Vec<&'a str>, &'t [Tree<'a>])> {
    let List(items) = tree else { return None };
    let [Word("def"), List(head), body @ ..] = items.as_slice() else { return None };
    let words = head.iter().map(|item| if let Word(word) = item { Some(*word) } else { None });
    Some((words.collect::<Option<Vec<_>>>().filter(|words| !words.is_empty())?, body))
}

pub(crate) fn parse(text: &str) -> Result<Vec<Function>, String> {
    let lines: Vec<_> = text.lines().filter_map(|line| line.split(';').next()).collect();
    let text = lines.join(" ").replace('(', " ( ").replace(')', " ) ");
    let trees = read(&text)?;
    let definitions: Option<Vec<_>> = trees.iter().map(definition).collect();
    let definitions = definitions.ok_or("expected `(def (name parameter…) body…)`")?;
    let callees: Vec<_> = definitions.iter().map(|(head, _)| (head[0], head.len() - 1)).collect();
    let functions = definitions.iter().map(|(head, body)| {
        let (name, arity) = (head[0].to_owned(), head.len() - 1);
        let variables = head[1..].iter().copied().zip(0..).collect();
        let function = Function { name, arity, ..Function::default() };
        let mut writer = Writer { callees: &callees, variables, function };
        writer.sequence(body, arity).map_err(|error| format!("in `{}`: {error}", head[0]))?;
        writer.emit(Op::Return, arity);
        Ok(writer.function)
    });
    functions.collect()
}

struct Writer<'a> {
    /// Each function's name and arity, and the name and slot of each variable in scope.
    callees: &'a [(&'a str, usize)],
    variables: Vec<(&'a str, usize)>,
    function: Function,
}

impl<'a> Writer<'a> {
    fn emit(&mut self, op: Op, slot: usize) -> usize {
        self.function.slots = self.function.slots.max(slot + 1);
        self.function.code.push((op, slot));
        self.function.code.len() - 1
    }

    /// Makes the instruction at `from` a jump to here.
    fn land(&mut self, from: usize, jump: fn(usize) -> Op, slot: usize) {
        self.function.code[from].0 = jump(self.emit(Op::Label, slot));
    }

    fn variable(&self, name: &str) -> Result<usize, String> {
        let found = self.variables.iter().rfind(|variable| variable.0 == name);
        Ok(found.ok_or(format!("there is no variable `{name}`"))?.1)
    }

    fn sequence(&mut self, trees: &[Tree<'a>], slot: usize) -> Result<(), String> {
        if trees.is_empty() {
            self.emit(Op::Nil, slot);
        }
        trees.iter().try_for_each(|tree| self.expression(tree, slot))
    }

    fn expression(&mut self, tree: &Tree<'a>, slot: usize) -> Result<(), String> {
        let last = match tree {
            Word("nil") => Op::Nil,
            Word(word) => {
                word.parse().map(Op::Integer).or_else(|_| self.variable(word).map(Op::Get))?
            }
            List(items) => match items.as_slice() {
                [Word("let"), Word(name), value, body @ ..] => {
                    self.expression(value, slot)?;
                    self.variables.push((name, slot));
                    self.sequence(body, slot + 1)?;
                    self.variables.pop();
                    Op::Get(slot + 1)
                }
                [Word("set"), Word(name), value] => {
                    self.expression(value, slot)?;
                    Op::Set(self.variable(name)?)
                }
                [Word("if"), test, yes, no] => {
                    self.expression(test, slot)?;
                    let to_no = self.emit(Op::JumpIfNil(0), slot);
                    self.expression(yes, slot)?;
                    let to_end = self.emit(Op::Jump(0), slot);
                    self.land(to_no, Op::JumpIfNil, slot);
                    self.expression(no, slot)?;
                    self.land(to_end, Op::Jump, slot);
                    return Ok(());
                }
                [Word("while"), test, body @ ..] => {
                    let start = self.emit(Op::Label, slot);
                    self.expression(test, slot)?;
                    let to_end = self.emit(Op::JumpIfNil(0), slot);
                    self.sequence(body, slot)?;
                    self.emit(Op::Jump(start), slot);
                    self.land(to_end, Op::JumpIfNil, slot);
                    return Ok(());
                }
                [Word(name), arguments @ ..] => {
                    for (argument, slot) in arguments.iter().zip(slot..) {
                        self.expression(argument, slot)?;
                    }
                    self.callee(name, arguments.len())?
                }
                _ => return Err("a list must start with a name".into()),
            },
        };
        self.emit(last, slot);
        Ok(())
    }

    fn callee(&self, name: &str, count: usize) -> Result<Op, String> {
        match (name, count, OPERATORS.iter().find(|operator| operator.0 == name)) {
            (_, 2, Some(operator)) => Ok(Op::Arithmetic(operator.1)),
            ("pair", 2, _) => Ok(Op::Pair),
            ("head", 1, _) => Ok(Op::Field(0)),
            ("tail", 1, _) => Ok(Op::Field(8)),
            _ => (self.callees.iter().position(|&callee| callee == (name, count)).map(Op::Call))
                .ok_or(format!("there is no function `{name}` of {count} arguments")),
        }
    }
}
