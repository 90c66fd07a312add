"""Recurrent PPO in JAX balances one pole without velocities. Needs JAX, flax and optax.

The trained flax network becomes a `gx.Gru`, which is verified, saved and replayed.
"""

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import optax

import gx_cartpole as gx
from gx_cartpole.jax import make_env

ENV, SEED = "GomezCartPoleNoVelocity-v0", 0
HIDDEN, ENVS, STEPS, UPDATES, EPOCHS = 16, 64, 32, 600, 4
DISCOUNT, TRACE_DECAY, CLIP_RANGE, NOISE, LEARNING_RATE = 0.98, 0.9, 0.2, 0.3, 5e-3


def compute_reward(state, action):
    """The criterion is 100,000 steps, so the cart must also learn not to drift."""
    return 1 - 0.4 * abs(state.x)


env, env_params = make_env(
    ENV, start_spread=[1, 0.2, 0.1, 0.2], reward_function=compute_reward, max_episode_steps=500
)
cell, head = nn.GRUCell(HIDDEN), nn.Dense(1, kernel_init=nn.initializers.zeros)
# Only the actor is deployed, so the critic may read the velocities, and needs no memory.
critic = nn.Sequential([nn.Dense(32), nn.tanh, nn.Dense(1)])
optimizer = optax.chain(
    optax.clip_by_global_norm(1),
    optax.adam(optax.linear_schedule(LEARNING_RATE, 0, UPDATES * EPOCHS)),
)


def run_actor(params, memory, observation):
    memory, output = cell.apply(params["cell"], memory, observation)
    return memory, head.apply(params["head"], output)[..., 0]


def run_critic(params, state):
    entries = jnp.stack([state.x, state.x_dot, 5 * state.theta, state.theta_dot], -1)
    return critic.apply(params["critic"], entries)[..., 0]


def collect_steps(params, carry, key):
    def run_step(carry, key):
        memory, observation, state = carry
        noise_key, step_key = jax.random.split(key)
        memory, mean = run_actor(params, memory, observation)
        action = mean + NOISE * jax.random.normal(noise_key, mean.shape)
        next_observation, next_state, reward, terminated, truncated, _ = jax.vmap(
            env.step, (0, 0, 0, None)
        )(jax.random.split(step_key, ENVS), state, action, env_params)
        # Values are in units of the largest return. A time limit is not a failure.
        reward = (1 - DISCOUNT) * reward + DISCOUNT * truncated * run_critic(params, state)
        is_alive = ~(terminated | truncated)
        carry = memory * is_alive[:, None], next_observation, next_state
        return carry, (observation, state, action, mean, reward, is_alive)

    return jax.lax.scan(run_step, carry, jax.random.split(key, STEPS))


def estimate_advantages(values, last_value, rewards, is_alive):
    def run_step(carry, step):
        (advantage, next_value), (value, reward, is_alive) = carry, step
        advantage = reward - value + DISCOUNT * is_alive * (next_value + TRACE_DECAY * advantage)
        return (advantage, value), advantage

    steps = values, rewards, is_alive
    return jax.lax.scan(run_step, (0 * last_value, last_value), steps, reverse=True)[1]


def run_update(training, key):
    params, optimizer_state, carry = training
    next_carry, steps = collect_steps(params, carry, key)
    observations, states, actions, old_means, rewards, is_alive = steps
    values = run_critic(params, states)
    advantages = estimate_advantages(values, run_critic(params, next_carry[2]), rewards, is_alive)
    returns, advantages = values + advantages, jax.nn.standardize(advantages, (0, 1), epsilon=1e-12)

    def compute_loss(params):
        def replay_step(memory, step):
            memory, mean = run_actor(params, memory, step[0])
            return memory * step[1][:, None], mean

        means = jax.lax.scan(replay_step, carry[0], (observations, is_alive))[1]
        ratios = jnp.exp(((actions - old_means) ** 2 - (actions - means) ** 2) / (2 * NOISE**2))
        clipped = ratios.clip(1 - CLIP_RANGE, 1 + CLIP_RANGE)
        gains = jnp.minimum(ratios * advantages, clipped * advantages)
        return ((run_critic(params, states) - returns) ** 2 - gains).mean()

    def run_epoch(_, pair):
        updates, optimizer_state = optimizer.update(jax.grad(compute_loss)(pair[0]), pair[1])
        return optax.apply_updates(pair[0], updates), optimizer_state

    return (*jax.lax.fori_loop(0, EPOCHS, run_epoch, (params, optimizer_state)), next_carry), None


@jax.jit
def train_network(key):
    keys, memory = jax.random.split(key, 5), jnp.zeros((ENVS, HIDDEN))
    observation, state = jax.vmap(env.reset, (0, None))(jax.random.split(keys[0], ENVS), env_params)
    params = {
        "cell": cell.init(keys[1], memory, observation),
        "head": head.init(keys[2], memory),
        "critic": critic.init(keys[3], jnp.zeros(4)),
    }
    training = params, optimizer.init(params), (memory, observation, state)
    return jax.lax.scan(run_update, training, jax.random.split(keys[4], UPDATES))[0][0]


def convert_to_gru(params):
    """`gx.Gru` lists its weights unit by unit, with each bias last."""
    layers = params["cell"]["params"] | {"head": params["head"]["params"]}
    groups = ("ir", "hr"), ("iz", "hz"), ("hn",), ("in",), ("head",)
    matrices = [
        np.vstack([*(layers[name]["kernel"] for name in names), layers[names[0]]["bias"]]).T
        for names in groups
    ]
    network = gx.Gru(2, HIDDEN, bias=True, output_activation="linear")
    return network.policy(np.concatenate([matrix.ravel() for matrix in matrices]))


convert_to_gru(train_network(jax.random.key(SEED))).attach_env(ENV).save("gru.json")
policy = gx.load("gru.json")
print(gx.verify(ENV, policy))
gx.replay(ENV, policy, "gru.html")
print("wrote gru.json and gru.html")
