"""The vector env beside envpool's CartPole, on one thread."""

import envpool
from timing import ONE_POLE

from envs import PEER, compare_vector_envs


def generate_rows():
    for n in (16, 256, 4096):
        peer_env = envpool.make_gymnasium(PEER, num_envs=n, num_threads=1)
        yield compare_vector_envs(ONE_POLE, n, "envpool", peer_env)
