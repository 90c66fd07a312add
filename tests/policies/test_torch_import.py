import gymnasium as gym
import numpy as np
import pytest
from helpers import DISCRETE, ONE_POLE, ONE_POLE_NO_VELOCITY
lazy import stable_baselines3 as sb3
lazy import torch
lazy from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecNormalize,
)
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
        (lambda: nn.RNN(4, 1), "cannot import the module RNN"),
        (lambda: "model.pt", "expected a PyTorch module"),
        (lambda: make_sac_actor(), "returns a tuple"),
        (lambda: make_sac_actor().get_action, "cannot import .*Actor.get_action"),
        (lambda: [nn.Linear(4, 1), torch.sin], "the operation sin"),
        (lambda: [nn.Linear(4, 4), lambda x: x + x.tanh()], "combines two values"),
        (lambda: [nn.Linear(4, 1), lambda x: x if x > 0 else -x], "it compares"),
        (lambda: [nn.Linear(4, 1), lambda x: x + torch.randn(1)], "random numbers"),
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


def make_sac_actor():
    class Actor(nn.Module):
        def __init__(self):
            super().__init__()
            self.hidden, self.mean, self.log_std = (nn.Linear(*x) for x in [(4, 9), (9, 1), (9, 1)])
            self.register_buffer("action_scale", torch.tensor([0.7]))
            self.register_buffer("action_bias", torch.tensor([0.1]))

        def forward(self, x):
            x = nn.functional.relu(self.hidden(x))
            return self.mean(x), (-5 + 3.5 * (torch.tanh(self.log_std(x)) + 1)).exp()

        def get_action(self, x):
            return torch.distributions.Normal(*self(x)).rsample()

    return Actor()


def assert_matches_function(policy, function, normalize=lambda x: x, tolerance=1e-4):
    expected = function(torch.tensor(normalize(OBSERVATIONS), dtype=torch.float32)).detach()
    assert expected.std() > 0.01
    np.testing.assert_allclose(policy(OBSERVATIONS), expected.reshape(-1, 1), atol=tolerance)


def test_forward_and_functions_are_traced():
    torch.manual_seed(0)
    actor, head = make_sac_actor(), nn.Linear(4, 2)

    class DeterministicActor(type(actor)):
        def forward(self, x):
            x = nn.functional.dropout(self.hidden(x / 2), training=self.training)
            nn.functional.relu(x, inplace=True)
            return torch.tanh(self.mean(x)) * self.action_scale + self.action_bias

    class Sequential(nn.Sequential):
        def forward(self, x):
            return -super().forward(x)

    deterministic = DeterministicActor()
    policy = gx.import_torch_policy(deterministic)
    assert deterministic.training
    assert_matches_function(policy, deterministic.eval())
    for function in (
        Sequential(nn.Linear(4, 3), nn.LeakyReLU(), nn.Linear(3, 3), nn.ELU(), nn.Linear(3, 1)),
        lambda x: actor.action_bias - actor.action_scale * torch.tanh(actor(x)[0]),
        lambda x: head(x)[..., :1].clamp(-0.5, 1),
        lambda x: 1 - head(x).chunk(2, dim=-1)[1].sigmoid(),
    ):
        assert_matches_function(gx.import_torch_policy(function, env=gym.make(ONE_POLE)), function)


def test_two_outputs_need_discrete_env():
    model = nn.Sequential(nn.Linear(4, 2))
    for env in (gym.make(ONE_POLE), gym.make_vec(ONE_POLE, 2), Sb3VecEnv(ONE_POLE)):
        with pytest.raises(ValueError, match="Gaussian head"):
            gx.import_torch_policy(model, env=env)
    for env in (gym.make_vec(DISCRETE, 2, "sync"), gym.make_vec("CartPole-v1", 2)):
        actual = gx.import_torch_policy(model, env=env)(OBSERVATIONS)
        assert actual.tolist() == gx.import_torch_policy(model)(OBSERVATIONS).tolist()


