"""The pytest plugin that runs drills, judges their scenarios and seals the evidence."""

pytest_plugins = [
    "lastrites.plugin.collection",
    "lastrites.plugin.fixtures",
    "lastrites.plugin.judging",
    "lastrites.plugin.lifecycle",
]
