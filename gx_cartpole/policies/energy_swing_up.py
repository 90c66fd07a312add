"""A controller that swings one pole up by its energy, and hands over to a balancing one."""

from dataclasses import dataclass
from typing import ClassVar

from ..math import Number, Numbers, clip, cos, where, wrap_angle
from .controller import Controller
from .controller_fields import fixed

# Velocities are differences of encoder readings, through a low-pass filter of this time constant.
_FILTER_SECONDS = 0.005


@dataclass(frozen=True, kw_only=True)
class EnergySwingUp(Controller):
    """An energy-based swing-up of one pole, from the cart's position in m and the angle in rad.

    The pole's energy is cos θ − 1 + `kinetic_weight` θ̇², which is −2 at the bottom and 0 at the
    top. The cart accelerates in the direction that brings it to `target_energy`.

    The memory is the last position and angle, their velocities, a flag that is 1 after the first
    step, and then the memory of `balancer`.

    Attributes:
        balancer: The controller near upright, such as that of `gx.design_lqg`. It gets the wrapped
            angle, and starts with an empty memory at each handover. A search does not tune it.
        step_seconds: The control period.
        kinetic_weight: The pole's inertia about its hinge, over twice its weight times the distance
            to its centre of mass, in s². For a uniform rod, that is its length over 3 g.
        target_energy: The energy at which pumping stops. Above 0, it makes up for friction.
        energy_gain: The action per unit of missing energy.
        max_pumping: The largest action that pumps.
        position_gain: The action per metre that centres the cart during the swing.
        velocity_gain: The action per m/s that damps the cart during the swing. A negative one
            cancels viscous friction, under which the action would set the velocity instead.
        catch_angle: The angle from upright within which `balancer` acts.
    """

    kind: ClassVar[str] = "energy_swing_up"
    n_inputs: ClassVar[int] = 2

    balancer: Controller = fixed()  # noqa: RUF009 (it returns a dataclass field)
    step_seconds: float = fixed()
    kinetic_weight: float
    target_energy: float = 0.1
    energy_gain: float = 2.0
    max_pumping: float = 0.2
    position_gain: float = 1.0
    velocity_gain: float = 0.1
    catch_angle: float = 0.5

    @property
    def memory_size(self) -> int:
        return 5 + self.balancer.memory_size

    def compute_action(self, observation: Numbers, memory: Numbers) -> tuple[Number, Numbers]:
        (x, angle), has_started = observation, memory[4] > 0
        # The wrapped difference also suits an encoder whose count restarts at each turn.
        changes = x - memory[0], wrap_angle(angle - memory[1])
        divisor = self.step_seconds + _FILTER_SECONDS
        x_dot, angle_dot = (
            where(has_started, (change + _FILTER_SECONDS * velocity) / divisor, 0.0)
            for change, velocity in zip(changes, memory[2:4], strict=True)
        )
        height, angle = cos(angle), wrap_angle(angle)
        excess = height - 1.0 + self.kinetic_weight * angle_dot**2 - self.target_energy
        pumping = clip(self.energy_gain * excess, -self.max_pumping, self.max_pumping)
        # A pole at rest must get a first push too, so zero counts as a direction.
        swing = where(angle_dot * height > 0, pumping, -pumping)
        swing -= self.position_gain * x + self.velocity_gain * x_dot

        is_caught = abs(angle) < self.catch_angle
        balance, inner_memory = self.balancer.compute_action([x, angle], memory[5:])
        inner_memory = [where(is_caught, entry, 0.0) for entry in inner_memory]
        action = clip(where(is_caught, balance, swing), -1.0, 1.0)
        return action, [x, angle, x_dot, angle_dot, 1.0, *inner_memory]
