#!/usr/bin/env python3
"""Generates programs with known causes of slow calls, and checks what 'ftrail why' says of each.

usage: plant.py [--tries N] FIRST_SEED WITH_CAUSES WITHOUT

Each program serves requests through a random tree of functions. Among them are decoys, which take long or vary,
but alike in all requests. One or two causes are planted at random depths, each in a few of the requests. The first
has the most time, and must be ranked first, with its kind, its function and its culprit.

A busy machine adds real causes of its own. With --tries, a program whose answer is wrong is run again.
"""

import argparse
import json
import random
import subprocess
import sys
from pathlib import Path

KINDS = ["rare-path", "more-calls", "slower", "sleep", "lock", "wait", "preempted", "faults", "queue"]
REQUESTS = 500
HERE = Path(__file__).resolve().parent

# How a helper answers, and how the request waits for that.
WAITS = {
    "semaphore": ("sem_post(&H.answered);", "await(&H.answered);"),
    "pipe": ('CHECK(write(H.pipe[1], "x", 1) == 1);', "char byte; CHECK(read(H.pipe[0], &byte, 1) == 1);"),
    "eventfd": (
        "CHECK(write(H.event, &(long){1}, 8) == 8);",
        "long count; CHECK(read(H.event, &count, 8) == 8);",
    ),
    "condition": (
        "pthread_mutex_lock(&H.lock); H.is_done = 1; pthread_mutex_unlock(&H.lock); pthread_cond_signal(&H.changed);",
        (
            "pthread_mutex_lock(&H.lock); while (!H.is_done) pthread_cond_wait(&H.changed, &H.lock); "
            "pthread_mutex_unlock(&H.lock);"
        ),
    ),
}


