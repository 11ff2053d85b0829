"""Reading task files. Few of these tests build a scene."""

import os
import pickle
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support import PUT, PUT_ID, ROOT
from vlashift import Build, Goal, UsageError, registry
from vlashift.envs import catalog, libero
from vlashift.envs.assets import find_assets
from vlashift.envs.libero import stock
from vlashift.envs.libero.checks import check_problem
from vlashift.envs.libero.inventory import STOCK_KINDS
from vlashift.envs.libero.problem import parse_problem
from vlashift.envs.libero.syntax import Mistake

TEXT = """(define (problem LIBERO_Tabletop_Manipulation)
  (:domain robosuite)
  (:language Put the Bowl (the black one) on the plate, s'il vous plaît!)
  (:regions
    (bowl_region (:target main_table) (:ranges ((-0.1 -0.01 -0.08 0.01))))
    (plate_region (:target main_table) (:ranges ((0.04 0.1 0.06 0.12))))
    (cabinet_region (:target main_table) (:ranges ((0.02 -0.25 0.04 -0.23))) (:yaw_rotation ((pi pi))))
    (top_region (:target cabinet_1))
    (top_side (:target cabinet_1)))
  (:fixtures main_table - table cabinet_1 - wooden_cabinet)
  (:objects bowl_1 - akita_black_bowl
    plate_1 - plate)
  (:init
    (On bowl_1 main_table_bowl_region)
    (On plate_1 main_table_plate_region)
    (On cabinet_1 main_table_cabinet_region))
  (:goal (And (On bowl_1 plate_1)))
)
"""
GOAL = "(And (On bowl_1 plate_1))"
BOWL_START = "(On bowl_1 main_table_bowl_region)"


