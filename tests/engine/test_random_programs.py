"""Seeded programs with divergence, loops, barriers and wild addresses.

Handlers and fused runs must agree on every byte, count and fault, and neither may harm the process.
"""

import os
import random

import pytest

import ptxsim
from ptxsim.engine.running.machine import Machine
from tests.engine.snippets import Snippet

WORDS = [f"%r{number}" for number in range(8, 16)]
EDGES = [0, 1, 2, 3, 4, 31, 32, 33, 255, -1, -4, 0x7FFFFFFF, -0x80000000]


class Program:
    def __init__(self, seed, wildness, is_scrambled=False):
        self.is_scrambled, self.cold = is_scrambled, []
        self.chance, self.wildness, self.labels = random.Random(seed), wildness, 0

    def word(self):
        return self.chance.choice(WORDS)

    def source(self):
        return self.chance.choice([self.word(), self.word(), "%r0", self.chance.choice(EDGES)])

    def test(self):
        predicate, relation = f"%p{self.chance.randint(1, 3)}", self.chance.choice(["lt", "ne", "ge"])
        return predicate, f"and.b32 %r4, {self.word()}, 15; setp.{relation}.s32 {predicate}, %r4, 7;"

    def arithmetic(self):
        name = self.chance.choice(
            ["add.s32", "mul.lo.s32", "xor.b32", "div.s32", "rem.u32", "shr.s32", "shl.b32"]
        )
        guard = self.chance.choice(["", "", "@%p1", "@!%p2"])
        return f"{guard} {name} {self.word()}, {self.word()}, {self.source()};"

    def memory(self):
        choose = self.chance.choice
        space, start, words = choose([("global", "%rd2", 256), ("shared", "tile", 128), ("local", "own", 8)])
        kind, size = choose([("u32", 4), ("u32", 4), ("u8", 1), ("s16", 2), ("v2.u32", 8)])
        is_wild = self.chance.random() < self.wildness
        index = choose([self.word(), "%r0", "%r0", "%r1"])
        text = f"and.b32 %r4, {index}, {-1 if is_wild else words * 4 // size - 1}; mov.u64 %rd5, {start};"
        text += f"mad.wide.s32 %rd5, %r4, {choose([size, 1, 1 << 20]) if is_wild else size}, %rd5;"
        if choose([True, False]):
            text, space = f"{text} cvta.{space}.u64 %rd5, %rd5;", ""
        data = "{%r8, %r9}" if kind == "v2.u32" else self.word()
        suffix, guard = ".".join(filter(None, [space, kind])), choose(["", "", "@%p3"])
        accesses = [f"ld.{suffix} {data}, [%rd5];", f"st.{suffix} [%rd5], {data};"]
        if kind == "u32" and start != "own":
            accesses.append(f"atom.add.{suffix} {data}, [%rd5], 3;")
        return f"{text} {guard} {choose(accesses)}"

    def label(self):
        self.labels += 1
        return f"L{self.labels}"

    def branch(self, depth):
        (predicate, test), other, end = self.test(), self.label(), self.label()
        first, place = self.block(depth) if self.chance.random() < 0.7 else "", len(self.cold)
        second = f"{other}: {self.block(depth)} bra {end};"
        if self.is_scrambled:
            self.cold.insert(place, second)
            return f"{test} @{predicate} bra {other}; {first and f'{first} bra {end};'} {end}:"
        if not first:
            return f"{test} @!{predicate} bra {end}; {second} {end}:"
        return f"{test} @{predicate} bra {other}; {first} bra {end}; {second} {end}:"

    def loop(self, depth):
        top, latch, end, counter = self.label(), self.label(), self.label(), f"%r{20 + depth}"
        start = self.chance.choice([f"and.b32 {counter}, {self.word()}, 3;", f"mov.u32 {counter}, 2;"])
        step = f"sub.s32 {counter}, {counter}, 1; setp.ge.s32 %p4, {counter}, 0;"
        parts = [f"{top}: {self.block(depth)} bra {latch};", f"{latch}: {step} @%p4 bra {top}; bra {end};"]
        return f"{start} bra {top}; {' '.join(parts[::-1] if self.is_scrambled else parts)} {end}:"

    def block(self, depth):
        makers = [self.arithmetic, self.arithmetic, self.memory, lambda: f"activemask.b32 {self.word()};"]
        makers += [lambda: self.test()[1], lambda: f"call ({self.word()}), mix, ({self.word()});"]
        makers += [lambda: "activemask.b32 %r4; shfl.sync.idx.b32 %r8, %r9, %r10, 31, %r4;"]
        if depth < 2:
            makers += [lambda: self.branch(depth + 1), lambda: self.loop(depth + 1)]
        if depth == 0:
            makers += [lambda: "bar.sync 0;", lambda: f"shfl.sync.idx.b32 {self.word()}, %r8, %r9, 31, -1;"]
        return "\n".join(self.chance.choice(makers)() for _ in range(3 if depth else 10))

    def snippet(self):
        # %r15 and the predicates start unwritten.
        start = "".join(f"mad.lo.s32 {word}, %r0, {self.chance.randint(0, 3)}, %r1;" for word in WORDS[:-1])
        end = "".join(f"mad.lo.s32 %r8, %r8, 31, {word};" for word in WORDS)
        mix = ".func (.reg .b32 out) mix(.reg .b32 in) { mad.lo.s32 out, in, 5, 1; ret; }"
        body = f"{start}\n{self.block(0)}\n{end} st.global.u32 [%rd3], %r8; ret;"
        return Snippet(f".local .align 8 .u32 own[8]; {body} {' '.join(self.cold)}", mix)


def outcome(seed, wildness, checks, is_scrambled=True):
    snippet = Program(seed, wildness, is_scrambled).snippet()
    try:
        ending = snippet.launch(grid=2, block=72, checks=checks).instructions
    except ptxsim.Fault as fault:
        ending = str(fault), fault.report.instructions
    return ending, snippet.x.tolist(), snippet.y.tolist()


@pytest.mark.parametrize("seed", range(60 if os.environ.get("WARPLENS_EXHAUSTIVE") else 6))
def test_fusing_changes_nothing(seed, monkeypatch):
    by_handlers = outcome(seed, 0.1, checks=False)
    monkeypatch.setattr(Machine, "heat_marks", (2, 2))
    assert outcome(seed, 0.1, checks=False) == by_handlers


def test_the_order_of_blocks_in_the_text_changes_nothing():
    for seed in range(40):
        assert outcome(seed, 0, checks=False) == outcome(seed, 0, checks=False, is_scrambled=False), seed


def test_wild_addresses_end_in_a_result_or_a_fault_and_the_checks_change_neither():
    outcomes = [outcome(seed, 0.5, checks=False) for seed in range(100)]
    assert [outcome(seed, 0.5, checks=True) for seed in range(100)] == outcomes
    faults = sum(isinstance(ending, tuple) for ending, _, _ in outcomes)
    assert 15 < faults < 95
