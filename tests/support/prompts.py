"""The language models that generate text, and what they are asked to continue."""

LANGUAGE_MODELS = {
    "distilgpt2": "distilbert/distilgpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
}

PROMPTS = (
    "The",
    "Once upon a time, in a village at the edge of the forest,",
    "The capital of France is",
    "def fibonacci(n):\n    ",
    "Dear Dr. Okafor,\n\nThank you for your letter of 3 March.",
    "To bake bread you need flour, water and",
    "1, 1, 2, 3, 5, 8, 13,",
    "Q: Why is the sky blue?\nA:",
    "The committee met on Tuesday and decided that",
    "In 1969, two astronauts",
    "Le café près de la gare était fermé, alors nous",
    "東京は日本の首都で、",
    "I can't believe you said that! 😀 What",
    "A weaver passes the shuttle between the threads of the warp, and",
    "SELECT name, count(*) FROM orders",
    "Three things to know before buying a bicycle:\n1.",
    "Photosynthesis is the process by which",
    '"Where have you been?" she asked.',
    "The match was level at half time. After the break, however, the visitors pressed higher up "
    "the pitch, won the ball twice in dangerous places, and were rewarded in the 58th minute when",
    "The lighthouse keeper climbed the stairs, trimmed the wick and wrote in his log. " * 20
    + "On the last night,",
)
