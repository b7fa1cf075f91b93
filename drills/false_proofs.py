from lastrites.suite.drill import Drill

DRILL = Drill(
    summary="Stage what only looks like a shred, or outlives one, and see the witness refuse to certify it.",
    features=("false_proofs.feature", "real_tenants.feature"),
    needs=(
        "fixtures.game_day",
        "steps.tenant",
        "steps.reversal",
        "steps.shred",
        "steps.odd_tenants",
        "steps.false_shreds",
        "steps.transit_mishaps",
        "steps.verdicts",
        "steps.real_tenants",
    ),
    independent=True,
)
