"""Controllers whose formulas are new in each round, as those of genetic programming are."""

import operator
import random
from dataclasses import dataclass

import numpy as np
from timing import ONE_POLE, compare_times

import gx_cartpole as gx

OPERATORS = {"+": operator.add, "-": operator.sub, "*": operator.mul}
NAMES = ("x0", "x1", "x2", "x3")
STEP_COUNT, CALL_COUNT = 1000, 100
rng = random.Random(0)


@dataclass(frozen=True)
class Expression(gx.Controller):
    """In postfix order, each token is an operator, an input's name or a constant."""

    tokens: tuple

    def compute_action(self, observation, memory):
        stack = []
        for token in self.tokens:
            if not isinstance(token, str):
                stack.append(token)
            elif token in NAMES:
                stack.append(observation[NAMES.index(token)])
            else:
                right = stack.pop()
                stack[-1] = OPERATORS[token](stack[-1], right)
        return stack[0], []


def sample_tokens(operation_count):
    """Return a linear law that balances, plus a small random term."""
    tokens = ["x0", "x1", "x2", "+", 2.0, "*", "+", "x3", 3.0, "*", "+", rng.choice(NAMES)]
    for _ in range(operation_count - 7):
        tokens += [rng.choice(NAMES), rng.choice("+-*")]
    return (*tokens, 1e-3, "*", "+")


def make_callable(tokens):
    """Return the formula as compiled Python, as DEAP's `compile` does."""
    stack = []
    for token in tokens:
        if token in OPERATORS:
            right = stack.pop()
            stack[-1] = f"({stack[-1]} {token} {right})"
        else:
            stack.append(str(token))
    function = eval(f"lambda x0, x1, x2, x3: {stack[0]}")
    return lambda observation: np.array([function(*observation.tolist())])


def define_class():
    """A class's first formulas are checked most thoroughly, so each round has a new class."""
    return type("NewExpression", (Expression,), {})


def evaluate_new_formulas(make_policy, count, operation_count):
    policies = [make_policy(sample_tokens(operation_count)) for _ in range(count)]
    assert (gx.evaluate(ONE_POLE, policies, max_steps=STEP_COUNT) == STEP_COUNT).all()


def make_reset_loop(policy):
    observation = np.zeros(4)
    return lambda: [(policy.reset(), policy(observation)) for _ in range(CALL_COUNT)]


def generate_rows():
    yield compare_times(
        "`evaluate`, 1,000 new formulas of 30 operations, 1,000 steps each",
        lambda: evaluate_new_formulas(define_class(), 1000, 30),
        lambda: evaluate_new_formulas(make_callable, 1000, 30),
        "Python callables",
    )
    label = "`evaluate`, a new formula of 9,000 operations, 1,000 steps"
    yield compare_times(label, lambda: evaluate_new_formulas(define_class(), 1, 9000))
    for name, policy in (
        ("own controller of 10 operations", Expression(sample_tokens(10))),
        ("LQG", gx.design_lqg(ONE_POLE)),
        ("4-8-1", gx.solve(ONE_POLE).policy),
    ):
        label = f"`reset` and a call, {name}"
        yield compare_times(label, make_reset_loop(policy), unit_count=CALL_COUNT)
