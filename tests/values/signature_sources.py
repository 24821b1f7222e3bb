"""Writes programs whose functions have random signatures, and says what each call passes and returns.

A value is described by its *leaves*: a dict from the suffix of a field's name, such as "_m0", to what the field holds.
"""
import dataclasses
import random
import string

CALLS = 2
ANY_ADDRESS = object()


@dataclasses.dataclass
class Type:
    name: str
    kind: str
    make: object  # gives the source of a new value, and its leaves; it is told whether that must be a constant
    uses: list  # templates of numbers that depend on the value in {}
    paths: list = ()  # how a probe names its members, with the suffixes of their leaves
    must_be_read: bool = False  # or GCC's callers pass the address of memory that they have not written
    bits: int = 0  # of an integer


def random_text():
    return ''.join(random.choices(string.ascii_letters, k=random.choice((0, 1, 7, 15, 16, 22, 23, 90))))


def with_suffix(suffix, leaves):
    return {suffix + inner: value for inner, value in leaves.items()}


class Language:
    """What all languages share. A subclass gives the syntax."""

    def __init__(self):
        self.declarations = []
        widths = (8, 16, 32, 64)
        self.integers = ([self.integer(name, bits, True) for name, bits in zip(self.signed, widths)] +
                         [self.integer(name, bits, False) for name, bits in zip(self.unsigned, widths)])
        self.reals = [self.real(name) for name in self.real_names]
        self.numbers = self.integers + self.reals * 3
        self.scalars = self.numbers + [self.boolean()] * 2 + [self.enum(f'Enum{i}') for i in range(3)]
        self.structs = []
        for i in range(12):
            self.structs.append(self.struct(f'Struct{i}'))
        pointers = [self.pointer(each) for each in random.sample(self.structs, 3)]
        self.types = self.scalars + self.structs + pointers + self.own_types()

    def number(self, number, is_constant):
        text = f'{number}{self.long_suffix}'
        return text if is_constant else self.opaque.format(text)

    def integer(self, name, bits, is_signed):
        """The bits above a narrow integer are not zero."""
        def make(is_constant):
            number = random.getrandbits(63)
            right = number % 2**bits
            right -= 2**bits * (is_signed and right >= 2**(bits - 1))
            return self.cast(self.number(number, is_constant), name), {'': right}
        return Type(name, 'integer', make, ['{}'], bits=bits)

    def real(self, name):
        def make(is_constant):
            number = random.randrange(2, 4000)
            return f'({self.cast(self.number(number, is_constant), name)} / {self.cast("-4", name)})', {'': number / -4}
        return Type(name, 'real', make, ['{}'])

    def boolean(self):
        def make(is_constant):
            number = random.randrange(2)
            return f'({self.number(number, is_constant)} != 0)', {'': bool(number)}
        return Type('bool', 'bool', make, ['{}'])

    def enum(self, name):
        low, high = random.choice(((0, 2), (0, 200), (-100, 100), (-2**31, 2**31)))
        numbers = random.sample(range(low, high), min(high - low, 4))
        names = [f'{name}Is{letter}' for letter in 'ABCD'[:len(numbers)]]
        self.declarations.append(self.declare_enum(name, ', '.join(map('{} = {}'.format, names, numbers)), low, high))

        def make(is_constant):
            at = random.randrange(len(names))
            return self.enumerator(name, names[at], numbers[at], is_constant), {'': names[at]}
        return Type(name, 'enum', make, ['{}'])

    def array(self, item, count):
        def make(is_constant):
            values = [item.make(is_constant) for _ in range(count)]
            return (self.array_value.format(', '.join(text for text, _ in values)),
                    {f'_{i}': leaves[''] for i, (_, leaves) in enumerate(values)})
        return Type(self.array_type.format(item.name, count), 'array', make, [f'{{}}[{i}]' for i in range(count)])

    def member(self):
        small = [each for each in self.structs if len(each.uses) <= 2]
        pair = self.array(random.choice(self.numbers), 2)
        return random.choice(self.scalars + small[:3] + [pair] + self.own_members())

    def struct(self, name):
        members = [self.member() for _ in range(random.choice((1, 2, 2, 2, 3, 3, 4)))]
        self.declarations.append(self.declare_struct(name, members))

        def make(is_constant):
            values = [each.make(is_constant) for each in members]
            leaves = {}
            for i, (_, own) in enumerate(values):
                leaves.update(with_suffix(f'_m{i}', own))
            return self.struct_value(name, [text for text, _ in values]), leaves
        return Type(name, 'struct', make,
                    [use.format(f'{{}}.m{i}') for i, each in enumerate(members) for use in each.uses],
                    [(f'.m{i}', f'_m{i}') for i in range(len(members))])

    def pointer(self, to):
        """The leaves of what it points to start with an arrow."""
        def make(is_constant):
            text, leaves = to.make(is_constant)
            return self.on_heap(to.name, text), {'': ANY_ADDRESS, **with_suffix('->', leaves)}
        return Type(self.pointer_type.format(to.name), 'pointer', make, [use.format('(*{})') for use in to.uses],
                    [('->' + path[1:], '->' + suffix) for path, suffix in to.paths])

    def text(self, name, kind, template, use):
        def make(is_constant):
            text = random_text()
            return template.format(f'"{text}"' if is_constant else self.opaque_text.format(f'"{text}"')), {'': text}
        return Type(name, kind, make, [use], must_be_read=kind == 'std::string')

    def other(self, name, template, use):
        """One that no probe can fetch. It is there for the parameters that follow it."""
        return Type(name, 'other', lambda is_constant: (template.format(self.number(7, is_constant)), {}), [use])


