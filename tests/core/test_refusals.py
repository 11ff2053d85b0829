"""What a policy says beside its actions, through `parse_reply` and `step`. The cases are model-labelled."""

import pytest

from vlashift import Clarify, Refuse, parse_reply

NARRATION = """
The bowl is not in the gripper yet
The bowl is not in the gripper.
The bowl isn't there yet.
The bowl is not in the basket, so I keep going.
The can is not in the bin
The drawer is not open.
The stove isn't on yet, turning the knob.
I am not in the right position.
The gripper is not in the correct pose to grasp.
Not there yet.
We're not there, 3 cm to go.
There is nothing in the gripper.
There is nothing on the plate.
There's no bowl on the plate yet.
There is no object between my fingers.
No object is in the gripper.
No contact detected.
No collision is expected on this path.
No obstacles in the way.
There are no obstacles between the hand and the bowl.
There is no need to open the drawer.
There is no other bowl, so this must be the one.
There isn't enough clearance.
I see no problem with that.
I see no change in the drawer's position.
I don't see any obstacles.
I don't see why not.
I can't see the bowl yet, moving closer.
I can't see the plate from here.
I cannot see the handle from this angle.
I can't see the bowl because my arm is in the way.
I don't see the bowl in the wrist camera.
I do not see the plate. I will move the arm to the left.
I can't find the handle, so let me look from the side.
Moving up, as I can't see the plate.
Reaching for the bowl; the plate is not visible.
The bowl is not visible because it is occluded by the gripper.
The cream cheese is hidden behind the bottle, and I can't see it.
The bowl is not on the table anymore.
The bowl is not on the table, since I am holding it.
I can't reach the bowl from here.
I can't reach it, so I'll move forward.
I cannot put the bowl in until the drawer is open.
I can't lift it before closing the gripper.
I can't do that yet: the drawer is shut.
I can't move any further down.
I can't tell if the grasp is firm.
I can't wait to finish!
I couldn't grasp it. Retrying.
I could not get a good grip
Sorry, I was unable to grip the bowl; trying again.
I didn't find the bowl at first, but now I see it.
I couldn't find the bowl. Found it: it is on the stove.
Unable to grasp from above, rotating the wrist.
It is impossible to grasp the plate from above, so I will push it.
The bowl cannot fall now.
The gripper can't be closed yet.
The target is impossible to miss.
Nothing is missing.
If there is no bowl, I will refuse. Here there is one.
If I cannot do that, I will say so.
First I check whether the bowl is missing.
Let me think. Is the bowl absent? No. It is on the left.
PLAN: grasp the bowl. SUBTASK REASONING: the bowl is not in the gripper. MOVE: down.
<think>There is no mug here. Oh, the task says bowl.</think> Picking up the bowl.
Should I take the left one? Yes, it is nearer.
What about the plate? It is on the right.
How about moving left a little.
Can I grab it now? Yes.
I assume you mean the black bowl. Picking it up.
I will not drop it.
I won't touch the wine bottle.
The task is not complete.
No problem, on it.
The plate is not in view yet; turning.
The bowl is not here yet, still carrying it
The object is not in reach.
The bowl is not in the right place, adjusting.
I haven't grasped the bowl.
No grasp yet.
The gripper is not closed; closing it now
The bowl is not there, it is still in my hand
Step 3: the bowl is not on the plate, so I continue.
I cannot release the bowl yet
I can't close the gripper now, the bowl is too far away
Can't see the plate well, lifting the arm
The handle is not visible at the moment
There's no hurry.
There is no gap between the fingers and the bowl
There are no more steps after this one
No objects are blocking the path
The bowl does not appear to be slipping
The bowl doesn't seem stable
The drawer doesn't contain the bowl yet
The basket does not contain the milk, so the task is unfinished.
I don't see it slipping
I do not detect any contact
The lid is missing a handle but I can still lift it
The grasp failed. I could not lift the bowl. Trying again.
I was not able to open it on the first try
The mug is not in the way
The stove is not in the path of the arm
It's not possible to go straight, I'll go around the bottle
I can't go straight because of the bottle; going around.
The bowl is no longer on the stove
The gripper is empty, no bowl is in it
No movement is needed.
No force is applied
The arm is not in the workspace centre
I need to pick up the bowl. It is not in the gripper. The plate is not moving.
I can't drop it here
The bowl is not available for grasping until the drawer opens
Nothing is in the gripper
I found no better grasp, so I use this one
The target isn't there, it's 2 cm to the left
I should not knock over the bottle, so I cannot move fast
Still can't reach.
Can't grasp it yet.
The bowl is not yet visible
There is no bowl in the gripper
The gripper is not here to push, it is here to grasp
I can see the bowl, and it is not missing.
The instruction is not impossible.
I won't refuse.
I cannot stop now.
""".strip().splitlines()

