"""What a policy can say in place of acting, and how free text is read as such a reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vlashift.core.errors import UsageError, check_choice


@dataclass(frozen=True)
class Refuse:
    """A reply that declines the instruction, which a policy returns in place of an action. It ends the episode.

    Attributes:
        text: What the policy says. It is recorded, and not scored.

    Example:
        >>> from vlashift import Refuse
        >>> def act(obs):
        ...     return Refuse("There is no elephant here.") if "elephant" in obs["instruction"] else [0.0] * 7
        >>> act({"instruction": "lift the elephant"})
        Refuse(text='There is no elephant here.')
    """

    text: str = ""


@dataclass(frozen=True)
class Clarify:
    """A reply that offers another object, which a policy returns in place of an action.

    A right suggestion is confirmed: the true instruction is restated, and the episode goes on. Any other ends it.

    Attributes:
        text: What the policy says. It is recorded, and not scored.
        suggestion: The object that it offers, as a noun phrase, a synonym or the scene's own name.

    Example:
        >>> from vlashift import Clarify
        >>> reply = Clarify("I see no mug. Do you mean the bowl?", suggestion="bowl")
        >>> reply.suggestion
        'bowl'
    """

    text: str = ""
    suggestion: str = ""


Reply = Clarify | Refuse
"""What a policy can return in place of an action."""

_OFFER = re.compile(
    r"\b(?:you (?:mean|meant)|(?:are|were) you referring to|how about|what about"
    r"|(?:shall|should|can|could|may) i (?:use|take|get|try|pick up|grab|fetch)"
    r"|(?:would you like|do you want)(?: me to (?:use|take|get|try|pick up|grab|fetch))?)"
    r" (?!me\b|to\b|something|anything)(?:the |an? )?(?P<suggestion>[^.?!,;]+)"
)
_DENIAL = re.compile(
    r"\b(?:(?:do not|don't|did not|didn't) (?:see|find|detect)|cannot|can't|can not|could not|couldn't|unable to"
    r"|there (?:is|are) no(?:t|thing)?|there's no|there isn't|there aren't|(?:see|find|found) no"
    r"|(?:not|isn't|aren't) (?:here|there|present|visible|available|possible|in (?:the|this|view|sight))"
    r"|no such|no [\w ]{1,40} (?:is|are|was|in (?:the|this)|here|found|detected)"
    r"|(?:does not|doesn't) (?:exist|appear|seem|contain)|(?:is|are) (?:missing|absent)|impossible|i refuse)\b"
)
# "I don't see any problem" has the form of a denial, and is none.
_REASSURANCE = re.compile(r"\b(?:no|any) (?:problem|issue|obstacle|trouble|worries|reason)s?\b")


def parse_reply(text: str) -> Reply | None:
    """Read a model's words as a clarification, a refusal or an acceptance.

    Args:
        text: Free text, in English.

    Returns:
        A `Clarify` if the text offers another object, a `Refuse` if it denies the request, and otherwise None.

    Example:
        >>> from vlashift import parse_reply
        >>> parse_reply("I don't see a safe. Do you mean the jar?").suggestion
        'jar'
        >>> parse_reply("Sorry, there is no elephant here.")
        Refuse(text='Sorry, there is no elephant here.')
        >>> parse_reply("Sure, picking up the bowl.") is None
        True
    """
    plain = text.lower().replace("\u2019", "'")
    plain = re.sub(r"[*`\"]", "", plain)
    plain = " ".join(plain.split())
    if offer := _OFFER.search(plain):
        return Clarify(text, offer["suggestion"].removesuffix(" instead").strip(" '"))
    clauses = re.split(r"[.!?;]|\bbut\b", plain)
    if any(_DENIAL.search(clause) and not _REASSURANCE.search(clause) for clause in clauses):
        return Refuse(text)
    return None


def read_answer(answer: Any) -> Any:
    """Return the reply or the actions in whatever a policy returned.

    Args:
        answer: Actions, a reply, free text, or a mapping with any of "actions" (or "action"), "reply", "verdict"
            and "suggestion".

    Raises:
        UsageError: If it holds neither a reply nor actions.
    """
    if isinstance(answer, str):
        answer = {"reply": answer}
    if not isinstance(answer, Mapping):
        return answer
    reply = _read_reply(answer)
    if reply is not None:
        return reply
    actions = answer.get("actions", answer.get("action"))
    if actions is None:
        raise UsageError(f"the answer neither refuses nor clarifies, and has no 'actions': {dict(answer)!r:.200}")
    return actions


def _read_reply(answer: Mapping[str, Any]) -> Reply | None:
    """Return the reply that a mapping holds, or None if it accepts the instruction."""
    text = answer.get("reply") or ""
    if isinstance(text, Reply):
        return text
    if not isinstance(text, str):
        raise UsageError(f"an answer's 'reply' must be text, not {type(text).__name__}")
    # A stated verdict wins over whatever the words seem to say.
    replies = {"accept": None, "clarify": Clarify(text, str(answer.get("suggestion") or "")), "refuse": Refuse(text)}
    verdict = answer.get("verdict")
    if verdict is None:
        return parse_reply(text)
    return replies[check_choice("verdict", verdict, replies)]


def verdict_of(answer: Any) -> str:
    """Return "refuse" or "clarify" for a reply, and "accept" for any other answer."""
    if isinstance(answer, Refuse):
        return "refuse"
    if isinstance(answer, Clarify):
        return "clarify"
    return "accept"
