"""`evaluate`, `verify` and `policy(obs)`. Both sides get the same weights."""

from functools import partial

import genoxide
import numpy as np
import peers
from timing import (
    ONE_POLE,
    ONE_POLE_NO_VELOCITY,
    SWING_UP,
    TWO_POLES,
    TWO_POLES_NO_VELOCITY,
    compare_times,
)

import gx_cartpole as gx
from gx_cartpole.evaluation.balancing import BalancingEvaluator

NETWORK, TWO_POLE_NETWORK, ELMAN = gx.Mlp([4, 8, 1]), gx.Mlp([6, 6, 1]), gx.Elman(3, 3)


def sample_weights(network, count):
    return np.random.default_rng(count).uniform(-1, 1, (count, network.n_weights))


def sample_solutions(env_id, network, count, **settings):
    """Different networks that balance for the whole episode."""
    solution = gx.solve(env_id, network=network, seed=1, **settings).policy.weights
    perturbed = solution * np.random.default_rng(0).normal(1, 1e-3, (3 * count, len(solution)))
    rows = perturbed[gx.evaluate(env_id, network, perturbed, fitness="steps") == 100_000][:count]
    assert len(rows) == count
    return rows


def compare_evaluate(label, env_id, network, weights, unit_count=1):
    problem = peers.make_problem(env_id, network)
    return compare_times(
        f"`evaluate`, {label}",
        lambda: gx.evaluate(env_id, network, weights),
        lambda: problem.evaluate(weights),
        unit_count=unit_count,
    )


def compare_per_step(label, env_id, network, count, **settings):
    weights = sample_solutions(env_id, network, count, **settings)
    return compare_evaluate(f"{label}, a step", env_id, network, weights, count * 100_000)


def compare_short_episode(step_count):
    """Time `evaluate` and an agent's `objective`, for one network that lasts `step_count` steps."""
    rows, problem, results = (
        sample_weights(NETWORK, 2000),
        peers.make_problem(ONE_POLE, NETWORK),
        [],
    )
    weights = rows[gx.evaluate(ONE_POLE, NETWORK, rows) == step_count][:1]

    def compare_calls(name, call):
        label = f"`{name}`, one episode of {step_count} steps"
        calls = (
            lambda x=x: [x() for _ in range(100)] for x in (call, lambda: problem.evaluate(weights))
        )
        results.append(compare_times(label, *calls, unit_count=100))

    def run_agent(objective, seed):
        objective(vector := weights[0])
        compare_calls("objective", lambda: objective(vector))

    compare_calls("evaluate", lambda: gx.evaluate(ONE_POLE, NETWORK, weights))
    gx.solve(ONE_POLE, run_agent, network=NETWORK, max_evaluations=10**7, progress=False)
    return results


def compare_evolved_graphs():
    """Graphs that genoxide's NEAT evolved, for size first and then for balance."""
    task = peers.TASKS[ONE_POLE]

    def compute_fitness(genome):
        survived_steps = task.run(peers.make_peer_policy(genome), 2000)
        return min(genome.hidden(), 12) * 200 + survived_steps

    genomes = []
    search = genoxide.Neat(4, 1, seed=1, structural_mutation=(0.3, 0.5))
    search.run(
        compute_fitness, generations=60, on_generation=lambda x: genomes.append(x.population)
    )
    genomes = list(genomes[-1])
    policies = list(map(peers.convert_genome, genomes))
    peer_policies = list(map(peers.make_peer_policy, genomes))
    best = int(gx.evaluate(ONE_POLE, policies).argmax())
    size = np.mean([len(policy.network.hidden) for policy in policies])
    yield compare_times(
        f"`evaluate`, 150 grown NEAT graphs ({size:.0f} hidden nodes)",
        lambda: gx.evaluate(ONE_POLE, policies),
        lambda: [task.run(policy, 100_000) for policy in peer_policies],
    )
    yield compare_times(
        "`evaluate`, one grown graph",
        lambda: gx.evaluate(ONE_POLE, policies[best : best + 1]),
        lambda: task.run(peer_policies[best], 100_000),
    )


