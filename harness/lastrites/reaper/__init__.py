"""The built-in reaper, which marks stale accounts and expires their DNS records."""
