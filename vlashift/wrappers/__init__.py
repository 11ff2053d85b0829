"""One Gymnasium wrapper for each shift. A shift that is imported here can be named in any condition."""

from vlashift.core.condition import ShiftTraits as ShiftTraits
from vlashift.wrappers.abstraction import AbstractState as AbstractState
from vlashift.wrappers.appearance import MoveCamera as MoveCamera
from vlashift.wrappers.appearance import Recolor as Recolor
from vlashift.wrappers.appearance import Relight as Relight
from vlashift.wrappers.appearance import RetextureBackground as RetextureBackground
from vlashift.wrappers.distractor import AddDistractors as AddDistractors
from vlashift.wrappers.encoding import EncodeInstruction as EncodeInstruction
from vlashift.wrappers.encoding import FlattenState as FlattenState
from vlashift.wrappers.false_premise import FalsifyPremise as FalsifyPremise
from vlashift.wrappers.language import LanguageShift as LanguageShift
from vlashift.wrappers.language import Paraphrase as Paraphrase
from vlashift.wrappers.language import ReplaceInstruction as ReplaceInstruction
from vlashift.wrappers.layout import SpreadObjects as SpreadObjects
from vlashift.wrappers.pixels import AddNoise as AddNoise
from vlashift.wrappers.pixels import BlankImages as BlankImages
from vlashift.wrappers.pixels import PixelShift as PixelShift
from vlashift.wrappers.pixels import TintBackground as TintBackground
from vlashift.wrappers.region_goal import SetRegionGoal as SetRegionGoal
from vlashift.wrappers.reply_action import ReplyInAction as ReplyInAction
from vlashift.wrappers.robot import BendArm as BendArm
from vlashift.wrappers.robot import SwapRobot as SwapRobot
from vlashift.wrappers.shift import SceneShift as SceneShift
from vlashift.wrappers.shift import Shift as Shift

__all__ = [name for name in dir() if name[0].isupper()]
