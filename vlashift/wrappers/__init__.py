"""One Gymnasium wrapper for each shift."""

from vlashift.wrappers.abstraction import AbstractState
from vlashift.wrappers.appearance import MoveCamera, Recolor, Relight, RetextureBackground
from vlashift.wrappers.distractor import AddDistractors
from vlashift.wrappers.encoding import EncodeInstruction, FlattenState
from vlashift.wrappers.false_premise import FalsifyPremise
from vlashift.wrappers.language import LanguageShift, Paraphrase, ReplaceInstruction
from vlashift.wrappers.layout import SpreadObjects
from vlashift.wrappers.pixels import AddNoise, BlankImages, PixelShift, TintBackground
from vlashift.wrappers.region_goal import SetRegionGoal
from vlashift.wrappers.reply_action import ReplyInAction
from vlashift.wrappers.robot import BendArm, SwapRobot
from vlashift.wrappers.shift import SceneShift, Shift

__all__ = [
    "AbstractState",
    "AddDistractors",
    "AddNoise",
    "BendArm",
    "BlankImages",
    "EncodeInstruction",
    "FalsifyPremise",
    "FlattenState",
    "LanguageShift",
    "MoveCamera",
    "Paraphrase",
    "PixelShift",
    "Recolor",
    "Relight",
    "ReplaceInstruction",
    "ReplyInAction",
    "RetextureBackground",
    "SceneShift",
    "SetRegionGoal",
    "Shift",
    "SpreadObjects",
    "SwapRobot",
    "TintBackground",
]
