"""Finds the noun phrases of any English sentence, as the runs of words between its function words and verbs."""

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from vlashift.language.grammar import plural
from vlashift.language.vocabulary import COLOURS, KINDS


def _word_set(text: str) -> frozenset[str]:
    """Return the words of a text as a set."""
    return frozenset(text.split())


PRONOUNS = _word_set("it them")
"""The pronouns that can stand for an object."""

_DETERMINERS = _word_set("the a an this that these those my your our its their some both each another 's")
_FUNCTION_WORDS = _DETERMINERS | _word_set(
    """, . and or but then so if as when once while after before because until since whether than
    i i'm i'd i'll i've we we're you you're me us what what's which where who how why there there's here it's let's
    is are was were be been being am do does did has have had can could may might must shall should will would ought
    not no never isn't aren't wasn't don't doesn't can't cannot couldn't shouldn't won't wouldn't hasn't haven't
    on onto upon atop in into inside within to toward towards at of off from out up down over under underneath beneath
    below above beside near by between behind against with without for about across along through next close closest
    please kindly now still just also yet already again too very ahead forward away apart together all any"""
)
_VERBS = _word_set(
    """put place set lay move bring carry take get got gets pick grab grasp hold lift raise stack drop leave keep store
    push slide shove drag pull open shut turn switch find locate go goes make need want like sit stand rest lie
    belong come seem look remain stay ready able"""
)
_NOUN_WORDS = {"table"} | {word for kind in KINDS.values() for noun in kind.nouns for word in noun.split()} - {"and"}
_NOUN_FORMS = _NOUN_WORDS | set(map(plural, _NOUN_WORDS))
_COLOUR_WORDS = {word for colour in COLOURS for word in colour.split()} - {"and"}

_WORDS_BY_SIDE = {
    "left": "left leftmost left-hand",
    "right": "right rightmost right-hand",
    "front": "front frontmost foremost",
    "back": "back rear backmost rearmost",
    "middle": "middle center centre central mid second",
    "top": "top upper uppermost topmost highest first",
    "bottom": "bottom lower lowest lowermost bottommost third",
}
_SIDE_BY_WORD = {word: side for side, words in _WORDS_BY_SIDE.items() for word in words.split()}
_SIDE_FILLERS = _word_set("side surface one far")
"""The words that add nothing to a side, as in "the far left one"."""

_PUNCTUATION = re.compile(r"[;:!?()\"]|\s-+\s|[\u2013\u2014]")
"""Matches a mark that ends a phrase as a full stop does, such as the colon in "do this: open it"."""
_POSSESSIVE = re.compile(r"(?<!\bit)(?<!\blet)(?<!\bwhat)(?<!here)'s\b")
"""Matches the ending of "the cabinet's top", but not that of "it's", "let's", "what's" or "there's"."""
_TOKEN = re.compile(r"'s\b|\w[\w'-]*|[,.]")
"""Matches a possessive ending, a word such as "left-hand" or "don't", a comma or a full stop."""
_PART_OF = re.compile(r"of( \S+)?")
"""Matches the words between a part and its whole, as in "the top drawer of the cabinet"."""
_INFLECTION = re.compile(r"(ed|ing|[^su]s)$")
"""Matches the ending of a verb such as "placed", "waiting" or "lacks", but not that of "glass"."""


@dataclass(frozen=True)
class Phrase:
    """A noun phrase or a pronoun, in lower case.

    Attributes:
        text_before: The words since the previous phrase, such as "and put it on the".
        words: The phrase without its article and its side. It is empty for a bare side, as in "on the left".
        side: One of left, right, front, back, middle, top and bottom, or "".
        part: The part of it that is meant, such as the top drawer in "the top drawer of the cabinet".
    """

    text_before: str
    words: str
    side: str = ""
    part: "Phrase | None" = None


def split_phrases(sentence: str, names: Collection[str] = ()) -> tuple[list[Phrase], str]:
    """Return a sentence's noun phrases and pronouns, and the words after the last one.

    >>> phrases, _ = split_phrases("Gently lower the left mug into a bowl of soup!")
    >>> [(phrase.text_before, phrase.side, phrase.words) for phrase in phrases]
    [('gently lower the', 'left', 'mug'), ('into a', '', 'bowl of soup')]

    Args:
        sentence: Any English text.
        names: Nouns that the vocabulary lacks, such as "toy ring". Each is kept whole, whatever its words look like.
    """
    tokens = _join_names(_tokenise(sentence), names)
    phrases: list[Phrase] = []
    previous_end = 0
    for start, end in _phrase_spans(tokens):
        phrase = _make_phrase(" ".join(tokens[previous_end:start]), tokens[start:end])
        previous_end = end
        if phrases and (merged := _merge(phrases[-1], phrase)):
            phrases[-1] = merged
        else:
            phrases.append(phrase)
    return phrases, " ".join(tokens[previous_end:])


def _tokenise(sentence: str) -> list[str]:
    """Split a sentence into lower-case words, with a full stop for each break and "'s" as a word of its own."""
    text = sentence.lower().replace("\u2019", "'").replace("_", " ")
    text = _PUNCTUATION.sub(" . ", text).replace("that's", "that is")
    return _TOKEN.findall(_POSSESSIVE.sub(" 's", text))


