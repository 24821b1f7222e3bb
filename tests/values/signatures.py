#!/usr/bin/env python3
"""Checks that every value a probe prints is right, on functions with random signatures.

Usage: signatures.py SEED FUNCTIONS COMPILER [FLAG]...

It writes a program in the compiler's language, builds it, and probes each function's parameters and result. A
value may be refused, or left out with a warning. It prints what is wrong, or else "N right, M refused",
and lists those in refused.txt.
"""
import dataclasses
import json
import random
import re
import subprocess
import sys

CALLS = 2
MOST_PROBES = 60


@dataclasses.dataclass
class Type:
    name: str
    kind: str  # signed, unsigned, bool, real, pointer, or other for what a probe cannot fetch whole
    bits: int = 0
    make: str = ''  # a value from the number in {}
    use: str = '{}'  # a number from the value in {}
    member: str = ''  # a probe's path to that number
    must_be_read: bool = False  # or GCC's callers pass the address of memory that they have not written


def scalars(signed, unsigned, reals, boolean):
    widths = (8, 16, 32, 64)
    return ([Type(name, 'signed', bits) for name, bits in zip(signed, widths)] +
            [Type(name, 'unsigned', bits) for name, bits in zip(unsigned, widths)] +
            [Type(name, 'real', bits) for name, bits in zip(reals, widths[2:])] * 2 + [Type(boolean, 'bool', 1)])


class C:
    suffix = 'c'
    start = '''
#include <stdbool.h>
volatile long zero, sink;
const void *volatile seen;
typedef struct { int a; } Small;
typedef struct { long b, a; } Two;
typedef struct { double b; long a; } Mixed;
typedef struct { float b, c, a; } Floats;
typedef struct { long b, c, a; } Large;
typedef struct { long double b; long a; } Aligned;
typedef struct __attribute__((packed)) { char b; long a; } Packed;
typedef float Vector __attribute__((vector_size(16)));
Large targets[1024];
static inline Large *point(long a) { targets[a].a = a; targets[a].b = a + 1; return &targets[a]; }
'''
    types = scalars(('signed char', 'short', 'int', 'long'),
                    ('unsigned char', 'unsigned short', 'unsigned', 'unsigned long'), ('float', 'double'), 'bool')
    types += [Type('const Large *', 'pointer', 64, 'point({})', '{}->a', '->a')] * 3
    types += [Type(name, 'other', 0, '(' + name + '){{.a = (' + inner + ')({})}}', '{}.a', '.a')
              for name, inner in (('Small', 'int'), ('Two', 'long'), ('Mixed', 'long'), ('Floats', 'float'),
                                  ('Large', 'long'), ('Aligned', 'long'), ('Packed', 'long'))]
    types += [Type('long double', 'other', 0, '(long double)({})'), Type('__int128', 'other', 0, '(__int128)({})'),
              Type('Vector', 'other', 0, '(Vector){{(float)({})}}', '{}[0]')]
    opaque = '(zero + {})'
    keep = 'sink = (long){};'
    show = 'seen = &{};'
    change = '{0} = ({1})(zero + 1);'
    pause = '__asm__ volatile("" : : "r"(zero + 3) : "memory");'
    branch = 'if (zero) sink = pause();'
    end = '__attribute__((noinline)) long pause(void) { return sink; }\n'

    @staticmethod
    def cast(text, to):
        return f'({to.name})({text})'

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
struct Empty {};
struct Owner { long a; Owner(long n) : a(n) {} ~Owner() { sink = a; } };
struct Copier { long a; Copier(long n) : a(n) {} Copier(const Copier &other) : a(other.a) { sink = a; } };
struct Plain { long a; Plain(long n) : a(n) {} Plain(const Plain &) = default; long get() { return a; } };
struct Holder { Owner inner; long a; Holder(long n) : inner(0), a(n) {} };
'''
    types = C.types + [Type(name, 'other', 0, name + '({})', '{}.a', '.a', name != 'Plain')
                       for name in ('Owner', 'Copier', 'Plain', 'Holder')]
    types += [Type('Empty', 'other', 0, '((void)({}), Empty())', '((void){}, 1)')]


class Rust:
    suffix = 'rs'
    start = '''
