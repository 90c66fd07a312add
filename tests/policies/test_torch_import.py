import gymnasium as gym
import numpy as np
import pytest
from helpers import DISCRETE, ONE_POLE, ONE_POLE_NO_VELOCITY
lazy import stable_baselines3 as sb3
lazy import torch
lazy from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize
lazy from torch import nn

import gx_cartpole as gx
lazy from gx_cartpole.envs.sb3 import Sb3VecEnv

pytestmark = pytest.mark.needs("stable_baselines3")
OBSERVATIONS = np.random.default_rng(0).normal(0, 2, (300, 4))


@pytest.mark.parametrize("seed", range(20))
def test_sequential_matches_torch(seed, tmp_path):
    torch.manual_seed(seed)
    rng, size, modules = np.random.default_rng(seed), 4, []
    others = [nn.Tanh, nn.ReLU, nn.Sigmoid, nn.SiLU, nn.ELU, nn.LeakyReLU, nn.ReLU6, nn.Hardtanh]
    others += [nn.Identity, nn.Dropout, nn.Flatten, lambda: nn.Hardtanh(-0.2, 0.5)]
    for next_size in [*rng.integers(1, 40, rng.integers(4)).tolist(), 1]:
        modules.append(nn.Sequential(*(rng.choice(others)() for _ in range(rng.integers(3)))))
        modules.append(nn.Linear(size, size := next_size, bias=rng.random() < 0.7))
    model = nn.Sequential(*modules, rng.choice(others)()).double()
    gx.import_torch_policy(model).save(tmp_path / "policy.json")
    expected = model.eval()(torch.tensor(OBSERVATIONS)).detach()
    np.testing.assert_allclose(
        gx.load(tmp_path / "policy.json")(OBSERVATIONS), expected, atol=1e-12
    )


def test_two_outputs_choose_the_larger():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 2), nn.Softmax(1)).double()
    expected = 2 * model(torch.tensor(OBSERVATIONS)).argmax(1) - 1
    assert gx.import_torch_policy(model)(OBSERVATIONS)[:, 0].tolist() == expected.tolist()
    assert len(set(expected.tolist())) == 2


def assert_matches_predict(policy, model, normalize=lambda x: x):
    expected = model.predict(normalize(OBSERVATIONS), deterministic=True)[0]
    expected = expected if expected.ndim == 2 else 2 * expected[:, None] - 1
    assert expected.std() > 0.01
    np.testing.assert_allclose(policy(OBSERVATIONS), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("algorithm", "env_id", "settings"),
    [
        ("PPO", ONE_POLE, {}),
        ("PPO", DISCRETE, {}),
        ("PPO", ONE_POLE, {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
        ("A2C", ONE_POLE, {"policy_kwargs": {"net_arch": []}}),
        ("SAC", ONE_POLE, {"buffer_size": 9}),
        ("SAC", ONE_POLE, {"buffer_size": 9, "use_sde": True}),
        ("TD3", ONE_POLE, {"buffer_size": 9}),
        ("DQN", DISCRETE, {"buffer_size": 9}),
    ],
)
def test_sb3_model_matches_predict(algorithm, env_id, settings):
    model = getattr(sb3, algorithm)("MlpPolicy", gym.make(env_id), seed=0, **settings)
    for parameter in model.policy.parameters():  # The initial actions are near zero.
        nn.init.normal_(
            parameter, std=1 / parameter.shape[-1] ** 0.5 if parameter.ndim > 1 else 0.1
        )
    assert_matches_predict(gx.import_torch_policy(model), model)


def test_vec_normalize_is_included(tmp_path):
    envs = VecNormalize(Sb3VecEnv(ONE_POLE, 4, start_spread=0.05), clip_obs=3)
    model = sb3.PPO("MlpPolicy", envs, n_steps=32, n_epochs=2, seed=0).learn(128)
    assert_matches_predict(gx.import_torch_policy(model), model, envs.normalize_obs)
    model.save(tmp_path / "model")
    loaded = sb3.PPO.load(tmp_path / "model")
    with pytest.raises(ValueError, match="vec_normalize"):
        gx.import_torch_policy(loaded)
    assert gx.import_torch_policy(loaded, vec_normalize=envs) == gx.import_torch_policy(model)


def test_loaded_off_policy_model_needs_statement_on_normalization(tmp_path):
    model = sb3.DQN("MlpPolicy", gym.make(DISCRETE), buffer_size=9).learn(8)
    model.save(tmp_path / "model")
    for env in (None, gym.make(DISCRETE)):
        loaded = sb3.DQN.load(tmp_path / "model", env)
        with pytest.raises(ValueError, match="vec_normalize, or False"):
            gx.import_torch_policy(loaded)
        assert gx.import_torch_policy(loaded, vec_normalize=False) == gx.import_torch_policy(model)


@pytest.mark.parametrize(
    ("make_model", "message"),
    [
        (lambda: nn.Sequential(nn.Linear(4, 1), nn.GELU()), "module GELU.*Tanh, ReLU"),
        (lambda: nn.Sequential(nn.Linear(4, 1), nn.LeakyReLU(0.2)), "negative_slope=0.2"),
        (lambda: nn.Sequential(nn.Linear(4, 3)), "it has 3 outputs"),
        (lambda: nn.Sequential(nn.Linear(4, 3), nn.Linear(2, 1)), "takes 2 inputs, but gets 3"),
        (lambda: nn.Sequential(nn.Tanh()), "no Linear"),
        (lambda: nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 1))), "forward hook"),
        (lambda: sb3.PPO("MlpPolicy", ONE_POLE).policy, "pass the model"),
        (lambda: nn.RNN(4, 1), "expected a torch.nn.Sequential"),
        (lambda: type("Sequential", (nn.Sequential,), {})(nn.Linear(4, 1)), "expected a torch"),
        (lambda: sb3.PPO("MlpPolicy", "Pendulum-v1"), "action space"),
    ],
)
def test_unsupported_model_is_rejected(make_model, message):
    with pytest.raises(ValueError, match=message):
        gx.import_torch_policy(make_model())


