#!/usr/bin/env python3
"""Checks that every value that a probe or the graph records is right, on functions with random signatures.

Usage: signatures.py SEED FUNCTIONS COMPILER [FLAG]...

It writes a program in the compiler's language, builds it, and records each function's parameters and result, by
probes and with --args. A value may be refused, left out with a warning, or stale if it is marked so. It
prints what is wrong, or else the lower of the two percentages that are right. outcomes.tsv has a line for each value.
"""
import dataclasses
import json
import random
import re
import subprocess
import sys

sys.dont_write_bytecode = True
from signature_sources import ANY_ADDRESS, CALLS, write_program

MOST_PROBES = 50


def run_ftrail(*words):
    return subprocess.run(('ftrail',) + words, capture_output=True, errors='replace', check=False)


@dataclasses.dataclass
class Value:
    name: str
    kind: str
    leaves: list  # for each call


@dataclasses.dataclass
class Probe:
    kind: str
    target: str
    argument: str
    values: list

    def __str__(self):
        return f'{self.kind} {self.target} {self.argument}'


def leaves_under(suffix, calls):
    return [{name[len(suffix):]: value for name, value in leaves.items()
             if name.startswith(suffix) and '->' not in name[len(suffix):]} for leaves in calls]


def probe_member(kind, target, name, of, calls):
    path, suffix = random.choice(of.paths)
    value = Value('v', 'member by ' + ('pointer' if of.kind == 'pointer' else 'name'), leaves_under(suffix, calls))
    return Probe(kind, target, f'v={name}{path}', [value])


def parameters_of(function):
    return [Value(f'p{i}', each.kind, leaves_under('', [call[i] for call in function.arguments]))
            for i, each in enumerate(function.parameters)]


def result_of(function, name):
    return Value(name, 'result: ' + function.result.kind, leaves_under('', [function.returned] * CALLS))


def list_probes(target, function):
    yield Probe('f', target, '$arg*', parameters_of(function))
    # At the return, a parameter that was passed by its address may have been changed or freed.
    yield Probe('r', target, '$arg*', [dataclasses.replace(each, kind='at the return')
                                       for each in parameters_of(function)
                                       if each.kind not in ('struct', 'String', 'slice')])
    if function.result and function.result.kind != 'other':
        yield Probe('r', target, 'v=$retval', [result_of(function, 'v')])
    if function.result and function.result.paths:
        yield probe_member('r', target, '$retval', function.result, [function.returned] * CALLS)
    for i, each in enumerate(function.parameters):
        calls = [call[i] for call in function.arguments]
        if each.paths and random.random() < 0.7:
            yield probe_member('f', target, f'p{i}', each, calls)
        elif each.kind == 'integer' and random.random() < 0.2:
            yield Probe(random.choice('fr'), target, f'v=$arg{i + 1}',
                        [Value('v', '$argN', [{'': leaves[''] % 2**each.bits} for leaves in calls])])


def number_or_text(item):
    """Memory that is stale or has been freed may hold anything, such as a NaN."""
    try:
        return json.loads(item)
    except ValueError:
        return item


def fields_of(pairs):
    """An array, which an export gives as text, becomes a field for each item."""
    fields = {}
    for name, value in pairs:
        if isinstance(value, str) and value.startswith('{'):
            items = enumerate(value[1:-1].split(','))
            fields.update({f'{name}_{i}': number_or_text(item) for i, item in items if item})
        else:
            fields[name] = value
    return fields


def exported():
    lines = run_ftrail('export', '-F', 'jsonl', '-o', '-', 'signatures.trail').stdout.split('\n')
    return map(json.loads, filter(None, lines))


def record(probes):
    """Returns the records of each probe that was accepted, and the warnings."""
    left = {f'probe{i}': probe for i, probe in enumerate(probes)}
    while left:
        result = run_ftrail('record', '-o', 'signatures.trail', *(
            f'--probe={probe.kind}:{name} {probe.target} {probe.argument}' for name, probe in left.items()),
            './signatures')
        if result.returncode == 0:
            break
        refused = re.search(r'[fr]:(probe\d+) ', result.stderr)
        if result.returncode != 2 or not refused or left[refused[1]].argument == '$arg*':
            sys.exit(f'ftrail ended with {result.returncode}: {result.stderr}')
        del left[refused[1]]
    records = {name: [] for name in left}
    for line in exported() if left else ():
        name = line.get('name', '').split(':')[-1]
        if name in records:
            records[name].append(fields_of((key[6:], value) for key, value in line.items() if key.startswith('field_')))
    return {id(left[name]): records[name] for name in left}, result.stderr


def is_right(printed, right):
    if right is ANY_ADDRESS:
        return int(str(printed), 0) > 0x10000
    # The graph cuts long strings, and prints the items of a struct's array in hexadecimal.
    if isinstance(printed, str) and printed.endswith('...'):
        return right.startswith(printed[:-3])
    if isinstance(printed, str) and printed.startswith('0x') and isinstance(right, int):
        return any(int(printed, 0) == right % 2**bits and -2**bits < 2 * right < 2**(bits + 1)
                   for bits in (8, 16, 32, 64))
    return printed == right and isinstance(printed, bool) == isinstance(right, bool)