#![allow(warnings)]
use std::hint::black_box;
#[derive(Clone, Copy)] struct Small { a: i32 }
#[derive(Clone, Copy)] struct Two { b: u8, a: i32 }
#[derive(Clone, Copy)] struct Mixed { b: f64, a: i64 }
#[derive(Clone, Copy)] struct Large { b: i64, c: i64, a: i64 }
static mut SINK: i64 = 0;
#[inline(always)] fn keep(n: i64) { unsafe { std::ptr::write_volatile(std::ptr::addr_of_mut!(SINK), n) } }
fn point(a: i64) -> &'static Large { Box::leak(Box::new(Large { a, b: a + 1, c: 0 })) }
'''
    types = scalars(('i8', 'i16', 'i32', 'i64'), ('u8', 'u16', 'u32', 'u64'), ('f32', 'f64'), 'bool')
    types += [Type("&'static Large", 'pointer', 64, 'point({})', '{}.a', '->a')] * 3
    types += [Type(name, 'other', 0, name + ' {{ a: ({}) as _, ' + rest + ' }}', '{}.a', '.a')
              for name, rest in (('Small', ''), ('Two', 'b: 1'), ('Mixed', 'b: 1.0'), ('Large', 'b: 1, c: 2'))]
    types += [Type('i128', 'other', 0, '({}) as i128'), Type('()', 'other', 0, 'drop({})', 'size_of_val(&{})'),
              Type("&'static [u8]", 'other', 0, '&[0u8; 1024][..({}) as usize]', '{}.len()'),
              Type('Option<u32>', 'other', 0, 'Some(({}) as u32)', '{}.unwrap_or(0)')]
    opaque = '(black_box(0i64) + {})'
    keep = 'keep({} as i64);'
    show = 'black_box(&{});'
    change = '{0} = black_box(1u8) as {1};'
    pause = 'black_box(());'
    branch = 'if black_box(false) { keep(pause()); }'
    end = 'use std::mem::size_of_val;\n#[inline(never)] fn pause() -> i64 { black_box(0) }\n'

    @staticmethod
    def cast(text, to):
        return f'({text}) != 0' if to.kind == 'bool' else f'({text}) as {to.name}'

    @staticmethod
    def define(name, is_private, parameters, result, body, returned):
        listed = ', '.join(f'mut p{i}: {each.name}' for i, each in enumerate(parameters))
        return (f'#[inline(never)]\n{"pub " * (not is_private)}fn {name}({listed}) -> '
                f'{result.name if result else "()"} {{\n{body}\n{returned}\n}}\n')

    @staticmethod
    def main(body):
        return f'fn main() {{\n{body}\n}}\n'


def make_value(language, of, is_constant):
    """Returns its source and what a probe must print. The bits above a narrow integer are not zero."""
    number = random.randrange(2, 1000)
    right = number
    if of.kind == 'bool':
        number = right = number % 2
    elif of.kind in ('signed', 'unsigned'):
        number = random.getrandbits(63)
        right = number % 2**of.bits
        right -= 2**of.bits * (of.kind == 'signed' and right >= 2**(of.bits - 1))
    text = f'{number}{"i64" * (language is Rust)}'
    text = text if is_constant else language.opaque.format(text)
    return of.make.format(text) if of.make else language.cast(text, of), right


@dataclasses.dataclass
class Function:
    parameters: list
    result: Type
    arguments: list  # what each call passes
    returned: int


def make_function(language, name):
    parameters = random.choices(language.types, k=random.choice((1, 2, 3, 4, 6, 9, 13)))
    result = random.choice(language.types + [None] * 3)
    body = [language.pause]
    for i, each in enumerate(parameters):
        keep = language.keep.format(each.use.format(f'p{i}'))
        ways = [keep, keep, keep, keep * each.must_be_read, language.show.format(f'p{i}') + keep, language.branch + keep]
        if each.kind in ('signed', 'unsigned', 'real'):
            change = language.change.format(f'p{i}', each.name)
            ways += [change + keep, keep + change + language.show.format(f'p{i}'),
                     change + language.show.format(f'p{i}')]
        body.append(random.choice(ways))
    random.shuffle(body)
    returned, right = make_value(language, result, random.random() < 0.3) if result else ('', None)
    source = language.define(name, random.random() < 0.5, parameters, result, '\n'.join(body), returned)
    constants = [make_value(language, each, True) if random.random() < 0.2 else None for each in parameters]
    is_used = result and random.random() < 0.7
    calls, arguments = [], []
    for _ in range(CALLS):
        values = [constant or make_value(language, each, False) for each, constant in zip(parameters, constants)]
        call = f'{name}({", ".join(text for text, _ in values)})'
        calls.append(language.keep.format(result.use.format(call)) if is_used else call + ';')
        arguments.append([value for _, value in values])
    return Function(parameters, result, arguments, right), source, calls


def build(count, command):
    language = Rust if 'rustc' in command[0] else Cxx if '++' in command[0] else C
    functions, sources, calls = {}, [language.start, language.end], []
    for number in range(count):
        name = f'subject{number}x'
        functions[name], source, its_calls = make_function(language, name)
        sources.append(source)
        calls += its_calls
    path = 'signatures.' + language.suffix
    with open(path, 'w', encoding='utf-8') as file:
        file.write(''.join(sources) + language.main('\n'.join(calls)))
    subprocess.run(command + ['-g', path, '-o', 'signatures'] + ['-w'] * (language is not Rust), check=True)
    return functions


def run_ftrail(*words):
    return subprocess.run(('ftrail',) + words, capture_output=True, text=True, check=False)


@dataclasses.dataclass
class Probe:
    kind: str
    target: str
    value: str
    right: dict  # by field: its type, and its value in each call


def list_probes(target, function):
    fields = {f'p{i}': (each, [call[i] for call in function.arguments]) for i, each in enumerate(function.parameters)}
    yield Probe('f', target, '$arg*', fields)
    yield Probe('r', target, '$arg*', fields)
    yield Probe('r', target, '$retval', {'arg1': (function.result, [function.returned] * CALLS)})
    if function.result and function.result.member:
        yield Probe('r', target, '$retval' + function.result.member, {'a': (None, [function.returned] * CALLS)})
    for i, (name, (each, values)) in enumerate(fields.items()):
        if each.member:
            yield Probe('f', target, name + each.member, {'a': (None, values)})
        elif each.kind in ('signed', 'unsigned') and random.random() < 0.5:
            yield Probe(random.choice('fr'), target, f'$arg{i + 1}',
                        {'arg1': (each, [value % 2**each.bits for value in values])})


def record(probes):
    """Returns each event's records, the warnings, and how many probes were refused."""
    left = {f'probe{i}': probe for i, probe in enumerate(probes)}
    while left:
        result = run_ftrail('record', '-o', 'signatures.trail', *(
            f'--probe={probe.kind}:{name} {probe.target} {probe.value}' for name, probe in left.items()), './signatures')
        if result.returncode == 0:
            break
        refused = re.search(r'[fr]:(probe\d+) ', result.stderr)
        if result.returncode != 2 or not refused or probes[int(refused[1][5:])].value == '$arg*':
            sys.exit(f'ftrail ended with {result.returncode}: {result.stderr}')
        del left[refused[1]]
    if not left:
        return [], ''
    records = {name: [] for name in left}
    for line in run_ftrail('export', '-F', 'jsonl', '-o', '-', 'signatures.trail').stdout.splitlines():
        for name in re.findall(r'"(?:\w+:)?(probe\d+)"', line)[:1]:
            records[name].append({key[6:]: value for key, value in json.loads(line).items()
                                  if key.startswith('field_') and '__probe' not in key})
    return [(left[name], records[name]) for name in left], result.stderr


def check(probe, records, warnings):
    """Yields "right", "refused ..." or a complaint for each value."""
    where = f'{probe.kind} {probe.target} {probe.value}'
    if len(records) != CALLS:
        yield f'{where}: {len(records)} records'
        return
    for field, (of, values) in probe.right.items():
        # A parameter that debug information gives no name is called by its place.
        unnamed = f'param{int(field[1:]) + 1}' if probe.value == '$arg*' else field
        printed = [record.get(field, record.get(unnamed)) for record in records]
        if printed == [None] * CALLS:
            is_told = any(f'leaves out {name} of {probe.target} (' in warnings
                          for name in (field, unnamed, 'some parameters'))
            yield f'refused {field} of {where}' if is_told else f'{where}: {field} is left out without a word'
        elif of and of.kind == 'pointer':
            yield 'right' if all(int(str(value), 0) > 0x10000 for value in printed) else f'{where}: {field} is {printed}'
        else:
            yield 'right' if printed == values else f'{where}: {field} is {printed}, not {values}'


def main():
    random.seed(sys.argv[1])
    functions = build(int(sys.argv[2]), sys.argv[3:])
    # Of a function that has become several, each gets only some of the calls.
    targets = re.findall(r'^\S*subject\d+x\S*$', run_ftrail('list', '--functions', './signatures').stdout, re.MULTILINE)
    probes = []
    for name, function in functions.items():
        own = [target for target in targets if name in target]
        probes += list_probes(own[0], function) if len(own) == 1 else []
    outcomes = []
    for start in range(0, len(probes), MOST_PROBES):
        batch = probes[start:start + MOST_PROBES]
        accepted, warnings = record(batch)
        outcomes += [f'refused {probe.kind} {probe.target} {probe.value}' for probe in batch
                     if all(probe is not other for other, _ in accepted)]
        for probe, records in accepted:
            outcomes += check(probe, records, warnings)
    refused = [outcome for outcome in outcomes if outcome.startswith('refused')]
    with open('refused.txt', 'w', encoding='utf-8') as file:
        file.write('\n'.join(refused) + '\n')
    wrong = [outcome for outcome in outcomes if outcome != 'right' and outcome not in refused]
    if wrong:
        sys.exit('\n'.join(wrong))
    print(f'{outcomes.count("right")} right, {len(refused)} refused')


main()
