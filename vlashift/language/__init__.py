"""Reads an instruction as steps in a scene. Nothing here sees pixels.

Start at `reader.read_instruction`, which takes a sentence through these modules in turn:

1. `templates` matches the benchmarks' own wordings, and `model` reads any other. Both give `requests`, which are steps
   in the sentence's own words.
2. `linking` finds the objects that each phrase may name, and `positions` narrows them by where they stand.
3. `choices` settles each phrase on one object or place, and `planning` makes the steps.
4. `offers` words the reply to a phrase that names nothing in the scene.

`clauses` and `references` parse plain imperatives, for `templates` and for the shifts.
"""
