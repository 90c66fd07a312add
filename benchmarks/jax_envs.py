"""The JAX envs beside gymnax's CartPole, in float32 on JAX's default device."""

import gymnax
import jax
import jax.numpy as jnp
from timing import ONE_POLE, SWING_UP, TWO_POLES, compare_times

from gx_cartpole.jax import make_env

STEP_COUNT = 200


def compile_rollout(env, params, env_count):
    """Each step splits new keys and pushes towards the pole's lean, so that episodes end."""
    is_discrete = env.num_actions == 2

    @jax.jit
    def run_rollout(key, params):
        def step_envs(carry, key):
            observations, states, returns = carry
            is_right = observations[:, 2] > 0
            actions = is_right.astype(int) if is_discrete else jnp.where(is_right, 1.0, -1.0)
            step = jax.vmap(env.step, (0, 0, 0, None))
            outcome = step(jax.random.split(key, env_count), states, actions, params)
            return (*outcome[:2], returns + outcome[2]), None

        first = jax.vmap(env.reset, (0, None))(jax.random.split(key, env_count), params)
        keys = jax.random.split(key, STEP_COUNT)
        return jax.lax.scan(step_envs, (*first, jnp.zeros(env_count)), keys)[0]

    key, params = jax.random.key(0), jax.device_put(params)
    jax.block_until_ready(run_rollout(key, params))
    return lambda: jax.block_until_ready(run_rollout(key, params))


def generate_rows():
    for env_count in (4096, 262_144) if jax.default_backend() != "cpu" else (256, 4096, 65_536):
        peer = compile_rollout(*gymnax.make("CartPole-v1"), env_count)
        for name, env_id, keywords in (
            ("one pole", ONE_POLE, {}),
            ("one pole, random starts", ONE_POLE, {"start_spread": 0.05}),
            ("two poles", TWO_POLES, {}),
            ("swing-up", SWING_UP, {}),
        ):
            yield compare_times(
                f"JAX `scan`, {env_count:,} envs, {name}, an env-step",
                compile_rollout(*make_env(env_id, **keywords), env_count),
                *(peer if env_id == ONE_POLE else None, "gymnax", env_count * STEP_COUNT),
            )
