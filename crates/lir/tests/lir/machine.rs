use phinch_lir::{Class, Machine, MachineBuilder, MachineError, Register, RegisterSet, limits};

/// The error for a machine that has class `int` and its `r0`, and then what `describe` adds.
fn refused(describe: impl FnOnce(&mut MachineBuilder)) -> MachineError {
    let mut machine = MachineBuilder::new();
    let int = machine.class("int", 8);
    machine.register(int, 0, "r0");
    describe(&mut machine);
    machine.finish().unwrap_err()
}

#[test]
fn a_machine_needs_a_class() {
    assert_eq!(MachineBuilder::new().finish(), Err(MachineError::NoClass));
}

#[test]
fn bad_classes_are_refused() {
    let class = |name: &str, size| refused(|it| _ = it.class(name, size));
    for name in ["", "two words", "ref", "derived", "a:b", "a;b"] {
        assert_eq!(class(name, 8), MachineError::BadName(name.into()));
    }
    assert_eq!(class("int", 4), MachineError::DuplicateName("int".into()));
    for size in [0, limits::SLOT_SIZE + 1] {
        assert_eq!(class("wide", size), MachineError::BadSlotSize("wide".into()));
    }
    let too_many =
        refused(|it| (0..limits::CLASSES).for_each(|n| _ = it.class(&format!("c{n}"), 8)));
    assert_eq!(too_many, MachineError::TooManyClasses);
}

#[test]
fn bad_registers_are_refused() {
    let register = |number, name: &str| refused(|it| _ = it.register(Class::FIRST, number, name));
    for name in ["", "const", "s0", "s12", "r 1", "r=1"] {
        assert_eq!(register(1, name), MachineError::BadName(name.into()));
    }
    // 256 must not wrap round to a number that fits.
    for number in [64, 257, usize::MAX] {
        assert_eq!(register(number, "far"), MachineError::BadNumber("far".into()));
    }
    let classless = refused(|it| _ = it.register(Class::new(2).unwrap(), 0, "x0"));
    assert_eq!(classless, MachineError::BadNumber("x0".into()));
}

#[test]
fn a_name_or_number_given_twice_is_refused_with_advice() {
    let same_number = refused(|it| _ = it.register(Class::FIRST, 0, "r0_low"));
    assert_eq!(same_number, MachineError::Overlap("r0_low".into()));
    assert!(same_number.to_string().contains("declare its parts"));
    let in_two_classes = refused(|it| {
        let float = it.class("float", 8);
        it.register(float, 0, "r0");
    });
    assert_eq!(in_two_classes, MachineError::Overlap("r0".into()));
}

#[test]
fn bad_sets_are_refused() {
    let unknown = Register::new(Class::FIRST, 9);
    assert_eq!(refused(|it| it.callee_saved(unknown)), MachineError::UnknownRegister(unknown));
    let subsets = |names: &[&str], members| {
        refused(|it| names.iter().for_each(|name| _ = it.subset(name, members)))
    };
    let none = RegisterSet::EMPTY;
    assert_eq!(
        subsets(&["a"], [unknown].into_iter().collect()),
        MachineError::UnknownRegister(unknown)
    );
    assert_eq!(subsets(&["a b"], none), MachineError::BadName("a b".into()));
    assert_eq!(subsets(&["a", "a"], none), MachineError::DuplicateName("a".into()));
    let too_many =
        refused(|it| (0..=limits::SUBSETS).for_each(|n| _ = it.subset(&format!("x{n}"), none)));
    assert_eq!(too_many, MachineError::TooManySubsets);
}

#[test]
fn the_first_mistake_is_the_one_reported() {
    let error = refused(|it| {
        it.class("wide", 0);
        it.class("ref", 8);
    });
    assert_eq!(error, MachineError::BadSlotSize("wide".into()));
}

#[test]
fn text_gives_registers_their_numbers_order_and_roles() {
    let text = "machine {\n class int 8: rdx=2, rax rcx rbx\n reserved int: rsp\n \
                scratch int: r11=11\n saved: rbx\n subset byte: rax rcx }";
    let machine: Machine = text.parse().unwrap();
    let numbers = |set: &RegisterSet| set.iter().map(Register::number).collect::<Vec<_>>();
    let preferred = machine.preference(Class::FIRST).iter().map(|it| it.number());
    assert_eq!(preferred.collect::<Vec<_>>(), [2, 0, 1, 3]);
    assert_eq!(numbers(machine.registers()), [0, 1, 2, 3, 4, 11]);
    assert_eq!(numbers(machine.allocatable()), [0, 1, 2, 3]);
    assert_eq!(numbers(machine.scratch()), [11]);
    assert_eq!(numbers(machine.callee_saved()), [3]);
    assert_eq!(numbers(machine.subset(machine.subsets().next().unwrap())), [0, 1]);
    assert_eq!(machine.to_string().parse(), Ok(machine));
}

#[test]
fn a_class_holds_64_registers_and_no_more() {
    let with = |count| {
        let names: Vec<_> = (0..count).map(|number| format!("r{number}")).collect();
        format!("machine {{ class int 8: {} }}", names.join(" ")).parse::<Machine>()
    };
    assert_eq!(with(64).unwrap().allocatable().len(), 64);
    assert!(with(65).unwrap_err().message().contains("register `r64` does not fit"));
}

#[test]
fn register_sets_span_classes() {
    let [first, last, other] = [0, 63, 3 * 64 + 5].map(Register::from_index);
    let set: RegisterSet = [other, last, first].into_iter().collect();
    assert_eq!(set.iter().collect::<Vec<_>>(), [first, last, other]);
    let ends: RegisterSet = [first, other].into_iter().collect();
    assert_eq!((set - ends).iter().collect::<Vec<_>>(), [last]);
    assert_eq!((set & ends, (set - ends) | ends), (ends, set));
}
