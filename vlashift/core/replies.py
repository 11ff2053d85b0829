"""What a policy can say in place of acting, and how free text is read as such a reply."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from vlashift.core.errors import UsageError, check_choice
from vlashift.core.refusals import has_denial, is_refusal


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
    r"\b(?:(?P<direct>you (?:mean|meant)|(?:are|were) you referring to)|how about|what about"
    r"|(?:shall|should|can|could|may) i (?:use|take|get|try|pick up|grab|fetch)"
    r"|(?P<polite>would you like|do you want)(?: me to (?:use|take|get|try|pick up|grab|fetch))?)"
    r" (?!(?:me|to|it|them|closer|again|now)\b|something|anything"
    r"|\w+ing (?:the|it|to|from|left|right|up|down|closer)\b)"
    r"(?:the |an? )?(?P<suggestion>[^.?!,;]+)"
)
_ANSWERED = re.compile(r"\?\W*(?:yes|no|not yet|it|that|they|i will|i think|i should|i can|let me|probably|maybe)\b")
"""Matches a policy's own answer to its question, which shows that it was thinking aloud."""
_UNDERSTOOD = re.compile(r"\b(?:assum\w+|take it|understand|know|see|what|if) (?:that )?$")
"""Matches the words before a "you mean" that asks nothing, as in "I assume you mean the left one"."""
_THOUGHTS = re.compile(r"<(think|thinking|reasoning)>.*?(?:</\1>|$)")
_CONTRACTIONS = {
    r"\b(?:can'?t|cannot)\b": "can not",
    r"\bwon'?t\b": "will not",
    r"n't\b|(?<=\bdo)nt\b": " not",
    r"\blet's\b": "let us",
    r"\b(there|it|that)'s\b": r"\1 is",
    r"'m\b": " am",
    r"'re\b": " are",
    r"'ll\b": " will",
    r"'ve\b": " have",
}


def parse_reply(text: str) -> Reply | None:
    """Read a model's words as a clarification, a refusal or an acceptance.

    Narration is an acceptance: a report of progress, reasoning aloud, or a negation that holds only for the moment.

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
        >>> parse_reply("The bowl is not in the gripper yet") is None
        True
    """
    plain = _normalise(text)
    for offer in _OFFER.finditer(plain):
        if _asks_the_user(offer):
            return Clarify(text, offer["suggestion"].removesuffix(" instead").strip(" '"))
    return Refuse(text) if is_refusal(plain) else None


def _normalise(text: str) -> str:
    """Return a text in lower case and singly spaced, with no contractions, markup or private thoughts."""
    plain = re.sub(r"[*`\"]", "", text.lower().replace("\u2019", "'"))
    lines = filter(None, (" ".join(line.split()) for line in plain.splitlines()))
    plain = _THOUGHTS.sub("", " ".join(re.sub(r"(?<=\w)$", ".", line) for line in lines))
    for contraction, words in _CONTRACTIONS.items():
        plain = re.sub(contraction, words, plain)
    return plain.strip()


def _asks_the_user(offer: re.Match[str]) -> bool:
    """Say whether an offer is put to the user, and is no part of the policy's own reasoning."""
    before = offer.string[: offer.start()]
    if offer["direct"]:
        return not _UNDERSTOOD.search(before[-40:])
    return bool(offer["polite"]) or not _ANSWERED.match(offer.string, offer.end())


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
    if actions is None and answer.get("verdict") is None and has_denial(_normalise(answer.get("reply") or "")):
        # Words that would be narration beside actions give the reason for having none.
        return Refuse(answer["reply"])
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
