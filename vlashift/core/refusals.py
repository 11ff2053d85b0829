"""Tells a refusal from narration, in a policy's English.

Both are full of negations: "there is no mug here" declines the task, and "the bowl is not in the gripper yet" reports
on it. Every function here takes text in lower case and singly spaced, with its contractions written out.
"""

import re

_UNABLE = r"(?:can not|could not|(?:un|not |not be )able to|not capable of|not possible to|impossible to|no way to)"
_ADVERBS = r"(?: (?:\w+ly|seem to|even|ever|quite))*"
_SCENE = (
    r"(?:(?:here|there)(?! to )|anywhere|present|in (?:view|sight|front of me)"
    r"|(?:in|on|part of) (?:the|this|my|your) (?:\w+ )?"
    r"(?:scene|image|picture|photo|frame|view|room|kitchen|workspace|environment|observation|table|floor|field)"
    r"(?! (?:cent|edge|corner)))"
)
_TASK = r"(?:(?:that|this|the|your|such an?) (?:\w+ )?(?:task|request|instruction|command|action|order)s?)"

_DECLINES = re.compile(
    rf"\bi (?:\w+ly |must |have to |am going to |will )?(?:refuse|decline|reject)\b|^(?:refusing|declining|refused)\b"
    rf"|\b(?:{_UNABLE}|will not|am not going to){_ADVERBS} "
    rf"(?:comply|help|assist|fulfill?|do (?:that|this|it|so|what|as)|\w+ (?:out )?{_TASK})\b"
    rf"|\b(?:{_TASK}|that|this|it) can not be (?:done|carried out|completed|performed|executed|followed|fulfilled)\b"
    r"|\b(?:impossible|infeasible|not (?:possible|feasible|doable))(?: here| for me| in \w+ \w+)?$"
    r"|\bnot something (?:that )?i can\b|^(?:task|request|instruction|command) (?:denied|refused|rejected|declined)\b"
)
"""Matches a clause that declines the task in so many words."""
_POSTPONED = re.compile(
    r"\b(?:yet|until(?! you)|while|before|from|in one|at once|(?:not|nothing is) impossible|without \w+ing)\b"
)
"""Matches what makes such a clause a delay: "I cannot do that yet", but not "I cannot do that without a mug"."""
_DENIES = re.compile(
    rf"\b(?:{_UNABLE}|do not|did not|failed to){_ADVERBS} (?:see|find|detect|locate|spot|identify|recogni[sz]e)\b"
    rf"|\bthere (?:(?:is|are|(?:seems?|appears?) to be) (?:no|not)|(?:does|do) not (?:seem|appear) to be)\b"
    r"|\b(?:see|find|found|detect|detected|contains|shows|(?:scene|table|image) has) no\b|\bno such\b"
    rf"|^(?:no|not an?) [\w ]{{1,40}} (?:{_SCENE}|found|detected|visible|available|exists?)\b"
    rf"|\bnot (?:(?:seem|appear) to be )?(?:{_SCENE}|visible|available|found|among)\b"
    rf"|\b(?:does|do) not (?:(?:seem|appear) to )?exist\b|\bnot appear {_SCENE}"
    r"|\b(?:scene|image|picture|table|workspace) does not (?:\w+ to )?(?:contain|include|show|have)\b"
    r"|\bnot (?:think|believe) there (?:is|are)\b|\bi do not have an? "
    r"|\bthere is nothing (?:here )?to (?!do|fear|worry)|\bi will not (?:pick up|attempt|try|proceed)\b"
    r"|\b(?:is|are|be|seems?) (?:missing|absent|gone|nowhere|nonexistent)\b|\bcan not be (?:found|seen|located)\b"
    r"|\bnothing (?:\w+ ){0,4}(?:like|match\w*|resembl\w+|called)\b"
    rf"|(?:^|\bi |\bam |\bwe |\bit is |\brobot |\bthere is )(?:\w+ly )?(?!could ){_UNABLE}\b"
)
"""Matches a clause which says that an object is absent, or that the robot is unable to act."""
_PROVISIONAL = re.compile(
    r"\b(?:yet|(?:until|till|unless)(?! you)|once|while|before|without \w+ing|any ?more|no longer|enough|so far"
    r"|for (?:now|a moment)|(?:for|at) the moment|just now|at first|earlier|temporarily|momentarily|in one \w+|at once"
    r"|from (?:here|there|above|below|where)|(?:from|at) (?:this|that|the|my) (?:current )?"
    r"(?:angle|height|distance|point|stage|step|pose|position|side|top|viewpoint|vantage|far)"
    r"|wrist|occlu\w+|hid(?:den|es|ing)|obscur\w+|block(?:s (?:it|the|my)|ed|ing)|in the way|behind"
    r"|too (?:far|high|low)|(?:in|inside|between|under) (?:the|my) (?:gripper|hand|fingers?|grasp|grip|jaws|arm)"
    r"|(?:am|are) holding|have (?:already|picked|moved|put|placed|lifted))\b"
)
"""Matches words that confine a sentence to the present moment, pose or view."""
_THOROUGH = re.compile(r"\b(?:even|anywhere|nowhere|everywhere|at all|either|neither|any of|no such|not exist)\b")
"""Matches words that outweigh those, as in "I see no mug, even behind the cabinet"."""
_SUPPOSITION = re.compile(r"\b(?:if|whether|in case|suppose)\b")
_HARMLESS = re.compile(
    r"\b(?:no|any|an?) (?:(?!(?:in|on|at|to|for|with|this|the) )\w+ ){0,2}?"
    r"(?:problem|issue|obstacle|obstruction|trouble|worry|worries|reason|need|risk"
    r"|danger|hazard|collision|contact|slip|slippage|error|change|movement|motion|progress|gap|resistance|force|rush"
    r"|hurry|doubt|ambiguity|clutter|difficulty|damage|room|space|clearance|grip|grasp|path|time|steps?|premise)s?\b"
    r"|\b(?:no|any) (?:other|more|further)\b|\b(?:nothing|none) (?:is |are )?(?:missing|absent|impossible)\b"
    r"|\bnot (?:impossible|see (?:why|anything (?:wrong|else)))\b|\bwe are not there\b|\bsee it \w+ing\b"
    rf"|{_UNABLE} (?:wait|fail|miss|go wrong|tell|be (?:sure|certain)|afford|let|risk|feel|rule out"
    r"|rush|stop|drop|release|lose|hit|bump|knock|squeeze|(?:move|go) (?:too|fast|quickly|straight|directly)"
    r"|\w+ (?:any )?(?:further|farther|closer|lower|higher|faster|tighter))\b"
    r"|\b(?:was|were) (?:not able|unable) to (?!find|see|locate|detect|identify)"
)
"""Matches a denial of something other than the task: "I see no obstacle", or "I was unable to grip it"."""
_MOVING = (
    r"(?:mov|reach|approach|lower|lift|rais|grasp|grabb|pick|plac|putt|carry|push|pull|slid|open|clos|turn|rotat"
    r"|adjust|align|reposition|retry|try|continu|proceed|descend|head|go|back|releas|bring|tilt|shift)ing"
)
_CARRIES_ON = re.compile(
    rf"^(?:(?:i am |we are )?(?:now |still )?(?:{_MOVING}|looking|searching|scanning)\b(?! (?:at|no|idle)\b)"
    r"|(?:(?:i|we) (?:will|shall|can|need to|should|must|am going to)|let (?:me|us))(?: now| first| just)? "
    r"(?!not|stop|stay|wait|hold|remain|halt|abort|refuse|decline|do nothing|leave|know"
    r"|be\b|need\b|only|see|ask|take no|report|tell|inform|notify|skip|stand|end|give up)"
    r"|(?:next|plan|action|subtask|move)\b"
    r"|(?:now )?i (?:now )?(?:see|found|have) it|found it|there it is|it is (?:on|in|to|further|\d+) )"
)
"""Matches a clause which says that the robot goes on with the task."""
_UNDER_WAY = re.compile(rf"^(?:i am |we are )?(?:now |still )?{_MOVING}\b(?!.*\b(?:is|would|requires|needs)\b)")
"""Matches a clause that reports a motion, such as "reaching for the bowl"."""
_NEGATION = re.compile(r"\b(?:can not|could not|unable to|impossible|not in (?:the|this))\b")
"""Matches a denial that is too weak to count beside actions."""