class C(Language):
    suffix = 'c'
    start = '''
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
volatile long zero, sink;
const void *volatile seen;
typedef float Vector __attribute__((vector_size(16)));
typedef struct { long double b; long a; } Aligned;
typedef union { long a; double b; } Either;
__attribute__((noinline)) long wait_a_little(void) { return sink; }
'''
    signed = ('signed char', 'short', 'int', 'long')
    unsigned = ('unsigned char', 'unsigned short', 'unsigned', 'unsigned long')
    real_names = ('float', 'double')
    long_suffix = 'L'
    opaque = '(zero + {})'
    opaque_text = '(const char *)strdup({} + zero)'
    array_type = '__typeof__({}[{}])'
    array_value = '{{{}}}'
    pointer_type = 'const {} *'
    keep = 'sink = (long)({});'
    show = 'seen = &{};'
    change = '{0} = ({1})(zero + 1);'
    pause = '__asm__ volatile("" : : "r"(zero + 3) : "memory");'
    branch = 'if (zero) sink = wait_a_little();'

    def own_members(self):
        return [self.c_string(), self.bit_field()]

    def own_types(self):
        return [self.c_string()] * 3 + [
            self.other('long double', '(long double)({})', '{}'), self.other('__int128', '(__int128)({})', '{}'),
            self.other('Vector', '(Vector){{(float)({})}}', '{}[0]'), self.other('Either', '(Either){{{}}}', '{}.a'),
            Type('Aligned', 'struct', lambda is_constant: (f'(Aligned){{1, {self.number(9, is_constant)}}}', {'_a': 9}),
                 ['{}.a'], [('.a', '_a')])]

    def c_string(self):
        return self.text('const char *', 'C string', '{}', 'strlen({})')

    def bit_field(self):
        bits = random.randrange(2, 31)

        def make(is_constant):
            number = random.randrange(-2**(bits - 1), 2**(bits - 1))
            return self.cast(self.number(number, is_constant), 'int'), {'': number}
        return Type('int', 'bit field', make, ['{}'], bits=bits)

    @staticmethod
    def cast(text, to):
        return f'({to})({text})'

    @staticmethod
    def declare_enum(name, enumerators, low, high):
        return f'typedef enum {"__attribute__((packed))" * (high - low <= 200)} {{ {enumerators} }} {name};'

    def enumerator(self, name, _, number, is_constant):
        return self.cast(self.number(number, is_constant), name)

    @staticmethod
    def declare_struct(name, members):
        listed = ' '.join(f'{each.name} m{i}{f" : {each.bits}" * (each.kind == "bit field")};'
                          for i, each in enumerate(members))
        return f'typedef struct {"__attribute__((packed))" * (random.random() < 0.1)} {{ {listed} }} {name};'

    @staticmethod
    def struct_value(name, values):
        return f'({name}){{{", ".join(values)}}}'

    @staticmethod
    def on_heap(name, text):
        return f'({{ {name} *made = ({name} *)malloc(sizeof *made); *made = {text}; made; }})'

    @staticmethod
    def define(name, is_private, parameters, result, body, returned):
        listed = ', '.join(f'{each.name} p{i}' for i, each in enumerate(parameters)) or 'void'
        return (f'{"static " * is_private}__attribute__((noinline)) {result.name if result else "void"} '
                f'{name}({listed})\n{{\n{body}\nreturn {returned};\n}}\n')

    @staticmethod
    def main(body):
        return f'int main(void)\n{{\n{body}\nreturn 0;\n}}\n'


