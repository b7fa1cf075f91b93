"""Scans S3 buckets: their settings, and the key of every object version."""
