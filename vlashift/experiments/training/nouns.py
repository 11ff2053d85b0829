"""The nouns of the false premises that `iva-vlm` learns from. They are model-written.

With the vocabulary's hundred alone, it often takes a new everyday object for an absurd one. Those that are added here
share no word with a noun of the false-premise benchmark.
"""

from vlashift.language.vocabulary import TRAINING_NOUNS

_CARRIED = """
almonds, avocado, bagel, baking powder, battery, beans, beer, biscuit, blueberries, bracelet, broccoli, brownie, brush,
burger, cabbage, cake, calculator, camera, candy, card, cereal, charger, cheddar, cherry, chewing gum, chicken wing,
chili flakes, chopsticks, cinnamon, clip, coaster, cocoa, coconut water, coffee, coin, cola, comb, cork, corkscrew,
crackers, crayon, croissant, cupcake, curry paste, custard, cutting board, detergent, diary, dice, donut, dough,
dumpling, envelope, eraser, fig, flashlight, flask, flour, folder, fruit bar, funnel, garlic, ginger, glove, glue,
granola, grape jelly, grapes, grater, gravy, green tea, hairbrush, ham, hand lotion, hat, headphones, hot dog, hummus,
jam, jar, jug, kefir, key, kiwi, lemonade, letter, lettuce, lid, light bulb, lighter, lime, lipstick, lollipop,
magazine, magnet, mango, maple syrup, margarine, marker, marmalade, matches, mayonnaise, measuring tape, meatball,
melon, mineral water, mint, mozzarella, mushroom, necklace, newspaper, noodles, notebook, nuts, oatmeal, omelette,
paint tube, pancake, paprika, parsley, pasta, pastry, peach, peanuts, pear, peas, peeler, pen, perfume, pesto, pickle,
pie, pills, pineapple, pitcher, pizza, playing cards, pliers, plum, popcorn, porridge, postcard, potato chips, pretzel,
radish, raisins, razor, relish, ribbon, rice, ring, rubber duck, ruler, salami, salmon, salsa, sardines, sausage, scarf,
scissors, scone, shampoo, shoe, sieve, smoothie, sock, spice mix, spinach, steak, strainer, straw, strawberry, sugar,
sunglasses, sushi, taco, tape, teaspoon, teddy bear, tennis ball, thermometer, thermos, timer, tin foil, tissue, toast,
tofu, tongs, toothpaste, tortilla, toy car, tuna, tweezers, vase, waffle, wafer, walnut, watch, whipped topping, wok,
wrench, yeast, zucchini
"""
_FIXED = """
air conditioner, air fryer, alarm clock, backpack, bathroom door, blinds, boiler, bread maker, briefcase, chest, closet,
computer, cooler, curtain, deep fryer, desk fan, door, dryer, espresso machine, extractor hood, fireplace,
food processor, gate, grill, hair dryer, hatch, humidifier, ice maker, iron, juicer, kitchen light, locker, mailbox,
mixer, monitor, pantry, pressure cooker, projector, radiator, router, safe, scanner, sewing machine, shower, shutter,
sink, slow cooker, speaker, sprinkler, television, thermostat, trash can, trunk, vacuum cleaner, valve, vent,
waffle maker, water filter
"""
_ABSURD = """
aircraft carrier, airplane, alien, alligator, ambulance, anaconda, antelope, aqueduct, archipelago, army, astronaut,
aurora, baboon, barn, bay, beach, bison, black hole, blizzard, buffalo, bus, canal, cargo ship, carousel, cave, cheetah,
chimpanzee, church, city, cliff, cloud, colosseum, constellation, continent, coral reef, cow, crane, crater,
cruise ship, cyclone, dam, deer, dolphin, donkey, dune, eagle, earthquake, eclipse, elk, excavator, factory, farm,
ferris wheel, fighter jet, fire engine, fjord, flamingo, flood, forest, fortress, fountain, freight train, gazelle,
ghost, giant, giant squid, grizzly, harbour, highway, hill, horizon, horse, hospital, hot air balloon, hotel,
hovercraft, hyena, island, jaguar, koala, lagoon, lake, leopard, lightning, limousine, lion, llama, mammoth, mansion,
meadow, mermaid, meteor, monastery, monkey, monsoon, monster, moose, motorcycle, museum, nebula, oasis, ocean, oil rig,
orangutan, orca, palace, panda, panther, peacock, pelican, peninsula, phoenix, pirate ship, planet, power plant,
prairie, railway, rainforest, reindeer, river, rocket, roller coaster, sandstorm, satellite, savanna, school, sea lion,
seal, shipwreck, sky, sloth, snowstorm, solar system, space station, sphinx, star, steamboat, storm, subway, sun,
sunset, supernova, swamp, swan, tank, temple, tower, town, tram, truck, tsunami, tundra, tunnel, typhoon, tyrannosaurus,
universe, valley, vampire, village, vulture, warship, werewolf, wildfire, wizard, wolf, yacht, yak, yeti, zeppelin
"""

ABSENT_NOUNS = {
    kind: [*TRAINING_NOUNS[kind], *map(str.strip, text.split(","))]
    for kind, text in {"carried": _CARRIED, "fixed": _FIXED, "absurd": _ABSURD}.items()
}
"""Objects to carry, objects to open or switch, and what no table could hold."""
