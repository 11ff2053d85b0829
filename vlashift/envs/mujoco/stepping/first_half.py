"""`mj_step1`, stage by stage, so that our search for contacts can take the place of MuJoCo's."""

from vlashift.envs.mujoco.stepping.collisions import PairSearch, collide
from vlashift.envs.mujoco.stepping.native import lean_subroutine, mujoco_function

_check_positions = mujoco_function("mj_checkPos")
_check_velocities = mujoco_function("mj_checkVel")
_kinematics = mujoco_function("mj_kinematics")
_centres_of_mass = mujoco_function("mj_comPos")
_cameras_and_lights = mujoco_function("mj_camlight")
_tendons = mujoco_function("mj_tendon")
_make_mass_matrix = mujoco_function("mj_makeM")
_factor_mass_matrix = mujoco_function("mj_factorM")
_make_constraints = mujoco_function("mj_makeConstraint")
_find_islands = mujoco_function("mj_island")
_transmissions = mujoco_function("mj_transmission")
_project_constraints = mujoco_function("mj_projectConstraint")
_sense_positions = mujoco_function("mj_sensorPos")
_velocities = mujoco_function("mj_fwdVelocity")
_sense_velocities = mujoco_function("mj_sensorVel")


@lean_subroutine
def step1(model: int, data: int, search: PairSearch) -> None:
    """Do what `mj_step1` does for a model with no flexes, energy or callback, given the structs' addresses."""
    _check_positions(model, data)
    _check_velocities(model, data)
    _kinematics(model, data)
    _centres_of_mass(model, data)
    _cameras_and_lights(model, data)
    _tendons(model, data)
    _make_mass_matrix(model, data)
    _factor_mass_matrix(model, data)
    collide(search, model, data)
    _make_constraints(model, data)
    _find_islands(model, data)
    _transmissions(model, data)
    _project_constraints(model, data)
    _sense_positions(model, data)
    _velocities(model, data)
    _sense_velocities(model, data)
