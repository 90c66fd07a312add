import gymnasium as gym
import numpy as np
import pytest
from helpers import ONE_POLE, SWING_UP, assert_identical
lazy import moviepy
lazy import pygame

lazy import gx_cartpole.jax as gx_jax

POLE_COLOR, FORCE_COLOR, LIMIT_COLOR = (232, 150, 40), (30, 140, 110), (205, 65, 60)


def find_color_columns(frame, color):
    return np.nonzero((frame == color).all(-1))[1] + 0.5 - frame.shape[1] / 2


def test_render_reflects_step(env_id):
    env = gym.make(env_id, render_mode="rgb_array")
    envs = gym.make_vec(env_id, 2, render_mode="rgb_array")
    env.reset(seed=0), envs.reset(seed=0), envs.action_space.seed(0)
    first, actions = env.render(), envs.action_space.sample()
    env.step(actions[0]), envs.step(actions)
    frame = env.render()
    assert (frame.shape, frame.dtype) == ((320, 640, 3), np.uint8)
    assert not np.array_equal(first, frame)
    assert_identical(envs.render()[0], frame)
    assert len(np.unique(frame @ [65536, 256, 1])) > 100  # smooth edges


@pytest.mark.parametrize("side", [-1, 1])
def test_render_draws_cart_pole_force_and_limits(side):
    env = gym.make(ONE_POLE, render_mode="rgb_array")
    env.reset(options={"state": [side * 1.2, 0, side * 0.2, 0]})
    assert not len(find_color_columns(env.render(), FORCE_COLOR))
    env.step(np.array([-side * 1.0]))
    frame, cart_x = env.render(), 1.2 * 110
    pole_x = side * find_color_columns(frame, POLE_COLOR).mean()
    assert pole_x == pytest.approx(cart_x + 55 * np.sin(0.2), abs=2)
    assert side * find_color_columns(frame, FORCE_COLOR).mean() < cart_x - 30
    limit_x = np.abs(find_color_columns(frame, LIMIT_COLOR)).min()
    assert limit_x == pytest.approx(2.4 * 110 + 26, abs=2)


def test_frame_without_force_does_not_reveal_action():
    for make_env in (gym.make, lambda *args, **kwargs: gym.make_vec(*args, 1, **kwargs)):
        for render_force in (True, False):
            env = make_env(ONE_POLE, render_mode="rgb_array", render_force=render_force)
            env.reset()
            env.step(np.ones(env.action_space.shape))
            frame = np.reshape(env.render(), (320, 640, 3))
            assert bool(len(find_color_columns(frame, FORCE_COLOR))) == render_force


def test_view_follows_cart_on_long_track():
    env = gym.make(ONE_POLE, render_mode="rgb_array", track_limit=100)
    env.reset(options={"state": [90, 0, 0, 0]})
    columns = find_color_columns(env.render(), POLE_COLOR)
    assert len(columns) > 100 and columns.mean() == pytest.approx(264, abs=1)


@pytest.mark.needs("jax")
@pytest.mark.parametrize(("env_id", "changes"), [(ONE_POLE, {"half_length": 0.3}), (SWING_UP, {})])
def test_jax_state_is_drawn_as_env_draws_it(jax64, env_id, changes):
    env = gym.make(env_id, render_mode="rgb_array", **changes)
    env.reset(options={} if changes else {"scenario": 7})
    jax_env, params = gx_jax.make_env(env_id)
    params = params.replace(**changes)
    _, state = jax_env.reset(gx_jax.convert_scenarios([7])[0], params)
    assert_identical(jax_env.render(state, params), env.render())


@pytest.mark.needs("pygame")
def test_human_mode_shows_each_step(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    human_env, rgb_env = (gym.make(ONE_POLE, render_mode=mode) for mode in ("human", "rgb_array"))
    for env in (human_env, rgb_env):
        env.reset()
        env.step(np.ones(1))
    displayed_frame = pygame.surfarray.array3d(pygame.display.get_surface()).swapaxes(0, 1)
    assert_identical(displayed_frame, rgb_env.render())
    assert human_env.metadata["render_fps"] == 50
    human_env.close()
    assert not pygame.display.get_init()


@pytest.mark.needs("moviepy")
def test_record_video_writes_clip(tmp_path, env_id):
    env = gym.make(env_id, render_mode="rgb_array")
    with gym.wrappers.RecordVideo(env, tmp_path / "video", disable_logger=True) as env:
        env.reset(seed=0), env.action_space.seed(0)
        for _ in range(2):
            env.step(env.action_space.sample())
    with moviepy.VideoFileClip(next((tmp_path / "video").glob("*.mp4"))) as clip:
        assert (clip.size, clip.fps) == ([640, 320], round(1 / env.unwrapped.task.step_seconds))
