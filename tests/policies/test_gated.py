import gymnasium as gym
import numpy as np
import pytest
from helpers import DISCRETE, ONE_POLE_NO_VELOCITY
lazy import torch
lazy from sb3_contrib import RecurrentPPO
lazy from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
lazy from torch import nn

import gx_cartpole as gx
from gx_cartpole.policies.wiring import GatedLayer, Product, Wiring

# By step, episode and entry.
OBSERVATIONS = np.random.default_rng(0).normal(0, 2, (12, 9, 4))


def run_modules(modules):
    values = torch.tensor(OBSERVATIONS)
    for module in modules:
        if isinstance(module, nn.RNNCellBase):
            state, outputs = None, []
            for step in values:
                state = module(step, state)
                outputs.append(state[0] if isinstance(state, tuple) else state)
            values = torch.stack(outputs)
        else:
            values = module(values)[0] if isinstance(module, nn.RNNBase) else module(values)
    return values.detach().numpy()


@pytest.mark.needs("torch")
@pytest.mark.parametrize("name", ["GRU", "LSTM"])
@pytest.mark.parametrize(
    "make_modules",
    [
        lambda layer, cell: [layer(4, 1)],
        lambda layer, cell: [layer(4, 37, 2), nn.Linear(37, 1), nn.Tanh()],
        lambda layer, cell: [cell(4, 3, bias=False), cell(3, 3), nn.ReLU(), nn.Linear(3, 1)],
        lambda layer, cell: [
            *(nn.Linear(4, 6), nn.ELU(), nn.Linear(6, 5), layer(5, 8, bias=False)),
            nn.Sequential(nn.Linear(8, 3), nn.Tanh(), nn.Linear(3, 1)),
        ],
    ],
    ids=["no head", "stacked", "cells", "encoder"],
)
def test_imported_modules_match_torch(name, make_modules, tmp_path):
    torch.manual_seed(0)
    modules = nn.ModuleList(make_modules(getattr(nn, name), getattr(nn, f"{name}Cell"))).double()
    gx.import_torch_policy(list(modules)).save(tmp_path / "policy.json")
    policy, expected = gx.load(tmp_path / "policy.json"), run_modules(modules)
    assert policy.network.kind == name.lower() and expected.std() > 0.001
    np.testing.assert_allclose([policy(batch) for batch in OBSERVATIONS], expected, atol=1e-12)
    np.testing.assert_allclose([policy(x) for x in OBSERVATIONS[:, 0]], expected[:, 0], atol=1e-12)


@pytest.mark.needs("torch")
@pytest.mark.parametrize(
    ("make_modules", "message"),
    [
        (lambda: [nn.GRU(4, 2, bidirectional=True)], "GRU with bidirectional"),
        (lambda: [nn.LSTM(4, 2, proj_size=1)], "LSTM with proj_size"),
        (lambda: [nn.GRU(4, 2), nn.LSTM(2, 2)], "same type and hidden size"),
        (lambda: [nn.GRU(4, 2), nn.Tanh(), nn.GRU(2, 2)], "between two recurrent modules"),
        (lambda: [nn.Linear(4, 3), nn.GRU(2, 2)], "GRU takes 2 inputs, but gets 3"),
        (lambda: nn.GRU(4, 5), "it has 5 outputs"),
    ],
)
def test_unsupported_modules_are_refused(make_modules, message):
    with pytest.raises(ValueError, match=message):
        gx.import_torch_policy(make_modules())


@pytest.mark.needs("sb3_contrib")
@pytest.mark.parametrize(
    ("env_id", "is_normalized", "settings"),
    [
        (ONE_POLE_NO_VELOCITY, False, {}),
        (DISCRETE, True, {"lstm_hidden_size": 12, "n_lstm_layers": 2, "net_arch": []}),
    ],
)
def test_recurrent_ppo_matches_predict(env_id, is_normalized, settings):
    env = DummyVecEnv([lambda: gym.make(env_id)])
    observations = OBSERVATIONS[..., : env.observation_space.shape[0]]
    if is_normalized:
        env = VecNormalize(env, clip_obs=1.5)
        env.obs_rms.update(observations[0])
    model = RecurrentPPO("MlpLstmPolicy", env, seed=0, policy_kwargs=settings)
    for parameter in model.policy.parameters():  # The initial actions are near zero.
        std = 2 / parameter.shape[-1] ** 0.5 if parameter.ndim > 1 else 0.02
        nn.init.normal_(parameter, std=std)
    policy, state = gx.import_torch_policy(model), None
    assert policy.task.id == env_id
    for batch in observations:
        inputs = env.normalize_obs(batch) if is_normalized else batch
        expected, state = model.predict(inputs, state, deterministic=True)
        expected = expected if expected.ndim == 2 else 2 * expected[:, None] - 1
        np.testing.assert_allclose(policy(batch), expected, atol=1e-4)
    assert expected.std() > 0.1


@pytest.mark.needs("sb3_contrib")
def test_recurrent_model_with_stacked_frames_is_refused():
    env = VecFrameStack(DummyVecEnv([lambda: gym.make(DISCRETE)]), 2)
    model = RecurrentPPO("MlpLstmPolicy", env, policy_kwargs={"lstm_hidden_size": 2})
    with pytest.raises(ValueError, match="recurrent model that was trained in a VecFrameStack"):
        gx.import_torch_policy(model)


@pytest.mark.parametrize("network", [gx.Gru(2, 2), gx.Lstm(2, 2)], ids=["gru", "lstm"])
@pytest.mark.parametrize("agent", ["cmaes", "cosyne"])
def test_search_solves_task_without_velocities(network, agent):
    settings = {"bounded": False} if agent == "cmaes" else {}
    result = gx.solve(ONE_POLE_NO_VELOCITY, agent, network=network, seed=1, **settings)
    assert result.policy.network == network
    assert gx.verify(ONE_POLE_NO_VELOCITY, result.policy).solved


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((2, 0), "n_hidden must be from 1"),
        ((2, 3, 4), "head_sizes must list"),
        ((2, 3, [4], ["relu", "tanh"]), "one for each of the 1 hidden"),
        ((2, 1000), "the number of weights"),
    ],
)
def test_invalid_fields_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        gx.Lstm(*arguments)


@pytest.mark.parametrize("product", [Product(1), Product(0, 1), Product(-1)])
def test_product_must_read_earlier_activations(product):
    def validate_product(product):
        Wiring(1, 0, [GatedLayer([0], np.array([[0], [1]]), "tanh", [product])]).validate(1, 2)

    validate_product(Product(0, 0))
    with pytest.raises(ValueError, match="must read earlier activations"):
        validate_product(product)
