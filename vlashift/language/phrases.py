"""Finds the noun phrases of any English sentence, as the runs between its small words and verbs."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from vlashift.language.vocabulary import COLOURS, KINDS


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_DETERMINERS = _words("the a an this that these those my your our its their some both each another 's")
PRONOUNS = _words("it them")
_SMALL_WORDS = _DETERMINERS | _words(
    """, . and or but then so if as when once while after before because until since whether than
    i i'm i'd i'll i've we we're you you're me us what what's which where who how why there there's here it's let's
    is are was were be been being am do does did has have had can could may might must shall should will would ought
    not no never isn't aren't wasn't don't doesn't can't cannot couldn't shouldn't won't wouldn't hasn't haven't
    on onto upon atop in into inside within to toward towards at of off from out up down over under underneath beneath
    below above beside near by between behind against with without for about across along through next close closest
    please kindly now still just also yet already again too very ahead forward away apart together all any"""
)
_VERBS = _words(
    """put place set lay move bring carry take get got gets pick grab grasp hold lift raise stack drop leave keep store
    push slide shove drag pull open shut turn switch find locate go goes make need want like sit stand rest lie
    belong come seem look remain stay ready able"""
)
_NOUNS = frozenset(word for kind in KINDS.values() for noun in kind.nouns for word in noun.split()) - {"and"} | {
    "table"
}
_COLOUR_WORDS = frozenset(word for colour in COLOURS for word in colour.split()) - {"and"}

SIDES = {
    side: name
    for name, sides in {
        "left": "left leftmost left-hand",
        "right": "right rightmost right-hand",
        "front": "front frontmost foremost",
        "back": "back rear backmost rearmost",
        "middle": "middle center centre central mid second",
        "top": "top upper uppermost topmost highest first",
        "bottom": "bottom lower lowest lowermost bottommost third",
    }.items()
    for side in sides.split()
}


@dataclass(frozen=True)
class Phrase:
    lead: str
    """The words since the phrase before, such as "and put it on the"."""
    words: str
    """Without its side. Empty for a bare side, as in "on the left"."""
    side: str = ""
    part: "Phrase | None" = None
    """What of it is meant, as in "the top drawer of the cabinet"."""


def split(sentence: str) -> tuple[list[Phrase], str]:
    """The noun phrases and pronouns, and the words after the last one.

    >>> [(it.lead, it.side, it.words) for it in split("Gently lower the left mug into a bowl of soup!")[0]]
    [('gently lower the', 'left', 'mug'), ('into a', '', 'bowl of soup')]
    """
    text = re.sub(r"[;:!?()\"]|\s-+\s|[\u2013\u2014]", " . ", sentence.lower().replace("\u2019", "'").replace("_", " "))
    text = re.sub(r"(?<!\bit)(?<!\blet)(?<!\bwhat)(?<!here)'s\b", " 's", text.replace("that's", "that is"))
    tokens = re.findall(r"'s\b|\w[\w'-]*|[,.]", text)
    phrases: list[Phrase] = []
    done = 0
    for start, end in _runs(tokens):
        phrase = _phrase(" ".join(tokens[done:start]), tokens[start:end])
        last, done = phrases[-1] if phrases else None, end
        if last and re.fullmatch(r"of( \S+)?", phrase.lead) and last.words not in PRONOUNS:
            phrases[-1] = replace(phrase, lead=last.lead, part=last if last.side else last.part or last)
        elif last and last.words.endswith("object") and phrase.lead == "with a":
            phrases[-1] = replace(last, words=f"{last.words} with a {phrase.words}")
        elif last and phrase.lead == "'s":
            phrases[-1] = replace(last, part=phrase)
        else:
            phrases.append(phrase)
    return phrases, " ".join(tokens[done:])


def _phrase(lead: str, words: list[str]) -> Phrase:
    side = next((SIDES[word] for word in words if word in SIDES), "")
    rest = " ".join(
        word for word in words if word not in SIDES and not (side and word in ("side", "surface", "one", "far"))
    )
    # "The cabinet top" is a part of the cabinet, and "the top drawer" one drawer among several.
    if rest and words[-1] in SIDES:
        return Phrase(lead, rest, part=Phrase("", "", side))
    return Phrase(lead, rest, side)


def _runs(tokens: list[str]) -> Iterator[tuple[int, int]]:
    start, padded = 0, ["", *tokens, ""]

    def may_name(index: int) -> bool:
        before, word, after = padded[index : index + 3]
        if word in ("of", "and") and start < index:
            joins_names = before not in SIDES and before != "side" and after not in _SMALL_WORDS | PRONOUNS
            return joins_names if word == "of" else {before, after} <= _COLOUR_WORDS
        if word == "right" and before != "the" and after in _SMALL_WORDS - {"of", ",", ".", "and"}:
            return False
        if word == "can":
            return (before in _DETERMINERS - {"that"} or start < index) and after not in ("be", "go", "you", "i")
        if word in _SMALL_WORDS or word in PRONOUNS or (word.endswith("ly") and word != "supply"):
            return False
        if before in _DETERMINERS - {"that", "this"} or word.removesuffix("s") in _NOUNS:
            return True
        if word in ("rest", "stand", "place") and after in _SMALL_WORDS - {"on", "in", "up"} | {""} and start < index:
            return True
        # What stands right before "the", or is inflected and ends the run, is a verb.
        ends_run = after in _SMALL_WORDS or not after
        is_inflected = ends_run and re.search(r"(ed|ing|[^su]s)$", word)
        return not (word.removesuffix("s") in _VERBS or after in _DETERMINERS - {"'s", "that"} or is_inflected)

    for index, word in enumerate([*tokens, "."]):
        if index < len(tokens) and may_name(index):
            continue
        run = tokens[start:index]
        is_named = padded[start] in _DETERMINERS or any(it.removesuffix("s") in _NOUNS for it in run)
        is_side = run and run[0] in SIDES and padded[start] in ("on", "in", "at", "to")
        if run and (is_named or is_side or (run[0] in SIDES and word == "of")):
            yield start, index
        if word in PRONOUNS:
            yield index, index + 1
        start = index + 1