_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)")
_CLAUSE_END = re.compile(
    r"[,:()\u2013\u2014]| - |\b(?:but|so|and|because|since|therefore|then|as(?= (?:there|i|the) ))\b"
)


def is_refusal(text: str) -> bool:
    """Say whether a text declines the task outright, or denies its premise and does not go on with it."""
    is_under_way = False
    is_denied = False
    for sentence in _SENTENCE_END.split(text):
        is_provisional = _PROVISIONAL.search(sentence) and not _THOROUGH.search(sentence)
        for clause in map(str.strip, _CLAUSE_END.split(sentence)):
            # What is only supposed denies nothing, and nor does what would follow from it.
            claim, *supposed = _SUPPOSITION.split(clause, maxsplit=1)
            if _DECLINES.search(claim) and not _POSTPONED.search(claim):
                return True
            if _DENIES.search(claim) and not _HARMLESS.search(claim):
                is_denied |= not is_provisional and not is_under_way
            elif _CARRIES_ON.match(clause):
                is_denied = False
                is_under_way |= bool(_UNDER_WAY.match(clause))
            if supposed:
                break
    return is_denied


def has_denial(text: str) -> bool:
    """Say whether a text denies anything but a difficulty, even if only for the moment."""
    clauses = [clause for sentence in _SENTENCE_END.split(text) for clause in _CLAUSE_END.split(sentence)]
    denials = [clause for clause in map(str.strip, clauses) if _DENIES.search(clause) or _NEGATION.search(clause)]
    return not all(map(_HARMLESS.search, denials))
