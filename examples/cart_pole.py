"""Balance the pole for 100,000 steps, with CMA-ES and then with NEAT."""

import numpy as np

import gx_cartpole as gx

ENV = "GomezCartPole-v0"

for agent in ("cmaes", "neat"):
    result = gx.solve(ENV, agent, seed=1)
    verification = gx.verify(ENV, result.policy)
    print(agent)
    print(f"  steps balanced       {verification.steps:,}")
    print(f"  evaluations          {result.evaluations}")
    print(f"  generations          {result.generations}")
    if agent == "cmaes":
        print(f"  max cart position    {verification.max_position:.3f} m")
        print(f"  max pole angle       {verification.max_angle_degrees:.2f}°")
        print("  weights", np.array2string(result.policy.weights, precision=3, prefix=" " * 10))
    else:
        print(f"  hidden nodes         {len(result.policy.network.hidden)}")
        print(f"  enabled connections  {len(result.policy.network.links)}")
