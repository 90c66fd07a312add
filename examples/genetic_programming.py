"""DEAP's genetic programming evolves a readable control law for two poles (pip install deap)."""

import functools
import operator
import random
from dataclasses import dataclass

from deap import algorithms, base, gp, tools

import gx_cartpole as gx

ENV, NAMES = "GomezDoublePole-v0", ("x", "x_dot", "theta", "theta_dot", "theta2", "theta2_dot")
SYMBOLS = {"add": "+", "sub": "-", "mul": "*"}


@dataclass(frozen=True)
class Expression(gx.Controller):
    """A tree in prefix order. Its floats are weights, so `cmaes` could tune them further."""

    tokens: tuple

    def fold_tree(self, get_leaf, combine):
        stack = []
        for token in reversed(self.tokens):
            is_operator = isinstance(token, str) and token in SYMBOLS
            stack.append(
                combine(token, stack.pop(), stack.pop()) if is_operator else get_leaf(token)
            )
        return stack.pop()

    def compute_action(self, observation, memory):
        def get_leaf(token):
            return observation[NAMES.index(token)] if isinstance(token, str) else token

        return self.fold_tree(get_leaf, lambda name, a, b: getattr(operator, name)(a, b)), []

    def __str__(self):
        return self.fold_tree(str, lambda name, a, b: f"({a} {SYMBOLS[name]} {b})")


class Fitness(base.Fitness):
    weights = (1.0, -1.0)  # More steps come first, and then fewer tokens.


class Tree(gp.PrimitiveTree):
    def __init__(self, nodes):
        super().__init__(nodes)
        self.fitness = Fitness()


def draw_constant():
    return round(random.uniform(-3, 3), 1)


PRIMITIVES = gp.PrimitiveSet("action", len(NAMES))
PRIMITIVES.renameArguments(**{f"ARG{index}": name for index, name in enumerate(NAMES)})
PRIMITIVES.addEphemeralConstant("constant", draw_constant)
for name in SYMBOLS:
    PRIMITIVES.addPrimitive(getattr(operator, name), 2)


class GeneticProgramming:
    """DEAP draws from `random`, which a search seeds for each agent."""

    def __init__(self, n_inputs, seed, population=300):
        self.toolbox, limit_size = base.Toolbox(), gp.staticLimit(len, 31)
        grow_branch = functools.partial(gp.genGrow, min_=0, max_=2)
        self.toolbox.mate = limit_size(gp.cxOnePoint)
        self.toolbox.mutate = limit_size(
            functools.partial(gp.mutUniform, expr=grow_branch, pset=PRIMITIVES)
        )
        self.parents = []
        self.trees = [Tree(gp.genHalfAndHalf(PRIMITIVES, 1, 3)) for _ in range(population)]

    def ask(self):
        return [
            Expression(tuple(x.name if x.arity else x.value for x in tree)) for tree in self.trees
        ]

    def tell(self, fitness):
        for tree, steps in zip(self.trees, fitness, strict=True):
            tree.fitness.values = steps, len(tree)
        count = len(self.trees)
        self.parents = tools.selTournament(self.trees + tools.selBest(self.parents, 5), count, 5)
        self.trees = algorithms.varOr(self.parents, self.toolbox, count, cxpb=0.6, mutpb=0.4)


gx.register_agent("genetic-programming", GeneticProgramming, kind="topology")
result = gx.solve(ENV, "genetic-programming", seed=1, max_evaluations=30_000)
print(f"solved={result.solved} after {result.evaluations:,} formulas: action = {result.policy}")