def test_normalize_observation_is_included(tmp_path):
    env = gym.make(ONE_POLE, start_spread=0.05, observation_scale=1)
    env = gym.wrappers.TransformReward(gym.wrappers.NormalizeObservation(env), abs)
    model = sb3.PPO("MlpPolicy", env, n_steps=64, n_epochs=2, seed=0).learn(128)
    env.env.update_running_mean = False
    policy = gx.import_torch_policy(model)
    assert_matches_predict(policy, model, env.env.observation)
    assert policy.task == env.unwrapped.task
    model.save(tmp_path / "model")
    loaded = sb3.PPO.load(tmp_path / "model")
    for other_env in (None, gym.make(ONE_POLE)):
        with pytest.raises(ValueError, match="NormalizeObservation"):
            gx.import_torch_policy(loaded, env=other_env)
    with pytest.raises(ValueError, match="has seen no observation"):
        gx.import_torch_policy(loaded, env=gym.wrappers.NormalizeObservation(gym.make(ONE_POLE)))
    assert gx.import_torch_policy(loaded, env=env) == policy


def test_off_policy_model_loaded_without_reset_keeps_normalization(tmp_path):
    envs = VecNormalize(Sb3VecEnv(ONE_POLE, start_spread=0.05))
    model = sb3.SAC("MlpPolicy", envs, buffer_size=99, seed=0).learn(30)
    model.save(tmp_path / "model")
    loaded = sb3.SAC.load(
        tmp_path / "model", gym.make(ONE_POLE, start_spread=0.05), force_reset=False
    )
    with pytest.raises(ValueError, match="vec_normalize"):
        gx.import_torch_policy(loaded)
    assert gx.import_torch_policy(loaded, vec_normalize=envs) == gx.import_torch_policy(model)


@pytest.mark.parametrize(
    "wrap_envs",
    [
        lambda x: VecFrameStack(x, 3),
        lambda x: VecFrameStack(VecNormalize(x, clip_obs=1.5), 3),
        lambda x: VecNormalize(VecFrameStack(x, 3), clip_obs=1.5),
    ],
)
def test_frame_stack_acts_as_model_in_its_env(wrap_envs):
    envs = wrap_envs(DummyVecEnv([lambda: gym.make(ONE_POLE_NO_VELOCITY)]))
    model = sb3.PPO("MlpPolicy", envs, n_steps=64, n_epochs=1, seed=0).learn(64)
    nn.init.normal_(model.policy.action_net.weight, std=0.05)
    if normalizer := model.get_vec_normalize_env():
        normalizer.training = False
    policy, observations, expected = gx.import_torch_policy(model), envs.reset(), []
    for _ in range(8):
        expected.append(actions := model.predict(observations, deterministic=True)[0])
        observations, *_ = envs.step(actions)
    actual = gx.collect_trajectories(ONE_POLE_NO_VELOCITY, policy, max_steps=8).actions
    np.testing.assert_allclose(actual.ravel(), np.ravel(expected), atol=1e-5)
    assert np.std(expected) > 1e-3


def test_wrapper_of_unknown_effect_is_rejected():
    env = gym.wrappers.TransformObservation(gym.make(ONE_POLE), np.negative, None)
    model = sb3.PPO("MlpPolicy", env)
    with pytest.raises(ValueError, match="wrapper TransformObservation"):
        gx.import_torch_policy(model)
    assert gx.import_torch_policy(model, env=env.env).task == env.unwrapped.task


def test_envs_with_different_plants_give_their_common_scale():
    makers = [lambda x=x: gym.make(ONE_POLE, setup="igel2009", cart_mass=x) for x in (1, 2)]
    policy = gx.import_torch_policy(sb3.PPO("MlpPolicy", DummyVecEnv(makers)))
    assert policy.task.observation_scale == (4.8, 2, 0.52, 2)