class Program:
    def __init__(self, seed, kinds):
        self.random = random.Random(seed)
        self.seed = seed
        self.bodies = {}
        self.globals = []
        self.helpers = []
        self.setup = []
        self.before_request = []
        self.between_requests = []
        self.is_queued = "queue" in kinds
        self.leaves = 0
        self.grow("handle", self.random.randint(2, 5))
        self.add_decoys()
        sites = self.random.sample(sorted(self.bodies), len(kinds))
        self.rate = self.random.randint(25, 60)
        self.us = self.random.randint(2000, 4000)
        self.expected = [self.plant(number, kind, site) for number, (kind, site) in enumerate(zip(kinds, sites))]

    def grow(self, name, levels):
        self.bodies[name] = [f"spin(about({self.random.randint(1, 8)}));"]
        for _ in range(self.random.randint(1 + (name == "handle"), 2) if levels else 0):
            callee = f"step_{len(self.bodies)}"
            self.grow(callee, self.random.randint(levels // 2, levels - 1))
            self.bodies[name].append(f"{callee}(r);")

    def add_leaf(self, name, body):
        self.leaves += 1
        self.globals.append(f"TRACED void {name}_{self.leaves}(long us) {{ {body} WORK(); }}")
        return f"{name}_{self.leaves}"

    def insert(self, site, statement):
        self.bodies[site].insert(self.random.randint(0, len(self.bodies[site])), statement)

    def add_decoys(self):
        decoys = [
            ("heavy", "spin(us);", "{}(about(150));"),
            ("nap", "usleep(us);", "{}(100);"),
            ("guarded", "static pthread_mutex_t m; pthread_mutex_lock(&m); spin(us); pthread_mutex_unlock(&m);", "{}(5);"),
            ("looped", "spin(us);", "for (long i = 5 + random_below(30); i--;) {}(1);"),
            ("seldom", "spin(us);", "if (!random_below(40)) {}(10);"),
            ("either", "spin(us);", "if (r->color & 1) {}(20);"),
        ]
        for name, body, call in self.random.sample(decoys, self.random.randint(2, 5)):
            self.insert(self.random.choice(sorted(self.bodies)), call.format(self.add_leaf(name, body)))
        if self.random.random() < 0.5:
            self.add_helper("bystander", f"usleep(about(3000)); {self.add_leaf('chore', 'spin(us);')}(about(20));")

    def add_helper(self, name, loop):
        self.globals.append(f"TRACED void *{name}(void *unused) {{ for (;;) {{ {loop} }} return unused; }}")
        self.helpers.append(name)

    def plant(self, number, kind, site):
        """Returns the kind, the function and the culprit's function that the answer must have."""
        hit = f"r->hits[{number}]"
        us = f"about({self.us // (1 + 2 * number)})"
        helper = f"helpers[{number}]"
        work = self.add_leaf("work", self.random.choice(["spin(us);", "usleep(us);"]) if kind != "preempted" else "spin(us);")
        if kind == "rare-path":
            outer = self.add_leaf("cold", f"spin(5); {self.add_leaf('burn', 'spin(us);')}(us);")
            self.insert(site, f"if ({hit}) {outer}({us});")
            return kind, f"burn_{self.leaves - 1}", None
        if kind == "more-calls":
            leaf = self.add_leaf("item", "spin(us);")
            self.insert(site, f"for (long i = {hit} ? {us} / 3 : about(6); i--;) {leaf}(3);")
            return kind, leaf, None
        if kind in ("slower", "sleep", "faults"):
            sleep = self.random.choice(["usleep({});", "poll(NULL, 0, (int)({} + 999) / 1000);"])
            action = {"slower": "spin({});", "sleep": sleep, "faults": "touch_new_pages({});"}[kind]
            self.insert(site, f"if ({hit}) {action.format(us)}")
            return kind, site, None
        if kind == "queue":
            self.between_requests.append(f"if ({hit}) {work}({us});")
            return kind, "job [span]", work
        if kind == "lock":
            loop = f"await(&H.told); pthread_mutex_lock(&H.lock); sem_post(&H.answered); {work}(H.us); pthread_mutex_unlock(&H.lock);"
            self.before_request.append(f"if ({hit}) {{ tell(&{helper}, {us} + 300); await(&{helper}.answered); }}")
            statement = "pthread_mutex_lock(&H.lock); pthread_mutex_unlock(&H.lock);"
        elif kind == "preempted":
            self.setup.append("pin_to(sched_getcpu());")
            loop = f"await(&H.told); {work}(H.us); H.is_done = 1;"
            statement = f"if ({hit}) for (tell(&H, {us}); !H.is_done;) sched_yield();"
        elif (how := self.random.choice([*WAITS, "join"])) == "join":
            self.globals.append(f"TRACED void *joined_{number}(void *us) {{ {work}((long)us); return NULL; }}")
            start = f"pthread_create(&thread, NULL, joined_{number}, (void *){us});"
            self.insert(site, f"if ({hit}) {{ pthread_t thread; {start} pthread_join(thread, NULL); }}")
            return kind, site, work
        else:
            loop = f"await(&H.told); {work}(H.us); {WAITS[how][0]}"
            # In some programs every request asks the helper, and usually gets a quick answer.
            condition = self.random.choice([hit, "1"])
            statement = f"if ({condition}) {{ tell(&H, {hit} ? {us} : 2); {WAITS[how][1]} }}"
        self.add_helper(f"helper_{number}", loop.replace("H", helper).replace(f"C{helper}ECK", "CHECK"))
        self.insert(site, statement.replace("H", helper).replace(f"C{helper}ECK", "CHECK"))
        return kind, None if kind == "preempted" else site, work

    def text(self):
        self.bodies["handle"].append("finish(r);")
        functions = [
            f"TRACED void {name}(struct request *r) {{ {' '.join(body)} WORK(); }}"
            for name, body in reversed(self.bodies.items())
        ]
        threads = [*self.helpers, *(["worker"] if self.is_queued else [])]
        starts = [f"pthread_create(&(pthread_t){{0}}, NULL, {name}, NULL);" for name in threads]
        serve = "current = r; submit(r); await(&queue.answered);" if self.is_queued else "handle(r);"
        return "\n".join(
            [
                '#include "planted.h"',
                "static struct helper helpers[2], queue;",
                "static struct request *current;",
                "TRACED void finish(struct request *r) { spin(1); }",
                "TRACED void submit(struct request *r) { tell(&queue, 0); WORK(); }",
                *self.globals,
                *functions,
                "TRACED void *worker(void *unused) { for (;;) { await(&queue.told); struct request *r = current;",
                f"{' '.join(self.between_requests)} handle(r); sem_post(&queue.answered); }} return unused; }}",
                f"int main(void) {{ random_state = {self.seed};",
                "helper_init(&helpers[0]); helper_init(&helpers[1]); helper_init(&queue);",
                *self.setup,
                *starts,
                f"for (int id = 0; id < {REQUESTS}; id++) {{",
                "struct request request = {id, (int)random_below(1000), (int)random_below(1000)}, *r = &request;",
                f"int turn = (id + 7) % {self.rate}; r->hits[0] = turn == 0; r->hits[1] = turn == {self.seed % 2 * 11};",
                f"r->size += {1000 * bool(self.expected)} * r->hits[0];",
                *self.before_request,
                serve,
                "} return 0; }",
            ]
        )


def build(program):
    Path("planted.c").write_text(program.text())
    level = program.random.choice(["-O1", "-O2"])
    includes = [f"-I{HERE}", f"-I{HERE.parent / 'programs'}"]
    subprocess.run(["gcc", level, "-g", "-D_GNU_SOURCE", *includes, "planted.c", "-o", "planted", "-pthread"], check=True)


def ask(program):
    subject = ["--span", "job=submit(r)..finish(r)"] if program.is_queued else ["handle"]
    done = subprocess.run(["ftrail", "why", "--json", *subject, "--", "./planted"], capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"seed {program.seed}: {done.stderr}")
    return json.loads(done.stdout)


def is_match(cause, expected):
    kind, function, culprit = expected
    return (
        cause["kind"] == kind
        and function in (None, cause["function"])
        and (culprit is None or (cause["culprit"] or {}).get("function") == culprit)
    )


def kinds_for(seed):
    first = KINDS[seed % len(KINDS)]
    others = [kind for kind in KINDS if kind not in (first, "preempted")]
    return [first, random.Random(seed).choice(others)] if seed % 5 < 2 else [first]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--tries", type=int, default=1)
    for name in ("first_seed", "with_causes", "without"):
        parser.add_argument(name, type=int)
    asked = parser.parse_args()
    right = seconds = found = quiet = 0
    for number in range(asked.with_causes + asked.without):
        seed = asked.first_seed + number
        kinds = kinds_for(seed) if number < asked.with_causes else []
        program = Program(seed, kinds)
        build(program)
        for _ in range(asked.tries):
            answer = ask(program)
            causes = answer["causes"]
            if is_right := bool(causes) and is_match(causes[0], program.expected[0]) if kinds else not causes:
                break
            got = [(c["kind"], c["function"], (c["culprit"] or {}).get("function"), c["share"]) for c in causes]
            print(f"seed {seed}: planted {program.expected}, but got {got or answer}", flush=True)
        right += is_right and bool(kinds)
        quiet += is_right and not kinds
        seconds += len(kinds) == 2
        found += len(kinds) == 2 and any(is_match(cause, program.expected[1]) for cause in causes)
    print(f"first: {right} of {asked.with_causes}\nsecond: {found} of {seconds}\nnone: {quiet} of {asked.without}")


if __name__ == "__main__":
    main()