def judge(value, records, is_told):
    """Returns "right", "stale", "partly refused", "refused", or a complaint."""
    # A parameter that debug information gives no name is called by its place.
    unnamed = f'param{int(value.name[1:]) + 1}' if re.fullmatch(r'p\d+', value.name) else value.name
    outcomes = set()
    for leaves, fields in zip(value.leaves, records):
        stale = fields.get('may_be_stale', '').split(', ')
        for suffix, right in leaves.items():
            name = next((each + suffix for each in (value.name, unnamed) if each + suffix in fields), None)
            if name and is_right(fields[name], right):
                outcomes.add('right')
            elif any(each and f'{name or value.name + suffix}_'.startswith(each + '_') for each in stale):
                outcomes.add('stale')
            elif name:
                return f'WRONG: {name} is {fields[name]!r}, not {right!r}'
            elif is_told(value.name) or is_told(unnamed):
                outcomes.add('refused')
            else:
                return f'WRONG: {value.name}{suffix} is left out without a word'
    if outcomes >= {'right', 'refused'}:
        return 'partly refused'
    return next((each for each in ('stale', 'refused') if each in outcomes), 'right')


def check_probes(probes):
    accepted, warnings = record(probes)
    for probe in probes:
        records = accepted.get(id(probe))
        if records is not None and len(records) != CALLS:
            yield f'WRONG: {len(records)} records', '', str(probe), ''
            continue

        def reason(name, probe=probe):
            told = re.search(rf'leaves out ({name}(\.\S+)?|some parameters) of {re.escape(probe.target)} \((.*)',
                             warnings)
            return told[3] if told else ''
        for value in probe.values:
            if any(value.leaves):
                outcome = judge(value, records, reason) if records else 'refused'
                yield outcome, value.kind, f'{value.name} of {probe}', reason(value.name) * ('refused' in outcome)


def printed_fields(text):
    """Flattens a list such as a=1, b={c="x", d={1,2}} [may be stale: b_c]. What prints as ? is left out."""
    text, _, stale = text.partition(' [may be stale')
    fields = {'may_be_stale': stale.strip(':] ') or 'v' * bool(stale)}
    path = ['']
    for token in re.findall(r'\w+=|"[^"]*"|[{},]|[^{}, ]+', text):
        if token.endswith('='):
            path[-1] = token[:-1]
        elif token == '{':
            path.append('0')
        elif token == '}':
            path.pop()
        elif token == ',':
            path[-1] = str(int(path[-1]) + 1) if path[-1].isdigit() else path[-1]
        elif token != '?':
            is_literal = re.fullmatch(r'true|false|-?[\d.]+(e[-+]\d+)?', token)
            fields['_'.join(path)] = json.loads(token) if is_literal else token.strip('"')
    return fields


def check_graph(functions):
    flags = [flag for target in functions for flag in ('-l', target, '--args', target)]
    result = run_ftrail('record', '-o', 'signatures.trail', *flags, './signatures')
    if result.returncode:
        sys.exit(f'ftrail ended with {result.returncode}: {result.stderr}')
    report = run_ftrail('report', '-O', 'nocontext-info', 'signatures.trail').stdout
    for target, function in functions.items():
        name = re.search(r'subject\d+x', target)[0]
        calls = re.findall(rf'{name}[^(\n]*\((.*)\);(?: /\* = (.*) \*/)?$', report, re.MULTILINE)
        if len(calls) != CALLS:
            yield f'WRONG: {len(calls)} calls', '', f'{target} in the graph', ''
            continue
        # A slice's length follows it, under the result's name.
        records = [(printed_fields(arguments),
                    printed_fields('v=' + returned.replace('retval', 'v') if returned else ''))
                   for arguments, returned in calls]
        for side, values in enumerate((parameters_of(function), [result_of(function, 'v')] if function.result else [])):
            for value in filter(lambda each: any(each.leaves), values):
                outcome = judge(value, [each[side] for each in records], lambda _: True)
                yield outcome, value.kind, f'{value.name} of {target} in the graph', ''


def percent_right(outcomes):
    return 100 * sum(outcome[0] == 'right' for outcome in outcomes) // max(len(outcomes), 1)


def main():
    random.seed(sys.argv[1])
    command = sys.argv[3:]
    path, functions = write_program(command[0], int(sys.argv[2]))
    flags = {'c': ['-w'], 'cpp': ['-w', '-std=c++17'], 'rs': []}[path.split('.')[1]]
    subprocess.run(command + flags + ['-g', path, '-o', 'signatures'], check=True)
    # Of a function that has become several, each gets only some of the calls.
    listed = re.findall(r'^\S*subject\d+x\S*$', run_ftrail('list', '--functions', './signatures').stdout, re.MULTILINE)
    targets = {name: [each for each in listed if name in each and '{' not in each] for name in functions}
    functions = {targets[name][0]: function for name, function in functions.items() if len(targets[name]) == 1}
    probes = [probe for target, function in functions.items() for probe in list_probes(target, function)]
    outcomes = []
    for start in range(0, len(probes), MOST_PROBES):
        outcomes += check_probes(probes[start:start + MOST_PROBES])
    in_graph = list(check_graph(functions))
    least = min(percent_right(outcomes), percent_right(in_graph))
    outcomes += in_graph
    with open('outcomes.tsv', 'w', encoding='utf-8') as file:
        file.writelines('\t'.join(outcome) + '\n' for outcome in outcomes)
    wrong = [f'{where}: {outcome}' for outcome, _, where, _ in outcomes if outcome.startswith('WRONG')]
    if wrong:
        sys.exit('\n'.join(wrong))
    print(least)


main()