def wrap_as_cleanrl(env, wrappers=gym.wrappers, limit=10):
    env = wrappers.ClipAction(wrappers.RecordEpisodeStatistics(wrappers.FlattenObservation(env)))
    env = wrappers.NormalizeObservation(env, epsilon=1e-3)
    env = wrappers.TransformObservation(env, lambda x: np.clip(x, -limit, limit), None)
    env = wrappers.NormalizeReward(env, epsilon=5.0)
    return wrappers.TransformReward(env, lambda x: np.clip(x, -10, 10))


@pytest.mark.parametrize("is_native", [False, True])
@pytest.mark.parametrize("limit", [10, 2])
def test_cleanrl_actor_includes_normalization_and_clipping(is_native, limit):
    torch.manual_seed(0)
    actor_mean = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
    if is_native:
        envs = wrap_as_cleanrl(gym.make_vec(ONE_POLE, 3), gym.wrappers.vector, limit)
    else:
        envs = gym.vector.SyncVectorEnv(
            [lambda: wrap_as_cleanrl(gym.make(ONE_POLE), limit=limit)] * 3
        )
    reference = gym.make_vec(ONE_POLE, 3)
    seen = [reference.reset()[0]]
    envs.reset()
    with pytest.raises(ValueError, match="has seen no observation"):
        gx.import_torch_policy(actor_mean, env=envs)
    for actions in np.random.default_rng(0).uniform(-1, 1, (100, 3, 1)):
        envs.step(actions)
        seen.append(reference.step(actions)[0])
    mean, std = np.mean(seen, (0, 1)), np.sqrt(np.var(seen, (0, 1)) + 1e-3)
    policy = gx.import_torch_policy(actor_mean, env=envs)
    # Each wrapper's estimate also includes a prior with a count of 1e-4.
    assert_matches_function(
        policy, actor_mean, lambda x: np.clip((x - mean) / std, -limit, limit), 1e-3
    )
    assert policy.task == reference.task


def test_normalization_with_fewer_observations_than_training_is_rejected():
    env, other = (gym.wrappers.NormalizeObservation(gym.make(ONE_POLE)) for _ in range(2))
    model = sb3.PPO("MlpPolicy", env, n_steps=64, n_epochs=1, seed=0).learn(64)
    other.reset(), other.step(np.ones(1))
    with pytest.raises(ValueError, match="has seen 2 observations"):
        gx.import_torch_policy(model, env=other)
    other.update_running_mean = False
    assert gx.import_torch_policy(model, env=other) != gx.import_torch_policy(model)


@pytest.mark.parametrize("base", [gym.ActionWrapper, gym.wrappers.TransformReward])
def test_wrapper_is_not_recognized_by_name_or_base(base):
    wrapper_class = type("Monitor", (base,), {"step": lambda self, x: self.env.step(-x)})
    env = wrapper_class(gym.make(ONE_POLE), *([] if base is gym.ActionWrapper else [abs]))
    for training_env in (env, DummyVecEnv([lambda: env])):
        with pytest.raises(ValueError, match="wrapper Monitor"):
            gx.import_torch_policy(nn.Linear(4, 1), env=training_env)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_subproc_vec_env_is_read_and_keeps_running():
    def make_env():
        env = gym.wrappers.NormalizeObservation(gym.make("CartPole-v1"))
        return gym.wrappers.TransformObservation(env, lambda x: np.clip(x, -2, 2), None)

    model, policies = nn.Linear(4, 2), []
    for envs in (SubprocVecEnv([make_env] * 2, "fork"), DummyVecEnv([make_env] * 2)):
        envs.seed(0), envs.reset()
        with pytest.raises(ValueError, match="has seen no observation"):
            gx.import_torch_policy(model, env=envs)
        envs.step(np.ones(2, int))
        policies.append(gx.import_torch_policy(model, env=envs))
        envs.step(np.ones(2, int)), envs.close()
    assert policies[0] == policies[1]
    envs = SubprocVecEnv([lambda: gym.make("CartPole-v1").unwrapped], "fork")
    assert gx.import_torch_policy(model, env=envs).task is None
    envs.reset(), envs.close()