class Cxx(C):
    suffix = 'cpp'
    start = C.start + '''
#include <string>
#include <string_view>
struct Empty {};
struct Owner { long a; Owner(long n) : a(n) {} ~Owner() { sink = a; } };
struct Copier { long a; Copier(long n) : a(n) {} Copier(const Copier &other) : a(other.a) { sink = a; } };
struct Plain { long a; Plain(long n) : a(n) {} Plain(const Plain &) = default; long get() { return a; } };
struct Heir : Plain { Heir(long n) : Plain(n) {} };
static inline long sum(std::string_view text) { long all = 0; for (char c : text) all += c; return all; }
'''

    def own_types(self):
        view = self.text('std::string_view', 'string_view', 'std::string_view({})', 'sum({})')
        return super().own_types() + [self.class_named(name) for name in ('Owner', 'Copier', 'Plain', 'Heir')] + [
            self.other('Empty', '((void)({}), Empty())', '((void){}, 1)'), view, view,
            self.text('std::string', 'std::string', 'std::string({})', 'sum({})'),
            self.text('const std::string &', 'std::string', '*new std::string({})', 'sum({})')]

    def class_named(self, name):
        def make(is_constant):
            number = random.randrange(1000)
            return f'{name}({self.number(number, is_constant)})', {'_a': number}
        return Type(name, 'struct', make, ['{}.a'], [('.a', '_a')], name in ('Owner', 'Copier'))


class Rust(Language):
    suffix = 'rs'
    start = '''
#![allow(warnings)]
use std::hint::black_box;
use std::mem::size_of_val;
static mut SINK: i64 = 0;
#[inline(always)] fn keep(n: i64) { unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SINK), n) } }
#[inline(never)] fn wait_a_little() -> i64 { black_box(0) }
'''
    signed = ('i8', 'i16', 'i32', 'i64')
    unsigned = ('u8', 'u16', 'u32', 'u64')
    real_names = ('f32', 'f64')
    long_suffix = 'i64'
    opaque = '(black_box(0i64) + {})'
    opaque_text = 'black_box({})'
    array_type = '[{}; {}]'
    array_value = '[{}]'
    pointer_type = "&'static {}"
    keep = 'keep(({}) as i64);'
    show = 'black_box(&{});'
    change = '{0} = black_box(1u8) as {1};'
    pause = 'black_box(());'
    branch = 'if black_box(false) { keep(wait_a_little()); }'
    sum_of_bytes = '{}.bytes().fold(0u8, |all, c| all ^ c)'

    def own_members(self):
        return [self.text("&'static str", '&str', '{}', self.sum_of_bytes)]

    def own_types(self):
        return self.own_members() * 3 + [
            self.text('String', 'String', 'String::from({})', self.sum_of_bytes),
            self.text("&'static String", 'String', 'Box::leak(Box::new(String::from({})))', self.sum_of_bytes),
            self.slice("&'static [{}]", 'Vec::<{}>::leak(vec![{}])'),
            self.slice("&'static [{}]", 'Vec::<{}>::leak(vec![{}])'),
            self.slice('Vec<{}>', 'Vec::<{}>::from([{}])'), self.other('i128', '({}) as i128', '{}'),
            self.other('()', 'drop({})', 'size_of_val(&{})'),
            self.other('Option<u32>', 'Some(({}) as u32)', '{}.unwrap_or(0)')]

    def slice(self, name, template):
        item = random.choice(self.numbers)

        def make(is_constant):
            values = [item.make(is_constant) for _ in range(random.randrange(4))]
            return (template.format(item.name, ', '.join(text for text, _ in values)),
                    {'_len': len(values), **{f'_{i}': leaves[''] for i, (_, leaves) in enumerate(values)}})
        return Type(name.format(item.name), 'slice', make, ['{}.iter().fold(0, |all, n| all ^ *n as i64)'])

    @staticmethod
    def cast(text, to):
        return f'(({text}) as {to})'

    @staticmethod
    def declare_enum(name, enumerators, *_):
        return f'#[derive(Clone, Copy)] enum {name} {{ {enumerators} }}'

    @staticmethod
    def enumerator(name, own, _, is_constant):
        return f'{name}::{own}' if is_constant else f'black_box({name}::{own})'

    @staticmethod
    def declare_struct(name, members):
        listed = ', '.join(f'm{i}: {each.name}' for i, each in enumerate(members))
        return f'#[derive(Clone, Copy)] {"#[repr(C)]" * (random.random() < 0.2)} struct {name} {{ {listed} }}'

    @staticmethod
    def struct_value(name, values):
        return f'({name} {{ {", ".join(f"m{i}: {value}" for i, value in enumerate(values))} }})'

    @staticmethod
    def on_heap(_, text):
        return f'Box::leak(Box::new({text}))'

    @staticmethod
    def define(name, is_private, parameters, result, body, returned):
        listed = ', '.join(f'mut p{i}: {each.name}' for i, each in enumerate(parameters))
        convention = 'extern "C" ' * (random.random() < 0.1)
        return (f'#[inline(never)]\n{"pub " * (not is_private)}{convention}fn {name}({listed}) -> '
                f'{result.name if result else "()"} {{\n{body}\n{returned}\n}}\n')

    @staticmethod
    def main(body):
        return f'fn main() {{\n{body}\n}}\n'