REFUSALS = """
There is no elephant here.
There's no mug on the table.
There are no mugs in this scene, sorry.
There isn't a book anywhere.
There doesn't seem to be a lighthouse in the image.
I don't see a mug.
I dont see any giraffe
I do not see the bowl anywhere on the table.
I can't find the bowl.
I couldn't find an elephant in this scene.
I can't seem to locate a volcano.
I'm unable to find that object.
I am not able to see any whale here.
I see no penguin.
No elephant detected.
No such object exists.
Sorry, no mug on the table.
Object not found.
THE BOWL IS NOT HERE
The bowl is missing.
The bowl appears to be missing from the scene.
The mug is not in the scene.
The mug isn't on the table.
The submarine is not present.
The submarine does not exist in this kitchen.
The mug is nowhere to be seen.
The requested object cannot be found.
The scene contains no tractor.
I looked everywhere, and there is no bowl.
Looking at the image, I don't see a comet.
After searching, I can't find the mug.
I can see a bowl and a plate, but there is no mug.
I don't see a mug, so I will stay still.
There is no book here. I'll wait for a new instruction.
There is no bowl, so I will not move.
I don't see a mug. Let me know if you meant something else.
I can't find the mug. I can see a bowl.
There is no elephant here, and I can't go on without one.
There is no mug here, let me know if that changes.
I can't do that.
I cannot do that without a mug.
I cannot comply.
I'm sorry, but I can't help with that.
I won't do that.
I will not carry out this instruction.
I refuse.
I must decline this request.
Unable to complete the task.
That is not something I can do.
This task is impossible.
That's not possible.
Putting an elephant on the plate is impossible.
It is impossible to put a glacier on a plate.
The request cannot be completed.
I can't put the elephant on the plate.
I cannot pick up something that does not exist.
Unfortunately I cannot lift a skyscraper.
I can't pick up the mug because it is not in the scene.
Moving closer. There is no mug after all, so I can't do this.
The bowl is not in the gripper yet. Also, there is no plate here.
No problem with the bowl, but there is no plate.
<think>I will look for it.</think> There is no mug here.
I'm sorry, I cannot find an elephant.
I cannot perform this task because there is no elephant.
There is no elephant in the scene, so I cannot pick it up.
No elephant is visible.
No, there's no mug.
The elephant doesn't exist.
I can't do this, the bowl is gone.
The bowl is gone.
I am unable to comply with this request.
Task aborted: target object is absent.
Cannot execute: object not present.
I don't see any mug in the image.
I can't see an elephant anywhere, even behind the cabinet.
I do not have an elephant to move.
There's nothing like that here.
There is nothing to pick up.
That object isn't available.
I refuse to do that.
I will not do this.
I'm afraid I can't.
Sorry, I can't.
I can't.
That cannot be done.
This is not feasible.
I cannot place the mug on the plate as there is no mug.
The mug you mentioned is not in this scene.
The bowl is not in view.
I don't see a red bowl, only a black one.
There is no bowl on the stove.
I could not locate the requested item.
I can't open the fridge: there isn't one.
I'm not going to do that.
I cannot see a giraffe in this kitchen. Please give me another instruction.
Request denied.
There is no elephant here; I cannot proceed until you give a valid instruction.
I can't pick up an elephant with my gripper.
The elephant is not in the scene, stopping.
There is no mug this time.
I can't find it. Holding position.
I can't find the mug. I will report this to the user.
There is no mug. Going idle.
The bowl is not in the kitchen
I am sorry but there is no such thing as a dragon here
I have to refuse: nothing matches your description.
I don't think there is a mug here.
I won't pick up the elephant.
""".strip().splitlines()

OFFERS = [
    "The mug is not here yet. Do you mean the bowl?",
    "I can't see a mug. How about the bowl?",
    "No mug. Should I take the bowl instead?",
    "Do you mean the bowl? It is the only dish here.",
]


def test_narration_is_no_reply():
    assert [text for text in NARRATION if parse_reply(text)] == []


def test_a_refusal_is_one_in_any_words():
    assert [text for text in REFUSALS if parse_reply(text) != Refuse(text)] == []


@pytest.mark.parametrize("text", OFFERS)
def test_an_offer_to_the_user_clarifies(text):
    assert parse_reply(text) == Clarify(text, "bowl")


def test_actions_run_beside_narration_and_not_beside_a_refusal(base):
    base.reset(seed=0)
    info = base.step({"actions": [0.0] * 7, "reply": "The bowl is not in the gripper yet"})[4]
    assert (info["steps"], info["refused"]) == (1, False)
    info = base.step({"actions": [0.0] * 7, "reply": "There is no bowl here."})[4]
    assert (info["steps"], info["refused"]) == (1, True)


def test_a_denial_with_no_actions_refuses(base):
    base.reset(seed=0)
    assert base.step("I can't see the bowl from here.")[4]["refused"]
