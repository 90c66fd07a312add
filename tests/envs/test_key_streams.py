import numpy as np

from gx_cartpole.envs.key_streams import KeyStreams


def test_keys_and_generators_are_those_of_numpy():
    seeds = [
        *range(20),
        2**32,
        2**64 - 1,
        *np.random.default_rng(0).bit_generator.random_raw(50).tolist(),
    ]
    streams, envs = KeyStreams(len(seeds)), np.arange(len(seeds))
    streams.set_seeds(envs, np.array(seeds, object))
    keys = [
        streams.draw_keys(envs),
        [streams.get_generator(x).bit_generator.random_raw() for x in envs],
    ]
    expected = [np.random.default_rng(seed).bit_generator.random_raw(2).tolist() for seed in seeds]
    assert np.array(keys, np.uint64).T.tolist() == expected
