"""Broader and neighbouring words that people use for each object. They are model-labelled.

The synonyms that `paraphrase` keeps for evaluation are left out, so that those stay unseen.
"""

_VESSELS = "container, vessel"
_LOOSE_NAMES = {
    "bowl": f"{_VESSELS}, receptacle, dish, pot, cup, tureen, crock, round container, soup dish, cereal dish",
    "ramekin": f"{_VESSELS}, cup, dish, pot, small bowl, small cup, souffle dish",
    "plate": "dish, tray, saucer, salver, charger, disc, serving dish",
    "mug": f"{_VESSELS}, beaker, teacup, tumbler, drinking vessel",
    "frying pan": "cookware, griddle, wok, saucepan",
    "moka pot": f"{_VESSELS}, coffee maker, percolator, kettle, teapot, brewer, jug",
    "wine bottle": f"{_VESSELS}, flask, flagon, carafe, decanter, jug, magnum, drink, beverage, alcohol, liquor, booze",
    "book": "novel, textbook, notebook, paperback, tome, manual",
    "basket": "container, receptacle, bin, crate, box, carrier, pannier",
    "tray": "container, receptacle, box, crate, bin, platter",
    "alphabet soup": "tin, canned soup, broth",
    "tomato sauce": "tin, sauce, marinara, passata, pasta sauce, tomato paste",
    "bbq sauce": "sauce, barbeque sauce, marinade, condiment",
    "ketchup": "condiment, tomato ketchup",
    "salad dressing": "vinaigrette, ranch, condiment",
    "milk": "drink, beverage, dairy drink",
    "orange juice": "drink, beverage, oj, fruit juice, citrus drink",
    "butter": "margarine, spread, dairy product",
    "cream cheese": "cheese, spread, dairy product, package, packet, carton",
    "chocolate pudding": "dessert, mousse, custard, chocolate",
    "cookie box": "biscuits, crackers, snack, package, packet, carton",
    "cabinet": "dresser, chest, chest of drawers, bureau, commode, sideboard, buffet, credenza, console, hutch, "
    "locker, closet, wardrobe, armoire, nightstand, furniture, unit",
    "shelf": "bookshelf, bookcase, shelving, ledge, rack, cupboard, furniture, unit",
    "microwave": "oven, appliance",
    "stove": "range, stovetop, oven, hot plate, hotplate, heater, heat, heating element, flame, gas, grill, appliance, "
    "cooking surface, knob, dial",
    "rack": "stand, holder, shelf, cradle, organizer",
    "caddy": "organiser, holder, container, box",
    "cube": "box, die",
    "can": "soda, coke, drink, beverage",
    "bin": "box, container, tray",
    "door": "gate, hatch",
}
LOOSE_NAMES = {noun: tuple(names.split(", ")) for noun, names in _LOOSE_NAMES.items()}
"""The loose names of each usual noun. Unlike a synonym, a loose name such as "dish" may suit several kinds."""
