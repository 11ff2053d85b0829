"""Reads an instruction as steps in a scene. Nothing here sees pixels.

Start at `reader.read_instruction`, which takes any English sentence through these modules in turn:

1. `phrases` splits it into noun phrases.
2. `referents` scores the objects that each phrase may mean, with `naming`.
3. `qualifiers` narrows those by phrases such as "next to the plate".
4. `reader` gives each phrase a role, and `choices` settles it on one object or place.

`clauses` and `references` are a simpler parser for plain imperatives, such as the tasks' own instructions.
"""
