"""Builds the `PairSearch` of a model, and builds it again when an edit to the model changes what can collide."""

import mujoco
import numpy as np

from vlashift.envs.mujoco.model_image import array_words, view_struct
from vlashift.envs.mujoco.stepping.collisions import ExplicitPairs, Geoms, PairSearch

MAX_EXPLICIT_PAIRS = 512
"""If more pairs than this overlap, MuJoCo searches by itself."""

_WATCHED_ARRAYS = (
    "geom_type", "geom_aabb", "geom_rbound", "geom_margin", "geom_contype", "geom_conaffinity", "body_contype",
    "body_conaffinity", "exclude_signature",
)  # fmt: skip
_UNSUPPORTED_DISABLE_FLAGS = mujoco.mjtDisableBit.mjDSBL_FILTERPARENT | mujoco.mjtDisableBit.mjDSBL_MIDPHASE


class PairTable:
    """Keeps the search for a scene's contacts in step with its model.

    Args:
        model: The compiled scene.
        data: Its state.
    """

    def __init__(self, model: mujoco.MjModel, data: mujoco.MjData) -> None:
        self._model = model
        self._geoms = Geoms._make(
            getattr(data if name.startswith("x") else model, f"geom_{name}") for name in Geoms._fields
        )
        # The struct holds the model's options.
        self._watched = [view_struct(model), *(getattr(model, name) for name in _WATCHED_ARRAYS)]
        self._built_from: list[bytes] = []
        self._collides_nothing = np.zeros(model.nbody, np.int32)

    def current(self) -> tuple[PairSearch, bool]:
        """Return the search, and whether it may stand in for MuJoCo's own with this model's features."""
        contents = [array.tobytes() for array in self._watched]
        if contents != self._built_from:
            self._built_from = contents
            model = self._model
            self._search = self._build_search()
            has_flags = model.opt.enableflags or model.opt.disableflags & _UNSUPPORTED_DISABLE_FLAGS
            self._is_supported = not (has_flags or model.npair or model.nflex)
        has_callback = mujoco.get_mjcb_contactfilter() or mujoco.get_mjcb_control()
        return self._search, self._is_supported and not has_callback

    def restart(self) -> None:
        """Set the odometers back to 0, so that they keep their precision over any number of episodes."""
        if self._built_from:
            self._search.odometers.fill(0)
            self._search.pair_due.fill(0)
            self._search.group_due.fill(0)

    def _build_search(self) -> PairSearch:
        """Return a search in which every pair is due."""
        model = self._model
        pairs, group_starts = _list_pairs(model)
        solid_geoms = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
        templates = [getattr(model, f"pair_{name}") for name in ExplicitPairs._fields]
        explicit = ExplicitPairs._make(
            np.zeros((MAX_EXPLICIT_PAIRS, *like.shape[1:]), like.dtype) for like in templates
        )

        struct = view_struct(model).copy()
        words = array_words()
        for name, array in explicit._asdict().items():
            struct[words[f"pair_{name}"]] = array.ctypes.data
        struct[[words["body_contype"], words["body_conaffinity"]]] = self._collides_nothing.ctypes.data
        sizes = struct.view(np.int32)
        # Only the search that the explicit pairs replace goes through all the geoms.
        sizes[model._size_fields.index("ngeom")] = 0
        return PairSearch(
            geoms=self._geoms,
            explicit=explicit,
            explicit_count=sizes[model._size_fields.index("npair") :][:1],
            struct=struct,
            pairs=pairs,
            group_starts=group_starts,
            pair_due=np.zeros(len(pairs)),
            group_due=np.zeros(len(group_starts) - 1),
            odometers=np.zeros(model.nbody),
            solid_geoms=solid_geoms,
            last_poses=np.zeros((len(solid_geoms), 12)),
        )


def _list_pairs(model: mujoco.MjModel) -> tuple[np.ndarray, np.ndarray]:
    """Return the pairs of geoms that MuJoCo's filters pass, in its order, and the bounds of each pair of bodies."""
    geoms = np.flatnonzero(model.geom_contype | model.geom_conaffinity)
    pairs = geoms[np.column_stack(np.triu_indices(len(geoms), 1))]
    bodies = model.geom_bodyid[pairs]
    signatures = (bodies[:, 0] << 16) + bodies[:, 1]
    welds = model.body_weldid[bodies]
    is_parent_and_child = (model.body_weldid[model.body_parentid[welds]] == welds[:, ::-1]).any(1) & welds.all(1)
    can_collide = (
        (model.geom_contype[pairs] & model.geom_conaffinity[pairs[:, ::-1]]).any(1)
        & (model.body_contype[bodies] & model.body_conaffinity[bodies[:, ::-1]]).any(1)
        & (welds[:, 0] != welds[:, 1])
        & ~is_parent_and_child
        & ~np.isin(signatures, model.exclude_signature)
    )
    pairs = pairs[can_collide]
    signatures = signatures[can_collide]
    # MuJoCo puts the geom of the lower type first, and then sorts each pair of bodies' contacts by their geoms.
    is_reversed = model.geom_type[pairs[:, 0]] > model.geom_type[pairs[:, 1]]
    pairs[is_reversed] = pairs[is_reversed, ::-1]
    order = np.lexsort((pairs[:, 1], pairs[:, 0], signatures))
    _, starts = np.unique(signatures[order], return_index=True)
    return np.ascontiguousarray(pairs[order], np.int32), np.append(starts, len(pairs))