def write(folder, text=TEXT, name="task.bddl"):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / name).write_bytes(text.encode())
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", " ; a (comment\n").replace("(:", "( :"),
        TEXT.replace("bowl_1", "BOWL_1").replace("(:language", "(:LANGUAGE\n\t").replace(" on the", "\n  on the"),
        TEXT.replace(GOAL, "(and (AND (on bowl_1 plate_1)) (On bowl_1 plate_1))"),
    ],
)
def test_the_instruction_is_as_written_however_the_file_is_spelt(text, tmp_path):
    task = gym.make("vlashift/Libero-v0", task=write(tmp_path, text)).unwrapped.task
    assert task.instruction == "Put the Bowl (the black one) on the plate, s'il vous plaît!"
    assert task.goals == (Goal("put", "bowl_1", "plate_1"),)
    assert task.start_states == 0 and task.owners == dict.fromkeys(
        ("cabinet_1_top_region", "cabinet_1_top_side"), "cabinet_1"
    )


@pytest.mark.parametrize(
    ("old", "new", "line", "cause"),
    [
        (TEXT, "", 1, "starts with"),
        ("plate_1 - plate)", "plate_1 - plate", 11, ":objects is never closed"),
        ("plaît!)", "plaît; now)", 3, ":language is never closed"),
        (GOAL, GOAL + "))", 17, "closes nothing"),
        (GOAL, "(" * 5000, 17, "nested deeper"),
        ("Tabletop", "Garage", 1, "unknown problem 'libero_garage"),
        ("Tabletop", "Floor", 10, "needs `floor - floor`"),
        ("robosuite", "igibson", 2, "igibson"),
        ("(:domain robosuite)", "(:colour red)", 2, "unknown section ':colour'"),
        ("(:domain robosuite)", "(:init)", 13, "twice"),
        (f"(:goal {GOAL})", "", 1, "no \\(:goal"),
        ("Put the Bowl (the black one) on the plate, s'il vous plaît!", "", 3, "empty"),
        ("Put the", "a" * 2000, 3, "limit of 1024"),
        ("- plate", "- plaet", 12, "object 'plaet'.* plate"),
        ("wooden_cabinet", "wardrobe", 10, "fixture 'wardrobe'"),
        ("wooden_cabinet", "basket", 10, "always movable"),
        ("plate_1 - plate", "plate_1", 12, "no kind"),
        ("plate_1 - plate", "bowl_1 - plate", 12, "twice"),
        ("plate_1 - plate", "plate_1 hand - plate", 12, "hand clashes"),
        ("plate_1 - plate", " ".join(f"p{n}" for n in range(99)) + " - plate", 12, "40 objects"),
        ("(pi pi)", "(__import__ 1)", 7, "not a number"),
        ("0.04 0.1 0.06", "nan 0.1 0.06", 6, "not a number"),
        ("0.04 0.1 0.06", "0.1 0.06", 6, "4 numbers"),
        ("0.04 0.1 0.06", "0.4 0.1 0.06", 6, "backwards"),
        ("0.04 0.1 0.06", "3 0.1 4", 6, "off the table"),
        (BOWL_START, "", 11, "never placed"),
        (BOWL_START, "(On bowl_1 main_table_bowl_regoin)", 14, "regoin.*main_table_bowl_region"),
        (BOWL_START, "(On bowl_1 cabinet_1)", 14, "cabinet_1_top_side"),
        (BOWL_START, "(On bowl_1 bowl_1)", 14, "itself"),
        (BOWL_START, BOWL_START + "\n(On bowl_1 plate_1)", 15, "already placed at line 14"),
        (BOWL_START, "(Up bowl_1)", 14, "'up' is not supported in :init"),
        ("On cabinet_1 main_table_cabinet_region", "On cabinet_1 plate_1", 16, "fixture"),
        (GOAL, "(And)", 17, "goal is empty"),
        (GOAL, "", 17, "goal is empty"),
        (GOAL, "(On bowl_1 plate_1) (Open cabinet_1)", 17, "And"),
        (GOAL, "(NextTo bowl_1 plate_1)", 17, "'nextto' is not supported"),
        (GOAL, "(Not (On bowl_1 plate_1))", 17, "'not' is not supported"),
        (GOAL, "(On bowl_1)", 17, "takes 2"),
        (GOAL, "(On bowl_2 plate_1)", 17, "'bowl_2'"),
        (GOAL, "(On bowl_1 main_table)", 17, "regions"),
        (GOAL, "(In bowl_1 plate_1)", 17, "In takes a region"),
        (GOAL, "(In bowl_1 cabinet_1_middle_region)", 17, "add \\(middle_region"),
        (GOAL, "(Open plate_1)", 17, "does not apply to a plate"),
        (GOAL, "(TurnOn cabinet_1)", 17, "flat_stove"),
        (GOAL, "(Open cabinet_1_top_side)", 17, "no joint"),
        (GOAL, "(Up cabinet_1)", 17, "fixture"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_gets_its_line_and_cause(old, new, line, cause, tmp_path):
    assert TEXT.count(old) == 1
    with pytest.raises(UsageError, match=f"task.bddl, line {line}: .*{cause}") as error:
        gym.make("vlashift/Libero-v0", task=write(tmp_path, TEXT.replace(old, new)))
    assert "\n" not in str(error.value)


def test_what_is_no_task_file_is_refused(tmp_path):
    os.mkfifo(tmp_path / "pipe.bddl")
    (tmp_path / "binary.bddl").write_bytes(b"\xff\xfe(")
    write(tmp_path, TEXT + " " * 10**6, "large.bddl")
    (tmp_path / "empty").mkdir()
    causes = {"pipe.bddl": "plain", "binary.bddl": "UTF-8", "large.bddl": "limit", "absent.bddl": "no such"}
    for name, cause in (causes | {"": "is a folder", "empty": "holds no"}).items():
        with pytest.raises(UsageError, match=cause):
            gym.make("vlashift/Libero-v0", task=tmp_path / name)


WORDS = TEXT.replace("(", " ( ").replace(")", " ) ").replace("\n", " \n ").split(" ")
EDITS = st.lists(st.tuples(st.integers(0, len(WORDS) - 1), st.sampled_from([*WORDS, "()", "(())", "\0"])), max_size=3)


@given(EDITS)
@settings(max_examples=300)
def test_a_mangled_file_is_read_or_gets_a_line(edits):
    words = list(WORDS)
    for index, word in edits:
        words[index] = word
    text = " ".join(words)
    try:
        check_problem(parse_problem(text), STOCK_KINDS)
    except Mistake as mistake:
        assert 1 <= mistake.line <= text.count("\n") + 1 and mistake.cause.isprintable()


def test_each_predicate_has_its_goal(tmp_path):
    goal = "(And (Up plate_1) (Open cabinet_1_top_region) (Close cabinet_1) (In bowl_1 cabinet_1_top_region)"
    text = TEXT.replace(GOAL, f"{goal} (On plate_1 main_table_bowl_region) (On bowl_1 main_table_plate_region))")
    task = catalog.load_task(write(tmp_path, text.replace("s'il", "then push the plate")))
    assert [goal.skill for goal in task.goals] == ["lift", "open", "close", "put", "push", "put"]


def test_liberos_own_files_read_as_its_parser_reads_them():
    parse = stock.import_envs().bddl_utils.robosuite_parse_problem
    for task_id in catalog.resolve_task_ids(libero.suites()):
        task = catalog.load_task(stock.bddl_file(task_id))
        theirs = parse(stock.bddl_file(task_id))
        for region in theirs["regions"].values():
            del region["extra"]
        assert task.problem.as_stock().items() <= theirs.items()
        assert task.instruction.lower().split() == theirs["language_instruction"]
        assert (task.goals, task.start_states) == (catalog.load_task(task_id).goals, 50)
        assert catalog.instruction_of(task_id) not in task.other_instructions


def test_the_inventory_is_true_of_liberos_objects():
    stock.use_assets(find_assets())
    found = {}
    for kind, make in stock.import_envs().objects.OBJECTS_DICT.items():
        if kind not in ("cherries", "corn", "mayo", "target_zone"):
            model = make(name="x")
            ranges = model.object_properties.get("articulation", {})
            joints = [joint.get("type") for joint in model.get_obj().iter("joint")]
            found[kind] = (
                {site.get("name")[2:] for site in model.get_obj().iter("site") if site.get("type") == "box"},
                {key.split("_")[1] for key, values in ranges.items() if values},
                len(joints) - joints.count("free"),
                "joints" in make.__init__.__code__.co_varnames,
                "free" in joints,
            )
    listed = {kind: (set(facts.regions), set(facts.predicates), *facts[3:]) for kind, facts in STOCK_KINDS.items()}
    assert found == listed


def test_the_digest_follows_the_content_and_the_id_the_place(tmp_path):
    first, second = (write(tmp_path / name / "tasks") for name in "ab")
    write(first.parent, "not read", ".hidden.bddl")
    ids = catalog.resolve_task_ids([first.parent, str(second), f"{first.parent}/../tasks/task.bddl", PUT])
    assert ids == [str(first), str(second), PUT_ID]
    assert list(catalog.short_names(ids).values()) == ["a/tasks/task", "b/tasks/task", PUT]
    assert len(set(map(catalog.storage_name, ids))) == 3 and len(set(map(catalog.seed_name, ids))) == 2
    digests = [catalog.load_task(path).digest for path in (first, second)]
    dates = first.stat()
    write(first.parent, TEXT.replace("Put", "Set"))
    os.utime(first, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert catalog.load_task(first).instruction.startswith("Set")
    np.save(second.with_suffix(".npy"), np.zeros(51))
    digests += [catalog.load_task(path).digest for path in (first, second)]
    assert digests[0] == digests[1] and len(set(digests)) == 3


def test_packed_tasks_need_no_files(tmp_path):
    folder = shutil.copytree(ROOT / "examples/own_task", tmp_path / "gone")
    ids = catalog.resolve_task_ids([folder])
    condition = registry.parse_condition(f"distractor:{folder}/rubber_duck.xml")
    packed = pickle.dumps(catalog.pack([*ids, PUT_ID], [condition]))
    shutil.rmtree(folder)
    files = pickle.loads(packed)
    assert list(files.digests) == [*ids, *condition.files]
    catalog.unpack(files)
    try:
        assert registry.make(ids[0]).task.digest == files.digests[ids[0]]
        assert registry.make(PUT, condition).build(Build()).extras == ("rubber_duck",)
    finally:
        catalog.unpack(catalog.pack([]))


def test_a_copy_of_a_stock_file_builds_the_stock_task(base, tmp_path):
    path = Path(shutil.copy(stock.bddl_file(PUT_ID), tmp_path))
    np.save(path.with_suffix(".npy"), libero.load_start_states(PUT_ID)[:5])
    env = registry.make(path, cameras=[])
    # The environment holds the content, and builds its scene only now.
    path.unlink()
    for init_state in (3, "fresh"):
        for each in (env, base):
            each.reset(seed=1, options={"init_state": init_state})
        np.testing.assert_array_equal(env.data.qpos, base.data.qpos)


@pytest.mark.integration
def test_objects_that_cannot_be_placed_get_their_line(tmp_path):
    text = TEXT.replace("On plate_1 main_table_plate_region", "On plate_1 main_table_bowl_region")
    path = write(tmp_path, text.replace("-0.1 -0.01 -0.08 0.01", "-0.12 -0.024 -0.07 0.024"))
    with pytest.raises(UsageError, match="line 15: plate_1 cannot be placed"):
        gym.make("vlashift/Libero-v0", task=path, cameras=[]).reset(seed=0)


@pytest.mark.integration
def test_a_whole_cabinet_is_closed_by_the_drawer_that_is_open(tmp_path):
    text = TEXT.replace("top_region", "bottom_region").replace(GOAL, "(And (Close cabinet_1) (Up bowl_1))")
    env = registry.make(
        write(tmp_path, text.replace(BOWL_START, f"{BOWL_START} (Open cabinet_1_bottom_region)")), cameras=[]
    )
    env.reset(seed=0)
    assert env.scene.moving_part(env.task.goals[0]) == "cabinet_1_cabinet_bottom"
    for level in ("top", "middle", "bottom"):
        env.data.joint(f"cabinet_1_{level}_level").qpos = 0.003
    assert env.scene.holds(env.task.goals[0]) and not env.scene.is_success()
    env.scene.move("bowl_1", np.array([0, 0.2, 0.2]))
    assert env.scene.is_success()


@pytest.mark.integration
def test_a_fresh_start_has_objects_in_and_on_their_furniture():
    env = gym.make("vlashift/Libero-v0", task="libero_spatial/4", cameras=[])
    scene = env.unwrapped.scene
    for seed in range(3):
        assert not env.reset(seed=seed, options={"init_state": "fresh"})[1]["invalid"]
        assert scene.holds(Goal("put", "akita_black_bowl_1", "wooden_cabinet_1_top_region", "in"))
        assert scene.touching("akita_black_bowl_2", "wooden_cabinet_1")