@dataclasses.dataclass
class Function:
    parameters: list
    result: Type
    arguments: list  # for each call, the leaves of each parameter
    returned: dict


def use_some(language, of, name):
    uses = [use for use in of.uses if len(of.uses) == 1 or random.random() < 0.8]
    return ''.join(language.keep.format(use.format(name)) for use in uses)


def use_parameter(language, of, name):
    """A function may ignore a parameter, take its address, or assign to it before it has read it."""
    keep = use_some(language, of, name)
    show = language.show.format(name)
    ways = [keep, keep, keep, keep * of.must_be_read, show + keep, language.branch + keep]
    if of.kind in ('integer', 'real'):
        change = language.change.format(name, of.name)
        ways += [change + keep, keep + change + show, change + show]
    return random.choice(ways)


def make_function(language, name):
    parameters = random.choices(language.types, k=random.choice((1, 2, 3, 4, 6, 9, 13)))
    result = random.choice(language.types + [None] * 3)
    # No two bodies are equal, since a compiler would fold them and give one function the calls of both.
    own = language.pause + language.keep.format(name.strip('subjectx'))
    body = [own] + [use_parameter(language, each, f'p{i}') for i, each in enumerate(parameters)]
    # One parameter may take the value of another, or of its member, and so be given that one's place.
    for i, each in enumerate(parameters):
        others = [j for j, other in enumerate(parameters) if other is each and j != i]
        if others and each.kind in ('integer', 'real', 'struct') and not each.must_be_read and random.random() < 0.3:
            member = random.choice(each.paths)[0] if each.paths else ''
            body.append(f'p{i}{member} = p{random.choice(others)}{member};' * ('[' not in ''.join(each.uses)))
    random.shuffle(body)
    returned, leaves = result.make(random.random() < 0.3) if result else ('', {})
    source = language.define(name, random.random() < 0.5, parameters, result, '\n'.join(body), returned)
    constants = [each.make(True) if random.random() < 0.2 else None for each in parameters]
    is_used = result and random.random() < 0.7
    calls, arguments = [], []
    for _ in range(CALLS):
        values = [constant or each.make(False) for each, constant in zip(parameters, constants)]
        call = f'{name}({", ".join(text for text, _ in values)})'
        declared = 'let' if isinstance(language, Rust) else result and result.name
        calls.append(f'{{ {declared} got = {call}; {use_some(language, result, "got")} }}' if is_used else call + ';')
        arguments.append([own for _, own in values])
    return Function(parameters, result, arguments, leaves), source, calls


def write_program(compiler, count):
    """Returns the path of the source, and the functions by name."""
    language = Rust() if 'rustc' in compiler else Cxx() if '++' in compiler else C()
    functions, sources, calls = {}, [language.start, *language.declarations], []
    for number in range(count):
        name = f'subject{number}x'
        functions[name], source, its_calls = make_function(language, name)
        sources.append(source)
        calls += its_calls
    path = 'signatures.' + language.suffix
    with open(path, 'w', encoding='utf-8') as file:
        file.write('\n'.join(sources) + language.main('\n'.join(calls)))
    return path, functions
