//! Typed indices, and the flat containers that stand in for nested vectors.

use std::marker::PhantomData;
use std::ops::{Index, IndexMut, Range};

/// A typed index.
pub(crate) trait Entity: Copy {
    fn index(self) -> usize;
}

impl Entity for u32 {
    #[inline]
    fn index(self) -> usize {
        self as usize
    }
}

macro_rules! entities {
    ($($(#[$doc:meta])* $name:ident $prefix:literal;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub(crate) u32);

        impl $name {
            /// The handle with this index.
            #[inline]
            pub const fn new(index: usize) -> Self {
                Self(index as u32)
            }

            /// A small number, counted from 0 in order of creation, to index side tables with.
            #[inline]
            pub const fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl Entity for $name {
            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                write!(f, concat!($prefix, "{}"), self.0)
            }
        }
    )*};
}

entities! {
    /// A parameter, a literal or an instruction's result.
    Value "v";
    /// An instruction of a [`Function`](crate::Function).
    Inst "inst";
    /// A basic block of a [`Function`](crate::Function).
    Block "b";
    /// A reassignable variable of a [`Builder`](crate::Builder).
    Variable "variable";
    /// A type that an instruction names: see [`Function::named_type`](crate::Function::named_type).
    TypeRef "type";
    /// A guard's condition and exit: see [`Function::guard`](crate::Function::guard).
    GuardRef "guard";
    /// The shape of a virtual object: see [`Function::virtual_object`](crate::Function::virtual_object).
    VirtualRef "virtual";
    /// A part of memory that overlaps no other, declared in an [`Environment`](crate::Environment).
    Region "region";
    /// A function declared in an [`Environment`](crate::Environment).
    FuncId "func";
    /// A signature declared in an [`Environment`](crate::Environment).
    SignatureId "signature";
    /// A leaf kind of object, declared in [`Types`](crate::Types).
    Kind "kind";
    /// A class, declared in [`Types`](crate::Types).
    Class "class";
    /// A known, immortal object, declared in [`Types`](crate::Types).
    ObjectId "object";
}

/// Marks the absence of an index in tables too hot for `Option`.
pub(crate) const NONE: u32 = u32::MAX;

/// A vector that only `K` can index.
#[derive(Clone, Debug)]
pub(crate) struct Table<K, T> {
    pub(crate) items: Vec<T>,
    key: PhantomData<K>,
}

impl<K, T> Default for Table<K, T> {
    fn default() -> Self {
        Self { items: Vec::new(), key: PhantomData }
    }
}

impl<K: Entity, T> Table<K, T> {
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.items.len()
    }

    #[inline]
    pub(crate) fn get(&self, key: K) -> Option<&T> {
        self.items.get(key.index())
    }

    /// Appends `item` and returns its index.
    #[inline]
    pub(crate) fn push(&mut self, item: T) -> u32 {
        let index = self.items.len() as u32;
        self.items.push(item);
        index
    }

    pub(crate) fn clear(&mut self) {
        self.items.clear();
    }
}

impl<K: Entity, T: Clone> Table<K, T> {
    pub(crate) fn reset(&mut self, len: usize, item: T) {
        self.items.clear();
        self.items.resize(len, item);
    }

    /// The entry for `key`, after growing the table with `filler` if it is too short.
    pub(crate) fn grow_to(&mut self, key: K, filler: T) -> &mut T {
        if self.items.len() <= key.index() {
            self.items.resize(key.index() + 1, filler);
        }
        &mut self[key]
    }
}

impl<K: Entity, T> Index<K> for Table<K, T> {
    type Output = T;

    #[inline]
    fn index(&self, key: K) -> &T {
        &self.items[key.index()]
    }
}

impl<K: Entity, T> IndexMut<K> for Table<K, T> {
    #[inline]
    fn index_mut(&mut self, key: K) -> &mut T {
        &mut self.items[key.index()]
    }
}

/// A growable list inside a vector that many lists share.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct List {
    start: u32,
    len: u32,
    capacity: u32,
}

impl List {
    #[inline]
    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.start as usize + self.len as usize
    }

    pub(crate) fn truncate(&mut self, len: usize) {
        self.len = self.len.min(len as u32);
    }

    #[inline]
    pub(crate) fn push<T: Copy>(&mut self, pool: &mut Vec<T>, item: T) {
        if self.capacity == 0 {
            self.start = pool.len() as u32;
        }
        if self.len == self.capacity && self.range().end == pool.len() {
            pool.push(item);
            self.capacity += 1;
            self.len += 1;
        } else {
            self.push_inside(pool, item);
        }
    }

    fn push_inside<T: Copy>(&mut self, pool: &mut Vec<T>, item: T) {
        if self.len == self.capacity {
            let start = pool.len();
            pool.extend_from_within(self.range());
            self.start = start as u32;
            self.capacity *= 2;
            pool.resize(start + self.capacity as usize, item);
        }
        pool[self.range().end] = item;
        self.len += 1;
    }
}

/// Items grouped by key, in two flat arrays.
#[derive(Clone, Debug)]
pub(crate) struct Groups<K, T> {
    starts: Vec<u32>,
    items: Vec<T>,
    key: PhantomData<K>,
}

impl<K, T> Default for Groups<K, T> {
    fn default() -> Self {
        Self { starts: Vec::new(), items: Vec::new(), key: PhantomData }
    }
}

impl<K: Entity, T: Copy> Groups<K, T> {
    /// Groups `pairs`, whose keys are below `keys`. Each group keeps its order.
    pub(crate) fn fill(&mut self, keys: usize, pairs: &[(K, T)]) {
        self.starts.clear();
        self.starts.resize(keys + 1, 0);
        for (key, _) in pairs {
            self.starts[key.index()] += 1;
        }
        let mut total = 0;
        for start in &mut self.starts {
            total += *start;
            *start = total;
        }
        self.items.clear();
        self.items.extend(pairs.iter().map(|pair| pair.1));
        for &(key, item) in pairs.iter().rev() {
            let start = &mut self.starts[key.index()];
            *start -= 1;
            self.items[*start as usize] = item;
        }
    }

    #[inline]
    pub(crate) fn get(&self, key: K) -> &[T] {
        &self.items[self.starts[key.index()] as usize..self.starts[key.index() + 1] as usize]
    }
}

/// Declares an enum whose variants each have a word in the text form.
macro_rules! keywords {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident $word:literal,)* }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $name { $($(#[$doc])* $variant,)* }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The word for this in the text form.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)* }
            }

            pub(crate) fn from_name(word: &str) -> Option<Self> {
                match word {
                    $($word => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
pub(crate) use keywords;
