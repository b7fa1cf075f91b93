from lastrites.suite.drill import Drill

DRILL = Drill(
    summary="Lay the traps that make a reaper forget live accounts, and see it avoid each one.",
    features=(
        "reaper_policy.feature",
        "reaper_trust.feature",
        "reaper_hardening.feature",
        "reaper_reporting.feature",
    ),
    needs=(
        "fixtures.reaper",
        "fixtures.own_reaper",
        "steps.reaper_accounts",
        "steps.reaper_zone",
        "steps.reaper_passes",
        "steps.reaper_checks",
    ),
    independent=True,
)
