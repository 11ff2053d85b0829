"""Saves and loads what an `MjData` holds. MuJoCo's own pickle of one carries the whole model along."""

from typing import NamedTuple

import mujoco
import numpy as np

_INTEGRATION = mujoco.mjtState.mjSTATE_INTEGRATION
_POSE_ARRAYS = (
    "xpos", "xquat", "xmat", "xipos", "ximat", "xanchor", "xaxis", "geom_xpos", "geom_xmat", "site_xpos", "site_xmat",
    "cam_xpos", "cam_xmat", "light_xpos", "light_xdir", "subtree_com", "cdof", "cvel",
)  # fmt: skip
_CONTACT_ARRAYS = ("geom", "geom1", "geom2", "dist", "pos", "frame", "dim", "friction", "includemargin", "exclude")


class DataState(NamedTuple):
    """The dynamic state of a MuJoCo scene.

    After a step, MuJoCo's poses and contacts are those from before the last integration. They cannot be computed again
    from `qpos`, and the tests of success read them, so they are kept as well.

    Attributes:
        integration: All that the next step depends on, with the solver's warm start.
        poses: The arrays that say where things are, by their names in `MjData`.
        contacts: The arrays of the contacts, by their names in `MjData.contact`. Their forces are not kept.
    """

    integration: np.ndarray
    poses: dict[str, np.ndarray]
    contacts: dict[str, np.ndarray]


def save_data(model: mujoco.MjModel, data: mujoco.MjData) -> DataState:
    """Return a copy of the state of `data`."""
    integration = np.empty(mujoco.mj_stateSize(model, _INTEGRATION))
    mujoco.mj_getState(model, data, integration, _INTEGRATION)
    poses = {name: getattr(data, name).copy() for name in _POSE_ARRAYS}
    contacts = {name: getattr(data.contact, name).copy() for name in _CONTACT_ARRAYS}
    return DataState(integration, poses, contacts)


def load_data(model: mujoco.MjModel, data: mujoco.MjData, state: DataState) -> None:
    """Put a saved state into `data`, which belongs to the same model or to an equal one."""
    mujoco.mj_setState(model, data, state.integration, _INTEGRATION)
    for name, values in state.poses.items():
        getattr(data, name)[:] = values
    data.ncon = 0
    blank = mujoco.MjContact()
    blank.efc_address = -1
    for _ in state.contacts["dist"]:
        mujoco.mj_addContact(model, data, blank)
    for name, values in state.contacts.items():
        getattr(data.contact, name)[:] = values
