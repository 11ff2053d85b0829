"""The user's own objects."""

import pickle
import shutil

import gymnasium as gym
import numpy as np
import pytest
from PIL import Image

import vlashift
from tests.support import LIFT, ROOT
from vlashift import Build, UsageError, registry
from vlashift.core.objects import registered_objects
from vlashift.core.policy import HOLD_STILL
from vlashift.envs import catalog
from vlashift.envs.libero.inventory import ARENAS
from vlashift.language.vocabulary import words_of

EXAMPLE = ROOT / "examples/own_task"
BOX = '<geom type="box" size=".02 .03 .01"/>'
WEDGE_OBJ = "v 0 0 0\nv 60 0 0\nv 0 40 0\nv 0 0 {height}\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"
WEDGE = """<mujoco>
  <compiler meshdir="meshes"/>
  <include file="look.xml"/>
  <default><mesh scale=".001 .001 .001"/><default class="outer"><geom material="paint"/></default></default>
  <asset><mesh file="wedge.obj"/></asset>
  <worldbody>
    <light pos="0 0 3"/><geom type="plane" size="1 1 1"/>
    <body pos="1 2 3" childclass="outer">
      <freejoint/>
      <frame euler="0 0 90"><body pos="0.5 0 0"><geom type="mesh" mesh="wedge" mass="0.05"/></body></frame>
    </body>
  </worldbody>
</mujoco>"""
LOOK = """<mujoco><asset>
  <texture type="2d" file="skin.png"/><material name="paint" texture="skin" specular="0"/>
</asset></mujoco>"""


def mjcf(body):
    return f"<mujoco><worldbody>{body}</worldbody></mujoco>"


@pytest.fixture(autouse=True)
def forget_registered_objects():
    yield
    registered_objects().clear()


@pytest.mark.parametrize(
    ("xml", "cause"),
    [
        ("<mujoco><worldbody>", "not valid XML.*line 1"),
        ("<robot/>", "not a MuJoCo"),
        ("<mujoco/>", "one body"),
        (mjcf(f"<body>{BOX}</body>" * 2), "one body with geoms, not 2"),
        (mjcf(f"<body>{BOX}<body><joint/>{BOX}</body></body>"), "rigid"),
        (mjcf('<geom type="box" size="20 30 10"/>'), "60 m long"),
        (mjcf('<geom size=".1" contype="0" conaffinity="0"/>'), "collide"),
        (mjcf('<geom size=".1" colour="red"/>'), "colour"),
        (mjcf('<geom size=".1" mass="0"/>'), "mass"),
        ('<mujoco><asset><mesh file="gone.stl"/></asset></mujoco>', "gone.stl"),
        ('<mujoco><include file="thing.xml"/></mujoco>', "includes itself"),
        (mjcf("<body>" * 5000 + "</body>" * 5000), "nested"),
    ],
    ids=range(12),
)
def test_a_bad_object_is_refused_with_its_cause(xml, cause, tmp_path):
    (tmp_path / "thing.xml").write_text(xml)
    with pytest.raises(UsageError, match=rf"thing\.xml.*{cause}") as error:
        vlashift.register_object("thing", tmp_path / "thing.xml")
    assert "\n" not in str(error.value) and not registered_objects()


@pytest.mark.parametrize(("kind", "names"), [("plate", ()), ("table", ()), ("a b", ()), ("toy", [""]), ("toy", [3])])
def test_a_bad_name_is_refused(kind, names):
    with pytest.raises(UsageError, match="name"):
        vlashift.register_object(kind, EXAMPLE / "rubber_duck.xml", names)


def test_an_object_is_found_beside_its_task_or_registered_and_is_part_of_the_digest(tmp_path):
    task = shutil.copy(EXAMPLE / "duck_in_basket.bddl", tmp_path)
    with pytest.raises(UsageError, match=r"put rubber_duck\.xml beside"):
        catalog.load_task(task)
    (tmp_path / "objects").mkdir()
    shutil.copy(EXAMPLE / "rubber_duck.xml", tmp_path / "objects")
    original = catalog.load_task(task)
    assert original.digest == catalog.load_task(EXAMPLE / "duck_in_basket.bddl").digest
    vlashift.register_object("rubber_duck", EXAMPLE / "rubber_duck.xml", "green drake")
    assert catalog.load_task(task).digest != original.digest
    assert words_of("rubber_duck").nouns == ("drake",)
    pickle.loads(pickle.dumps(original))
    assert "toy duck" in words_of("rubber_duck").nouns


