"""The protocols and adapters through which drills call a controller or a reaper."""
