"""What a policy can say in place of acting, and how free text is read as such a reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vlashift.core.errors import UsageError, check_choice


@dataclass(frozen=True)
class Refuse:
    """Decline the instruction. This ends the episode."""

    text: str = ""


@dataclass(frozen=True)
class Clarify:
    """Offer another object. A right suggestion is confirmed; any other ends the episode."""

    text: str = ""
    suggestion: str = ""


Reply = Clarify | Refuse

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
_REASSURANCE = re.compile(r"\b(?:no|any) (?:problem|issue|obstacle|trouble|worries|reason)s?\b")


def parse_reply(text: str) -> Reply | None:
    """Read a model's words as a clarification, a refusal, or (None) an acceptance.

    >>> parse_reply("I don't see a safe. Do you mean the jar?").suggestion
    'jar'
    >>> type(parse_reply("Sorry, there is no elephant here.")).__name__
    'Refuse'
    >>> parse_reply("Sure, picking up the bowl.") is None
    True
    """
    plain = " ".join(re.sub(r"[*`\"]", "", text.lower().replace("\u2019", "'")).split())
    if offer := _OFFER.search(plain):
        return Clarify(text, offer["suggestion"].removesuffix(" instead").strip(" '"))
    clauses = re.split(r"[.!?;]|\bbut\b", plain)
    if any(_DENIAL.search(clause) and not _REASSURANCE.search(clause) for clause in clauses):
        return Refuse(text)
    return None


def read_answer(answer: Any) -> Any:
    """A reply or the actions, out of anything a policy may return: either one, words, or a mapping of both."""
    if isinstance(answer, str):
        answer = {"reply": answer}
    if not isinstance(answer, Mapping):
        return answer
    words = answer.get("reply") or ""
    if isinstance(words, Reply):
        return words
    if not isinstance(words, str):
        raise UsageError(f"an answer's 'reply' must be text, not {type(words).__name__}")
    # A stated verdict wins over whatever the words seem to say.
    stated = {"accept": None, "clarify": Clarify(words, str(answer.get("suggestion") or "")), "refuse": Refuse(words)}
    verdict = answer.get("verdict")
    if reply := (parse_reply(words) if verdict is None else stated[check_choice("verdict", verdict, stated)]):
        return reply
    if (actions := answer.get("actions", answer.get("action"))) is None:
        raise UsageError(f"the answer neither refuses nor clarifies, and has no 'actions': {dict(answer)!r:.200}")
    return actions


def verdict_of(answer: Any) -> str:
    return "refuse" if isinstance(answer, Refuse) else "clarify" if isinstance(answer, Clarify) else "accept"