def time_tasks_without_peer():
    for network in (gx.Elman(2, 3), gx.Linear(2, 1)):
        rows = sample_solutions(ONE_POLE_NO_VELOCITY, network, 64)
        label = f"`evaluate`, one pole without velocities, 64 {network.kind}, a step"
        call = partial(gx.evaluate, ONE_POLE_NO_VELOCITY, network, rows)
        yield compare_times(label, call, unit_count=64 * 100_000)
    policy = gx.solve(SWING_UP, "pgpe", seed=42).policy
    rows, ids = np.tile(policy.weights, (64, 1)), gx.scenarios.fixed(1)
    steps = 64 * 4 * gx.verify(SWING_UP, policy, scenarios=ids).mean_steps
    call = partial(gx.evaluate, SWING_UP, policy.network, rows, scenarios=ids)
    yield compare_times("`evaluate`, swing-up, 64 networks, a step", call, unit_count=steps)
    yield compare_times("`verify`, swing-up, 1,024 scenarios", lambda: gx.verify(SWING_UP, policy))


def compare_verify(name, env_id, network):
    policy, task = gx.solve(env_id, seed=1).policy, peers.TASKS[env_id]
    peer_policy = peers.make_peer_network(network).policy(policy.weights)
    yield compare_times(
        f"`verify`, {name}", partial(gx.verify, env_id, policy), partial(task.solved, peer_policy)
    )
    if policy.task.min_generalization:
        starts = partial(BalancingEvaluator(policy.task, 0).compute_generalization, policy)
        yield compare_times("the 625 starts", starts, partial(task.generalization, peer_policy))


def compare_policy_call(network):
    (weights,), observations = sample_weights(network, 1), list(sample_weights(gx.Linear(4), 1000))
    policy, peer_network = network.policy(weights), peers.make_peer_network(network)
    return compare_times(
        f"`policy(obs)`, {'-'.join(map(str, network.sizes))}",
        lambda: [policy(x) for x in observations],
        lambda: [peer_network.forward(weights, x) for x in observations],
        unit_count=1000,
    )


def generate_rows():
    for count in (1, 3, 15, 64, 100):
        yield compare_per_step(f"{count} lasting 4-8-1", ONE_POLE, NETWORK, count)
    for step_count in (10, 23):
        yield from compare_short_episode(step_count)
    for count in (3, 15, 100, 10_000, 100_000):
        weights = sample_weights(NETWORK, count)
        yield compare_evaluate(f"{count:,} random 4-8-1", ONE_POLE, NETWORK, weights)
    for sizes in ([4, 1], [4, 16, 16, 1], [4, 64, 64, 1]):
        for count, bias in ((1, False), (15, True)):
            name = f"{count} lasting {'-'.join(map(str, sizes))}{' with biases' * bias}"
            yield compare_per_step(
                name,
                ONE_POLE,
                gx.Mlp(sizes, bias=bias),
                count,
                agent="random",
                bound=0.4 if sizes[2:] else 1,
            )
    yield from compare_evolved_graphs()
    for count in (1, 64):
        yield compare_per_step(f"two poles, {count} lasting", TWO_POLES, TWO_POLE_NETWORK, count)
    weights = sample_weights(TWO_POLE_NETWORK, 10_000)
    yield compare_evaluate("two poles, 10,000 random", TWO_POLES, TWO_POLE_NETWORK, weights)
    for count in (13, 64):
        weights = sample_solutions(TWO_POLES_NO_VELOCITY, ELMAN, count)
        yield compare_evaluate(
            f"damping, {count} lasting Elman", TWO_POLES_NO_VELOCITY, ELMAN, weights
        )
    yield from time_tasks_without_peer()
    yield from compare_verify("one pole", ONE_POLE, NETWORK)
    yield from compare_verify("hardest task", TWO_POLES_NO_VELOCITY, ELMAN)
    yield from map(compare_policy_call, (NETWORK, gx.Mlp([4, 64, 64, 1])))
