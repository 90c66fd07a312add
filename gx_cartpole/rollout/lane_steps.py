"""The innermost loop steps a policy and a task in each lane until an episode ends."""

import functools

from ..compiler.control_flow import Variable, emit_loop
from ..compiler.ir import Memory, Value
from ..compiler.jit import compile_callback
from ..compiler.layouts import Layout
from ..compiler.lowering import store
from ..policies.computation import PolicyKernel
from ..policies.forward_pass import NetworkWidth, forward_pass
from ..tasks.dynamics import Dynamics
from ..tasks.kernels import get_observation, load_env_state, load_parameters, step_state

# The result of `step_lanes` has the step count above this many bits of the termination mask.
MASK_BITS = 32


@functools.cache
def get_episode_layout(dynamics: Dynamics) -> Layout:
    """Return the layout of an episode's state. The policy's recurrent state follows it."""
    return Layout(env_state=dynamics.env_state_size, episode_return=1)


@functools.cache
def compile_lane_steps(
    dynamics: Dynamics, lanes: int, features: PolicyKernel, is_cached_only: bool
) -> int | None:
    """Return the address of `step_lanes`, or None if `is_cached_only` and it is not cached."""
    width = NetworkWidth(lanes, features)

    def step_lanes(
        parameter_buffer: Memory,
        code: Memory,
        memory: Memory,
        lane_states: Memory,
        lane_records: Memory,
        max_steps: Value,
        active_mask: Value,
        is_recording: Value,
    ) -> Value:
        """Take `max_steps` steps, or stop after one that terminates a lane of `active_mask`.

        If `is_recording`, `lane_records` gets a row of `record_layout` per step. If
        `max_steps` is 0, it gets only the state and the observation.
        """
        builder, parameters = memory.builder, load_parameters(dynamics, parameter_buffer, 0)
        return_offset = get_episode_layout(dynamics).get_offset("episode_return") * lanes
        state = [Variable(x) for x in load_env_state(dynamics, width, lane_states, 0, lanes)]
        episode_return = Variable(lane_states.load(return_offset, lanes))
        result = Variable(max_steps & 0)
        with emit_loop(max_steps + (max_steps == 0)) as (index, break_if):
            env_state = [x.load() for x in state]
            record_offset = index * (dynamics.record_layout.size * lanes)
            observation = get_observation(dynamics, parameters, env_state)
            store(memory, 0, lanes, observation)
            with builder.if_then((is_recording != 0).code, likely=False):
                named_state = env_state[: dynamics.named_state_size]
                store(lane_records, record_offset, lanes, [*named_state, *observation])
                break_if(max_steps == 0)
            action = forward_pass(width, code, memory)
            env_state, reward, mask, force = step_state(dynamics, parameters, env_state, action)
            for variable, value in zip(state, env_state, strict=True):
                variable.store(value)
            episode_return.advance(reward)
            with builder.if_then((is_recording != 0).code, likely=False):
                offset = record_offset + dynamics.record_layout.get_offset("action") * lanes
                outcome = dynamics.normalize_action(action), reward, force
                store(lane_records, offset, lanes, outcome)
            result.store((index + 1) << MASK_BITS | mask & active_mask)
            break_if(mask & active_mask != 0)
        store(lane_states, 0, lanes, [x.load() for x in (*state, episode_return)])
        return result.load()

    return compile_callback(step_lanes, 5, is_cached_only)
