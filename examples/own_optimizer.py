"""An optimizer of your own is a class with `ask` and `tell`. This one does hill climbing."""

import numpy as np

import gx_cartpole as gx
from gx_cartpole.report import tables


class HillClimber:
    def __init__(self, network, seed, *, step=0.5, population=10):
        self.rng = np.random.default_rng(seed)
        self.step, self.shape = step, (population, network.n_weights)
        self.best, self.best_fitness = np.zeros(network.n_weights), -np.inf

    def ask(self):
        self.candidates = self.best + self.step * self.rng.standard_normal(self.shape)
        return self.candidates

    def tell(self, fitness):
        if fitness.max() >= self.best_fitness:
            self.best, self.best_fitness = self.candidates[fitness.argmax()], fitness.max()


studies = [gx.study("GomezCartPole-v0", agent, range(1, 31)) for agent in (HillClimber, "cmaes")]
print(tables.text(studies))