def _join_names(tokens: list[str], names: Collection[str]) -> list[str]:
    """Make one token of each of the names, in braces, which no other token has."""
    text = " ".join(tokens)
    forms = {" ".join(_tokenise(form)) for name in names for form in (name, plural(name))}
    # A word that is also grammar, such as "can" or "stand", is told from a noun by its neighbours.
    forms -= {"", "can", *_FUNCTION_WORDS, *_VERBS, *_SIDE_BY_WORD}
    if forms:
        pattern = "|".join(map(re.escape, sorted(forms, key=len, reverse=True)))
        text = re.sub(rf"(?<!\S)(?:{pattern})(?!\S)", r"{\g<0>}", text)
    return re.findall(r"\{.*?\}|\S+", text)


def _make_phrase(text_before: str, tokens: list[str]) -> Phrase:
    """Build a phrase from its tokens, with its side taken out of its words."""
    side = next((_SIDE_BY_WORD[token] for token in tokens if token in _SIDE_BY_WORD), "")
    words = " ".join(token for token in tokens if token not in _SIDE_BY_WORD and not (side and token in _SIDE_FILLERS))
    words = re.sub("[{}]", "", words)
    # "The cabinet top" is a part of the cabinet, and "the top drawer" is one drawer among several.
    if words and tokens[-1] in _SIDE_BY_WORD:
        return Phrase(text_before, words, part=Phrase("", "", side))
    return Phrase(text_before, words, side)


def _merge(previous: Phrase, phrase: Phrase) -> Phrase | None:
    """Return one phrase for two neighbours that name a single object, or None if they do not."""
    # The part comes first in "the top drawer of the cabinet".
    if _PART_OF.fullmatch(phrase.text_before) and previous.words not in PRONOUNS:
        part = previous.part if previous.part and not previous.side else previous
        return replace(phrase, text_before=previous.text_before, part=part)
    # "The object with a spout" is one description.
    if previous.words.endswith("object") and phrase.text_before == "with a":
        return replace(previous, words=f"{previous.words} with a {phrase.words}")
    # The part comes last in "the cabinet's top drawer".
    if phrase.text_before == "'s":
        return replace(previous, part=phrase)
    return None


def _phrase_spans(tokens: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the start and end index of each noun phrase and pronoun."""
    start = 0
    for index, word in enumerate([*tokens, "."]):
        before = _token_at(tokens, index - 1)
        after = _token_at(tokens, index + 1)
        if _may_be_in_phrase(before, word, after, is_continuation=start < index):
            continue
        if start < index and _is_noun_phrase(_token_at(tokens, start - 1), tokens[start:index], word):
            yield start, index
        if word in PRONOUNS:
            yield index, index + 1
        start = index + 1


def _token_at(tokens: list[str], index: int) -> str:
    """Return a token, or "" beyond either end of the sentence."""
    return tokens[index] if 0 <= index < len(tokens) else ""


def _may_be_in_phrase(before: str, word: str, after: str, is_continuation: bool) -> bool:
    """Return whether a word may be part of a noun phrase, given its neighbours and whether a run has begun."""
    if is_continuation and word == "of":
        # It joins "bowl of soup", but not "front of stove" or "top of the cabinet".
        follows_side = before in _SIDE_BY_WORD or before == "side"
        return not follows_side and after not in _FUNCTION_WORDS | PRONOUNS
    if is_continuation and word == "and":
        # It joins only colours, as in "yellow and white mug".
        return before in _COLOUR_WORDS and after in _COLOUR_WORDS
    if word == "right" and before != "the" and after in _FUNCTION_WORDS - {"of", ",", ".", "and"}:
        # It is an adverb in "right on the plate".
        return False
    if word == "can":
        # It is a noun in "the can" and "soup can", and a verb in "the bowl can go".
        may_be_noun = is_continuation or before in _DETERMINERS - {"that"}
        return may_be_noun and after not in ("be", "go", "you", "i")

    is_adverb = word.endswith("ly") and word != "supply"
    if word in _FUNCTION_WORDS or word in PRONOUNS or is_adverb:
        return False
    if before in _DETERMINERS - {"that", "this"} or _is_known_noun(word):
        return True
    ends_run = not after or after in _FUNCTION_WORDS
    if is_continuation and word in ("rest", "stand", "place") and ends_run and after not in ("on", "in", "up"):
        # It is a noun in "on the bottle stand", and a verb in "let the bottle stand on the rack".
        return True

    # A word is a verb if it is a known one, stands right before "the", or is inflected and ends the run.
    takes_object = after in _DETERMINERS - {"'s", "that"}
    is_inflected = ends_run and _INFLECTION.search(word)
    return not (word.removesuffix("s") in _VERBS or takes_object or is_inflected)


def _is_noun_phrase(before: str, run: list[str], after: str) -> bool:
    """Return whether a run has an article or a known noun, or is a side as in "on top" and "left of"."""
    if before in _DETERMINERS or any(_is_known_noun(word) for word in run):
        return True
    return run[0] in _SIDE_BY_WORD and (before in ("on", "in", "at", "to") or after == "of")


def _is_known_noun(word: str) -> bool:
    """Say whether a word, or its singular, is part of a noun in the vocabulary, or is one of the scene's names."""
    return word in _NOUN_FORMS or word.startswith("{")