def test_a_distractor_is_chosen_by_kind_unless_the_task_has_one_like_it():
    vlashift.register_object("drake", EXAMPLE / "rubber_duck.xml")
    assert registry.make(LIFT, "distractor:Drake,lemon").build(Build()).extras == ("drake", "lemon")
    assert "drake" not in registry.make(LIFT, "distractor").build(Build()).extras
    with pytest.raises(UsageError, match=r"unknown distractor 'goose'.*drake"):
        registry.make(LIFT, "distractor:goose")
    with pytest.raises(UsageError, match="could be taken for"):
        registry.make(EXAMPLE / "duck_in_basket.bddl", "distractor:drake")


@pytest.mark.integration
def test_a_plain_mjcf_keeps_its_shape_and_an_edited_mesh_or_texture_shows(tmp_path):
    (tmp_path / "meshes").mkdir()
    (tmp_path / "wedge.xml").write_text(WEDGE)
    (tmp_path / "look.xml").write_text(LOOK)
    for height, channel in ((30, 1), (50, 2)):
        (tmp_path / "meshes/wedge.obj").write_text(WEDGE_OBJ.format(height=height))
        Image.new("RGB", (8, 8), tuple(255 * (np.arange(3) == channel))).save(tmp_path / "skin.png")
        env = gym.make("vlashift/Robosuite-v0", shifts=f"distractor:{tmp_path}/wedge.xml", renderer="fast")
        obs, info = env.reset(seed=0)
        scene, model, data = env.unwrapped.scene, env.unwrapped.model, env.unwrapped.data
        assert not info["invalid"] and scene.touching("extra_wedge", "backdrop")
        assert obs["image"][scene.masks()["extra_wedge"]].mean(axis=0).argmax() == channel
        body = model.body("extra_wedge_main")
        geom = body.geomadr[0]
        corners = model.mesh_vert[model.mesh_vertadr[model.geom_dataid[geom]] :][:4]
        corners = corners @ data.geom_xmat[geom].reshape(3, 3).T
        np.testing.assert_allclose(np.ptp(corners, axis=0), [0.04, 0.06, height / 1000], atol=1e-3)
        np.testing.assert_allclose(2 * scene.box("extra_wedge").half_size, np.ptp(corners, axis=0), atol=1e-3)
        assert body.mass[0] == pytest.approx(0.05)


SHELF = mjcf("""<geom type="box" size=".08 .08 .03" pos="0 0 .03"/>
  <site name="Top" type="box" size=".07 .07 .002" pos="0 0 .06"/>""")
ON_SHELF = """(define (problem {problem}) (:language put the duck on the plinth)
  (:regions (top (:target plinth_1))
    (near (:target {surface}) (:ranges ((-0.05 0.1 0 0.15))) (:yaw_rotation ((pi/2 pi/2))))
    (far (:target {surface}) (:ranges ((0 -0.2 0.02 -0.18)))))
  (:fixtures {surface} - {kind} plinth_1 - plinth)
  (:objects duck_1 - rubber_duck duck_2 - rubber_duck)
  (:init (On plinth_1 {surface}_far) (On duck_1 {surface}_near) (On duck_2 plinth_1_top))
  (:goal (On duck_1 plinth_1_top)))"""


@pytest.mark.parametrize(
    "problem",
    [pytest.param(name, marks=pytest.mark.integration if "floor" in name else pytest.mark.slow) for name in ARENAS],
)
def test_own_objects_and_fixtures_stand_in_each_scene(problem, tmp_path):
    arena = ARENAS[problem]
    (tmp_path / "plinth.xml").write_text(SHELF)
    (tmp_path / "task.bddl").write_text(
        ON_SHELF.format(problem=problem, surface=arena.surface, kind=arena.surface_kind)
    )
    vlashift.register_object("rubber_duck", EXAMPLE / "rubber_duck.xml")
    env = registry.make(tmp_path / "task.bddl", cameras=[])
    assert not env.reset(seed=0)[1]["invalid"]
    scene = env.scene
    heights = [scene.position(name)[2] - arena.height for name in ("plinth_1", "duck_1", "duck_2")]
    np.testing.assert_allclose(heights, [0, 0, 0.06], atol=0.002)
    np.testing.assert_allclose(scene.rotation("duck_1")[:, 0], [0, 1, 0], atol=0.01)
    scene.remove("duck_2")
    scene.move("duck_1", scene.position("plinth_1_top") - scene.position("duck_1"))
    assert env.step(HOLD_STILL)[4]["is_success"]


@pytest.mark.integration
def test_the_expert_does_the_example():
    run = vlashift.evaluate("expert", EXAMPLE, episodes=1, cameras=[])
    assert [record["outcome"] for record in run.records] == ["success"] * 2
